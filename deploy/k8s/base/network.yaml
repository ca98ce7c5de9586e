apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nothing-but-dns
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: services
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: evaltrail}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8710}]
      from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: evaltrail}
        - namespaceSelector:
            matchLabels: {evaltrail/calls-grpc: "true"}
    - ports: [{port: 8720}]
      from:
        - namespaceSelector:
            matchLabels: {evaltrail/reads-metrics: "true"}
  egress:
    - ports: [{port: 8710}]
      to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: evaltrail}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: http
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: evaltrail, app.kubernetes.io/component: gateway}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8700}]
---
# Models, webhooks and the sign-in provider. Users choose the first two, so private networks stay
# closed until you open them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: outbound
spec:
  podSelector:
    matchExpressions:
      - key: app.kubernetes.io/component
        operator: In
        values: [experiment, worker, scheduler, gateway]
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - namespaceSelector:
            matchLabels: {evaltrail/may-be-called: "true"}
