package usage

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// Replica is the books with the callers that New gives them, for a test to call in place of the informers.
type Replica struct {
	*Books
	Quotas, Usages, Topologies cache.ResourceEventHandler
	Metrics                    prometheus.Collector
}

func NewReplica() Replica {
	b := newBooks()
	return Replica{b, on(b, b.setQuota), on(b, b.setUsage), on(b, b.setTopology), collector{b}}
}

// SetPod delivers a change of a pod as its informer does. Either may be nil.
func (r Replica) SetPod(old, current *corev1.Pod) {
	kept := func(p *corev1.Pod) any {
		if p == nil {
			return nil
		}
		small, _ := slim(p)
		return small
	}
	on(r.Books, func(old, p *pod) { r.setPod(old, p, time.Now()) }).OnUpdate(kept(old), kept(current))
}

// WriteChanges makes a pass of the leader's writer if something has changed, and returns the UserUsages that it creates.
func (r Replica) WriteChanges(ctx context.Context) map[string]*v1alpha1.UserUsage {
	api := newServer()
	if r.hasChanged() {
		w := &Writer{books: r.Books, store: api, firstPass: time.Now().Add(-time.Hour)}
		w.pass(ctx, time.Now(), pace{leading: true})
	}
	return api.usages
}
