# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 5s

tests:
  - name: a source goes deaf, but a blink is no alert
    interval: 5s
    input_series:
      - series: 'monitord_source_deaf{source="towed"}'
        values: 0 1 0x10 1x11 0x11
      - series: 'monitord_source_deaf{source="cable"}'
        values: 0x36
    alert_rule_test:
      - {eval_time: 5s, alertname: MonitordDeaf, exp_alerts: []}
      - eval_time: 90s
        alertname: MonitordDeaf
        exp_alerts:
          - exp_labels: {severity: critical, source: towed}
            exp_annotations: {summary: "No channel of towed is being searched."}
      - {eval_time: 150s, alertname: MonitordDeaf, exp_alerts: []}

  - name: the daemon stops answering
    interval: 5s
    input_series:
      - series: 'up{job="monitord"}'
        values: 1x11 0x11 1x11
    alert_rule_test:
      - {eval_time: 55s, alertname: MonitordSilent, exp_alerts: []}
      - eval_time: 90s
        alertname: MonitordSilent
        exp_alerts:
          - exp_labels: {severity: critical, job: monitord}
            exp_annotations: {summary: "The station gives no sign of life, so nobody is listening."}
      - {eval_time: 150s, alertname: MonitordSilent, exp_alerts: []}

  - name: the daemon answers, but its heartbeat has stopped
    interval: 5s
    input_series:
      - series: 'up{job="monitord"}'
        values: 1x24
      - series: 'monitord_heartbeat_age_seconds{job="monitord"}'
        values: 1x11 5+5x12
    alert_rule_test:
      - {eval_time: 55s, alertname: MonitordSilent, exp_alerts: []}
      - eval_time: 100s
        alertname: MonitordSilent
        exp_alerts:
          - exp_labels: {severity: critical, job: monitord}
            exp_annotations: {summary: "The station gives no sign of life, so nobody is listening."}

  - name: no station is being scraped at all
    interval: 5s
    input_series:
      - series: 'up{job="other"}'
        values: 1x12
    alert_rule_test:
      - eval_time: 30s
        alertname: MonitordSilent
        exp_alerts:
          - exp_labels: {severity: critical, job: monitord}
            exp_annotations: {summary: "The station gives no sign of life, so nobody is listening."}

  - name: the search falls behind, and catches up
    interval: 5s
    input_series:
      - series: 'monitord_lag_seconds{source="cable"}'
        values: 0+1x35 0x11
    alert_rule_test:
      - {eval_time: 90s, alertname: MonitordLagging, exp_alerts: []}
      - eval_time: 150s
        alertname: MonitordLagging
        exp_alerts:
          - exp_labels: {severity: critical, source: cable}
            exp_annotations: {summary: "The search of cable is behind, so its alerts are late."}
      - {eval_time: 200s, alertname: MonitordLagging, exp_alerts: []}

  - name: the disk goes from four days to two
    interval: 5s
    input_series:
      - series: 'monitord_disk_remaining_seconds'
        values: 345600x179 172800x179
    alert_rule_test:
      - {eval_time: 14m, alertname: MonitordDiskFilling, exp_alerts: []}
      - eval_time: 26m
        alertname: MonitordDiskFilling
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Within three days the oldest samples will be removed to make room."}

  - name: records cannot be stored
    interval: 5s
    input_series:
      - series: 'monitord_unstored_records'
        values: 0x11 1+1x11
    alert_rule_test:
      - {eval_time: 55s, alertname: MonitordUnstored, exp_alerts: []}
      - eval_time: 90s
        alertname: MonitordUnstored
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The ledger cannot be written, and records wait in memory."}

  - name: the broker is away for a minute, and then for good
    interval: 5s
    input_series:
      - series: 'monitord_undelivered_records{sink="mqtt"}'
        values: 3x11 0x11 1+1x99
    alert_rule_test:
      - {eval_time: 6m, alertname: MonitordUndelivered, exp_alerts: []}
      - eval_time: 8m
        alertname: MonitordUndelivered
        exp_alerts:
          - exp_labels: {severity: warning, sink: mqtt}
            exp_annotations: {summary: "Records have not reached mqtt for five minutes."}

  - name: noise masks a detector
    interval: 5s
    input_series:
      - series: 'monitord_masked{source="towed", detector="whistle"}'
        values: 0x11 1x99
    alert_rule_test:
      - {eval_time: 3m, alertname: MonitordMasked, exp_alerts: []}
      - eval_time: 7m
        alertname: MonitordMasked
        exp_alerts:
          - exp_labels: {severity: warning, source: towed, detector: whistle}
            exp_annotations: {summary: "Noise masks whistle on towed."}

  - name: an alarm with no rule of its own
    interval: 5s
    input_series:
      - series: 'monitord_alarm{name="retention"}'
        values: 0x11 1x23
      - series: 'monitord_alarm{name="disk"}'
        values: 1x35
    alert_rule_test:
      - {eval_time: 90s, alertname: MonitordAlarm, exp_alerts: []}
      - eval_time: 150s
        alertname: MonitordAlarm
        exp_alerts:
          - exp_labels: {severity: warning, name: retention}
            exp_annotations: {summary: "The station has raised its retention alarm; the console gives the cause."}
