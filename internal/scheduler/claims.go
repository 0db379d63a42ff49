package scheduler

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"gangline.dev/gangline/internal/claims"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/scheduler/dra"
	"gangline.dev/gangline/internal/scheduler/watch"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
)

// podClaims keeps each pod's member in step with its ResourceClaims: what a waiting pod asks for through
// them, and what a bound one holds.
type podClaims struct {
	pods        *pods
	catalog     *dra.Catalog
	allocations *allocations
	// users has the pods that name each claim, and dirty the claims whose pods are to be looked at again.
	users map[types.NamespacedName]sets.Set[*podState]
	dirty sets.Set[types.NamespacedName]
}

// claimState is what has been worked out from a pod's claims.
type claimState struct {
	names []types.NamespacedName
	// wish and problem are as of when it last waited, and held is what it has once it is bound.
	wish    dra.Wish
	problem error
	held    dra.Holding
	// follows names the claims that are allocated for a waiting member before it.
	follows []string
	// twice is true once one of its devices has been found to be another pod's too.
	twice bool
}

// absorbDevices takes in slices, classes and claims. It comes before the pods, which are read against those.
func (c *podClaims) absorbDevices(n *watch.News) {
	anew := n.ClassesChanged
	if anew {
		c.catalog.ClassesChanged()
	}
	nodes := c.pods.gangs.nodes
	if n.SlicesChanged {
		changed, all, err := c.catalog.ReadSlices()
		if err != nil {
			klog.FromContext(c.pods.gangs.ctx).Error(err, "The ResourceSlices could not be read")
		}
		anew = anew || all
		for _, node := range changed {
			nodes.Publish(node, c.catalog.Node(node))
			maps.Copy(c.dirty, c.catalog.Claims.On(node))
		}
	}
	nodes.ServeCounts(c.catalog.ServesCounts())
	for name, claim := range n.Claims {
		c.dirty.Insert(name)
		for _, uid := range dra.PodsOf(c.catalog.Claims.Set(name, claim)) {
			c.allocations.former.Insert(uid)
		}
	}
	if anew || len(n.Templates) > 0 {
		c.readAgain(anew, n.Templates)
	}
}

// readAgain follows a change to what all claims rest on, or to the templates of some namespaces.
func (c *podClaims) readAgain(all bool, namespaces map[string]bool) {
	for _, g := range c.pods.gangs.byKey {
		for _, p := range g.pods {
			if !all && !namespaces[p.pod.Namespace] {
				break
			}
			if !p.placed() && (all || p.claims.wish.Unready != "") {
				c.refresh(p)
			}
			if g.later != nil || p.successor.of != nil {
				g.later, p.successor = nil, successor{}
				c.pods.gangs.markStale(g)
			}
		}
	}
}

// memberOf describes a pod to the planner, with its claims.
func (c *podClaims) memberOf(p *podState, part workload.Member) *gang.Member {
	m := workload.MemberOf(p.pod, part)
	p.requests = m.Charge
	c.follow(p, claims.NamesOf(p.pod))
	if p.pod.Spec.NodeName != "" {
		p.claims.held = c.allocations.heldBy(p)
		p.claims.held.Apply(m)
		c.touch(p)
		return m
	}
	if !p.planned {
		p.claims.wish = c.wishOf(p)
	}
	p.claims.problem = p.claims.wish.Apply(m)
	return m
}

// placeholderOf describes a pod that is still to be made, with the claims that it will get from templates.
func (c *podClaims) placeholderOf(pod *corev1.Pod, part workload.Member) *gang.Member {
	m := workload.MemberOf(pod, part)
	// What is wrong with a template is reported for the real pod.
	_ = c.catalog.WishOf(pod, nil).Apply(m)
	return m
}

func (c *podClaims) wishOf(p *podState) dra.Wish {
	w := c.catalog.WishOf(p.pod, p.claims.follows)
	for name := range c.catalog.Claims.For(p.pod.UID).Union(sets.New(p.claims.names...)) {
		claim := c.catalog.Claims.Get(name.Namespace, name.Name)
		if claim == nil || w.Unready != "" {
			continue
		}
		inFlight := claim.Status.Allocation == nil && c.anyPlanned(name)
		if inFlight || c.allocations.unused(claim) {
			w.Unready = explain.ClaimIsBusy(name.Name)
			c.dirty.Insert(name)
		}
	}
	return w
}

func (c *podClaims) anyPlanned(name types.NamespacedName) bool {
	for p := range c.users[name] {
		if p.planned {
			return true
		}
	}
	return false
}

// follow makes a pod a user of exactly these claims.
func (c *podClaims) follow(p *podState, names []string) {
	for _, name := range p.claims.names {
		if len(c.users[name].Delete(p)) == 0 {
			delete(c.users, name)
		}
	}
	p.claims.names = nil
	for _, name := range names {
		key := types.NamespacedName{Namespace: p.pod.Namespace, Name: name}
		if c.users[key] == nil {
			c.users[key] = sets.New[*podState]()
		}
		c.users[key].Insert(p)
		p.claims.names = append(p.claims.names, key)
	}
}

// touch has a pod's claims looked at again, after it has got or lost a place.
func (c *podClaims) touch(p *podState) {
	c.dirty.Insert(p.claims.names...)
	maps.Copy(c.dirty, c.catalog.Claims.For(p.pod.UID))
}

func (c *podClaims) forget(p *podState) {
	c.touch(p)
	c.follow(p, nil)
}

// settle brings up to date all that rests on the claims which have changed, or whose pods have.
func (c *podClaims) settle(now time.Time) {
	if len(c.dirty) == 0 {
		return
	}
	names, concerned := slices.Collect(maps.Keys(c.dirty)), sets.New[*podState]()
	for _, name := range names {
		maps.Copy(concerned, c.users[name])
		c.allocations.former.Insert(dra.PodsOf(c.catalog.Claims.Get(name.Namespace, name.Name))...)
	}
	for uid := range c.allocations.former {
		if p := c.pods.byUID[uid]; p != nil {
			concerned.Insert(p)
		}
	}
	for p := range concerned {
		c.refresh(p)
	}
	for _, name := range names {
		c.allocations.settle(name, c.users[name], now)
		c.dirty.Delete(name)
	}
	clear(c.allocations.former)
}

// refresh makes a pod's member again if its claims have come to mean something else.
func (c *podClaims) refresh(p *podState) {
	_, gone := c.pods.lingering[p]
	switch {
	case gone || p.planned || p.member == nil:
		return
	case p.pod.Spec.NodeName == "":
		if c.wishOf(p).Equal(p.claims.wish) {
			return
		}
		p.member = c.memberOf(p, p.part)
	case c.allocations.heldBy(p).Equal(p.claims.held):
		return
	default:
		p.member = c.memberOf(p, p.partOfGang())
		c.pods.occupy(p)
	}
	if p.gang != nil {
		c.pods.gangs.markStale(p.gang)
	}
}

// shareOut leaves each claim that is not allocated to the first of a gang's waiting pods that names it.
// So its devices are planned and charged once. It reports whether any pod follows another.
func (c *podClaims) shareOut(byRank []*podState) (follows bool, err error) {
	sharers := map[string]int{}
	for _, p := range byRank {
		if p.placed() || len(p.claims.wish.Shared)+len(p.claims.follows) == 0 || p.heldBack() {
			continue
		}
		left := slices.DeleteFunc(slices.Clone(p.claims.wish.Shared), func(name string) bool { return sharers[name] == 0 })
		if !slices.Equal(left, p.claims.follows) {
			p.claims.follows = left
			p.member = c.memberOf(p, p.part)
		}
		for _, name := range p.claims.wish.Shared {
			sharers[name]++
			if sharers[name] > resourcev1.ResourceClaimReservedForMaxSize {
				err = explain.ClaimTooShared(name, resourcev1.ResourceClaimReservedForMaxSize)
			}
		}
		follows = follows || len(left) > 0
	}
	return follows, err
}

// localTo returns the claims for whose devices a waiting member must be on one node with all that name them.
func (c *podClaims) localTo(m *gang.Member) []string {
	if p := c.pods.byUID[types.UID(m.ID)]; p != nil {
		return p.claims.wish.Local
	}
	return nil
}
