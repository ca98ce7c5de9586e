apiVersion: apps/v1
kind: Deployment
metadata:
  name: scheduler
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: evaltrail, app.kubernetes.io/component: scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: evaltrail, app.kubernetes.io/component: scheduler}
    spec:
      containers:
        - name: evaltrail
          args: [serve, scheduler]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: scheduler
spec:
  clusterIP: None # So that a caller sees every pod, and spreads its calls.
  selector: {app.kubernetes.io/name: evaltrail, app.kubernetes.io/component: scheduler}
  ports:
    - {name: grpc, port: 8710}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: scheduler
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: evaltrail, app.kubernetes.io/component: scheduler}
