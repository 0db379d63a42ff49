# What the scheduler needs in order to know the pods that a workload has yet to make: what admission
# will add to them, and whether a rollout or a ResourceQuota holds them back.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-scheduler-unmade-pods
  labels: {{- include "gangline.labels" "scheduler" | nindent 4 }}
rules:
  # Only for dry runs, which RBAC cannot say. The policy below does.
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  - {apiGroups: [""], resources: [limitranges, resourcequotas], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [deployments, replicasets], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  # A TrainJob is read while it is kept suspended for a ResourceQuota.
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangline-scheduler-unmade-pods
  labels: {{- include "gangline.labels" "scheduler" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gangline-scheduler-unmade-pods}
subjects:
  - {kind: ServiceAccount, name: gangline-scheduler, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gangline-dry-runs
  labels: {{- include "gangline.labels" "scheduler" | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
  matchConditions:
    - name: the-scheduler
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:gangline-scheduler'
  validations:
    - expression: request.dryRun
      reason: Forbidden
      message: Gangline's scheduler may create a pod only as a dry run.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gangline-dry-runs
  labels: {{- include "gangline.labels" "scheduler" | nindent 4 }}
spec:
  policyName: gangline-dry-runs
  validationActions: [Deny]
