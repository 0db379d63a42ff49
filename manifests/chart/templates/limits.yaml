# What it takes to hold every way to a GPU to the quota.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-scheduler-gates
  labels: {{- include "gangline.labels" "scheduler" | nindent 4 }}
rules:
  # To remove its scheduling gate, and to keep autoscalers off running pods. The policy gangline-gate lets it change no container.
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangline-scheduler-gates
  labels: {{- include "gangline.labels" "scheduler" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gangline-scheduler-gates}
subjects:
  - {kind: ServiceAccount, name: gangline-scheduler, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gangline-gate
  labels: {{- include "gangline.labels" "scheduler" | nindent 4 }}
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
        request.?subResource.orValue('') == '' && request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:gangline-scheduler'
  variables:
    - name: byScheduler
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:gangline-scheduler'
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gangline-gate
  labels: {{- include "gangline.labels" "scheduler" | nindent 4 }}
spec:
  policyName: gangline-gate
  validationActions: [Deny]
{{- if .Values.controller.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gangline-controller-resizes
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gangline.labels" "controller" | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [gangline-resizes], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gangline-controller-resizes
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gangline.labels" "controller" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gangline-controller-resizes}
subjects:
  - {kind: ServiceAccount, name: gangline-controller, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
