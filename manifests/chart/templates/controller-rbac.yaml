{{- if .Values.controller.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gangline-controller
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gangline.labels" "controller" | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-controller
  labels: {{- include "gangline.labels" "controller" | nindent 4 }}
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
  {{- range include "gangline.workloads" . | fromJsonArray }}
  - {apiGroups: [{{ quote .group }}], resources: [{{ .resource }}], verbs: [get]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangline-controller
  labels: {{- include "gangline.labels" "controller" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gangline-controller}
subjects:
  - {kind: ServiceAccount, name: gangline-controller, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gangline-controller
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gangline.labels" "controller" | nindent 4 }}
rules:
  # RBAC cannot limit create by name.
  - {apiGroups: [""], resources: [secrets, configmaps, events], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [gangline-namespace-names], verbs: [get, update]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [gangline-controller], verbs: [list, watch, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [gangline-controller], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gangline-controller
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gangline.labels" "controller" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gangline-controller}
subjects:
  - {kind: ServiceAccount, name: gangline-controller, namespace: {{ .Release.Namespace | quote }}}
---
{{- end }}
# What kubectl gangline reads.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-quota-reader
  labels: {{- include "gangline.labels" "controller" | nindent 4 }}
rules:
  - {apiGroups: [gangline.dev], resources: [userquotas, userusages, gpuusages, gangqueues, gputopologies, gpureservations], verbs: [get, list, watch]}
{{- with .Values.controller.quotaReaders }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangline-quota-reader
  labels: {{- include "gangline.labels" "controller" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gangline-quota-reader}
subjects:
  {{- range . }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote . }}}
  {{- end }}
{{- end }}
