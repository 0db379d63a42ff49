package trainingjob

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/explain"
)

// steadyAfter is how long a container that has crashed repeatedly must run to count as sound again.
const steadyAfter = 2 * time.Minute

// crashing describes the first of some members whose container the kubelet keeps restarting, or returns
// "". The pod's phase does not show that.
func (p *plan) crashing(members ...member) string {
	for _, m := range members {
		if !active(p.pods[m]) {
			continue
		}
		for _, c := range containerStatuses(p.pods[m]) {
			if end := p.lastCrash(&c); end != nil {
				return explain.CrashLoop(p.job.podName(m), c.Name, int(c.RestartCount), describeExit(end.ExitCode, end.Reason), end.Message)
			}
		}
	}
	return ""
}

// wakeWhenSteady has the job looked at again when a container that has crashed will count as sound.
func (p *plan) wakeWhenSteady() {
	for _, pod := range p.pods {
		for _, c := range containerStatuses(pod) {
			if active(pod) && c.State.Running != nil && p.lastCrash(&c) != nil {
				p.wakeAt(c.State.Running.StartedAt.Add(steadyAfter))
			}
		}
	}
}

// lastCrash returns how a container last ended, unless it has recovered or has only been restarted once.
func (p *plan) lastCrash(c *corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	last := c.LastTerminationState.Terminated
	switch state := c.State; {
	case c.RestartCount == 0:
	case state.Terminated != nil && state.Terminated.ExitCode != 0:
		return state.Terminated
	case state.Waiting != nil:
		return last
	case state.Running != nil && c.RestartCount > 1 && last != nil:
		wasBrief := last.FinishedAt.Sub(last.StartedAt.Time) < steadyAfter
		if wasBrief && !p.reached(state.Running.StartedAt.Add(steadyAfter)) {
			return last
		}
	}
	return nil
}
