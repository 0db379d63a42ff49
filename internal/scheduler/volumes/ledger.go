package volumes

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/ephemeral"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

// What can be the matter with a claim.
const (
	noVolumeYet = "has no volume yet"
	elsewhere   = "has its volume elsewhere"
	noDisk      = "finds no free persistent volume"
	noCapacity  = "finds too little free storage"
	oneNodeOnly = "is ReadWriteOnce, and a member on another node mounts it"
	onePodOnly  = "is ReadWriteOncePod, and another member mounts it"
)

// Ledger is the storage of a cluster with some pods tried on its nodes. It lasts for one decision,
// and reads of the cluster only what it is asked about.
type Ledger struct {
	listers *Listers
	stock   *stock
	// binding yields the pods of other attempts, until their claims have been counted. Then it is nil.
	binding iter.Seq2[*corev1.Pod, *corev1.Node]
	claims  map[types.NamespacedName]*claim
	pods    map[types.UID]*mounts
}

// claim is a PersistentVolumeClaim in the tried state.
type claim struct {
	pvc  *corev1.PersistentVolumeClaim
	name string
	size int64
	// unready says why no pod can mount it now, wherever that goes.
	unready string
	// late is true if it gets its volume only once its first pod has a node.
	late bool
	// volume is its own, if it has one or one is set aside for it.
	volume *volume
	// users counts the pods that mount it. Node is that of the first, and source what it would take there.
	users  int
	node   *corev1.Node
	source source
	// suitable has, for each shelf that was looked at, the free volumes that would do for it.
	suitable map[*shelf[*volume]][]*volume
	selector labels.Selector
}

// mounts is the claims of one pod, the smallest first, which is the order in which Kubernetes serves them.
type mounts struct {
	claims  []*claim
	unready string
}

// NewLedger returns the ledger of a cluster that has these nodes. Binding yields the pods whose
// volumes are being bound, which the informers may not show yet.
func NewLedger(listers *Listers, nodes []*corev1.Node, binding iter.Seq2[*corev1.Pod, *corev1.Node]) *Ledger {
	return &Ledger{listers: listers, stock: newStock(listers, nodes), binding: binding, claims: map[types.NamespacedName]*claim{}, pods: map[types.UID]*mounts{}}
}

func (l *Ledger) mountsOf(pod *corev1.Pod) *mounts {
	m := l.pods[pod.UID]
	if m != nil {
		return m
	}
	m = &mounts{}
	for name, v := range claimNames(pod) {
		c := l.claim(pod.Namespace, name)
		if c.late {
			l.countBinding()
		}
		m.unready = cmp.Or(m.unready, c.unready)
		if v.Ephemeral != nil && c.pvc != nil && ephemeral.VolumeIsForPod(pod, c.pvc) != nil {
			m.unready = cmp.Or(m.unready, about(name, "was not made for pod "+pod.Name))
		}
		if c.pvc != nil && !slices.Contains(m.claims, c) {
			m.claims = append(m.claims, c)
		}
	}
	slices.SortStableFunc(m.claims, func(a, b *claim) int { return cmp.Compare(a.size, b.size) })
	l.pods[pod.UID] = m
	return m
}

func (l *Ledger) claim(namespace, name string) *claim {
	key := types.NamespacedName{Namespace: namespace, Name: name}
	if c := l.claims[key]; c != nil {
		return c
	}
	c := &claim{name: name}
	l.claims[key] = c
	pvc, err := l.listers.Claims.PersistentVolumeClaims(namespace).Get(name)
	if err != nil {
		c.unready = about(name, "not found")
		return c
	}
	c.pvc, c.size = pvc, pvc.Spec.Resources.Requests.Storage().Value()
	waitsForPod, _ := storagehelpers.IsDelayBindingMode(pvc, l.listers.Classes)
	switch {
	case pvc.DeletionTimestamp != nil:
		c.unready = about(name, "is being deleted")
	case isBound(pvc):
		if pv, err := l.listers.Volumes.Get(pvc.Spec.VolumeName); err == nil {
			c.volume = &volume{pv: pv}
		} else {
			c.unready = about(name, "has lost its volume")
		}
	case !waitsForPod || pvc.Spec.VolumeName != "":
		c.unready = about(name, noVolumeYet)
	case storagehelpers.IsDelayBindingProvisioning(pvc):
		// An earlier attempt has ordered the volume, and its provisioner goes on without the pod. Another
		// attempt would only keep GPUs idle until that is done.
		c.late, c.unready = true, about(name, "is still being provisioned")
	default:
		c.late, c.volume = true, l.stock.setAsideFor(pvc)
	}
	return c
}

// countBinding takes out of the stock what the pods of other attempts are getting.
func (l *Ledger) countBinding() {
	binding := l.binding
	if binding == nil {
		return
	}
	l.binding = nil
	var late []*claim
	for pod, node := range binding {
		for _, c := range l.mountsOf(pod).claims {
			if c.late {
				l.use(c, node)
				late = append(late, c)
			}
		}
	}
	for _, c := range late {
		c.unready = cmp.Or(c.unready, about(c.name, noVolumeYet))
	}
}

// Unready says why a pod cannot have its volumes on any node now, or returns "".
func (l *Ledger) Unready(pod *corev1.Pod) string { return l.mountsOf(pod).unready }

// Fits returns "" if a pod can have all its volumes on a node beside the pods that were added, and
// else why not.
func (l *Ledger) Fits(pod *corev1.Pod, node *corev1.Node) string {
	m := l.mountsOf(pod)
	if m.unready != "" {
		return m.unready
	}
	for i, c := range m.claims {
		if matter := l.check(c, node); matter != "" {
			return about(c.name, matter)
		}
		if i < len(m.claims)-1 {
			// The pod's next claim cannot have the same disk.
			l.use(c, node)
			defer c.release()
		}
	}
	return ""
}

// check returns what keeps one more pod from mounting a claim on a node, or "".
func (l *Ledger) check(c *claim, node *corev1.Node) string {
	switch v := c.known(); {
	case c.users > 0 && c.allows(corev1.ReadWriteOncePod):
		return onePodOnly
	case c.users > 0 && l.oneNode(c) && c.node.Name != node.Name:
		return oneNodeOnly
	case v != nil:
		if reach := l.stock.reach(v); reach != nil && !reach[node.Name] {
			return elsewhere
		}
	case c.users > 0:
		if !l.stock.sameTopology(c.pvc, c.node, node) {
			return elsewhere
		}
	default:
		_, matter := l.stock.find(c, node)
		return matter
	}
	return ""
}

// Add tries a pod on a node, whether it fits or not.
func (l *Ledger) Add(pod *corev1.Pod, node *corev1.Node) {
	for _, c := range l.mountsOf(pod).claims {
		l.use(c, node)
	}
}

// Remove undoes Add.
func (l *Ledger) Remove(pod *corev1.Pod) {
	for _, c := range l.mountsOf(pod).claims {
		c.release()
	}
}

func (l *Ledger) use(c *claim, node *corev1.Node) {
	c.users++
	if c.users > 1 {
		return
	}
	c.node = node
	if c.late && c.volume == nil {
		c.source, _ = l.stock.find(c, node)
		c.source.take(c.size)
	}
}

func (c *claim) release() {
	c.users--
	if c.users == 0 {
		c.source.giveBack(c.size)
		c.node, c.source = nil, source{}
	}
}

// known returns the volume that the claim has in the tried state, unless that is yet to be chosen or made.
func (c *claim) known() *volume { return cmp.Or(c.volume, c.source.volume) }

func (c *claim) allows(mode corev1.PersistentVolumeAccessMode) bool {
	return slices.Contains(c.pvc.Spec.AccessModes, mode)
}

// oneNode reports whether all pods that mount the claim must be on one node.
// Kubernetes holds a volume to ReadWriteOnce only when it attaches it, so jobs do share file systems
// through such claims.
func (l *Ledger) oneNode(c *claim) bool {
	if c.allows(corev1.ReadWriteMany) || c.allows(corev1.ReadOnlyMany) {
		return false
	}
	v := c.known()
	if v == nil {
		class := l.stock.classOf(c.pvc)
		return class == nil || l.listers.attaches(class.Provisioner)
	}
	spec := &v.pv.Spec
	unattached := spec.NFS != nil || spec.HostPath != nil || spec.CSI != nil && !l.listers.attaches(spec.CSI.Driver)
	return !unattached && !slices.Contains(spec.AccessModes, corev1.ReadWriteMany)
}

// Confined returns some nodes outside of which a pod cannot have its volumes in the tried state, or
// nil if it knows of no such bound. The caller must not change the set.
func (l *Ledger) Confined(pod *corev1.Pod) (fewest map[string]bool) {
	for _, c := range l.mountsOf(pod).claims {
		if c.users > 0 && l.oneNode(c) {
			return map[string]bool{c.node.Name: true}
		}
		if v := c.known(); v != nil {
			if reach := l.stock.reach(v); reach != nil && (fewest == nil || len(reach) < len(fewest)) {
				fewest = reach
			}
		}
	}
	return fewest
}

// Alike reports whether any of some pods could take another's place, as far as their claims go. That
// is so if they all mount the same shared claims, and otherwise ask for the same kinds of volumes.
func (l *Ledger) Alike(pods []*corev1.Pod) bool {
	mounted := map[*claim]int{}
	for _, pod := range pods {
		for _, c := range l.mountsOf(pod).claims {
			mounted[c]++
		}
	}
	alike := func(a, b *claim) bool {
		if a == b {
			return true
		}
		return mounted[a] == 1 && mounted[b] == 1 && a.late && b.late && a.known() == nil && b.known() == nil && a.size == b.size && asks(a.pvc) == asks(b.pvc)
	}
	return !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		return !slices.EqualFunc(l.mountsOf(pod).claims, l.mountsOf(pods[0]).claims, alike)
	})
}

// asks sums up what a claim wants of a volume, apart from its size.
func asks(pvc *corev1.PersistentVolumeClaim) string {
	s := &pvc.Spec
	return fmt.Sprint(storagehelpers.GetPersistentVolumeClaimClass(pvc), s.AccessModes, s.Selector, *cmp.Or(s.VolumeMode, new(corev1.PersistentVolumeFilesystem)),
		*cmp.Or(s.VolumeAttributesClassName, new("")))
}

// Claims returns the names of a pod's claims: those that wait for it to have a node, and the others.
func (l *Ledger) Claims(pod *corev1.Pod) (late, others []string) {
	for _, c := range l.mountsOf(pod).claims {
		if c.late {
			late = append(late, c.name)
		} else {
			others = append(others, c.name)
		}
	}
	return late, others
}

// Mounted has, by a claim's name, the node of the placed members of one gang that mount it. That is
// "" if they are on several nodes, which shows that they can be.
type Mounted map[string]string

// Add notes a member that has its place.
func (m Mounted) Add(pod *corev1.Pod, node string) {
	for name := range claimNames(pod) {
		if first, seen := m[name]; seen && first != node {
			m[name] = ""
		} else {
			m[name] = node
		}
	}
}

// Tied returns the node that a pod must share with its gang's placed members, if any, and what other
// nodes answer.
func (l *Ledger) Tied(pod *corev1.Pod, mounted Mounted) (node, refusal string) {
	for _, c := range l.mountsOf(pod).claims {
		if mounted[c.name] != "" && l.oneNode(c) {
			return mounted[c.name], about(c.name, oneNodeOnly)
		}
	}
	return "", ""
}
