apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: nats
spec:
  commonName: nats
  dnsNames: [nats-0.nats, nats-1.nats, nats-2.nats]
  usages: [digital signature, server auth, client auth] # The nodes call each other.
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  secretName: nats-tls
  issuerRef: {name: evaltrail}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: postgres
spec:
  commonName: postgres
  dnsNames: [postgres]
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  secretName: postgres-tls
  issuerRef: {name: evaltrail}
