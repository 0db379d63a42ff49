package volumes

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	corehelpers "k8s.io/kubernetes/pkg/apis/core/v1/helper"
)

// stock is the volumes that no claim has, and the capacity from which more can be made. Each part is
// read when it is first needed.
type stock struct {
	listers *Listers
	nodes   *nodeIndex
	// free has the volumes of each class, and setAside those that name a claim which is not bound yet.
	free     map[string]*index[*volume]
	setAside map[types.NamespacedName][]*volume
	pools    map[string]*index[*pool]
}

// volume is a PersistentVolume in the tried state.
type volume struct {
	pv    *corev1.PersistentVolume
	size  int64
	taken bool
	// nodes is what reach returned, if it has been asked.
	nodes map[string]bool
}

// pool is a CSIStorageCapacity in the tried state.
type pool struct {
	nodes                labels.Selector
	largest, total, used int64
}

// source is where a claim's volume would come from. It is empty for a provisioner that tells no capacity.
type source struct {
	volume *volume
	pool   *pool
}

func (s source) take(size int64)     { s.count(true, size) }
func (s source) giveBack(size int64) { s.count(false, -size) }

func (s source) count(taken bool, size int64) {
	if s.volume != nil {
		s.volume.taken = taken
	}
	if s.pool != nil {
		s.pool.used += size
	}
}

func newStock(listers *Listers, nodes []*corev1.Node) *stock {
	return &stock{listers: listers, nodes: newNodeIndex(nodes)}
}

func (s *stock) readVolumes() {
	if s.free != nil {
		return
	}
	s.free, s.setAside = map[string]*index[*volume]{}, map[types.NamespacedName][]*volume{}
	// A lister's only error is for a selector.
	all, _ := s.listers.Volumes.List(labels.Everything())
	for _, pv := range all {
		v := &volume{pv: pv, size: pv.Spec.Capacity.Storage().Value()}
		if ref := pv.Spec.ClaimRef; ref != nil {
			key := types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}
			s.setAside[key] = append(s.setAside[key], v)
		} else {
			indexFor(s.free, storagehelpers.GetPersistentVolumeClass(pv)).add(v, labelsOfVolume(pv))
		}
	}
}

// suits reports whether Kubernetes would give a volume to a claim, on a node that can reach it.
func suits(v *volume, pvc *corev1.PersistentVolumeClaim) bool {
	found, _ := storagehelpers.FindMatchingVolume(pvc, []*corev1.PersistentVolume{v.pv}, nil, nil, false, true)
	return found != nil
}

// setAsideFor returns the volume that names a claim as its own, or nil.
func (s *stock) setAsideFor(pvc *corev1.PersistentVolumeClaim) *volume {
	s.readVolumes()
	for _, v := range s.setAside[types.NamespacedName{Namespace: pvc.Namespace, Name: pvc.Name}] {
		if suits(v, pvc) {
			return v
		}
	}
	return nil
}

// find returns where a claim would get its volume on a node, or what is the matter: as in Kubernetes,
// the smallest free volume that suits it, or else a new one.
func (s *stock) find(c *claim, node *corev1.Node) (source, string) {
	if v := s.smallest(c, node); v != nil {
		return source{volume: v}, ""
	}
	class := s.classOf(c.pvc)
	if class == nil || class.Provisioner == storagehelpers.NotSupportedProvisioner || !corehelpers.MatchTopologySelectorTerms(class.AllowedTopologies, node.Labels) {
		return source{}, noDisk
	}
	if driver, err := s.listers.Drivers.Get(class.Provisioner); err != nil || driver.Spec.StorageCapacity == nil || !*driver.Spec.StorageCapacity {
		return source{}, ""
	}
	s.readPools()
	for shelf := range s.pools[class.Name].near(node) {
		for _, p := range shelf.items {
			if c.size <= p.largest && (p.used == 0 || c.size <= p.total-p.used) && p.nodes.Matches(labels.Set(node.Labels)) {
				return source{pool: p}, ""
			}
		}
	}
	return source{}, noCapacity
}

func (s *stock) smallest(c *claim, node *corev1.Node) (best *volume) {
	s.readVolumes()
	for shelf := range s.free[storagehelpers.GetPersistentVolumeClaimClass(c.pvc)].near(node) {
		for _, v := range c.suitableOn(shelf) {
			if !v.taken && storagehelpers.CheckNodeAffinity(v.pv, node.Labels) == nil {
				if best == nil || v.size < best.size {
					best = v
				}
				break
			}
		}
	}
	return best
}

// suitableOn returns the volumes of a shelf that suit the claim, the smallest first.
func (c *claim) suitableOn(on *shelf[*volume]) []*volume {
	found, seen := c.suitable[on]
	if seen {
		return found
	}
	if !on.sorted {
		slices.SortFunc(on.items, func(a, b *volume) int { return cmp.Or(cmp.Compare(a.size, b.size), cmp.Compare(a.pv.Name, b.pv.Name)) })
		on.sorted = true
	}
	if c.suitable == nil {
		c.suitable, c.selector = map[*shelf[*volume]][]*volume{}, labels.Everything()
		// Kubernetes parses the selector again for each volume, so the volumes that it rules out are left out first.
		if parsed, err := metav1.LabelSelectorAsSelector(c.pvc.Spec.Selector); err == nil && c.pvc.Spec.Selector != nil {
			c.selector = parsed
		}
	}
	for _, v := range on.items {
		if c.selector.Matches(labels.Set(v.pv.Labels)) && suits(v, c.pvc) && storagehelpers.CheckAccessModes(c.pvc, v.pv) {
			found = append(found, v)
		}
	}
	c.suitable[on] = found
	return found
}

func (s *stock) classOf(pvc *corev1.PersistentVolumeClaim) *storagev1.StorageClass {
	class, _ := s.listers.Classes.Get(storagehelpers.GetPersistentVolumeClaimClass(pvc))
	return class
}

func (s *stock) readPools() {
	if s.pools != nil {
		return
	}
	s.pools = map[string]*index[*pool]{}
	all, _ := s.listers.Capacities.List(labels.Everything())
	slices.SortFunc(all, func(a, b *storagev1.CSIStorageCapacity) int { return cmp.Compare(a.Name, b.Name) })
	for _, c := range all {
		nodes, err := metav1.LabelSelectorAsSelector(c.NodeTopology)
		largest := cmp.Or(c.MaximumVolumeSize, c.Capacity)
		if err != nil || c.NodeTopology == nil || largest == nil {
			continue
		}
		p := &pool{nodes: nodes, largest: largest.Value(), total: math.MaxInt64}
		if c.Capacity != nil {
			p.total = c.Capacity.Value()
		}
		indexFor(s.pools, c.StorageClassName).add(p, labelsOfSelector(c.NodeTopology))
	}
}

// reach returns the names of the nodes that can mount a volume, or nil for any.
func (s *stock) reach(v *volume) map[string]bool {
	if v.nodes == nil && v.pv.Spec.NodeAffinity != nil && v.pv.Spec.NodeAffinity.Required != nil && hasPlainAffinity(v.pv) {
		v.nodes = s.nodes.reaching(v.pv)
	}
	return v.nodes
}

// sameTopology reports whether a volume that is made for one node is sure to reach another. A CSI
// driver names the node labels that bound its volumes, and one that names none serves all nodes.
func (s *stock) sameTopology(pvc *corev1.PersistentVolumeClaim, first, other *corev1.Node) bool {
	class := s.classOf(pvc)
	csiNode, err := s.listers.CSINodes.Get(first.Name)
	if class == nil || err != nil {
		return true
	}
	differs := func(key string) bool { return first.Labels[key] != other.Labels[key] }
	return !slices.ContainsFunc(csiNode.Spec.Drivers, func(d storagev1.CSINodeDriver) bool {
		return d.Name == class.Provisioner && slices.ContainsFunc(d.TopologyKeys, differs)
	})
}
