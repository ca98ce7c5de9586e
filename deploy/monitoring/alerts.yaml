groups:
  - name: evaltrail
    rules:
      - alert: EvaltrailServiceDown
        expr: |
          absent(evaltrail_ready{component="gateway"} == 1)
          or absent(evaltrail_ready{component="dataset"} == 1)
          or absent(evaltrail_ready{component="experiment"} == 1)
          or absent(evaltrail_ready{component="worker"} == 1)
          or absent(evaltrail_ready{component="scheduler"} == 1)
          or absent(evaltrail_ready{component="trace"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No {{ $labels.component }} replica is ready. Check NATS and PostgreSQL first.

      - alert: EvaltrailReplicaNotReady
        expr: evaltrail_ready == 0 or up{job="evaltrail"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready. Its log says what it waits for."

      - alert: EvaltrailLogDamaged
        expr: max by (component) (evaltrail_halted_entities) > 0
        labels: {severity: critical}
        annotations:
          summary: Damage in the {{ $labels.component }} log has halted an entity. Run evaltrail verify.

      - alert: EvaltrailRequestsFailing
        expr: |
          sum by (component) (rate(evaltrail_rpc_seconds_count{code=~"INTERNAL|UNKNOWN|UNAVAILABLE|DATA_LOSS"}[5m]))
          / sum by (component) (rate(evaltrail_rpc_seconds_count[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of requests to {{ $labels.component }} fail.

      - alert: EvaltrailOverloaded
        expr: sum by (component, bound) (rate(evaltrail_overloads_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} keeps refusing requests at its {{ $labels.bound }} bound."

      - alert: EvaltrailTablesBehind
        expr: max by (component) (evaltrail_follower_lag) > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.component }} tables are far behind the log.

      - alert: EvaltrailRunsStranded
        expr: max(evaltrail_stranded_runs) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Runs are waiting, and no worker is alive.

      - alert: EvaltrailSchedulesLate
        expr: max(evaltrail_schedule_delay_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A scheduled run has waited over five minutes to start.

      - alert: EvaltrailScheduleTrouble
        expr: max by (project_id, schedule_id, schedule, trouble) (evaltrail_schedule_trouble) > 0
        labels: {severity: info}
        annotations:
          summary: "The last firing of {{ $labels.schedule }} had trouble: {{ $labels.trouble }}."

      - alert: EvaltrailWebhookAbandoned
        expr: sum(increase(evaltrail_alerts_abandoned_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A schedule's alert could not be delivered, and was given up.

      - alert: EvaltrailSpansBehind
        expr: max(evaltrail_span_backlog_bytes) > 16 * 1024 * 1024
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Spans arrive faster than they are indexed.

      - alert: EvaltrailCertificateEnding
        expr: min by (file) (evaltrail_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.file }} ends within a week, and has not been renewed."
