# Whoever may make pods in a namespace may group them. These roles are for scheduler-plugins' kind:
# Kubernetes' own roles cover its own PodGroup wherever that is served.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-podgroup-editor
  labels:
    {{- include "gangline.labels" "scheduler" | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: [create, update, patch, delete, deletecollection]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-podgroup-viewer
  labels:
    {{- include "gangline.labels" "scheduler" | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups, podgroups/status], verbs: [get, list, watch]}
