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
            - |
              seen=$(cat /etc/tls/*.crt)
              while sleep 60; do
                now=$(cat /etc/tls/*.crt)
                [ "$now" = "$seen" ] || kill -HUP "$(head -n 1 /var/lib/postgresql/data/15/postmaster.pid)" || continue
                seen=$now
              done
          resources:
            requests: {cpu: 1m, memory: 8Mi}
            limits: {memory: 32Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data, readOnly: true}
            - {name: tls, mountPath: /etc/tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: postgres-tls, defaultMode: 0440}
