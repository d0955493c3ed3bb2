#!/bin/sh
# Installs those of the named Debian packages that are missing, or says how to.
set -eu

if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian. Install your system's equivalents of: $*" >&2
    exit 0
fi

missing=
for package; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

if [ "$(id -u)" = 0 ]; then
    root=
elif sudo -n true 2>/dev/null; then
    root=sudo
else
    echo "First run: sudo apt-get install$missing" >&2
    exit 1
fi

$root apt-get update -qq
# shellcheck disable=SC2086
$root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
