# For `promtool test rules`. Each series has one value a minute.
rule_files: [../../deploy/prometheus/rules.yml]
tests:
  - name: a critical finding fires at once, a warning only if it lasts, and a notice or a silenced one never
    interval: 1m
    input_series:
      - { series: 'up{job="headwatch",instance="a"}', values: 1x20 }
      - { series: 'headwatch_samples_total{job="headwatch",instance="a"}', values: 0+60x20 }
      - { series: 'headwatch_finding{kind="nfsd-stalled",severity="critical"}', values: _ 1 stale }
      - { series: 'headwatch_finding{kind="disk-error",severity="critical",silenced="true"}', values: 1x20 }
      - { series: 'headwatch_finding{kind="task-hung",severity="warning",silenced="true"}', values: 1x20 }
      - { series: 'headwatch_finding{kind="nfsd-slow",severity="warning"}', values: 1x20 }
      - { series: 'headwatch_finding{kind="cpu-steal",severity="warning"}', values: 1 1 1 stale }
      - { series: 'headwatch_finding{kind="nfsd-connection-limit",severity="info"}', values: 1x20 }
    promql_expr_test:
      - expr: count by (kind) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: [{ labels: '{kind="nfsd-stalled"}', value: 1 }]
      - expr: count by (kind) (max_over_time(ALERTS{alertstate="firing"}[17m]))
        eval_time: 20m
        exp_samples: [{ labels: '{kind="nfsd-slow"}', value: 1 }]

  - name: a dead head and a stuck daemon fire, and a restart does not
    interval: 1m
    input_series:
      - { series: 'up{job="headwatch",instance="dead"}', values: 1 0x20 }
      - { series: 'up{job="headwatch",instance="stuck"}', values: 1x20 }
      - { series: 'headwatch_samples_total{job="headwatch",instance="stuck"}', values: 7x20 }
      - { series: 'up{job="headwatch",instance="restarted"}', values: 1 0 0 1x17 }
      - { series: 'headwatch_samples_total{job="headwatch",instance="restarted"}', values: 900 stale _ 1+60x17 }
    promql_expr_test:
      - expr: count by (instance) (max_over_time(ALERTS{alertstate="firing"}[20m]))
        eval_time: 20m
        exp_samples: [{ labels: '{instance="dead"}', value: 1 }, { labels: '{instance="stuck"}', value: 1 }]

  - name: a job with another name is pointed out
    interval: 1m
    input_series:
      - { series: 'up{job="head",instance="a"}', values: 1x20 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="HeadwatchNotScraped"}', value: 1 }]
