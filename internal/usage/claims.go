package usage

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/claims"
	"gangline.dev/gangline/pkg/quota"
)

// podClaims is a pod's ResourceClaims, and what it is charged for them. It never changes. The claim that a
// scheduler makes for plain requests is not among them, so those GPUs count only once.
type podClaims struct {
	refs []claims.Ref
	// own is the pod's requests without them. CountsAnyway is true if it uses Gangline or asks for GPUs.
	own          quota.Resources
	countsAnyway bool
	// prices has the thousandths of a GPU that each claim is, and paid what the pod is charged of those.
	prices, paid []int64
	forGPUs      bool
	// since is when it took a shared claim over from a pod that had ended. Its time before that is a run by itself.
	since time.Time
}

func (c *podClaims) sum() (thousandths int64) {
	if c != nil {
		for _, paid := range c.paid {
			thousandths += paid
		}
	}
	return thousandths
}

// claimBooks prices the pods that have ResourceClaims. The books' lock guards it.
type claimBooks struct {
	books     *Books
	claims    map[types.NamespacedName]*resourcev1.ResourceClaim
	templates map[types.NamespacedName]*resourcev1.ResourceClaimTemplate
	classes   map[string]*resourcev1.DeviceClass
	// byClaim and byTemplate have the pods in the books that name each.
	byClaim, byTemplate index[types.NamespacedName]
	// payers has the one pod that is charged for each shared claim.
	payers map[types.NamespacedName]types.UID
}

func newClaimBooks(b *Books) *claimBooks {
	return &claimBooks{
		books: b, claims: map[types.NamespacedName]*resourcev1.ResourceClaim{}, templates: map[types.NamespacedName]*resourcev1.ResourceClaimTemplate{},
		classes: map[string]*resourcev1.DeviceClass{}, byClaim: index[types.NamespacedName]{}, byTemplate: index[types.NamespacedName]{},
		payers: map[types.NamespacedName]types.UID{},
	}
}

func named(namespace, name string) types.NamespacedName {
	return types.NamespacedName{Namespace: namespace, Name: name}
}

func (c *claimBooks) Claim(namespace, name string) *resourcev1.ResourceClaim {
	return c.claims[named(namespace, name)]
}

func (c *claimBooks) Template(namespace, name string) *resourcev1.ResourceClaimTemplate {
	return c.templates[named(namespace, name)]
}

func (c *claimBooks) Class(name string) *resourcev1.DeviceClass { return c.classes[name] }

func (c *claimBooks) follow(factory informers.SharedInformerFactory) error {
	b, api := c.books, factory.Resource().V1()
	return errors.Join(
		b.follow(api.ResourceClaims().Informer(), on(b, c.setClaim)),
		b.follow(api.ResourceClaimTemplates().Informer(), on(b, c.setTemplate)),
		b.follow(api.DeviceClasses().Informer(), on(b, c.setClass)),
	)
}

// SlimClaim is a transform for a watch of ResourceClaims that only the books use.
func SlimClaim(object any) (any, error) {
	full, ok := object.(*resourcev1.ResourceClaim)
	if !ok {
		return object, nil
	}
	claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: full.Namespace, Name: full.Name, ResourceVersion: full.ResourceVersion}}
	if a := full.Status.Allocation; a != nil {
		claim.Status.Allocation = &resourcev1.AllocationResult{Devices: resourcev1.DeviceAllocationResult{Results: a.Devices.Results}}
	} else {
		claim.Spec.Devices.Requests = full.Spec.Devices.Requests
	}
	return claim, nil
}

func record[K comparable, T any](all map[K]*T, key K, current *T) {
	if current == nil {
		delete(all, key)
	} else {
		all[key] = current
	}
}

func (c *claimBooks) setClaim(old, current *resourcev1.ResourceClaim) {
	claim := cmp.Or(current, old)
	name := named(claim.Namespace, claim.Name)
	record(c.claims, name, current)
	c.reprice(slices.Collect(maps.Keys(c.byClaim[name]))...)
}

func (c *claimBooks) setTemplate(old, current *resourcev1.ResourceClaimTemplate) {
	template := cmp.Or(current, old)
	name := named(template.Namespace, template.Name)
	record(c.templates, name, current)
	c.reprice(slices.Collect(maps.Keys(c.byTemplate[name]))...)
}

func (c *claimBooks) setClass(old, current *resourcev1.DeviceClass) {
	record(c.classes, cmp.Or(current, old).Name, current)
	c.reprice(slices.Collect(maps.Keys(c.books.pods))...)
}

func (c *claimBooks) list(p *pod)   { c.index(p, index[types.NamespacedName].insert) }
func (c *claimBooks) unlist(p *pod) { c.index(p, index[types.NamespacedName].delete) }

func (c *claimBooks) index(p *pod, change func(index[types.NamespacedName], types.NamespacedName, types.UID)) {
	if p.claims == nil {
		return
	}
	for _, ref := range p.claims.refs {
		if ref.Name != "" {
			change(c.byClaim, named(p.Namespace, ref.Name), p.UID)
		}
		if !ref.Shared() {
			change(c.byTemplate, named(p.Namespace, ref.Template), p.UID)
		}
	}
}

// priced returns a copy of a pod whose requests have the GPUs that it pays for through claims.
func (c *claimBooks) priced(p *pod) *pod {
	if p.claims == nil {
		return p
	}
	priced, is := *p, podClaims{refs: p.claims.refs, own: p.claims.own, countsAnyway: p.claims.countsAnyway}
	was := &podClaims{}
	if known := c.books.pods[p.UID]; known != nil && known.node != "" {
		was = known.claims
	}
	for i, ref := range is.refs {
		price := ref.Price(p.Namespace, c)
		gpus := price.Least
		if !price.Allocated && len(was.prices) == len(is.refs) && was.prices[i] > 0 {
			// The watch of claims may show one freed or gone before that of pods shows the pod's end.
			gpus = was.prices[i]
		}
		is.prices, is.forGPUs = append(is.prices, gpus), is.forGPUs || gpus > 0
		if ref.Shared() && c.payers[named(p.Namespace, ref.Name)] != p.UID {
			gpus = 0
		}
		is.paid = append(is.paid, gpus)
	}
	is.since = was.since
	priced.claims, priced.requests, priced.start = &is, accounting.WithGPUs(is.own, is.sum()), later(p.start, is.since)
	return &priced
}

// reprice corrects what some pods in the books are charged, for all their time that has not been written.
func (c *claimBooks) reprice(pods ...types.UID) {
	b := c.books
	for _, uid := range pods {
		if p := b.pods[uid]; p != nil && p.claims != nil {
			priced := b.priced(c.priced(p))
			b.leave(p)
			b.enter(priced)
			b.changed = b.changed || p.exempt() != priced.exempt() || !maps.Equal(p.requests, priced.requests)
		}
	}
}

// settle sees to it that each shared claim of a pod which has come, changed or gone has the right payer.
func (c *claimBooks) settle(p *pod, now time.Time) {
	if p.claims == nil {
		return
	}
	pods := c.books.pods
	for _, ref := range p.claims.refs {
		if !ref.Shared() {
			continue
		}
		name := named(p.Namespace, ref.Name)
		former, rival := pods[c.payers[name]], pods[p.UID]
		switch {
		case former == nil:
			c.handOver(name, p, now)
		case rival != nil && paysBefore(rival, former) < 0:
			c.payers[name] = p.UID
			c.reprice(former.UID, p.UID)
		}
	}
}

// handOver finds a payer for a claim that has none. If the last was the pod that has left, the next pays from now on.
func (c *claimBooks) handOver(name types.NamespacedName, left *pod, now time.Time) {
	b := c.books
	var next *pod
	for uid := range c.byClaim[name] {
		if next == nil || paysBefore(b.pods[uid], next) < 0 {
			next = b.pods[uid]
		}
	}
	if next == nil {
		delete(c.payers, name)
		return
	}
	if c.payers[name] == left.UID && next.node != "" {
		before, after, state := *next, *next, *next.claims
		// Nothing that is learned later of the pod's end changes this part of its time.
		before.UID = ""
		b.finish(&before, now)
		state.since, after.claims = now, &state
		b.leave(next)
		b.enter(&after)
	}
	c.payers[name] = next.UID
	c.reprice(next.UID)
}

// paysBefore puts first the pod that was bound first. A pod that waits comes last.
func paysBefore(a, b *pod) int {
	stage := func(p *pod) int { return slices.Index([]bool{p.node != "", p.passedGate, true}, true) }
	return cmp.Or(cmp.Compare(stage(a), stage(b)), a.bound.Compare(b.bound), cmp.Compare(a.UID, b.UID))
}
