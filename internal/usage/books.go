// Package usage follows what every user holds, and publishes it: GPU time in a UserUsage for each
// user, and everyone's standing in each UserQuota's status. Every replica of the controller and of the
// scheduler keeps the books, so that nothing is lost while one of them runs. The package enforces
// nothing, and does not know which program it is in.
package usage

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/people"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// Books holds the quotas and every pod that counts.
type Books struct {
	// podWatch and synced are set by New. BeforePods is the part of synced that pods are priced by.
	podWatch           cache.SharedIndexInformer
	synced, beforePods []cache.InformerSynced

	// mu guards all below.
	mu     sync.Mutex
	ledger *quota.Ledger
	quotas map[string]*v1alpha1.UserQuota
	// usages is keyed by account. One that was deleted stays, as isLost, until it is made again.
	usages map[string]*v1alpha1.UserUsage
	people *people.Directory
	// namespaces has their UIDs.
	namespaces map[string]types.UID
	// models is keyed by node, and nodesOf counts the nodes of each model.
	models  map[string]string
	nodesOf map[string]int64
	// sizes has the GiB of each GPU by node and UUID, and largest the most of them.
	sizes   map[string]map[string]int
	largest int
	// pods holds those that have not ended and are not overdue.
	pods map[types.UID]*pod
	// holdings sums them up. OnNode has those that a GPUTopology may change the charge of, and deleted
	// those that are being deleted, by when they are overdue.
	holdings holdings
	onNode   index[string]
	deleted  index[time.Time]
	claims   *claimBooks
	// runs holds pods that ended or went, whose last GPU time may not be written yet, oldest first.
	runs      []run
	historian *historian
	// changed tells that something happened since the last draft.
	changed bool
}

// run is a time during which GPUs were held.
type run struct {
	pod        types.UID
	owner      quota.User
	gpus       int64
	start, end time.Time
	place      place
	// node is empty if the run stands for several pods.
	node string
	// share is the pod, if it held a share.
	share *pod
}

func newBooks() *Books {
	b := &Books{
		ledger: quota.NewLedger(),
		quotas: map[string]*v1alpha1.UserQuota{}, usages: map[string]*v1alpha1.UserUsage{},
		models: map[string]string{}, sizes: map[string]map[string]int{}, pods: map[types.UID]*pod{},
		nodesOf: map[string]int64{}, holdings: holdings{}, onNode: index[string]{}, deleted: index[time.Time]{},
		people: people.NewDirectory(), namespaces: map[string]types.UID{},
	}
	b.claims, b.historian = newClaimBooks(b), newHistorian(b)
	return b
}

// Informer is a watch that the caller of New runs.
type Informer interface {
	AddEventHandler(cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error)
}

// Sources is where the books read the cluster.
type Sources struct {
	// Client serves the books' own watch of pods, which keeps little of each, and has those that ended too.
	Client                     kubernetes.Interface
	Quotas, Usages, Topologies Informer
	// Reports may be a watch of the GPUUsages. Without it, the time that this replica writes is not measured.
	Reports Informer
	// Unfinished may be a watch of the pods that have not ended. The books' own then has only the others.
	Unfinished Informer
	// Factory serves namespaces, RoleBindings and roles. The caller starts it after New.
	Factory informers.SharedInformerFactory
	// Claims is true if it can also serve ResourceClaims, their templates and DeviceClasses.
	Claims bool
}

// New returns books that are empty until the informers and WatchPods run.
func New(from Sources) (*Books, error) {
	b := newBooks()
	if from.Claims {
		if err := b.claims.follow(from.Factory); err != nil {
			return nil, err
		}
		b.beforePods = slices.Clone(b.synced)
	}
	if from.Reports != nil {
		if err := b.follow(from.Reports, on(b, b.historian.setReport)); err != nil {
			return nil, err
		}
	}
	return b, errors.Join(
		b.followPeople(from.Factory),
		b.follow(from.Quotas, on(b, b.setQuota)),
		b.follow(from.Usages, on(b, b.setUsage)),
		b.follow(from.Topologies, on(b, b.setTopology)),
		b.followPods(from),
	)
}

func (b *Books) followPods(from Sources) (err error) {
	selector, set := "", b.setPod
	if from.Unfinished != nil {
		split := newSplitPods(b)
		selector, set = endedPods, split.setEnded
		err = b.follow(from.Unfinished, on(b, func(old, p *corev1.Pod) { split.setUnfinished(old, p, time.Now()) }))
	}
	b.podWatch = coreinformers.NewFilteredPodInformer(from.Client, "", 0, nil, func(o *metav1.ListOptions) { o.FieldSelector = selector })
	return errors.Join(err, b.podWatch.SetTransform(slim), b.follow(b.podWatch, on(b, func(old, p *pod) { set(old, p, time.Now()) })))
}

func (b *Books) follow(informer Informer, handler cache.ResourceEventHandler) error {
	registration, err := informer.AddEventHandler(handler)
	if err == nil {
		b.synced = append(b.synced, registration.HasSynced)
	}
	return err
}

// WatchPods follows the pods until ctx ends.
func (b *Books) WatchPods(ctx context.Context) {
	// A pod that has ended is priced only once.
	if cache.WaitForCacheSync(ctx.Done(), b.beforePods...) {
		b.podWatch.RunWithContext(ctx)
	}
}

// on calls set under the lock with an object's old and new state, of which one may be nil.
func on[T any](b *Books, set func(old, current *T)) cache.ResourceEventHandler {
	call := func(old, current any) {
		if gone, ok := old.(cache.DeletedFinalStateUnknown); ok {
			old = gone.Obj
		}
		was, _ := old.(*T)
		is, _ := current.(*T)
		if was == nil && is == nil {
			return
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		set(was, is)
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { call(nil, obj) },
		UpdateFunc: call,
		DeleteFunc: func(obj any) { call(obj, nil) },
	}
}

// Ready returns nil once the books have read the cluster.
func (b *Books) Ready() error {
	for _, synced := range b.synced {
		if !synced() {
			return errors.New("still reading pods and quotas")
		}
	}
	return nil
}

// Allowances returns every limit that binds a user now.
func (b *Books) Allowances(u quota.User) []quota.Allowance {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	b.dropOverdue(now)
	return b.allowances(u, now)
}

func (b *Books) allowances(u quota.User, now time.Time) []quota.Allowance {
	b.updatePeople()
	account := b.ledger.Account(u)
	if usage := b.usages[account]; usage != nil {
		accounting.ApplyUsage(b.ledger, usage, now)
	}
	return b.ledger.Allowances(u)
}

// Models returns the cluster's GPU models, in order.
func (b *Books) Models() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Sorted(maps.Keys(b.nodesOf))
}

func (b *Books) setQuota(old, current *v1alpha1.UserQuota) {
	b.changed = true
	if old != nil && current != nil && old.UID == current.UID && old.Generation == current.Generation {
		b.quotas[current.Name] = current
		return
	}
	b.historian.teams.keep(b.quotas, b.historian.clock())
	record(b.quotas, cmp.Or(current, old).Name, current)
	quotas := make([]quota.Quota, 0, len(b.quotas))
	for _, q := range b.quotas {
		quotas = append(quotas, accounting.Quota(q))
	}
	b.ledger.SetQuotas(quotas)
}

func (b *Books) setTopology(old, current *v1alpha1.GPUTopology) {
	var node, model string
	if current != nil {
		node, model = current.Name, current.Status.Model
	} else {
		node = old.Name
	}
	b.setSizes(node, current)
	if b.models[node] == model {
		return
	}
	b.changed = true
	pods := b.podsOn(node)
	for _, p := range pods {
		b.leave(p)
	}
	if was := b.models[node]; was != "" {
		delete(b.models, node)
		shift(b.nodesOf, was, -1)
	}
	if model != "" {
		b.models[node] = model
		b.historian.models.set(node, model)
		shift(b.nodesOf, model, 1)
	}
	for _, p := range pods {
		b.enter(p)
	}
}

func (b *Books) charge(p *pod) quota.Charge {
	return quota.Charge{User: p.owner, Resources: p.requests, Model: b.models[p.node]}
}

func (b *Books) setPod(old, current *pod, now time.Time) {
	// After a broken watch, a pod that was made again under its name arrives as an update.
	if old != nil && current != nil && old.UID != current.UID {
		b.setPod(old, nil, now)
		old = nil
	}
	// A pod that has left the books never comes back, though a forced delete moves its deletion time to the present.
	if old != nil && b.pods[old.UID] == nil || current != nil && !current.counts {
		return
	}
	b.changed = true
	if current != nil {
		current = b.priced(b.claims.priced(current))
		b.people.SawStamp(current.owner, current.CreationTimestamp.Time)
	}
	if old != nil {
		// The stored pod has the price that its share was charged at, which is the amount to remove.
		old = b.pods[old.UID]
		b.leave(old)
	}
	if old != nil && current != nil && current.ended && !current.exact {
		// A kubelet that rejects a pod wipes the condition that tells when it was bound.
		dated := *current
		dated.start = later(dated.start, old.start)
		if old.node == "" {
			dated.start = now
		}
		current = &dated
	}
	switch {
	case current == nil || old != nil && old.overdue(now):
		b.finish(old, now)
	case !current.ended:
		b.enter(current)
	case old != nil && !current.exact || current.end.After(now):
		b.finish(current, now)
	default:
		b.finish(current, current.end)
	}
	last := cmp.Or(current, old)
	if current == nil || current.ended || !current.countsUntil.IsZero() {
		b.historian.losses.note(last, b.historian.placeOf(last))
	}
	b.claims.settle(last, now)
}

// dropOverdue takes the overdue pods out of the books. No event tells of that moment, so whatever
// reads the books calls this first.
func (b *Books) dropOverdue(now time.Time) {
	for countsUntil, uids := range b.deleted {
		if now.Before(countsUntil) {
			continue
		}
		for uid := range uids {
			b.setPod(b.pods[uid], nil, now)
		}
	}
}

func (b *Books) finish(p *pod, end time.Time) {
	if p.overdue(end) {
		end = p.countsUntil
	}
	if gpus := p.requests[quota.GPU]; gpus > 0 && p.node != "" {
		r := run{pod: p.UID, owner: p.owner, gpus: gpus, start: p.start, end: end, place: b.historian.placeOf(p), node: p.node}
		if p.memoryGiB > 0 {
			r.share = p
		}
		b.runs = append(b.runs, r)
	}
}
