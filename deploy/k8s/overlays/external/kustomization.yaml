# The services alone, for a NATS cluster and a PostgreSQL that you already run.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: evaltrail
resources:
  - ../../base
  - network.yaml
patches:
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: EVALTRAIL_NATS_URL
          valueFrom:
            secretKeyRef: {name: evaltrail, key: nats-url}
  - target: {kind: Deployment, name: gateway|dataset|experiment|scheduler|trace}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: EVALTRAIL_DATABASE_URL
          valueFrom:
            secretKeyRef: {name: evaltrail, key: database-url}
  - target: {kind: CronJob}
    patch: |
      - op: add
        path: /spec/jobTemplate/spec/template/spec/containers/0/env/-
        value:
          name: EVALTRAIL_NATS_URL
          valueFrom:
            secretKeyRef: {name: evaltrail, key: nats-url}
      - op: add
        path: /spec/jobTemplate/spec/template/spec/containers/0/env/-
        value:
          name: EVALTRAIL_DATABASE_URL
          valueFrom:
            secretKeyRef: {name: evaltrail, key: database-url}
