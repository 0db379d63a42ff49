package trainingjob

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	// A failed trainer's pod stays for firstBackOff, then twice that, and so on, before it is replaced.
	firstBackOff   = 2 * time.Second
	longestBackOff = 5 * time.Minute
	// fallout is how long after a disruption the failures of the pods that lived through it are put
	// down to it. Trainers crash when a peer disappears.
	fallout = 2 * time.Minute
	// yieldAfter is how long a needed pod waits for a place before an extra trainer gives up its own.
	yieldAfter = 30 * time.Second
)

// plan is what a job needs done. Making one does no I/O.
type plan struct {
	status v1alpha1.TrainingJobStatus
	create []member
	// Pods to stop are kept, for their logs.
	remove, stop []*corev1.Pod
	// wake is when to look again even if nothing changes, or zero.
	wake time.Time

	job  *Job
	pods map[member]*corev1.Pod
	now  time.Time
	// succeeded and failures are the status's record, by index.
	succeeded map[int]bool
	failures  map[int]v1alpha1.TrainerFailure
}

// decide takes the job's own pods, and the latest disruption that the watch has seen.
func decide(job *Job, pods []*corev1.Pod, disrupted, now time.Time) *plan {
	p := newPlan(job, pods, now)
	if !job.finished() {
		p.noteDisruptions(disrupted)
		p.recordOutcomes()
		p.judge()
	}
	switch {
	case p.status.CompletionTime != nil:
		p.windUp()
	case job.Spec.Suspend:
		p.suspend()
	default:
		p.keepUp()
		p.wakeWhenSteady()
		p.describe()
	}
	p.count()
	p.noteToken()
	return p
}

func newPlan(job *Job, pods []*corev1.Pod, now time.Time) *plan {
	p := &plan{
		status: *job.Status.DeepCopy(), job: job, now: now,
		pods: map[member]*corev1.Pod{}, succeeded: map[int]bool{}, failures: map[int]v1alpha1.TrainerFailure{},
	}
	byName := map[string]*corev1.Pod{}
	for _, pod := range pods {
		byName[pod.Name] = pod
	}
	for _, m := range job.members() {
		if pod := byName[job.podName(m)]; pod != nil {
			p.pods[m] = pod
		}
	}
	for _, index := range p.status.SucceededTrainers {
		p.succeeded[int(index)] = true
	}
	for _, f := range p.status.Failures {
		p.failures[int(f.Index)] = f
	}
	return p
}

func (p *plan) reached(at time.Time) bool { return !p.now.Before(at) }

// wakeAt has the job looked at again at a time, unless that has come already.
func (p *plan) wakeAt(at time.Time) {
	if !p.reached(at) && (p.wake.IsZero() || at.Before(p.wake)) {
		p.wake = at
	}
}

// stamp is now, as the API server will store it.
func (p *plan) stamp() *metav1.Time { return new(metav1.NewTime(p.now).Rfc3339Copy()) }

func (p *plan) lastDisruption() time.Time {
	return ptr.Deref(p.status.LastDisruptionTime, metav1.Time{}).Time
}

func (p *plan) noteDisruptions(latest time.Time) {
	for _, pod := range p.pods {
		latest = later(latest, disruptedAt(pod))
	}
	if latest.After(p.lastDisruption()) {
		p.status.LastDisruptionTime = &metav1.Time{Time: latest}
	}
}

// blameless reports whether a failure is not the trainer's own.
func (p *plan) blameless(pod *corev1.Pod) bool {
	last := p.lastDisruption()
	return refusedByKubelet(pod) || !pod.CreationTimestamp.After(last) && p.now.Before(last.Add(fallout))
}

// recordOutcomes puts how each trainer's pod ended into the status, where it outlasts the pod.
func (p *plan) recordOutcomes() {
	for m, pod := range p.pods {
		if m.isTrainer() && !p.settled(m) && endedItself(pod, corev1.PodSucceeded) {
			p.succeeded[m.index] = true
		}
	}
	for m, pod := range p.pods {
		// The failure of an extra or a replacement that is no longer wanted does not count: it may have
		// started after its peers had finished.
		f := p.failures[m.index]
		counts := p.wanted(m) || !p.settled(m) && !p.job.isExtra(m) && f.Count == 0
		if m.isTrainer() && counts && endedItself(pod, corev1.PodFailed) && f.PodUID != pod.UID && !p.blameless(pod) {
			p.failures[m.index] = v1alpha1.TrainerFailure{
				Index: int32(m.index), Count: f.Count + 1, Final: f.Count >= ptr.Deref(p.job.Spec.BackoffLimit, 0) || !p.wanted(m),
				PodUID: pod.UID, Time: *p.stamp(), Message: causeOfFailure(pod),
			}
		}
	}
	p.status.SucceededTrainers, p.status.Failures = nil, nil
	for _, index := range slices.Sorted(maps.Keys(p.succeeded)) {
		p.status.SucceededTrainers = append(p.status.SucceededTrainers, int32(index))
	}
	for _, index := range slices.Sorted(maps.Keys(p.failures)) {
		p.status.Failures = append(p.status.Failures, p.failures[index])
	}
}

// settled reports whether a member has ended for good, one way or the other.
func (p *plan) settled(m member) bool {
	if m.isTrainer() {
		return p.succeeded[m.index] || p.failures[m.index].Final
	}
	// Trainers may tell their servers to exit.
	return m != theMaster && endedItself(p.pods[m], corev1.PodSucceeded)
}

// wanted reports whether a member should have a pod. When the trainers of an elastic job begin to
// succeed the work has run out, and a newcomer would wait for peers that have gone.
func (p *plan) wanted(m member) bool {
	switch {
	case p.settled(m):
		return false
	case p.job.isExtra(m):
		return len(p.succeeded) == 0
	}
	return workload.TrainingJobNeeds(m.role, m.index, p.job.minTrainers(), len(p.succeeded))
}

// needed lists the members that the job cannot run without.
func (p *plan) needed() []member {
	return slices.DeleteFunc(p.job.members(), func(m member) bool { return p.job.isExtra(m) || !p.wanted(m) })
}

// judge ends the job when too many trainers have failed, or none has work left.
func (p *plan) judge() {
	started, busy := 0, false
	var failed []v1alpha1.TrainerFailure
	for i := range p.job.maxTrainers() {
		m := member{v1alpha1.RoleTrainer, i}
		if !p.job.isExtra(m) || placed(p.pods[m]) || p.succeeded[i] || p.failures[i].Count > 0 {
			started++
		}
		if p.failures[i].Final {
			failed = append(failed, p.failures[i])
		}
		busy = busy || p.wanted(m) || placed(p.pods[m])
	}
	switch {
	case len(failed) > 0 && 100*len(failed) >= int(p.job.Spec.FailurePercent)*started:
		p.fail(failed, started)
	case !busy:
		p.succeed(len(failed))
	}
}

// windUp stops a finished job's trainers, whose pods stay for their logs, and removes its other pods.
func (p *plan) windUp() {
	for m, pod := range p.pods {
		switch {
		case leaving(pod):
		case !m.isTrainer() || waiting(pod):
			p.remove = append(p.remove, pod)
		case active(pod) && ptr.Deref(pod.Spec.ActiveDeadlineSeconds, 0) != 1:
			p.stop = append(p.stop, pod)
		}
	}
}

func (p *plan) suspend() {
	for m, pod := range p.pods {
		if !leaving(pod) && !p.settled(m) {
			p.remove = append(p.remove, pod)
		}
	}
	p.describeSuspended()
}

// keepUp gives each member that should have one a live pod.
func (p *plan) keepUp() {
	// Extra trainers queue once the minimum runs.
	grows := p.job.elastic() && !slices.ContainsFunc(p.needed(), func(m member) bool { return !running(p.pods[m]) })
	if grows {
		p.wakeAt(p.growAt())
		grows = p.reached(p.growAt())
	}
	revisions := map[string]string{}
	for _, m := range p.job.members() {
		pod, wanted := p.pods[m], p.wanted(m) && (grows || !p.job.isExtra(m))
		if revisions[m.role] == "" {
			revisions[m.role] = p.job.revision(m.role)
		}
		remove := false
		switch {
		case pod == nil && wanted:
			p.create = append(p.create, m)
		case pod == nil || leaving(pod):
		case !wanted:
			remove = waiting(pod) || !p.wanted(m) && pod.Status.Phase == corev1.PodPending
		case request.Ended(pod):
			p.wakeAt(p.replaceAt(m))
			remove = p.reached(p.replaceAt(m))
		case pod.Status.Phase == corev1.PodPending || p.crashing(m) != "":
			// This is how a wrong image, node selector or user is put right.
			remove = p.job.Problem == nil && pod.Labels[labelRevision] != revisions[m.role]
		}
		if remove {
			p.remove = append(p.remove, pod)
		}
	}
	p.yieldExtra()
}

// replaceAt returns when a member's ended pod has been there long enough.
func (p *plan) replaceAt(m member) time.Time {
	if f := p.failures[m.index]; m.isTrainer() && f.PodUID == p.pods[m].UID {
		return f.Time.Add(min(firstBackOff<<min(f.Count-1, 16), longestBackOff))
	}
	if pod := p.pods[m]; request.RefusedForItsSpec(pod) && pod.Labels[labelRevision] == p.job.revision(m.role) {
		return pod.CreationTimestamp.Add(longestBackOff)
	}
	// Pods that fail at once must not be made in a tight loop.
	return p.pods[m].CreationTimestamp.Add(firstBackOff)
}

// growAt returns when extra trainers may queue after a disruption. Whoever took the job's room may
// well want it again soon.
func (p *plan) growAt() time.Time {
	return p.lastDisruption().Add(time.Duration(ptr.Deref(p.job.Spec.Trainer.GrowDelaySeconds, 0)) * time.Second)
}

// yieldExtra removes the last extra trainer while a needed pod finds no room, as when its node has
// died. The extras are of no use without the master, a server, or the trainer that they meet at.
func (p *plan) yieldExtra() {
	var last *corev1.Pod
	var stuckSince time.Time
	for _, m := range p.job.members() {
		switch pod := p.pods[m]; {
		case p.job.isExtra(m) && placed(pod):
			last = pod
		case !p.job.isExtra(m) && waiting(pod):
			stuckSince = cmp.Or(stuckSince, pod.CreationTimestamp.Time)
		}
	}
	if last == nil || stuckSince.IsZero() {
		return
	}
	at := later(stuckSince, p.lastDisruption()).Add(yieldAfter)
	p.wakeAt(at)
	if p.reached(at) {
		p.remove, p.status.LastDisruptionTime = append(p.remove, last), p.stamp()
	}
}
