{{- if .Values.controller.enabled }}
# Lets the controller evict a limited owner's pod that an agent reports for using GPUs which it was not given.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-controller-ungiven-gpus
  labels: {{- include "gangline.labels" "controller" | nindent 4 }}
rules:
  - {apiGroups: [gangline.dev], resources: [gpuusages], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, delete]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangline-controller-ungiven-gpus
  labels: {{- include "gangline.labels" "controller" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gangline-controller-ungiven-gpus}
subjects:
  - {kind: ServiceAccount, name: gangline-controller, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
