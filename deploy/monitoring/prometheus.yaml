# The alerts and the dashboard expect job="evaltrail", and a label that names the component.
rule_files: [alerts.yaml, cluster-alerts.yaml]
scrape_configs:
  - job_name: evaltrail
    scrape_interval: 15s
    kubernetes_sd_configs:
      - role: pod
        namespaces: {names: [evaltrail]}
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_container_port_name, __meta_kubernetes_pod_phase]
        regex: metrics;Running
        action: keep
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
        target_label: component
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: instance
