apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: sigsift
spec:
  template:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: sigsift
          image: sigsift-cuda:local
          resources:
            limits: {nvidia.com/gpu: "1"}
