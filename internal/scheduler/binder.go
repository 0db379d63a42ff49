package scheduler

import (
	"errors"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/scheduler/dra"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/internal/scheduler/volumes"
	"gangline.dev/gangline/internal/scheduler/watch"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/lifecycle"
)

// binder carries plans out. It hands their pods to the framework, and follows each until it is
// bound or has failed.
type binder struct {
	log       klog.Logger
	framework framework.Framework
	gangs     *gangs
	metrics   *report.Metrics
	storage   *volumes.Listers
	// storageWait is how long an attempt may stay at its barrier.
	storageWait time.Duration

	// current is the attempt whose pods are going through their scheduling cycles.
	current *attempt
	// unsettled has the bindings whose outcome is not known yet, and attempts counts the attempts that have some.
	unsettled map[types.UID]*binding
	attempts  int
	// preparing has the attempts that are at their barriers.
	preparing map[*attempt]struct{}
}

// attempt is a plan that is being carried out.
type attempt struct {
	gang *gangState
	// result is what the gang's life cycle is told in the end.
	result   lifecycle.Attempt
	bindings []*binding
	// next is the first of the plan's assignments that has not had its turn.
	next int
	// handed counts the bindings whose pods went into a scheduling cycle, and open those not yet settled.
	handed, open int
	// unreserved is set by Unreserve, on any goroutine, so that the others are not permitted after all.
	unreserved atomic.Bool
	// prepares is true if some pod has a volume or a ResourceClaim to wait for. Such an attempt gets a
	// barrier before any of its pods is let out of Permit.
	prepares bool
	barrier  *barrier
	// turns has a token for each of its binds, and before those of its allocations, that is in flight or in line for that.
	turns chan struct{}
	// inLine counts its pods that wait for their turn to have claims allocated.
	inLine atomic.Int32
}

// binding is one pod's part in an attempt. Binding goroutines read neither state nor reserved.
type binding struct {
	gang.Assignment
	attempt   *attempt
	pod       *corev1.Pod
	placement string
	promise   lifecycle.Promise
	// pin has its devices. ByCount is true if DRA is to serve its plain request for GPUs.
	pin     dra.Pin
	byCount bool
	// joins has the members before it that have its shared ResourceClaims allocated, by the claim's name.
	joins map[string]*binding
	// allocated is closed when the pod's own claims are, if another joins them.
	allocated chan struct{}
	// shared names the pod's claims whose volumes are bound for a member before it.
	shared []string
	// prepared is set when the pod has reached its attempt's barrier.
	prepared atomic.Bool

	state    *podState
	reserved bool
}

func newBinder(log klog.Logger, f framework.Framework, g *gangs, m *report.Metrics, storageWait time.Duration) *binder {
	core, storage := f.SharedInformerFactory().Core().V1(), f.SharedInformerFactory().Storage().V1()
	return &binder{
		log: log, framework: f, gangs: g, metrics: m, storageWait: storageWait, unsettled: map[types.UID]*binding{}, preparing: map[*attempt]struct{}{},
		storage: &volumes.Listers{
			Claims: core.PersistentVolumeClaims().Lister(), Volumes: core.PersistentVolumes().Lister(), Classes: storage.StorageClasses().Lister(),
			Drivers: storage.CSIDrivers().Lister(), CSINodes: storage.CSINodes().Lister(), Capacities: storage.CSIStorageCapacities().Lister(),
		},
	}
}

// begin starts to carry out a plan, whose places the cluster holds already.
func (b *binder) begin(plan *gang.Plan) {
	g := b.gangs.byKey[plan.Gang.Key]
	a := &attempt{gang: g, result: lifecycle.Attempt{Plan: plan}, turns: make(chan struct{}, maxBinds)}
	terms, _ := b.gangs.cluster.Terms.Of(g.key)
	promise := g.promiser(plan, terms)
	for _, assigned := range plan.Assignments {
		if kept := assigned.Member.Replaces; kept != "" {
			b.gangs.placeholders.drop(g.key, kept)
		}
		if lifecycle.IsPlaceholder(assigned.Member) {
			continue
		}
		p := g.pods[types.UID(assigned.Member.ID)]
		one := &binding{Assignment: assigned, attempt: a, pod: p.pod, state: p}
		one.pin, one.byCount = pinOf(assigned), request.GPUs(&p.pod.Spec) > 0 && b.gangs.nodes.ByClaim(assigned.Node)
		one.promise = promise(assigned.Member)
		one.promise.Expendable = !b.gangs.stops.isVital(p)
		p.promise = new(one.promise)
		one.placement = explain.Noting(explain.Placement(plan, assigned, p.claims.wish.Channel), b.gangs.nodes.Note(assigned, p.options.ComputePercent))
		p.planned, b.unsettled[p.pod.UID], a.bindings = true, one, append(a.bindings, one)
		b.gangs.nodes.Sent(p.pod.UID, assigned.Node)
		b.gangs.claims.touch(p)
	}
	b.shareClaims(a)
	a.linkSharers()
	a.open, b.current = len(a.bindings), a
	b.attempts++
	g.attempting, g.news.Began = true, plan
	b.gangs.markStale(g)
	b.gangs.stopWaiting(g)
	b.log.V(2).Info("Planned a gang", "gang", g.name, "pods", len(a.bindings), "later", len(plan.Assignments)-len(a.bindings), "nodes", plan.Extent.Nodes)
	b.endIfSettled(a)
}

// shareClaims leaves each claim that has no volume yet to the first member that mounts it. The
// framework would otherwise bind it once for each, and allow none of them another node than the first's.
func (b *binder) shareClaims(a *attempt) {
	seen := map[string]bool{}
	for _, one := range a.bindings {
		unbound := b.storage.Unbound(one.pod)
		for _, claim := range unbound {
			if seen[claim] {
				one.shared, a.prepares = append(one.shared, claim), true
			}
		}
		for _, claim := range unbound {
			seen[claim] = true
		}
	}
}

// binding yields the pods of the attempts that are at their barriers, each with its node.
func (b *binder) binding(yield func(*corev1.Pod, string) bool) {
	for a := range b.preparing {
		for _, one := range a.bindings {
			if !yield(one.pod, one.Node) {
				return
			}
		}
	}
}

// placed returns where the pods of a gang are, but for those that are ending.
func (b *binder) placed(key string) (places []gang.Place) {
	for _, o := range b.gangs.cluster.Roster.Of(key) {
		if !o.Leaving {
			places = append(places, o.Place)
		}
	}
	return places
}

// nextPod returns the next pod of the current attempt, or nil if there is none.
func (b *binder) nextPod() *framework.QueuedPodInfo {
	b.openBarriers()
	a := b.current
	if a == nil {
		return nil
	}
	if a.handed > 0 && !a.bindings[a.handed-1].reserved {
		// The framework passes over some pods without a word.
		b.settle(watch.Outcome{Pod: a.bindings[a.handed-1].pod.UID, Failure: "the framework did not take it up"})
	}
	for assignments := a.result.Plan.Assignments; a.next < len(assignments) && !a.aborted(); {
		assigned := assignments[a.next]
		a.next++
		if lifecycle.IsPlaceholder(assigned.Member) {
			// Rules between pods may hold only in the plan's order, so a placeholder waits for its turn too.
			b.gangs.placeholders.show(assigned.Place)
			continue
		}
		one := a.bindings[a.handed]
		p := one.state
		// The framework copies the pod before it writes the node into it.
		info, err := framework.NewPodInfo(one.withoutJoined(volumes.Without(p.pod, one.shared)))
		if err == nil && p.leaving() {
			err = errors.New("it is being deleted")
		}
		if err != nil {
			b.settle(watch.Outcome{Pod: p.pod.UID, Failure: err.Error()})
			break
		}
		a.handed++
		return &framework.QueuedPodInfo{PodInfo: info}
	}
	b.current = nil
	return nil
}

// aborted reports whether the attempt failed before any pod could be bound.
func (a *attempt) aborted() bool { return a.result.Failure != nil && !a.result.Permitted }

// inCycle returns the binding of the pod in the running scheduling cycle.
func (b *binder) inCycle(pod *corev1.Pod) *binding {
	if a := b.current; a != nil && a.handed > 0 && a.bindings[a.handed-1].pod.UID == pod.UID {
		return a.bindings[a.handed-1]
	}
	return nil
}

// settle records how a pod fared, unless that is known already.
func (b *binder) settle(o watch.Outcome) {
	one := b.unsettled[o.Pod]
	if one == nil {
		return
	}
	a := one.attempt
	if o.Node != "" && (o.Node != one.Node || !a.result.Permitted) {
		o.Failure = "someone else bound it to " + o.Node
	}
	b.close(one, o.Failure != "")
	if o.Failure != "" {
		b.fail(one, o.Failure)
	}
	b.endIfSettled(a)
}

// fail notes the first thing that goes wrong in an attempt, and aborts that if no pod can have been bound.
func (b *binder) fail(one *binding, cause string) {
	a := one.attempt
	if a.result.Failure != nil {
		return
	}
	b.log.Info("A plan was dropped", "gang", a.gang.name, "pod", one.pod.Name, "node", one.Node, "cause", cause)
	a.result.Failure = b.failure(one, cause)
	if a.aborted() {
		b.abort(a)
	}
}

func (b *binder) failure(failed *binding, cause string) *lifecycle.Failure {
	f := &lifecycle.Failure{Member: failed.Member, Node: failed.Node, Cause: cause, Unforeseeable: failed.state.claims.wish.Unforeseeable()}
	if a := failed.attempt; a.barrier != nil && !a.result.Permitted {
		// The pod's claims may be tied to its node by now, so it leaves that only if a provisioner asks.
		f.Unforeseeable, f.Idled = b.storage.GivenBack(failed.pod), time.Since(a.barrier.since)
	}
	for _, other := range failed.attempt.bindings {
		if other != failed && other.reserved && other.Node == failed.Node {
			f.Beside++
		}
	}
	return f
}

// close settles a binding. A pod that was bound keeps its planned place until the watch shows it.
func (b *binder) close(one *binding, failed bool) {
	delete(b.unsettled, one.pod.UID)
	one.attempt.open--
	if failed {
		one.state.planned = false
		b.gangs.cluster.Remove(one.Member.ID)
		b.gangs.claims.touch(one.state)
	}
}

// abort releases all members of an attempt. Those that wait in Permit or at the barrier settle when the
// framework has forgotten them, so that the next plan does not find their places taken.
func (b *binder) abort(a *attempt) {
	if a.barrier != nil {
		delete(b.preparing, a)
		a.barrier.fail()
	}
	for _, one := range a.bindings {
		if one.reserved {
			b.framework.RejectWaitingPod(one.pod.UID)
		} else if b.unsettled[one.pod.UID] == one {
			b.close(one, true)
		}
	}
	for _, assigned := range a.result.Plan.Assignments {
		if lifecycle.IsPlaceholder(assigned.Member) {
			b.gangs.placeholders.drop(a.gang.key, assigned.Member.ID)
		}
	}
}

func (b *binder) endIfSettled(a *attempt) {
	if a.open > 0 {
		return
	}
	g := a.gang
	b.attempts--
	g.attempting, g.news.Ended = false, new(a.result)
	b.gangs.markStale(g)
	b.metrics.Ended(&a.result)
	if a.result.Failure == nil && len(a.bindings) > 0 {
		bound := make([]*podState, len(a.bindings))
		for i, one := range a.bindings {
			bound[i] = one.state
		}
		b.gangs.reporter.Announce(g.message(explain.Placed(g.name, a.result.Plan), bound), corev1.EventTypeNormal, "Placed")
		if a.lacksChannel() {
			b.gangs.reporter.Announce(g.message(explain.NoComputeDomain(g.name), bound), corev1.EventTypeWarning, "NoComputeDomain")
		}
	}
}
