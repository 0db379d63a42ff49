{{/* The table of stamped kinds, as JSON for fromJsonArray. */}}
{{- define "gangline.workloads" -}}
{{ .Files.Get "workloads.yaml" | fromYamlArray | toJson }}
{{- end }}

{{/* The namespaces that the webhook leaves alone, as a JSON list. */}}
{{- define "gangline.skippedNamespaces" -}}
{{ concat (list "kube-system" .Release.Namespace) .Values.controller.skipNamespaces | uniq | toJson }}
{{- end }}

{{/* What every webhook has, given the namespace and its path. */}}
{{- define "gangline.webhook" }}
admissionReviewVersions: [v1]
sideEffects: {{ .sideEffects | default "None" }}
# The controller fills in caBundle.
clientConfig:
  service: {namespace: {{ .namespace | quote }}, name: gangline-controller, path: {{ .path }}, port: 443}
{{- end }}

{{/* What every webhook that stamps has. */}}
{{- define "gangline.stampingWebhook" }}
{{- include "gangline.webhook" (dict "namespace" .Release.Namespace "path" "/workloads") }}
{{- include "gangline.failingClosed" . }}
{{- end }}

{{/* What every webhook has that a limit depends on. */}}
{{- define "gangline.failingClosed" }}
failurePolicy: Fail
reinvocationPolicy: IfNeeded
{{- include "gangline.unskipped" . }}
{{- end }}

{{- define "gangline.unskipped" }}
namespaceSelector:
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ include "gangline.skippedNamespaces" . }}}
{{- end }}

{{/* The rest are pieces of CEL. */}}

{{- define "gangline.cel.stampKeys" -}}
['gangline.dev/owner', 'gangline.dev/owner-groups']
{{- end }}

{{- define "gangline.cel.placementKeys" -}}
['gangline.dev/gpus', 'gangline.dev/placement', 'gangline.dev/terms']
{{- end }}

{{/* Whether the caller is the scheduler or the agent. */}}
{{- define "gangline.cel.placer" -}}
request.userInfo.username in ['system:serviceaccount:{{ .Release.Namespace }}:gangline-scheduler', 'system:serviceaccount:{{ .Release.Namespace }}:gangline-agent']
{{- end }}

{{/* Whether the object has an owner, true or supplied. */}}
{{- define "gangline.cel.stamped" -}}
{{ include "gangline.cel.stampKeys" . }}.exists(k, object.metadata.?annotations[?k].hasValue())
{{- end }}

{{/* The field of the variable v that has a name, or null. */}}
{{- define "gangline.cel.field" -}}
v[?'{{ . }}'].orValue(dyn(null))
{{- end }}

{{/*
Whether any value below the variable v passes a test, given the steps down to it and that test. A step
is *, for each item of a list or a map, or names of fields with | between.

A CRD may let any JSON stand anywhere, and an expression that fails refuses the object. So no step
takes a type for granted: looking a name up fails only in a list, and iterating fails in all but
lists and maps.
*/}}
{{- define "gangline.cel.below" -}}
{{- range .steps -}}
{{- if eq . "*" -}}
(type(v) == list || type(v) == map) && v.exists(key, v,{{ " " }}
{{- else -}}
type(v) != list && [{{ range $i, $name := splitList "|" . }}{{ if $i }}, {{ end }}{{ include "gangline.cel.field" $name }}{{ end }}].exists(v,{{ " " }}
{{- end -}}
{{- end -}}
{{ .test }}{{ repeat (len .steps) ")" }}
{{- end }}

{{/* Whether a pod spec at a dotted path asks for Gangline or for GPUs. */}}
{{- define "gangline.cel.asks" -}}
{{- $named := include "gangline.cel.below" (dict "steps" (list "schedulerName") "test" "v == 'gangline'") -}}
{{- $limits := list "containers|initContainers" "*" "resources" "limits" -}}
{{- $whole := "'nvidia.com/gpu', 'gangline.dev/gpu-memory-gib', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'" -}}
{{- $some := printf "type(v) == map && v.exists(key, v, (key in [%s] || key.startsWith('nvidia.com/mig-')) && v != null && v != 0 && v != '0')" $whole -}}
{{- $gpus := include "gangline.cel.below" (dict "steps" $limits "test" $some) -}}
[dyn(object)].exists(v, {{ include "gangline.cel.below" (dict "steps" (splitList "." .) "test" (print $named " || " $gpus)) }})
{{- end }}

{{/* Whether a pod spec at a dotted path has ResourceClaims. Nothing here can tell what they are for. */}}
{{- define "gangline.cel.claims" -}}
[dyn(object)].exists(v, {{ include "gangline.cel.below" (dict "steps" (concat (splitList "." .) (list "resourceClaims" "*")) "test" "true") }})
{{- end }}

{{/* Whether a container of the pod spec at a dotted path chooses GPUs for itself. */}}
{{- define "gangline.cel.chooses" -}}
{{- $steps := concat (splitList "." .) (list "containers|initContainers" "*" "env" "*") -}}
{{- $value := include "gangline.cel.field" "value" -}}
{{- $set := printf "(%s != null || %s != null && ['', 'void', 'none'].all(hides, %s != hides))" (include "gangline.cel.field" "valueFrom") $value $value -}}
{{- $test := printf "type(v) != list && %s == 'NVIDIA_VISIBLE_DEVICES' && %s" (include "gangline.cel.field" "name") $set -}}
[dyn(object)].exists(v, {{ include "gangline.cel.below" (dict "steps" $steps "test" $test) }})
{{- end }}

{{/* Whether a pod template at a path of workloads.yaml may do any of that. */}}
{{- define "gangline.cel.templateAsks" -}}
{{- if hasSuffix "*" . -}}
true
{{- else -}}
{{ include "gangline.cel.asks" (print . ".spec") }} || {{ include "gangline.cel.chooses" (print . ".spec") }}
{{- end }}
{{- end }}

{{/* Whether an update changes what lies at a dotted path. A list on the way is compared whole. */}}
{{- define "gangline.cel.changes" -}}
[[dyn(object), dyn(oldObject)]
{{- range splitList "." . -}}
.map(v, type(v) == list ? v : {{ include "gangline.cel.field" . }})
{{- end -}}
].exists(pair, pair[0] != pair[1])
{{- end }}
