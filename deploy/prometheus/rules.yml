# Alert rules for Prometheus. headwatch has already judged the figures, so these repeat its findings
# and add what it cannot say about itself. The scrape job must be named "headwatch".
groups:
  - name: headwatch
    rules:
      - alert: HeadwatchCriticalFinding
        expr: headwatch_finding{severity="critical",silenced!="true"} > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.cluster }} has a critical finding: {{ $labels.kind }}."
          description: Run `headwatch status` on the head node, for the cause and the fix.

      - alert: HeadwatchWarningFinding
        expr: headwatch_finding{severity="warning",silenced!="true"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.cluster }} has had a warning for five minutes: {{ $labels.kind }}."
          description: Run `headwatch status` on the head node, for the cause and the fix.

      - alert: HeadwatchSilent
        expr: up{job="headwatch"} == 0 or changes(headwatch_samples_total[2m]) == 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "headwatch on {{ $labels.instance }} has given no new figures for ten minutes."
          description: The head node may be down. If you can log in, run `systemctl status headwatch`.

      - alert: HeadwatchNotScraped
        expr: absent(up{job="headwatch"})
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Prometheus has no target in a job named headwatch, so it would miss a head node that died.
          description: Add that job to prometheus.yml, or put your job's name into these rules.
