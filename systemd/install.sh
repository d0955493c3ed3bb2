#!/bin/sh
# Adds the user, the folders and the units, and starts nothing. Run it as root; running it again is safe.
# An argument names the root of another system, such as a mounted disk image.
set -eu
here=$(dirname "$0")
root=${1:-}

install -D -m 644 "$here/monitord.sysusers" "$root/etc/sysusers.d/monitord.conf"
systemd-sysusers ${root:+--root "$root"} monitord.conf
install -D -m 644 -t "$root/etc/systemd/system" "$here"/*.service "$here"/*.timer

owner=$(grep '^monitord:' "$root/etc/passwd" | cut -d: -f3)
group=$(grep '^monitord:' "$root/etc/group" | cut -d: -f3)
install -d -m 750 -g "$group" "$root/etc/monitord"
install -d -m 750 -o "$owner" -g "$group" "$root/var/lib/monitord" "$root/var/lib/monitord/watch"
# A configuration's data_dir is "watch", beside it, unless it says otherwise. The service cannot write to /etc.
ln -sfT /var/lib/monitord/watch "$root/etc/monitord/watch"

[ -n "$root" ] || systemctl daemon-reload
echo "Write /etc/monitord/monitord.toml, then run: systemctl enable --now monitord monitord-daily.timer"
