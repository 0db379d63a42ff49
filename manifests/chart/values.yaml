image:
  # The image that holds Gangline's servers. None is published: build one, and push it to a
  # registry of your own.
  repository: gangline
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # The names of Secrets in Gangline's namespace that let it pull the image.
  pullSecrets: []

# Installs scheduler-plugins' PodGroup CRD, unless the cluster has one. Turn it off where it has, if a
# tool renders the chart without asking the cluster.
podGroupCRD: true

scheduler:
  # One leads, and the other takes over within its lease of 15 seconds.
  replicas: 2
  # The scheduler's settings. docs/reference/chart.md lists them all.
  settings:
    # How long a gang with gangline.dev/nvlink: preferred waits for linked GPUs.
    nvlinkWait: 10m
    # How long a gang waits before it may reserve the GPUs that come free.
    reserveAfter: 5m
    # How long before its start a reservation begins, and how long it first lasts while nothing in its way ends; 0s for ever.
    reserveFor: 12h
    # How long it takes for past use of GPUs to count half in the order of the line; 0s for not at all.
    usageHalfLife: 168h
    # How long a gang runs before it may be preempted.
    minRuntime: 0s
    # The longest that a preempted pod may take to end, whatever its terminationGracePeriodSeconds.
    maxGracePeriod: 15m
    # How long a place is kept for a member that is lost or still to be made.
    holdFor: 5m
    # How long a gang may hold places for fewer members than it needs; 0s for ever.
    releaseAfter: 5m
    # How long a node that keeps rejecting pods is first avoided.
    avoidFor: 2m
    # How long a node is unreachable before its gangs are moved off it; 0s for never.
    unreachableFor: 1m
    # How long a new node's GPUs wait for its GPUTopology before they are used by count.
    topologyWait: 30s
    # How long a gang may hold its places while its volumes and ResourceClaims are made ready.
    storageWait: 2m
    # How long the record of a gang that has ended is kept, and the most such records in the cluster.
    keepRecordsFor: 720h
    maxEndedRecords: 20000
    # With a class, a gang that needs nodes asks cluster-autoscaler for all of them in one ProvisioningRequest.
    # provisioningClass: best-effort-atomic-scale-up.autoscaling.x-k8s.io
    # provisioningParameters: {}
  priorityClassName: system-cluster-critical
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  resources:
    requests: {cpu: 200m, memory: 512Mi}

agent:
  # manage: the agent takes the place of NVIDIA's device plugin, and pods get exactly the planned GPUs.
  # observe: that plugin stays, and the agent records what it hands out. GPUs cannot be shared.
  # auto: observe on a node where another device plugin serves the GPUs, and manage on the others.
  mode: auto
  # The agent must run on GPU nodes only.
  nodeSelector:
    nvidia.com/gpu.present: "true"
  tolerations:
    - operator: Exists
  # The kubelet's root directory on the host.
  kubeletDir: /var/lib/kubelet
  # Where the driver is installed on the host. With /, the GPU Operator's and GKE's are found too.
  driverRoot: /
  sharing:
    # The most pods on one GPU; 0 offers no shares. The Node label gangline.dev/max-shares can lower it.
    maxShares: 8
    # Has the driver limit the memory of each share, where it can.
    driverLimits: true
    # The path of HAMi-core's libvgpu.so on each host, to limit shares with. Gangline does not ship it.
    hamiLibrary: ""
    # How long a pod may stay over its share before it is evicted.
    grace: 30s
  # How GPUs are handed to the container runtime: cdi, or envvar for NVIDIA's runtime. auto is cdi,
  # unless containerd has CDI turned off and NVIDIA's runtime as its default.
  handover: auto
  runtimeClassName: ""
  priorityClassName: system-node-critical
  extraArgs: []
  resources:
    requests: {cpu: 50m, memory: 64Mi}

controller:
  # Without the controller no pod has an owner, so each is charged to its namespace; nothing is
  # checked at submit, and quotas have no status.
  enabled: true
  # No new GPU pod is accepted while every replica is down.
  replicas: 2
  # What happens to a GPU pod that names another scheduler, or a node: enforce (it waits for its
  # owner's quota, and is left as it is if they have none), allow (it is charged, but never waits),
  # route (Gangline schedules it, whoever owns it) or refuse.
  bypass: enforce
  # Namespaces that the webhook leaves alone, besides kube-system and Gangline's own. Their pods
  # are charged to the namespace.
  skipNamespaces: [gpu-operator, nvidia-gpu-operator]
  # Users who may submit in another's name, such as system:serviceaccount:jupyterhub:hub.
  delegates: []
  # The image of a TrainingJob's master, with its tag. Empty means Gangline's own, above.
  masterImage: ""
  # Groups that may read every quota, everyone's usage and the queue, as kubectl gangline needs.
  quotaReaders: ["system:authenticated"]
  priorityClassName: system-cluster-critical
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}

monitoring:
  # PodMonitors and a PrometheusRule, for the Prometheus Operator.
  podMonitor: false
  alerts: false
  # A ConfigMap that Grafana's dashboard sidecar loads.
  dashboard: false
  # Labels by which your Prometheus selects those objects.
  labels: {}
