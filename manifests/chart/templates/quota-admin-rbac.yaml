# For those who manage quotas, by kubectl gangline quota or the console. It is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-quota-admin
  labels: {{- include "gangline.labels" "controller" | nindent 4 }}
rules:
  - {apiGroups: [gangline.dev], resources: [userquotas], verbs: [create, update, patch, delete]}
  - {apiGroups: [gangline.dev], resources: [userquotas, userusages, gangqueues, gputopologies, gpureservations], verbs: [get, list, watch]}
  # Kubernetes has no list of users, so the console searches those whom the bindings name.
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings, clusterrolebindings], verbs: [list]}
  # For reports to name namespaces, also those that have been deleted.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [gangline-namespace-names], verbs: [get]}
