apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: sigsift
  labels:
    app.kubernetes.io/name: sigsift
spec:
  # One replica publishes, and any other is a standby. To read faster, add readers.
  replicas: 1
  serviceName: sigsift
  # Under the default policy, a pod that is not ready blocks the rollout that would fix it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: sigsift
      app.kubernetes.io/component: selector
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      # Service links would set variables such as SIGSIFT_PORT, which sigsift reads as config.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: sigsift
          image: sigsift:local
          args: [run, --config, /etc/sigsift/sigsift.toml]
          terminationMessagePolicy: FallbackToLogsOnError
          ports:
            - name: http
              containerPort: 9464
          # /healthz checks the run loop. Only /readyz depends on the broker.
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
          # One core reads input; the others run studies. 8Gi is memory_limit, study.memory and libraries.
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {cpu: "4", memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/sigsift, readOnly: true}
            - {name: cache, mountPath: /var/cache/sigsift}
            - {name: tmp, mountPath: /tmp}
            - {name: state, mountPath: /var/lib/sigsift}
      volumes:
        - name: config
          configMap: {name: sigsift}
        - name: cache
          emptyDir: {sizeLimit: 1Gi}
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        # Holds up to three checkpoints, each smaller than memory_limit.
        resources:
          requests: {storage: 16Gi}
