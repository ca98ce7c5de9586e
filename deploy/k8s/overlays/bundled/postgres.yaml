# One node, and no backup: the tables are made again from the log.
apiVersion: v1
kind: Service
metadata:
  name: postgres
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: postgres}
  ports:
    - {name: postgres, port: 5432}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
spec:
  serviceName: postgres
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: postgres}
  template:
    metadata:
      labels: {app.kubernetes.io/name: postgres}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 999 # The image's own user.
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          image: postgres:15-bookworm
          args:
            - --port=5432
            - --hba_file=/etc/postgres/pg_hba.conf
            # Enough for every autoscaler's maximum during a rollout.
            - --max_connections=600
            - --shared_buffers=1GB
            - --max_wal_size=2GB
            # Errors can quote what users wrote.
            - --log_error_verbosity=terse
          env:
            - {name: PGDATA, value: /var/lib/postgresql/data/15}
            - {name: POSTGRES_INITDB_ARGS, value: --encoding=UTF8 --locale=C}
            - {name: POSTGRES_DB, value: postgres}
            - {name: POSTGRES_USER, value: evaltrail}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: evaltrail, key: postgres-password}
          ports:
            - {name: postgres, containerPort: 5432}
          # No liveness probe: a restart would only begin a long recovery again.
          readinessProbe:
            exec:
              command: [pg_isready, --host=localhost, --port=5432, --username=evaltrail]
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: config, mountPath: /etc/postgres}
            - {name: socket, mountPath: /var/run/postgresql}
            - {name: shm, mountPath: /dev/shm}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: postgres}
        - name: socket
          emptyDir: {}
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 1Gi}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
