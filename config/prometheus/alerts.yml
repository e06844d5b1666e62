# Each alert fires once per model, however many workers report it. A routed worker reports its lag and its
# fleet totals under its --model, such as ws-{workspace}.
groups:
  - name: stream-nb
    rules:
      - alert: StreamNBDrift
        expr: max by (model, signal) (stream_nb_drift_active{signal!="error"}) == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Traffic of model {{ $labels.model }} has drifted ({{ $labels.signal }})."
          runbook: docs/runbook.md#streamnbdrift

      - alert: StreamNBAccuracyFalling
        expr: max by (model) (stream_nb_drift_active{signal="error"}) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Model {{ $labels.model }} gets more labelled messages wrong than it did."
          runbook: docs/runbook.md#streamnbaccuracyfalling

      # Below the target by more than chance explains. People mostly label mistakes, so their other labels
      # count only until the random sample has 30 ok answers.
      - alert: StreamNBPrecisionBelowTarget
        expr: |
          max by (model, source) (stream_nb_ok_precision)
            and (
              max by (model, source) (stream_nb_ok_precision_upper_bound)
                < on (model) group_left () min by (model) (stream_nb_target_precision)
            )
            and max by (model, source) (stream_nb_ok_judged) >= 30
            unless (
              max by (model, source) (stream_nb_ok_judged{source="labelled"})
                and on (model) stream_nb_ok_judged{source="sample"} >= 30
            )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of the ok answers of model {{ $labels.model }} are right ({{ $labels.source }})."
          runbook: docs/runbook.md#streamnbprecisionbelowtarget

      # A model that is stable, but fits nothing that it is asked, raises no drift alarm.
      - alert: StreamNBFewOkAnswers
        expr: |
          sum by (model) (increase(stream_nb_statuses_total{status="ok"}[30m]))
            / sum by (model) (increase(stream_nb_statuses_total{status!~"rejected|skipped"}[30m])) < 0.1
            and sum by (model) (increase(stream_nb_statuses_total{status!~"rejected|skipped"}[30m])) >= 20
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of the answers of model {{ $labels.model }} are ok."
          runbook: docs/runbook.md#streamnbfewokanswers

      # More than a minute of work, at the pace of the last five.
      - alert: StreamNBConsumerLag
        expr: |
          sum by (job, model) (stream_nb_consumer_lag) > 1000
            and sum by (job, model) (stream_nb_consumer_lag)
              > 60 * sum by (job, model) (rate(stream_nb_fleet_records_total[5m]) or rate(stream_nb_records_total[5m]))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Job {{ $labels.job }} of model {{ $labels.model }} is {{ $value | humanize }} messages behind."
          runbook: docs/runbook.md#streamnbconsumerlag

      - alert: StreamNBRejects
        expr: |
          sum by (job, model) (increase(stream_nb_records_total{outcome="rejected"}[10m]))
            / sum by (job, model) (increase(stream_nb_records_total[10m])) > 0.01
            and sum by (job, model) (increase(stream_nb_records_total{outcome="rejected"}[10m])) >= 10
            or
          sum by (job, model) (increase(stream_nb_fleet_records_total{outcome="rejected"}[10m]))
            / sum by (job, model) (increase(stream_nb_fleet_records_total[10m])) > 0.01
            and sum by (job, model) (increase(stream_nb_fleet_records_total{outcome="rejected"}[10m])) >= 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Job {{ $labels.job }} of model {{ $labels.model }} rejects {{ $value | humanizePercentage }} of its records."
          runbook: docs/runbook.md#streamnbrejects

      # Per worker, since a healthy one would hide a stuck one. Only learners have the outcome "learned".
      - alert: StreamNBLearningStalled
        expr: |
          sum by (model) (
            stream_nb_consumer_lag > 0
              and on (job, instance, model) {__name__=~"stream_nb_(fleet_)?records_total", outcome="learned"}
              and on (job, instance, model) sum by (job, instance, model) (
                rate(stream_nb_fleet_records_total[2m]) or rate(stream_nb_records_total[2m])
              ) == 0
          )
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "Feedback for model {{ $labels.model }} is waiting, and a learner is not taking it."
          runbook: docs/runbook.md#streamnblearningstalled

      - alert: StreamNBStoreFilling
        expr: max by (model) (stream_nb_store_used_bytes / stream_nb_store_limit_bytes) > 0.85
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The store of model {{ $labels.model }} is {{ $value | humanizePercentage }} full."
          runbook: docs/runbook.md#streamnbstorefilling

      - alert: StreamNBReusedIds
        expr: sum by (model) (increase(stream_nb_reused_ids_total[1h])) >= 10
        labels:
          severity: warning
        annotations:
          summary: "Records of model {{ $labels.model }} are being replaced by unrelated ones with the same ids."
          runbook: docs/runbook.md#streamnbreusedids

      - alert: StreamNBStoreDown
        expr: min by (model) (stream_nb_store_up) == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The store of model {{ $labels.model }} cannot be reached."
          runbook: docs/runbook.md#streamnbstoredown

      # Workers report their own lag, so without this nothing would fire once the last of them had died.
      - alert: StreamNBWorkersGone
        expr: |
          max by (job, model) (max_over_time(stream_nb_consumer_lag[1d]))
            unless max by (job, model) (stream_nb_store_up)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Job {{ $labels.job }} of model {{ $labels.model }} has no worker left."
          runbook: docs/runbook.md#streamnbworkersgone
