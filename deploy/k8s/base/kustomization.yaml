# The six services. An overlay adds the way to NATS and PostgreSQL. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: evaltrail
resources:
  - namespace.yaml
  - gateway.yaml
  - dataset.yaml
  - experiment.yaml
  - worker.yaml
  - scheduler.yaml
  - trace.yaml
  - backup.yaml
  - network.yaml
configMapGenerator:
  - name: settings
    envs: [settings.env]
patches:
  - path: every-service.yaml
    target: {kind: Deployment}
