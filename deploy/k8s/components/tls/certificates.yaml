apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: self-signed
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: authority
spec:
  isCA: true
  commonName: Evaltrail
  duration: 87600h
  # With a new key, certificates from before and after a renewal would not trust each other.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  secretName: authority
  issuerRef: {name: self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: evaltrail
spec:
  ca: {secretName: authority}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: services
spec:
  commonName: services
  dnsNames:
    - evaltrail
    - gateway
    - dataset
    - experiment
    - scheduler
    - trace
    - "*.evaltrail.svc" # For clients in other namespaces.
    - localhost # For kubectl port-forward.
  usages: [digital signature, server auth, client auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  secretName: services-tls
  issuerRef: {name: evaltrail}
