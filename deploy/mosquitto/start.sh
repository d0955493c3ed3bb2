#!/bin/sh
# Hashes the passwords, and starts the broker.
set -eu
passwords=/mosquitto/data/passwords

umask 077
rm -f "$passwords"
for user in station subscriber; do
    echo "$user:$(cat "/run/secrets/mqtt_$user")" >>"$passwords"
done
mosquitto_passwd -U "$passwords"
chown mosquitto "$passwords"
exec mosquitto -c /etc/mosquitto/mosquitto.conf
