package e2e

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

const (
	impossibleJob = "impossible"
	// longRun is the Job that runs until the test deletes it.
	longRun = "long-run"
	// chaosWaitLimit allows for the Job controller's back-off after five pods that a kubelet refused.
	chaosWaitLimit = 4 * waitLimit
)

var preemptedFor = regexp.MustCompile(`^Preempted for gang [^/]+/(\S+)`)

// referee judges a chaos round from outside. It looks only at states that the API server really had:
// after each event of an unbroken watch, and at each new list.
type referee struct {
	limits     map[string]int
	guaranteed string

	mu sync.Mutex // guards the fields below
	// live has the pods that hold GPUs, and last the last state of every pod.
	live, last map[string]*v1.Pod
	jobs       map[string]*jobRecord
	deadNodes  sets.Set[string]
	binds      int
	// stops counts suspensions.
	stops       int
	longestStop time.Duration
	// calmSince is zero during a fault that can stop a gang half bound.
	calmSince time.Time
	evictions []eviction
	fouls     []error
}

type jobRecord struct {
	sample                  *v1.Pod
	size, succeeded, failed int
	// together is the most of its pods that held GPUs at once.
	together  int
	firstBind time.Time
	// excused is set if a fault came between its first bind and its first end.
	excused  bool
	complete bool
	// retriesSpent is how many failures the Job has counted, and refused how many of its pods a kubelet would not start.
	retriesSpent, refused int
	suspendedSince        time.Time
}

type eviction struct {
	victim   *v1.Pod
	newcomer string
}

func (r *referee) watch(c *cluster) (stop func()) {
	r.live, r.last, r.jobs, r.calmSince = map[string]*v1.Pod{}, map[string]*v1.Pod{}, map[string]*jobRecord{}, time.Now().Add(-time.Hour)
	r.deadNodes = sets.New[string]()
	ctx, cancel := context.WithCancel(c.ctx)
	var running sync.WaitGroup
	pods, jobs := c.kube.CoreV1().Pods(c.ns), c.kube.BatchV1().Jobs(c.ns)
	running.Go(func() {
		followList(ctx, pods.List, pods.Watch, func(list *v1.PodList) { r.see(true, false, list.Items...) },
			func(pod *v1.Pod, deleted bool) { r.see(false, deleted, *pod) })
	})
	running.Go(func() {
		followList(ctx, jobs.List, jobs.Watch, func(list *batchv1.JobList) { r.seeJobs(list.Items...) },
			func(job *batchv1.Job, _ bool) { r.seeJobs(*job) })
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// followList lists and then watches until ctx ends, and lists again whenever the watch breaks.
func followList[List metav1.ListInterface, Object any](ctx context.Context,
	list func(context.Context, metav1.ListOptions) (List, error), watchFrom func(context.Context, metav1.ListOptions) (watch.Interface, error),
	listed func(List), changed func(object Object, deleted bool),
) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		all, err := list(ctx, metav1.ListOptions{})
		if err != nil {
			return
		}
		listed(all)
		w, err := watchFrom(ctx, metav1.ListOptions{ResourceVersion: all.GetResourceVersion()})
		if err != nil {
			return
		}
		defer w.Stop()
		for event := range w.ResultChan() {
			if object, ok := event.Object.(Object); ok {
				changed(object, event.Type == watch.Deleted)
			}
		}
	}, 100*time.Millisecond)
}

// seeJobs takes every suspension for Gangline's, as nobody else suspends a Job here.
func (r *referee) seeJobs(jobs ...batchv1.Job) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range jobs {
		seen, job := &jobs[i], r.jobs[jobs[i].Name]
		job.complete, job.retriesSpent = seen.Status.CompletionTime != nil, int(seen.Status.Failed)
		for _, condition := range seen.Status.Conditions {
			if condition.Type == batchv1.JobFailureTarget && condition.Status == v1.ConditionTrue {
				r.foul("%s has failed: %s Its pods were:%s", seen.Name, condition.Message, r.describePods(seen.Name))
			}
		}
		switch suspended := *seen.Spec.Suspend; {
		case suspended && job.suspendedSince.IsZero():
			job.suspendedSince = time.Now()
			r.stops++
		case !suspended && !job.suspendedSince.IsZero():
			r.longestStop = max(r.longestStop, time.Since(job.suspendedSince))
			job.suspendedSince = time.Time{}
		}
	}
}

func (r *referee) describePods(job string) (text string) {
	for _, pod := range r.last {
		if pod.Labels[batchv1.JobNameLabel] == job {
			text += fmt.Sprintf("\n  %s %s %v", pod.CreationTimestamp.Format(time.TimeOnly), summarize(pod), pod.Finalizers)
		}
	}
	return text
}

func (r *referee) see(whole, deleted bool, pods ...v1.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if whole {
		clear(r.live)
	}
	for i := range pods {
		pod := &pods[i]
		r.note(pod, r.last[pod.Name])
		r.last[pod.Name] = pod
		delete(r.live, pod.Name)
		if pod.Spec.NodeName != "" && !hasEnded(pod) && !deleted {
			r.live[pod.Name] = pod
		}
	}
	owners, held, together := map[string]string{}, map[string]int{}, map[*jobRecord]int{}
	for _, pod := range r.live {
		for _, uuid := range assignedUUIDs(pod) {
			if owners[uuid] != "" {
				r.foul("GPU %s belongs to both %s and %s", uuid, owners[uuid], pod.Name)
			}
			owners[uuid] = pod.Name
		}
		user, job := pod.Annotations[v1alpha1.AnnotationOwner], r.jobs[pod.Labels[batchv1.JobNameLabel]]
		if until := accounting.CountsUntil(pod); until.IsZero() || time.Now().Before(until) {
			held[user] += gpusAsked(pod)
		}
		if held[user] > r.limits[user] {
			r.foul("%s holds %d GPUs, past the limit of %d", user, held[user], r.limits[user])
		}
		together[job]++
		job.together = max(job.together, together[job])
	}
}

func (r *referee) note(pod, before *v1.Pod) {
	job := r.jobs[pod.Labels[batchv1.JobNameLabel]]
	job.sample = pod
	if before == nil {
		before = &v1.Pod{}
	}
	if pod.Spec.NodeName != "" && before.Spec.NodeName == "" {
		r.binds++
		if job.firstBind.IsZero() {
			job.firstBind = time.Now()
		}
	}
	if hasEnded(pod) && !hasEnded(before) {
		if job.succeeded+job.failed == 0 {
			job.excused = r.calmSince.IsZero() || r.calmSince.After(job.firstBind)
		}
		if pod.Status.Phase == v1.PodSucceeded {
			job.succeeded++
		} else {
			job.failed++
		}
		if strings.HasPrefix(pod.Status.Message, "Pod was rejected") {
			job.refused++
		}
	}
	for _, condition := range pod.Status.Conditions {
		if found := preemptedFor.FindStringSubmatch(condition.Message); found != nil && isDisrupted(pod) && !isDisrupted(before) {
			r.evictions = append(r.evictions, eviction{pod, found[1]})
		}
	}
}

func (r *referee) foul(format string, args ...any) {
	if len(r.fouls) < 20 {
		r.fouls = append(r.fouls, fmt.Errorf(format, args...))
	}
}

func (r *referee) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

// during runs a fault that may leave a gang half bound until it is over.
func (r *referee) during(fault func()) {
	r.locked(func() { r.calmSince = time.Time{} })
	fault()
	r.locked(func() { r.calmSince = time.Now() })
}

// submit tells the referee of a Job, and creates it as a user.
func (r *referee) submit(user *cluster, job *batchv1.Job) {
	r.locked(func() { r.jobs[job.Name] = &jobRecord{size: int(*job.Spec.Completions)} })
	user.eventually(job.Name+" is accepted", func() error { return client.IgnoreAlreadyExists(user.tryCreate(job)) })
}

// await waits for a check, which runs under the lock. A foul ends the test at once, while the logs
// still show its cause.
func (r *referee) await(c *cluster, what string, check func() error) {
	c.t.Helper()
	waitUntil(c.t, chaosWaitLimit, what, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		for name, job := range r.jobs {
			if !job.suspendedSince.IsZero() && time.Since(job.suspendedSince) > waitLimit {
				r.foul("%s stays suspended. Its pods were:%s", name, r.describePods(name))
			}
		}
		c.must(errors.Join(r.fouls...))
		return check()
	})
}

// openJobs names the Jobs that are still to complete. The caller holds the lock.
func (r *referee) openJobs() (names []string) {
	for name, job := range r.jobs {
		if !job.complete && name != impossibleJob && name != longRun {
			names = append(names, name)
		}
	}
	return names
}

func (r *referee) unfinished() (n int) {
	r.locked(func() { n = len(r.openJobs()) })
	return n
}

// runningPods leaves out those that are being deleted. The caller holds the lock.
func (r *referee) runningPods(job string) (pods []*v1.Pod) {
	for _, name := range slices.Sorted(maps.Keys(r.live)) {
		if pod := r.live[name]; pod.Labels[batchv1.JobNameLabel] == job && pod.Status.Phase == v1.PodRunning && pod.DeletionTimestamp == nil {
			pods = append(pods, pod)
		}
	}
	return pods
}

// waitBinds returns after some more binds, or when the only Jobs left wait for Kubernetes: to miss a
// dead node, or to end a back-off.
func (r *referee) waitBinds(c *cluster, more int) {
	c.t.Helper()
	var want int
	r.locked(func() { want = r.binds + more })
	r.await(c, "more pods are bound", func() error {
		open := sets.New(slices.DeleteFunc(r.openJobs(), func(name string) bool { return r.jobs[name].refused > 0 })...)
		for _, pod := range r.live {
			if r.deadNodes.Has(pod.Spec.NodeName) && pod.DeletionTimestamp == nil {
				open.Delete(pod.Labels[batchv1.JobNameLabel])
			}
		}
		if r.binds < want && open.Len() > 0 {
			return fmt.Errorf("the cluster stands still, with %v to run", sets.List(open))
		}
		return nil
	})
}

// verdict adds what can be judged only at the end.
func (r *referee) verdict(c *cluster) []error {
	for name, job := range r.jobs {
		if name == impossibleJob && !job.firstBind.IsZero() || name != impossibleJob && job.together < job.size && job.failed == 0 && !job.excused {
			r.foul("%s ran with at most %d of its %d pods", name, job.together, job.size)
		}
		if job.retriesSpent > job.refused {
			r.foul("%s spent %d retries, and kubelets refused %d of its pods:%s", name, job.retriesSpent, job.refused, r.describePods(name))
		}
		if !job.suspendedSince.IsZero() {
			r.foul("%s was left suspended", name)
		}
	}
	for _, e := range r.evictions {
		newcomer := r.jobs[e.newcomer]
		if *newcomer.sample.Spec.Priority <= *e.victim.Spec.Priority && newcomer.sample.Annotations[v1alpha1.AnnotationOwner] != r.guaranteed {
			r.foul("%s had no grounds to evict %s", e.newcomer, e.victim.Name)
		}
		if newcomer.firstBind.IsZero() {
			r.foul("%s evicted %s and never ran", e.newcomer, e.victim.Name)
		}
	}
	for _, line := range readRecords[control.Started](c, control.StartsFile) {
		if pod := r.last[line.Pod]; pod != nil && !sets.New(line.UUIDs...).Equal(sets.New(assignedUUIDs(pod)...)) {
			r.foul("%s received GPUs %v and was assigned %v", line.Pod, line.UUIDs, assignedUUIDs(pod))
		}
	}
	return r.fouls
}

func (r *referee) summary() string {
	refused, split := 0, 0
	for name, job := range r.jobs {
		refused += job.refused
		if name != impossibleJob && job.together < job.size {
			split++
		}
	}
	return fmt.Sprintf("%d binds, %d pods preempted, %d suspensions of at most %v, %d pods refused by a kubelet, %d gangs that a fault kept from ever running whole",
		r.binds, len(r.evictions), r.stops, r.longestStop.Round(time.Second), refused, split)
}
