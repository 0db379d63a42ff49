{{- $settings := merge dict (.Values.scheduler.settings | default dict) (dict "systemNamespaces" (include "gangline.skippedNamespaces" . | fromJsonArray)) -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: gangline-scheduler
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gangline.labels" "scheduler" | nindent 4 }}
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection:
      leaderElect: true
      resourceName: gangline-scheduler
      resourceNamespace: {{ .Release.Namespace }}
    clientConnection:
      qps: 2000
      burst: 4000
    profiles:
      - schedulerName: gangline
        plugins:
          multiPoint:
            enabled:
              - {name: Gangline, weight: 1}
              - name: GanglineClaims
            disabled:
              - name: DynamicResources
              - name: DefaultPreemption
              - name: DefaultBinder
          # These spread pods over nodes, which breaks up the sets that large jobs need.
          score:
            disabled: &spreading
              - name: NodeResourcesFit
              - name: NodeResourcesBalancedAllocation
              - name: ImageLocality
          preScore:
            disabled: *spreading
        pluginConfig:
          - name: PodTopologySpread
            args: {defaultingType: List}
          - name: Gangline
            args: {{- toYaml $settings | nindent 14 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gangline-scheduler
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gangline.labels" "scheduler" | nindent 4 }}
spec:
  replicas: {{ .Values.scheduler.replicas }}
  selector:
    matchLabels: {{- include "gangline.labels" "scheduler" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gangline.labels" "scheduler" | nindent 8 }}
      annotations:
        # The scheduler reads its configuration once, so a change must restart it.
        checksum/config: {{ $settings | toJson | sha256sum }}
    spec:
      serviceAccountName: gangline-scheduler
      {{- include "gangline.placement" (dict "name" "scheduler" "values" .Values.scheduler) | nindent 6 }}
      {{- include "gangline.pullSecrets" . | nindent 6 }}
      containers:
        - name: scheduler
          {{- include "gangline.image" . | nindent 10 }}
          command: [gangline-scheduler]
          args:
            - --config=/etc/gangline/config.yaml
            - --metrics-address=:8080
            {{- $resources := .Values.scheduler.resources | default dict }}
            {{- with ($resources.requests).memory | default ($resources.limits).memory }}
            - --memory-target={{ . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
          # It serves nothing until it has checked the installation, which may take a while.
          startupProbe:
            httpGet: {path: /livez, port: 10259, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: 10259, scheme: HTTPS}
          readinessProbe:
            httpGet: {path: /readyz, port: 10259, scheme: HTTPS}
          resources: {{- toYaml .Values.scheduler.resources | nindent 12 }}
          {{- include "gangline.unprivileged" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/gangline, readOnly: true}
      volumes:
        - name: config
          configMap: {name: gangline-scheduler}
---
{{ include "gangline.disruptionBudget" (dict "name" "scheduler" "namespace" .Release.Namespace) }}
