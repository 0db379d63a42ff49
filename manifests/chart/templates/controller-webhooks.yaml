{{- if .Values.controller.enabled }}
# These webhooks fail closed, so their conditions let through all that needs no answer: what asks
# for neither Gangline nor GPUs, and updates such as a finalizer's removal.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: gangline-controller
  labels: {{- include "gangline.labels" "controller" | nindent 4 }}
webhooks:
  - name: pods.gangline.dev
    {{- include "gangline.stampingWebhook" . | trim | nindent 4 }}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
    matchConditions:
      # The API server evaluates every condition twice for each new pod, so there is one, with the usual case first.
      # The scheduler tries out pods that a workload will make later. They are not the scheduler's own.
      - name: created-for-gangline-or-gpus-or-updated-without-what-it-wrote
        expression: >-
          !(request.dryRun && request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:gangline-scheduler') &&
          (request.operation == 'CREATE' ? object.spec.?schedulerName.orValue('') == 'gangline' ||
          {{ include "gangline.cel.asks" "spec" }} ||
          {{ include "gangline.cel.stamped" . }} ||
          !(request.userInfo.username in ['system:serviceaccount:kube-system:daemon-set-controller', 'system:kube-controller-manager'] &&
          object.metadata.?ownerReferences.orValue([]).exists(r, r.kind == 'DaemonSet')) &&
          {{ include "gangline.cel.chooses" "spec" }} :
          oldObject.metadata.?annotations[?'gangline.dev/routed'].hasValue() &&
          (object.spec.schedulerName != oldObject.spec.schedulerName || object.spec.?nodeName != oldObject.spec.?nodeName ||
          has(object.spec.nodeName) && object.spec.?tolerations != oldObject.spec.?tolerations) ||
          !({{ include "gangline.cel.placer" . }}) &&
          ({{ include "gangline.cel.stampKeys" . }} + {{ include "gangline.cel.placementKeys" . }}).exists(k,
          oldObject.metadata.?annotations[?k].hasValue() && !object.metadata.?annotations[?k].hasValue()))
  - name: resizes.gangline.dev
    {{- include "gangline.webhook" (dict "namespace" .Release.Namespace "path" "/resizes" "sideEffects" "NoneOnDryRun") | trim | nindent 4 }}
    {{- include "gangline.failingClosed" . | trim | nindent 4 }}
    rules:
      - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods/resize]}
    matchConditions:
      # The rest of the new object may say anything, since a resize does not store it.
      - name: for-gangline-or-gpus
        expression: >-
          {{ include "gangline.cel.asks" "spec" | replace "dyn(object)" "dyn(oldObject)" }} ||
          oldObject.metadata.?annotations[?'gangline.dev/routed'].hasValue()
  - name: debug-containers.gangline.dev
    {{- include "gangline.webhook" (dict "namespace" .Release.Namespace "path" "/debug-containers") | trim | nindent 4 }}
    {{- include "gangline.failingClosed" . | trim | nindent 4 }}
    rules:
      - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods/ephemeralcontainers]}
    matchConditions:
      - name: chooses-gpus
        expression: >-
          object.spec.?ephemeralContainers.orValue([]).exists(c, c.?env.orValue([]).exists(e, e.name == 'NVIDIA_VISIBLE_DEVICES'))
  {{- range include "gangline.workloads" . | fromJsonArray }}
  {{- $relevant := list }}
  {{- $claims := list }}
  {{- /* Kubernetes' own kinds have a known shape, so the usual case can be told in one quick step. */}}
  {{- if and (has .group (list "" "apps" "batch")) .templates }}
    {{- $relevant = prepend $relevant (printf "object.?%s.?spec.?schedulerName.orValue('') == 'gangline'" (first .templates | replace "." ".?")) }}
  {{- end }}
  {{- /* A TrainingJob's templates need not name Gangline. */}}
  {{- if eq .group "gangline.dev" }}
    {{- $relevant = list "true" }}
  {{- end }}
  {{- $changed := list }}
  {{- if eq .group "gangline.dev" }}
    {{- $changed = list (include "gangline.cel.changes" "spec.master") }}
  {{- end }}
  {{- range .templates | default (list "spec.*") }}
    {{- $relevant = append $relevant (include "gangline.cel.templateAsks" .) }}
    {{- $changed = append $changed (include "gangline.cel.changes" (splitList ".*" . | first)) }}
  {{- end }}
  {{- range .templates }}
    {{- $claims = append $claims (include "gangline.cel.claims" (print . ".spec")) }}
  {{- end }}
  {{- /* A stamp that is only there for claims, and that is kept or copied by Kubernetes, is left to claimants.gangline.dev. */}}
  {{- $kept := printf "request.operation == 'UPDATE' && %s.all(k, object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k])" (include "gangline.cel.stampKeys" .) }}
  {{- if eq .resource "replicasets" }}
    {{- $kept = print $kept " || request.userInfo.username in ['system:serviceaccount:kube-system:deployment-controller', 'system:kube-controller-manager']" }}
  {{- end }}
  {{- /* Scaling a Job or a TrainingJob is checked against the quota, though no template changes. */}}
  {{- if eq .group "batch" }}
    {{- $job := first .templates | trimSuffix "template" }}
    {{- $changed = concat $changed (list (include "gangline.cel.changes" (print $job "parallelism")) (include "gangline.cel.changes" (print $job "completions"))) }}
  {{- else if eq .group "gangline.dev" }}
    {{- $changed = append $changed (include "gangline.cel.changes" "spec.trainer.minReplicas") }}
  {{- end }}
  - name: {{ list .resource .group "gangline.dev" | compact | join "." }}
    {{- include "gangline.stampingWebhook" $ | trim | nindent 4 }}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [{{ quote .group }}], apiVersions: ["*"], resources: [{{ .resource }}]}
    matchConditions:
      - name: for-gangline-or-gpus
        expression: >-
          {{ join " || " $relevant }} ||
          ({{ include "gangline.cel.stamped" . }} ||
          request.operation == 'UPDATE' && oldObject.metadata.?annotations[?'gangline.dev/owner'].hasValue()) &&
          !(({{ $kept }}) && ({{ join " || " $claims | default "false" }}))
      - name: created-or-changed
        expression: >-
          request.operation == 'CREATE' ||
          {{ include "gangline.cel.stampKeys" . }}.exists(k, object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k]) ||
          {{ join " || " $changed }}
  {{- end }}
  # These reach work that uses neither Gangline nor GPUs, so they must never stand in its way.
  {{- $resources := list (dict "group" "" "resource" "pods") }}
  {{- $resourcesAt := dict "spec" (list "pods") }}
  {{- range include "gangline.workloads" . | fromJsonArray }}
    {{- $resources = append $resources . }}
    {{- $resource := .resource }}
    {{- range .templates }}
      {{- $_ := set $resourcesAt (print . ".spec") (append (get $resourcesAt (print . ".spec") | default list) $resource) }}
    {{- end }}
  {{- end }}
  # A claim may be for a network card, so these two let everything in while they have no answer.
  - name: claimants.gangline.dev
    {{- include "gangline.webhook" (dict "namespace" .Release.Namespace "path" "/workloads") | trim | nindent 4 }}
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 5
    {{- include "gangline.unskipped" . | trim | nindent 4 }}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
      {{- range rest $resources }}
      - {operations: [CREATE, UPDATE], apiGroups: [{{ quote .group }}], apiVersions: ["*"], resources: [{{ .resource }}]}
      {{- end }}
    matchConditions:
      - name: has-claims
        expression: >-
          request.resource.resource == 'pods' ? has(object.spec.resourceClaims) && object.spec.?schedulerName.orValue('') != 'gangline' &&
          request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:gangline-scheduler' :
          (false
          {{- range $spec, $resources := omit $resourcesAt "spec" }} ||
          request.resource.resource in {{ uniq $resources | toJson }} && {{ include "gangline.cel.claims" $spec }}
          {{- end }}) &&
          (request.operation == 'CREATE' || {{ include "gangline.cel.changes" "spec" }})
  - name: resourceclaims.gangline.dev
    {{- include "gangline.webhook" (dict "namespace" .Release.Namespace "path" "/claims") | trim | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 5
    {{- include "gangline.unskipped" . | trim | nindent 4 }}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [resourceclaims]}
    matchConditions:
      # Kubernetes takes a claim that a pod owns, and that has this annotation, for the one from the pod's template.
      - name: named-or-given-to-a-pod
        expression: >-
          request.operation == 'CREATE' ? request.?name.orValue('') != '' || object.metadata.?annotations[?'resource.kubernetes.io/pod-claim-name'].hasValue() :
          object.metadata.?ownerReferences != oldObject.metadata.?ownerReferences ||
          object.metadata.?annotations[?'resource.kubernetes.io/pod-claim-name'] != oldObject.metadata.?annotations[?'resource.kubernetes.io/pod-claim-name']
  - name: others.gangline.dev
    {{- include "gangline.webhook" (dict "namespace" .Release.Namespace "path" "/others") | trim | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 5
    {{- include "gangline.unskipped" . | trim | nindent 4 }}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
      {{- range rest $resources }}
      - {operations: [CREATE, UPDATE], apiGroups: [{{ quote .group }}], apiVersions: ["*"], resources: [{{ .resource }}, {{ .resource }}/scale]}
      {{- end }}
    matchConditions:
      # The API server evaluates every condition, so one expression spares controllers' pods the rest.
      - name: a-user-scales-or-names-a-class
        expression: >-
          {{- range list "system:serviceaccount:kube-system:" "system:kube-controller-manager" "system:node:" (printf "system:serviceaccount:%s:" .Release.Namespace) }}
          !request.userInfo.username.startsWith('{{ . }}') &&
          {{- end }}
          (request.?subResource.orValue('') == 'scale' ||
          request.operation == 'UPDATE' && {{ include "gangline.cel.stamped" . }} && {{ include "gangline.cel.changes" "spec" }}
          {{- range $spec, $resources := $resourcesAt }} ||
          request.resource.resource in {{ uniq $resources | toJson }} &&
          [dyn(object)].exists(v, {{ include "gangline.cel.below" (dict "steps" (append (splitList "." $spec) "priorityClassName") "test" "v != null && v != ''") }})
          {{- end }})
  # A PodGroup may be another scheduler's, so this must never stand in its way either.
  - name: podgroups.gangline.dev
    {{- include "gangline.webhook" (dict "namespace" .Release.Namespace "path" "/podgroups") | trim | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 5
    {{- include "gangline.unskipped" . | trim | nindent 4 }}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [scheduling.x-k8s.io, scheduling.k8s.io], apiVersions: ["*"], resources: [podgroups]}
    matchConditions:
      - name: created-or-changed
        expression: >-
          request.operation == 'CREATE' || {{ include "gangline.cel.changes" "spec" }}
  # It fails open, so that quotas can be edited while the controller is down.
  - name: userquotas.gangline.dev
    {{- include "gangline.webhook" (dict "namespace" .Release.Namespace "path" "/userquotas") | trim | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 5
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [gangline.dev], apiVersions: [v1alpha1], resources: [userquotas]}
  # So does this. Of two bookings that overlap, the scheduler lets the older hold.
  - name: gpureservations.gangline.dev
    {{- include "gangline.webhook" (dict "namespace" .Release.Namespace "path" "/gpureservations") | trim | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 10
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [gangline.dev], apiVersions: [v1alpha1], resources: [gpureservations]}
{{- end }}
