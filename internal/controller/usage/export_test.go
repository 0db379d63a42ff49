package usage

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Replica is the books with the callers that AddTo gives them, for a test to call in place of a manager.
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

// WriteChanges makes a pass of the writer if something has changed.
func (r Replica) WriteChanges(ctx context.Context, c client.Client) {
	if r.hasChanged() {
		(&writer{books: r.Books, client: c}).pass(ctx, 0)
	}
}
