# A small GPU job of each operator's kind, which doctor submits as a dry run. This is a Go template:
# pod gives a pod template whose container has that name, and writes its GPUs as a number.
- group: jobset.x-k8s.io
  kind: JobSet
  spec: {replicatedJobs: [{name: workers, template: {spec: {template: {{ pod "main" }} }}}]}
- group: trainer.kubeflow.org
  kind: TrainJob
  # doctor adds the runtimeRef.
  spec: {trainer: {resourcesPerNode: {limits: {nvidia.com/gpu: 1}}}}
- group: kubeflow.org
  kind: PyTorchJob
  spec: {pytorchReplicaSpecs: {Master: {replicas: 1, template: {{ pod "pytorch" }} }}}
- group: kubeflow.org
  kind: TFJob
  spec: {tfReplicaSpecs: {Worker: {replicas: 1, template: {{ pod "tensorflow" }} }}}
- group: kubeflow.org
  kind: PaddleJob
  spec: {paddleReplicaSpecs: {Worker: {replicas: 1, template: {{ pod "paddle" }} }}}
- group: kubeflow.org
  kind: JAXJob
  spec: {jaxReplicaSpecs: {Worker: {replicas: 1, template: {{ pod "jax" }} }}}
- group: kubeflow.org
  kind: XGBoostJob
  spec: {xgbReplicaSpecs: {Master: {replicas: 1, template: {{ pod "xgboost" }} }}}
- group: kubeflow.org
  kind: MPIJob
  spec: {mpiReplicaSpecs: {Launcher: {replicas: 1, template: {{ pod "launcher" }} }}}
- group: ray.io
  kind: RayCluster
  spec: &ray {headGroupSpec: {rayStartParams: {}, template: {{ pod "head" }} }}
- group: ray.io
  kind: RayJob
  spec: {entrypoint: "true", rayClusterSpec: *ray}
- group: ray.io
  kind: RayService
  spec: {rayClusterConfig: *ray}
- group: leaderworkerset.x-k8s.io
  kind: LeaderWorkerSet
  spec: {leaderWorkerTemplate: {workerTemplate: {{ pod "main" }} }}
