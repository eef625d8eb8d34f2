apiVersion: apps/v1
kind: Deployment
metadata:
  name: sigsift-reader
  labels:
    app.kubernetes.io/name: sigsift
spec:
  # Replicas beyond the input's partition count are idle.
  replicas: 2
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: sigsift
      app.kubernetes.io/component: reader
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: sigsift
          image: sigsift:local
          args: [run, --config, /etc/sigsift/sigsift.toml, --role=reader]
          terminationMessagePolicy: FallbackToLogsOnError
          ports:
            - name: http
              containerPort: 9464
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 9
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {cpu: "2", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/sigsift, readOnly: true}
            - {name: cache, mountPath: /var/cache/sigsift}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: sigsift}
        - name: cache
          emptyDir: {sizeLimit: 1Gi}
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
