#!/bin/sh
# Installs the wheels beside this script, with no network, checking each against its hash.
# Usage: install.sh [FOLDER]. The folder is /opt/monitord by default; PYTHON may name the interpreter.
set -eu
here=$(dirname "$0")
prefix=${1:-/opt/monitord}

# The service's user must be able to read what root installs.
umask 022
"${PYTHON:-python3}" -m venv "$prefix"
"$prefix/bin/pip" --isolated install --quiet --disable-pip-version-check --force-reinstall \
    --no-index --find-links "$here/wheels" --require-hashes -r "$here/requirements.txt"
echo "Installed. Try it with: $prefix/bin/monitord demo"
