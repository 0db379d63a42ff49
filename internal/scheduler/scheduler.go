// Package scheduler runs the planner inside kube-scheduler.
//
// Gangline's queue takes the place of kube-scheduler's: between two scheduling cycles it plans the
// next gang, and then hands that gang's pods to the framework one by one, in the plan's order. A pod
// that has no plan never enters a cycle. The package translates and carries out; it decides nothing
// that package gang could.
//
// All state belongs to kube-scheduler's one scheduling goroutine, so none of it has a lock. Informers
// and binding goroutines reach it through the inbox, and it reaches the API through the reporter.
package scheduler

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	kubescheduler "k8s.io/kubernetes/pkg/scheduler"
	kubecache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/queue"
	"gangline.dev/gangline/pkg/topology"
)

type scheduler struct {
	// ctx is the life of the process: the framework calls next without one.
	ctx      context.Context
	log      klog.Logger
	settings settings
	levels   []string

	framework framework.Framework
	snapshot  *kubecache.Snapshot
	cache     kubecache.Cache

	inbox     *inbox
	watches   *watches
	objects   *objects
	reporter  *reporter
	publisher *publisher
	metrics   *metrics
	// binds has a token for each bind in flight.
	binds chan struct{}

	cluster *cluster.Cluster
	queue   *queue.Queue
	wirings topology.Wirings
	nodes   map[string]*nodeState
	// pods has the unfinished pods that use Gangline or hold GPUs, and succeeded Gangline's that ended well.
	pods, succeeded map[types.UID]*podState
	// standIns has the pods that stand for members which have none.
	standIns map[types.UID]*podState
	// lingering has the pods that have gone, each with how long to wait for kube-scheduler's cache to agree.
	lingering map[*podState]time.Time
	// losses has the gang of each member in some gang's shortfall.
	losses  map[types.UID]*gangState
	gangs   map[string]*gangState
	readers readers
	quotas  map[string]*v1alpha1.UserQuota
	usages  map[string]*v1alpha1.UserUsage

	// stale lists the gangs whose pods or workload changed since they were last reviewed.
	stale  map[*gangState]struct{}
	alarms alarms
	// carrying is the attempt whose pods are going through their scheduling cycles.
	carrying *attempt
	// attempts counts those that have pods still to be bound.
	attempts int
	line     line
	leading  bool
	// loaded has the kinds of workload that have been heard of, and loadedBy is how long a new leader waits for all.
	loaded   map[workload.Ref]bool
	loadedBy time.Time
}

func newScheduler(ctx context.Context, args runtime.Object, handle fwk.Handle) (*scheduler, error) {
	settings, err := parseSettings(args)
	if err != nil {
		return nil, fmt.Errorf("the plugin's args (scheduler.settings in the chart): %w", err)
	}
	s := &scheduler{
		ctx: ctx, log: klog.FromContext(ctx), settings: settings, levels: settings.levelNames(),
		inbox: newInbox(), binds: make(chan struct{}, maxBinds), nodes: map[string]*nodeState{},
		pods: map[types.UID]*podState{}, succeeded: map[types.UID]*podState{}, standIns: map[types.UID]*podState{},
		gangs: map[string]*gangState{}, readers: readers{}, stale: map[*gangState]struct{}{},
		lingering: map[*podState]time.Time{}, losses: map[types.UID]*gangState{},
		quotas: map[string]*v1alpha1.UserQuota{}, usages: map[string]*v1alpha1.UserUsage{},
	}
	var isFramework, isSnapshot bool
	s.framework, isFramework = handle.(framework.Framework)
	s.snapshot, isSnapshot = handle.SnapshotSharedLister().(*kubecache.Snapshot)
	if !isFramework || !isSnapshot {
		return nil, errors.New("this version of the scheduling framework does not let the planner run its filters")
	}
	s.cluster = cluster.New(s.levels)
	s.queue = queue.New(s.cluster, queue.Settings{
		NVLinkWait: settings.NVLinkWait.Duration, ReserveAfter: settings.ReserveAfter.Duration,
		ReserveFor: settings.ReserveFor.Duration, MinRuntime: settings.MinRuntime.Duration,
	})
	s.reporter, s.metrics = newReporter(handle), newMetrics()
	if s.objects, err = newObjects(ctx, handle.KubeConfig(), s.inbox); err != nil {
		return nil, err
	}
	client, err := ganglineClient(handle.KubeConfig())
	if err != nil {
		return nil, err
	}
	s.publisher = &publisher{client: client, latest: make(chan *v1alpha1.GangQueueStatus, 1)}
	s.watches, err = newWatches(handle, client, s.inbox)
	return s, err
}

// drive makes kube-scheduler take its pods from this scheduler, and tell it what became of them.
func (s *scheduler) drive(kube *kubescheduler.Scheduler) {
	s.cache = kube.Cache
	kube.Profiles[v1alpha1.SchedulerName] = quietProfile{s.framework}
	kube.NextEntity = s.next
	kube.FailureHandler = s.failed
	kube.SchedulingQueue = idleQueue{kube.SchedulingQueue, s.inbox}
}

// next returns the next pod for a scheduling cycle, and does all the work that leads up to one.
func (s *scheduler) next(klog.Logger) (framework.QueuedEntityInfo, error) {
	if !s.leading {
		s.lead()
	}
	for s.ctx.Err() == nil {
		s.absorb(s.inbox.take())
		if pod := s.carry(); pod != nil {
			return pod, nil
		}
		now := time.Now()
		s.alarms.ring(now)
		s.reviewStale(now)
		if len(s.stale) > 0 {
			continue
		}
		if s.loading(now) {
			s.inbox.wait(s.ctx, s.loadedBy)
			continue
		}
		publishAt := s.publishLine(now)
		if s.decide(now) {
			s.line.changed = true
		} else {
			s.inbox.wait(s.ctx, s.queue.Due(), s.alarms.first(), publishAt)
		}
	}
	return nil, nil
}

// lead prepares the first decision. The framework calls next only in the leader.
func (s *scheduler) lead() {
	s.leading = true
	s.watches.catchUp(s.ctx)
	s.reporter.start(s.ctx)
	go s.publisher.run(s.ctx)
	s.turnPeriod(time.Now())
	s.loadedBy = time.Now().Add(time.Minute)
	// The first view can wait for the first decisions.
	s.line = line{changed: true, notBefore: time.Now().Add(time.Second)}
}

// loading reports whether a new leader has yet to learn which gangs the pods belong to. Deciding
// sooner could give away the room that a half-bound gang needs.
func (s *scheduler) loading(now time.Time) bool {
	if len(s.loaded) == s.objects.asked() {
		s.loadedBy = time.Time{}
	}
	return now.Before(s.loadedBy)
}

// absorb brings the cluster and the gangs up to date with what has happened.
func (s *scheduler) absorb(n *news) {
	if n == nil {
		return
	}
	faults := s.newFaults(n)
	s.absorbQuotas(n)
	s.absorbNodes(n)
	s.absorbPods(n)
	s.tellOfFaults(faults)
	s.absorbObjects(n)
	for _, o := range n.outcomes {
		s.settle(o)
	}
	if n.nodesChanged {
		s.line.changed = true
		s.queue.Retry()
	} else if n.othersChanged {
		s.queue.RetryRefused()
	}
}

// decide asks the queue what to do next, or else why gangs wait. It reports whether it did anything.
func (s *scheduler) decide(now time.Time) bool {
	if err := s.cache.UpdateSnapshot(s.log, s.snapshot); err != nil {
		// The cache mends the snapshot as it reports this.
		s.log.Error(err, "The snapshot of the nodes was inconsistent")
	}
	filters, began := s.newFilters(now), time.Now()
	d := s.queue.Next(now, filters)
	s.metrics.decided(d, began)
	switch {
	case d.Plan != nil:
		s.begin(d.Plan)
		return true
	case d.Preemption != nil:
		s.preempt(d.Preemption, now)
		return true
	}
	reasons, more := s.queue.Explain(now, filters)
	for key, reason := range reasons {
		g := s.gangs[key]
		if s.wait(g, string(reason.Cause), explain.Waiting(g.name, reason)); reason.Cause != gang.Reserved {
			g.why.claim = reason.Hold
		}
	}
	return more || len(reasons) > 0
}
