package nodes

import (
	"cmp"
	"fmt"
	"slices"

	"gangline.dev/gangline/internal/scheduler/dra"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/devices"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/topology"
)

// claimable is what a node offers to ResourceClaims.
type claimable struct {
	published *dra.Published
	// offer is that joined to the GPUs with these UUIDs, while joined is true.
	offer  dra.Offer
	uuids  []string
	joined bool
}

// Publish takes in a node's ResourceSlices, which are nil if it has none.
func (s *Set) Publish(name string, published *dra.Published) {
	n := s.ensure(name)
	n.claimable = claimable{published: published}
	s.sync(name, n)
}

// ServeCounts says whether DRA also serves pods that ask for a number of GPUs.
func (s *Set) ServeCounts(serves bool) {
	if serves == s.servesCounts {
		return
	}
	s.servesCounts = serves
	for name, n := range s.byName {
		s.sync(name, n)
	}
}

// ByClaim reports whether DRA serves a node's GPUs.
func (s *Set) ByClaim(name string) bool {
	n := s.byName[name]
	return n != nil && n.spec.Delivery != cluster.ByPlugin
}

// Wired reports whether the planner tells a node's GPUs apart.
func (s *Set) Wired(name string) bool {
	n := s.byName[name]
	return n != nil && n.spec.Wiring != nil
}

// addDevices completes a node's description with its slices. Where a device plugin offers GPUs too, that
// one counts, as it does for Kubernetes.
func (n *node) addDevices(spec *cluster.Node, servesCounts bool) {
	c := &n.claimable
	if !c.joined || !slices.Equal(c.uuids, spec.UUIDs) {
		c.offer, c.uuids, c.joined = c.published.Offer(spec.UUIDs), spec.UUIDs, true
	}
	spec.Inventory = c.offer.Inventory
	if c.offer.Published == 0 || spec.Allocatable > 0 {
		return
	}
	spec.Delivery, spec.MaxShares, spec.Allocatable = cluster.ByClaim, 0, c.offer.GPUs
	if servesCounts {
		spec.Delivery = cluster.ByClaimOrCount
	}
	if !c.offer.Joined {
		spec.Wiring, spec.UUIDs, spec.MemoryGiB, spec.Unavailable = nil, nil, nil, 0
		return
	}
	whole, instances := spec.Inventory.GPUs(devices.Whole), spec.Inventory.GPUs(devices.Instance)
	faulty := false
	for _, fault := range n.topology.Status.Unavailable {
		// MIG mode is what such a GPU is offered in.
		if fault.Reason == v1alpha1.ReasonMIG && fault.Index >= 0 && instances.Has(int(fault.Index)) {
			spec.Unavailable &^= topology.SetOf(int(fault.Index))
		} else {
			faulty = true
		}
	}
	spec.Split = instances &^ whole
	spec.Unavailable |= c.offer.Tainted | topology.FirstN(len(spec.UUIDs))&^(whole|instances)
	spec.Allocatable = (whole &^ spec.Unavailable).Len()
	if !faulty {
		spec.Fault = cmp.Or(c.offer.Taint, fmt.Sprintf("its ResourceSlices offer %d of its %d GPUs whole", whole.Len(), len(spec.UUIDs)))
	}
}
