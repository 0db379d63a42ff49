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
