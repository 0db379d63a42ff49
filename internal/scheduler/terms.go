package scheduler

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/lifecycle"
	"gangline.dev/gangline/pkg/quota"
)

// storedPromise is a lifecycle.Promise as a pod's annotation has it. The annotation is written with
// the bind, and the chart's admission policy lets nobody change it.
type storedPromise struct {
	Gang       string          `json:"gang"`
	Minimum    int             `json:"minimum"`
	Priority   int32           `json:"priority"`
	Started    time.Time       `json:"started,omitzero"`
	Runtime    metav1.Duration `json:"runtime,omitzero"`
	Deadline   time.Time       `json:"deadline,omitzero"`
	Limit      metav1.Duration `json:"limit,omitzero"`
	LimitQuota string          `json:"limitQuota,omitempty"`
	LimitFrom  time.Time       `json:"limitFrom,omitzero"`
	Extra      bool            `json:"extra,omitempty"`
	Expendable bool            `json:"expendable,omitempty"`
	Movable    bool            `json:"movable,omitempty"`
	Moved      time.Time       `json:"moved,omitzero"`
	Hosts      []string        `json:"hosts,omitempty"`
}

func formatPromise(p lifecycle.Promise) string {
	// Only a time after the year 9999 fails to marshal, and a run time stops at a few centuries.
	text, _ := json.Marshal(storedPromise{
		Gang: p.Gang, Minimum: p.Minimum, Priority: p.Priority, Started: p.Started.UTC(), Runtime: metav1.Duration{Duration: p.Runtime},
		Deadline: p.Deadline.UTC(), Extra: p.Extra, Expendable: p.Expendable, Movable: p.Movable, Moved: p.Moved.UTC(), Hosts: p.Hosts,
		Limit: metav1.Duration{Duration: p.Limit.Length}, LimitQuota: p.Limit.Quota, LimitFrom: p.LimitFrom.UTC(),
	})
	return string(text)
}

// promiseOn returns what a pod's bind has recorded, or nil.
func promiseOn(pod *corev1.Pod) *lifecycle.Promise {
	var s storedPromise
	if json.Unmarshal([]byte(pod.Annotations[v1alpha1.AnnotationTerms]), &s) != nil {
		return nil
	}
	return &lifecycle.Promise{
		Gang: s.Gang, Minimum: s.Minimum, Priority: s.Priority, Started: s.Started, Runtime: min(s.Runtime.Duration, request.Century),
		Deadline: s.Deadline, Extra: s.Extra, Expendable: s.Expendable, Movable: s.Movable, Moved: s.Moved, Hosts: s.Hosts,
		Limit: quota.TimeLimit{Length: min(s.Limit.Duration, request.Century), Quota: s.LimitQuota}, LimitFrom: s.LimitFrom,
	}
}

// promised returns the promise of a placed pod, or nil if it has none yet.
func (p *podState) promised() *lifecycle.Promise {
	if p.promise == nil {
		p.promise = promiseOn(p.pod)
	}
	return p.promise
}

// mayBeDrained reports whether a pod with this promise, which may be nil, is left to autoscalers. They evict
// it without suspending its workload, so being movable is not enough.
func mayBeDrained(p *lifecycle.Promise) bool { return p != nil && p.Movable && p.Expendable }

// ownTerms returns those of a bound pod by itself. Its gang's may be of a later run, or unknown to this leader.
func (p *podState) ownTerms() *gang.Terms {
	t := &gang.Terms{Priority: p.priority, Started: boundAt(p.pod)}
	if promise := p.promised(); promise != nil && p.gang != nil {
		t.Priority, t.Ends = promise.Priority, promise.Ends(t.Started)
		if promise.Extra {
			t.Extras = []string{p.id()}
		}
	}
	return t
}

// promiser returns what the members of a plan are promised, given the gang's terms with that plan.
func (g *gangState) promiser(plan *gang.Plan, terms gang.Terms) func(*gang.Member) lifecycle.Promise {
	extras := sets.New(terms.Extras...)
	return func(m *gang.Member) lifecycle.Promise {
		p := g.life.Promise(extras.Has(m.ID), m.Replaces != "" || plan.Gang.Resuming)
		p.Hosts = terms.Hosts
		return p
	}
}

// fixTerms has the placed pods whose binds recorded nothing keep the terms that the gang has now.
func (g *gangState) fixTerms(placed []lifecycle.Pod) {
	var extras sets.Set[string]
	for i := range placed {
		if placed[i].Promise != nil {
			continue
		}
		p := g.pods[types.UID(placed[i].Member.ID)]
		if extras == nil {
			extras = sets.New(g.life.Terms.Extras...)
		}
		p.promise = new(g.life.Promise(extras.Has(p.id()), true))
		// It may have run since before its owner had a limit.
		p.promise.Limit = quota.TimeLimit{}
	}
}
