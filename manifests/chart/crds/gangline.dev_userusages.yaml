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
                  lies in.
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
