# Bind this to whoever scrapes Gangline. The metrics name users and pods of every namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-metrics-reader
  labels: {{- include "gangline.labels" "monitoring" | nindent 4 }}
rules:
  - {nonResourceURLs: [/metrics], verbs: [get]}
---
# Lets each component ask the API server who a scraper is, and whether it may read.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangline-as-auth-delegator
  labels: {{- include "gangline.labels" "monitoring" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects:
  - {kind: ServiceAccount, name: gangline-scheduler, namespace: {{ .Release.Namespace | quote }}}
  - {kind: ServiceAccount, name: gangline-agent, namespace: {{ .Release.Namespace | quote }}}
  {{- if .Values.controller.enabled }}
  - {kind: ServiceAccount, name: gangline-controller, namespace: {{ .Release.Namespace | quote }}}
  {{- end }}
