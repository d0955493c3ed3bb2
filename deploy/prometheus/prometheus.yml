global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: monitord
    authorization:
      credentials_file: /run/secrets/http_token
    static_configs:
      - targets: ["monitord:9464"]
