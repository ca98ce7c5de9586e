# The services, three NATS nodes and PostgreSQL.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: evaltrail
resources:
  - ../../base
  - nats.yaml
  - postgres.yaml
  - network.yaml
configMapGenerator:
  - name: nats
    files: [nats.conf]
    literals: [client-tls.conf=, cluster-tls.conf=]
  - name: postgres
    files: [pg_hba.conf]
# A variable can refer only to those before it, and "add" keeps the order.
patches:
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: NATS_PASSWORD
          valueFrom:
            secretKeyRef: {name: evaltrail, key: nats-password}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: EVALTRAIL_NATS_URL
          value: "nats://evaltrail:$(NATS_PASSWORD)@nats-0.nats:4222,\
            nats://evaltrail:$(NATS_PASSWORD)@nats-1.nats:4222,\
            nats://evaltrail:$(NATS_PASSWORD)@nats-2.nats:4222"
  - target: {kind: Deployment, name: gateway|dataset|experiment|scheduler|trace}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: POSTGRES_PASSWORD
          valueFrom:
            secretKeyRef: {name: evaltrail, key: postgres-password}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: EVALTRAIL_DATABASE_URL
          value: postgresql://evaltrail:$(POSTGRES_PASSWORD)@postgres:5432/postgres
  - target: {kind: CronJob}
    patch: |
      - op: add
        path: /spec/jobTemplate/spec/template/spec/containers/0/env/-
        value:
          name: NATS_PASSWORD
          valueFrom:
            secretKeyRef: {name: evaltrail, key: nats-password}
      - op: add
        path: /spec/jobTemplate/spec/template/spec/containers/0/env/-
        value:
          name: EVALTRAIL_NATS_URL
          value: "nats://evaltrail:$(NATS_PASSWORD)@nats-0.nats:4222,\
            nats://evaltrail:$(NATS_PASSWORD)@nats-1.nats:4222,\
            nats://evaltrail:$(NATS_PASSWORD)@nats-2.nats:4222"
      - op: add
        path: /spec/jobTemplate/spec/template/spec/containers/0/env/-
        value:
          name: POSTGRES_PASSWORD
          valueFrom:
            secretKeyRef: {name: evaltrail, key: postgres-password}
      - op: add
        path: /spec/jobTemplate/spec/template/spec/containers/0/env/-
        value:
          name: EVALTRAIL_DATABASE_URL
          value: postgresql://evaltrail:$(POSTGRES_PASSWORD)@postgres:5432/postgres
