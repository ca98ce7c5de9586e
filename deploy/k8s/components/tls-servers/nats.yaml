apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: nats
  namespace: evaltrail
spec:
  template:
    spec:
      shareProcessNamespace: true
      containers:
        - name: nats
          volumeMounts:
            - {name: tls, mountPath: /etc/tls, readOnly: true}
        # NATS reads a renewed certificate only on SIGHUP.
        - name: reload
          image: nats:2.10.29-alpine
          command:
            - sh
            - -c
            - while sleep 3600; do kill -HUP "$(cat /tmp/server.pid)"; done
          resources:
            requests: {cpu: 1m, memory: 8Mi}
            limits: {memory: 32Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: nats-tls, defaultMode: 0440}
