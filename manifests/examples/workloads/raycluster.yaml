# The head and the workers are one gang. With autoscaling, the head and each group's minReplicas are
# enough to start.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: research
spec:
  headGroupSpec:
    rayStartParams: {}
    template:
      spec:
        schedulerName: gangline
        containers:
          - name: ray-head
            image: rayproject/ray:2.46.0
  workerGroupSpecs:
    - groupName: gpu
      replicas: 4
      minReplicas: 4
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          schedulerName: gangline
          containers:
            - name: ray-worker
              image: rayproject/ray:2.46.0
              resources:
                limits:
                  nvidia.com/gpu: 4
