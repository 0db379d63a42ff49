package report

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// settleFor lets a gang that is still being created, or starts at once, go without a report.
	settleFor = 500 * time.Millisecond
	// A reason whose figures alone change is rewritten ever more slowly, from and up to these waits.
	firstRewrite, slowestRewrite = time.Second, 2 * time.Minute
	// A reason is rewritten once it has been wrong for this long for each gang that waits, up to a limit.
	// The states between one gang's end and the next one's start would otherwise reach the whole queue.
	wrongForEach, wrongForAtMost = 10 * time.Millisecond, 10 * time.Second
	// renewEvery keeps an event alive: the API server drops it after an hour, and kubectl describe
	// shows a pod's reason nowhere else.
	renewEvery = 30 * time.Minute
	// rewritesPerSecond bounds the pods whose reasons are brought up to date, however long the queue is. As many
	// again may have their marks for autoscalers changed, which must not wait behind new figures.
	rewritesPerSecond = 20
	// While pods are being bound, a gang's first pod and its workload get their first reason at once. Its
	// other pods get theirs at this rate, and those that are left over are looked at again after othersAfter.
	othersPerSecond, othersAfter = 20, 5 * time.Second
)

// Reasons keeps waiting pods and their workloads told of why they wait. It is safe for concurrent use.
type Reasons struct {
	reporter                *Reporter
	rewrites, marks, others *rate.Limiter

	// mu guards byGang and the fields of each reason.
	mu     sync.Mutex
	byGang map[string]*reason
}

// reason is why one gang waits.
type reason struct {
	task            *task
	wanted, written notice
	writtenAt       time.Time
	// wrongSince is when the wanted text last came to differ from the written one.
	wrongSince time.Time
	// pause is how long after writtenAt new figures for the same cause may be written.
	pause time.Duration
}

// notice is a Message that names its pods. To hold them would keep their older states in memory.
type notice struct {
	Cause, Text string
	Pods        []podID
	workloads   []corev1.ObjectReference
	needNodes   map[types.UID]bool
	nominated   map[types.UID]string
	// workloadsTold is true if they have this text already.
	workloadsTold bool
}

func (n *notice) sameMarks(other *notice) bool {
	return maps.Equal(n.needNodes, other.needNodes) && maps.Equal(n.nominated, other.nominated)
}

func noticeOf(m Message) notice {
	n := notice{Cause: m.Cause, Text: m.Text, Pods: make([]podID, len(m.Pods)), workloads: m.workloads(), needNodes: m.NeedNodes, nominated: m.Nominated}
	for i, pod := range m.Pods {
		n.Pods[i] = idOf(pod)
	}
	return n
}

// NewReasons returns reasons that are written by a reporter.
func NewReasons(r *Reporter) *Reasons {
	return &Reasons{
		reporter: r, byGang: map[string]*reason{}, marks: rate.NewLimiter(rewritesPerSecond, 10*rewritesPerSecond),
		rewrites: rate.NewLimiter(rewritesPerSecond, 10*rewritesPerSecond), others: rate.NewLimiter(othersPerSecond, 10*othersPerSecond),
	}
}

// Set says why the gang with this key waits.
func (all *Reasons) Set(key string, m Message) {
	wanted := noticeOf(m)
	all.mu.Lock()
	defer all.mu.Unlock()
	r := all.byGang[key]
	if r == nil {
		r = &reason{}
		r.task = &task{made: time.Now(), lasting: true, write: func(ctx context.Context) error { return all.write(ctx, r) }}
		all.byGang[key] = r
	}
	if r.wanted.Text == r.written.Text {
		r.wrongSince = time.Now()
	}
	if r.wanted.Text != wanted.Text || !slices.Equal(r.wanted.Pods, wanted.Pods) || !r.wanted.sameMarks(&wanted) {
		all.reporter.work.AddAfter(r.task, settleFor)
	}
	r.wanted = wanted
}

// Forget stops reporting a gang's reason.
func (all *Reasons) Forget(key string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if r := all.byGang[key]; r != nil {
		r.wanted, r.written = notice{}, notice{}
		delete(all.byGang, key)
	}
}

func (all *Reasons) write(ctx context.Context, r *reason) error {
	wanted, renew, after := all.due(r)
	if after > 0 {
		all.reporter.work.AddAfter(r.task, after)
	}
	if after > 0 || wanted.Text == "" {
		return nil
	}
	for i, pod := range wanted.Pods {
		if i > 0 && !all.hasTimeFor(pod) {
			wanted.Pods = wanted.Pods[:i]
			all.reporter.work.AddAfter(r.task, othersAfter)
			break
		}
		if err := all.reporter.markWaiting(ctx, pod, &wanted, renew); err != nil {
			all.noteInPart(r)
			return err
		}
	}
	for _, object := range wanted.workloads {
		if wanted.workloadsTold {
			break
		}
		if err := all.reporter.record(ctx, object, corev1.EventTypeWarning, waitingReason, wanted.Text); err != nil {
			return err
		}
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	r.pause = min(2*r.pause, slowestRewrite)
	if wanted.Cause != r.written.Cause {
		r.pause = firstRewrite
	}
	r.written, r.writtenAt, r.wrongSince = wanted, time.Now(), time.Now()
	all.reporter.work.AddAfter(r.task, renewEvery)
	return nil
}

// noteInPart has a gang's pods looked at again even if its reason changes back, since some may show another.
func (all *Reasons) noteInPart(r *reason) {
	all.mu.Lock()
	defer all.mu.Unlock()
	r.written.Pods = nil
}

// hasTimeFor reports whether a pod's reason can be written now. A first one uses up some of the rate.
func (all *Reasons) hasTimeFor(id podID) bool {
	pod := id.in(all.reporter.pods)
	return pod == nil || Condition(pod, corev1.PodScheduled) != nil || all.reporter.binds.quiet() || all.others.Allow()
}

// due returns the message to write now, or how long to put it off.
func (all *Reasons) due(r *reason) (wanted notice, renew bool, after time.Duration) {
	all.mu.Lock()
	defer all.mu.Unlock()
	age := time.Since(r.writtenAt)
	renew = age >= renewEvery
	unsettled := min(time.Duration(len(all.byGang))*wrongForEach, wrongForAtMost) - time.Since(r.wrongSince)
	switch {
	case r.wanted.Text == "" || !slices.Equal(r.wanted.Pods, r.written.Pods) || renew:
	case !r.wanted.sameMarks(&r.written):
		if !all.marks.AllowN(time.Now(), min(len(r.wanted.Pods), all.marks.Burst())) {
			after = 5 * firstRewrite
		}
	case r.wanted.Text == r.written.Text:
		after = renewEvery - age
	case unsettled > 0:
		after = unsettled
	case age < r.pause && r.wanted.Cause == r.written.Cause:
		after = r.pause - age
	default:
		allowed := all.rewrites.AllowN(time.Now(), min(len(r.wanted.Pods), all.rewrites.Burst()))
		if !allowed {
			after = max(r.pause, 5*firstRewrite)
		}
	}
	wanted = r.wanted
	wanted.workloadsTold = wanted.Text == r.written.Text && !renew && slices.Equal(wanted.workloads, r.written.workloads)
	// A pod that shows the reason already needs no event, unless the last one is getting old.
	return wanted, renew && !r.writtenAt.IsZero(), after
}
