{{- $monitoring := .Values.monitoring }}
{{- $labels := merge (include "gangline.labels" "monitoring" | fromYaml) $monitoring.labels }}
{{- if $monitoring.podMonitor }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gangline-metrics-reader
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gangline.labels" "monitoring" | nindent 4 }}
automountServiceAccountToken: false
---
# A PodMonitor takes its token only from a Secret in its own namespace. Kubernetes fills this one in.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: gangline-metrics-reader
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gangline.labels" "monitoring" | nindent 4 }}
  annotations: {kubernetes.io/service-account.name: gangline-metrics-reader}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangline-metrics-reader
  labels: {{- include "gangline.labels" "monitoring" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gangline-metrics-reader}
subjects:
  - {kind: ServiceAccount, name: gangline-metrics-reader, namespace: {{ .Release.Namespace | quote }}}
{{- range $component := list "agent" "controller" "scheduler" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: gangline-{{ $component }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "gangline.labels" $component | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      scheme: https
      # Each process signs its own certificate.
      tlsConfig: {insecureSkipVerify: true}
      authorization:
        type: Bearer
        credentials: {name: gangline-metrics-reader, key: token}
      # The agent's series name the pod that holds a GPU, which must not be renamed for the agent's own.
      honorLabels: true
{{- end }}
{{- end }}
{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: gangline
  namespace: {{ .Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: gangline-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{- merge (dict "grafana_dashboard" "1") $labels | toYaml | nindent 4 }}
data:
  gangline.json: |
    {{- .Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
