apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: sigsift
  labels:
    app.kubernetes.io/name: sigsift
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: sigsift
  endpoints:
    - port: http
      interval: 15s
      # Some alerts span restarts, and a restarted pod keeps its name but not its address.
      relabelings:
        - sourceLabels: [namespace, pod]
          separator: /
          targetLabel: instance
