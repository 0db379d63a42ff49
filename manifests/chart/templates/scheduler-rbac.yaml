apiVersion: v1
kind: ServiceAccount
metadata:
  name: gangline-scheduler
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gangline.labels" "scheduler" | nindent 4 }}
---
# What Gangline needs beyond the roles of any kube-scheduler.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-scheduler
  labels: {{- include "gangline.labels" "scheduler" | nindent 4 }}
rules:
  - apiGroups: [gangline.dev]
    resources: [gangqueues]
    verbs: [create, patch]
  - apiGroups: [gangline.dev]
    resources: [gangs]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [gangline.dev]
    resources: [gputopologies, userquotas, userusages]
    verbs: [list, watch]
  - apiGroups: [gangline.dev]
    resources: [gpureservations]
    verbs: [list, watch]
  - apiGroups: [gangline.dev]
    resources: [gpureservations/status]
    verbs: [update]
  # To find idle GPUs, once a quota sets reclaimIdleAfter.
  - apiGroups: [gangline.dev]
    resources: [gpuusages]
    verbs: [list, watch]
  # To record GPU-hours while the controller does not.
  - apiGroups: [gangline.dev]
    resources: [userusages]
    verbs: [create, update, delete]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  # To plan the claims of pods that are still to be made.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
{{- range list "gangline-scheduler" "system:kube-scheduler" "system:volume-scheduler" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ . | replace "system:" "gangline-as-" }}
  labels: {{- include "gangline.labels" "scheduler" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote . }}}
subjects:
  - {kind: ServiceAccount, name: gangline-scheduler, namespace: {{ $.Release.Namespace }}}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gangline-scheduler
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gangline.labels" "scheduler" | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [gangline-scheduler]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gangline-scheduler
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gangline.labels" "scheduler" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gangline-scheduler}
subjects:
  - {kind: ServiceAccount, name: gangline-scheduler, namespace: {{ .Release.Namespace }}}
---
# Lets the health and metrics port check its callers.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gangline-scheduler-authentication
  namespace: kube-system
  labels: {{- include "gangline.labels" "scheduler" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - {kind: ServiceAccount, name: gangline-scheduler, namespace: {{ .Release.Namespace }}}
