apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - statefulset.yaml
  - service.yaml

# The name includes a hash of the contents, so a change of config restarts the pods.
configMapGenerator:
  - name: sigsift
    files: [sigsift.toml]
