// Package scheduler runs the planner inside kube-scheduler.
//
// Gangline's queue takes the place of kube-scheduler's: between two scheduling cycles it plans the
// next gang, and then hands that gang's pods to the framework one by one, in the plan's order. A pod
// that has no plan never enters a cycle. The package translates and carries out; it decides nothing
// that the packages below pkg/gang could.
//
// All state belongs to kube-scheduler's one scheduling goroutine, so none of it has a lock. Informers
// and binding goroutines reach it through package watch, and it reaches the API through packages report and stop.
package scheduler

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	kubescheduler "k8s.io/kubernetes/pkg/scheduler"
	kubecache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"gangline.dev/gangline/internal/apiclient"
	"gangline.dev/gangline/internal/people"
	"gangline.dev/gangline/internal/scheduler/dra"
	"gangline.dev/gangline/internal/scheduler/drain"
	"gangline.dev/gangline/internal/scheduler/filters"
	"gangline.dev/gangline/internal/scheduler/gates"
	"gangline.dev/gangline/internal/scheduler/nodes"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/internal/scheduler/stop"
	"gangline.dev/gangline/internal/scheduler/watch"
	"gangline.dev/gangline/internal/usage"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/queue"
)

// scheduler is the loop. It passes news to its parts, and the queue's decisions back to them.
type scheduler struct {
	// ctx is the life of the process: the framework calls next without one.
	ctx     context.Context
	inbox   *watch.Inbox
	watches *watch.Watches
	alarms  *alarms
	// cache is kube-scheduler's own, from which the filters' snapshot is made.
	cache   kubecache.Cache
	filters *filters.Profile
	queue   *queue.Queue

	nodes  *nodes.Set
	quotas *quotas
	pods   *pods
	gangs  *gangs
	binder *binder
	gates  *gates.Gates
	idle   *idlePods
	view   *view

	calendar *calendar

	// books are shared with other goroutines, and have a lock of their own.
	books    *usage.Books
	reporter *report.Reporter
	metrics  *report.Metrics

	leading bool
	// loadedBy is how long a new leader waits to hear of every kind of workload.
	loadedBy time.Time
}

func newScheduler(ctx context.Context, args runtime.Object, handle fwk.Handle, catalog *dra.Catalog) (*scheduler, error) {
	settings, err := parseSettings(args)
	if err != nil {
		return nil, fmt.Errorf("the plugin's args (scheduler.settings in the chart): %w", err)
	}
	profile, isFramework := handle.(framework.Framework)
	snapshot, isSnapshot := handle.SnapshotSharedLister().(*kubecache.Snapshot)
	if !isFramework || !isSnapshot {
		return nil, errors.New("this version of the scheduling framework does not let the planner run its filters")
	}
	own, ownErr := apiclient.New(handle.KubeConfig())
	names, namesErr := metadata.NewForConfig(handle.KubeConfig())
	workloads, workloadsErr := dynamic.NewForConfig(handle.KubeConfig())
	// Each client has a rate limiter of its own, so no report takes a bind's turn.
	reports, reportsErr := kubernetes.NewForConfig(handle.KubeConfig())
	if err := errors.Join(ownErr, namesErr, workloadsErr, reportsErr); err != nil {
		return nil, err
	}

	log, informers, levels := klog.FromContext(ctx), handle.SharedInformerFactory(), settings.levelNames()
	state := cluster.New(levels)
	s := &scheduler{
		ctx: ctx, inbox: watch.NewInbox(), alarms: &alarms{}, queue: queue.New(state, settings.forQueue()),
		reporter: report.NewReporter(reports, informers.Core().V1().Pods().Lister()), metrics: report.NewMetrics(),
	}
	s.nodes = nodes.NewSet(log, settings.forNodes(), state, s.reporter.Tell)
	s.quotas = &quotas{ledger: state.Ledger(), queue: s.queue, alarms: s.alarms, people: people.NewDirectory(), limits: map[string]*v1alpha1.UserQuota{}, usages: map[string]*v1alpha1.UserUsage{}}
	s.gangs = &gangs{
		ctx: ctx, settings: settings.forLifecycle(), levels: levels, cluster: state, queue: s.queue, nodes: s.nodes, alarms: s.alarms,
		readers:      newReaders(watch.NewObjects(ctx, workloads, handle.ClientSet().Discovery(), s.inbox)),
		placeholders: newPlaceholders(log, state), reporter: s.reporter, reasons: report.NewReasons(s.reporter),
		byKey: map[string]*gangState{}, inGroup: map[string]int{}, stale: map[*gangState]struct{}{}, comebacks: newComebacks(), overdue: overdue{},
	}
	// The stopper lists pods by namespace, which kube-scheduler itself never does.
	if err := informers.Core().V1().Pods().Informer().AddIndexers(cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}); err != nil {
		return nil, err
	}
	s.gangs.priorities = priorities{state.Ledger(), informers.Scheduling().V1().PriorityClasses().Lister(), settings.SystemNamespaces}
	s.gangs.moves = moves{gangs: s.gangs, pods: informers.Core().V1().Pods().Lister()}
	s.gangs.limits = timeLimits{s.gangs, settings.SystemNamespaces}
	s.gangs.stops = stops{gangs: s.gangs, maxGrace: settings.MaxGracePeriod.Duration}
	s.gangs.stops.stopper = stop.New(stop.Cluster{
		Client: handle.ClientSet().CoreV1(), Workloads: workloads, Objects: s.gangs.readers.objects, Events: s.reporter,
		Pods: informers.Core().V1().Pods().Lister(), Nodes: informers.Core().V1().Nodes().Lister(),
	}, settings.MaxGracePeriod.Duration)
	s.gangs.records = newRecords(own, settings.forRecords(), s.gangs)
	s.binder = newBinder(log, profile, s.gangs, s.metrics, settings.StorageWait.Duration)
	s.pods = newPods(s.gangs, s.binder, catalog, handle.ClientSet().ResourceV1())
	s.pods.protector = drain.NewProtector(reports.CoreV1(), informers.Core().V1().Pods().Lister())
	s.calendar = newCalendar(s.gangs, own, settings.ReserveFor.Duration)
	s.gangs.scaling = &scaling{gangs: s.gangs, calendar: s.calendar, explained: map[*gangState]bool{}}
	if s.gangs.scaling.purchases, err = newPurchases(settings.forProvision(), s.gangs, handle.KubeConfig(), s.inbox); err != nil {
		return nil, err
	}
	s.idle = &idlePods{gangs: s.gangs, pods: s.pods.byUID, byNode: map[string]*idleNode{}}
	s.idle.follow = func() error { return watch.FollowGPUUsages(ctx, own.REST, s.inbox) }
	s.gates = gates.New(state, s.queue, s.reporter, catalog)
	s.filters = &filters.Profile{Framework: profile, Snapshot: snapshot, Informers: informers, Evicted: s.pods.evicted, Claims: catalog.Claims, SharedClaims: s.pods.claims.localTo}
	s.filters.Storage, s.filters.Placed, s.filters.Binding = s.binder.storage, s.binder.placed, s.binder.binding
	s.filters.LeftBehind = s.gangs.moves.leftBehind
	s.view = &view{gangs: s.gangs, filters: s.filters, metrics: s.metrics, publisher: report.NewPublisher(own, names)}
	s.view.estimator, s.view.defrag = newEstimator(s), newDefragView(s)
	s.watches, err = watch.New(informers, handle.ClientSet(), own.REST, s.inbox)
	if err == nil && handle.SharedDRAManager() != nil {
		err = s.watches.FollowClaims(informers)
	}
	if err != nil {
		return nil, err
	}
	s.books, err = keepBooks(ctx, handle, own)
	return s, err
}

// drive makes kube-scheduler take its pods from this scheduler, and tell it what became of them.
func (s *scheduler) drive(kube *kubescheduler.Scheduler) {
	s.cache, s.pods.cache, s.gangs.placeholders.cache = kube.Cache, kube.Cache, kube.Cache
	kube.Profiles[v1alpha1.SchedulerName] = gangProfile{s.filters.Framework, s.inbox, make(chan struct{}, maxAllocating)}
	kube.NextEntity = s.next
	if len(kube.Extenders) == 0 {
		kube.SchedulePod = recheck
	}
	kube.FailureHandler = postFailures(s.inbox)
	kube.SchedulingQueue = idleQueue{kube.SchedulingQueue, s.inbox}
}

// next returns the next pod for a scheduling cycle, and does all the work that leads up to one.
func (s *scheduler) next(log klog.Logger) (framework.QueuedEntityInfo, error) {
	if !s.leading {
		s.lead()
	}
	for s.ctx.Err() == nil {
		s.absorb(s.inbox.Take())
		s.pods.claims.settle(time.Now())
		if pod := s.binder.nextPod(); pod != nil {
			return pod, nil
		}
		now := time.Now()
		// While a kind loads, only some of a gang's pods may have found their gang. A review of those
		// alone would end the waits that the gang has inherited.
		if !s.loading(now) {
			s.gangs.stops.finishInherited(now)
			s.gangs.moves.restore(now)
			rang := s.alarms.ring(now)
			s.pods.claims.settle(now)
			reviewed := s.gangs.reviewStale(now)
			s.view.pace.changed = s.view.pace.changed || rang || reviewed
		}
		// The reviews may have asked for more kinds. Until it has all, a new leader could give away the
		// room that a half-bound gang needs.
		if s.loading(now) {
			s.inbox.Wait(s.ctx, s.loadedBy)
			continue
		}
		s.loadedBy = time.Time{}
		s.gangs.records.start(s.ctx)
		if stopped := s.calendar.review(now); stopped {
			continue
		}
		if err := s.cache.UpdateSnapshot(log, s.filters.Snapshot); err != nil {
			// The cache mends the snapshot as it reports this.
			log.Error(err, "The snapshot of the nodes was inconsistent")
		}
		publishAt := s.view.publish(now, s.binder.attempts > 0)
		gatesAt := s.gates.Decide(now)
		waitsEndAt := s.nodes.EndWaits(now)
		busy := s.decide(now)
		s.gangs.scaling.changed = s.gangs.scaling.changed || busy
		var scalingAt time.Time
		if s.binder.current == nil {
			scalingAt = s.gangs.scaling.review(now, func() gang.Filters { return s.filters.NewRound(s.ctx, nil) })
		}
		s.gangs.scaling.purchases.start(s.ctx, !busy && scalingAt.IsZero(), now)
		s.view.pace.changed = s.view.pace.changed || busy
		if !busy {
			s.inbox.Wait(s.ctx, s.queue.Due(), s.alarms.first(), s.calendar.dueAt, publishAt, gatesAt, waitsEndAt, scalingAt)
		}
	}
	return nil, nil
}

// loading reports whether a new leader still waits to hear of some kind of workload.
func (s *scheduler) loading(now time.Time) bool {
	return now.Before(s.loadedBy) && !s.gangs.readers.loaded()
}

// lead prepares the first decision. The framework calls next only in the leader.
func (s *scheduler) lead() {
	s.leading = true
	s.watches.CatchUp(s.ctx)
	s.inbox.Post(func(n *watch.News) { n.SlicesChanged = true })
	s.recallHours()
	s.gangs.records.load(s.ctx)
	s.reporter.Start(s.ctx)
	go s.view.publisher.Run(s.ctx)
	go s.pods.protector.Run(s.ctx)
	go s.gangs.stops.stopper.Inherit(s.ctx)
	go s.gangs.stops.stopper.ClearLeftovers(s.ctx)
	now := time.Now()
	s.quotas.turnPeriod(now)
	s.loadedBy = now.Add(time.Minute)
	// The first view can wait for the first decisions.
	s.view.pace.notBefore = now.Add(time.Second)
}

// absorb brings the cluster and the gangs up to date with what has happened.
func (s *scheduler) absorb(n *watch.News) {
	if n == nil {
		return
	}
	now := time.Now()
	s.view.pace.changed, s.gangs.scaling.changed = true, true
	limitsChanged := s.quotas.absorb(n, now)
	if limitsChanged {
		s.gangs.limits.reconsider()
		s.gangs.priorities.reconsider(s.gangs, s.pods.byUID)
	}
	s.pods.claims.absorbDevices(n)
	changes := s.nodes.Absorb(n.Nodes, n.Topologies, now)
	s.pods.absorb(n, now)
	s.gates.Absorb(n, now)
	s.calendar.absorb(n, now)
	s.pods.absorbNodes(changes, now)
	s.pods.absorbObjects(n.Objects)
	s.gangs.scaling.purchases.absorb()
	s.idle.absorb(n, limitsChanged, now)
	for _, o := range n.Outcomes {
		s.binder.settle(o)
	}
	if n.NodesChanged {
		s.filters.NodesChanged()
		s.queue.Retry()
	} else if n.OthersChanged {
		s.queue.RetryRefused()
		s.view.defrag.surveyor.Outdate()
	}
}

// decide asks the queue what to do next, or else why gangs wait. It reports whether it did anything.
func (s *scheduler) decide(now time.Time) bool {
	round := s.filters.NewRound(s.ctx, func(m *gang.Member, node string, there int) string {
		if refusal := s.nodes.Avoided(node, now); refusal != "" {
			return refusal
		}
		return filters.Phrase(s.gangs.byKey[m.Gang].life.Backoff.Refusal(m.ID, node, there, now))
	})
	began := time.Now()
	d := s.queue.Next(now, round)
	s.metrics.Decided(d, began)
	switch {
	case d.Plan != nil:
		s.binder.begin(d.Plan)
		return true
	case d.Preemption != nil:
		s.gangs.preempt(d.Preemption, s.pods.byUID, now)
		return true
	}
	reasons, more := s.queue.Explain(now, round)
	for key, reason := range reasons {
		s.gangs.explain(key, reason, now)
	}
	return d.Unfinished || more || len(reasons) > 0
}
