# Configures the Prometheus Operator to scrape the daemon and any readers.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - service-monitor.yaml
