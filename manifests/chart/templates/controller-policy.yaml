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
  variables:
    - name: changed
      expression: >-
        ({{ include "gangline.cel.stampKeys" . }} + {{ include "gangline.cel.placementKeys" . }}).filter(k,
        request.operation == 'CREATE' ? object.metadata.?annotations[?k].hasValue() :
        object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k])
    - name: newPod
      expression: request.operation == 'CREATE' && request.kind.kind == 'Pod'
    # Where the webhook does not look, a stamp could only be the submitter's own claim.
    - name: seenByWebhook
      {{- if .Values.controller.enabled }}
      expression: >-
        variables.newPod && !(request.namespace in {{ include "gangline.skippedNamespaces" . }})
      {{- else }}
      expression: "false"
      {{- end }}
  validations:
    - expression: >-
        variables.seenByWebhook || !variables.changed.exists(k, k in {{ include "gangline.cel.stampKeys" . }})
      reason: Forbidden
      message: gangline.dev/owner and gangline.dev/owner-groups are set by Gangline alone. Leave them out, or as they are.
    # The webhook has stripped these from a new pod that it cares about, and on any other they mean nothing.
    - expression: >-
        variables.seenByWebhook || !variables.changed.exists(k, k in {{ include "gangline.cel.placementKeys" . }}) ||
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
