# promtool test rules config/prometheus/alerts.test.yml
rule_files:
  - alerts.yml
evaluation_interval: 1m

tests:
  - name: a lasting drift alerts once for all workers, and a blip does not
    interval: 1m
    input_series:
      - {series: 'stream_nb_drift_active{model="m",signal="oov",instance="a"}', values: 0 1x5 0}
      - {series: 'stream_nb_drift_active{model="m",signal="oov",instance="b"}', values: 0 1x5 0}
      - {series: 'stream_nb_drift_active{model="m",signal="class_ratio",instance="a"}', values: 0 1 0 1 1 0 0 0}
      - {series: 'stream_nb_drift_active{model="m",signal="error",instance="c"}', values: 1x7}
    alert_rule_test:
      - {alertname: StreamNBDrift, eval_time: 2m}
      - alertname: StreamNBDrift
        eval_time: 4m
        exp_alerts:
          - exp_labels: {model: m, signal: oov, severity: warning}
            exp_annotations:
              summary: Traffic of model m has drifted (oov).
              runbook: docs/runbook.md#streamnbdrift
      - {alertname: StreamNBDrift, eval_time: 7m}

  - name: only the error signal means falling accuracy
    interval: 1m
    input_series:
      - {series: 'stream_nb_drift_active{model="m",signal="error"}', values: 0 1x9}
      - {series: 'stream_nb_drift_active{model="other",signal="oov"}', values: 1x10}
    alert_rule_test:
      - {alertname: StreamNBAccuracyFalling, eval_time: 5m}
      - alertname: StreamNBAccuracyFalling
        eval_time: 6m
        exp_alerts:
          - exp_labels: {model: m, severity: warning}
            exp_annotations:
              summary: Model m gets more labelled messages wrong than it did.
              runbook: docs/runbook.md#streamnbaccuracyfalling

  - name: a model that answers nothing ok alerts, and a careful or an idle one does not
    interval: 1m
    input_series:
      - {series: 'stream_nb_statuses_total{model="m",status="ok"}', values: 0x40}
      - {series: 'stream_nb_statuses_total{model="m",status="no_evidence"}', values: 0+10x40}
      - {series: 'stream_nb_statuses_total{model="careful",status="ok"}', values: 0+3x40}
      - {series: 'stream_nb_statuses_total{model="careful",status="low_confidence"}', values: 0+10x40}
      - {series: 'stream_nb_statuses_total{model="careful",status="skipped"}', values: 0+900x40}
      - {series: 'stream_nb_statuses_total{model="idle",status="ok"}', values: 0x40}
      - {series: 'stream_nb_statuses_total{model="idle",status="unfamiliar"}', values: 0x20 3x20}
    alert_rule_test:
      - alertname: StreamNBFewOkAnswers
        eval_time: 35m
        exp_alerts:
          - exp_labels: {model: m, severity: warning}
            exp_annotations:
              summary: Only 0% of the answers of model m are ok.
              runbook: docs/runbook.md#streamnbfewokanswers

  - name: precision clearly under its target alerts once; chance, a few labels or no target do not
    interval: 1m
    input_series:
      - {series: 'stream_nb_target_precision{model="m",instance="t"}', values: 0.95x15}
      - {series: 'stream_nb_ok_precision{model="m",source="sample",instance="a"}', values: 0.9x12 0.94x2}
      - {series: 'stream_nb_ok_precision_upper_bound{model="m",source="sample",instance="a"}', values: 0.929x12 0.962x2}
      - {series: 'stream_nb_ok_judged{model="m",source="sample",instance="a"}', values: 500x15}
      - {series: 'stream_nb_ok_precision{model="m",source="sample",instance="b"}', values: 0.9x12 0.94x2}
      - {series: 'stream_nb_ok_precision_upper_bound{model="m",source="sample",instance="b"}', values: 0.929x12 0.962x2}
      - {series: 'stream_nb_ok_judged{model="m",source="sample",instance="b"}', values: 500x15}
      - {series: 'stream_nb_target_precision{model="unlucky",instance="t"}', values: 0.95x15}
      - {series: 'stream_nb_ok_precision{model="unlucky",source="sample",instance="a"}', values: 0.9x15}
      - {series: 'stream_nb_ok_precision_upper_bound{model="unlucky",source="sample",instance="a"}', values: 0.974x15}
      - {series: 'stream_nb_ok_judged{model="unlucky",source="sample",instance="a"}', values: 50x15}
      - {series: 'stream_nb_target_precision{model="few",instance="t"}', values: 0.95x15}
      - {series: 'stream_nb_ok_precision{model="few",source="labelled",instance="a"}', values: 0x15}
      - {series: 'stream_nb_ok_precision_upper_bound{model="few",source="labelled",instance="a"}', values: 0.602x15}
      - {series: 'stream_nb_ok_judged{model="few",source="labelled",instance="a"}', values: 5x15}
      - {series: 'stream_nb_ok_precision{model="aimless",source="sample",instance="a"}', values: 0.9x15}
      - {series: 'stream_nb_ok_precision_upper_bound{model="aimless",source="sample",instance="a"}', values: 0.929x15}
      - {series: 'stream_nb_ok_judged{model="aimless",source="sample",instance="a"}', values: 500x15}
    alert_rule_test:
      - {alertname: StreamNBPrecisionBelowTarget, eval_time: 9m}
      - alertname: StreamNBPrecisionBelowTarget
        eval_time: 11m
        exp_alerts:
          - exp_labels: {model: m, source: sample, severity: warning}
            exp_annotations:
              summary: Only 90% of the ok answers of model m are right (sample).
              runbook: docs/runbook.md#streamnbprecisionbelowtarget
      - {alertname: StreamNBPrecisionBelowTarget, eval_time: 14m}

  - name: other labels speak for precision only until the random sample can
    interval: 1m
    input_series:
      - {series: 'stream_nb_target_precision{model="m",instance="t"}', values: 0.95x15}
      - {series: 'stream_nb_ok_precision{model="m",source="labelled",instance="a"}', values: 0.5x15}
      - {series: 'stream_nb_ok_precision_upper_bound{model="m",source="labelled",instance="a"}', values: 0.553x15}
      - {series: 'stream_nb_ok_judged{model="m",source="labelled",instance="a"}', values: 500x15}
      - {series: 'stream_nb_ok_precision{model="m",source="sample",instance="a"}', values: 1x15}
      - {series: 'stream_nb_ok_precision_upper_bound{model="m",source="sample",instance="a"}', values: 1x15}
      - {series: 'stream_nb_ok_judged{model="m",source="sample",instance="a"}', values: 29x12 30x2}
    alert_rule_test:
      - alertname: StreamNBPrecisionBelowTarget
        eval_time: 11m
        exp_alerts:
          - exp_labels: {model: m, source: labelled, severity: warning}
            exp_annotations:
              summary: Only 50% of the ok answers of model m are right (labelled).
              runbook: docs/runbook.md#streamnbprecisionbelowtarget
      - {alertname: StreamNBPrecisionBelowTarget, eval_time: 14m}

  - name: lag is summed over workers and weighed against their pace
    interval: 1m
    input_series:
      - {series: 'stream_nb_consumer_lag{job="tagger",model="slow",instance="a"}', values: 800x15}
      - {series: 'stream_nb_consumer_lag{job="tagger",model="slow",instance="b"}', values: 700x15}
      - {series: 'stream_nb_records_total{job="tagger",model="slow",instance="a",outcome="tagged"}', values: 0+600x15}
      - {series: 'stream_nb_consumer_lag{job="tagger",model="fast",instance="c"}', values: 50000x15}
      - {series: 'stream_nb_records_total{job="tagger",model="fast",instance="c",outcome="tagged"}', values: 0+900000x15}
    alert_rule_test:
      - {alertname: StreamNBConsumerLag, eval_time: 9m}
      - alertname: StreamNBConsumerLag
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: tagger, model: slow, severity: warning}
            exp_annotations:
              summary: Job tagger of model slow is 1.5k messages behind.
              runbook: docs/runbook.md#streamnbconsumerlag

  - name: rejects need both a share and a number
    interval: 1m
    input_series:
      - {series: 'stream_nb_records_total{job="learner",model="m",outcome="learned"}', values: 0+95x15}
      - {series: 'stream_nb_records_total{job="learner",model="m",outcome="rejected"}', values: 0+5x15}
      - {series: 'stream_nb_records_total{job="learner",model="busy",outcome="learned"}', values: 0+9000x15}
      - {series: 'stream_nb_records_total{job="learner",model="busy",outcome="rejected"}', values: 0+5x15}
      - {series: 'stream_nb_records_total{job="learner",model="quiet",outcome="learned"}', values: 0+1x15}
      - {series: 'stream_nb_records_total{job="learner",model="quiet",outcome="rejected"}', values: 0x7 2x7}
    alert_rule_test:
      - alertname: StreamNBRejects
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: learner, model: m, severity: warning}
            exp_annotations:
              summary: Job learner of model m rejects 5% of its records.
              runbook: docs/runbook.md#streamnbrejects

  - name: a stuck learner alerts beside a healthy one; an idle learner and a stuck tagger do not
    interval: 1m
    input_series:
      - {series: 'stream_nb_consumer_lag{model="m",instance="stuck"}', values: 5x10}
      - {series: 'stream_nb_records_total{model="m",instance="stuck",outcome="learned"}', values: 7x10}
      - {series: 'stream_nb_consumer_lag{model="m",instance="healthy"}', values: 5x10}
      - {series: 'stream_nb_records_total{model="m",instance="healthy",outcome="learned"}', values: 0+50x10}
      - {series: 'stream_nb_consumer_lag{model="idle",instance="a"}', values: 0x10}
      - {series: 'stream_nb_records_total{model="idle",instance="a",outcome="learned"}', values: 7x10}
      - {series: 'stream_nb_consumer_lag{model="replayed",instance="b"}', values: 5x10}
      - {series: 'stream_nb_records_total{model="replayed",instance="b",outcome="learned"}', values: 7x10}
      - {series: 'stream_nb_records_total{model="replayed",instance="b",outcome="duplicates"}', values: 0+50x10}
      - {series: 'stream_nb_consumer_lag{model="tags",instance="c"}', values: 5x10}
      - {series: 'stream_nb_records_total{model="tags",instance="c",outcome="tagged"}', values: 7x10}
    alert_rule_test:
      - {alertname: StreamNBLearningStalled, eval_time: 3m}
      - alertname: StreamNBLearningStalled
        eval_time: 8m
        exp_alerts:
          - exp_labels: {model: m, severity: critical}
            exp_annotations:
              summary: Feedback for model m is waiting, and a learner is not taking it.
              runbook: docs/runbook.md#streamnblearningstalled

  - name: one worker without its store is enough, but not for a moment
    interval: 1m
    input_series:
      - {series: 'stream_nb_store_up{model="m",instance="a"}', values: 1 0 1 0 0}
      - {series: 'stream_nb_store_up{model="m",instance="b"}', values: 1x4}
    alert_rule_test:
      - {alertname: StreamNBStoreDown, eval_time: 1m}
      - alertname: StreamNBStoreDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {model: m, severity: critical}
            exp_annotations:
              summary: The store of model m cannot be reached.
              runbook: docs/runbook.md#streamnbstoredown

  - name: a store that stays nearly full alerts
    interval: 1m
    input_series:
      - {series: 'stream_nb_store_used_bytes{model="m",instance="a"}', values: 80x10 90x20}
      - {series: 'stream_nb_store_limit_bytes{model="m",instance="a"}', values: 100x30}
    alert_rule_test:
      - {alertname: StreamNBStoreFilling, eval_time: 15m}
      - alertname: StreamNBStoreFilling
        eval_time: 25m
        exp_alerts:
          - exp_labels: {model: m, severity: warning}
            exp_annotations:
              summary: The store of model m is 90% full.
              runbook: docs/runbook.md#streamnbstorefilling

  - name: many reused ids alert, and a few rewritten texts do not
    interval: 1m
    input_series:
      - {series: 'stream_nb_reused_ids_total{model="m",instance="a"}', values: 0x5 2x10 50x5}
    alert_rule_test:
      - {alertname: StreamNBReusedIds, eval_time: 15m}
      - alertname: StreamNBReusedIds
        eval_time: 20m
        exp_alerts:
          - exp_labels: {model: m, severity: warning}
            exp_annotations:
              summary: Records of model m are being replaced by unrelated ones with the same ids.
              runbook: docs/runbook.md#streamnbreusedids

  - name: losing the last worker of a job alerts, and scaling down does not
    interval: 1m
    input_series:
      - {series: 'stream_nb_consumer_lag{job="learner",model="m",instance="a"}', values: 0 0 stale}
      - {series: 'stream_nb_store_up{job="learner",model="m",instance="a"}', values: 1 1 stale}
      - {series: 'stream_nb_consumer_lag{job="tagger",model="m",instance="b"}', values: 0 0 stale}
      - {series: 'stream_nb_store_up{job="tagger",model="m",instance="b"}', values: 1 1 stale}
      - {series: 'stream_nb_consumer_lag{job="tagger",model="m",instance="c"}', values: 0x10}
      - {series: 'stream_nb_store_up{job="tagger",model="m",instance="c"}', values: 1x10}
    alert_rule_test:
      - {alertname: StreamNBWorkersGone, eval_time: 6m}
      - alertname: StreamNBWorkersGone
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: learner, model: m, severity: critical}
            exp_annotations:
              summary: Job learner of model m has no worker left.
              runbook: docs/runbook.md#streamnbworkersgone

  - name: a routed worker alerts by its fleet's totals
    interval: 1m
    input_series:
      - {series: 'stream_nb_consumer_lag{job="stuck",model="ws-{w}"}', values: 5000x20}
      - {series: 'stream_nb_fleet_records_total{job="stuck",model="ws-{w}",outcome="learned"}', values: 7x20}
      - {series: 'stream_nb_consumer_lag{job="quick",model="u-{w}"}', values: 5000x20}
      - {series: 'stream_nb_fleet_records_total{job="quick",model="u-{w}",outcome="learned"}', values: 0+9000x20}
      - {series: 'stream_nb_fleet_records_total{job="quick",model="u-{w}",outcome="rejected"}', values: 0+1000x20}
    alert_rule_test:
      - alertname: StreamNBLearningStalled
        eval_time: 15m
        exp_alerts:
          - exp_labels: {model: "ws-{w}", severity: critical}
            exp_annotations:
              summary: Feedback for model ws-{w} is waiting, and a learner is not taking it.
              runbook: docs/runbook.md#streamnblearningstalled
      - alertname: StreamNBConsumerLag
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: stuck, model: "ws-{w}", severity: warning}
            exp_annotations:
              summary: Job stuck of model ws-{w} is 5k messages behind.
              runbook: docs/runbook.md#streamnbconsumerlag
      - alertname: StreamNBRejects
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: quick, model: "u-{w}", severity: warning}
            exp_annotations:
              summary: Job quick of model u-{w} rejects 10% of its records.
              runbook: docs/runbook.md#streamnbrejects
