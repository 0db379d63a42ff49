# Guards Gangline's annotations on every path that the webhook does not watch. The API server
# enforces it by itself, so an outage of the controller blocks no kubelet and no finalizer.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gangline-annotations
  labels: {{- include "gangline.labels" "controller" | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods, pods/binding, bindings]}
      - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status, pods/resize, pods/ephemeralcontainers]}
      {{- range include "gangline.workloads" . | fromJsonArray }}
      - {operations: [UPDATE], apiGroups: [{{ quote .group }}], apiVersions: ["*"], resources: [{{ .resource }}/status]}
      {{- end }}
  # Every bind and every status of a pod comes by here. This one expression spares nearly all of them the rest.
  # The webhook has stripped the annotations from a new pod that it cares about, and on any other they mean
  # nothing. Where it does not look, a stamp could only be the submitter's own claim.
  matchConditions:
    - name: may-set-an-annotation
      expression: >-
        request.operation == 'UPDATE' ? object.metadata.?annotations != oldObject.metadata.?annotations :
        request.kind.kind == 'Pod' ?
        {{ if .Values.controller.enabled }}request.namespace in {{ include "gangline.skippedNamespaces" . }}{{ else }}true{{ end }} :
        has(object.metadata.annotations) && (!({{ include "gangline.cel.placer" . }}) ||
        {{- range include "gangline.cel.stampKeys" . | fromYamlArray }} '{{ . }}' in object.metadata.annotations ||{{ end }} false)
  variables:
    - name: changed
      expression: >-
        ({{ include "gangline.cel.stampKeys" . }} + {{ include "gangline.cel.placementKeys" . }}).filter(k,
        request.operation == 'CREATE' ? object.metadata.?annotations[?k].hasValue() :
        object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k])
  validations:
    - expression: >-
        !variables.changed.exists(k, k in {{ include "gangline.cel.stampKeys" . }})
      reason: Forbidden
      message: gangline.dev/owner and gangline.dev/owner-groups are set by Gangline alone. Leave them out, or as they are.
    - expression: >-
        !variables.changed.exists(k, k in {{ include "gangline.cel.placementKeys" . }}) ||
        {{ include "gangline.cel.placer" . }}
      reason: Forbidden
      message: gangline.dev/gpus, gangline.dev/placement and gangline.dev/terms are set by Gangline alone. Leave them out, or as they are.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gangline-annotations
  labels: {{- include "gangline.labels" "controller" | nindent 4 }}
spec:
  policyName: gangline-annotations
  validationActions: [Deny]
