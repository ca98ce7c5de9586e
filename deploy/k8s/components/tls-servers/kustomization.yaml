# Mutual TLS for the bundled overlay's NATS and PostgreSQL. It needs the tls component.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - certificates.yaml
configMapGenerator:
  - name: nats
    behavior: merge
    files: [client-tls.conf=nats-tls.conf, cluster-tls.conf=nats-tls.conf]
  - name: postgres
    behavior: merge
    files: [pg_hba.conf]
patches:
  - path: nats.yaml
  - path: postgres.yaml
  - target: {kind: StatefulSet, name: postgres}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --ssl=on}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --ssl_cert_file=/etc/tls/tls.crt}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --ssl_key_file=/etc/tls/tls.key}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --ssl_ca_file=/etc/tls/ca.crt}
