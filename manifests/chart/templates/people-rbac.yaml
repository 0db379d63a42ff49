# To tell who works in a namespace, whose limits then hold for its service accounts.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-people-reader
  labels: {{- include "gangline.labels" "scheduler" | nindent 4 }}
rules:
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings, roles, clusterroles], verbs: [list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangline-people-reader
  labels: {{- include "gangline.labels" "scheduler" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gangline-people-reader}
subjects:
  - {kind: ServiceAccount, name: gangline-scheduler, namespace: {{ .Release.Namespace | quote }}}
  {{- if .Values.controller.enabled }}
  - {kind: ServiceAccount, name: gangline-controller, namespace: {{ .Release.Namespace | quote }}}
  {{- end }}
