# promtool test rules alerts_test.yml
rule_files: [alerts.yml]

tests:
  - name: a healthy group with one takeover raises nothing
    interval: 1m
    input_series:
      - {series: 'icefence_healthy{group="g", instance="a"}', values: 1x10 0 1x80}
      - {series: 'icefence_healthy{group="g", instance="b"}', values: 1x10 stale}
      - {series: 'icefence_symptom{group="g", instance="a", kind="no_leader"}', values: 0x10 1 0x80}
      - {series: 'icefence_epoch{group="g", instance="a"}', values: 1x10 2x80}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[90m])', eval_time: 90m, exp_samples: []}

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'icefence_symptom{group="g", instance="a", kind="failing"}', values: 1x70}
      - {series: 'icefence_symptom{group="g", instance="b", kind="failing"}', values: 1x70}
      - {series: 'icefence_symptom{group="g", instance="a", kind="retention"}', values: 1x70}
      - {series: 'icefence_symptom{group="g", instance="a", kind="dead_letters"}', values: 1x70}
      - {series: 'icefence_symptom{group="g", instance="a", kind="rescued"}', values: 1x70}
      - {series: 'icefence_symptom{group="g", instance="a", kind="paused"}', values: 1x70}
      - {series: 'icefence_epoch{group="g", instance="a"}', values: 1+1x70}
      - {series: 'icefence_workers_with_other_settings{group="g", instance="a"}', values: 1x70}
      - {series: 'icefence_healthy{group="g", instance="a"}', values: 0x70}
      - {series: 'icefence_healthy{group="gone", instance="c"}', values: 1x5 stale}
    promql_expr_test:
      - expr: count by (alertname, group) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="IcefenceDataNotLanding", group="g"}', value: 1}
          - {labels: '{alertname="IcefenceRecordsAboutToExpire", group="g"}', value: 1}
          - {labels: '{alertname="IcefenceGone", group="gone"}', value: 1}
          - {labels: '{alertname="IcefenceManyDeadLetters", group="g"}', value: 1}
          - {labels: '{alertname="IcefenceManyRescuedValues", group="g"}', value: 1}
          - {labels: '{alertname="IcefencePausedTooLong", group="g"}', value: 1}
          - {labels: '{alertname="IcefenceLeaderFlapping", group="g"}', value: 1}
          - {labels: '{alertname="IcefenceWorkerSettingsDiffer", group="g"}', value: 1}
