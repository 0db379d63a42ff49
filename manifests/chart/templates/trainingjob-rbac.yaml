{{- if .Values.controller.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-controller-trainingjobs
  labels: {{- include "gangline.labels" "controller" | nindent 4 }}
rules:
  - {apiGroups: [gangline.dev], resources: [trainingjobs], verbs: [get, list, watch, delete]}
  - {apiGroups: [gangline.dev], resources: [trainingjobs/status, trainingjobs/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [pods], verbs: [create, patch, delete]}
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch, create, delete]}
  # For each master's token. Every other verb can return a Secret's data, even delete.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  # For gangline.dev/cleanup-roles.
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [replicasets/scale, deployments/scale, statefulsets/scale], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangline-controller-trainingjobs
  labels: {{- include "gangline.labels" "controller" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gangline-controller-trainingjobs}
subjects:
  - {kind: ServiceAccount, name: gangline-controller, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gangline-controller-trainingjobs
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gangline.labels" "controller" | nindent 4 }}
rules:
  # The key from which the masters' tokens are made.
  - {apiGroups: [""], resources: [secrets], resourceNames: [gangline-master-key], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gangline-controller-trainingjobs
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gangline.labels" "controller" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gangline-controller-trainingjobs}
subjects:
  - {kind: ServiceAccount, name: gangline-controller, namespace: {{ .Release.Namespace | quote }}}
---
{{- end }}
# Whoever may make pods in a namespace may make TrainingJobs there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-trainingjob-editor
  labels:
    {{- include "gangline.labels" "controller" | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [gangline.dev], resources: [trainingjobs], verbs: [create, update, patch, delete, deletecollection]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-trainingjob-viewer
  labels:
    {{- include "gangline.labels" "controller" | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [gangline.dev], resources: [trainingjobs, trainingjobs/status], verbs: [get, list, watch]}
