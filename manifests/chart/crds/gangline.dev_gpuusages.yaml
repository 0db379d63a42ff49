---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: gpuusages.gangline.dev
spec:
  group: gangline.dev
  names:
    kind: GPUUsage
    listKind: GPUUsageList
    plural: gpuusages
    singular: gpuusage
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.measuredAt
      name: Measured
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          GPUUsage says how much the containers on the node that it is named after use their GPUs. The
          node's agent is its one writer. The controller evicts by it, and the scheduler finds idle GPUs in it.
          Every user may read it, so it names no namespace, pod or container.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          status:
            description: GPUUsageStatus is one measurement of a node.
            properties:
              containers:
                description: Containers has an entry for each GPU of each container.
                items:
                  description: ContainerGPUUsage is one container's use of one GPU.
                  properties:
                    gpu:
                      description: GPU is the GPU's index.
                      format: int32
                      type: integer
                    idleSince:
                      description: IdleSince is when the agent began to see no kernel
                        run. It is absent while kernels run.
                      format: date-time
                      type: string
                    podUID:
                      description: PodUID is that of the container's pod.
                      type: string
                    requestedMiB:
                      description: RequestedMiB is the share, or all the memory of
                        a whole GPU.
                      format: int64
                      type: integer
                    shared:
                      description: Shared is true for a share, and false for a whole
                        GPU.
                      type: boolean
                    usedMiB:
                      description: UsedMiB is what the driver counts for the container's
                        processes, their CUDA contexts included.
                      format: int64
                      type: integer
                    user:
                      description: User is the pod's owner. It is absent for a service
                        account or a namespace, since those name a namespace.
                      type: string
                    utilizationPercent:
                      description: |-
                        UtilizationPercent is the part of the time in which the container's kernels ran. It is absent
                        when the driver does not tell.
                      format: int32
                      type: integer
                  required:
                  - gpu
                  - requestedMiB
                  - usedMiB
                  type: object
                type: array
              measuredAt:
                description: MeasuredAt is renewed every five minutes at least, while
                  any container holds a GPU.
                format: date-time
                type: string
              ungiven:
                description: |-
                  Ungiven has an entry for each GPU that a pod's processes use although the pod was not given it.
                  The controller evicts such a pod if its owner is limited.
                items:
                  description: UngivenGPUUsage is one pod's use of one GPU that it
                    was not given.
                  properties:
                    gpu:
                      description: GPU is the GPU's index.
                      format: int32
                      minimum: 0
                      type: integer
                    podUID:
                      description: PodUID is that of the pod.
                      type: string
                    usedMiB:
                      description: UsedMiB is what the driver counts for the pod's
                        processes on that GPU.
                      format: int64
                      type: integer
                  required:
                  - gpu
                  - podUID
                  - usedMiB
                  type: object
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources: {}
