apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
  namespace: evaltrail
spec:
  template:
    spec:
      shareProcessNamespace: true
      containers:
        - name: postgres
          volumeMounts:
            - {name: tls, mountPath: /etc/tls, readOnly: true}
        # PostgreSQL reads a renewed certificate only on SIGHUP.
        - name: reload
          image: postgres:15-bookworm
          command:
            - sh
            - -c
            - while sleep 3600; do kill -HUP "$(head -n 1 /var/lib/postgresql/data/15/postmaster.pid)"; done
          resources:
            requests: {cpu: 1m, memory: 8Mi}
            limits: {memory: 32Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: postgres-tls, defaultMode: 0440}
