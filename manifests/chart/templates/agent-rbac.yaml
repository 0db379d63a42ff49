apiVersion: v1
kind: ServiceAccount
metadata:
  name: gangline-agent
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gangline.labels" "agent" | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangline-agent
  labels: {{- include "gangline.labels" "agent" | nindent 4 }}
rules:
  - apiGroups: [gangline.dev]
    resources: [gputopologies]
    verbs: [list, watch, create, update]
  - apiGroups: [gangline.dev]
    resources: [gpuusages]
    verbs: [get, create, update]
  # The Node owns both, and its labels announce an upgrade of the driver.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch, delete]
  # A share that makes way for a new driver is marked as disrupted, so that its Job counts no failure.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # To tell whether a DRA driver serves the node, and which GPUs it gave each pod.
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get]
  # OpenShift admits a privileged pod only with this. Elsewhere it means nothing.
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [privileged]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangline-agent
  labels: {{- include "gangline.labels" "agent" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gangline-agent}
subjects:
  - {kind: ServiceAccount, name: gangline-agent, namespace: {{ .Release.Namespace }}}
---
# A role cannot say "its own node" or "these two annotations", so this policy does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gangline-agent
  labels: {{- include "gangline.labels" "agent" | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status], operations: [UPDATE]}
      - {apiGroups: [gangline.dev], apiVersions: ["*"], resources: [gputopologies, gpuusages], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:gangline-agent'
  variables:
    - name: pod
      expression: request.resource.resource == 'pods'
    # The token that a kubelet mounts in a pod names the pod's node. Any other token may change nothing.
    - name: nodes
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
    - name: own
      expression: "['gangline.dev/gpus', 'gangline.dev/placement']"
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
  validations:
    - expression: >-
        variables.nodes.exists(n, n == (variables.pod ? object.spec.?nodeName.orValue('') : object.metadata.name))
      message: An agent may change only what belongs to its own node.
    - expression: >-
        !variables.pod || (object.spec == oldObject.spec &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        variables.before.all(k, k in variables.own || k in variables.after) &&
        variables.after.all(k, k in variables.own || variables.before[?k] == variables.after[?k]))
      message: An agent may change only a pod's gangline.dev/gpus and gangline.dev/placement annotations.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gangline-agent
  labels: {{- include "gangline.labels" "agent" | nindent 4 }}
spec:
  policyName: gangline-agent
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gangline-agent-evictions
  labels: {{- include "gangline.labels" "agent" | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/status], operations: [UPDATE]}
  matchConditions:
    - name: agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:gangline-agent'
  validations:
    - expression: >-
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]).exists(n, n == oldObject.spec.?nodeName.orValue('')) &&
        (oldObject.spec.containers + oldObject.spec.?initContainers.orValue([])).exists(c, c.?resources.?limits[?'gangline.dev/gpu-memory-gib'].hasValue())
      message: An agent may delete only pods that have a share of a GPU on its own node, and change the status of no others.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gangline-agent-evictions
  labels: {{- include "gangline.labels" "agent" | nindent 4 }}
spec:
  policyName: gangline-agent-evictions
  validationActions: [Deny]
