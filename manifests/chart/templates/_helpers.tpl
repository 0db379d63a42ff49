{{/* The labels of a component, given its name. They are also its selector. */}}
{{- define "gangline.labels" -}}
app.kubernetes.io/name: gangline
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "gangline.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* The security context of a container that needs nothing from its host. It names no user: the image has
one, and OpenShift refuses any but its own choice. */}}
{{- define "gangline.unprivileged" -}}
securityContext:
  runAsNonRoot: true
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* What every pod needs to pull the image. */}}
{{- define "gangline.pullSecrets" -}}
imagePullSecrets:
{{- range .Values.image.pullSecrets }}
  - name: {{ quote . }}
{{- else }} []
{{- end }}
{{- end }}

{{/* Where a Deployment's pods run, given its component's name and values. */}}
{{- define "gangline.placement" -}}
priorityClassName: {{ quote .values.priorityClassName }}
nodeSelector: {{- toYaml .values.nodeSelector | nindent 2 }}
tolerations: {{- toYaml .values.tolerations | nindent 2 }}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "gangline.labels" .name | nindent 8 }}
{{- end }}

{{/* The disruption budget of a Deployment, given the namespace and its component's name. */}}
{{- define "gangline.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gangline-{{ .name }}
  namespace: {{ .namespace }}
  labels: {{- include "gangline.labels" .name | nindent 4 }}
spec:
  maxUnavailable: 1
  # A replica that is broken must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "gangline.labels" .name | nindent 6 }}
{{- end }}
