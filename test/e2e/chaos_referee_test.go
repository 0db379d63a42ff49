package e2e

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const impossibleJob = "impossible"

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
	binds      int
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
	excused bool
}

type eviction struct {
	victim   *v1.Pod
	newcomer string
}

func (r *referee) watch(c *cluster) (stop func()) {
	r.live, r.last, r.jobs, r.calmSince = map[string]*v1.Pod{}, map[string]*v1.Pod{}, map[string]*jobRecord{}, time.Now().Add(-time.Hour)
	ctx, cancel := context.WithCancel(c.ctx)
	var running sync.WaitGroup
	running.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			pods := c.kube.CoreV1().Pods(c.ns)
			list, err := pods.List(ctx, metav1.ListOptions{})
			if err != nil {
				return
			}
			r.see(true, false, list.Items...)
			w, err := pods.Watch(ctx, metav1.ListOptions{ResourceVersion: list.ResourceVersion})
			if err != nil {
				return
			}
			defer w.Stop()
			for event := range w.ResultChan() {
				if pod, ok := event.Object.(*v1.Pod); ok {
					r.see(false, event.Type == watch.Deleted, *pod)
				}
			}
		}, 100*time.Millisecond)
	})
	return func() {
		cancel()
		running.Wait()
	}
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
		held[user] += gpusAsked(pod)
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

// expect tells the referee of a Job's size.
func (r *referee) expect(job *batchv1.Job) {
	r.locked(func() { r.jobs[job.Name] = &jobRecord{size: int(*job.Spec.Completions)} })
}

func (r *referee) finished() (n int) {
	r.locked(func() {
		for _, job := range r.jobs {
			if job.succeeded >= job.size {
				n++
			}
		}
	})
	return n
}

// waitBinds returns after some more binds, or when none is left to come.
func (r *referee) waitBinds(c *cluster, more, submitted int) {
	c.t.Helper()
	var binds, want int
	r.locked(func() { want = r.binds + more })
	waitUntil(c.t, 2*waitLimit, "more pods are bound", func() error {
		r.locked(func() { binds = r.binds })
		if binds < want && r.finished() < submitted {
			return errors.New("the cluster stands still")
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
	for _, line := range c.containers() {
		if pod := r.last[line.Pod]; pod != nil && !slices.Equal(line.GPUs, c.assignedGPUs(pod)) {
			r.foul("%s received GPUs %v and was assigned %v", line.Pod, line.GPUs, c.assignedGPUs(pod))
		}
	}
	return r.fouls
}

func (r *referee) summary() string {
	failed, split := 0, 0
	for name, job := range r.jobs {
		failed += job.failed
		if name != impossibleJob && job.together < job.size {
			split++
		}
	}
	return fmt.Sprintf("%d binds, %d pods preempted, %d ended as failed, %d gangs that a fault kept from ever running whole", r.binds, len(r.evictions), failed, split)
}
