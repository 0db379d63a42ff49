# The training operator ends this job when it sees any of its pods Failed.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: strict
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: Never
      template: &rank
        spec:
          schedulerName: gangline
          containers:
            - name: pytorch
              image: trainer:1
              resources:
                limits:
                  nvidia.com/gpu: 4
    Worker:
      replicas: 1
      restartPolicy: Never
      template: *rank
