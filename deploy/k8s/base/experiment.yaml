apiVersion: apps/v1
kind: Deployment
metadata:
  name: experiment
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: evaltrail, app.kubernetes.io/component: experiment}
  template:
    metadata:
      labels: {app.kubernetes.io/name: evaltrail, app.kubernetes.io/component: experiment}
    spec:
      containers:
        - name: evaltrail
          args: [serve, experiment]
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: experiment
spec:
  clusterIP: None # So that a caller sees every pod, and spreads its calls.
  selector: {app.kubernetes.io/name: evaltrail, app.kubernetes.io/component: experiment}
  ports:
    - {name: grpc, port: 8710}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: experiment
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: evaltrail, app.kubernetes.io/component: experiment}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: experiment
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: experiment}
  minReplicas: 2
  maxReplicas: 4
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 80}
