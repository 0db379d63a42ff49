package forecast

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/workload"
)

// A doubt is something that an answer depends on, and that the caller cannot see or the forecast does
// not check. Each is worded to follow "Not known:".
const (
	doubtSelector    = "which nodes its node selector or node affinity allows (you may not list nodes)"
	doubtTaints      = "whether it tolerates the taints of the nodes that have some (you may not list nodes)"
	doubtCPUNodes    = "whether a node without GPUs has room for its pods that ask for none (you may not list nodes)"
	doubtLoad        = "whether the nodes have enough CPUs, memory and room for pods (you may not list the pods of all namespaces)"
	doubtFreed       = "whether it would also have enough CPUs and memory"
	doubtBesideHold  = "how many CPUs and how much memory are left beside another gang's reservation"
	doubtHeldGPUs    = "which GPUs of a reserved node are kept (the scheduler has not published them)"
	doubtPriority    = "whether its priority lets it pass a reservation (you may not list priority classes)"
	doubtVictims     = "whether it may move or evict the gangs in its way, which only the scheduler decides"
	doubtEviction    = "whether its priority lets it take the room that evictions make for another gang"
	doubtNodesCut    = "whether it fits on the nodes that the scheduler has no room to list"
	doubtWaitingCut  = "what is reserved for the waiting gangs that the scheduler has no room to list"
	doubtSharesCut   = "how much of each GPU is shared by the gangs that the scheduler has no room to list"
	doubtOutdated    = "what has changed since the scheduler last reported, and when it will be back"
	doubtEarlierGang = "whether a gang before it in the file starts, and what that leaves"
	doubtAnchored    = "which domain its running pods tie the others to"
	doubtUnseenCause = "what would help, because the scheduler's reason rests on something that cannot be seen from here"
)

func doubtClass(name string) string {
	return fmt.Sprintf("whether there is a PriorityClass %.253q, without which its pods are refused (you may not list priority classes)", name)
}

func doubtResource(name string) string {
	return "whether the nodes have enough " + name + " left (you may not list nodes and all pods)"
}

// doubts lists each doubt once, in the order in which they came up.
type doubts []string

func (d *doubts) add(more ...string) {
	for _, doubt := range more {
		if doubt != "" && !slices.Contains(*d, doubt) {
			*d = append(*d, doubt)
		}
	}
}

// addUnchecked adds what a pod asks for that the forecast checks for no caller.
func (d *doubts) addUnchecked(spec *corev1.PodSpec) {
	if workload.DependsOnPods(spec) {
		d.add("whether other pods let its pod affinity, anti-affinity or spread be met")
	}
	if workload.HasHostPorts(spec) {
		d.add("whether other pods use its host ports")
	}
	if workload.HasVolumeClaims(spec) {
		d.add("whether its volumes are ready, and which nodes can reach them")
	}
	if spec.NodeName != "" {
		d.add("what becomes of pods that name their node with nodeName")
	}
}

// addUnpublished adds what the GangQueue fails to tell, and that could keep a job from starting.
func (d *doubts) addUnpublished(s *view.Snapshot, usesShares bool) {
	if s.Outdated() != "" {
		d.add(doubtOutdated)
	}
	if len(s.Queue.Waiting) < int(s.Queue.WaitingGangs) {
		d.add(doubtWaitingCut)
	}
	if usesShares && len(s.Queue.Running) < int(s.Queue.RunningGangs) {
		d.add(doubtSharesCut)
	}
}

// Unchecked lists what every answer takes for granted.
func (f *Forecast) Unchecked() []string {
	all := []string{
		"the admission of its pods, such as ResourceQuotas, a default priority, and what a LimitRange or a RuntimeClass adds",
		"whether it may evict extras, idle pods or gangs past their max-runtime, its preferred affinities, and the anti-affinity of other pods",
	}
	if f.sight.Nodes == nil {
		all = append(all, "the taint nvidia.com/gpu, which each of its pods is taken to tolerate (you may not list nodes)")
	}
	return all
}
