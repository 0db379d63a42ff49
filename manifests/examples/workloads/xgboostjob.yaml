# The master and the workers are one gang.
apiVersion: kubeflow.org/v1
kind: XGBoostJob
metadata:
  name: trees
spec:
  xgbReplicaSpecs:
    Master:
      replicas: 1
      template:
        spec:
          schedulerName: gangline
          containers:
            - name: xgboost
              image: nvidia/cuda:12.8.1-base-ubuntu24.04
              command: [sh, -c, "nvidia-smi topo -m && sleep 600"]
              resources:
                limits:
                  nvidia.com/gpu: 4
    Worker:
      replicas: 3
      template:
        spec:
          schedulerName: gangline
          containers:
            - name: xgboost
              image: nvidia/cuda:12.8.1-base-ubuntu24.04
              command: [sh, -c, "nvidia-smi topo -m && sleep 600"]
              resources:
                limits:
                  nvidia.com/gpu: 4
