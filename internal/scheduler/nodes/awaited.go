package nodes

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/pkg/gang"
)

// newFor is how long after its creation a node may begin its wait. Installing a driver takes some minutes.
const newFor = time.Hour

// arrival is how far a Node has come in the wait for its first GPUTopology.
type arrival struct {
	uid types.UID
	// sawStarting is true once it was seen without GPUs to offer, or not ready.
	sawStarting bool
	// until is the end of the wait once that has begun, and over is true from then on.
	until time.Time
	over  bool
}

// awaits reports whether a node's GPUs are kept from pods until its GPUTopology comes. The wait runs from when the
// node was seen to become usable. For one that is usable at first sight, as after a restart, it runs from its creation.
func (s *Set) awaits(name string, n *node, gpus int, now time.Time) bool {
	a, created := &n.arrival, n.object.CreationTimestamp.Time
	if a.uid != n.object.UID {
		*a = arrival{uid: n.object.UID}
	}
	switch {
	case a.over || !a.until.IsZero():
	case gpus == 0 || n.hasTaint(corev1.TaintNodeNotReady):
		a.sawStarting = true
	case a.sawStarting && now.Sub(created) < newFor:
		a.until = now.Add(s.settings.TopologyWait)
	default:
		a.until = gang.Earlier(now, created).Add(s.settings.TopologyWait)
	}
	a.over = a.over || n.topology != nil || !a.until.IsZero() && !now.Before(a.until)
	if a.over || a.until.IsZero() {
		delete(s.awaited, name)
		// A node that is not ready yet counts too, since the filters may see its taint go before this set does.
		return !a.over && gpus > 0 && now.Sub(created) < newFor
	}
	s.awaited[name] = n
	return true
}

// EndWaits has the nodes used by count whose GPUTopology has not come in time. It returns when the next wait ends, or zero.
func (s *Set) EndWaits(now time.Time) (next time.Time) {
	for name, n := range s.awaited {
		if now.Before(n.arrival.until) {
			next = gang.Earlier(next, n.arrival.until)
			continue
		}
		s.log.Info("A new node has no GPUTopology, so its GPUs are used by count", "node", name)
		n.arrival.over = true
		s.sync(name, n)
	}
	return next
}
