# These read the metrics of kube-state-metrics and of the kubelet.
groups:
  - name: evaltrail-cluster
    rules:
      - alert: EvaltrailBackupOverdue
        expr: |
          time() - (
            max(kube_cronjob_status_last_successful_time{namespace="evaltrail", cronjob="backup"})
            or max(kube_cronjob_created{namespace="evaltrail", cronjob="backup"})
          ) > 32 * 3600
        labels: {severity: critical}
        annotations:
          summary: No backup has succeeded for over a day.

      - alert: EvaltrailNatsNodeMissing
        expr: kube_statefulset_status_replicas_ready{namespace="evaltrail", statefulset="nats"} < 3
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: A NATS node is missing. Without a second one, nothing can be written.

      - alert: EvaltrailVolumeFilling
        expr: |
          kubelet_volume_stats_used_bytes{namespace="evaltrail"}
          / kubelet_volume_stats_capacity_bytes{namespace="evaltrail"} > 0.75
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.persistentvolumeclaim }} is over three quarters full."
