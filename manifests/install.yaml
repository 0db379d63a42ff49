# Generated from Gangline's chart.
apiVersion: v1
kind: Namespace
metadata:
  name: gangline-system
  labels:
    # The agent is privileged.
    pod-security.kubernetes.io/enforce: privileged
---
# Source: gangline/crds/gangline.dev_gangqueues.yaml
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: gangqueues.gangline.dev
spec:
  group: gangline.dev
  names:
    categories:
    - gangline
    kind: GangQueue
    listKind: GangQueueList
    plural: gangqueues
    shortNames:
    - gq
    singular: gangqueue
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.waitingGangs
      name: Waiting
      type: integer
    - jsonPath: .status.runningGangs
      name: Running
      type: integer
    - jsonPath: .status.freeGPUs
      name: Free-GPUs
      type: integer
    - jsonPath: .status.updated
      name: Updated
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          GangQueue is the line of waiting gangs, and what they wait behind. The leading scheduler is its
          one writer and never reads it. It is rewritten at most once a second, and less often when large.
          Every user may read it, so it gives gangs by UID and names no namespace, workload or pod.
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
            description: |-
              GangQueueStatus is the scheduler's view at one moment. Its lists are cut to keep the object under
              1 MiB; the counts are always whole.
            properties:
              defrag:
                description: Defrag is absent until it has been worked out.
                properties:
                  asOf:
                    description: AsOf is set if jobs or nodes have changed since this
                      was worked out, and says when that was.
                    format: date-time
                    type: string
                  gangs:
                    description: Gangs has the waiting gangs that moves would start,
                      and the others that wait for scattered GPUs.
                    items:
                      description: DefragGang is what moves would do for a waiting
                        gang.
                      properties:
                        alike:
                          description: Alike counts the gangs behind it that ask for
                            the same, and have the same outcome.
                          format: int32
                          type: integer
                        arrayUID:
                          description: ArrayUID is that of the controller of a pod
                            that is a gang by itself. The pods of a sweep share it.
                          type: string
                        at:
                          description: At is when the moves are due, or when the gang
                            starts without any. It is absent for now.
                          format: date-time
                          type: string
                        cause:
                          description: Cause is why it waits.
                          type: string
                        gpus:
                          format: int32
                          type: integer
                        kind:
                          description: Kind is that of the workload, if one is known.
                          type: string
                        latest:
                          description: Latest is true if it may be sooner.
                          type: boolean
                        memoryGiB:
                          description: MemoryGiB adds up the members' shares of GPUs.
                          format: int32
                          type: integer
                        moreMoves:
                          description: MoreMoves counts those that are not listed.
                          format: int32
                          type: integer
                        moves:
                          items:
                            description: DefragMove is a running gang that would go
                              elsewhere.
                            properties:
                              arrayUID:
                                description: ArrayUID is that of the controller of
                                  a pod that is a gang by itself. The pods of a sweep
                                  share it.
                                type: string
                              from:
                                items:
                                  description: Place is what a gang holds on one node.
                                  properties:
                                    byPod:
                                      description: ByPod splits GPUs among the gang's
                                        pods, where several of them have GPUs on this
                                        node.
                                      items:
                                        items:
                                          format: int32
                                          type: integer
                                        type: array
                                      type: array
                                    gpus:
                                      description: GPUs has the indexes of its whole
                                        GPUs.
                                      items:
                                        format: int32
                                        type: integer
                                      type: array
                                    node:
                                      type: string
                                    shares:
                                      items:
                                        description: GPUShare is part of one GPU.
                                        properties:
                                          gpu:
                                            format: int32
                                            type: integer
                                          memoryGiB:
                                            format: int32
                                            type: integer
                                        required:
                                        - gpu
                                        - memoryGiB
                                        type: object
                                      type: array
                                    unnamed:
                                      description: Unnamed counts its further whole
                                        GPUs, whose indexes are not known.
                                      format: int32
                                      type: integer
                                  required:
                                  - node
                                  type: object
                                type: array
                              gpus:
                                format: int32
                                type: integer
                              kind:
                                description: Kind is that of the workload, if one
                                  is known.
                                type: string
                              memoryGiB:
                                description: MemoryGiB adds up the members' shares
                                  of GPUs.
                                format: int32
                                type: integer
                              movable:
                                description: Movable is false for a gang that would
                                  have to be made so.
                                type: boolean
                              name:
                                description: Name is never stored, and is filled in
                                  like Namespace.
                                type: string
                              namespace:
                                description: Namespace is never stored. kubectl gangline
                                  fills it in for a caller who may read the gang.
                                type: string
                              owner:
                                description: |-
                                  Owner is the account that is charged. A service account or a namespace names a namespace, so
                                  those are never stored, and are filled in like Namespace.
                                type: string
                              podUID:
                                description: PodUID is that of one of its pods, if
                                  it has any.
                                type: string
                              pods:
                                description: Pods and GPUs count the members that
                                  wait, or those that have places.
                                format: int32
                                type: integer
                              priority:
                                format: int32
                                type: integer
                              since:
                                description: Since is when the gang began to wait,
                                  or to run.
                                format: date-time
                                type: string
                              to:
                                description: To is absent for a gang that runs on
                                  the waiting gang's reservation, and would only be
                                  stopped.
                                items:
                                  description: Place is what a gang holds on one node.
                                  properties:
                                    byPod:
                                      description: ByPod splits GPUs among the gang's
                                        pods, where several of them have GPUs on this
                                        node.
                                      items:
                                        items:
                                          format: int32
                                          type: integer
                                        type: array
                                      type: array
                                    gpus:
                                      description: GPUs has the indexes of its whole
                                        GPUs.
                                      items:
                                        format: int32
                                        type: integer
                                      type: array
                                    node:
                                      type: string
                                    shares:
                                      items:
                                        description: GPUShare is part of one GPU.
                                        properties:
                                          gpu:
                                            format: int32
                                            type: integer
                                          memoryGiB:
                                            format: int32
                                            type: integer
                                        required:
                                        - gpu
                                        - memoryGiB
                                        type: object
                                      type: array
                                    unnamed:
                                      description: Unnamed counts its further whole
                                        GPUs, whose indexes are not known.
                                      format: int32
                                      type: integer
                                  required:
                                  - node
                                  type: object
                                type: array
                              uid:
                                description: UID is that of the gang's workload. For
                                  a gang that is not a whole workload, it is that
                                  of its oldest pod.
                                type: string
                            required:
                            - from
                            - movable
                            - pods
                            type: object
                          type: array
                        name:
                          description: Name is never stored, and is filled in like
                            Namespace.
                          type: string
                        namespace:
                          description: Namespace is never stored. kubectl gangline
                            fills it in for a caller who may read the gang.
                          type: string
                        opens:
                          description: Opens is the room.
                          items:
                            description: Place is what a gang holds on one node.
                            properties:
                              byPod:
                                description: ByPod splits GPUs among the gang's pods,
                                  where several of them have GPUs on this node.
                                items:
                                  items:
                                    format: int32
                                    type: integer
                                  type: array
                                type: array
                              gpus:
                                description: GPUs has the indexes of its whole GPUs.
                                items:
                                  format: int32
                                  type: integer
                                type: array
                              node:
                                type: string
                              shares:
                                items:
                                  description: GPUShare is part of one GPU.
                                  properties:
                                    gpu:
                                      format: int32
                                      type: integer
                                    memoryGiB:
                                      format: int32
                                      type: integer
                                  required:
                                  - gpu
                                  - memoryGiB
                                  type: object
                                type: array
                              unnamed:
                                description: Unnamed counts its further whole GPUs,
                                  whose indexes are not known.
                                format: int32
                                type: integer
                            required:
                            - node
                            type: object
                          type: array
                        outcome:
                          description: Outcome is Moves, UnderWay, IfMovable, Budget,
                            NotNeeded, NeverPreempts, None or Unknown.
                          type: string
                        owner:
                          description: |-
                            Owner is the account that is charged. A service account or a namespace names a namespace, so
                            those are never stored, and are filled in like Namespace.
                          type: string
                        podUID:
                          description: PodUID is that of one of its pods, if it has
                            any.
                          type: string
                        pods:
                          description: Pods and GPUs count the members that wait,
                            or those that have places.
                          format: int32
                          type: integer
                        priority:
                          format: int32
                          type: integer
                        since:
                          description: Since is when the gang began to wait, or to
                            run.
                          format: date-time
                          type: string
                        uid:
                          description: UID is that of the gang's workload. For a gang
                            that is not a whole workload, it is that of its oldest
                            pod.
                          type: string
                        unchecked:
                          description: |-
                            Unchecked is true if one of the gangs has rules that were left out: pod affinity, spread, host ports,
                            claims, or volumes that only some nodes reach.
                          type: boolean
                      required:
                      - outcome
                      - pods
                      type: object
                    type: array
                  pools:
                    description: Pools is given while no gang waits for scattered
                      GPUs.
                    items:
                      description: DefragPool is the open nodes that have one number
                        of GPUs of one model.
                      properties:
                        freeNodes:
                          description: FreeNodes counts those that nothing holds GPUs
                            of.
                          format: int32
                          type: integer
                        largestLinked:
                          description: LargestLinked is the largest linked set that
                            a gang could have on the others now.
                          format: int32
                          type: integer
                        model:
                          type: string
                        nodeGPUs:
                          description: NodeGPUs is that number.
                          format: int32
                          type: integer
                        nodes:
                          format: int32
                          type: integer
                        openings:
                          description: |-
                            Openings has the most that moves would open on one of the others, and then any more that they would if
                            all gangs were movable.
                          items:
                            description: DefragOutcome is the moves that would open
                              some room, or why there are none.
                            properties:
                              at:
                                description: At is when the moves are due, or when
                                  the gang starts without any. It is absent for now.
                                format: date-time
                                type: string
                              latest:
                                description: Latest is true if it may be sooner.
                                type: boolean
                              moreMoves:
                                description: MoreMoves counts those that are not listed.
                                format: int32
                                type: integer
                              moves:
                                items:
                                  description: DefragMove is a running gang that would
                                    go elsewhere.
                                  properties:
                                    arrayUID:
                                      description: ArrayUID is that of the controller
                                        of a pod that is a gang by itself. The pods
                                        of a sweep share it.
                                      type: string
                                    from:
                                      items:
                                        description: Place is what a gang holds on
                                          one node.
                                        properties:
                                          byPod:
                                            description: ByPod splits GPUs among the
                                              gang's pods, where several of them have
                                              GPUs on this node.
                                            items:
                                              items:
                                                format: int32
                                                type: integer
                                              type: array
                                            type: array
                                          gpus:
                                            description: GPUs has the indexes of its
                                              whole GPUs.
                                            items:
                                              format: int32
                                              type: integer
                                            type: array
                                          node:
                                            type: string
                                          shares:
                                            items:
                                              description: GPUShare is part of one
                                                GPU.
                                              properties:
                                                gpu:
                                                  format: int32
                                                  type: integer
                                                memoryGiB:
                                                  format: int32
                                                  type: integer
                                              required:
                                              - gpu
                                              - memoryGiB
                                              type: object
                                            type: array
                                          unnamed:
                                            description: Unnamed counts its further
                                              whole GPUs, whose indexes are not known.
                                            format: int32
                                            type: integer
                                        required:
                                        - node
                                        type: object
                                      type: array
                                    gpus:
                                      format: int32
                                      type: integer
                                    kind:
                                      description: Kind is that of the workload, if
                                        one is known.
                                      type: string
                                    memoryGiB:
                                      description: MemoryGiB adds up the members'
                                        shares of GPUs.
                                      format: int32
                                      type: integer
                                    movable:
                                      description: Movable is false for a gang that
                                        would have to be made so.
                                      type: boolean
                                    name:
                                      description: Name is never stored, and is filled
                                        in like Namespace.
                                      type: string
                                    namespace:
                                      description: Namespace is never stored. kubectl
                                        gangline fills it in for a caller who may
                                        read the gang.
                                      type: string
                                    owner:
                                      description: |-
                                        Owner is the account that is charged. A service account or a namespace names a namespace, so
                                        those are never stored, and are filled in like Namespace.
                                      type: string
                                    podUID:
                                      description: PodUID is that of one of its pods,
                                        if it has any.
                                      type: string
                                    pods:
                                      description: Pods and GPUs count the members
                                        that wait, or those that have places.
                                      format: int32
                                      type: integer
                                    priority:
                                      format: int32
                                      type: integer
                                    since:
                                      description: Since is when the gang began to
                                        wait, or to run.
                                      format: date-time
                                      type: string
                                    to:
                                      description: To is absent for a gang that runs
                                        on the waiting gang's reservation, and would
                                        only be stopped.
                                      items:
                                        description: Place is what a gang holds on
                                          one node.
                                        properties:
                                          byPod:
                                            description: ByPod splits GPUs among the
                                              gang's pods, where several of them have
                                              GPUs on this node.
                                            items:
                                              items:
                                                format: int32
                                                type: integer
                                              type: array
                                            type: array
                                          gpus:
                                            description: GPUs has the indexes of its
                                              whole GPUs.
                                            items:
                                              format: int32
                                              type: integer
                                            type: array
                                          node:
                                            type: string
                                          shares:
                                            items:
                                              description: GPUShare is part of one
                                                GPU.
                                              properties:
                                                gpu:
                                                  format: int32
                                                  type: integer
                                                memoryGiB:
                                                  format: int32
                                                  type: integer
                                              required:
                                              - gpu
                                              - memoryGiB
                                              type: object
                                            type: array
                                          unnamed:
                                            description: Unnamed counts its further
                                              whole GPUs, whose indexes are not known.
                                            format: int32
                                            type: integer
                                        required:
                                        - node
                                        type: object
                                      type: array
                                    uid:
                                      description: UID is that of the gang's workload.
                                        For a gang that is not a whole workload, it
                                        is that of its oldest pod.
                                      type: string
                                  required:
                                  - from
                                  - movable
                                  - pods
                                  type: object
                                type: array
                              opens:
                                description: Opens is the room.
                                items:
                                  description: Place is what a gang holds on one node.
                                  properties:
                                    byPod:
                                      description: ByPod splits GPUs among the gang's
                                        pods, where several of them have GPUs on this
                                        node.
                                      items:
                                        items:
                                          format: int32
                                          type: integer
                                        type: array
                                      type: array
                                    gpus:
                                      description: GPUs has the indexes of its whole
                                        GPUs.
                                      items:
                                        format: int32
                                        type: integer
                                      type: array
                                    node:
                                      type: string
                                    shares:
                                      items:
                                        description: GPUShare is part of one GPU.
                                        properties:
                                          gpu:
                                            format: int32
                                            type: integer
                                          memoryGiB:
                                            format: int32
                                            type: integer
                                        required:
                                        - gpu
                                        - memoryGiB
                                        type: object
                                      type: array
                                    unnamed:
                                      description: Unnamed counts its further whole
                                        GPUs, whose indexes are not known.
                                      format: int32
                                      type: integer
                                  required:
                                  - node
                                  type: object
                                type: array
                              outcome:
                                description: Outcome is Moves, UnderWay, IfMovable,
                                  Budget, NotNeeded, NeverPreempts, None or Unknown.
                                type: string
                              unchecked:
                                description: |-
                                  Unchecked is true if one of the gangs has rules that were left out: pod affinity, spread, host ports,
                                  claims, or volumes that only some nodes reach.
                                type: boolean
                            required:
                            - outcome
                            type: object
                          type: array
                      required:
                      - freeNodes
                      - largestLinked
                      - nodeGPUs
                      - nodes
                      type: object
                    type: array
                  unexamined:
                    description: Unexamined counts the further gangs that wait for
                      scattered GPUs.
                    format: int32
                    type: integer
                type: object
              estimatesAsOf:
                description: |-
                  EstimatesAsOf is set if jobs or nodes have changed since the estimates of the waiting gangs were made, and
                  says when that was.
                format: date-time
                type: string
              expires:
                description: |-
                  Expires is when a scheduler that works will have written it again, even if nothing has changed.
                  After that time the view is out of date, and no gang is being started.
                format: date-time
                type: string
              freeGPUs:
                format: int32
                type: integer
              gpuNodes:
                description: GPUNodes counts the nodes that have GPUs.
                format: int32
                type: integer
              gpus:
                description: |-
                  GPUs counts those that the nodes offer, and FreeGPUs those of them that nothing runs on and
                  whose node is not closed.
                format: int32
                type: integer
              keptGangs:
                description: KeptGangs counts those of the RunningGangs that have
                  only kept places, and no pod on a node.
                format: int32
                type: integer
              levels:
                description: Levels names the levels of the network, nearest first.
                items:
                  type: string
                type: array
              nodes:
                description: Nodes lists the nodes that have GPUs, by name.
                items:
                  description: NodeUse is a node's place in the network, and the GPUs
                    that it has left.
                  properties:
                    clique:
                      type: string
                    closed:
                      description: 'Closed says why no pod is sent there now: Cordoned,
                        NotReady or Avoided.'
                      type: string
                    delivery:
                      description: |-
                        Delivery is how pods ask for its GPUs where DRA serves them: Claims, or ClaimsOrCount if they may also
                        ask for a number of nvidia.com/gpu. It is empty where a device plugin serves them.
                      type: string
                    domains:
                      description: Domains names its domain at each of the levels,
                        up to the last that is known.
                      items:
                        type: string
                      type: array
                    free:
                      description: Free has their indexes, where the node has a GPUTopology.
                      items:
                        format: int32
                        type: integer
                      type: array
                    freeGPUs:
                      format: int32
                      type: integer
                    gpus:
                      description: GPUs is how many the node offers, and FreeGPUs
                        how many of those nothing runs on.
                      format: int32
                      type: integer
                    left:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      description: Left is the CPUs, memory and pods that the node
                        has room for. It is given while a GPU is free, shared or only
                        kept.
                      type: object
                    maxShares:
                      description: MaxShares is how many pods may share one of its
                        GPUs, or 0 if none may.
                      format: int32
                      type: integer
                    name:
                      type: string
                    split:
                      description: Split has the GPUs that are offered only as MIG
                        instances.
                      items:
                        format: int32
                        type: integer
                      type: array
                    tainted:
                      description: Tainted is true if a taint keeps out the pods that
                        tolerate only nvidia.com/gpu.
                      type: boolean
                    taintedGPUs:
                      description: TaintedGPUs has those that a device taint takes
                        out of use, and Unoffered those that its ResourceSlices lack.
                      items:
                        format: int32
                        type: integer
                      type: array
                    unoffered:
                      items:
                        format: int32
                        type: integer
                      type: array
                  required:
                  - name
                  type: object
                type: array
              pools:
                description: Pools has the sets of nodes that waiting gangs may use.
                items:
                  description: NodePool is the nodes that some node selector, node
                    affinity and tolerations allow.
                  properties:
                    nodes:
                      description: Nodes has a bit for each of the GangQueue's nodes,
                        in their order, from the lowest bit of the first byte.
                      format: byte
                      type: string
                  type: object
                type: array
              running:
                description: Running lists the gangs that have places, and the GPU
                  pods of other schedulers, largest first.
                items:
                  description: RunningGang is a gang that has places.
                  properties:
                    arrayUID:
                      description: ArrayUID is that of the controller of a pod that
                        is a gang by itself. The pods of a sweep share it.
                      type: string
                    degraded:
                      description: Degraded marks a gang that is below its minimum,
                        or has a member on failed hardware.
                      type: boolean
                    ends:
                      description: Ends is when the gang has said that it will have
                        ended.
                      format: date-time
                      type: string
                    foreign:
                      description: Foreign marks a pod that another scheduler placed.
                      type: boolean
                    gpus:
                      format: int32
                      type: integer
                    guest:
                      description: Guest marks a gang that runs on the reservation
                        of one that waits, and is stopped when that needs the room.
                      type: boolean
                    kept:
                      description: Kept counts those of its Pods that are only places,
                        kept for members that have no pod on a node.
                      format: int32
                      type: integer
                    keptPlaces:
                      description: KeptPlaces is their part of Places.
                      items:
                        description: Place is what a gang holds on one node.
                        properties:
                          byPod:
                            description: ByPod splits GPUs among the gang's pods,
                              where several of them have GPUs on this node.
                            items:
                              items:
                                format: int32
                                type: integer
                              type: array
                            type: array
                          gpus:
                            description: GPUs has the indexes of its whole GPUs.
                            items:
                              format: int32
                              type: integer
                            type: array
                          node:
                            type: string
                          shares:
                            items:
                              description: GPUShare is part of one GPU.
                              properties:
                                gpu:
                                  format: int32
                                  type: integer
                                memoryGiB:
                                  format: int32
                                  type: integer
                              required:
                              - gpu
                              - memoryGiB
                              type: object
                            type: array
                          unnamed:
                            description: Unnamed counts its further whole GPUs, whose
                              indexes are not known.
                            format: int32
                            type: integer
                        required:
                        - node
                        type: object
                      type: array
                    kind:
                      description: Kind is that of the workload, if one is known.
                      type: string
                    memoryGiB:
                      description: MemoryGiB adds up the members' shares of GPUs.
                      format: int32
                      type: integer
                    moving:
                      description: Moving marks a gang that is being moved. Its kept
                        places are the new ones.
                      type: boolean
                    name:
                      description: Name is never stored, and is filled in like Namespace.
                      type: string
                    namespace:
                      description: Namespace is never stored. kubectl gangline fills
                        it in for a caller who may read the gang.
                      type: string
                    owner:
                      description: |-
                        Owner is the account that is charged. A service account or a namespace names a namespace, so
                        those are never stored, and are filled in like Namespace.
                      type: string
                    places:
                      items:
                        description: Place is what a gang holds on one node.
                        properties:
                          byPod:
                            description: ByPod splits GPUs among the gang's pods,
                              where several of them have GPUs on this node.
                            items:
                              items:
                                format: int32
                                type: integer
                              type: array
                            type: array
                          gpus:
                            description: GPUs has the indexes of its whole GPUs.
                            items:
                              format: int32
                              type: integer
                            type: array
                          node:
                            type: string
                          shares:
                            items:
                              description: GPUShare is part of one GPU.
                              properties:
                                gpu:
                                  format: int32
                                  type: integer
                                memoryGiB:
                                  format: int32
                                  type: integer
                              required:
                              - gpu
                              - memoryGiB
                              type: object
                            type: array
                          unnamed:
                            description: Unnamed counts its further whole GPUs, whose
                              indexes are not known.
                            format: int32
                            type: integer
                        required:
                        - node
                        type: object
                      type: array
                    podUID:
                      description: PodUID is that of one of its pods, if it has any.
                      type: string
                    pods:
                      description: Pods and GPUs count the members that wait, or those
                        that have places.
                      format: int32
                      type: integer
                    priority:
                      format: int32
                      type: integer
                    since:
                      description: Since is when the gang began to wait, or to run.
                      format: date-time
                      type: string
                    uid:
                      description: UID is that of the gang's workload. For a gang
                        that is not a whole workload, it is that of its oldest pod.
                      type: string
                  required:
                  - places
                  - pods
                  type: object
                type: array
              runningGangs:
                format: int32
                type: integer
              shares:
                description: Shares is what the order of the line goes by.
                properties:
                  halfLife:
                    description: HalfLife is how long it takes for past use to count
                      half. It is absent if past use does not count.
                    type: string
                  noTeam:
                    description: NoTeam is what those who are in no team have had
                      together. It is given if there are teams.
                    properties:
                      gpus:
                        type: number
                      recentGPUHours:
                        description: RecentGPUHours counts each hour at half for each
                          half-life of its age.
                        type: number
                      reservedGPUs:
                        description: ReservedGPUs are kept for a team's waiting gangs,
                          and count as if it held them.
                        type: number
                    type: object
                  teams:
                    description: Teams lists up to 1,000, each before those below
                      it.
                    items:
                      description: TeamShare is one team's standing. Its figures include
                        the teams below it.
                      properties:
                        gpus:
                          type: number
                        guaranteedGPUs:
                          description: GuaranteedGPUs is its floor.
                          format: int32
                          type: integer
                        name:
                          type: string
                        parent:
                          description: Parent is empty at the top of the tree.
                          type: string
                        people:
                          description: People is the part of its own people, if it
                            has teams below it.
                          properties:
                            gpus:
                              type: number
                            recentGPUHours:
                              description: RecentGPUHours counts each hour at half
                                for each half-life of its age.
                              type: number
                            reservedGPUs:
                              description: ReservedGPUs are kept for a team's waiting
                                gangs, and count as if it held them.
                              type: number
                          type: object
                        recentGPUHours:
                          description: RecentGPUHours counts each hour at half for
                            each half-life of its age.
                          type: number
                        reservedGPUs:
                          description: ReservedGPUs are kept for a team's waiting
                            gangs, and count as if it held them.
                          type: number
                        weight:
                          type: number
                      required:
                      - name
                      - weight
                      type: object
                    type: array
                type: object
              updated:
                description: Updated is when the view was written.
                format: date-time
                type: string
              waiting:
                description: Waiting lists the gangs in line, in order, and then those
                  that cannot be planned yet.
                items:
                  description: WaitingGang is a gang that has members without a place.
                  properties:
                    arrayUID:
                      description: ArrayUID is that of the controller of a pod that
                        is a gang by itself. The pods of a sweep share it.
                      type: string
                    cause:
                      description: Cause is one word, such as TooFewGPUs, NoLinkedSet,
                        OverQuota, Reserved or Incomplete.
                      type: string
                    estimate:
                      description: Estimate is absent while none has been made, and
                        where no job states a run time.
                      properties:
                        asOf:
                          description: AsOf is never stored. kubectl gangline fills
                            it in from the GangQueue's estimatesAsOf.
                          format: date-time
                          type: string
                        bound:
                          description: Bound is Latest or Earliest if Start is only
                            that.
                          type: string
                        cause:
                          description: Cause is one word for why Start is absent,
                            a bound or in doubt, such as NoRunTime or LongLine.
                          type: string
                        start:
                          description: Start is absent if it is not known.
                          format: date-time
                          type: string
                      type: object
                    gpus:
                      format: int32
                      type: integer
                    kind:
                      description: Kind is that of the workload, if one is known.
                      type: string
                    memoryGiB:
                      description: MemoryGiB adds up the members' shares of GPUs.
                      format: int32
                      type: integer
                    message:
                      description: Message is the reason that its pods show. It is
                        never stored, and is filled in like Namespace.
                      type: string
                    name:
                      description: Name is never stored, and is filled in like Namespace.
                      type: string
                    namespace:
                      description: Namespace is never stored. kubectl gangline fills
                        it in for a caller who may read the gang.
                      type: string
                    owner:
                      description: |-
                        Owner is the account that is charged. A service account or a namespace names a namespace, so
                        those are never stored, and are filled in like Namespace.
                      type: string
                    ownerHas:
                      description: OwnerHas is what counts against its owner in the
                        order of the line.
                      properties:
                        gpus:
                          type: number
                        recentGPUHours:
                          description: RecentGPUHours counts each hour at half for
                            each half-life of its age.
                          type: number
                        reservedGPUs:
                          description: ReservedGPUs are kept for a team's waiting
                            gangs, and count as if it held them.
                          type: number
                      type: object
                    podUID:
                      description: PodUID is that of one of its pods, if it has any.
                      type: string
                    pods:
                      description: Pods and GPUs count the members that wait, or those
                        that have places.
                      format: int32
                      type: integer
                    pool:
                      description: |-
                        Pool is the number, from 1, of the pool that its pods with GPUs may use. It is absent if they
                        differ in that, or if there are too many pools to list.
                      format: int32
                      type: integer
                    position:
                      description: Position is its place in line, from 1. A gang that
                        cannot be planned yet has none.
                      format: int32
                      type: integer
                    priority:
                      format: int32
                      type: integer
                    reservation:
                      description: Reservation is the places and the quota that are
                        kept for a waiting gang.
                      properties:
                        from:
                          description: From is set if the start is so far off that
                            nothing is kept yet, and says when that begins.
                          format: date-time
                          type: string
                        moved:
                          description: Moved is true if they are the new places of
                            a gang that is being moved, which no other may take.
                          type: boolean
                        nodes:
                          description: Nodes is empty while the gang waits for quota,
                            and only that is kept.
                          items:
                            type: string
                          type: array
                        places:
                          description: Places has the GPUs that are kept on those
                            nodes, unless From is set. Other gangs may use the rest.
                          items:
                            description: Place is what a gang holds on one node.
                            properties:
                              byPod:
                                description: ByPod splits GPUs among the gang's pods,
                                  where several of them have GPUs on this node.
                                items:
                                  items:
                                    format: int32
                                    type: integer
                                  type: array
                                type: array
                              gpus:
                                description: GPUs has the indexes of its whole GPUs.
                                items:
                                  format: int32
                                  type: integer
                                type: array
                              node:
                                type: string
                              shares:
                                items:
                                  description: GPUShare is part of one GPU.
                                  properties:
                                    gpu:
                                      format: int32
                                      type: integer
                                    memoryGiB:
                                      format: int32
                                      type: integer
                                  required:
                                  - gpu
                                  - memoryGiB
                                  type: object
                                type: array
                              unnamed:
                                description: Unnamed counts its further whole GPUs,
                                  whose indexes are not known.
                                format: int32
                                type: integer
                            required:
                            - node
                            type: object
                          type: array
                        preempted:
                          description: Preempted is true if their occupants were evicted
                            for the gang.
                          type: boolean
                        start:
                          description: Start is when they will be free, if all that
                            runs on them has said when it ends.
                          format: date-time
                          type: string
                        takesGuests:
                          description: TakesGuests is true while a movable gang may
                            start on them.
                          type: boolean
                      type: object
                    since:
                      description: Since is when the gang began to wait, or to run.
                      format: date-time
                      type: string
                    team:
                      description: Team names the team that its owner is charged to.
                      type: string
                    uid:
                      description: UID is that of the gang's workload. For a gang
                        that is not a whole workload, it is that of its oldest pod.
                      type: string
                  required:
                  - pods
                  type: object
                type: array
              waitingGangs:
                format: int32
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources: {}

---
# Source: gangline/crds/gangline.dev_gangs.yaml
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: gangs.gangline.dev
spec:
  group: gangline.dev
  names:
    categories:
    - gangline
    kind: Gang
    listKind: GangList
    plural: gangs
    singular: gang
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.owner
      name: Owner
      type: string
    - jsonPath: .status.size
      name: Size
      type: string
    - jsonPath: .status.submitted
      name: Age
      type: date
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .status.workload.kind
      name: Kind
      priority: 1
      type: string
    - jsonPath: .status.stops
      name: Stops
      priority: 1
      type: integer
    - jsonPath: .status.gpuHours
      name: GPU-Hours
      priority: 1
      type: number
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Gang is the record of a gang: its phase, why it waits, where it runs, and each start and stop.
          The scheduler writes it in the background, and keeps it for a while after the workload has gone.
          Pods of one workload that stand alone share one record.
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
            description: |-
              GangStatus is a gang's story so far. Its lists are cut to keep the object under 256 KiB; the counts
              are always whole.
            properties:
              endsWithPods:
                description: EndsWithPods is true if the record ends when its last
                  pod does, and not when its workload does.
                type: boolean
              gpuHours:
                description: GPUHours adds up what they have held, until Updated.
                type: number
              heldGPUs:
                description: HeldGPUs is how many GPUs the gang's pods hold. A share
                  counts as its part of a GPU.
                type: number
              history:
                description: History has the first few and the latest events, oldest
                  first.
                items:
                  description: GangEvent is one step in a gang's history.
                  properties:
                    at:
                      format: date-time
                      type: string
                    event:
                      description: Event is Started, Degraded, Recovered, Shrunk,
                        Stopped or Ended.
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                  required:
                  - at
                  - event
                  type: object
                type: array
              members:
                description: Members counts the pods that wait or run. Without any,
                  it is the most that the gang had.
                properties:
                  gpus:
                    format: int32
                    type: integer
                  memoryGiB:
                    description: MemoryGiB adds up the pods' shares of GPUs.
                    format: int32
                    type: integer
                  pods:
                    format: int32
                    type: integer
                required:
                - pods
                type: object
              message:
                description: Message says the same in full. Its figures may be some
                  minutes old.
                type: string
              minimum:
                description: Minimum is how many members must have a place at once.
                format: int32
                type: integer
              nodes:
                description: Nodes counts the nodes of the whole placement.
                format: int32
                type: integer
              omittedEvents:
                description: OmittedEvents counts the events that were dropped from
                  between those.
                format: int32
                type: integer
              owner:
                description: Owner is the account that is charged.
                type: string
              phase:
                description: GangPhase is where a gang is in its life.
                enum:
                - Incomplete
                - Queued
                - Starting
                - Running
                - Degraded
                - Stopping
                - Succeeded
                - Failed
                type: string
              placement:
                description: Placement says where the gang runs, by node, or where
                  it last ran if it has no pods.
                items:
                  description: GangPlace is what a gang has on one node.
                  properties:
                    gpus:
                      description: GPUs has the indexes of the GPUs that they use
                        or share, such as "0-3,6".
                      type: string
                    node:
                      type: string
                    pods:
                      format: int32
                      type: integer
                  required:
                  - node
                  - pods
                  type: object
                type: array
              priority:
                format: int32
                type: integer
              progress:
                description: |-
                  Progress is what a new leader among the schedulers cannot learn from pods. It has one entry, or
                  in a shared record one for each pod that needs it.
                items:
                  description: GangProgress is how far a gang has come in its waits,
                    and what is being done for it or to it.
                  properties:
                    comeback:
                      description: Comeback is set once the scheduler has stopped
                        the gang. It outlasts the gang's pods.
                      properties:
                        age:
                          description: Age is the gang's age in line from before its
                            first stop, in the form of GangWait's Since.
                          format: date-time
                          type: string
                        cause:
                          description: |-
                            Cause is TimedOut if the gang was ended at its time limit, and its new pods do not start. It is
                            Idle if the gang was evicted for idle GPUs, and its new pods evict nobody.
                          type: string
                        first:
                          description: First is true if the gang goes first in line,
                            because it has lost hardware.
                          type: boolean
                        move:
                          description: Move is set from a move until the gang has
                            places again.
                          properties:
                            awaited:
                              description: Awaited has the UIDs of the pods that must
                                end before the gang starts again.
                              items:
                                type: string
                              type: array
                            key:
                              description: Key, Name and UID are those that the gang
                                had when it was stopped.
                              type: string
                            name:
                              type: string
                            owner:
                              additionalProperties:
                                type: string
                              description: Owner has the annotations that say who
                                is charged for the places.
                              type: object
                            places:
                              items:
                                description: MovePlace is the new place of one pod.
                                properties:
                                  devices:
                                    description: Devices has what its claims get beside
                                      whole GPUs.
                                    items:
                                      type: string
                                    type: array
                                  gpus:
                                    description: GPUs counts its whole GPUs, whether
                                      it requests or claims them.
                                    format: int32
                                    type: integer
                                  node:
                                    type: string
                                  rank:
                                    format: int32
                                    type: integer
                                  requests:
                                    additionalProperties:
                                      anyOf:
                                      - type: integer
                                      - type: string
                                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                      x-kubernetes-int-or-string: true
                                    description: Requests is what the pod asks for.
                                    type: object
                                  role:
                                    type: string
                                  uuids:
                                    description: UUIDs are those of its GPUs.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - node
                                type: object
                              type: array
                            priority:
                              format: int32
                              type: integer
                            uid:
                              type: string
                            until:
                              description: Until is when the places are given up.
                              format: date-time
                              type: string
                          required:
                          - key
                          - name
                          - places
                          - uid
                          - until
                          type: object
                        moved:
                          description: Moved is when the gang was last moved.
                          format: date-time
                          type: string
                        pod:
                          description: Pod is the UID of the new pod whose deletion
                            ends that.
                          type: string
                        series:
                          description: Series is set until the gang has places again.
                            The next gang of that series takes its turn.
                          type: string
                      type: object
                    kept:
                      description: Kept lists the places that are kept for members
                        without a pod.
                      items:
                        description: KeptPlace is a place that is kept for a member
                          without a pod.
                        properties:
                          id:
                            description: ID is the scheduler's name for the member.
                            type: string
                          lost:
                            description: Lost is true if the member has had a pod,
                              and false if its first is still to be made.
                            type: boolean
                          node:
                            type: string
                          rank:
                            format: int32
                            type: integer
                          requests:
                            additionalProperties:
                              anyOf:
                              - type: integer
                              - type: string
                              pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                              x-kubernetes-int-or-string: true
                            description: Requests is what the member's pod asks for.
                            type: object
                          role:
                            type: string
                          until:
                            description: Until is when the place is given up.
                            format: date-time
                            type: string
                          uuids:
                            description: UUIDs are those of its GPUs.
                            items:
                              type: string
                            type: array
                        required:
                        - id
                        - node
                        - until
                        type: object
                      type: array
                    key:
                      description: Key is the scheduler's name for the gang.
                      type: string
                    phase:
                      description: GangPhase is where a gang is in its life.
                      enum:
                      - Incomplete
                      - Queued
                      - Starting
                      - Running
                      - Degraded
                      - Stopping
                      - Succeeded
                      - Failed
                      type: string
                    shortSince:
                      description: ShortSince is when the time began after which such
                        a gang is released.
                      format: date-time
                      type: string
                    shortfall:
                      description: Shortfall says why the gang has places for fewer
                        members than its minimum.
                      type: string
                    stop:
                      description: Stop is set from when the scheduler decides to
                        stop the gang until its pods have ended.
                      properties:
                        at:
                          format: date-time
                          type: string
                        message:
                          type: string
                        reason:
                          type: string
                      required:
                      - at
                      - reason
                      type: object
                    wait:
                      description: Wait is set while the gang waits in line.
                      properties:
                        crowdedOut:
                          description: CrowdedOut is true once the gang was found
                            not to fit even on GPUs without links.
                          type: boolean
                        host:
                          description: Host is the UID by which its guests know the
                            gang, if the gang has another by now.
                          type: string
                        lapses:
                          description: Lapses counts the gang's reservations that
                            ran out.
                          format: int32
                          type: integer
                        nvlinkSince:
                          description: NVLinkSince is when the gang first turned down
                            GPUs without links.
                          format: date-time
                          type: string
                        restsUntil:
                          description: RestsUntil is when it may reserve again.
                          format: date-time
                          type: string
                        since:
                          description: Since is the gang's age in line. It has nanoseconds,
                            which order the gangs of one second.
                          format: date-time
                          type: string
                      type: object
                    warned:
                      description: Warned is when the gang was told that it is about
                        to reach its time limit.
                      format: date-time
                      type: string
                  required:
                  - key
                  type: object
                type: array
              reason:
                description: Reason says in one word why the gang waits, is being
                  stopped or has failed, or what it has been warned of.
                type: string
              shared:
                description: Shared is true if the record is that of all the workload's
                  pods that stand alone.
                type: boolean
              since:
                description: Since is when the gang entered its phase.
                format: date-time
                type: string
              size:
                description: Size gives Members in words.
                type: string
              starts:
                format: int32
                type: integer
              stops:
                format: int32
                type: integer
              submitted:
                description: Submitted is when the gang's first pod was made.
                format: date-time
                type: string
              updated:
                description: Updated is when the record was last written.
                format: date-time
                type: string
              workload:
                description: GangWorkload names the object that a gang's pods come
                  from. It may have been deleted since.
                properties:
                  apiVersion:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                  uid:
                    description: |-
                      UID is a type that holds unique ID values, including UUIDs.  Because we
                      don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                      intent and helps make sure that UIDs and names do not get conflated.
                    type: string
                required:
                - name
                type: object
            required:
            - phase
            - workload
            type: object
        type: object
    selectableFields:
    - jsonPath: .status.phase
    - jsonPath: .status.owner
    - jsonPath: .status.workload.name
    served: true
    storage: true
    subresources: {}

---
# Source: gangline/crds/gangline.dev_gpureservations.yaml
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: gpureservations.gangline.dev
spec:
  group: gangline.dev
  names:
    categories:
    - gangline
    kind: GPUReservation
    listKind: GPUReservationList
    plural: gpureservations
    shortNames:
    - booking
    - bookings
    singular: gpureservation
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.start
      name: Start
      type: string
    - jsonPath: .spec.end
      name: End
      type: string
    - jsonPath: .status.summary
      name: Booked
      type: string
    - jsonPath: .status.problem
      name: Problem
      type: string
    - jsonPath: .spec.users
      name: Users
      priority: 1
      type: string
    - jsonPath: .spec.groups
      name: Groups
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 1
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          GPUReservation is a booking: it keeps nodes, or linked GPUs, for some people or for maintenance
          between two times.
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
            description: GPUReservationSpec says what is booked, when and for whom.
              With nobody named it is maintenance.
            properties:
              end:
                description: End is when everybody may use the nodes again.
                format: date-time
                pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                type: string
              gpus:
                description: GPUs books so many linked GPUs among the selected nodes.
                  Without it, all those nodes are booked whole.
                format: int32
                maximum: 16384
                minimum: 1
                type: integer
              groups:
                description: Groups lets each member of these groups use it.
                items:
                  minLength: 1
                  type: string
                maxItems: 10000
                type: array
              nodeSelector:
                additionalProperties:
                  type: string
                description: NodeSelector has the labels that a node must have, as
                  in a pod. {} selects every node.
                maxProperties: 64
                type: object
              start:
                description: Start is a time with its zone, such as 2027-03-06T08:00:00Z.
                  Other people's work is stopped then.
                format: date-time
                pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                type: string
              users:
                description: Users lists who may use what is booked, as in a UserQuota.
                items:
                  minLength: 1
                  type: string
                maxItems: 10000
                type: array
            required:
            - end
            - nodeSelector
            - start
            type: object
            x-kubernetes-validations:
            - fieldPath: .end
              message: must be after the start
              rule: self.end > self.start
          status:
            description: GPUReservationStatus is what the leading scheduler has made
              of a booking. The next leader keeps its places.
            properties:
              closes:
                description: Closes is when other people's work of unknown length
                  stops starting there. Without it, none starts.
                format: date-time
                type: string
              observedGeneration:
                format: int64
                type: integer
              phase:
                description: Phase is Upcoming, Active, Ended, or Unmet while it holds
                  nothing.
                type: string
              places:
                description: Places lists what is booked, by node.
                items:
                  description: BookedPlace is a whole node, or some of its GPUs.
                  properties:
                    gpus:
                      description: GPUs has the indexes of the booked GPUs, and UUIDs
                        their names. A whole node has neither.
                      items:
                        format: int32
                        type: integer
                      type: array
                    node:
                      type: string
                    uuids:
                      items:
                        type: string
                      type: array
                  required:
                  - node
                  type: object
                type: array
              problem:
                description: Problem says why it holds less than it asks for, or what
                  is still in its way.
                type: string
              summary:
                description: Summary gives Places in a few words.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}

---
# Source: gangline/crds/gangline.dev_gputopologies.yaml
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

---
# Source: gangline/crds/gangline.dev_gpuusages.yaml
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

---
# Source: gangline/crds/gangline.dev_trainingjobs.yaml
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: trainingjobs.gangline.dev
spec:
  group: gangline.dev
  names:
    categories:
    - gangline
    - all
    kind: TrainingJob
    listKind: TrainingJobList
    plural: trainingjobs
    shortNames:
    - tj
    singular: trainingjob
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - description: Trainers that are running
      jsonPath: .status.trainers.running
      name: Trainers
      type: integer
    - jsonPath: .status.progress.summary
      name: Progress
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: TrainingJob runs trainers, parameter servers and a data master
          as one gang, and cleans up after them.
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
            description: |-
              TrainingJobSpec says what a job runs. Roles, replicas and ports are in every pod's environment,
              and so cannot change.
            properties:
              backoffLimit:
                default: 3
                description: BackoffLimit is how many times each trainer is replaced
                  before it has failed for good.
                format: int32
                minimum: 0
                type: integer
              failurePercent:
                default: 50
                description: FailurePercent fails the job when this share of the trainers
                  that have started has failed for good.
                format: int32
                maximum: 100
                minimum: 1
                type: integer
              master:
                description: Master, even when empty, runs gangline-master to hand
                  out the data.
                properties:
                  nodeSelector:
                    additionalProperties:
                      type: string
                    type: object
                  port:
                    default: 7400
                    description: Port is where the master listens.
                    format: int32
                    maximum: 65535
                    minimum: 1024
                    type: integer
                  resources:
                    description: Resources defaults to requests of 100m CPU and 128Mi
                      of memory.
                    properties:
                      claims:
                        description: |-
                          Claims lists the names of resources, defined in spec.resourceClaims,
                          that are used by this container.

                          This field depends on the
                          DynamicResourceAllocation feature gate.

                          This field is immutable. It can only be set for containers.
                        items:
                          description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                          properties:
                            name:
                              description: |-
                                Name must match the name of one entry in pod.spec.resourceClaims of
                                the Pod where this field is used. It makes that resource available
                                inside a container.
                              type: string
                            request:
                              description: |-
                                Request is the name chosen for a request in the referenced claim.
                                If empty, everything from the claim is made available, otherwise
                                only the result of this request.
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      limits:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        description: |-
                          Limits describes the maximum amount of compute resources allowed.
                          More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                        type: object
                      requests:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        description: |-
                          Requests describes the minimum amount of compute resources required.
                          If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                          otherwise to an implementation-defined value. Requests cannot exceed Limits.
                          More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                        type: object
                    type: object
                  securityContext:
                    description: |-
                      SecurityContext sets the master's user and groups, which must be able to write to its claim. Without
                      it they are 65532. An empty one leaves them to the cluster.
                    properties:
                      appArmorProfile:
                        description: |-
                          appArmorProfile is the AppArmor options to use by the containers in this pod.
                          Note that this field cannot be set when spec.os.name is windows.
                        properties:
                          localhostProfile:
                            description: |-
                              localhostProfile indicates a profile loaded on the node that should be used.
                              The profile must be preconfigured on the node to work.
                              Must match the loaded name of the profile.
                              Must be set if and only if type is "Localhost".
                            type: string
                          type:
                            description: |-
                              type indicates which kind of AppArmor profile will be applied.
                              Valid options are:
                                Localhost - a profile pre-loaded on the node.
                                RuntimeDefault - the container runtime's default profile.
                                Unconfined - no AppArmor enforcement.
                            type: string
                        required:
                        - type
                        type: object
                      fsGroup:
                        description: |-
                          A special supplemental group that applies to all containers in a pod.
                          Some volume types allow the Kubelet to change the ownership of that volume
                          to be owned by the pod:

                          1. The owning GID will be the FSGroup
                          2. The setgid bit is set (new files created in the volume will be owned by FSGroup)
                          3. The permission bits are OR'd with rw-rw----

                          If unset, the Kubelet will not modify the ownership and permissions of any volume.
                          Note that this field cannot be set when spec.os.name is windows.
                        format: int64
                        type: integer
                      fsGroupChangePolicy:
                        description: |-
                          fsGroupChangePolicy defines behavior of changing ownership and permission of the volume
                          before being exposed inside Pod. This field will only apply to
                          volume types which support fsGroup based ownership(and permissions).
                          It will have no effect on ephemeral volume types such as: secret, configmaps
                          and emptydir.
                          Valid values are "OnRootMismatch" and "Always". If not specified, "Always" is used.
                          Note that this field cannot be set when spec.os.name is windows.
                        type: string
                      runAsGroup:
                        description: |-
                          The GID to run the entrypoint of the container process.
                          Uses runtime default if unset.
                          May also be set in SecurityContext.  If set in both SecurityContext and
                          PodSecurityContext, the value specified in SecurityContext takes precedence
                          for that container.
                          Note that this field cannot be set when spec.os.name is windows.
                        format: int64
                        type: integer
                      runAsNonRoot:
                        description: |-
                          Indicates that the container must run as a non-root user.
                          If true, the Kubelet will validate the image at runtime to ensure that it
                          does not run as UID 0 (root) and fail to start the container if it does.
                          If unset or false, no such validation will be performed.
                          May also be set in SecurityContext.  If set in both SecurityContext and
                          PodSecurityContext, the value specified in SecurityContext takes precedence.
                        type: boolean
                      runAsUser:
                        description: |-
                          The UID to run the entrypoint of the container process.
                          Defaults to user specified in image metadata if unspecified.
                          May also be set in SecurityContext.  If set in both SecurityContext and
                          PodSecurityContext, the value specified in SecurityContext takes precedence
                          for that container.
                          Note that this field cannot be set when spec.os.name is windows.
                        format: int64
                        type: integer
                      seLinuxChangePolicy:
                        description: |-
                          seLinuxChangePolicy defines how the container's SELinux label is applied to all volumes used by the Pod.
                          It has no effect on nodes that do not support SELinux or to volumes does not support SELinux.
                          Valid values are "MountOption" and "Recursive".

                          "Recursive" means relabeling of all files on all Pod volumes by the container runtime.
                          This may be slow for large volumes, but allows mixing privileged and unprivileged Pods sharing the same volume on the same node.

                          "MountOption" mounts all eligible Pod volumes with `-o context` mount option.
                          This requires all Pods that share the same volume to use the same SELinux label.
                          It is not possible to share the same volume among privileged and unprivileged Pods.
                          Eligible volumes are in-tree FibreChannel and iSCSI volumes, and all CSI volumes
                          whose CSI driver announces SELinux support by setting spec.seLinuxMount: true in their
                          CSIDriver instance. Other volumes are always re-labelled recursively.

                          If not specified, "MountOption" is used.

                          This field affects only Pods that have SELinux label set, either in PodSecurityContext or in SecurityContext of all containers.

                          All Pods that use the same volume should use the same seLinuxChangePolicy, otherwise some pods can get stuck in ContainerCreating state.
                          Note that this field cannot be set when spec.os.name is windows.
                        type: string
                      seLinuxOptions:
                        description: |-
                          The SELinux context to be applied to all containers.
                          If unspecified, the container runtime will allocate a random SELinux context for each
                          container.  May also be set in SecurityContext.  If set in
                          both SecurityContext and PodSecurityContext, the value specified in SecurityContext
                          takes precedence for that container.
                          Note that this field cannot be set when spec.os.name is windows.
                        properties:
                          level:
                            description: Level is SELinux level label that applies
                              to the container.
                            type: string
                          role:
                            description: Role is a SELinux role label that applies
                              to the container.
                            type: string
                          type:
                            description: Type is a SELinux type label that applies
                              to the container.
                            type: string
                          user:
                            description: User is a SELinux user label that applies
                              to the container.
                            type: string
                        type: object
                      seccompProfile:
                        description: |-
                          The seccomp options to use by the containers in this pod.
                          Note that this field cannot be set when spec.os.name is windows.
                        properties:
                          localhostProfile:
                            description: |-
                              localhostProfile indicates a profile defined in a file on the node should be used.
                              The profile must be preconfigured on the node to work.
                              Must be a descending path, relative to the kubelet's configured seccomp profile location.
                              Must be set if type is "Localhost". Must NOT be set for any other type.
                            type: string
                          type:
                            description: |-
                              type indicates which kind of seccomp profile will be applied.
                              Valid options are:

                              Localhost - a profile defined in a file on the node should be used.
                              RuntimeDefault - the container runtime default profile should be used.
                              Unconfined - no profile should be applied.
                            type: string
                        required:
                        - type
                        type: object
                      supplementalGroups:
                        description: |-
                          A list of groups applied to the first process run in each container, in
                          addition to the container's primary GID and fsGroup (if specified).  If
                          the SupplementalGroupsPolicy feature is enabled, the
                          supplementalGroupsPolicy field determines whether these are in addition
                          to or instead of any group memberships defined in the container image.
                          If unspecified, no additional groups are added, though group memberships
                          defined in the container image may still be used, depending on the
                          supplementalGroupsPolicy field.
                          Note that this field cannot be set when spec.os.name is windows.
                        items:
                          format: int64
                          type: integer
                        type: array
                        x-kubernetes-list-type: atomic
                      supplementalGroupsPolicy:
                        description: |-
                          Defines how supplemental groups of the first container processes are calculated.
                          Valid values are "Merge" and "Strict". If not specified, "Merge" is used.
                          (Alpha) Using the field requires the SupplementalGroupsPolicy feature gate to be enabled
                          and the container runtime must implement support for this feature.
                          Note that this field cannot be set when spec.os.name is windows.
                        type: string
                      sysctls:
                        description: |-
                          Sysctls hold a list of namespaced sysctls used for the pod. Pods with unsupported
                          sysctls (by the container runtime) might fail to launch.
                          Note that this field cannot be set when spec.os.name is windows.
                        items:
                          description: Sysctl defines a kernel parameter to be set
                          properties:
                            name:
                              description: Name of a property to set
                              type: string
                            value:
                              description: Value of a property to set
                              type: string
                          required:
                          - name
                          - value
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      windowsOptions:
                        description: |-
                          The Windows specific settings applied to all containers.
                          If unspecified, the options within a container's SecurityContext will be used.
                          If set in both SecurityContext and PodSecurityContext, the value specified in SecurityContext takes precedence.
                          Note that this field cannot be set when spec.os.name is linux.
                        properties:
                          gmsaCredentialSpec:
                            description: |-
                              GMSACredentialSpec is where the GMSA admission webhook
                              (https://github.com/kubernetes-sigs/windows-gmsa) inlines the contents of the
                              GMSA credential spec named by the GMSACredentialSpecName field.
                            type: string
                          gmsaCredentialSpecName:
                            description: GMSACredentialSpecName is the name of the
                              GMSA credential spec to use.
                            type: string
                          hostProcess:
                            description: |-
                              HostProcess determines if a container should be run as a 'Host Process' container.
                              All of a Pod's containers must have the same effective HostProcess value
                              (it is not allowed to have a mix of HostProcess containers and non-HostProcess containers).
                              In addition, if HostProcess is true then HostNetwork must also be set to true.
                            type: boolean
                          runAsUserName:
                            description: |-
                              The UserName in Windows to run the entrypoint of the container process.
                              Defaults to the user specified in image metadata if unspecified.
                              May also be set in PodSecurityContext. If set in both SecurityContext and
                              PodSecurityContext, the value specified in SecurityContext takes precedence.
                            type: string
                        type: object
                    type: object
                  tolerations:
                    description: Tolerations defaults to the trainers'.
                    items:
                      description: |-
                        The pod this Toleration is attached to tolerates any taint that matches
                        the triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: |-
                            Effect indicates the taint effect to match. Empty means match all taint effects.
                            When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: |-
                            Key is the taint key that the toleration applies to. Empty means match all taint keys.
                            If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                          type: string
                        operator:
                          description: |-
                            Operator represents a key's relationship to the value.
                            Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                            Exists is equivalent to wildcard for value, so that a pod can
                            tolerate all taints of a particular category.
                            Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                          type: string
                        tolerationSeconds:
                          description: |-
                            TolerationSeconds represents the period of time the toleration (which must be
                            of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                            it is not set, which means tolerate the taint forever (do not evict). Zero and
                            negative values will be treated as 0 (evict immediately) by the system.
                          format: int64
                          type: integer
                        value:
                          description: |-
                            Value is the taint value the toleration matches to.
                            If the operator is Exists, the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    type: array
                  volumeClaimName:
                    description: |-
                      VolumeClaimName names a PersistentVolumeClaim for the master's state. Without one, a new master
                      goes on from status.masterSnapshot.
                    type: string
                type: object
                x-kubernetes-validations:
                - message: port cannot change
                  rule: self.port == oldSelf.port
              parameterServer:
                description: ParameterServerSpec describes servers that run for as
                  long as the trainers do.
                properties:
                  port:
                    default: 7164
                    description: Port is where each server listens.
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                  replicas:
                    format: int32
                    maximum: 1024
                    minimum: 1
                    type: integer
                  template:
                    description: Template is a pod template. Gangline sets its schedulerName,
                      restartPolicy, hostname and subdomain.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - replicas
                - template
                type: object
                x-kubernetes-validations:
                - message: replicas and port cannot change
                  rule: self.replicas == oldSelf.replicas && self.port == oldSelf.port
              suspend:
                description: Suspend removes the job's pods until it is false again.
                  Trainers that have finished stay so.
                type: boolean
              trainer:
                description: TrainerSpec describes the pods that the job exists for.
                properties:
                  growDelaySeconds:
                    default: 60
                    description: GrowDelaySeconds is how long an elastic job waits,
                      after it lost a pod to preemption, before it grows.
                    format: int32
                    minimum: 0
                    type: integer
                  maxReplicas:
                    description: 'MaxReplicas above MinReplicas makes the job elastic:
                      it grows into idle GPUs, and gives them back.'
                    format: int32
                    maximum: 4096
                    type: integer
                  minReplicas:
                    description: MinReplicas is how many trainers start together.
                    format: int32
                    maximum: 4096
                    minimum: 1
                    type: integer
                  port:
                    default: 29500
                    description: Port is where the trainers meet.
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                  template:
                    description: Template is a pod template. Gangline sets its schedulerName,
                      restartPolicy, hostname and subdomain.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - minReplicas
                - template
                type: object
                x-kubernetes-validations:
                - message: maxReplicas must be at least minReplicas
                  rule: '!has(self.maxReplicas) || self.maxReplicas >= self.minReplicas'
                - message: minReplicas, maxReplicas and port cannot change
                  rule: self.minReplicas == oldSelf.minReplicas && self.?maxReplicas
                    == oldSelf.?maxReplicas && self.port == oldSelf.port
              ttlSecondsAfterFinished:
                description: TTLSecondsAfterFinished deletes the job, with its pods,
                  this long after it succeeds or fails.
                format: int32
                minimum: 0
                type: integer
            required:
            - trainer
            type: object
            x-kubernetes-validations:
            - message: parameterServer and master cannot be added or removed
              rule: has(self.parameterServer) == has(oldSelf.parameterServer) && has(self.master)
                == has(oldSelf.master)
          status:
            description: TrainingJobStatus is written by Gangline alone. It is also
              the controller's memory.
            properties:
              completionTime:
                description: CompletionTime is when it succeeded or failed.
                format: date-time
                type: string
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
              failures:
                description: Failures has an entry for each trainer that has ever
                  failed.
                items:
                  description: TrainerFailure counts one trainer's failures, and describes
                    the last.
                  properties:
                    count:
                      format: int32
                      type: integer
                    final:
                      description: Final is true if the trainer has failed for good.
                      type: boolean
                    index:
                      format: int32
                      type: integer
                    message:
                      type: string
                    podUID:
                      description: |-
                        UID is a type that holds unique ID values, including UUIDs.  Because we
                        don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                        intent and helps make sure that UIDs and names do not get conflated.
                      type: string
                    time:
                      format: date-time
                      type: string
                  required:
                  - count
                  - index
                  - message
                  - podUID
                  - time
                  type: object
                type: array
              lastDisruptionTime:
                description: LastDisruptionTime is when a pod was last preempted or
                  evicted.
                format: date-time
                type: string
              masterSnapshot:
                description: MasterSnapshot has the epoch and the finished tasks of
                  a master without a volume, for its successor.
                type: string
              message:
                description: Message says why the job is in its phase. For a job that
                  waits, it is the scheduler's reason.
                type: string
              phase:
                description: TrainingJobPhase sums up a job.
                enum:
                - Pending
                - Running
                - Succeeded
                - Failed
                type: string
              progress:
                description: Progress is the master's latest word.
                properties:
                  epoch:
                    description: Epoch counts from 1.
                    format: int32
                    type: integer
                  epochs:
                    format: int32
                    type: integer
                  finished:
                    format: int64
                    type: integer
                  lastSetAside:
                    description: LastSetAside describes the latest of them.
                    type: string
                  setAside:
                    description: SetAside counts the tasks that failed too often.
                    format: int64
                    type: integer
                  summary:
                    description: Summary is for kubectl get.
                    type: string
                  tasksPerEpoch:
                    description: TasksPerEpoch times Epochs is what Finished and SetAside
                      add up to in the end.
                    format: int32
                    type: integer
                required:
                - epoch
                - epochs
                - finished
                - setAside
                - summary
                - tasksPerEpoch
                type: object
              reason:
                description: Reason is one word for Message.
                type: string
              startTime:
                description: StartTime is when the job first ran.
                format: date-time
                type: string
              succeededTrainers:
                description: SucceededTrainers lists the indexes of the trainers that
                  ended well.
                items:
                  format: int32
                  type: integer
                type: array
              tokenSecret:
                description: TokenSecret names the Secret with the master's token,
                  once the job has had all its parts.
                type: string
              trainers:
                description: TrainerCounts counts a job's trainers.
                properties:
                  failed:
                    description: Failed trainers have failed for good.
                    format: int32
                    type: integer
                  pending:
                    description: Pending trainers have a pod that is not running yet.
                    format: int32
                    type: integer
                  running:
                    format: int32
                    type: integer
                  succeeded:
                    format: int32
                    type: integer
                required:
                - failed
                - pending
                - running
                - succeeded
                type: object
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'the name becomes part of host names: use up to 50 lower-case letters,
            digits and hyphens, and begin with a letter'
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,48}[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      status: {}

---
# Source: gangline/crds/gangline.dev_userquotas.yaml
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: userquotas.gangline.dev
spec:
  group: gangline.dev
  names:
    categories:
    - gangline
    kind: UserQuota
    listKind: UserQuotaList
    plural: userquotas
    shortNames:
    - uq
    singular: userquota
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - description: GPUs that each user may hold
      jsonPath: .spec.perUser.nvidia\.com/gpu
      name: Per-User
      type: string
    - description: GPUs that all covered users may hold together
      jsonPath: .spec.total.nvidia\.com/gpu
      name: Total
      type: string
    - description: GPUs that covered users hold
      jsonPath: .status.used.nvidia\.com/gpu
      name: Used
      type: string
    - description: GPUs that their waiting pods ask for
      jsonPath: .status.waiting.nvidia\.com/gpu
      name: Waiting
      type: string
    - jsonPath: .status.summary
      name: Users
      type: string
    - jsonPath: .spec.parent
      name: Parent
      priority: 1
      type: string
    - jsonPath: .spec.weight
      name: Weight
      priority: 1
      type: number
    - jsonPath: .status.problem
      name: Problem
      priority: 1
      type: string
    - jsonPath: .spec.guaranteedGPUs
      name: Guaranteed
      priority: 1
      type: integer
    - jsonPath: .spec.whenExceeded
      name: When-Exceeded
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: UserQuota limits what people may hold, across all namespaces.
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
            description: |-
              UserQuotaSpec says whom a quota covers and what they may hold. For each of a user's own limits,
              a quota that names the user beats one that names a group; among equals the strictest wins.
            properties:
              default:
                description: Default makes the quota cover whoever no other quota
                  covers.
                type: boolean
              gpuHours:
                description: GPUHours limits each user's GPU time. Once it is spent,
                  new gangs wait until the period turns.
                properties:
                  limit:
                    description: 'Limit is in GPU-hours: 4 GPUs held for 30 minutes
                      are 2.'
                    maximum: 1000000000000
                    minimum: 0
                    type: number
                  per:
                    description: Per is a calendar period in UTC. A week begins on
                      Monday.
                    enum:
                    - Day
                    - Week
                    - Month
                    type: string
                required:
                - limit
                - per
                type: object
              gpuModels:
                additionalProperties:
                  format: int32
                  type: integer
                description: |-
                  GPUModels limits each user's GPUs of a model. A name matches by whole words, in any case: A100
                  matches "NVIDIA A100-SXM4-80GB", and A10 does not.
                maxProperties: 64
                type: object
                x-kubernetes-validations:
                - message: each limit must be zero or more
                  rule: self.all(k, self[k] >= 0)
              groups:
                description: Groups covers each member of these groups.
                items:
                  minLength: 1
                  type: string
                maxItems: 10000
                type: array
              guaranteedGPUs:
                description: |-
                  GuaranteedGPUs is each user's floor. A user who is within it takes GPUs back from users who hold
                  more than theirs, whatever the priorities, and no preemption pushes a user below it.
                format: int32
                minimum: 0
                type: integer
              maxRuntime:
                description: |-
                  MaxRuntime is how long its users' jobs may run, such as 48h. It is also the run time of a job that
                  states none. 0s lifts the limit of a group or of a team above.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: 'must be a length of time in hours, minutes and seconds,
                    such as 90m or 48h. There is no unit for days: write 168h for
                    7 days'
                  rule: self.matches('^(0|([0-9]{1,6}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}s)?)$')
              parent:
                description: |-
                  Parent names the UserQuota of the team that this one is a part of. A parent, a weight or
                  totalGuaranteedGPUs makes a quota a team, and so does being the parent of another.
                maxLength: 253
                type: string
              perUser:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: PerUser limits the requests of each covered user's pods,
                  such as nvidia.com/gpu, cpu and memory.
                maxProperties: 24
                type: object
                x-kubernetes-validations:
                - message: each limit must be a quantity of zero or more, such as
                    8, 500m or 1Ti
                  rule: 'self.all(k, type(self[k]) == int ? self[k] >= 0 : !self[k].startsWith(''-'')
                    && isQuantity(self[k]))'
              priorityClasses:
                description: |-
                  PriorityClasses lists the classes above the default priority that its users may name. If it is
                  absent they may name all but the system's, and if it is empty none.
                items:
                  maxLength: 253
                  minLength: 1
                  type: string
                maxItems: 64
                type: array
              reclaimIdleAfter:
                description: |-
                  ReclaimIdleAfter is how long all GPUs of a pod may be idle, such as 2h, before it is evicted for a
                  gang that waits. 0s lifts the limit of a group or of a team above.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: 'must be a length of time in hours, minutes and seconds,
                    such as 90m or 48h. There is no unit for days: write 168h for
                    7 days'
                  rule: self.matches('^(0|([0-9]{1,6}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}s)?)$')
              total:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: Total limits all covered users together, with those of
                  the teams below. Every total that covers a user applies.
                maxProperties: 24
                type: object
                x-kubernetes-validations:
                - message: each limit must be a quantity of zero or more, such as
                    8, 500m or 1Ti
                  rule: 'self.all(k, type(self[k]) == int ? self[k] >= 0 : !self[k].startsWith(''-'')
                    && isQuantity(self[k]))'
              totalGuaranteedGPUs:
                description: |-
                  TotalGuaranteedGPUs is the team's floor. While it is within it, its people take GPUs back from
                  those outside the team, and no preemption by those pushes it below it.
                format: int32
                minimum: 0
                type: integer
              users:
                description: |-
                  Users lists user names as the API server knows them. "namespace:NAME" stands for the service
                  accounts of a namespace and for its pods that have no owner.
                items:
                  minLength: 1
                  type: string
                maxItems: 10000
                type: array
              weight:
                description: Weight is the team's share of the GPUs among the teams
                  of the same parent. The default is 1.
                type: number
                x-kubernetes-validations:
                - message: must be from 0.001 to 1000000
                  rule: self >= 0.001 && self <= 1000000.0
              whenExceeded:
                default: Queue
                description: WhenExceeded says what happens at submit to a job that
                  does not fit now. The default is Queue.
                enum:
                - Queue
                - Reject
                type: string
            type: object
          status:
            description: |-
              UserQuotaStatus reports what the covered users hold. It is for people: the scheduler counts pods
              for itself.
            properties:
              moreUsers:
                description: MoreUsers counts those left out of the list.
                format: int32
                type: integer
              namespaces:
                description: Namespaces lists up to 5,000 that are held to limits
                  of this quota, though it does not cover them.
                items:
                  description: |-
                    HeldNamespaces are namespaces that no quota covers, and whose service accounts are held to some
                    limits of this quota because the limited people who work there have none more generous.
                  properties:
                    limits:
                      description: Limits names the limits by field and key, such
                        as "perUser/nvidia.com/gpu" or "gpuHours/Month".
                      items:
                        type: string
                      type: array
                    uids:
                      description: UIDs are those of the Namespace objects, since
                        not everyone may know their names.
                      items:
                        description: |-
                          UID is a type that holds unique ID values, including UUIDs.  Because we
                          don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                          intent and helps make sure that UIDs and names do not get conflated.
                        type: string
                      type: array
                  required:
                  - limits
                  - uids
                  type: object
                type: array
              observedGeneration:
                format: int64
                type: integer
              problem:
                description: 'Problem says what is wrong with a team: that its floor
                  cannot be met, or its parent cannot be used.'
                type: string
              summary:
                description: Summary gives the GPUs of the busiest users in one line.
                type: string
              used:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: Used is what counts against the total.
                type: object
              users:
                description: Users lists up to 200 covered users, the busiest first.
                items:
                  description: CoveredUser is one user's standing.
                  properties:
                    limits:
                      description: Limits lists the user's own limits, whichever quota
                        sets them.
                      items:
                        description: LimitUse is one limit and how much of it is in
                          use.
                        properties:
                          limit:
                            type: string
                          name:
                            description: Name says what is limited, such as "nvidia.com/gpu",
                              "H100 GPUs" or "GPU-hours this month".
                            type: string
                          quota:
                            description: Quota names the UserQuota that sets the limit.
                            type: string
                          used:
                            type: string
                        required:
                        - limit
                        - name
                        - quota
                        - used
                        type: object
                      type: array
                    team:
                      description: Team names the team that the user is charged to,
                        which may be another quota's.
                      type: string
                    used:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      description: ResourceList is a set of (resource name, quantity)
                        pairs.
                      type: object
                    user:
                      type: string
                    waiting:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      description: ResourceList is a set of (resource name, quantity)
                        pairs.
                      type: object
                    waitingPods:
                      format: int32
                      type: integer
                  required:
                  - user
                  type: object
                type: array
              waiting:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: Waiting is what the covered users' unscheduled pods ask
                  for, whatever they wait for.
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}

---
# Source: gangline/crds/gangline.dev_userusages.yaml
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: userusages.gangline.dev
spec:
  group: gangline.dev
  names:
    categories:
    - gangline
    kind: UserUsage
    listKind: UserUsageList
    plural: userusages
    singular: userusage
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.user
      name: User
      type: string
    - jsonPath: .status.used.nvidia\.com/gpu
      name: GPUs
      type: string
    - jsonPath: .status.waiting.nvidia\.com/gpu
      name: Waiting
      type: string
    - jsonPath: .status.summary
      name: GPU-Hours
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          UserUsage records what one user holds and the GPU time that they have spent. The controller
          writes it, and the scheduler does while the controller is down. If it is deleted, it returns with its
          hours. It has no status subresource, so that it is made with its first figures in one write.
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
            description: UserUsageSpec says whose usage this is.
            properties:
              user:
                description: 'User is who is charged: a person, "namespace:NAME",
                  or a service account that a quota names.'
                type: string
            required:
            - user
            type: object
          status:
            description: UserUsageStatus holds the figures.
            properties:
              accountedUntil:
                description: |-
                  AccountedUntil is the time up to which GPU time has been counted. Nothing before it is
                  counted again.
                format: date-time
                type: string
              gpuModels:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: GPUModels splits the GPUs in Used by model.
                type: object
              gpuSeconds:
                description: GPUSeconds is the GPU time of the periods that AccountedUntil
                  lies in. Budgets go by it.
                properties:
                  day:
                    anyOf:
                    - type: integer
                    - type: string
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  month:
                    anyOf:
                    - type: integer
                    - type: string
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  week:
                    anyOf:
                    - type: integer
                    - type: string
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                type: object
              groups:
                description: Groups is absent for a namespace or a service account.
                properties:
                  digests:
                    description: Digests stand for the groups' names, which not everyone
                      may know.
                    items:
                      type: string
                    type: array
                  seen:
                    description: Seen is when the pod that told of them was made.
                    format: date-time
                    type: string
                required:
                - digests
                - seen
                type: object
              history:
                description: History has the GPU time up to AccountedUntil, for reports
                  and for the order of the line.
                properties:
                  days:
                    description: Days has the GPU time that was held in the last nine
                      weeks, with an entry for each team.
                    items:
                      description: UsageDays is the GPU time that was held for one
                        team on some days in a row.
                      properties:
                        from:
                          description: From is the first day, like 2026-11-03.
                          type: string
                        held:
                          items:
                            format: int64
                            type: integer
                          type: array
                        team:
                          description: Team is as in a month's lines.
                          type: string
                      required:
                      - from
                      type: object
                    type: array
                  months:
                    description: Months has the current month and the 13 before it,
                      as far as they had any use, oldest first.
                    items:
                      description: UsageMonth is the GPU time of one month.
                      properties:
                        lines:
                          items:
                            description: UsageLine is the GPU time that was spent
                              for one team, in one namespace, on one model.
                            properties:
                              busy:
                                description: Busy is the part of Measured in which
                                  kernels ran.
                                format: int64
                                type: integer
                              carriedOver:
                                description: CarriedOver is true for time that was
                                  counted without a history, so that only its user
                                  is known.
                                type: boolean
                              faulted:
                                description: Faulted is the same for the pods that
                                  were stopped by a fault.
                                format: int64
                                type: integer
                              held:
                                description: Held is the time for which pods were
                                  bound.
                                format: int64
                                type: integer
                              measured:
                                description: Measured is the part of Held for which
                                  an agent told how busy the GPUs were.
                                format: int64
                                type: integer
                              model:
                                description: Model is absent if the node's GPUs were
                                  not known.
                                type: string
                              namespaceUID:
                                description: NamespaceUID is that of the pods' namespace,
                                  since not everyone may know its name.
                                type: string
                              preempted:
                                description: Preempted is all that the pods which
                                  were preempted in this month had held until then.
                                format: int64
                                type: integer
                              team:
                                description: Team is the path of the user's team at
                                  the time, like research/vision. It is absent for
                                  no team.
                                type: string
                            type: object
                          type: array
                        month:
                          description: Month is like 2026-11.
                          type: string
                      required:
                      - month
                      type: object
                    type: array
                  stops:
                    description: Stops has the pods whose lost time has lately been
                      counted, oldest first, so that none counts twice.
                    items:
                      description: CountedStops names the pods that were told to stop
                        in one second.
                      properties:
                        at:
                          format: date-time
                          type: string
                        pods:
                          description: Pods has the end of each pod's UID.
                          items:
                            type: string
                          type: array
                      required:
                      - at
                      type: object
                    type: array
                  stopsOmittedUntil:
                    description: StopsOmittedUntil is the time of the latest entry
                      for which Stops had no room.
                    format: date-time
                    type: string
                type: object
              summary:
                description: Summary gives GPUSeconds in hours, for people.
                type: string
              used:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: Used is what the user's bound, unended pods request.
                type: object
              waiting:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: Waiting is what the user's unscheduled pods ask for,
                  whatever they wait for.
                type: object
              waitingPods:
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}

---
# Source: gangline/templates/priority.yaml
# Some clusters, GKE's among them, admit pods of the system's priority classes only into a namespace
# that has a quota for them. This one is too large to bind.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: gangline-critical-pods
  namespace: gangline-system
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: priority
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}

---
# Source: gangline/templates/controller.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gangline-controller
  namespace: gangline-system
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
spec:
  maxUnavailable: 1
  # A replica that is broken must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: gangline
      app.kubernetes.io/component: controller

---
# Source: gangline/templates/scheduler.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gangline-scheduler
  namespace: gangline-system
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
spec:
  maxUnavailable: 1
  # A replica that is broken must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: gangline
      app.kubernetes.io/component: scheduler

---
# Source: gangline/templates/agent-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gangline-agent
  namespace: gangline-system
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: agent
---
# Source: gangline/templates/controller-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gangline-controller
  namespace: gangline-system
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
---
# Source: gangline/templates/scheduler-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gangline-scheduler
  namespace: gangline-system
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
---
# Source: gangline/templates/scheduler.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: gangline-scheduler
  namespace: gangline-system
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection:
      leaderElect: true
      resourceName: gangline-scheduler
      resourceNamespace: gangline-system
    clientConnection:
      qps: 2000
      burst: 4000
    profiles:
      - schedulerName: gangline
        plugins:
          multiPoint:
            enabled:
              - {name: Gangline, weight: 1}
              - name: GanglineClaims
            disabled:
              - name: DynamicResources
              - name: DefaultPreemption
              - name: DefaultBinder
          # These spread pods over nodes, which breaks up the sets that large jobs need.
          score:
            disabled: &spreading
              - name: NodeResourcesFit
              - name: NodeResourcesBalancedAllocation
              - name: ImageLocality
          preScore:
            disabled: *spreading
        pluginConfig:
          - name: PodTopologySpread
            args: {defaultingType: List}
          - name: Gangline
            args:
              avoidFor: 2m
              holdFor: 5m
              keepRecordsFor: 720h
              maxEndedRecords: 20000
              maxGracePeriod: 15m
              minRuntime: 0s
              nvlinkWait: 10m
              releaseAfter: 5m
              reserveAfter: 5m
              reserveFor: 12h
              storageWait: 2m
              systemNamespaces:
              - kube-system
              - gangline-system
              - gpu-operator
              - nvidia-gpu-operator
              topologyWait: 30s
              unreachableFor: 1m
              usageHalfLife: 168h
---
# Source: gangline/templates/podgroup-crd.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    api-approved.kubernetes.io: https://github.com/kubernetes-sigs/scheduler-plugins/pull/50
    controller-gen.kubebuilder.io/version: v0.22.0
    helm.sh/resource-policy: keep
  name: podgroups.scheduling.x-k8s.io
spec:
  group: scheduling.x-k8s.io
  names:
    kind: PodGroup
    listKind: PodGroupList
    plural: podgroups
    shortNames:
    - pg
    - pgs
    singular: podgroup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - description: Current phase of PodGroup.
      jsonPath: .status.phase
      name: Phase
      type: string
    - description: MinMember defines the minimal number of members/tasks to run the
        pod group.
      jsonPath: .spec.minMember
      name: MinMember
      type: integer
    - description: The number of actively running pods.
      jsonPath: .status.running
      name: Running
      type: integer
    - description: The number of pods which reached phase Succeeded.
      jsonPath: .status.succeeded
      name: Succeeded
      type: integer
    - description: The number of pods which reached phase Failed.
      jsonPath: .status.failed
      name: Failed
      type: integer
    - description: Age is the time PodGroup was created.
      jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: PodGroup is a collection of Pod; used for batch workload.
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
            description: Specification of the desired behavior of the pod group.
            properties:
              minMember:
                description: |-
                  MinMember defines the minimal number of members/tasks to run the pod group;
                  if there's not enough resources to start all tasks, the scheduler
                  will not start any.
                  The minimum is 1
                format: int32
                minimum: 1
                type: integer
              minResources:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: |-
                  MinResources defines the minimal resource of members/tasks to run the pod group;
                  if there's not enough resources to start all tasks, the scheduler
                  will not start any.
                type: object
              scheduleTimeoutSeconds:
                description: ScheduleTimeoutSeconds defines the maximal time of members/tasks
                  to wait before run the pod group;
                format: int32
                type: integer
            type: object
          status:
            description: |-
              Status represents the current information about a pod group.
              This data may not be up to date.
            properties:
              failed:
                description: The number of pods which reached phase Failed.
                format: int32
                type: integer
              occupiedBy:
                description: |-
                  OccupiedBy marks the workload (e.g., deployment, statefulset) UID that occupy the podgroup.
                  It is empty if not initialized.
                type: string
              phase:
                description: Current phase of PodGroup.
                type: string
              running:
                description: The number of actively running pods.
                format: int32
                type: integer
              scheduleStartTime:
                description: ScheduleStartTime of the group
                format: date-time
                type: string
              succeeded:
                description: The number of pods which reached phase Succeeded.
                format: int32
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}

---
# Source: gangline/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-agent
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: agent
rules:
  - apiGroups: [gangline.dev]
    resources: [gputopologies]
    verbs: [list, watch, create, update]
  - apiGroups: [gangline.dev]
    resources: [gpuusages]
    verbs: [get, create, update]
  # The Node owns both, and its labels announce an upgrade of the driver.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch, delete]
  # A share that makes way for a new driver is marked as disrupted, so that its Job counts no failure.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # To tell whether a DRA driver serves the node, and which GPUs it gave each pod.
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get]
  # OpenShift admits a privileged pod only with this. Elsewhere it means nothing.
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [privileged]
    verbs: [use]
---
# Source: gangline/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-controller
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
  # To count the GPUs that pods claim.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaimtemplates, deviceclasses], verbs: [get, list, watch]}
  - {apiGroups: [gangline.dev], resources: [userquotas, gputopologies], verbs: [list, watch]}
  # To refuse bookings that overlap.
  - {apiGroups: [gangline.dev], resources: [gpureservations], verbs: [list]}
  - {apiGroups: [gangline.dev], resources: [userquotas/status], verbs: [update]}
  - {apiGroups: [gangline.dev], resources: [userusages], verbs: [list, watch, create, update, delete]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: [get, list, watch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups/status], verbs: [patch]}
  - {apiGroups: [scheduling.k8s.io], resources: [podgroups], verbs: [get]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [gangline-controller]
    verbs: [list, watch, update]
  # To tell a kind's controller from other submitters.
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  # To read the stamp that a child inherits.
  - {apiGroups: ["batch"], resources: [jobs], verbs: [get]}
  - {apiGroups: ["batch"], resources: [cronjobs], verbs: [get]}
  - {apiGroups: ["apps"], resources: [deployments], verbs: [get]}
  - {apiGroups: ["apps"], resources: [replicasets], verbs: [get]}
  - {apiGroups: ["apps"], resources: [statefulsets], verbs: [get]}
  - {apiGroups: ["apps"], resources: [daemonsets], verbs: [get]}
  - {apiGroups: [""], resources: [replicationcontrollers], verbs: [get]}
  - {apiGroups: ["gangline.dev"], resources: [trainingjobs], verbs: [get]}
  - {apiGroups: ["jobset.x-k8s.io"], resources: [jobsets], verbs: [get]}
  - {apiGroups: ["trainer.kubeflow.org"], resources: [trainjobs], verbs: [get]}
  - {apiGroups: ["kubeflow.org"], resources: [pytorchjobs], verbs: [get]}
  - {apiGroups: ["kubeflow.org"], resources: [tfjobs], verbs: [get]}
  - {apiGroups: ["kubeflow.org"], resources: [paddlejobs], verbs: [get]}
  - {apiGroups: ["kubeflow.org"], resources: [jaxjobs], verbs: [get]}
  - {apiGroups: ["kubeflow.org"], resources: [xgboostjobs], verbs: [get]}
  - {apiGroups: ["kubeflow.org"], resources: [mpijobs], verbs: [get]}
  - {apiGroups: ["ray.io"], resources: [rayclusters], verbs: [get]}
  - {apiGroups: ["ray.io"], resources: [rayjobs], verbs: [get]}
  - {apiGroups: ["ray.io"], resources: [rayservices], verbs: [get]}
  - {apiGroups: ["leaderworkerset.x-k8s.io"], resources: [leaderworkersets], verbs: [get]}
---
# Source: gangline/templates/controller-rbac.yaml
# What kubectl gangline reads.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-quota-reader
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
rules:
  - {apiGroups: [gangline.dev], resources: [userquotas, userusages, gpuusages, gangqueues, gputopologies, gpureservations], verbs: [get, list, watch]}
---
# Source: gangline/templates/limits.yaml
# What it takes to hold every way to a GPU to the quota.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-scheduler-gates
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
rules:
  # To remove its scheduling gate, and to keep autoscalers off running pods. The policy gangline-gate lets it change no container.
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
---
# Source: gangline/templates/metrics-rbac.yaml
# Bind this to whoever scrapes Gangline. The metrics name users and pods of every namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-metrics-reader
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: monitoring
rules:
  - {nonResourceURLs: [/metrics], verbs: [get]}
---
# Source: gangline/templates/people-rbac.yaml
# To tell who works in a namespace, whose limits then hold for its service accounts.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-people-reader
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
rules:
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings, roles, clusterroles], verbs: [list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
---
# Source: gangline/templates/podgroup-rbac.yaml
# Whoever may make pods in a namespace may group them. These roles are for scheduler-plugins' kind:
# Kubernetes' own roles cover its own PodGroup wherever that is served.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-podgroup-editor
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: [create, update, patch, delete, deletecollection]}
---
# Source: gangline/templates/podgroup-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-podgroup-viewer
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups, podgroups/status], verbs: [get, list, watch]}

---
# Source: gangline/templates/priority-rbac.yaml
# The webhook reads the priority classes, to tell a user which of them they may name.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-controller-priorities
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
rules:
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list]}
---
# Source: gangline/templates/quota-admin-rbac.yaml
# For those who manage quotas, by kubectl gangline quota or the console. It is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-quota-admin
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
rules:
  - {apiGroups: [gangline.dev], resources: [userquotas], verbs: [create, update, patch, delete]}
  - {apiGroups: [gangline.dev], resources: [userquotas, userusages, gangqueues, gputopologies, gpureservations], verbs: [get, list, watch]}
  # Kubernetes has no list of users, so the console searches those whom the bindings name.
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings, clusterrolebindings], verbs: [list]}
  # For reports to name namespaces, also those that have been deleted.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [gangline-namespace-names], verbs: [get]}

---
# Source: gangline/templates/record-rbac.yaml
# Whoever may see the pods of a namespace may see the records of its gangs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-gang-viewer
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [gangline.dev], resources: [gangs], verbs: [get, list, watch]}
---
# Source: gangline/templates/scheduler-rbac.yaml
# What Gangline needs beyond the roles of any kube-scheduler.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-scheduler
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
rules:
  - apiGroups: [gangline.dev]
    resources: [gangqueues]
    verbs: [create, patch]
  - apiGroups: [gangline.dev]
    resources: [gangs]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [gangline.dev]
    resources: [gputopologies, userquotas, userusages]
    verbs: [list, watch]
  - apiGroups: [gangline.dev]
    resources: [gpureservations]
    verbs: [list, watch]
  - apiGroups: [gangline.dev]
    resources: [gpureservations/status]
    verbs: [update]
  # To find idle GPUs, once a quota sets reclaimIdleAfter.
  - apiGroups: [gangline.dev]
    resources: [gpuusages]
    verbs: [list, watch]
  # To record GPU-hours while the controller does not.
  - apiGroups: [gangline.dev]
    resources: [userusages]
    verbs: [create, update, delete]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  # To plan the claims of pods that are still to be made.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
---
# Source: gangline/templates/trainingjob-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-controller-trainingjobs
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
rules:
  - {apiGroups: [gangline.dev], resources: [trainingjobs], verbs: [get, list, watch, delete]}
  - {apiGroups: [gangline.dev], resources: [trainingjobs/status, trainingjobs/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [pods], verbs: [create, patch, delete]}
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch, create, delete]}
  # For each master's token. Every other verb can return a Secret's data, even delete.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  # For gangline.dev/cleanup-roles.
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [replicasets/scale, deployments/scale, statefulsets/scale], verbs: [patch]}
---
# Source: gangline/templates/trainingjob-rbac.yaml
# Whoever may make pods in a namespace may make TrainingJobs there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-trainingjob-editor
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [gangline.dev], resources: [trainingjobs], verbs: [create, update, patch, delete, deletecollection]}
---
# Source: gangline/templates/trainingjob-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-trainingjob-viewer
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [gangline.dev], resources: [trainingjobs, trainingjobs/status], verbs: [get, list, watch]}

---
# Source: gangline/templates/ungiven-rbac.yaml
# Lets the controller evict a limited owner's pod that an agent reports for using GPUs which it was not given.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-controller-ungiven-gpus
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
rules:
  - {apiGroups: [gangline.dev], resources: [gpuusages], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, delete]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
---
# Source: gangline/templates/unmade-pods-rbac.yaml
# What the scheduler needs in order to know the pods that a workload has yet to make: what admission
# will add to them, and whether a rollout or a ResourceQuota holds them back.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-scheduler-unmade-pods
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
rules:
  # Only for dry runs, which RBAC cannot say. The policy below does.
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  - {apiGroups: [""], resources: [limitranges, resourcequotas], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [deployments, replicasets], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  # A TrainJob is read while it is kept suspended for a ResourceQuota.
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [list, watch]}
---
# Source: gangline/templates/workload-rbac.yaml
# The kinds from which the scheduler infers gangs. A rule for a kind that is not installed does no harm.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-scheduler-workloads
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
rules:
  - {apiGroups: [gangline.dev], resources: [trainingjobs], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch]}
  - {apiGroups: [kubeflow.org], resources: [pytorchjobs, tfjobs, paddlejobs, jaxjobs, xgboostjobs, mpijobs], verbs: [list, watch]}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs, rayservices], verbs: [list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch]}
  # The kinds that it suspends and resumes, to stop a gang without failing it.
  - {apiGroups: [batch], resources: [jobs], verbs: [get, patch]}
  - {apiGroups: [gangline.dev], resources: [trainingjobs], verbs: [get, patch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get, patch]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [get, list, patch]}
  - {apiGroups: [kubeflow.org], resources: [pytorchjobs, tfjobs, paddlejobs, jaxjobs, xgboostjobs, mpijobs], verbs: [get, patch]}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs], verbs: [get, patch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [get, list, patch]}
---
# Source: gangline/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangline-agent
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gangline-agent}
subjects:
  - {kind: ServiceAccount, name: gangline-agent, namespace: gangline-system}
---
# Source: gangline/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangline-controller
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gangline-controller}
subjects:
  - {kind: ServiceAccount, name: gangline-controller, namespace: "gangline-system"}
---
# Source: gangline/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangline-quota-reader
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gangline-quota-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}

---
# Source: gangline/templates/limits.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangline-scheduler-gates
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gangline-scheduler-gates}
subjects:
  - {kind: ServiceAccount, name: gangline-scheduler, namespace: "gangline-system"}
---
# Source: gangline/templates/metrics-rbac.yaml
# Lets each component ask the API server who a scraper is, and whether it may read.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangline-as-auth-delegator
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: monitoring
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects:
  - {kind: ServiceAccount, name: gangline-scheduler, namespace: "gangline-system"}
  - {kind: ServiceAccount, name: gangline-agent, namespace: "gangline-system"}
  - {kind: ServiceAccount, name: gangline-controller, namespace: "gangline-system"}

---
# Source: gangline/templates/people-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangline-people-reader
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gangline-people-reader}
subjects:
  - {kind: ServiceAccount, name: gangline-scheduler, namespace: "gangline-system"}
  - {kind: ServiceAccount, name: gangline-controller, namespace: "gangline-system"}

---
# Source: gangline/templates/priority-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangline-controller-priorities
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gangline-controller-priorities}
subjects:
  - {kind: ServiceAccount, name: gangline-controller, namespace: "gangline-system"}

---
# Source: gangline/templates/scheduler-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangline-scheduler
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "gangline-scheduler"}
subjects:
  - {kind: ServiceAccount, name: gangline-scheduler, namespace: gangline-system}
---
# Source: gangline/templates/scheduler-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangline-as-kube-scheduler
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-scheduler"}
subjects:
  - {kind: ServiceAccount, name: gangline-scheduler, namespace: gangline-system}
---
# Source: gangline/templates/scheduler-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangline-as-volume-scheduler
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:volume-scheduler"}
subjects:
  - {kind: ServiceAccount, name: gangline-scheduler, namespace: gangline-system}
---
# Source: gangline/templates/trainingjob-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangline-controller-trainingjobs
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gangline-controller-trainingjobs}
subjects:
  - {kind: ServiceAccount, name: gangline-controller, namespace: "gangline-system"}
---
# Source: gangline/templates/ungiven-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangline-controller-ungiven-gpus
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gangline-controller-ungiven-gpus}
subjects:
  - {kind: ServiceAccount, name: gangline-controller, namespace: "gangline-system"}

---
# Source: gangline/templates/unmade-pods-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangline-scheduler-unmade-pods
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gangline-scheduler-unmade-pods}
subjects:
  - {kind: ServiceAccount, name: gangline-scheduler, namespace: "gangline-system"}
---
# Source: gangline/templates/workload-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangline-scheduler-workloads
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gangline-scheduler-workloads}
subjects:
  - {kind: ServiceAccount, name: gangline-scheduler, namespace: "gangline-system"}

---
# Source: gangline/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gangline-controller
  namespace: gangline-system
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
rules:
  # RBAC cannot limit create by name.
  - {apiGroups: [""], resources: [secrets, configmaps, events], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [gangline-namespace-names], verbs: [get, update]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [gangline-controller], verbs: [list, watch, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [gangline-controller], verbs: [get, update]}
---
# Source: gangline/templates/limits.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gangline-controller-resizes
  namespace: gangline-system
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [gangline-resizes], verbs: [get, update]}
---
# Source: gangline/templates/scheduler-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gangline-scheduler
  namespace: gangline-system
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [gangline-scheduler]
    verbs: [get, update]
---
# Source: gangline/templates/trainingjob-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gangline-controller-trainingjobs
  namespace: gangline-system
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
rules:
  # The key from which the masters' tokens are made.
  - {apiGroups: [""], resources: [secrets], resourceNames: [gangline-master-key], verbs: [get]}
---
# Source: gangline/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gangline-controller
  namespace: gangline-system
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gangline-controller}
subjects:
  - {kind: ServiceAccount, name: gangline-controller, namespace: "gangline-system"}
---
# Source: gangline/templates/limits.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gangline-controller-resizes
  namespace: gangline-system
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gangline-controller-resizes}
subjects:
  - {kind: ServiceAccount, name: gangline-controller, namespace: "gangline-system"}

---
# Source: gangline/templates/scheduler-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gangline-scheduler
  namespace: gangline-system
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gangline-scheduler}
subjects:
  - {kind: ServiceAccount, name: gangline-scheduler, namespace: gangline-system}
---
# Source: gangline/templates/scheduler-rbac.yaml
# Lets the health and metrics port check its callers.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gangline-scheduler-authentication
  namespace: kube-system
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - {kind: ServiceAccount, name: gangline-scheduler, namespace: gangline-system}

---
# Source: gangline/templates/trainingjob-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gangline-controller-trainingjobs
  namespace: gangline-system
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gangline-controller-trainingjobs}
subjects:
  - {kind: ServiceAccount, name: gangline-controller, namespace: "gangline-system"}
---
# Source: gangline/templates/controller.yaml
apiVersion: v1
kind: Service
metadata:
  name: gangline-controller
  namespace: gangline-system
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
spec:
  selector:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
# Source: gangline/templates/agent.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gangline-agent
  namespace: gangline-system
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: gangline
      app.kubernetes.io/component: agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gangline
        app.kubernetes.io/component: agent
    spec:
      serviceAccountName: gangline-agent
      priorityClassName: "system-node-critical"
      # The processes that the driver lists are traced to their pods by the host's process IDs.
      hostPID: true
      imagePullSecrets: []
      nodeSelector:
        nvidia.com/gpu.present: "true"
      # The agent keeps the driver open. This label takes it off a node whose driver is to be changed by hand.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: gangline.dev/agent, operator: NotIn, values: ["off"]}]
      tolerations:
        - operator: Exists
      # The node refuses GPU pods while it has no agent, so the gap between two is kept short. It
      # leaves the agent time to hand the GPUs back to another device plugin.
      terminationGracePeriodSeconds: 5
      containers:
        - name: agent
          image: "gangline:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [gangline-agent]
          args:
            - --mode=auto
            - --host-root=/host
            - --metrics-address=:8080
            - "--driver-root=/"
            - --handover=auto
            - --max-shares=8
            - --driver-limits=true
            - --share-grace=30s
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            # The agent loads the host's driver itself, and must start where there is none.
            - {name: NVIDIA_VISIBLE_DEVICES, value: void}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            # NVML opens the device of every GPU, and the kubelet's sockets belong to root.
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          volumeMounts:
            # A driver container mounts its files after the agent has started.
            - {name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            - {name: pods-api, mountPath: /var/lib/kubelet/pods-api, readOnly: true}
            - {name: plugins-registry, mountPath: /var/lib/kubelet/plugins_registry, readOnly: true}
            - {name: cdi, mountPath: /var/run/cdi}
            - {name: state, mountPath: /run/gangline}
      volumes:
        - name: host
          hostPath: {path: /, type: Directory}
        # The kubelet uses this folder whatever its root directory is.
        - name: device-plugins
          hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}
        - name: pod-resources
          hostPath: {path: "/var/lib/kubelet/pod-resources", type: Directory}
        # An older kubelet has no Pods API, and leaves the folder empty.
        - name: pods-api
          hostPath: {path: "/var/lib/kubelet/pods-api", type: DirectoryOrCreate}
        # A DRA driver's socket is here.
        - name: plugins-registry
          hostPath: {path: "/var/lib/kubelet/plugins_registry", type: DirectoryOrCreate}
        - name: cdi
          hostPath: {path: /var/run/cdi, type: DirectoryOrCreate}
        # What the agent remembers is void after a reboot, and /run is writable on every distribution.
        - name: state
          hostPath: {path: /run/gangline, type: DirectoryOrCreate}

---
# Source: gangline/templates/controller.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gangline-controller
  namespace: gangline-system
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: gangline
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gangline
        app.kubernetes.io/component: controller
    spec:
      serviceAccountName: gangline-controller
      priorityClassName: "system-cluster-critical"
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        []
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: gangline
              app.kubernetes.io/component: controller
      imagePullSecrets: []
      containers:
        - name: controller
          image: "gangline:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [gangline-controller]
          args:
            - "--spared-namespace=kube-system"
            - "--spared-namespace=gangline-system"
            - "--spared-namespace=gpu-operator"
            - "--spared-namespace=nvidia-gpu-operator"
            - --namespace=gangline-system
            - --bypass=enforce
            - --max-grace-period=15m
            - --metrics-address=:8080
            - "--master-image=gangline:0.1.0"
            - --master-image-pull-policy=IfNotPresent
            - '--workload={"group":"batch","kind":"Job","resource":"jobs","templates":["spec.template"]}'
            - '--workload={"group":"batch","kind":"CronJob","later":true,"resource":"cronjobs","templates":["spec.jobTemplate.spec.template"]}'
            - '--workload={"group":"apps","kind":"Deployment","resource":"deployments","templates":["spec.template"]}'
            - '--workload={"group":"apps","kind":"ReplicaSet","resource":"replicasets","templates":["spec.template"]}'
            - '--workload={"group":"apps","kind":"StatefulSet","resource":"statefulsets","templates":["spec.template"]}'
            - '--workload={"group":"apps","kind":"DaemonSet","resource":"daemonsets","templates":["spec.template"]}'
            - '--workload={"group":"","kind":"ReplicationController","resource":"replicationcontrollers","templates":["spec.template"]}'
            - '--workload={"group":"gangline.dev","kind":"TrainingJob","resource":"trainingjobs","templates":["spec.trainer.template","spec.parameterServer.template"]}'
            - '--workload={"group":"jobset.x-k8s.io","kind":"JobSet","resource":"jobsets","templates":["spec.replicatedJobs.*.template.spec.template"]}'
            - '--workload={"group":"trainer.kubeflow.org","kind":"TrainJob","resource":"trainjobs"}'
            - '--workload={"group":"kubeflow.org","kind":"PyTorchJob","resource":"pytorchjobs","templates":["spec.pytorchReplicaSpecs.*.template"]}'
            - '--workload={"group":"kubeflow.org","kind":"TFJob","resource":"tfjobs","templates":["spec.tfReplicaSpecs.*.template"]}'
            - '--workload={"group":"kubeflow.org","kind":"PaddleJob","resource":"paddlejobs","templates":["spec.paddleReplicaSpecs.*.template"]}'
            - '--workload={"group":"kubeflow.org","kind":"JAXJob","resource":"jaxjobs","templates":["spec.jaxReplicaSpecs.*.template"]}'
            - '--workload={"group":"kubeflow.org","kind":"XGBoostJob","resource":"xgboostjobs","templates":["spec.xgbReplicaSpecs.*.template"]}'
            - '--workload={"group":"kubeflow.org","kind":"MPIJob","resource":"mpijobs","templates":["spec.mpiReplicaSpecs.*.template"]}'
            - '--workload={"group":"ray.io","kind":"RayCluster","resource":"rayclusters","templates":["spec.headGroupSpec.template","spec.workerGroupSpecs.*.template"]}'
            - '--workload={"group":"ray.io","kind":"RayJob","resource":"rayjobs","templates":["spec.rayClusterSpec.headGroupSpec.template","spec.rayClusterSpec.workerGroupSpecs.*.template","spec.submitterPodTemplate"]}'
            - '--workload={"group":"ray.io","kind":"RayService","resource":"rayservices","templates":["spec.rayClusterConfig.headGroupSpec.template","spec.rayClusterConfig.workerGroupSpecs.*.template"]}'
            - '--workload={"group":"leaderworkerset.x-k8s.io","kind":"LeaderWorkerSet","resource":"leaderworkersets","templates":["spec.leaderWorkerTemplate.leaderTemplate","spec.leaderWorkerTemplate.workerTemplate"]}'
          ports:
            - {name: webhook, containerPort: 9443}
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: health}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
          lifecycle:
            # Keep answering until the Service has stopped sending requests here.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
# Source: gangline/templates/scheduler.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gangline-scheduler
  namespace: gangline-system
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: gangline
      app.kubernetes.io/component: scheduler
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gangline
        app.kubernetes.io/component: scheduler
      annotations:
        # The scheduler reads its configuration once, so a change must restart it.
        checksum/config: 4b98792c9bf4684d8ced69f184bb177ec28622f20ae106cc051ed444ce960f21
    spec:
      serviceAccountName: gangline-scheduler
      priorityClassName: "system-cluster-critical"
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        []
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: gangline
              app.kubernetes.io/component: scheduler
      imagePullSecrets: []
      containers:
        - name: scheduler
          image: "gangline:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [gangline-scheduler]
          args:
            - --config=/etc/gangline/config.yaml
            - --metrics-address=:8080
            - --memory-target=512Mi
          ports:
            - {name: metrics, containerPort: 8080}
          # It serves nothing until it has checked the installation, which may take a while.
          startupProbe:
            httpGet: {path: /livez, port: 10259, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: 10259, scheme: HTTPS}
          readinessProbe:
            httpGet: {path: /readyz, port: 10259, scheme: HTTPS}
          resources:
            requests:
              cpu: 200m
              memory: 512Mi
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: config, mountPath: /etc/gangline, readOnly: true}
      volumes:
        - name: config
          configMap: {name: gangline-scheduler}
---
# Source: gangline/templates/controller-webhooks.yaml
# These webhooks fail closed, so their conditions let through all that needs no answer: what asks
# for neither Gangline nor GPUs, and updates such as a finalizer's removal.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: gangline-controller
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
webhooks:
  - name: pods.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /workloads, port: 443}
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
    matchConditions:
      # The API server evaluates every condition twice for each new pod, so there is one, with the usual case first.
      # The scheduler tries out pods that a workload will make later. They are not the scheduler's own.
      - name: created-for-gangline-or-gpus-or-updated-without-what-it-wrote
        expression: >-
          !(request.dryRun && request.userInfo.username == 'system:serviceaccount:gangline-system:gangline-scheduler') &&
          (request.operation == 'CREATE' ? object.spec.?schedulerName.orValue('') == 'gangline' ||
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0'))))))) ||
          ['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k].hasValue()) ||
          !(request.userInfo.username in ['system:serviceaccount:kube-system:daemon-set-controller', 'system:kube-controller-manager'] &&
          object.metadata.?ownerReferences.orValue([]).exists(r, r.kind == 'DaemonSet')) &&
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'env'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && v[?'name'].orValue(dyn(null)) == 'NVIDIA_VISIBLE_DEVICES' && (v[?'valueFrom'].orValue(dyn(null)) != null || v[?'value'].orValue(dyn(null)) != null && ['', 'void', 'none'].all(hides, v[?'value'].orValue(dyn(null)) != hides)))))))) :
          oldObject.metadata.?annotations[?'gangline.dev/routed'].hasValue() &&
          (object.spec.schedulerName != oldObject.spec.schedulerName || object.spec.?nodeName != oldObject.spec.?nodeName ||
          has(object.spec.nodeName) && object.spec.?tolerations != oldObject.spec.?tolerations) ||
          !(request.userInfo.username in ['system:serviceaccount:gangline-system:gangline-scheduler', 'system:serviceaccount:gangline-system:gangline-agent']) &&
          (['gangline.dev/owner', 'gangline.dev/owner-groups'] + ['gangline.dev/gpus', 'gangline.dev/placement', 'gangline.dev/terms']).exists(k,
          oldObject.metadata.?annotations[?k].hasValue() && !object.metadata.?annotations[?k].hasValue()))
  - name: resizes.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /resizes, port: 443}
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods/resize]}
    matchConditions:
      # The rest of the new object may say anything, since a resize does not store it.
      - name: for-gangline-or-gpus
        expression: >-
          [dyn(oldObject)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0'))))))) ||
          oldObject.metadata.?annotations[?'gangline.dev/routed'].hasValue()
  - name: debug-containers.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /debug-containers, port: 443}
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods/ephemeralcontainers]}
    matchConditions:
      - name: chooses-gpus
        expression: >-
          object.spec.?ephemeralContainers.orValue([]).exists(c, c.?env.orValue([]).exists(e, e.name == 'NVIDIA_VISIBLE_DEVICES'))
  - name: jobs.batch.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /workloads, port: 443}
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: ["batch"], apiVersions: ["*"], resources: [jobs]}
    matchConditions:
      - name: for-gangline-or-gpus
        expression: >-
          object.?spec.?template.?spec.?schedulerName.orValue('') == 'gangline' || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0'))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'env'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && v[?'name'].orValue(dyn(null)) == 'NVIDIA_VISIBLE_DEVICES' && (v[?'valueFrom'].orValue(dyn(null)) != null || v[?'value'].orValue(dyn(null)) != null && ['', 'void', 'none'].all(hides, v[?'value'].orValue(dyn(null)) != hides)))))))))) ||
          (['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k].hasValue()) ||
          request.operation == 'UPDATE' && oldObject.metadata.?annotations[?'gangline.dev/owner'].hasValue()) &&
          !((request.operation == 'UPDATE' && ['gangline.dev/owner', 'gangline.dev/owner-groups'].all(k, object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k])) && ([dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))))
      - name: created-or-changed
        expression: >-
          request.operation == 'CREATE' ||
          ['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k]) ||
          [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'template'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1]) || [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'parallelism'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1]) || [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'completions'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1])
  - name: cronjobs.batch.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /workloads, port: 443}
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: ["batch"], apiVersions: ["*"], resources: [cronjobs]}
    matchConditions:
      - name: for-gangline-or-gpus
        expression: >-
          object.?spec.?jobTemplate.?spec.?template.?spec.?schedulerName.orValue('') == 'gangline' || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'jobTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0'))))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'jobTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'env'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && v[?'name'].orValue(dyn(null)) == 'NVIDIA_VISIBLE_DEVICES' && (v[?'valueFrom'].orValue(dyn(null)) != null || v[?'value'].orValue(dyn(null)) != null && ['', 'void', 'none'].all(hides, v[?'value'].orValue(dyn(null)) != hides)))))))))))) ||
          (['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k].hasValue()) ||
          request.operation == 'UPDATE' && oldObject.metadata.?annotations[?'gangline.dev/owner'].hasValue()) &&
          !((request.operation == 'UPDATE' && ['gangline.dev/owner', 'gangline.dev/owner-groups'].all(k, object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k])) && ([dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'jobTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))))))
      - name: created-or-changed
        expression: >-
          request.operation == 'CREATE' ||
          ['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k]) ||
          [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'jobTemplate'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'template'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1]) || [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'jobTemplate'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'parallelism'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1]) || [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'jobTemplate'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'completions'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1])
  - name: deployments.apps.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /workloads, port: 443}
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: ["apps"], apiVersions: ["*"], resources: [deployments]}
    matchConditions:
      - name: for-gangline-or-gpus
        expression: >-
          object.?spec.?template.?spec.?schedulerName.orValue('') == 'gangline' || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0'))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'env'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && v[?'name'].orValue(dyn(null)) == 'NVIDIA_VISIBLE_DEVICES' && (v[?'valueFrom'].orValue(dyn(null)) != null || v[?'value'].orValue(dyn(null)) != null && ['', 'void', 'none'].all(hides, v[?'value'].orValue(dyn(null)) != hides)))))))))) ||
          (['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k].hasValue()) ||
          request.operation == 'UPDATE' && oldObject.metadata.?annotations[?'gangline.dev/owner'].hasValue()) &&
          !((request.operation == 'UPDATE' && ['gangline.dev/owner', 'gangline.dev/owner-groups'].all(k, object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k])) && ([dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))))
      - name: created-or-changed
        expression: >-
          request.operation == 'CREATE' ||
          ['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k]) ||
          [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'template'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1])
  - name: replicasets.apps.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /workloads, port: 443}
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: ["apps"], apiVersions: ["*"], resources: [replicasets]}
    matchConditions:
      - name: for-gangline-or-gpus
        expression: >-
          object.?spec.?template.?spec.?schedulerName.orValue('') == 'gangline' || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0'))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'env'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && v[?'name'].orValue(dyn(null)) == 'NVIDIA_VISIBLE_DEVICES' && (v[?'valueFrom'].orValue(dyn(null)) != null || v[?'value'].orValue(dyn(null)) != null && ['', 'void', 'none'].all(hides, v[?'value'].orValue(dyn(null)) != hides)))))))))) ||
          (['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k].hasValue()) ||
          request.operation == 'UPDATE' && oldObject.metadata.?annotations[?'gangline.dev/owner'].hasValue()) &&
          !((request.operation == 'UPDATE' && ['gangline.dev/owner', 'gangline.dev/owner-groups'].all(k, object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k]) || request.userInfo.username in ['system:serviceaccount:kube-system:deployment-controller', 'system:kube-controller-manager']) && ([dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))))
      - name: created-or-changed
        expression: >-
          request.operation == 'CREATE' ||
          ['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k]) ||
          [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'template'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1])
  - name: statefulsets.apps.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /workloads, port: 443}
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: ["apps"], apiVersions: ["*"], resources: [statefulsets]}
    matchConditions:
      - name: for-gangline-or-gpus
        expression: >-
          object.?spec.?template.?spec.?schedulerName.orValue('') == 'gangline' || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0'))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'env'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && v[?'name'].orValue(dyn(null)) == 'NVIDIA_VISIBLE_DEVICES' && (v[?'valueFrom'].orValue(dyn(null)) != null || v[?'value'].orValue(dyn(null)) != null && ['', 'void', 'none'].all(hides, v[?'value'].orValue(dyn(null)) != hides)))))))))) ||
          (['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k].hasValue()) ||
          request.operation == 'UPDATE' && oldObject.metadata.?annotations[?'gangline.dev/owner'].hasValue()) &&
          !((request.operation == 'UPDATE' && ['gangline.dev/owner', 'gangline.dev/owner-groups'].all(k, object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k])) && ([dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))))
      - name: created-or-changed
        expression: >-
          request.operation == 'CREATE' ||
          ['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k]) ||
          [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'template'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1])
  - name: daemonsets.apps.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /workloads, port: 443}
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: ["apps"], apiVersions: ["*"], resources: [daemonsets]}
    matchConditions:
      - name: for-gangline-or-gpus
        expression: >-
          object.?spec.?template.?spec.?schedulerName.orValue('') == 'gangline' || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0'))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'env'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && v[?'name'].orValue(dyn(null)) == 'NVIDIA_VISIBLE_DEVICES' && (v[?'valueFrom'].orValue(dyn(null)) != null || v[?'value'].orValue(dyn(null)) != null && ['', 'void', 'none'].all(hides, v[?'value'].orValue(dyn(null)) != hides)))))))))) ||
          (['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k].hasValue()) ||
          request.operation == 'UPDATE' && oldObject.metadata.?annotations[?'gangline.dev/owner'].hasValue()) &&
          !((request.operation == 'UPDATE' && ['gangline.dev/owner', 'gangline.dev/owner-groups'].all(k, object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k])) && ([dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))))
      - name: created-or-changed
        expression: >-
          request.operation == 'CREATE' ||
          ['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k]) ||
          [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'template'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1])
  - name: replicationcontrollers.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /workloads, port: 443}
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: ["*"], resources: [replicationcontrollers]}
    matchConditions:
      - name: for-gangline-or-gpus
        expression: >-
          object.?spec.?template.?spec.?schedulerName.orValue('') == 'gangline' || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0'))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'env'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && v[?'name'].orValue(dyn(null)) == 'NVIDIA_VISIBLE_DEVICES' && (v[?'valueFrom'].orValue(dyn(null)) != null || v[?'value'].orValue(dyn(null)) != null && ['', 'void', 'none'].all(hides, v[?'value'].orValue(dyn(null)) != hides)))))))))) ||
          (['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k].hasValue()) ||
          request.operation == 'UPDATE' && oldObject.metadata.?annotations[?'gangline.dev/owner'].hasValue()) &&
          !((request.operation == 'UPDATE' && ['gangline.dev/owner', 'gangline.dev/owner-groups'].all(k, object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k])) && ([dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))))
      - name: created-or-changed
        expression: >-
          request.operation == 'CREATE' ||
          ['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k]) ||
          [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'template'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1])
  - name: trainingjobs.gangline.dev.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /workloads, port: 443}
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: ["gangline.dev"], apiVersions: ["*"], resources: [trainingjobs]}
    matchConditions:
      - name: for-gangline-or-gpus
        expression: >-
          true || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'trainer'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0')))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'trainer'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'env'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && v[?'name'].orValue(dyn(null)) == 'NVIDIA_VISIBLE_DEVICES' && (v[?'valueFrom'].orValue(dyn(null)) != null || v[?'value'].orValue(dyn(null)) != null && ['', 'void', 'none'].all(hides, v[?'value'].orValue(dyn(null)) != hides))))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'parameterServer'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0')))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'parameterServer'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'env'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && v[?'name'].orValue(dyn(null)) == 'NVIDIA_VISIBLE_DEVICES' && (v[?'valueFrom'].orValue(dyn(null)) != null || v[?'value'].orValue(dyn(null)) != null && ['', 'void', 'none'].all(hides, v[?'value'].orValue(dyn(null)) != hides))))))))))) ||
          (['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k].hasValue()) ||
          request.operation == 'UPDATE' && oldObject.metadata.?annotations[?'gangline.dev/owner'].hasValue()) &&
          !((request.operation == 'UPDATE' && ['gangline.dev/owner', 'gangline.dev/owner-groups'].all(k, object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k])) && ([dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'trainer'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'parameterServer'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true)))))))))
      - name: created-or-changed
        expression: >-
          request.operation == 'CREATE' ||
          ['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k]) ||
          [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'master'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1]) || [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'trainer'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'template'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1]) || [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'parameterServer'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'template'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1]) || [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'trainer'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'minReplicas'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1])
  - name: jobsets.jobset.x-k8s.io.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /workloads, port: 443}
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: ["jobset.x-k8s.io"], apiVersions: ["*"], resources: [jobsets]}
    matchConditions:
      - name: for-gangline-or-gpus
        expression: >-
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'replicatedJobs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0'))))))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'replicatedJobs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'env'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && v[?'name'].orValue(dyn(null)) == 'NVIDIA_VISIBLE_DEVICES' && (v[?'valueFrom'].orValue(dyn(null)) != null || v[?'value'].orValue(dyn(null)) != null && ['', 'void', 'none'].all(hides, v[?'value'].orValue(dyn(null)) != hides)))))))))))))) ||
          (['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k].hasValue()) ||
          request.operation == 'UPDATE' && oldObject.metadata.?annotations[?'gangline.dev/owner'].hasValue()) &&
          !((request.operation == 'UPDATE' && ['gangline.dev/owner', 'gangline.dev/owner-groups'].all(k, object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k])) && ([dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'replicatedJobs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))))))))
      - name: created-or-changed
        expression: >-
          request.operation == 'CREATE' ||
          ['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k]) ||
          [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'replicatedJobs'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1])
  - name: trainjobs.trainer.kubeflow.org.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /workloads, port: 443}
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: ["trainer.kubeflow.org"], apiVersions: ["*"], resources: [trainjobs]}
    matchConditions:
      - name: for-gangline-or-gpus
        expression: >-
          true ||
          (['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k].hasValue()) ||
          request.operation == 'UPDATE' && oldObject.metadata.?annotations[?'gangline.dev/owner'].hasValue()) &&
          !((request.operation == 'UPDATE' && ['gangline.dev/owner', 'gangline.dev/owner-groups'].all(k, object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k])) && (false))
      - name: created-or-changed
        expression: >-
          request.operation == 'CREATE' ||
          ['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k]) ||
          [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1])
  - name: pytorchjobs.kubeflow.org.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /workloads, port: 443}
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: [pytorchjobs]}
    matchConditions:
      - name: for-gangline-or-gpus
        expression: >-
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'pytorchReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0'))))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'pytorchReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'env'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && v[?'name'].orValue(dyn(null)) == 'NVIDIA_VISIBLE_DEVICES' && (v[?'valueFrom'].orValue(dyn(null)) != null || v[?'value'].orValue(dyn(null)) != null && ['', 'void', 'none'].all(hides, v[?'value'].orValue(dyn(null)) != hides)))))))))))) ||
          (['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k].hasValue()) ||
          request.operation == 'UPDATE' && oldObject.metadata.?annotations[?'gangline.dev/owner'].hasValue()) &&
          !((request.operation == 'UPDATE' && ['gangline.dev/owner', 'gangline.dev/owner-groups'].all(k, object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k])) && ([dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'pytorchReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))))))
      - name: created-or-changed
        expression: >-
          request.operation == 'CREATE' ||
          ['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k]) ||
          [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'pytorchReplicaSpecs'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1])
  - name: tfjobs.kubeflow.org.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /workloads, port: 443}
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: [tfjobs]}
    matchConditions:
      - name: for-gangline-or-gpus
        expression: >-
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'tfReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0'))))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'tfReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'env'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && v[?'name'].orValue(dyn(null)) == 'NVIDIA_VISIBLE_DEVICES' && (v[?'valueFrom'].orValue(dyn(null)) != null || v[?'value'].orValue(dyn(null)) != null && ['', 'void', 'none'].all(hides, v[?'value'].orValue(dyn(null)) != hides)))))))))))) ||
          (['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k].hasValue()) ||
          request.operation == 'UPDATE' && oldObject.metadata.?annotations[?'gangline.dev/owner'].hasValue()) &&
          !((request.operation == 'UPDATE' && ['gangline.dev/owner', 'gangline.dev/owner-groups'].all(k, object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k])) && ([dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'tfReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))))))
      - name: created-or-changed
        expression: >-
          request.operation == 'CREATE' ||
          ['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k]) ||
          [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'tfReplicaSpecs'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1])
  - name: paddlejobs.kubeflow.org.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /workloads, port: 443}
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: [paddlejobs]}
    matchConditions:
      - name: for-gangline-or-gpus
        expression: >-
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'paddleReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0'))))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'paddleReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'env'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && v[?'name'].orValue(dyn(null)) == 'NVIDIA_VISIBLE_DEVICES' && (v[?'valueFrom'].orValue(dyn(null)) != null || v[?'value'].orValue(dyn(null)) != null && ['', 'void', 'none'].all(hides, v[?'value'].orValue(dyn(null)) != hides)))))))))))) ||
          (['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k].hasValue()) ||
          request.operation == 'UPDATE' && oldObject.metadata.?annotations[?'gangline.dev/owner'].hasValue()) &&
          !((request.operation == 'UPDATE' && ['gangline.dev/owner', 'gangline.dev/owner-groups'].all(k, object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k])) && ([dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'paddleReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))))))
      - name: created-or-changed
        expression: >-
          request.operation == 'CREATE' ||
          ['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k]) ||
          [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'paddleReplicaSpecs'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1])
  - name: jaxjobs.kubeflow.org.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /workloads, port: 443}
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: [jaxjobs]}
    matchConditions:
      - name: for-gangline-or-gpus
        expression: >-
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'jaxReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0'))))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'jaxReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'env'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && v[?'name'].orValue(dyn(null)) == 'NVIDIA_VISIBLE_DEVICES' && (v[?'valueFrom'].orValue(dyn(null)) != null || v[?'value'].orValue(dyn(null)) != null && ['', 'void', 'none'].all(hides, v[?'value'].orValue(dyn(null)) != hides)))))))))))) ||
          (['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k].hasValue()) ||
          request.operation == 'UPDATE' && oldObject.metadata.?annotations[?'gangline.dev/owner'].hasValue()) &&
          !((request.operation == 'UPDATE' && ['gangline.dev/owner', 'gangline.dev/owner-groups'].all(k, object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k])) && ([dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'jaxReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))))))
      - name: created-or-changed
        expression: >-
          request.operation == 'CREATE' ||
          ['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k]) ||
          [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'jaxReplicaSpecs'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1])
  - name: xgboostjobs.kubeflow.org.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /workloads, port: 443}
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: [xgboostjobs]}
    matchConditions:
      - name: for-gangline-or-gpus
        expression: >-
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'xgbReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0'))))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'xgbReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'env'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && v[?'name'].orValue(dyn(null)) == 'NVIDIA_VISIBLE_DEVICES' && (v[?'valueFrom'].orValue(dyn(null)) != null || v[?'value'].orValue(dyn(null)) != null && ['', 'void', 'none'].all(hides, v[?'value'].orValue(dyn(null)) != hides)))))))))))) ||
          (['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k].hasValue()) ||
          request.operation == 'UPDATE' && oldObject.metadata.?annotations[?'gangline.dev/owner'].hasValue()) &&
          !((request.operation == 'UPDATE' && ['gangline.dev/owner', 'gangline.dev/owner-groups'].all(k, object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k])) && ([dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'xgbReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))))))
      - name: created-or-changed
        expression: >-
          request.operation == 'CREATE' ||
          ['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k]) ||
          [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'xgbReplicaSpecs'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1])
  - name: mpijobs.kubeflow.org.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /workloads, port: 443}
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: [mpijobs]}
    matchConditions:
      - name: for-gangline-or-gpus
        expression: >-
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'mpiReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0'))))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'mpiReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'env'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && v[?'name'].orValue(dyn(null)) == 'NVIDIA_VISIBLE_DEVICES' && (v[?'valueFrom'].orValue(dyn(null)) != null || v[?'value'].orValue(dyn(null)) != null && ['', 'void', 'none'].all(hides, v[?'value'].orValue(dyn(null)) != hides)))))))))))) ||
          (['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k].hasValue()) ||
          request.operation == 'UPDATE' && oldObject.metadata.?annotations[?'gangline.dev/owner'].hasValue()) &&
          !((request.operation == 'UPDATE' && ['gangline.dev/owner', 'gangline.dev/owner-groups'].all(k, object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k])) && ([dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'mpiReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))))))
      - name: created-or-changed
        expression: >-
          request.operation == 'CREATE' ||
          ['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k]) ||
          [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'mpiReplicaSpecs'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1])
  - name: rayclusters.ray.io.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /workloads, port: 443}
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: ["ray.io"], apiVersions: ["*"], resources: [rayclusters]}
    matchConditions:
      - name: for-gangline-or-gpus
        expression: >-
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'headGroupSpec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0')))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'headGroupSpec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'env'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && v[?'name'].orValue(dyn(null)) == 'NVIDIA_VISIBLE_DEVICES' && (v[?'valueFrom'].orValue(dyn(null)) != null || v[?'value'].orValue(dyn(null)) != null && ['', 'void', 'none'].all(hides, v[?'value'].orValue(dyn(null)) != hides))))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'workerGroupSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0'))))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'workerGroupSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'env'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && v[?'name'].orValue(dyn(null)) == 'NVIDIA_VISIBLE_DEVICES' && (v[?'valueFrom'].orValue(dyn(null)) != null || v[?'value'].orValue(dyn(null)) != null && ['', 'void', 'none'].all(hides, v[?'value'].orValue(dyn(null)) != hides)))))))))))) ||
          (['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k].hasValue()) ||
          request.operation == 'UPDATE' && oldObject.metadata.?annotations[?'gangline.dev/owner'].hasValue()) &&
          !((request.operation == 'UPDATE' && ['gangline.dev/owner', 'gangline.dev/owner-groups'].all(k, object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k])) && ([dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'headGroupSpec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'workerGroupSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))))))
      - name: created-or-changed
        expression: >-
          request.operation == 'CREATE' ||
          ['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k]) ||
          [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'headGroupSpec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'template'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1]) || [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'workerGroupSpecs'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1])
  - name: rayjobs.ray.io.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /workloads, port: 443}
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: ["ray.io"], apiVersions: ["*"], resources: [rayjobs]}
    matchConditions:
      - name: for-gangline-or-gpus
        expression: >-
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'rayClusterSpec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'headGroupSpec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0'))))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'rayClusterSpec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'headGroupSpec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'env'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && v[?'name'].orValue(dyn(null)) == 'NVIDIA_VISIBLE_DEVICES' && (v[?'valueFrom'].orValue(dyn(null)) != null || v[?'value'].orValue(dyn(null)) != null && ['', 'void', 'none'].all(hides, v[?'value'].orValue(dyn(null)) != hides)))))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'rayClusterSpec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'workerGroupSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0')))))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'rayClusterSpec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'workerGroupSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'env'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && v[?'name'].orValue(dyn(null)) == 'NVIDIA_VISIBLE_DEVICES' && (v[?'valueFrom'].orValue(dyn(null)) != null || v[?'value'].orValue(dyn(null)) != null && ['', 'void', 'none'].all(hides, v[?'value'].orValue(dyn(null)) != hides))))))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'submitterPodTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0'))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'submitterPodTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'env'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && v[?'name'].orValue(dyn(null)) == 'NVIDIA_VISIBLE_DEVICES' && (v[?'valueFrom'].orValue(dyn(null)) != null || v[?'value'].orValue(dyn(null)) != null && ['', 'void', 'none'].all(hides, v[?'value'].orValue(dyn(null)) != hides)))))))))) ||
          (['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k].hasValue()) ||
          request.operation == 'UPDATE' && oldObject.metadata.?annotations[?'gangline.dev/owner'].hasValue()) &&
          !((request.operation == 'UPDATE' && ['gangline.dev/owner', 'gangline.dev/owner-groups'].all(k, object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k])) && ([dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'rayClusterSpec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'headGroupSpec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true)))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'rayClusterSpec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'workerGroupSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'submitterPodTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))))
      - name: created-or-changed
        expression: >-
          request.operation == 'CREATE' ||
          ['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k]) ||
          [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'rayClusterSpec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'headGroupSpec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'template'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1]) || [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'rayClusterSpec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'workerGroupSpecs'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1]) || [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'submitterPodTemplate'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1])
  - name: rayservices.ray.io.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /workloads, port: 443}
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: ["ray.io"], apiVersions: ["*"], resources: [rayservices]}
    matchConditions:
      - name: for-gangline-or-gpus
        expression: >-
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'rayClusterConfig'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'headGroupSpec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0'))))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'rayClusterConfig'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'headGroupSpec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'env'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && v[?'name'].orValue(dyn(null)) == 'NVIDIA_VISIBLE_DEVICES' && (v[?'valueFrom'].orValue(dyn(null)) != null || v[?'value'].orValue(dyn(null)) != null && ['', 'void', 'none'].all(hides, v[?'value'].orValue(dyn(null)) != hides)))))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'rayClusterConfig'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'workerGroupSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0')))))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'rayClusterConfig'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'workerGroupSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'env'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && v[?'name'].orValue(dyn(null)) == 'NVIDIA_VISIBLE_DEVICES' && (v[?'valueFrom'].orValue(dyn(null)) != null || v[?'value'].orValue(dyn(null)) != null && ['', 'void', 'none'].all(hides, v[?'value'].orValue(dyn(null)) != hides))))))))))))) ||
          (['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k].hasValue()) ||
          request.operation == 'UPDATE' && oldObject.metadata.?annotations[?'gangline.dev/owner'].hasValue()) &&
          !((request.operation == 'UPDATE' && ['gangline.dev/owner', 'gangline.dev/owner-groups'].all(k, object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k])) && ([dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'rayClusterConfig'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'headGroupSpec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true)))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'rayClusterConfig'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'workerGroupSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true)))))))))))
      - name: created-or-changed
        expression: >-
          request.operation == 'CREATE' ||
          ['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k]) ||
          [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'rayClusterConfig'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'headGroupSpec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'template'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1]) || [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'rayClusterConfig'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'workerGroupSpecs'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1])
  - name: leaderworkersets.leaderworkerset.x-k8s.io.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /workloads, port: 443}
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: ["leaderworkerset.x-k8s.io"], apiVersions: ["*"], resources: [leaderworkersets]}
    matchConditions:
      - name: for-gangline-or-gpus
        expression: >-
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'leaderWorkerTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'leaderTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0')))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'leaderWorkerTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'leaderTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'env'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && v[?'name'].orValue(dyn(null)) == 'NVIDIA_VISIBLE_DEVICES' && (v[?'valueFrom'].orValue(dyn(null)) != null || v[?'value'].orValue(dyn(null)) != null && ['', 'void', 'none'].all(hides, v[?'value'].orValue(dyn(null)) != hides))))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'leaderWorkerTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'workerTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'schedulerName'].orValue(dyn(null))].exists(v, v == 'gangline') || type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'resources'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'limits'].orValue(dyn(null))].exists(v, type(v) == map && v.exists(key, v, (key in ['nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0')))))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'leaderWorkerTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'workerTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'containers'].orValue(dyn(null)), v[?'initContainers'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'env'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && v[?'name'].orValue(dyn(null)) == 'NVIDIA_VISIBLE_DEVICES' && (v[?'valueFrom'].orValue(dyn(null)) != null || v[?'value'].orValue(dyn(null)) != null && ['', 'void', 'none'].all(hides, v[?'value'].orValue(dyn(null)) != hides))))))))))) ||
          (['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k].hasValue()) ||
          request.operation == 'UPDATE' && oldObject.metadata.?annotations[?'gangline.dev/owner'].hasValue()) &&
          !((request.operation == 'UPDATE' && ['gangline.dev/owner', 'gangline.dev/owner-groups'].all(k, object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k])) && ([dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'leaderWorkerTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'leaderTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))) || [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'leaderWorkerTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'workerTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true)))))))))
      - name: created-or-changed
        expression: >-
          request.operation == 'CREATE' ||
          ['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k]) ||
          [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'leaderWorkerTemplate'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'leaderTemplate'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1]) || [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'leaderWorkerTemplate'].orValue(dyn(null))).map(v, type(v) == list ? v : v[?'workerTemplate'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1])
  # These reach work that uses neither Gangline nor GPUs, so they must never stand in its way.
  # A claim may be for a network card, so these two let everything in while they have no answer.
  - name: claimants.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /workloads, port: 443}
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 5
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
      - {operations: [CREATE, UPDATE], apiGroups: ["batch"], apiVersions: ["*"], resources: [jobs]}
      - {operations: [CREATE, UPDATE], apiGroups: ["batch"], apiVersions: ["*"], resources: [cronjobs]}
      - {operations: [CREATE, UPDATE], apiGroups: ["apps"], apiVersions: ["*"], resources: [deployments]}
      - {operations: [CREATE, UPDATE], apiGroups: ["apps"], apiVersions: ["*"], resources: [replicasets]}
      - {operations: [CREATE, UPDATE], apiGroups: ["apps"], apiVersions: ["*"], resources: [statefulsets]}
      - {operations: [CREATE, UPDATE], apiGroups: ["apps"], apiVersions: ["*"], resources: [daemonsets]}
      - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: ["*"], resources: [replicationcontrollers]}
      - {operations: [CREATE, UPDATE], apiGroups: ["gangline.dev"], apiVersions: ["*"], resources: [trainingjobs]}
      - {operations: [CREATE, UPDATE], apiGroups: ["jobset.x-k8s.io"], apiVersions: ["*"], resources: [jobsets]}
      - {operations: [CREATE, UPDATE], apiGroups: ["trainer.kubeflow.org"], apiVersions: ["*"], resources: [trainjobs]}
      - {operations: [CREATE, UPDATE], apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: [pytorchjobs]}
      - {operations: [CREATE, UPDATE], apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: [tfjobs]}
      - {operations: [CREATE, UPDATE], apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: [paddlejobs]}
      - {operations: [CREATE, UPDATE], apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: [jaxjobs]}
      - {operations: [CREATE, UPDATE], apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: [xgboostjobs]}
      - {operations: [CREATE, UPDATE], apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: [mpijobs]}
      - {operations: [CREATE, UPDATE], apiGroups: ["ray.io"], apiVersions: ["*"], resources: [rayclusters]}
      - {operations: [CREATE, UPDATE], apiGroups: ["ray.io"], apiVersions: ["*"], resources: [rayjobs]}
      - {operations: [CREATE, UPDATE], apiGroups: ["ray.io"], apiVersions: ["*"], resources: [rayservices]}
      - {operations: [CREATE, UPDATE], apiGroups: ["leaderworkerset.x-k8s.io"], apiVersions: ["*"], resources: [leaderworkersets]}
    matchConditions:
      - name: has-claims
        expression: >-
          request.resource.resource == 'pods' ? has(object.spec.resourceClaims) && object.spec.?schedulerName.orValue('') != 'gangline' &&
          request.userInfo.username != 'system:serviceaccount:gangline-system:gangline-scheduler' :
          (false ||
          request.resource.resource in ["rayclusters"] && [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'headGroupSpec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))) ||
          request.resource.resource in ["jaxjobs"] && [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'jaxReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true)))))))) ||
          request.resource.resource in ["cronjobs"] && [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'jobTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true)))))))) ||
          request.resource.resource in ["leaderworkersets"] && [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'leaderWorkerTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'leaderTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))) ||
          request.resource.resource in ["leaderworkersets"] && [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'leaderWorkerTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'workerTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))) ||
          request.resource.resource in ["mpijobs"] && [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'mpiReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true)))))))) ||
          request.resource.resource in ["paddlejobs"] && [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'paddleReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true)))))))) ||
          request.resource.resource in ["trainingjobs"] && [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'parameterServer'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))) ||
          request.resource.resource in ["pytorchjobs"] && [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'pytorchReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true)))))))) ||
          request.resource.resource in ["rayservices"] && [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'rayClusterConfig'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'headGroupSpec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true)))))))) ||
          request.resource.resource in ["rayservices"] && [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'rayClusterConfig'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'workerGroupSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))))) ||
          request.resource.resource in ["rayjobs"] && [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'rayClusterSpec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'headGroupSpec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true)))))))) ||
          request.resource.resource in ["rayjobs"] && [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'rayClusterSpec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'workerGroupSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))))) ||
          request.resource.resource in ["jobsets"] && [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'replicatedJobs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true)))))))))) ||
          request.resource.resource in ["rayjobs"] && [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'submitterPodTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true)))))) ||
          request.resource.resource in ["jobs","deployments","replicasets","statefulsets","daemonsets","replicationcontrollers"] && [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true)))))) ||
          request.resource.resource in ["tfjobs"] && [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'tfReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true)))))))) ||
          request.resource.resource in ["trainingjobs"] && [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'trainer'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))) ||
          request.resource.resource in ["rayclusters"] && [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'workerGroupSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true)))))))) ||
          request.resource.resource in ["xgboostjobs"] && [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'xgbReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'resourceClaims'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, true))))))))) &&
          (request.operation == 'CREATE' || [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1]))
  - name: resourceclaims.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /claims, port: 443}
    failurePolicy: Ignore
    timeoutSeconds: 5
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [resourceclaims]}
    matchConditions:
      # Kubernetes takes a claim that a pod owns, and that has this annotation, for the one from the pod's template.
      - name: named-or-given-to-a-pod
        expression: >-
          request.operation == 'CREATE' ? request.?name.orValue('') != '' || object.metadata.?annotations[?'resource.kubernetes.io/pod-claim-name'].hasValue() :
          object.metadata.?ownerReferences != oldObject.metadata.?ownerReferences ||
          object.metadata.?annotations[?'resource.kubernetes.io/pod-claim-name'] != oldObject.metadata.?annotations[?'resource.kubernetes.io/pod-claim-name']
  - name: others.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /others, port: 443}
    failurePolicy: Ignore
    timeoutSeconds: 5
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
      - {operations: [CREATE, UPDATE], apiGroups: ["batch"], apiVersions: ["*"], resources: [jobs, jobs/scale]}
      - {operations: [CREATE, UPDATE], apiGroups: ["batch"], apiVersions: ["*"], resources: [cronjobs, cronjobs/scale]}
      - {operations: [CREATE, UPDATE], apiGroups: ["apps"], apiVersions: ["*"], resources: [deployments, deployments/scale]}
      - {operations: [CREATE, UPDATE], apiGroups: ["apps"], apiVersions: ["*"], resources: [replicasets, replicasets/scale]}
      - {operations: [CREATE, UPDATE], apiGroups: ["apps"], apiVersions: ["*"], resources: [statefulsets, statefulsets/scale]}
      - {operations: [CREATE, UPDATE], apiGroups: ["apps"], apiVersions: ["*"], resources: [daemonsets, daemonsets/scale]}
      - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: ["*"], resources: [replicationcontrollers, replicationcontrollers/scale]}
      - {operations: [CREATE, UPDATE], apiGroups: ["gangline.dev"], apiVersions: ["*"], resources: [trainingjobs, trainingjobs/scale]}
      - {operations: [CREATE, UPDATE], apiGroups: ["jobset.x-k8s.io"], apiVersions: ["*"], resources: [jobsets, jobsets/scale]}
      - {operations: [CREATE, UPDATE], apiGroups: ["trainer.kubeflow.org"], apiVersions: ["*"], resources: [trainjobs, trainjobs/scale]}
      - {operations: [CREATE, UPDATE], apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: [pytorchjobs, pytorchjobs/scale]}
      - {operations: [CREATE, UPDATE], apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: [tfjobs, tfjobs/scale]}
      - {operations: [CREATE, UPDATE], apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: [paddlejobs, paddlejobs/scale]}
      - {operations: [CREATE, UPDATE], apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: [jaxjobs, jaxjobs/scale]}
      - {operations: [CREATE, UPDATE], apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: [xgboostjobs, xgboostjobs/scale]}
      - {operations: [CREATE, UPDATE], apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: [mpijobs, mpijobs/scale]}
      - {operations: [CREATE, UPDATE], apiGroups: ["ray.io"], apiVersions: ["*"], resources: [rayclusters, rayclusters/scale]}
      - {operations: [CREATE, UPDATE], apiGroups: ["ray.io"], apiVersions: ["*"], resources: [rayjobs, rayjobs/scale]}
      - {operations: [CREATE, UPDATE], apiGroups: ["ray.io"], apiVersions: ["*"], resources: [rayservices, rayservices/scale]}
      - {operations: [CREATE, UPDATE], apiGroups: ["leaderworkerset.x-k8s.io"], apiVersions: ["*"], resources: [leaderworkersets, leaderworkersets/scale]}
    matchConditions:
      # The API server evaluates every condition, so one expression spares controllers' pods the rest.
      - name: a-user-scales-or-names-a-class
        expression: >-
          !request.userInfo.username.startsWith('system:serviceaccount:kube-system:') &&
          !request.userInfo.username.startsWith('system:kube-controller-manager') &&
          !request.userInfo.username.startsWith('system:node:') &&
          !request.userInfo.username.startsWith('system:serviceaccount:gangline-system:') &&
          (request.?subResource.orValue('') == 'scale' ||
          request.operation == 'UPDATE' && ['gangline.dev/owner', 'gangline.dev/owner-groups'].exists(k, object.metadata.?annotations[?k].hasValue()) && [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1]) ||
          request.resource.resource in ["pods"] &&
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'priorityClassName'].orValue(dyn(null))].exists(v, v != null && v != ''))) ||
          request.resource.resource in ["rayclusters"] &&
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'headGroupSpec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'priorityClassName'].orValue(dyn(null))].exists(v, v != null && v != '')))))) ||
          request.resource.resource in ["jaxjobs"] &&
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'jaxReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'priorityClassName'].orValue(dyn(null))].exists(v, v != null && v != ''))))))) ||
          request.resource.resource in ["cronjobs"] &&
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'jobTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'priorityClassName'].orValue(dyn(null))].exists(v, v != null && v != ''))))))) ||
          request.resource.resource in ["leaderworkersets"] &&
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'leaderWorkerTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'leaderTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'priorityClassName'].orValue(dyn(null))].exists(v, v != null && v != '')))))) ||
          request.resource.resource in ["leaderworkersets"] &&
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'leaderWorkerTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'workerTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'priorityClassName'].orValue(dyn(null))].exists(v, v != null && v != '')))))) ||
          request.resource.resource in ["mpijobs"] &&
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'mpiReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'priorityClassName'].orValue(dyn(null))].exists(v, v != null && v != ''))))))) ||
          request.resource.resource in ["paddlejobs"] &&
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'paddleReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'priorityClassName'].orValue(dyn(null))].exists(v, v != null && v != ''))))))) ||
          request.resource.resource in ["trainingjobs"] &&
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'parameterServer'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'priorityClassName'].orValue(dyn(null))].exists(v, v != null && v != '')))))) ||
          request.resource.resource in ["pytorchjobs"] &&
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'pytorchReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'priorityClassName'].orValue(dyn(null))].exists(v, v != null && v != ''))))))) ||
          request.resource.resource in ["rayservices"] &&
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'rayClusterConfig'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'headGroupSpec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'priorityClassName'].orValue(dyn(null))].exists(v, v != null && v != ''))))))) ||
          request.resource.resource in ["rayservices"] &&
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'rayClusterConfig'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'workerGroupSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'priorityClassName'].orValue(dyn(null))].exists(v, v != null && v != '')))))))) ||
          request.resource.resource in ["rayjobs"] &&
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'rayClusterSpec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'headGroupSpec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'priorityClassName'].orValue(dyn(null))].exists(v, v != null && v != ''))))))) ||
          request.resource.resource in ["rayjobs"] &&
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'rayClusterSpec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'workerGroupSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'priorityClassName'].orValue(dyn(null))].exists(v, v != null && v != '')))))))) ||
          request.resource.resource in ["jobsets"] &&
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'replicatedJobs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'priorityClassName'].orValue(dyn(null))].exists(v, v != null && v != ''))))))))) ||
          request.resource.resource in ["rayjobs"] &&
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'submitterPodTemplate'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'priorityClassName'].orValue(dyn(null))].exists(v, v != null && v != ''))))) ||
          request.resource.resource in ["jobs","deployments","replicasets","statefulsets","daemonsets","replicationcontrollers"] &&
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'priorityClassName'].orValue(dyn(null))].exists(v, v != null && v != ''))))) ||
          request.resource.resource in ["tfjobs"] &&
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'tfReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'priorityClassName'].orValue(dyn(null))].exists(v, v != null && v != ''))))))) ||
          request.resource.resource in ["trainingjobs"] &&
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'trainer'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'priorityClassName'].orValue(dyn(null))].exists(v, v != null && v != '')))))) ||
          request.resource.resource in ["rayclusters"] &&
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'workerGroupSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'priorityClassName'].orValue(dyn(null))].exists(v, v != null && v != ''))))))) ||
          request.resource.resource in ["xgboostjobs"] &&
          [dyn(object)].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'xgbReplicaSpecs'].orValue(dyn(null))].exists(v, (type(v) == list || type(v) == map) && v.exists(key, v, type(v) != list && [v[?'template'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'spec'].orValue(dyn(null))].exists(v, type(v) != list && [v[?'priorityClassName'].orValue(dyn(null))].exists(v, v != null && v != ''))))))))
  # A PodGroup may be another scheduler's, so this must never stand in its way either.
  - name: podgroups.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /podgroups, port: 443}
    failurePolicy: Ignore
    timeoutSeconds: 5
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [scheduling.x-k8s.io, scheduling.k8s.io], apiVersions: ["*"], resources: [podgroups]}
    matchConditions:
      - name: created-or-changed
        expression: >-
          request.operation == 'CREATE' || [[dyn(object), dyn(oldObject)].map(v, type(v) == list ? v : v[?'spec'].orValue(dyn(null)))].exists(pair, pair[0] != pair[1])
  # It fails open, so that quotas can be edited while the controller is down.
  - name: userquotas.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /userquotas, port: 443}
    failurePolicy: Ignore
    timeoutSeconds: 5
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [gangline.dev], apiVersions: [v1alpha1], resources: [userquotas]}
  # So does this. Of two bookings that overlap, the scheduler lets the older hold.
  - name: gpureservations.gangline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller fills in caBundle.
    clientConfig:
      service: {namespace: "gangline-system", name: gangline-controller, path: /gpureservations, port: 443}
    failurePolicy: Ignore
    timeoutSeconds: 10
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [gangline.dev], apiVersions: [v1alpha1], resources: [gpureservations]}

---
# Source: gangline/templates/agent-rbac.yaml
# A role cannot say "its own node" or "these two annotations", so this policy does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gangline-agent
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: agent
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status], operations: [UPDATE]}
      - {apiGroups: [gangline.dev], apiVersions: ["*"], resources: [gputopologies, gpuusages], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: agent
      expression: request.userInfo.username == 'system:serviceaccount:gangline-system:gangline-agent'
  variables:
    - name: pod
      expression: request.resource.resource == 'pods'
    # The token that a kubelet mounts in a pod names the pod's node. Any other token may change nothing.
    - name: nodes
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
    - name: own
      expression: "['gangline.dev/gpus', 'gangline.dev/placement']"
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
  validations:
    - expression: >-
        variables.nodes.exists(n, n == (variables.pod ? object.spec.?nodeName.orValue('') : object.metadata.name))
      message: An agent may change only what belongs to its own node.
    - expression: >-
        !variables.pod || (object.spec == oldObject.spec &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        variables.before.all(k, k in variables.own || k in variables.after) &&
        variables.after.all(k, k in variables.own || variables.before[?k] == variables.after[?k]))
      message: An agent may change only a pod's gangline.dev/gpus and gangline.dev/placement annotations.
---
# Source: gangline/templates/agent-rbac.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gangline-agent-evictions
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: agent
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/status], operations: [UPDATE]}
  matchConditions:
    - name: agent
      expression: request.userInfo.username == 'system:serviceaccount:gangline-system:gangline-agent'
  validations:
    - expression: >-
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]).exists(n, n == oldObject.spec.?nodeName.orValue('')) &&
        (oldObject.spec.containers + oldObject.spec.?initContainers.orValue([])).exists(c, c.?resources.?limits[?'gangline.dev/gpu-memory-gib'].hasValue())
      message: An agent may delete only pods that have a share of a GPU on its own node, and change the status of no others.
---
# Source: gangline/templates/controller-policy.yaml
# Guards Gangline's annotations on every path that the webhook does not watch. The API server
# enforces it by itself, so an outage of the controller blocks no kubelet and no finalizer.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gangline-annotations
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods, pods/binding, bindings]}
      - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status, pods/resize, pods/ephemeralcontainers]}
      - {operations: [UPDATE], apiGroups: ["batch"], apiVersions: ["*"], resources: [jobs/status]}
      - {operations: [UPDATE], apiGroups: ["batch"], apiVersions: ["*"], resources: [cronjobs/status]}
      - {operations: [UPDATE], apiGroups: ["apps"], apiVersions: ["*"], resources: [deployments/status]}
      - {operations: [UPDATE], apiGroups: ["apps"], apiVersions: ["*"], resources: [replicasets/status]}
      - {operations: [UPDATE], apiGroups: ["apps"], apiVersions: ["*"], resources: [statefulsets/status]}
      - {operations: [UPDATE], apiGroups: ["apps"], apiVersions: ["*"], resources: [daemonsets/status]}
      - {operations: [UPDATE], apiGroups: [""], apiVersions: ["*"], resources: [replicationcontrollers/status]}
      - {operations: [UPDATE], apiGroups: ["gangline.dev"], apiVersions: ["*"], resources: [trainingjobs/status]}
      - {operations: [UPDATE], apiGroups: ["jobset.x-k8s.io"], apiVersions: ["*"], resources: [jobsets/status]}
      - {operations: [UPDATE], apiGroups: ["trainer.kubeflow.org"], apiVersions: ["*"], resources: [trainjobs/status]}
      - {operations: [UPDATE], apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: [pytorchjobs/status]}
      - {operations: [UPDATE], apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: [tfjobs/status]}
      - {operations: [UPDATE], apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: [paddlejobs/status]}
      - {operations: [UPDATE], apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: [jaxjobs/status]}
      - {operations: [UPDATE], apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: [xgboostjobs/status]}
      - {operations: [UPDATE], apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: [mpijobs/status]}
      - {operations: [UPDATE], apiGroups: ["ray.io"], apiVersions: ["*"], resources: [rayclusters/status]}
      - {operations: [UPDATE], apiGroups: ["ray.io"], apiVersions: ["*"], resources: [rayjobs/status]}
      - {operations: [UPDATE], apiGroups: ["ray.io"], apiVersions: ["*"], resources: [rayservices/status]}
      - {operations: [UPDATE], apiGroups: ["leaderworkerset.x-k8s.io"], apiVersions: ["*"], resources: [leaderworkersets/status]}
  # Every bind and every status of a pod comes by here. This one expression spares nearly all of them the rest.
  # The webhook has stripped the annotations from a new pod that it cares about, and on any other they mean
  # nothing. Where it does not look, a stamp could only be the submitter's own claim.
  matchConditions:
    - name: may-set-an-annotation
      expression: >-
        request.operation == 'UPDATE' ? object.metadata.?annotations != oldObject.metadata.?annotations :
        request.kind.kind == 'Pod' ?
        request.namespace in ["kube-system","gangline-system","gpu-operator","nvidia-gpu-operator"] :
        has(object.metadata.annotations) && (!(request.userInfo.username in ['system:serviceaccount:gangline-system:gangline-scheduler', 'system:serviceaccount:gangline-system:gangline-agent']) || 'gangline.dev/owner' in object.metadata.annotations || 'gangline.dev/owner-groups' in object.metadata.annotations || false)
  variables:
    - name: changed
      expression: >-
        (['gangline.dev/owner', 'gangline.dev/owner-groups'] + ['gangline.dev/gpus', 'gangline.dev/placement', 'gangline.dev/terms']).filter(k,
        request.operation == 'CREATE' ? object.metadata.?annotations[?k].hasValue() :
        object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k])
  validations:
    - expression: >-
        !variables.changed.exists(k, k in ['gangline.dev/owner', 'gangline.dev/owner-groups'])
      reason: Forbidden
      message: gangline.dev/owner and gangline.dev/owner-groups are set by Gangline alone. Leave them out, or as they are.
    - expression: >-
        !variables.changed.exists(k, k in ['gangline.dev/gpus', 'gangline.dev/placement', 'gangline.dev/terms']) ||
        request.userInfo.username in ['system:serviceaccount:gangline-system:gangline-scheduler', 'system:serviceaccount:gangline-system:gangline-agent']
      reason: Forbidden
      message: gangline.dev/gpus, gangline.dev/placement and gangline.dev/terms are set by Gangline alone. Leave them out, or as they are.
---
# Source: gangline/templates/limits.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gangline-gate
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status]}
  # Every status of a pod comes by here. This one expression spares nearly all of them the three below.
  matchConditions:
    - name: gated-rerouted-or-by-the-scheduler
      expression: >-
        has(oldObject.spec.schedulingGates) ||
        object.metadata.?annotations[?'gangline.dev/routed'] != oldObject.metadata.?annotations[?'gangline.dev/routed'] ||
        request.?subResource.orValue('') == '' && request.userInfo.username == 'system:serviceaccount:gangline-system:gangline-scheduler'
  variables:
    - name: byScheduler
      expression: request.userInfo.username == 'system:serviceaccount:gangline-system:gangline-scheduler'
  validations:
    - expression: >-
        !oldObject.spec.?schedulingGates.orValue([]).exists(g, g.name == 'gangline.dev/quota') ||
        object.spec.?schedulingGates.orValue([]).exists(g, g.name == 'gangline.dev/quota') ||
        variables.byScheduler || authorizer.group('gangline.dev').resource('userquotas').check('update').allowed()
      reason: Forbidden
      message: The scheduling gate gangline.dev/quota is removed by Gangline once the pod fits its owner's quota, or by someone who may edit quotas.
    - expression: >-
        object.metadata.?annotations[?'gangline.dev/routed'] == oldObject.metadata.?annotations[?'gangline.dev/routed']
      reason: Forbidden
      message: gangline.dev/routed cannot be changed once the pod exists. Leave it as it is.
    - expression: >-
        !variables.byScheduler || request.?subResource.orValue('') != '' ||
        object.spec.containers == oldObject.spec.containers && object.spec.?initContainers == oldObject.spec.?initContainers
      reason: Forbidden
      message: Gangline's scheduler changes no container.
---
# Source: gangline/templates/record-rbac.yaml
# A new leader takes a gang's age and its kept places from its record. This policy keeps those who
# have a wildcard role in a namespace from writing their own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gangline-records
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [gangline.dev], apiVersions: ["*"], resources: [gangs], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: not-the-scheduler
      expression: request.userInfo.username != 'system:serviceaccount:gangline-system:gangline-scheduler'
  validations:
    - expression: request.operation == 'UPDATE' && object.?status == oldObject.?status
      reason: Forbidden
      message: A Gang is a record that Gangline's scheduler alone writes. You may label, annotate or delete it.
---
# Source: gangline/templates/unmade-pods-rbac.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gangline-dry-runs
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
  matchConditions:
    - name: the-scheduler
      expression: request.userInfo.username == 'system:serviceaccount:gangline-system:gangline-scheduler'
  validations:
    - expression: request.dryRun
      reason: Forbidden
      message: Gangline's scheduler may create a pod only as a dry run.
---
# Source: gangline/templates/agent-rbac.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gangline-agent
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: agent
spec:
  policyName: gangline-agent
  validationActions: [Deny]
---
# Source: gangline/templates/agent-rbac.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gangline-agent-evictions
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: agent
spec:
  policyName: gangline-agent-evictions
  validationActions: [Deny]

---
# Source: gangline/templates/controller-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gangline-annotations
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: controller
spec:
  policyName: gangline-annotations
  validationActions: [Deny]

---
# Source: gangline/templates/limits.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gangline-gate
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
spec:
  policyName: gangline-gate
  validationActions: [Deny]
---
# Source: gangline/templates/record-rbac.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gangline-records
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
spec:
  policyName: gangline-records
  validationActions: [Deny]

---
# Source: gangline/templates/unmade-pods-rbac.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gangline-dry-runs
  labels:
    app.kubernetes.io/name: gangline
    app.kubernetes.io/component: scheduler
spec:
  policyName: gangline-dry-runs
  validationActions: [Deny]
