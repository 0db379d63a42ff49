package scheduler

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	fwk "k8s.io/kube-scheduler/framework"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/apiclient"
	"gangline.dev/gangline/internal/usage"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// keepBooks has this replica count GPU-hours beside the loop, and write them when the controller does
// not. It must follow watch.New, which makes the informers of Gangline's kinds.
func keepBooks(ctx context.Context, handle fwk.Handle, own *apiclient.Client) (*usage.Books, error) {
	existing := func(example runtime.Object) usage.Informer {
		return handle.SharedInformerFactory().InformerFor(example, nil)
	}
	books, err := usage.New(usage.Sources{
		Client: handle.ClientSet(), Factory: handle.SharedInformerFactory(), Unfinished: existing(&corev1.Pod{}), Claims: handle.SharedDRAManager() != nil,
		Quotas: existing(&v1alpha1.UserQuota{}), Usages: existing(&v1alpha1.UserUsage{}), Topologies: existing(&v1alpha1.GPUTopology{}),
	})
	if err != nil {
		return nil, err
	}
	go books.WatchPods(ctx)
	go usage.NewWriter(books, own).Run(ctx)
	return books, nil
}

// recallHours gives a new leader everyone's past use, and the hours of the UserUsages that have been
// deleted and are not back yet.
func (s *scheduler) recallHours() {
	ready := func(context.Context) (bool, error) { return s.books.Ready() == nil, nil }
	// The poll ends only with the process.
	if wait.PollUntilContextCancel(s.ctx, 20*time.Millisecond, true, ready) == nil {
		now := time.Now()
		s.quotas.inherited = s.books.Usages(now)
		s.quotas.absorbUsages(s.quotas.inherited, now)
	}
}

// recall has the order of the line count what was used before this scheduler led. From then on the queue counts by itself.
func (all *quotas) recall(now time.Time) {
	for _, u := range all.inherited {
		var groups []string
		if known := u.Status.Groups; known != nil {
			groups = known.Digests
		}
		all.queue.Shares().Recall(all.ledger.UserOf(u.Spec.User, groups), accounting.PastUse(u), now)
	}
	all.inherited = nil
}

// absorbUsages tells the ledger what has been spent. A UserUsage that is deleted goes on binding.
func (all *quotas) absorbUsages(changed map[string]*v1alpha1.UserUsage, now time.Time) {
	for name, u := range changed {
		if accounting.IsUsageOfItsUser(u) {
			all.usages[name] = u
			accounting.ApplyUsage(all.ledger, u, now)
		}
	}
}

// renewHours takes the periods that have turned off the ledger, and forgets who has no hours left.
func (all *quotas) renewHours(now time.Time) {
	for name, u := range all.usages {
		accounting.ApplyUsage(all.ledger, u, now)
		if accounting.Recorded(u, now).IsZero() {
			delete(all.usages, name)
		}
	}
}
