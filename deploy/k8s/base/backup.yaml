apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: backups
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 200Gi}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: backup
spec:
  schedule: "17 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      # A job that hangs would hold up every later one.
      activeDeadlineSeconds: 21600
      template:
        metadata:
          labels: {app.kubernetes.io/name: evaltrail, app.kubernetes.io/component: backup}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: evaltrail
              image: evaltrail:local
              command: [sh, -ec]
              # Only a backup that succeeds removes old ones, and the newest seven stay.
              args:
                - |
                  cd /backups
                  evaltrail backup "evaltrail-$(date -u +%Y%m%dT%H%M%SZ).backup"
                  ls -r evaltrail-*.backup | tail -n +8 | xargs -r rm
              envFrom:
                - configMapRef: {name: settings}
              env:
                - name: EVALTRAIL_SECRETS_KEY
                  valueFrom:
                    secretKeyRef: {name: evaltrail, key: secrets-key}
                - name: EVALTRAIL_PREVIOUS_SECRETS_KEY
                  valueFrom:
                    secretKeyRef: {name: evaltrail, key: previous-secrets-key, optional: true}
              resources:
                requests: {cpu: 250m, memory: 256Mi}
                limits: {memory: 1Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: backups, mountPath: /backups}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - name: backups
              persistentVolumeClaim: {claimName: backups}
            - name: tmp
              emptyDir: {sizeLimit: 8Gi}
