# Each cluster of the service is one gang. An upgrade makes a second cluster, which starts only when
# it fits beside the first. Put your own application in serveConfigV2, and in the images.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: chat
spec:
  serveConfigV2: |
    applications:
      - name: chat
        import_path: chat:app
  rayClusterConfig:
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
