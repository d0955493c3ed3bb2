#!/bin/sh
# Packs monitord and every wheel that it needs, for a computer like this one with no network.
# Usage, from the source folder: make-bundle.sh PYTHON REQUIREMENTS
set -eu
python=$1
name=monitord-$("$python" -c 'import platform, sys; print("py%d.%d-" % sys.version_info[:2] + platform.machine())')
bundle=dist/$name

# setuptools would pack whatever an earlier build left.
rm -rf "$bundle" build/lib
mkdir -p "$bundle"
"$python" -m pip download --quiet --only-binary :all: --require-hashes -r "$2" -d "$bundle/wheels"
"$python" -m pip wheel --quiet --no-deps -w "$bundle/wheels" .
cp "$2" "$bundle/requirements.txt"
wheel=$(echo "$bundle"/wheels/monitord-*.whl)
version=$(basename "$wheel" | cut -d- -f2)
echo "monitord==$version --hash=sha256:$(sha256sum <"$wheel" | cut -d' ' -f1)" >>"$bundle/requirements.txt"
cp deploy/install-bundle.sh "$bundle/install.sh"
cp -R LICENSE README.md docs systemd "$bundle"
tar -C dist -cf "$bundle.tar" "$name"
rm -r "$bundle"
echo "$bundle.tar"
