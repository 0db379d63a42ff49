package scheduler

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/klog/v2"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang/giveway"
	"gangline.dev/gangline/pkg/gang/lifecycle"
)

const (
	// stalledAfter is how long a gang has had no new pod before a ResourceQuota is blamed. A quota counts
	// a pod before the watch shows it, so any gang that fills one looks refused for a moment.
	stalledAfter = 3 * time.Second
	// heededWithin is how long a workload has to show that it was suspended, or to make a pod once resumed.
	heededWithin = 45 * time.Second
	// decideEvery bounds how often one namespace is looked at.
	decideEvery = 250 * time.Millisecond
)

var reasonGaveWay = report.EvictionEvents[report.GaveWay]

// resourceQuotas has the namespaces in which gangs lack pods. The zero value is ready for use.
type resourceQuotas map[string]*namespaceTurns

// namespaceTurns carries out what package giveway decides for one namespace.
type namespaceTurns struct {
	gangs     *gangs
	namespace string
	reader    reader
	byKey     map[string]*incomplete
	// due is when to decide next, or zero. No gang gives way before quietUntil, since the quotas still
	// count the pods of the last that did.
	due, quietUntil time.Time
}

// incomplete is a gang that lacks pods. It outlives the gang's pods while their workload is suspended.
type incomplete struct {
	name     string
	priority int32
	since    time.Time
	// has is its pods, and lacks the missing ones, which have numbered missing since changedAt.
	has, lacks []workload.Batch
	missing    int
	changedAt  time.Time
	// workload is what would be suspended. It is empty if the gang cannot give way.
	workload corev1.ObjectReference

	// resume is not nil while the workload is kept suspended. Heeded is true once it has shown that,
	// and asks is what it asked for then.
	resume chan struct{}
	heeded bool
	asks   string
	// resumed is true from then until the gang has a pod again.
	resumed bool
}

// note comes after each review of a gang.
func (q *resourceQuotas) note(all *gangs, g *gangState, now time.Time) {
	namespace, _, _ := strings.Cut(g.name, "/")
	t, spec := (*q)[namespace], &g.changes.spec
	var e *incomplete
	if t != nil {
		e = t.byKey[g.key]
	}
	if e != nil && (e.resume != nil || e.resumed && spec.Min == 0) {
		return
	}
	g.changes.gaveWay = ""
	lacks, missing := spec.Unmade(), 0
	for _, b := range lacks {
		missing += b.Pods
	}
	if missing == 0 {
		if g.changes.refused != "" && len(g.waiting) > 0 {
			// The review has just repeated that in the gang's reason.
			all.markStale(g)
		}
		g.changes.refused = ""
		if e != nil {
			delete(t.byKey, g.key)
			t.decideAt(now.Add(decideEvery))
		}
		return
	}
	if t == nil {
		t = &namespaceTurns{gangs: all, namespace: namespace, byKey: map[string]*incomplete{}}
		t.reader = reader{all: all.readers, changed: func() { t.decideAt(time.Now().Add(decideEvery)) }}
		if *q == nil {
			*q = resourceQuotas{}
		}
		(*q)[namespace] = t
	}
	if e == nil || e.resumed || e.missing != missing {
		e = &incomplete{name: g.name, missing: missing, changedAt: now}
		t.byKey[g.key] = e
		t.decideAt(now.Add(stalledAfter))
	}
	e.priority, e.lacks = spec.Priority, lacks
}

func (t *namespaceTurns) decideAt(at time.Time) {
	if at.IsZero() || !t.due.IsZero() && !at.Before(t.due) {
		return
	}
	t.due = at
	t.gangs.alarms.set(at, func(now time.Time) {
		if t.due.Equal(at) {
			t.due = time.Time{}
			t.decide(now)
		}
	})
}

func (t *namespaceTurns) decide(now time.Time) {
	t.reader.forget()
	for key, e := range t.byKey {
		if !t.stillApplies(key, e, now) {
			e.letResume()
			delete(t.byKey, key)
			t.review(key)
		}
	}
	if len(t.byKey) == 0 {
		t.reader.forget()
		delete(t.gangs.resourceQuotas, t.namespace)
		return
	}
	// Quotas that cannot be read yet hold nobody back, and the reader hears when they can.
	objects, _ := t.reader.List(workload.Ref{APIVersion: "v1", Kind: "ResourceQuota", Namespace: t.namespace})
	limits := limitsOf(objects)
	var asking []giveway.Gang
	for key, e := range t.byKey {
		if len(limits.all) > 0 || e.resume != nil {
			asking = append(asking, t.describe(key, e, limits, now))
		}
	}
	d := giveway.Decide(limits.all, asking, now)
	t.decideAt(d.Wake)
	t.explain(d.Short)
	for _, key := range d.Resume {
		e := t.byKey[key]
		e.letResume()
		e.resumed, e.changedAt = true, now
		t.decideAt(now.Add(heededWithin))
		t.review(key)
	}
	if now.Before(t.quietUntil) {
		t.decideAt(t.quietUntil)
		return
	}
	for _, y := range d.Yield {
		t.suspend(y, d.Short[y.Key], now)
	}
}

// stillApplies is false for a gang that was suspended, if its user has since deleted, resumed or
// resized it, and for one whose workload does not do as it was told.
func (t *namespaceTurns) stillApplies(key string, e *incomplete, now time.Time) bool {
	if e.resume == nil && !e.resumed {
		return t.gangs.byKey[key] != nil
	}
	object := t.read(e.workload)
	if object == nil {
		return false
	}
	if e.resume != nil && workload.Suspended(object) && !e.heeded {
		e.heeded, e.asks = true, asksOf(object)
	}
	if e.resume != nil && e.heeded {
		return workload.Suspended(object) && asksOf(object) == e.asks
	}
	t.decideAt(e.changedAt.Add(heededWithin))
	return now.Before(e.changedAt.Add(heededWithin))
}

func (t *namespaceTurns) read(w corev1.ObjectReference) *unstructured.Unstructured {
	object, _ := t.reader.Get(workload.Ref{APIVersion: w.APIVersion, Kind: w.Kind, Namespace: w.Namespace, Name: w.Name})
	if object == nil || object.GetUID() != w.UID {
		return nil
	}
	return object
}

// asksOf sums up the numbers and sizes of a workload's pods.
func asksOf(object *unstructured.Unstructured) string {
	var text strings.Builder
	// A template that cannot be read makes no pods.
	drafts, _ := workload.DraftsOf(object, func(*corev1.PodSpec) bool { return true })
	for _, d := range drafts {
		for _, b := range d.Batches {
			fmt.Fprintln(&text, b.Pods, accounting.Requests(b.Pod))
		}
	}
	return text.String()
}

func (t *namespaceTurns) describe(key string, e *incomplete, limits resourceLimits, now time.Time) giveway.Gang {
	state := giveway.Growing
	g, stalledAt := t.gangs.byKey[key], e.changedAt.Add(stalledAfter)
	switch {
	case e.resume != nil:
		state = giveway.Suspended
	case e.resumed:
	case now.Before(stalledAt):
		t.decideAt(stalledAt)
	case len(g.pods) == 0 || t.gangs.awaitsReview(g) || g.attempting:
		// Its pods may not be those of its last review.
		t.decideAt(now.Add(decideEvery))
	default:
		state = giveway.Stalled
		t.inspect(g, e)
	}
	return giveway.Gang{
		Key: key, Priority: e.priority, Since: e.since, State: state, Fixed: e.workload.UID == "",
		Has: limits.usage(e.has), Lacks: limits.usage(e.lacks),
	}
}

// inspect reads what a stalled gang has, and whether it can give that up.
func (t *namespaceTurns) inspect(g *gangState, e *incomplete) {
	byRole := map[string]workload.Batch{}
	phase := g.life.Phase
	mayStop := phase == lifecycle.Incomplete || phase == lifecycle.Queued || phase == lifecycle.Starting
	e.workload, e.since = corev1.ObjectReference{}, g.oldestPod().created
	var top corev1.ObjectReference
	for _, p := range g.pods {
		if p.leaving() {
			continue
		}
		b := byRole[p.part.Role]
		if b.Pods == 0 {
			b.Pod = p.pod
			w := t.gangs.stops.stoppingOf(p).Workload
			mayStop = mayStop && w.UID != ""
			if w.UID > top.UID {
				top = w
			}
		}
		b.Pods++
		byRole[p.part.Role] = b
	}
	e.has = slices.Collect(maps.Values(byRole))
	if !mayStop || top.UID == "" {
		return
	}
	// The workload's age lasts through a suspension, and its pods' does not.
	if object := t.read(top); object != nil {
		e.workload, e.since = top, object.GetCreationTimestamp().Time
	}
}

// explain has the gangs' reasons name the quotas that hold them back.
func (t *namespaceTurns) explain(short map[string]giveway.Shortage) {
	for key := range t.byKey {
		g, refused := t.gangs.byKey[key], ""
		if s, found := short[key]; found {
			refused = explain.RefusedPods(s)
		}
		if g == nil || g.changes.refused == refused {
			continue
		}
		if g.changes.refused == "" && g.life.Phase != lifecycle.Incomplete && g.object.Name != "" {
			// It may have no waiting pod to show a reason.
			t.gangs.reporter.Tell(g.object, corev1.EventTypeWarning, "PodsRefused", explain.WithResourceQuota("Gang "+g.name+" lacks pods.", refused))
		}
		g.changes.refused = refused
		t.gangs.markStale(g)
	}
}

func (t *namespaceTurns) suspend(y giveway.Yield, s giveway.Shortage, now time.Time) {
	g, e, to := t.gangs.byKey[y.Key], t.byKey[y.Key], ""
	if y.To != "" {
		to = t.byKey[y.To].name
	}
	klog.FromContext(t.gangs.ctx).Info("Suspending a gang that a ResourceQuota leaves incomplete", "gang", g.name, "quota", s.Quota, "for", to)
	e.has, e.lacks, e.resume, e.changedAt = nil, slices.Concat(e.has, e.lacks), make(chan struct{}), now
	t.quietUntil = now.Add(stalledAfter)
	t.decideAt(t.quietUntil)
	g.changes.gaveWay = explain.GaveWay(g.name, to, s)
	victims := slices.DeleteFunc(slices.Collect(maps.Values(g.pods)), (*podState).leaving)
	t.gangs.stops.stopUntil(g, victims, lifecycle.Stop{Reason: report.GaveWay, Message: g.changes.gaveWay, At: now}, now, e.resume)
}

// review has a gang noted afresh, if it has pods.
func (t *namespaceTurns) review(key string) {
	if g := t.gangs.byKey[key]; g != nil {
		t.gangs.markStale(g)
	}
}

func (e *incomplete) letResume() {
	if e.resume != nil {
		close(e.resume)
		e.resume = nil
	}
}
