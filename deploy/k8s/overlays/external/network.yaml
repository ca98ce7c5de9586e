# Narrow these to your servers' addresses with `to`, and change the ports if yours differ.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-servers
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: evaltrail}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 4222}, {port: 5432}]
