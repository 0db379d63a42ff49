# A Prometheus rule file. The chart wraps it in a PrometheusRule when monitoring.alerts is true.
groups:
  - name: gangline
    rules:
      - alert: GanglineSchedulerDown
        expr: absent(gangline_scheduler_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Gangline scheduler leads, so no job starts.
          description: Running jobs go on. Run kubectl gangline doctor.
      - alert: GanglineControllerDown
        expr: absent(gangline_controller_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Gangline controller leads, so new GPU pods may be refused.
          description: Run kubectl gangline doctor.
      - alert: GanglinePluginConflict
        expr: gangline_device_plugin_conflict == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Two device plugins claim the GPUs of {{ $labels.node }}."
          description: Remove NVIDIA's, or set agent.mode to auto.
      - alert: GanglineNVLinkDown
        expr: gangline_gpu_nvlinks_degraded == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} has lost NVLinks."
          description: It stays in use, ranked by the links that are left.
      - alert: GanglineGPUUnhealthy
        expr: gangline_gpu_healthy == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} is out of use."
          description: "kubectl describe gputopology {{ $labels.node }} gives the cause."
      - alert: GanglineNodeAvoided
        expr: max_over_time(gangline_closed_nodes{reason="Avoided"}[10m]) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: A node keeps rejecting the pods that are sent to it.
          description: kubectl get events --field-selector reason=Avoided names the node and the cause.
      - alert: GanglinePlansFail
        expr: sum(increase(gangline_failed_plans_total[15m])) > 20
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Gangs are planned, but their pods cannot be reserved or bound.
          description: The scheduler logs the cause of each, after "A plan was dropped".
      - alert: GanglinePlansSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(gangline_plan_seconds_bucket[15m]))) > 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: One decision in a hundred takes the scheduler more than a second.
          description: See whether its pod is short of CPU.
      - alert: GanglineGangCannotStart
        expr: sum by (reason) (gangline_waiting_gangs{reason=~"NeverFits|NeverLinked|NeverWithin|NeverApart|NeverInSegments|NoEligibleNode|Blocked"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "A gang cannot start until it or the cluster changes ({{ $labels.reason }})."
          description: Their pods say what would help.
      - alert: GanglineLongWait
        expr: max(gangline_longest_wait_seconds{reason=~"TooFewGPUs|Fragmented|NoLinkedSet|NoDomain|NotApart|TooFewSegments|NotTogether|Reserved|Preempting"}) > 12 * 3600
        labels: {severity: info}
        annotations:
          summary: "A gang has waited {{ $value | humanizeDuration }} for room."
          description: kubectl get gangqueue gangline -o yaml shows the line.
      - alert: GanglineFragmented
        expr: >-
          sum(gangline_fragmented_gpus) / sum(gangline_allocatable_gpus) > 0.25
          and on () sum(gangline_waiting_gangs{reason=~"Fragmented|NoLinkedSet"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Gangs wait while a quarter of the GPUs stand idle on partly used nodes.
          description: Jobs that set gangline.dev/max-runtime can run in those gaps.
      - alert: GanglineGPUHoursNearlySpent
        expr: gangline_quota_used{kind="gpuHours"} / (gangline_quota_limit{kind="gpuHours"} > 0) > 0.9
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.user }} has spent {{ $value | humanizePercentage }} of the GPU-hours of UserQuota {{ $labels.quota }}."
          description: Once they are spent, new gangs wait until the period turns.
