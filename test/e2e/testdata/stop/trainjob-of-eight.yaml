# Eight failed pods would be more than the backoffLimit of 6 that its Job gets by default.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata:
  name: ranks
spec:
  mlPolicy:
    torch: {}
  template:
    spec:
      replicatedJobs:
        - name: node
          template:
            metadata:
              labels:
                trainer.kubeflow.org/trainjob-ancestor-step: trainer
            spec:
              template:
                spec:
                  schedulerName: gangline
                  containers:
                    - name: node
                      image: trainer:1
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: wide
spec:
  runtimeRef:
    kind: TrainingRuntime
    name: ranks
  trainer:
    numNodes: 8
    resourcesPerNode:
      limits:
        nvidia.com/gpu: 1
