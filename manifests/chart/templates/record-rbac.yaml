# Whoever may see the pods of a namespace may see the records of its gangs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-gang-viewer
  labels:
    {{- include "gangline.labels" "scheduler" | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [gangline.dev], resources: [gangs], verbs: [get, list, watch]}
---
# A new leader takes a gang's age and its kept places from its record. This policy keeps those who
# have a wildcard role in a namespace from writing their own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gangline-records
  labels: {{- include "gangline.labels" "scheduler" | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [gangline.dev], apiVersions: ["*"], resources: [gangs], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: not-the-scheduler
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:gangline-scheduler'
  validations:
    - expression: request.operation == 'UPDATE' && object.?status == oldObject.?status
      reason: Forbidden
      message: A Gang is a record that Gangline's scheduler alone writes. You may label, annotate or delete it.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gangline-records
  labels: {{- include "gangline.labels" "scheduler" | nindent 4 }}
spec:
  policyName: gangline-records
  validationActions: [Deny]
