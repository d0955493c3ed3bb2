#!/bin/sh
# Makes the passwords that compose.yaml names. Those that exist are kept.
set -eu
folder=$(dirname "$0")/secrets

# Each container reads its files as a user of its own, so it is the folder that keeps others out.
install -d -m 700 "$folder"
for name in http_token mqtt_station mqtt_subscriber grafana_admin; do
    [ -s "$folder/$name" ] || od -An -N24 -tx1 /dev/urandom | tr -d ' \n' >"$folder/$name"
    chmod 644 "$folder/$name"
done
echo "The passwords are in $folder."
