# A job for the runtime that Trainer ships.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: plain
spec:
  runtimeRef:
    name: torch-distributed
  trainer:
    numNodes: 2
