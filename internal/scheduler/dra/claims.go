package dra

import (
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/claims"
	"gangline.dev/gangline/pkg/devices"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

// Claims is the ResourceClaims, as far as the scheduling goroutine has heard of them.
type Claims struct {
	byName map[types.NamespacedName]*resourcev1.ResourceClaim
	// forPod and onNode have those that are allocated.
	forPod index[types.UID]
	onNode index[string]
}

type index[K comparable] map[K]sets.Set[types.NamespacedName]

func (x index[K]) set(key K, name types.NamespacedName, listed bool) {
	if listed {
		x[key] = x[key].Union(sets.New(name))
	} else if len(x[key].Delete(name)) == 0 {
		delete(x, key)
	}
}

func newClaims() *Claims {
	return &Claims{byName: map[types.NamespacedName]*resourcev1.ResourceClaim{}, forPod: index[types.UID]{}, onNode: index[string]{}}
}

// Get returns a claim, or nil.
func (c *Claims) Get(namespace, name string) *resourcev1.ResourceClaim {
	return c.byName[types.NamespacedName{Namespace: namespace, Name: name}]
}

// Set takes in a claim's latest state, which is nil if it is gone, and returns the state before.
func (c *Claims) Set(name types.NamespacedName, claim *resourcev1.ResourceClaim) (old *resourcev1.ResourceClaim) {
	old = c.byName[name]
	c.list(name, old, false)
	c.list(name, claim, true)
	c.byName[name] = claim
	if claim == nil {
		delete(c.byName, name)
	}
	return old
}

func (c *Claims) list(name types.NamespacedName, claim *resourcev1.ResourceClaim, listed bool) {
	for _, pod := range PodsOf(claim) {
		c.forPod.set(pod, name, listed)
	}
	if claim != nil && claims.NodeOf(claim) != "" {
		c.onNode.set(claims.NodeOf(claim), name, listed)
	}
}

// For returns the names of the allocated claims that are for a pod.
func (c *Claims) For(pod types.UID) sets.Set[types.NamespacedName] { return c.forPod[pod] }

// On returns the names of the claims that have devices of a node.
func (c *Claims) On(node string) sets.Set[types.NamespacedName] { return c.onNode[node] }

// PodsOf returns the pods that an allocated claim is for: those that have reserved it, or else the one
// for whose plain requests it was made. The claim may be nil.
func PodsOf(claim *resourcev1.ResourceClaim) (pods []types.UID) {
	if claim == nil || claim.Status.Allocation == nil {
		return nil
	}
	for _, consumer := range claim.Status.ReservedFor {
		pods = append(pods, consumer.UID)
	}
	if owner := metav1.GetControllerOfNoCopy(claim); pods == nil && owner != nil && claims.ForExtendedResource(claim) {
		return []types.UID{owner.UID}
	}
	return pods
}

// Holding is the devices of some allocated claims on one node.
type Holding struct {
	// UUIDs has the GPUs that they are or are part of, and Devices the IDs of all that those do not stand for.
	UUIDs, Devices []string
	// GPUs, Instances and GiB leave out the claims that say they are for plain requests, and so does their
	// price in Thousandths. Plain is the price of those.
	GPUs, Instances, GiB int
	Thousandths, Plain   int64
}

// Hold adds a claim's devices to a holding. Wired says whether the planner knows its node's GPUs by their UUIDs.
func (c *Catalog) Hold(h *Holding, claim *resourcev1.ResourceClaim, wired bool) {
	published := c.byNode[claims.NodeOf(claim)]
	for i := range claim.Status.Allocation.Devices.Results {
		result := &claim.Status.Allocation.Devices.Results[i]
		if ptr.Deref(result.AdminAccess, false) {
			continue
		}
		id, uuid := deviceID(result.Driver, result.Pool, result.Device), ""
		kind, thousandths := claims.Allocated(result)
		if published != nil && published.devices[id] != nil && kind != devices.Other {
			uuid = published.devices[id].uuid()
		}
		if uuid != "" && !slices.Contains(h.UUIDs, uuid) {
			h.UUIDs = append(h.UUIDs, uuid)
		}
		if kind != devices.Whole || !wired {
			h.Devices = append(h.Devices, id)
		}
		if claims.ForExtendedResource(claim) {
			h.Plain += thousandths
			continue
		}
		h.Thousandths += thousandths
		if profile, _ := claims.ProfileIn(result.Device); kind == devices.Instance {
			h.Instances, h.GiB = h.Instances+1, h.GiB+profile.GiB
		} else if kind == devices.Whole {
			h.GPUs++
		}
	}
	slices.Sort(h.UUIDs)
	slices.Sort(h.Devices)
}

// Equal reports whether two holdings have the same devices.
func (h Holding) Equal(other Holding) bool {
	return h.Thousandths == other.Thousandths && h.Plain == other.Plain && slices.Equal(h.UUIDs, other.UUIDs) && slices.Equal(h.Devices, other.Devices)
}

// Apply adds the holding to a member that has a place. Of what is for plain requests, it adds what the
// pod's spec does not show: anybody can mark a claim in that way.
func (h Holding) Apply(m *gang.Member) {
	unshown := max(0, h.Plain-m.Charge[quota.GPU])
	if whole := m.Devices.GPUs() + h.GPUs + int(unshown/1000); whole > 0 {
		m.Devices = gang.DevicesFor(whole, 0)
	} else if h.Instances > 0 {
		m.Devices = gang.DevicesFor(0, h.GiB)
	}
	m.Charge = accounting.WithGPUs(m.Charge, h.Thousandths+unshown)
}
