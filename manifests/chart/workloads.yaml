# The kinds that the webhook stamps with their owner, besides Pod. The webhook's rules, the
# admission policy, the controller's role and its flags are all made from this table.
#
#   group, resource, kind  name the kind.
#   templates    the paths of its pod templates; * stands for each item of a list or a map. A kind
#                whose templates are kept elsewhere has none, and every object of it is stamped.
#   later        true if its pods are made at some later time, so that today's usage is no guide.
- group: batch
  resource: jobs
  kind: Job
  templates: [spec.template]
- group: batch
  resource: cronjobs
  kind: CronJob
  templates: [spec.jobTemplate.spec.template]
  later: true
- group: apps
  resource: deployments
  kind: Deployment
  templates: [spec.template]
- group: apps
  resource: replicasets
  kind: ReplicaSet
  templates: [spec.template]
- group: apps
  resource: statefulsets
  kind: StatefulSet
  templates: [spec.template]
- group: apps
  resource: daemonsets
  kind: DaemonSet
  templates: [spec.template]
- group: ""
  resource: replicationcontrollers
  kind: ReplicationController
  templates: [spec.template]
- group: gangline.dev
  resource: trainingjobs
  kind: TrainingJob
  templates: [spec.trainer.template, spec.parameterServer.template]
# The operators' kinds need not be installed.
- group: jobset.x-k8s.io
  resource: jobsets
  kind: JobSet
  templates: [spec.replicatedJobs.*.template.spec.template]
- group: trainer.kubeflow.org
  resource: trainjobs
  kind: TrainJob
- group: kubeflow.org
  resource: pytorchjobs
  kind: PyTorchJob
  templates: [spec.pytorchReplicaSpecs.*.template]
- group: kubeflow.org
  resource: tfjobs
  kind: TFJob
  templates: [spec.tfReplicaSpecs.*.template]
- group: kubeflow.org
  resource: paddlejobs
  kind: PaddleJob
  templates: [spec.paddleReplicaSpecs.*.template]
- group: kubeflow.org
  resource: jaxjobs
  kind: JAXJob
  templates: [spec.jaxReplicaSpecs.*.template]
- group: kubeflow.org
  resource: xgboostjobs
  kind: XGBoostJob
  templates: [spec.xgbReplicaSpecs.*.template]
- group: kubeflow.org
  resource: mpijobs
  kind: MPIJob
  templates: [spec.mpiReplicaSpecs.*.template]
- group: ray.io
  resource: rayclusters
  kind: RayCluster
  templates: [spec.headGroupSpec.template, spec.workerGroupSpecs.*.template]
- group: ray.io
  resource: rayjobs
  kind: RayJob
  templates:
    - spec.rayClusterSpec.headGroupSpec.template
    - spec.rayClusterSpec.workerGroupSpecs.*.template
    - spec.submitterPodTemplate
- group: ray.io
  resource: rayservices
  kind: RayService
  templates: [spec.rayClusterConfig.headGroupSpec.template, spec.rayClusterConfig.workerGroupSpecs.*.template]
- group: leaderworkerset.x-k8s.io
  resource: leaderworkersets
  kind: LeaderWorkerSet
  templates: [spec.leaderWorkerTemplate.leaderTemplate, spec.leaderWorkerTemplate.workerTemplate]
