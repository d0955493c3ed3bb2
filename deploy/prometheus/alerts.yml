groups:
  - name: monitord
    rules:
      - alert: MonitordDeaf
        expr: monitord_source_deaf == 1
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "No channel of {{ $labels.source }} is being searched."

      - alert: MonitordSilent
        expr: >-
          up{job="monitord"} == 0
          or absent(up{job="monitord"})
          or monitord_heartbeat_age_seconds > 10
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "The station gives no sign of life, so nobody is listening."

      - alert: MonitordLagging
        expr: monitord_lag_seconds > 10
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The search of {{ $labels.source }} is behind, so its alerts are late."

      - alert: MonitordDiskFilling
        expr: monitord_disk_remaining_seconds < 3 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Within three days the oldest samples will be removed to make room."

      - alert: MonitordUnstored
        expr: monitord_unstored_records > 0
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "The ledger cannot be written, and records wait in memory."

      - alert: MonitordUndelivered
        expr: monitord_undelivered_records > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Records have not reached {{ $labels.sink }} for five minutes."

      - alert: MonitordMasked
        expr: monitord_masked == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Noise masks {{ $labels.detector }} on {{ $labels.source }}."

      # The disk and the ledger have rules of their own.
      - alert: MonitordAlarm
        expr: monitord_alarm{name!~"disk|ledger"} == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The station has raised its {{ $labels.name }} alarm; the console gives the cause."
