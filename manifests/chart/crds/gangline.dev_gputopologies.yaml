---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: gputopologies.gangline.dev
spec:
  group: gangline.dev
  names:
    categories:
    - gangline
    kind: GPUTopology
    listKind: GPUTopologyList
    plural: gputopologies
    shortNames:
    - gputopo
    singular: gputopology
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.model
      name: Model
      type: string
    - jsonPath: .status.gpus
      name: GPUs
      type: integer
    - jsonPath: .status.healthy
      name: Healthy
      type: integer
    - jsonPath: .status.fabric
      name: Fabric
      type: string
    - jsonPath: .spec.clique
      name: Clique
      priority: 1
      type: string
    - jsonPath: .status.mode
      name: Mode
      priority: 1
      type: string
    - jsonPath: .status.sharing.enforcement
      name: Enforcement
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          GPUTopology describes the GPUs of the node that it is named after, and how they are wired. The
          node's agent is its one writer. It has no status subresource, so that wiring and health always
          change in one write.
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
          spec:
            description: 'GPUTopologySpec is a machine''s wiring as it works now:
              a link that is down is not counted.'
            properties:
              clique:
                description: Clique names the multi-node NVLink domain that the machine
                  belongs to, if any.
                type: string
              gpus:
                description: GPUs lists every GPU in the order of its index, usable
                  or not.
                items:
                  description: GPU is one GPU and its row of the wiring matrix.
                  properties:
                    index:
                      description: Index is the GPU's position in the list, and its
                        number in nvidia-smi.
                      format: int32
                      maximum: 63
                      minimum: 0
                      type: integer
                    links:
                      description: |-
                        Links has a word for each GPU, as in nvidia-smi topo -m: X for itself, NV2 for two NVLinks,
                        otherwise the PCIe path (PIX, PXB, PHB, NODE or SYS). Between two GPUs that have switchLinks,
                        the count is that of the links through the switch.
                      type: string
                    memoryMiB:
                      description: MemoryMiB leaves out what the driver keeps for
                        itself, where the driver tells.
                      format: int64
                      type: integer
                    model:
                      type: string
                    nics:
                      description: NICs has the PCIe path to each network card.
                      type: string
                    numaNode:
                      description: NUMANode is absent when the machine does not tell.
                      format: int32
                      type: integer
                    pcie:
                      description: |-
                        PCIe has the PCIe path to each GPU, also where Links shows NVLinks instead. When it is absent,
                        those paths are inferred from the NUMA nodes.
                      type: string
                    switchLinks:
                      description: SwitchLinks counts the GPU's working NVLinks that
                        end at an NVSwitch.
                      format: int32
                      minimum: 0
                      type: integer
                    uuid:
                      description: UUID is the name under which the GPU is offered
                        to the kubelet.
                      type: string
                  required:
                  - index
                  - links
                  type: object
                maxItems: 64
                type: array
              linkGBps:
                description: LinkGBps is what one NVLink carries in each direction,
                  in GB/s.
                format: int32
                minimum: 0
                type: integer
              nics:
                description: NICs names the RDMA network cards, in the order of each
                  GPU's nics row.
                items:
                  type: string
                maxItems: 256
                type: array
            type: object
          status:
            description: GPUTopologyStatus says which GPUs can be used.
            properties:
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              degraded:
                description: Degraded lists usable GPUs that have lost NVLinks.
                items:
                  description: GPUFault says what is wrong with one GPU.
                  properties:
                    index:
                      format: int32
                      type: integer
                    message:
                      type: string
                    reason:
                      description: Reason is one word, such as XID, Lost, MIG, FabricNotReady
                        or LinkDown.
                      type: string
                    uuid:
                      type: string
                  required:
                  - index
                  - reason
                  type: object
                type: array
              fabric:
                description: 'Fabric is the kind of wiring: NVSwitch, Mesh, Pairs
                  or PCIe.'
                type: string
              gpus:
                description: GPUs counts all GPUs.
                format: int32
                type: integer
              healthy:
                description: Healthy counts the GPUs that are not unavailable.
                format: int32
                type: integer
              holders:
                description: |-
                  Holders lists the pods that hold GPUs which Gangline's scheduler did not assign. In the mode
                  Observe, that is every pod with GPUs.
                items:
                  description: GPUHolder is a pod and the GPUs that the kubelet gave
                    it. Every user may read it, so it has no name.
                  properties:
                    gpus:
                      description: GPUs lists UUIDs.
                      items:
                        type: string
                      type: array
                    uid:
                      description: UID is the pod's. It is absent when the pod has
                        no object in the API server.
                      type: string
                  required:
                  - gpus
                  type: object
                type: array
              mode:
                description: Mode is what the node's agent does now.
                enum:
                - Manage
                - Observe
                type: string
              model:
                description: Model is the model of the GPUs, or the models of a mixed
                  machine.
                type: string
              sharing:
                description: Sharing is absent when the agent offers no shares of
                  GPUs.
                properties:
                  capsCompute:
                    description: CapsCompute is true if the node obeys gangline.dev/gpu-compute-percent.
                    type: boolean
                  enforcement:
                    description: Enforcement is the best means that the node has of
                      holding a share to its memory.
                    enum:
                    - Driver
                    - HAMiCore
                    - Watchdog
                    type: string
                  maxShares:
                    description: MaxShares is the most pods on one GPU. The Node's
                      label gangline.dev/max-shares can lower it.
                    format: int32
                    minimum: 1
                    type: integer
                required:
                - enforcement
                - maxShares
                type: object
              unavailable:
                description: Unavailable lists the GPUs that no new pod may get.
                items:
                  description: GPUFault says what is wrong with one GPU.
                  properties:
                    index:
                      format: int32
                      type: integer
                    message:
                      type: string
                    reason:
                      description: Reason is one word, such as XID, Lost, MIG, FabricNotReady
                        or LinkDown.
                      type: string
                    uuid:
                      type: string
                  required:
                  - index
                  - reason
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
