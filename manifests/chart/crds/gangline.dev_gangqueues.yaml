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
