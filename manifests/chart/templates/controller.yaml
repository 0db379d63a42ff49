{{- if .Values.controller.enabled }}
{{- $bypass := .Values.controller.bypass | toString | trim | lower }}
{{- if not (has $bypass (list "enforce" "allow" "route" "refuse")) }}
  {{- fail (printf "controller.bypass is %q: use enforce, allow, route or refuse" $bypass) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gangline-controller
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gangline.labels" "controller" | nindent 4 }}
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels: {{- include "gangline.labels" "controller" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gangline.labels" "controller" | nindent 8 }}
    spec:
      serviceAccountName: gangline-controller
      {{- include "gangline.placement" (dict "name" "controller" "values" .Values.controller) | nindent 6 }}
      {{- include "gangline.pullSecrets" . | nindent 6 }}
      containers:
        - name: controller
          {{- include "gangline.image" . | nindent 10 }}
          command: [gangline-controller]
          args:
            {{- range include "gangline.skippedNamespaces" . | fromJsonArray }}
            - {{ print "--spared-namespace=" . | quote }}
            {{- end }}
            - --namespace={{ .Release.Namespace }}
            - --bypass={{ $bypass }}
            {{- with (.Values.scheduler.settings | default dict).maxGracePeriod }}
            - --max-grace-period={{ . }}
            {{- end }}
            - --metrics-address=:8080
            - {{ print "--master-image=" (.Values.controller.masterImage | default (include "gangline.image" . | fromYaml).image) | quote }}
            - --master-image-pull-policy={{ .Values.image.pullPolicy }}
            {{- range include "gangline.workloads" . | fromJsonArray }}
            - {{ print "--workload=" (toJson .) | squote }}
            {{- end }}
            {{- range .Values.controller.delegates }}
            - {{ print "--delegate=" . | quote }}
            {{- end }}
          ports:
            - {name: webhook, containerPort: 9443}
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: health}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
          lifecycle:
            # Keep answering until the Service has stopped sending requests here.
            preStop:
              sleep: {seconds: 5}
          resources: {{- toYaml .Values.controller.resources | nindent 12 }}
          {{- include "gangline.unprivileged" . | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata:
  name: gangline-controller
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gangline.labels" "controller" | nindent 4 }}
spec:
  selector: {{- include "gangline.labels" "controller" | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
{{ include "gangline.disruptionBudget" (dict "name" "controller" "namespace" .Release.Namespace) }}
{{- end }}
