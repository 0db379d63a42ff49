package nodes

import (
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/devices"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/topology"
)

var deliveries = map[cluster.Delivery]string{cluster.ByClaim: v1alpha1.DeliveryClaims, cluster.ByClaimOrCount: v1alpha1.DeliveryClaimsOrCount}

// addDelivery tells the GangQueue how the node's GPUs reach pods, and which of them do not reach any whole.
func (n *node) addDelivery(use *v1alpha1.NodeUse) {
	use.Delivery = deliveries[n.spec.Delivery]
	switch {
	case n.spec.Wiring == nil:
	case n.spec.Delivery != cluster.ByPlugin:
		offered := n.spec.Inventory.GPUs(devices.Whole) | n.spec.Inventory.GPUs(devices.Instance)
		use.Split, use.TaintedGPUs = Indexes(n.spec.Split), Indexes(n.claimable.offer.Tainted)
		use.Unoffered = Indexes(topology.FirstN(len(n.spec.UUIDs)) &^ offered)
	case len(n.topology.Status.Unavailable) > 0 && n.pluginOffersInstances():
		for _, fault := range n.topology.Status.Unavailable {
			if fault.Reason == v1alpha1.ReasonMIG {
				use.Split = append(use.Split, fault.Index)
			}
		}
	}
}

func (n *node) pluginOffersInstances() bool {
	for name, amount := range n.object.Status.Allocatable {
		if request.InstancePart(string(name)) > 0 && !amount.IsZero() {
			return true
		}
	}
	return false
}
