apiVersion: v1
kind: Service
metadata:
  name: sigsift
  labels:
    app.kubernetes.io/name: sigsift
spec:
  clusterIP: None
  # Keeps the report and the last selection reachable while the daemon is not ready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: sigsift
    app.kubernetes.io/component: selector
  ports:
    - name: http
      port: 9464
      targetPort: http
