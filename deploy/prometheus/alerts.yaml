# Each alert has a section in docs/runbook.md. An idle stream writes no checkpoint and refreshes no
# selection, so the age alerts require input. Readers do not export
# sigsift_checkpoint_failures_total, so rules use that metric to exclude them. A standby exports no
# selection metrics.
groups:
  - name: sigsift-process
    rules:
      - alert: SigsiftDown
        expr: up{job=~".*sigsift.*"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          runbook: docs/runbook.md#sigsiftdown

      - alert: SigsiftRestarting
        expr: changes(process_start_time_seconds{job=~".*sigsift.*"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in half an hour."
          runbook: docs/runbook.md#sigsiftrestarting

      - alert: SigsiftCheckpointStale
        expr: |
          (rate(sigsift_records_total[10m]) > 0 or rate(sigsift_checkpoint_failures_total[10m]) > 0)
          and sigsift_checkpoint_failures_total
          unless time() - sigsift_checkpoint_timestamp_seconds < 15 * 60
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has read records without writing a checkpoint."
          runbook: docs/runbook.md#sigsiftcheckpointstale

  - name: sigsift-input
    rules:
      - alert: SigsiftDisconnected
        expr: sigsift_kafka_connected == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read its input."
          runbook: docs/runbook.md#sigsiftdisconnected

      - alert: SigsiftStalled
        expr: |
          sigsift_input_lag_records > 0
          and rate(sigsift_records_total[5m]) == 0
          and sigsift_kafka_connected == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} reads nothing while {{ $value | humanize }} records wait."
          runbook: docs/runbook.md#sigsiftstalled

      - alert: SigsiftFallingBehind
        expr: |
          sigsift_input_lag_records / (rate(sigsift_records_total[5m]) > 0) > 10 * 60
          and deriv(sigsift_input_lag_records[15m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanizeDuration }} behind its input, and the lag is growing."
          runbook: docs/runbook.md#sigsiftfallingbehind

      # After a long outage the gap is counted before the first scrape, so it shows no increase.
      # A reader crash can lose about a second of records, so losses under 1% do not alert.
      - alert: SigsiftInputLost
        expr: |
          increase(sigsift_records_expired_total[1h]) > 0
          or (sigsift_records_expired_total > 0 and time() - process_start_time_seconds < 3600)
          or increase(sigsift_records_lost_total[1h]) > 0.01 * increase(sigsift_records_total[1h])
        labels: {severity: warning}
        annotations:
          summary: "Input records of {{ $labels.instance }} expired or were lost."
          runbook: docs/runbook.md#sigsiftinputlost

      - alert: SigsiftRejectingRecords
        expr: |
          sum without (reason) (rate(sigsift_records_rejected_total[10m]))
          / rate(sigsift_records_total[10m]) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} rejects {{ $value | humanizePercentage }} of its records."
          runbook: docs/runbook.md#sigsiftrejectingrecords

  - name: sigsift-selection
    rules:
      - alert: SigsiftNoSelection
        expr: |
          rate(sigsift_records_total[10m]) > 0
          and sigsift_checkpoint_failures_total
          unless sigsift_selection_version
          unless sigsift_standby == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has read for an hour without publishing a selection."
          runbook: docs/runbook.md#sigsiftnoselection

      - alert: SigsiftSelectionStale
        expr: |
          time() - sigsift_selection_timestamp_seconds > 15 * 60
          and rate(sigsift_windows_total[10m]) > 0
          unless sigsift_selection_held_back == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} counts new windows and does not refresh its selection."
          runbook: docs/runbook.md#sigsiftselectionstale

      - alert: SigsiftSelectionHeldBack
        expr: sigsift_selection_held_back == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps a set that recent data does not support."
          runbook: docs/runbook.md#sigsiftselectionheldback

      # `for: 1h` ignores the short burst of versions that follows a start or a drift.
      - alert: SigsiftSelectionFlapping
        expr: changes(sigsift_selection_version[30m]) >= 4
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The set that {{ $labels.instance }} selects has changed repeatedly for an hour."
          runbook: docs/runbook.md#sigsiftselectionflapping

      - alert: SigsiftStudiesFailing
        expr: |
          sum without (outcome) (increase(sigsift_studies_total{outcome!~"done|gpu_failed"}[2h])) >= 2
          unless ignoring (outcome) increase(sigsift_studies_total{outcome="done"}[1h]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The studies of {{ $labels.instance }} are failing, so its selection is not being validated."
          runbook: docs/runbook.md#sigsiftstudiesfailing

      - alert: SigsiftGpuFailing
        expr: |
          sum without (outcome) (increase(sigsift_studies_total{outcome="gpu_failed"}[2h])) > 0
          or sigsift_gpu_unusable == 1
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} could not use its GPU for a study."
          runbook: docs/runbook.md#sigsiftgpufailing

      - alert: SigsiftSkillLost
        expr: |
          quantile_over_time(0.5, sigsift_validation_skill{signals="selected"}[3d])
          - sigsift_validation_skill{signals="selected"} > 0.1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: 'The skill of the selection of {{ $labels.instance }} is {{ $value | printf "%.2f" }} below its 3-day median.'
          runbook: docs/runbook.md#sigsiftskilllost

      - alert: SigsiftSelectionCostsSkill
        expr: |
          sigsift_validation_skill{signals="all_signals"}
          - ignoring (signals) sigsift_validation_skill{signals="selected"} > 0.1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: 'All signals score {{ $value | printf "%.2f" }} more than those that {{ $labels.instance }} selects.'
          runbook: docs/runbook.md#sigsiftselectioncostsskill
