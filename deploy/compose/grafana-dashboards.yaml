apiVersion: 1
providers:
  - name: sigsift
    type: file
    options:
      path: /etc/grafana/dashboards
