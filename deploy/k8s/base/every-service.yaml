# What the services' Deployments have in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  # Longer than DNS caches a name, so that callers know a new pod before an old one goes.
  minReadySeconds: 35
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    spec:
      automountServiceAccountToken: false
      # Kubernetes would turn a Service named evaltrail-http into EVALTRAIL_HTTP_PORT=tcp://...
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: evaltrail}
          matchLabelKeys: [app.kubernetes.io/component]
      containers:
        - name: evaltrail
          image: evaltrail:local
          envFrom:
            - configMapRef: {name: settings}
          env:
            - name: EVALTRAIL_SECRETS_KEY
              valueFrom:
                secretKeyRef: {name: evaltrail, key: secrets-key}
            - name: EVALTRAIL_PREVIOUS_SECRETS_KEY
              valueFrom:
                secretKeyRef: {name: evaltrail, key: previous-secrets-key, optional: true}
          ports:
            - {name: grpc, containerPort: 8710}
            - {name: metrics, containerPort: 8720}
          # Replaying a long log is no reason for a restart, so starting asks only for life.
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Requests still arrive until every node has heard that the pod is going.
            preStop:
              sleep: {seconds: 5}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        # Large imports and exports pass through here. On disk, so that they use no memory.
        - name: tmp
          emptyDir: {sizeLimit: 8Gi}
