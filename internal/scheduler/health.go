package scheduler

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

const (
	// strikesToAvoid is how many times in a row a kubelet may reject pods before its node is avoided.
	strikesToAvoid = 3
	// mostDoublings bounds the waits that double with each failure.
	mostDoublings = 5
	// rejectedPrefix begins the status of every pod that a kubelet did not admit, whatever the reason.
	rejectedPrefix = "Pod was rejected"
)

// record is how a node's kubelet has treated the pods sent to it since one last started there.
type record struct {
	// sent has the pods since the last strike. A burst that meets one short outage is one strike.
	sent    map[types.UID]struct{}
	strikes int
	// avoidedUntil is when it gets another chance, and refusal says why not before.
	avoidedUntil time.Time
	refusal      string
}

func wasRejected(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed && strings.HasPrefix(pod.Status.Message, rejectedPrefix)
}

func (s *scheduler) noteSent(p *podState, node string) {
	if n := s.nodes[node]; n != nil {
		put(&n.record.sent, p.pod.UID, struct{}{})
	}
}

// noteStarted clears a node's record. One whose device plugin is broken still starts pods that
// have no GPUs, so those prove nothing.
func (s *scheduler) noteStarted(p *podState) {
	n := s.nodes[p.pod.Spec.NodeName]
	if n == nil {
		return
	}
	_, sent := n.record.sent[p.pod.UID]
	if delete(n.record.sent, p.pod.UID); sent && (p.member.Devices.Count > 0 || n.spec.Allocatable == 0) {
		n.record = record{}
	}
}

func (s *scheduler) noteRejected(pod *corev1.Pod, now time.Time) {
	n := s.nodes[pod.Spec.NodeName]
	if n == nil || n.node == nil || !wasRejected(pod) || request.RefusedForItsSpec(pod) {
		return
	}
	r := &n.record
	if _, sent := r.sent[pod.UID]; !sent {
		return
	}
	if r.sent, r.strikes = nil, r.strikes+1; r.strikes < strikesToAvoid || s.settings.AvoidFor.Duration == 0 {
		return
	}
	r.avoidedUntil = now.Add(s.settings.AvoidFor.Duration << min(r.strikes-strikesToAvoid, mostDoublings))
	r.refusal = explain.Avoided(r.strikes, r.avoidedUntil, strings.TrimPrefix(pod.Status.Message, rejectedPrefix+": "))
	s.log.Info("Avoiding a node", "node", n.node.Name, "cause", r.refusal)
	s.reporter.tell(corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: n.node.Name, UID: n.node.UID}, corev1.EventTypeWarning, "Avoided", r.refusal)
	s.queue.Retry()
	s.alarms.set(r.avoidedUntil, func(time.Time) {
		s.queue.Retry()
		s.line.changed = true
	})
}

func (n *nodeState) avoided(now time.Time) bool { return n != nil && now.Before(n.record.avoidedUntil) }

// gpuFault is news for the pods that hold one GPU.
type gpuFault struct {
	v1alpha1.GPUFault
	usable bool
}

func faultsOf(t *v1alpha1.GPUTopology) (faults []gpuFault) {
	if t == nil {
		return nil
	}
	for _, f := range t.Status.Unavailable {
		faults = append(faults, gpuFault{f, false})
	}
	for _, f := range t.Status.Degraded {
		faults = append(faults, gpuFault{f, true})
	}
	return slices.DeleteFunc(faults, func(f gpuFault) bool { return f.Index < 0 || f.Index >= topology.MaxGPUs })
}

// newFaults returns, by node, the faults that the news has and the scheduler does not know of.
func (s *scheduler) newFaults(n *news) (fresh map[string][]gpuFault) {
	for name, t := range n.topologies {
		var known []gpuFault
		if state := s.nodes[name]; state != nil {
			known = faultsOf(state.topology)
		}
		if faults := slices.DeleteFunc(faultsOf(t), func(f gpuFault) bool { return slices.Contains(known, f) }); len(faults) > 0 {
			put(&fresh, name, faults)
		}
	}
	return fresh
}

// tellOfFaults gives an event to each pod that holds a GPU with a new fault.
func (s *scheduler) tellOfFaults(fresh map[string][]gpuFault) {
	if len(fresh) == 0 {
		return
	}
	for o, gpus := range s.cluster.Occupants() {
		for _, f := range fresh[o.Node] {
			p := s.pods[types.UID(o.Member.ID)]
			if p == nil || p.pod.Spec.NodeName == "" || !gpus.Has(int(f.Index)) {
				continue
			}
			reason := "GPUFailed"
			if f.usable {
				reason = "NVLinkDegraded"
			}
			s.reporter.tell(podReference(p.pod), corev1.EventTypeWarning, reason, explain.GPUFault(o.Node, f.GPUFault, f.usable))
		}
	}
}
