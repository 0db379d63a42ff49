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
