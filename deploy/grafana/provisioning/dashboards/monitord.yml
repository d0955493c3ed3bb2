apiVersion: 1
providers:
  - name: monitord
    type: file
    options:
      path: /etc/grafana/dashboards
