# The kinds that the webhook stamps with their owner, besides Pod. The webhook's rules, the
# admission policy, the controller's role and its flags are all made from this table.
#
#   group, resource, kind  name the kind.
#   templates    the paths of its pod templates; * stands for each item of a list or a map. A kind
#                whose templates are kept elsewhere has none, and every object of it is stamped.
#   later        true if its pods are made at some later time, so that today's usage is no guide.
#   controller   the user, or a list of users, that makes its children, which inherit its owner.
- group: batch
  resource: jobs
  kind: Job
  templates: [spec.template]
  controller: system:serviceaccount:kube-system:job-controller
- group: batch
  resource: cronjobs
  kind: CronJob
  templates: [spec.jobTemplate.spec.template]
  later: true
  controller: system:serviceaccount:kube-system:cronjob-controller
- group: apps
  resource: deployments
  kind: Deployment
  templates: [spec.template]
  controller: system:serviceaccount:kube-system:deployment-controller
- group: apps
  resource: replicasets
  kind: ReplicaSet
  templates: [spec.template]
  controller: system:serviceaccount:kube-system:replicaset-controller
- group: apps
  resource: statefulsets
  kind: StatefulSet
  templates: [spec.template]
  controller: system:serviceaccount:kube-system:statefulset-controller
- group: apps
  resource: daemonsets
  kind: DaemonSet
  templates: [spec.template]
  controller: system:serviceaccount:kube-system:daemon-set-controller
- group: ""
  resource: replicationcontrollers
  kind: ReplicationController
  templates: [spec.template]
  controller: system:serviceaccount:kube-system:replication-controller
- group: gangline.dev
  resource: trainingjobs
  kind: TrainingJob
  templates: [spec.trainer.template, spec.parameterServer.template]
# The operators' kinds need not be installed. Their controllers are named as the operators' own
# manifests and charts name them; controller.trustedControllers in values.yaml adds others.
- group: jobset.x-k8s.io
  resource: jobsets
  kind: JobSet
  templates: [spec.replicatedJobs.*.template.spec.template]
  controller:
    - system:serviceaccount:jobset-system:jobset-controller-manager
    - system:serviceaccount:jobset-system:jobset-controller
    # Kubeflow Trainer brings its own.
    - system:serviceaccount:kubeflow-system:jobset-controller-manager
    - system:serviceaccount:kubeflow-system:jobset-controller
    - system:serviceaccount:kubeflow:jobset-controller-manager
    - system:serviceaccount:kubeflow:jobset-controller
- group: trainer.kubeflow.org
  resource: trainjobs
  kind: TrainJob
  controller:
    - system:serviceaccount:kubeflow-system:kubeflow-trainer-controller-manager
    # As a part of the Kubeflow platform.
    - system:serviceaccount:kubeflow:kubeflow-trainer-controller-manager
- group: kubeflow.org
  resource: pytorchjobs
  kind: PyTorchJob
  templates: [spec.pytorchReplicaSpecs.*.template]
  # It serves the next five kinds too.
  controller: system:serviceaccount:kubeflow:training-operator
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
  controller: system:serviceaccount:mpi-operator:mpi-operator
- group: ray.io
  resource: rayclusters
  kind: RayCluster
  templates: [spec.headGroupSpec.template, spec.workerGroupSpecs.*.template]
  # Never in the namespace default, where people can often make service accounts.
  controller:
    - system:serviceaccount:ray-system:kuberay-operator
    - system:serviceaccount:kuberay-system:kuberay-operator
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
  controller: system:serviceaccount:lws-system:lws-controller-manager
