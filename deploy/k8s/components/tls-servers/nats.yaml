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
        # NATS reads a renewed certificate only on SIGHUP, and its clients then connect again.
        - name: reload
          image: nats:2.10.29-alpine
          command:
            - sh
            - -c
            - |
              seen=$(cat /etc/tls/*.crt)
              while sleep 60; do
                now=$(cat /etc/tls/*.crt)
                [ "$now" = "$seen" ] || kill -HUP "$(cat /tmp/server.pid)" || continue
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
            - {name: tmp, mountPath: /tmp, readOnly: true}
            - {name: tls, mountPath: /etc/tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: nats-tls, defaultMode: 0440}
