# Gives studies an NVIDIA GPU. Readers run no studies, and keep the CPU image.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - path: statefulset.yaml
