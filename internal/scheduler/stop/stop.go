// Package stop ends pods without failing their workloads. It suspends a workload, waits for its pods
// to end and resumes it, or else deletes the pods in a way that a Job does not count.
//
// It makes the API requests, so nothing in it may be called in the scheduler's loop. It knows nothing
// of gangs, or of why pods are stopped.
package stop

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// patience is how long a suspension may be turned down, or go unheeded, before the pods are deleted.
const patience = 30 * time.Second

// Events records events. It is a *report.Reporter.
type Events interface {
	Tell(object corev1.ObjectReference, kind, reason, text string)
	Announce(m report.Message, kind, reason string)
}

// Cluster is what a Stopper reads and writes.
type Cluster struct {
	Client    coreclient.PodsGetter
	Workloads dynamic.Interface
	// Pods has no pods that have finished.
	Pods    corelisters.PodLister
	Nodes   corelisters.NodeLister
	Objects workload.Objects
	Events  Events
}

// Stopper stops pods. It is safe for concurrent use.
type Stopper struct {
	pods        *pods
	suspensions *suspensions
	events      Events
	maxGrace    time.Duration
}

// GraceOf returns how long a pod gets to end when it is stopped for a reason. The time is cut to
// maxGrace where somebody waits, or where it would let the pod outlast its time limit.
func GraceOf(pod *corev1.Pod, reason string, maxGrace time.Duration) time.Duration {
	grace := workload.Grace(&pod.Spec)
	if slices.Contains([]string{report.Preempted, report.Booked, report.Reclaimed, report.TimedOut, report.Moved, report.GuestStopped}, reason) {
		return min(grace, maxGrace)
	}
	return grace
}

// New returns a Stopper for a cluster, with maxGrace as for GraceOf.
func New(c Cluster, maxGrace time.Duration) *Stopper {
	return &Stopper{
		pods:        &pods{client: c.Client, cache: c.Pods, nodes: c.Nodes, objects: c.Objects},
		suspensions: &suspensions{client: c.Workloads, events: c.Events, byWorkload: map[types.UID]*suspension{}},
		events:      c.Events,
		maxGrace:    maxGrace,
	}
}

// Request is one stop of some or all of a gang's pods.
type Request struct {
	// Victims get the condition DisruptionTarget with this Reason, and an event. With report.TimedOut, a
	// workload that loses all its pods is ended and not resumed.
	Victims report.Message
	Reason  string
	// Whole is true if the gang keeps no pod that has a place. Waiting has its pods without one that go too.
	Whole   bool
	Waiting []*corev1.Pod
	// Until, if it is not nil, keeps the workloads suspended until it is closed.
	Until <-chan struct{}
}

// part is the pods of a stop that go by the same means.
type part struct {
	// workload is suspended for them. If it is empty, they are deleted.
	workload corev1.ObjectReference
	victims  []*corev1.Pod
	// others are the workload's other pods, which go with its suspension.
	others []*corev1.Pod
	// suspended is true if the workload has been told to end its pods, by anybody.
	suspended bool
}

// Stop returns when the pods have ended or never will, and their workloads have been resumed. It
// marks all victims before any pod ends, so that a successor can finish what a crash cuts short.
// The Eviction API is of no use here: it could take half a gang and refuse the rest.
func (s *Stopper) Stop(ctx context.Context, r Request) {
	parts := s.divide(ctx, r)
	s.pods.mark(ctx, r.Victims.Pods, disruption(r.Reason, r.Victims.Text), true)
	s.pods.mark(ctx, r.Waiting, nil, true)
	s.announce(r.Victims, r.Reason)
	s.deleteSlow(ctx, r.Victims.Pods, r.Reason)

	// No other pod is deleted before all workloads are suspended, since its peers may crash at its loss.
	var suspending, all sync.WaitGroup
	suspending.Add(len(parts))
	for _, p := range parts {
		all.Go(func() {
			if p.workload.UID != "" {
				held := s.suspensions.enter(p.workload)
				defer held.leave(ctx)
				var err error
				if p.suspended, err = held.suspend(ctx, r.Reason == report.TimedOut); err != nil && ctx.Err() == nil {
					s.events.Tell(p.workload, corev1.EventTypeWarning, reasonNotSuspended, explain.NotSuspended(err.Error()))
				}
			}
			suspending.Done()
			suspending.Wait()
			s.see(ctx, p, r.Victims.Workload)
			if p.suspended && r.Until != nil {
				select {
				case <-r.Until:
				case <-ctx.Done():
				}
			}
		})
	}
	all.Wait()
}

// Evict deletes pods of another scheduler as kube-scheduler does its victims, and returns when it has.
func (s *Stopper) Evict(ctx context.Context, m report.Message, reason string) {
	s.pods.mark(ctx, m.Pods, disruption(reason, m.Text), false)
	s.announce(m, reason)
	s.deleteSlow(ctx, m.Pods, reason)
	s.pods.delete(ctx, m.Pods, nil)
}

// Hurry deletes pods again that have been deleted with more time than a victim gets. The API server
// counts the new period from the first deletion, and the agent holds the pods to it.
func (s *Stopper) Hurry(ctx context.Context, m report.Message) {
	s.announce(m, report.Preempted)
	s.pods.delete(ctx, m.Pods, new(int64(s.maxGrace.Seconds())))
}

// deleteSlow deletes the victims that do not get all of their grace period. That cannot be left to the
// operator of a suspended workload and mended afterwards: a kubelet keeps to the grace period of the
// first deletion that it sees. A pod that is ending already is left to Hurry.
func (s *Stopper) deleteSlow(ctx context.Context, victims []*corev1.Pod, reason string) {
	slow := slices.DeleteFunc(slices.Clone(victims), func(seen *corev1.Pod) bool {
		pod := report.Latest(s.pods.cache, seen)
		return pod == nil || pod.DeletionTimestamp != nil || GraceOf(pod, reason, s.maxGrace) == workload.Grace(&pod.Spec)
	})
	s.pods.delete(ctx, slow, new(int64(s.maxGrace.Seconds())))
}

func (s *Stopper) announce(m report.Message, reason string) {
	for _, pod := range m.Pods {
		s.events.Tell(report.PodReference(pod), corev1.EventTypeWarning, report.EvictionEvents[reason], m.Text)
	}
	s.events.Announce(m, corev1.EventTypeWarning, report.EvictionEvents[reason])
}

// divide chooses the means for each pod.
func (s *Stopper) divide(ctx context.Context, r Request) []*part {
	byWorkload, worst := map[corev1.ObjectReference][]*corev1.Pod{}, map[corev1.ObjectReference]workload.Deletion{}
	for _, pod := range slices.Concat(r.Victims.Pods, r.Waiting) {
		how := s.pods.stopping(ctx, pod)
		byWorkload[how.Workload] = append(byWorkload[how.Workload], pod)
		worst[how.Workload] = max(worst[how.Workload], how.Deletion)
	}
	deleted := &part{}
	parts := []*part{deleted}
	for w, victims := range byWorkload {
		// An unknown controller above a JobSet might resume it.
		ends := r.Reason == report.TimedOut && (worst[w] != workload.Harmless || w.Kind != "JobSet")
		if w.UID != "" && (worst[w] == workload.Fatal || r.Until != nil || ends || r.Whole && worst[w] == workload.Disruptive) {
			others := s.pods.of(ctx, w, victims)
			// A pod that stands alone takes its workload with it only if that has no other.
			othersStay := slices.ContainsFunc(others, mustStay) || ends && !r.Whole && len(others) > 0
			if worst[w] == workload.Fatal || !othersStay {
				parts = append(parts, &part{workload: w, victims: victims, others: others})
				continue
			}
		}
		deleted.victims = append(deleted.victims, victims...)
	}
	return parts
}

// mustStay reports whether a pod that is no victim holds a place in another gang. The workload's
// pods under other schedulers, such as a launcher, are of no use without the gang.
func mustStay(pod *corev1.Pod) bool {
	return pod.Spec.SchedulerName == v1alpha1.SchedulerName && pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil && report.EvictionOf(pod) == nil
}

// Inherit finishes the suspensions that earlier leaders have left, and returns when ctx ends.
func (s *Stopper) Inherit(ctx context.Context) {
	for ctx.Err() == nil {
		found, err := s.suspensions.unattended(ctx)
		for _, held := range found {
			go func() {
				defer held.leave(ctx)
				s.see(ctx, &part{workload: held.workload, others: s.pods.of(ctx, held.workload, nil), suspended: true}, held.workload)
			}()
		}
		// The last write of an earlier leader may land late, and a workload may be restored from a backup.
		again := 5 * time.Minute
		if err != nil {
			logRetry(ctx, err, "Looking for workloads that were left suspended")
			again = 5 * time.Second
		}
		sleep(ctx, again)
	}
}
