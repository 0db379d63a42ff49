package scheduler

import (
	"maps"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// podState is a pod, or a stand-in for one that is still to be made.
type podState struct {
	pod     *corev1.Pod
	created time.Time
	// part is its part in gang, which is nil for a pod of another scheduler.
	part   workload.Member
	gang   *gangState
	reader reader
	// options are read from its annotations. Problem says why it cannot be planned, if it cannot.
	options request.Options
	problem error
	member  *gang.Member
	// seat is its place from when it is planned until the watch shows it bound.
	seat *seat
	// until is when a stand-in's place is given up. It is zero before it has one.
	until time.Time
	// evictedAt is when it was chosen as a victim, which the watch shows only later.
	evictedAt time.Time
}

// lingerFor is a backstop: kube-scheduler's cache is normally microseconds behind.
const lingerFor = 5 * time.Second

func (p *podState) id() string    { return string(p.pod.UID) }
func (p *podState) leaving() bool { return p.pod.DeletionTimestamp != nil || !p.evictedAt.IsZero() }
func (p *podState) placed() bool  { return p.pod.Spec.NodeName != "" || p.seat != nil }

func (s *scheduler) absorbPods(n *news) {
	now := time.Now()
	for uid, pod := range n.finished {
		if pod != nil {
			s.noteEnd(pod)
			s.noteRejected(pod, now)
		}
		if old := s.succeeded[uid]; old != nil {
			s.leaveGang(old)
			delete(s.succeeded, uid)
		}
		if pod != nil && pod.Status.Phase == corev1.PodSucceeded {
			s.succeeded[uid] = &podState{pod: pod}
			s.identify(s.succeeded[uid])
		}
	}
	for uid, pod := range n.pods {
		if p := s.pods[uid]; pod == nil && p != nil {
			s.lingering[p] = now.Add(lingerFor)
		} else if pod != nil {
			s.setPod(pod)
		}
	}
	s.removeLingering(now)
}

// removeLingering frees places no sooner than kube-scheduler's cache does. Its filters would refuse
// such a place to the first gang in line, which might then evict others for nothing.
func (s *scheduler) removeLingering(now time.Time) {
	waited := false
	for p, until := range s.lingering {
		if _, err := s.cache.GetPod(p.pod); err == nil && p.pod.Spec.NodeName != "" && now.Before(until) {
			waited = waited || until.Equal(now.Add(lingerFor))
			continue
		}
		delete(s.lingering, p)
		s.removePod(p, now)
	}
	if waited {
		s.alarms.set(now.Add(lingerFor), s.removeLingering)
	}
}

func (s *scheduler) setPod(pod *corev1.Pod) {
	ours, bound := pod.Spec.SchedulerName == v1alpha1.SchedulerName, pod.Spec.NodeName != ""
	if !ours && !bound {
		return
	}
	p := s.pods[pod.UID]
	if p == nil {
		p = &podState{created: createdAt(pod)}
		s.pods[pod.UID] = p
	}
	old := p.pod
	p.pod = pod
	if bound && p.seat != nil {
		s.settle(outcome{seat: p.seat, node: pod.Spec.NodeName})
		p.seat = nil
	}
	switch {
	case ours && (old == nil || !sameAsk(old, pod)):
		if s.identify(p); old == nil && bound {
			s.finishEviction(p)
		}
	case bound && (old == nil || !maps.Equal(p.member.Charge, accounting.Requests(pod))):
		p.member = workload.MemberOf(p.pod, p.part)
		s.occupy(p)
	}
	if pod.Status.Phase == corev1.PodRunning {
		s.noteStarted(p)
	}
}

// createdAt tells apart the pods of one second by the resource version at which they are first seen.
func createdAt(pod *corev1.Pod) time.Time {
	version, _ := strconv.ParseUint(pod.ResourceVersion, 10, 64)
	return pod.CreationTimestamp.Add(time.Duration(version % uint64(time.Second)))
}

// sameAsk reports whether an update left all that planning looks at as it was.
func sameAsk(a, b *corev1.Pod) bool {
	return a.Spec.NodeName == b.Spec.NodeName && sameMeta(a, b) && len(a.Spec.SchedulingGates) == len(b.Spec.SchedulingGates) &&
		equality.Semantic.DeepEqual(a.Status.ResourceClaimStatuses, b.Status.ResourceClaimStatuses)
}

// identify works out a pod's gang, and what it asks for.
func (s *scheduler) identify(p *podState) {
	p.reader.forget()
	p.reader = reader{s: s, pod: p}
	part, err := workload.Identify(p.pod, &p.reader)
	// A running pod stays in its gang when its owners go.
	if err == nil || p.gang == nil || !p.placed() {
		if p.gang != nil && p.gang.key != part.Gang.Key {
			s.unlist(p)
		}
		p.part = part
	}
	p.gang = s.gangOf(p.part.Gang)
	s.markStale(p.gang)
	if request.Ended(p.pod) {
		p.gang.succeeded[p.pod.UID] = p
		return
	}
	p.gang.pods[p.pod.UID] = p
	p.options, p.problem = workload.OptionsOf(p.pod, s.levels)
	if err != nil {
		p.problem = err
	}
	p.member = workload.MemberOf(p.pod, p.part)
	if p.pod.Spec.NodeName != "" {
		s.occupy(p)
	}
}

// occupy records a bound pod's place.
func (s *scheduler) occupy(p *podState) {
	o := cluster.Occupant{Place: gang.Place{Member: p.member, Node: p.pod.Spec.NodeName, UUIDs: s.gpusOf(p)}, Leaving: p.leaving()}
	if grace := p.pod.Spec.TerminationGracePeriodSeconds; p.pod.DeletionTimestamp != nil {
		o.Until = p.pod.DeletionTimestamp.Time
	} else if o.Leaving && grace != nil {
		o.Until = p.evictedAt.Add(time.Duration(*grace) * time.Second)
	}
	s.cluster.Put(o)
	s.line.changed = true
}

// gpusOf returns a bound pod's GPUs. The agent's word on them beats the scheduler's.
func (s *scheduler) gpusOf(p *podState) []string {
	if uuids := s.nodes[p.pod.Spec.NodeName].heldBy(p.pod.UID); uuids != nil {
		return uuids
	}
	return request.Assigned(p.pod)
}

func (s *scheduler) removePod(p *podState, now time.Time) {
	if p.seat != nil {
		s.settle(outcome{seat: p.seat, failure: "it was deleted"})
	}
	s.cluster.Remove(p.id())
	s.leaveGang(p)
	delete(s.pods, p.pod.UID)
	s.lose(p, now)
	s.line.changed = true
}

func (s *scheduler) leaveGang(p *podState) {
	p.reader.forget()
	if p.gang != nil {
		s.unlist(p)
	}
}

func (s *scheduler) unlist(p *podState) {
	if request.Ended(p.pod) {
		delete(p.gang.succeeded, p.pod.UID)
	} else {
		delete(p.gang.pods, p.pod.UID)
	}
	s.markStale(p.gang)
}
