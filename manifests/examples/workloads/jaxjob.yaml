# All workers start together, since each waits for the others at JAX's coordinator.
apiVersion: kubeflow.org/v1
kind: JAXJob
metadata:
  name: diffusion
spec:
  jaxReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          schedulerName: gangline
          containers:
            - name: jax
              image: nvidia/cuda:12.8.1-base-ubuntu24.04
              command: [sh, -c, "nvidia-smi topo -m && sleep 600"]
              resources:
                limits:
                  nvidia.com/gpu: 8
