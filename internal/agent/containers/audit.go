package containers

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/agent/claimed"
	"gangline.dev/gangline/internal/request"
)

// mostLooks bounds the search for a container whose processes cannot be seen.
const mostLooks = 3

// Setup says how a node's containers are meant to get their GPUs.
type Setup struct {
	Runtime Runtime
	// Observing is set if another device plugin or a DRA driver hands them over, and CDI if that is known to go by CDI.
	Observing, CDI bool
}

// Finding is a running container that asked for GPUs and has none.
type Finding struct {
	Pod       *corev1.Pod
	Container string
	// OwnDoing is set if the pod's own spec is the cause.
	OwnDoing bool
	// Unexplained is set if no cause is known, so that the next container would lack its GPUs too.
	Unexplained bool
}

// Auditor looks once into each container that asked for GPUs. Only one goroutine may use it.
type Auditor struct {
	// HostRoot is where this process sees the host's files.
	HostRoot string

	setup Setup
	// since is when setup last changed. Older containers say nothing about the node as it is now.
	since time.Time
	// looks counts the looks at each running container, by its ID.
	looks map[string]int
}

// running is a container that asked for GPUs.
type running struct {
	pod     *corev1.Pod
	spec    *corev1.Container
	id      string
	started time.Time
}

// Audit returns the containers without GPUs that it has not returned before.
func (a *Auditor) Audit(pods []*corev1.Pod, claims map[types.UID]claimed.Holding, setup Setup, now time.Time) []Finding {
	if a.since.IsZero() || setup != a.setup {
		// A container's start is recorded in whole seconds.
		a.setup, a.since = setup, now.Truncate(time.Second)
	}
	all, looks := runningIn(pods, claims), map[string]int{}
	var ids []string
	for _, c := range all {
		looks[c.id] = a.looks[c.id]
		if looks[c.id] < mostLooks {
			looks[c.id]++
			ids = append(ids, c.id)
		}
	}
	a.looks = looks
	if len(ids) == 0 {
		return nil
	}
	var findings []Finding
	seen := inspect(a.HostRoot, ids)
	for _, c := range all {
		has, ok := seen[c.id]
		if !ok {
			continue
		}
		looks[c.id] = mostLooks
		// Another plugin may be set up to pass devices alone, to images that bring their own driver.
		if !has.driver && (!has.devices || !setup.Observing) {
			findings = append(findings, a.judge(c))
		}
	}
	return findings
}

func (a *Auditor) judge(c running) Finding {
	f := Finding{Pod: c.pod, Container: c.spec.Name}
	if !a.setup.CDI {
		// NVIDIA's runtime acts only where it runs, and obeys the container's own variables.
		f.OwnDoing = a.setup.Runtime.NVIDIAByClass && c.pod.Spec.RuntimeClassName == nil || len(c.spec.EnvFrom) > 0 ||
			slices.ContainsFunc(c.spec.Env, func(e corev1.EnvVar) bool { return strings.HasPrefix(e.Name, "NVIDIA_") })
	}
	knownCause := a.setup.CDI && a.setup.Runtime.CDIOff
	f.Unexplained = !f.OwnDoing && !knownCause && !c.started.Before(a.since)
	return f
}

func runningIn(pods []*corev1.Pod, claims map[types.UID]claimed.Holding) []running {
	var all []running
	for _, pod := range pods {
		// Under another runtime, such as Kata or gVisor, the host's processes are not the container's.
		if class := pod.Spec.RuntimeClassName; class != nil && !strings.Contains(*class, "nvidia") {
			continue
		}
		specs := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
		for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			i := slices.IndexFunc(specs, func(c corev1.Container) bool { return c.Name == status.Name })
			_, id, _ := strings.Cut(status.ContainerID, "://")
			if i < 0 || id == "" || status.State.Running == nil {
				continue
			}
			if request.ContainerGPUs(&specs[i])+request.ContainerMemoryGiB(&specs[i])+len(claims[pod.UID].Of(status.Name)) > 0 {
				all = append(all, running{pod, &specs[i], id, status.State.Running.StartedAt.Time})
			}
		}
	}
	return all
}
