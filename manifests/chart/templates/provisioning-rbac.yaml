{{- if (.Values.scheduler.settings | default dict).provisioningClass }}
# What the scheduler needs in order to ask an autoscaler for the nodes of a whole gang.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-scheduler-provisioning
  labels: {{- include "gangline.labels" "scheduler" | nindent 4 }}
rules:
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [list, create, delete]}
  - {apiGroups: [""], resources: [podtemplates], verbs: [list, create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangline-scheduler-provisioning
  labels: {{- include "gangline.labels" "scheduler" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gangline-scheduler-provisioning}
subjects:
  - {kind: ServiceAccount, name: gangline-scheduler, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
