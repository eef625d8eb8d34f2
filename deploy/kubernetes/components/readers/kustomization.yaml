# Readers share the input and keep no state. The StatefulSet becomes the one selector.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - deployment.yaml
  - service.yaml

patches:
  - target: {kind: StatefulSet, name: sigsift}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --role=selector}
