{{- $agent := .Values.agent }}
{{- if not (has $agent.handover (list "auto" "cdi" "envvar")) }}
{{- fail (printf "agent.handover is %q: use auto, cdi or envvar" $agent.handover) }}
{{- end }}
{{- if not (has $agent.mode (list "auto" "manage" "observe")) }}
{{- fail (printf "agent.mode is %q: use auto, manage or observe" $agent.mode) }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gangline-agent
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gangline.labels" "agent" | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "gangline.labels" "agent" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gangline.labels" "agent" | nindent 8 }}
    spec:
      serviceAccountName: gangline-agent
      priorityClassName: {{ quote $agent.priorityClassName }}
      # The processes that the driver lists are traced to their pods by the host's process IDs.
      hostPID: true
      {{- include "gangline.pullSecrets" . | nindent 6 }}
      {{- with $agent.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      nodeSelector: {{- toYaml $agent.nodeSelector | nindent 8 }}
      # The agent keeps the driver open. This label takes it off a node whose driver is to be changed by hand.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: gangline.dev/agent, operator: NotIn, values: ["off"]}]
      tolerations: {{- toYaml $agent.tolerations | nindent 8 }}
      # The node refuses GPU pods while it has no agent, so the gap between two is kept short. It
      # leaves the agent time to hand the GPUs back to another device plugin.
      terminationGracePeriodSeconds: 5
      containers:
        - name: agent
          {{- include "gangline.image" . | nindent 10 }}
          command: [gangline-agent]
          args:
            - --mode={{ $agent.mode }}
            - --host-root=/host
            - --metrics-address=:8080
            - {{ printf "--driver-root=%s" $agent.driverRoot | quote }}
            - --handover={{ $agent.handover }}
            - --max-shares={{ $agent.sharing.maxShares }}
            - --driver-limits={{ $agent.sharing.driverLimits }}
            - --share-grace={{ $agent.sharing.grace }}
            {{- with $agent.sharing.hamiLibrary }}
            - {{ printf "--hami-library=%s" . | quote }}
            {{- end }}
            {{- range $agent.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            # The agent loads the host's driver itself, and must start where there is none.
            - {name: NVIDIA_VISIBLE_DEVICES, value: void}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 5
          resources: {{- toYaml $agent.resources | nindent 12 }}
          securityContext:
            # NVML opens the device of every GPU, and the kubelet's sockets belong to root.
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          volumeMounts:
            # A driver container mounts its files after the agent has started.
            - {name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            - {name: pods-api, mountPath: /var/lib/kubelet/pods-api, readOnly: true}
            - {name: plugins-registry, mountPath: /var/lib/kubelet/plugins_registry, readOnly: true}
            - {name: cdi, mountPath: /var/run/cdi}
            - {name: state, mountPath: /run/gangline}
      volumes:
        - name: host
          hostPath: {path: /, type: Directory}
        # The kubelet uses this folder whatever its root directory is.
        - name: device-plugins
          hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}
        - name: pod-resources
          hostPath: {path: {{ printf "%s/pod-resources" $agent.kubeletDir | quote }}, type: Directory}
        # An older kubelet has no Pods API, and leaves the folder empty.
        - name: pods-api
          hostPath: {path: {{ printf "%s/pods-api" $agent.kubeletDir | quote }}, type: DirectoryOrCreate}
        # A DRA driver's socket is here.
        - name: plugins-registry
          hostPath: {path: {{ printf "%s/plugins_registry" $agent.kubeletDir | quote }}, type: DirectoryOrCreate}
        - name: cdi
          hostPath: {path: /var/run/cdi, type: DirectoryOrCreate}
        # What the agent remembers is void after a reboot, and /run is writable on every distribution.
        - name: state
          hostPath: {path: /run/gangline, type: DirectoryOrCreate}
