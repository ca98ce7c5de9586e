apiVersion: apps/v1
kind: Deployment
metadata:
  name: trace
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: evaltrail, app.kubernetes.io/component: trace}
  template:
    metadata:
      labels: {app.kubernetes.io/name: evaltrail, app.kubernetes.io/component: trace}
    spec:
      containers:
        - name: evaltrail
          args: [serve, trace]
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: trace
spec:
  clusterIP: None # So that a caller sees every pod, and spreads its calls.
  selector: {app.kubernetes.io/name: evaltrail, app.kubernetes.io/component: trace}
  ports:
    - {name: grpc, port: 8710}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: trace
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: evaltrail, app.kubernetes.io/component: trace}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: trace
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: trace}
  minReplicas: 2
  maxReplicas: 4
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 80}
