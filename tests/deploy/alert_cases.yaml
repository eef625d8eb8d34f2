# Run by `promtool test rules`, with a sample a minute. "0+60x30" is 0, 60, ... for 30 minutes, and
# "_x30" is 30 minutes of no series. Time starts at 0, so a timestamp of "0+60x30" is always now.
rule_files: [../../deploy/prometheus/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a healthy daemon, a reader and another job fire no alert
    interval: 1m
    input_series:
      - {series: 'up{job="sigsift"}', values: 1x60 0x2 1x117}
      - {series: 'up{job="node"}', values: 0x180}
      - {series: 'process_start_time_seconds{job="sigsift"}', values: 0x60 3700x119}
      - {series: 'process_start_time_seconds{job="node"}', values: 0+60x180}
      - {series: sigsift_kafka_connected, values: 1x90 0x5 1x83}
      - {series: sigsift_records_total, values: 0+6000x60 0+6000x119}
      - {series: 'sigsift_records_rejected_total{reason="not_json"}', values: 0+60x60 0+60x119}
      - {series: sigsift_records_expired_total, values: 0x180}
      - {series: sigsift_records_lost_total, values: 0x100 100x79}
      - {series: sigsift_windows_total, values: 0+750x60 0+750x119}
      - {series: sigsift_input_lag_records, values: 900000-5000x180}
      - {series: sigsift_checkpoint_failures_total, values: 0x100 1x79}
      - {series: sigsift_checkpoint_timestamp_seconds, values: _ 60+60x179}
      - {series: sigsift_selection_timestamp_seconds, values: _x3 180+60x177}
      - {series: sigsift_selection_version, values: _x3 1+1x8 9x80 10+1x5 15x81}
      - {series: 'sigsift_studies_total{outcome="done"}', values: 0x9 1x29 2x29 3x29 4x29 5x29 6x20}
      - {series: 'sigsift_studies_total{outcome="failed"}', values: 0x50 1 2x128}
      - {series: 'sigsift_validation_skill{signals="selected"}', values: 0.93x90 0.7x10 0.9x78}
      - {series: 'sigsift_validation_skill{signals="all_signals"}', values: 0.94x180}
      - {series: 'sigsift_records_total{job="sigsift-reader"}', values: 0+6000x180}
    promql_expr_test:
      - &nothing_fired
        expr: count_over_time(ALERTS{alertstate="firing"}[3h])
        eval_time: 3h
        exp_samples: []

  - name: a stream that is idle for two hours, and then resumes, fires no alert
    interval: 1m
    input_series:
      - {series: sigsift_kafka_connected, values: 1x180}
      - {series: sigsift_input_lag_records, values: 0x130 500 0x48}
      - {series: sigsift_records_total, values: 0+60x10 600x120 660+60x48}
      - {series: 'sigsift_records_rejected_total{reason="not_json"}', values: 0x180}
      - {series: sigsift_windows_total, values: 0+6x10 60x120 66+6x48}
      - {series: sigsift_checkpoint_failures_total, values: 0x180}
      - {series: sigsift_checkpoint_timestamp_seconds, values: 0+60x10 600x121 7980+60x47}
      - {series: sigsift_selection_timestamp_seconds, values: 0+60x10 600x121 7980+60x47}
      - {series: sigsift_selection_version, values: 1x180}
      - {series: 'sigsift_studies_total{outcome="done"}', values: 1x180}
      - {series: 'sigsift_studies_total{outcome="failed"}', values: 0x180}
    promql_expr_test: [*nothing_fired]

  - name: a daemon that has never read a record fires no alert
    interval: 1m
    input_series:
      - {series: sigsift_kafka_connected, values: 1x180}
      - {series: sigsift_input_lag_records, values: 0x180}
      - {series: sigsift_records_total, values: 0x180}
      - {series: 'sigsift_records_rejected_total{reason="not_json"}', values: 0x180}
      - {series: sigsift_checkpoint_failures_total, values: 0x180}
    promql_expr_test: [*nothing_fired]

  - name: a daemon crashes three times and then stays down
    interval: 1m
    input_series:
      - {series: 'up{job="sigsift", instance="a"}', values: 1x15 0x10}
      - {series: 'process_start_time_seconds{job="sigsift", instance="a"}', values: 0x4 300x4 600x4 900}
    alert_rule_test:
      - {alertname: SigsiftRestarting, eval_time: 14m}
      - alertname: SigsiftRestarting
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: sigsift, instance: a}
            exp_annotations:
              summary: a has restarted 3 times in half an hour.
              runbook: docs/runbook.md#sigsiftrestarting
      - {alertname: SigsiftDown, eval_time: 20m}
      - alertname: SigsiftDown
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: critical, job: sigsift, instance: a}
            exp_annotations:
              summary: a cannot be scraped.
              runbook: docs/runbook.md#sigsiftdown

  - name: with input lag, instance a stalls and instance b loses its broker
    interval: 1m
    input_series:
      - {series: 'sigsift_kafka_connected{instance="a"}', values: 1x60}
      - {series: 'sigsift_input_lag_records{instance="a"}', values: 0+100x60}
      - {series: 'sigsift_records_total{instance="a"}', values: 7x60}
      - {series: 'sigsift_kafka_connected{instance="b"}', values: 0x60}
      - {series: 'sigsift_input_lag_records{instance="b"}', values: 100x60}
      - {series: 'sigsift_records_total{instance="b"}', values: 7x60}
    alert_rule_test:
      - alertname: SigsiftStalled
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: a reads nothing while 1.5k records wait.
              runbook: docs/runbook.md#sigsiftstalled
      - alertname: SigsiftDisconnected
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, instance: b}
            exp_annotations:
              summary: b cannot read its input.
              runbook: docs/runbook.md#sigsiftdisconnected
      - {alertname: SigsiftFallingBehind, eval_time: 1h}

  - name: records arrive twice as fast as they are read, until some expire
    interval: 1m
    input_series:
      - {series: 'sigsift_records_total{instance="a"}', values: 0+6000x60}
      - {series: 'sigsift_input_lag_records{instance="a"}', values: 0+6000x60}
      - {series: 'sigsift_records_expired_total{instance="a"}', values: 0x50 900x9}
      - {series: 'sigsift_records_total{instance="b"}', values: 0+6000x60}
      - {series: 'sigsift_records_lost_total{instance="b"}', values: 0x50 9000x9}
    alert_rule_test:
      - {alertname: SigsiftFallingBehind, eval_time: 35m}
      - alertname: SigsiftFallingBehind
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a is 45m 0s behind its input, and the lag is growing.
              runbook: docs/runbook.md#sigsiftfallingbehind
      - {alertname: SigsiftInputLost, eval_time: 50m}
      - alertname: SigsiftInputLost
        eval_time: 51m
        exp_alerts:
          - &input_lost
            exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: Input records of a expired or were lost.
              runbook: docs/runbook.md#sigsiftinputlost
          - exp_labels: {severity: warning, instance: b}
            exp_annotations:
              summary: Input records of b expired or were lost.
              runbook: docs/runbook.md#sigsiftinputlost

  - name: a daemon restarts after a long outage in which records expired
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{instance="a"}', values: 0x70}
      - {series: 'sigsift_records_expired_total{instance="a"}', values: 900x70}
    alert_rule_test:
      - {alertname: SigsiftInputLost, eval_time: 5m, exp_alerts: [*input_lost]}
      - {alertname: SigsiftInputLost, eval_time: 65m}

  - name: rejections for two reasons are summed, and nothing is selected
    interval: 1m
    input_series:
      - {series: 'sigsift_records_total{instance="a"}', values: 0+6000x70}
      - {series: 'sigsift_records_rejected_total{instance="a", reason="no_unit"}', values: 0+240x70}
      - {series: 'sigsift_records_rejected_total{instance="a", reason="no_time"}', values: 0+240x70}
      - {series: 'sigsift_checkpoint_failures_total{instance="a"}', values: 0x70}
    alert_rule_test:
      - alertname: SigsiftRejectingRecords
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a rejects 8% of its records.
              runbook: docs/runbook.md#sigsiftrejectingrecords
      - {alertname: SigsiftNoSelection, eval_time: 55m}
      - alertname: SigsiftNoSelection
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a has read for an hour without publishing a selection.
              runbook: docs/runbook.md#sigsiftnoselection

  - name: a standby reads without selection metrics and fires no alert
    interval: 1m
    input_series:
      - {series: 'sigsift_standby{instance="a"}', values: 1x120}
      - {series: 'sigsift_records_total{instance="a"}', values: 0+6000x120}
      - {series: 'sigsift_windows_total{instance="a"}', values: 0+750x120}
      - {series: 'sigsift_checkpoint_failures_total{instance="a"}', values: 0x120}
      - {series: 'sigsift_checkpoint_timestamp_seconds{instance="a"}', values: 0+60x120}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 120m, exp_samples: []}

  - name: instance a stops checkpointing and publishing, and idle instance b has never written a checkpoint
    interval: 1m
    input_series:
      - {series: 'sigsift_records_total{instance="a"}', values: 0+6000x60}
      - {series: 'sigsift_windows_total{instance="a"}', values: 0+750x60}
      - {series: 'sigsift_checkpoint_failures_total{instance="a"}', values: 0x60}
      - {series: 'sigsift_checkpoint_timestamp_seconds{instance="a"}', values: 0+60x10 600x49}
      - {series: 'sigsift_selection_timestamp_seconds{instance="a"}', values: 0+60x10 600x49}
      - {series: 'sigsift_records_total{instance="b"}', values: 0 600x59}
      - {series: 'sigsift_checkpoint_failures_total{instance="b"}', values: 0+2x60}
    alert_rule_test:
      - {alertname: SigsiftSelectionStale, eval_time: 35m}
      - alertname: SigsiftSelectionStale
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a counts new windows and does not refresh its selection.
              runbook: docs/runbook.md#sigsiftselectionstale
      - alertname: SigsiftCheckpointStale
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a has read records without writing a checkpoint.
              runbook: docs/runbook.md#sigsiftcheckpointstale
          - exp_labels: {severity: warning, instance: b}
            exp_annotations:
              summary: b has read records without writing a checkpoint.
              runbook: docs/runbook.md#sigsiftcheckpointstale

  - name: the selection changes every minute
    interval: 1m
    input_series:
      - {series: 'sigsift_selection_version{instance="a"}', values: 1+1x70 71x30}
    alert_rule_test:
      - alertname: SigsiftSelectionFlapping
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The set that a selects has changed repeatedly for an hour.
              runbook: docs/runbook.md#sigsiftselectionflapping
      - {alertname: SigsiftSelectionFlapping, eval_time: 100m}

  - name: studies fail in two ways on instance a until one completes, and only on the GPU on instance b
    interval: 1m
    input_series:
      - {series: 'sigsift_studies_total{instance="a", outcome="done"}', values: 3x49 4x10}
      - {series: 'sigsift_studies_total{instance="a", outcome="timeout"}', values: 0x9 1x50}
      - {series: 'sigsift_studies_total{instance="a", outcome="out_of_memory"}', values: 0x19 1x40}
      - {series: 'sigsift_studies_total{instance="b", outcome="gpu_failed"}', values: 0x9 1x9 2x40}
    alert_rule_test:
      - {alertname: SigsiftStudiesFailing, eval_time: 30m}
      - alertname: SigsiftStudiesFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The studies of a are failing, so its selection is not being validated.
              runbook: docs/runbook.md#sigsiftstudiesfailing
      - {alertname: SigsiftStudiesFailing, eval_time: 50m}
      - alertname: SigsiftGpuFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: info, instance: b}
            exp_annotations:
              summary: b could not use its GPU for a study.
              runbook: docs/runbook.md#sigsiftgpufailing

  - name: instance a holds its selection back for long and cannot use its GPU, and b holds briefly
    interval: 1m
    input_series:
      - {series: 'sigsift_selection_held_back{instance="a"}', values: 0x9 1x50}
      - {series: 'sigsift_selection_held_back{instance="b"}', values: 0x9 1x9 0x40}
      - {series: 'sigsift_gpu_unusable{instance="a"}', values: 1x60}
    alert_rule_test:
      - {alertname: SigsiftSelectionHeldBack, eval_time: 30m}
      - alertname: SigsiftSelectionHeldBack
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a keeps a set that recent data does not support.
              runbook: docs/runbook.md#sigsiftselectionheldback
      - alertname: SigsiftGpuFailing
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: info, instance: a}
            exp_annotations:
              summary: a could not use its GPU for a study.
              runbook: docs/runbook.md#sigsiftgpufailing

  - name: instance a loses skill, and the selection of instance b has always been too small
    interval: 1m
    input_series:
      - {series: 'sigsift_validation_skill{instance="a", signals="selected"}', values: 0.9x119 0.65x70}
      - {series: 'sigsift_validation_skill{instance="a", signals="all_signals"}', values: 0.9x119 0.66x70}
      - {series: 'sigsift_validation_skill{instance="b", signals="selected"}', values: 0.7x190}
      - {series: 'sigsift_validation_skill{instance="b", signals="all_signals"}', values: 0.9x190}
    alert_rule_test:
      - {alertname: SigsiftSkillLost, eval_time: 170m}
      - alertname: SigsiftSkillLost
        eval_time: 185m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, signals: selected}
            exp_annotations:
              summary: The skill of the selection of a is 0.25 below its 3-day median.
              runbook: docs/runbook.md#sigsiftskilllost
      - alertname: SigsiftSelectionCostsSkill
        eval_time: 185m
        exp_alerts:
          - exp_labels: {severity: info, instance: b}
            exp_annotations:
              summary: All signals score 0.20 more than those that b selects.
              runbook: docs/runbook.md#sigsiftselectioncostsskill
