# The kinds from which the scheduler infers gangs. A rule for a kind that is not installed does no harm.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-scheduler-workloads
  labels: {{- include "gangline.labels" "scheduler" | nindent 4 }}
rules:
  - {apiGroups: [gangline.dev], resources: [trainingjobs], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch]}
  - {apiGroups: [kubeflow.org], resources: [pytorchjobs, tfjobs, paddlejobs, jaxjobs, xgboostjobs, mpijobs], verbs: [list, watch]}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs, rayservices], verbs: [list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch]}
  # The kinds that it suspends and resumes, to stop a gang without failing it.
  - {apiGroups: [batch], resources: [jobs], verbs: [get, patch]}
  - {apiGroups: [gangline.dev], resources: [trainingjobs], verbs: [get, patch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get, patch]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [get, list, patch]}
  - {apiGroups: [kubeflow.org], resources: [pytorchjobs, tfjobs, paddlejobs, jaxjobs, xgboostjobs, mpijobs], verbs: [get, patch]}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs], verbs: [get, patch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [get, list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangline-scheduler-workloads
  labels: {{- include "gangline.labels" "scheduler" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gangline-scheduler-workloads}
subjects:
  - {kind: ServiceAccount, name: gangline-scheduler, namespace: {{ .Release.Namespace | quote }}}
