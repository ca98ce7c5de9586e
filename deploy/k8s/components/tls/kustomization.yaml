# Mutual TLS for the services, with certificates from cert-manager. With the bundled overlay, add
# tls-servers too.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - certificates.yaml
configMapGenerator:
  - name: settings
    behavior: merge
    literals:
      - EVALTRAIL_TLS_CERT=/etc/tls/tls.crt
      - EVALTRAIL_TLS_KEY=/etc/tls/tls.key
      - EVALTRAIL_TLS_CA=/etc/tls/ca.crt
      - EVALTRAIL_TLS_CLIENT_CA=/etc/tls/ca.crt
patches:
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: tls, mountPath: /etc/tls, readOnly: true}
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: tls, secret: {secretName: services-tls, defaultMode: 0440}}
  - target: {kind: CronJob}
    patch: |
      - op: add
        path: /spec/jobTemplate/spec/template/spec/containers/0/volumeMounts/-
        value: {name: tls, mountPath: /etc/tls, readOnly: true}
      - op: add
        path: /spec/jobTemplate/spec/template/spec/volumes/-
        value: {name: tls, secret: {secretName: services-tls, defaultMode: 0440}}
