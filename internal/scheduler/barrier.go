package scheduler

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"gangline.dev/gangline/internal/claims"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/scheduler/watch"
	"gangline.dev/gangline/pkg/gang"
)

// reportEvery is how often a gang at its barrier is told what it waits for. A volume that is there
// already takes a second to bind, which is not worth a report.
const reportEvery = 2 * time.Second

// shortestStorageWait leaves time for that second.
const shortestStorageWait = 3 * time.Second

var errSiblingFailed = errors.New("another member of its gang failed")

// barrier holds an attempt's pods between PreBind and Bind, until the volumes and ResourceClaims of
// all are ready. Binding goroutines wait at it, and only the scheduling goroutine opens or fails it.
type barrier struct {
	since time.Time
	// pending counts the pods that have not come through PreBind.
	pending atomic.Int32
	opened  chan struct{}
	// failed ends when fail is called.
	failed context.Context
	fail   context.CancelFunc
}

func newBarrier(pods int) *barrier {
	b := &barrier{since: time.Now(), opened: make(chan struct{})}
	b.failed, b.fail = context.WithCancel(context.Background())
	b.pending.Store(int32(pods))
	return b
}

// pass runs a pod's PreBind plugins, and then waits for the others of its attempt. It comes before
// Bind, so a pod that waits has none of the maxBinds.
func (b *barrier) pass(ctx context.Context, one *binding, inbox *watch.Inbox, preBind func(context.Context) *fwk.Status) *fwk.Status {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(b.failed, func() { cancel(errSiblingFailed) })()
	if status := preBind(ctx); !status.IsSuccess() {
		return status
	}
	one.prepared.Store(true)
	if b.pending.Add(-1) == 0 {
		inbox.Post(func(*watch.News) {})
	}
	select {
	case <-b.opened:
		return nil
	case <-ctx.Done():
		return fwk.AsStatus(context.Cause(ctx))
	}
}

// permit lets an attempt's pods go on once all are reserved: to their binds, or to a barrier if one
// of them has something to prepare.
func (b *binder) permit(a *attempt) {
	if !a.prepares {
		a.result.Permitted = true
		return
	}
	a.barrier = newBarrier(len(a.bindings))
	b.preparing[a] = struct{}{}
	b.checkLater(a, a.barrier.since)
}

// openBarriers lets the attempts bind whose pods are all ready, if their places are still good.
func (b *binder) openBarriers() {
	for a := range b.preparing {
		unseen := func(one *binding) bool { return !b.gangs.claims.allocations.seen(one) }
		if a.barrier.pending.Load() > 0 || slices.ContainsFunc(a.bindings, unseen) || b.failIfSpoilt(a) {
			continue
		}
		if one, why := b.outOfReach(a); one != nil {
			b.fail(one, why)
			continue
		}
		delete(b.preparing, a)
		a.result.Permitted = true
		b.gangs.stopWaiting(a.gang)
		close(a.barrier.opened)
	}
}

// failIfSpoilt fails an attempt if one of its pods or places has been lost while it waited.
func (b *binder) failIfSpoilt(a *attempt) bool {
	for _, one := range a.bindings {
		switch {
		case one.state.leaving():
			b.fail(one, "it is being deleted")
		case !b.gangs.cluster.Intact(one.Member.ID):
			b.fail(one, placeLost)
		case b.gangs.claims.allocations.unplanned(one):
			b.fail(one, "its claims were allocated other GPUs than were planned")
		case b.gangs.nodes.Unreachable(one.Node):
			b.fail(one, "the node cannot be reached")
		default:
			continue
		}
		return true
	}
	return false
}

// outOfReach returns a pod whose node cannot mount the volume that was bound for another member.
func (b *binder) outOfReach(a *attempt) (*binding, string) {
	for _, one := range a.bindings {
		for _, claim := range one.shared {
			node, err := b.framework.SharedInformerFactory().Core().V1().Nodes().Lister().Get(one.Node)
			if err != nil {
				return one, placeLost
			}
			if why := b.storage.OutOfReach(one.pod.Namespace, claim, node); why != "" {
				return one, why
			}
		}
	}
	return nil, ""
}

// checkLater looks at an attempt from time to time, for as long as it is at its barrier. It tells the
// gang what it waits for, and in the end gives its GPUs back.
func (b *binder) checkLater(a *attempt, after time.Time) {
	giveUpAt := a.barrier.since.Add(b.storageWait)
	b.gangs.alarms.set(gang.Earlier(after.Add(reportEvery), giveUpAt), func(now time.Time) {
		if _, waits := b.preparing[a]; !waits || b.failIfSpoilt(a) {
			return
		}
		if a.inLine.Load() > 0 {
			// The gang waits for the API server, and not for its storage.
			a.barrier.since = now
			b.checkLater(a, now)
			return
		}
		var late []*binding
		for _, one := range a.bindings {
			if !one.prepared.Load() || !b.gangs.claims.allocations.seen(one) {
				late = append(late, one)
			}
		}
		if len(late) == 0 {
			// The last pod has just arrived, and has woken the loop.
			return
		}
		matter := b.awaited(late[0].pod)
		if !now.Before(giveUpAt) {
			b.fail(late[0], matter)
			return
		}
		b.gangs.wait(a.gang, reason{cause: gang.Storage, message: explain.PreparingStorage(a.gang.name, late[0].pod.Name, matter, len(late)-1)})
		b.gangs.records.explained(a.gang, now)
		b.checkLater(a, now)
	})
}

// awaited says what a pod's PreBind plugins wait for.
func (b *binder) awaited(pod *corev1.Pod) string {
	if matter := b.storage.Awaited(pod); matter != "" {
		return matter
	}
	return explain.ClaimsNotReady(claims.NamesOf(pod))
}
