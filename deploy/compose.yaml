# In this folder: sh make-secrets.sh && docker compose up --detach
# Only this machine can connect, unless LAN_ADDRESS names its address on the ship's network.
name: monitord

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

services:
  monitord:
    <<: *service
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        REQUIREMENTS: ${REQUIREMENTS:-requirements.txt}
    init: true
    read_only: true
    cap_drop: [ALL]
    tmpfs: [/tmp]
    stop_grace_period: 2m
    # For a sound card, and a GPS on a serial port:
    # devices: [/dev/snd, /dev/ttyUSB0]
    ports:
      - ${LAN_ADDRESS:-127.0.0.1}:9464:9464
      # ZeroMQ asks for no password.
      - 127.0.0.1:5556:5556
    volumes:
      - ./monitord.toml:/etc/monitord/monitord.toml:ro
      - watch:/var/lib/monitord
      - cache:/var/cache/monitord
    secrets: [http_token, mqtt_station]
    healthcheck:
      test: >-
        curl --fail --silent --noproxy '*' --oauth2-bearer "$$(cat /run/secrets/http_token)"
        http://127.0.0.1:9464/healthz
      start_period: 3m

  mosquitto:
    <<: *service
    image: eclipse-mosquitto:2.0.22
    command: [sh, /etc/mosquitto/start.sh]
    ports:
      - ${LAN_ADDRESS:-127.0.0.1}:1883:1883
    volumes:
      - ./mosquitto:/etc/mosquitto:ro
      - queue:/mosquitto/data
    secrets: [mqtt_station, mqtt_subscriber]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=120d
      - --storage.tsdb.retention.size=2GB
    ports:
      # Nor does Prometheus.
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - metrics:/prometheus
    secrets: [http_token]

  grafana:
    <<: *service
    image: grafana/grafana:12.1.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana_admin
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/monitord.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    ports:
      - ${LAN_ADDRESS:-127.0.0.1}:3000:3000
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    secrets: [grafana_admin]

volumes:
  watch:
  cache:
  queue:
  metrics:
  grafana:

secrets:
  http_token:
    file: secrets/http_token
  mqtt_station:
    file: secrets/mqtt_station
  mqtt_subscriber:
    file: secrets/mqtt_subscriber
  grafana_admin:
    file: secrets/grafana_admin
