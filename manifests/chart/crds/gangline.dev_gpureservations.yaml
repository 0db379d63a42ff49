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
