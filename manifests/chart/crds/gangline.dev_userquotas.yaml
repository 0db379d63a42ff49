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
