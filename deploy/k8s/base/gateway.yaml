apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: evaltrail, app.kubernetes.io/component: gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: evaltrail, app.kubernetes.io/component: gateway}
    spec:
      containers:
        - name: evaltrail
          args: [serve, gateway]
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          ports:
            - {name: http, containerPort: 8700}
          env:
            - name: EVALTRAIL_ADMIN_KEY
              valueFrom:
                secretKeyRef: {name: evaltrail, key: admin-key}
            - name: EVALTRAIL_OIDC_CLIENT_SECRET
              valueFrom:
                secretKeyRef: {name: evaltrail, key: oidc-client-secret, optional: true}
---
# Where an Ingress or a client sends HTTP.
apiVersion: v1
kind: Service
metadata:
  name: evaltrail
spec:
  selector: {app.kubernetes.io/name: evaltrail, app.kubernetes.io/component: gateway}
  ports:
    - {name: http, port: 8700, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  clusterIP: None # So that a caller sees every pod, and spreads its calls.
  selector: {app.kubernetes.io/name: evaltrail, app.kubernetes.io/component: gateway}
  ports:
    - {name: grpc, port: 8710}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gateway
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: evaltrail, app.kubernetes.io/component: gateway}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: gateway
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: gateway}
  minReplicas: 2
  maxReplicas: 6
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 80}
