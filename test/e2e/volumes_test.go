package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

var oneGiB = v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}

// lateClass creates a StorageClass whose claims wait for their pods, and returns its name. Its volumes
// are made by hand, or by the test as a provisioner with the name of the class.
func (c *cluster) lateClass(name string, provisioned bool) string {
	class := &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: c.ns + "-" + name}, Provisioner: storagehelpers.NotSupportedProvisioner,
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}
	if provisioned {
		class.Provisioner = class.Name
	}
	c.create(class)
	return class.Name
}

// disk builds a volume that the nodes with a label can reach.
func disk(class string, mode v1.PersistentVolumeAccessMode, key, value string) *v1.PersistentVolume {
	return &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{GenerateName: class}, Spec: v1.PersistentVolumeSpec{
		Capacity: oneGiB, AccessModes: []v1.PersistentVolumeAccessMode{mode}, StorageClassName: class,
		PersistentVolumeSource: v1.PersistentVolumeSource{Local: &v1.LocalVolumeSource{Path: "/data"}},
		NodeAffinity: &v1.VolumeNodeAffinity{Required: &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{{
			MatchExpressions: []v1.NodeSelectorRequirement{{Key: key, Operator: v1.NodeSelectorOpIn, Values: []string{value}}},
		}}}},
	}}
}

// addDisks creates volumes, and waits until Kubernetes offers them.
func (c *cluster) addDisks(disks ...client.Object) {
	c.t.Helper()
	c.createAtOnce(disks...)
	c.eventually("the volumes are available", func() error {
		all, err := c.kube.CoreV1().PersistentVolumes().List(c.ctx, metav1.ListOptions{})
		if err == nil && slices.ContainsFunc(all.Items, func(pv v1.PersistentVolume) bool { return pv.Status.Phase == v1.VolumePending }) {
			return errors.New("one is pending")
		}
		return err
	})
}

func claimSpec(class string, mode v1.PersistentVolumeAccessMode) v1.PersistentVolumeClaimSpec {
	return v1.PersistentVolumeClaimSpec{AccessModes: []v1.PersistentVolumeAccessMode{mode}, StorageClassName: &class, Resources: v1.VolumeResourceRequirements{Requests: oneGiB}}
}

// mounting creates a claim, and returns the option that mounts it.
func (c *cluster) mounting(claim, class string, mode v1.PersistentVolumeAccessMode) podOption {
	c.create(&v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: claim}, Spec: claimSpec(class, mode)})
	return func(p *v1.Pod) {
		p.Spec.Volumes = append(p.Spec.Volumes, v1.Volume{Name: claim, VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}})
	}
}

// withScratch has Kubernetes make a claim for each pod, named after it with "-scratch".
func withScratch(class string) podOption {
	return func(p *v1.Pod) {
		template := &v1.PersistentVolumeClaimTemplate{Spec: claimSpec(class, v1.ReadWriteOnce)}
		p.Spec.Volumes = append(p.Spec.Volumes, v1.Volume{Name: "scratch", VolumeSource: v1.VolumeSource{Ephemeral: &v1.EphemeralVolumeSource{VolumeClaimTemplate: template}}})
	}
}

// waitOrdered waits until a provisioner is asked for a claim's volume, and returns the claim and the chosen node.
func (c *cluster) waitOrdered(name string) (claim *v1.PersistentVolumeClaim, node string) {
	c.t.Helper()
	c.eventually("the volume of "+name+" is ordered", func() (err error) {
		claim, err = c.kube.CoreV1().PersistentVolumeClaims(c.ns).Get(c.ctx, name, metav1.GetOptions{})
		if err == nil && (!storagehelpers.IsDelayBindingProvisioning(claim) || claim.Annotations[storagehelpers.AnnStorageProvisioner] == "") {
			return fmt.Errorf("its annotations are %v", claim.Annotations)
		}
		return err
	})
	return claim, claim.Annotations[storagehelpers.AnnSelectedNode]
}

// provision makes a claim's volume as a provisioner would, for the nodes that share a label with the chosen one.
func (c *cluster) provision(name, key string) (node string) {
	c.t.Helper()
	claim, node := c.waitOrdered(name)
	chosen, err := c.kube.CoreV1().Nodes().Get(c.ctx, node, metav1.GetOptions{})
	c.must(err)
	pv := disk(*claim.Spec.StorageClassName, claim.Spec.AccessModes[0], key, chosen.Labels[key])
	pv.Spec.ClaimRef = &v1.ObjectReference{Namespace: c.ns, Name: name, UID: claim.UID}
	c.create(pv)
	return node
}

// installDriver registers the provisioner of a class on some nodes.
func (c *cluster) installDriver(nodes []string, drivers ...storagev1.CSINodeDriver) {
	for _, node := range nodes {
		for i := range drivers {
			drivers[i].NodeID = node
		}
		c.createForTest(&storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: node}, Spec: storagev1.CSINodeSpec{Drivers: drivers}})
	}
}

func (c *cluster) expectNoDroppedPlan() {
	c.t.Helper()
	if log := c.logOf("scheduler"); strings.Contains(log, "A plan was dropped") {
		c.t.Errorf("a plan could not be carried out:\n%s", log)
	}
}

func TestGangWithALocalDiskForEachPodStartsAtOnce(t *testing.T) {
	c := newCluster(t)
	class := c.lateClass("local", false)
	var disks []client.Object
	for _, node := range c.addBareNodes(100, "hgx-h100") {
		disks = append(disks, disk(class, v1.ReadWriteOnce, v1.LabelHostname, node))
	}
	c.addDisks(disks...)

	// By GPUs alone four pods would share a node, and the next gang would join them while their disks are being bound.
	c.create(c.job("disks", 16, 2, withScratch(class)), c.job("next", 2, 2, withScratch(class)))
	if got := nodesUsed(slices.Concat(c.waitBound("disks", 16), c.waitBound("next", 2))); len(got) != 18 {
		t.Errorf("the gangs are on %v, want 18 nodes", got)
	}

	// More pods wait for this one disk than may be bound at a time.
	many := c.gang("many", 66, 1)
	withScratch(class)(many[1].(*v1.Pod))
	c.createAtOnce(many...)
	c.waitBound("many", 66)
	c.expectNoDroppedPlan()
}

func TestVolumesArePlannedForTheWholeGang(t *testing.T) {
	c := newCluster(t)
	// Gangline knows nothing of rows, and by GPUs alone would begin in the first.
	nodes := slices.Concat(c.addBareNodes(1, "hgx-h100", nodeLabel("row", "a")), c.addBareNodes(2, "hgx-h100", nodeLabel("row", "b")))
	static, byRow, attached, tracked := c.lateClass("static", false), c.lateClass("by-row", true), c.lateClass("attached", true), c.lateClass("tracked", true)
	c.installDriver(nodes, storagev1.CSINodeDriver{Name: byRow, TopologyKeys: []string{"row"}},
		storagev1.CSINodeDriver{Name: attached, Allocatable: &storagev1.VolumeNodeResources{Count: new(int32(1))}})
	c.createForTest(&storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: tracked}, Spec: storagev1.CSIDriverSpec{StorageCapacity: new(true)}})
	for _, node := range nodes {
		c.create(&storagev1.CSIStorageCapacity{
			ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: node}, StorageClassName: tracked, Capacity: new(resource.MustParse("1500Mi")),
			NodeTopology: &metav1.LabelSelector{MatchLabels: map[string]string{v1.LabelHostname: node}},
		})
	}
	c.addDisks(disk(static, v1.ReadWriteMany, "row", "b"), disk(static, v1.ReadWriteOnce, "row", "b"))
	c.passNodes(nodes...)
	expect := func(name string, pods int, want []string) {
		t.Helper()
		bound := c.waitBound(name, pods)
		if got := nodesUsed(bound); !slices.Equal(got, want) {
			t.Errorf("%s is on %v, want %v", name, got, want)
		}
		c.delete(c.podGroup(name, pods))
		c.finish(v1.PodSucceeded, bound...)
		c.passScheduler()
	}

	c.create(c.gang("shares-a-disk", 2, 8, c.mounting("shared", static, v1.ReadWriteMany))...)
	expect("shares-a-disk", 2, nodes[1:])

	c.create(c.gang("shares-a-new-disk", 2, 8, c.mounting("new", byRow, v1.ReadWriteMany))...)
	c.provision("new", "row")
	expect("shares-a-new-disk", 2, nodes[1:])

	for name, class := range map[string]string{"attach-limit": attached, "capacity": tracked} {
		c.create(c.gang(name, 3, 1, withScratch(class))...)
		for i := range 3 {
			c.provision(fmt.Sprintf("%s-%d-scratch", name, i), v1.LabelHostname)
		}
		expect(name, 3, nodes)
	}

	// Two nodes reach this volume, but only one at a time. That also holds for a pod that comes later.
	once := c.mounting("once", static, v1.ReadWriteOnce)
	c.create(c.gang("too-large", 2, 8, once)...)
	c.waitReason("too-large", `"once" is ReadWriteOnce`)
	c.create(c.gang("one-node", 2, 4, once)...)
	if got := nodesUsed(c.waitBound("one-node", 2)); len(got) != 1 {
		t.Errorf("one-node is on %v", got)
	}
	c.create(c.pod("extra", 4, inPodGroup("one-node"), once))
	c.waitReason("extra", `"once" is ReadWriteOnce`)
	c.expectNoDroppedPlan()
}

func TestNoMemberRunsUntilEveryVolumeIsReady(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "storageWait: 2m", "storageWait: 7s")
	nodes := c.addBareNodes(3, "hgx-h100")
	c.passNodes(nodes...)
	job := c.job("train", 3, 8, withScratch(c.lateClass("slow", true)))
	c.create(job)
	pods := c.waitPods("train", 3, "made", func(*v1.Pod) bool { return true })
	claimOf := func(i int) string { return pods[i].Name + "-scratch" }
	want := []string{c.provision(claimOf(0), v1.LabelHostname), c.provision(claimOf(1), v1.LabelHostname)}
	expectReason := func(parts ...string) {
		t.Helper()
		parts = append(parts, "Waiting for storage", claimOf(2))
		c.waitReason("train", parts...)
		c.waitEvent("train", parts...)
		c.waitRecord("train", "names the claim", func(s *v1alpha1.GangStatus) bool {
			return s.Reason == "Storage" && hasParts(s.Message, parts...) == nil
		})
	}
	expectReason("has its places")

	// The gang gives its GPUs back, and does not take them again while the volume is missing.
	c.create(c.job("other", 3, 8))
	others := c.waitBound("other", 3)
	expectReason("is still being provisioned", "holds no GPUs")
	c.finish(v1.PodSucceeded, others...)
	c.passScheduler()
	expectReason("holds no GPUs")
	if dropped := strings.Count(c.logOf("scheduler"), "A plan was dropped"); dropped != 1 {
		t.Errorf("%d plans were dropped, want 1", dropped)
	}

	want = append(want, c.provision(claimOf(2), v1.LabelHostname))
	for i, pod := range c.waitBound("train", 3) {
		if pod.Spec.NodeName != want[i] {
			t.Errorf("%s is on %s, and its volume on %s", pod.Name, pod.Spec.NodeName, want[i])
		}
	}
}

func TestMemberMovesOnWhenItsProvisionerTurnsANodeDown(t *testing.T) {
	c := newCluster(t)
	c.passNodes(c.addBareNodes(3, "hgx-h100")...)
	c.create(c.gang("train", 2, 8, withScratch(c.lateClass("picky", true)))...)
	kept := c.provision("train-1-scratch", v1.LabelHostname)
	claim, full := c.waitOrdered("train-0-scratch")

	giveBack := fmt.Sprintf(`{"metadata": {"annotations": {%q: null}}}`, storagehelpers.AnnSelectedNode)
	c.must(c.client.Patch(c.ctx, claim, client.RawPatch(types.MergePatchType, []byte(giveBack))))
	_, next := c.waitOrdered(claim.Name)
	if next == full || next == kept {
		t.Fatalf("the volume is ordered on %s, after %s turned it down and with the other member's on %s", next, full, kept)
	}
	c.waitBound("train", 0)
	c.provision(claim.Name, v1.LabelHostname)
	c.waitBound("train", 2)
}

func TestOtherGangsGrowWhileAVolumeIsProvisioned(t *testing.T) {
	c := newCluster(t)
	c.passNodes(c.addBareNode("hgx-h100"))
	c.create(c.gang("elastic", 1, 1)...)
	c.waitBound("elastic", 1)
	// The slow gang's plan leaves an extra behind, which is too large for the node's free GPUs.
	c.create(c.pod("slow-1", 8, inPodGroup("slow")))
	c.create(c.gang("slow", 1, 1, withScratch(c.lateClass("slow", true)))...)
	c.waitOrdered("slow-0-scratch")

	c.create(c.pod("elastic-1", 1, inPodGroup("elastic")))
	c.waitBound("elastic", 2)
	c.waitBound("slow", 0)
	c.provision("slow-0-scratch", v1.LabelHostname)
	c.waitBound("slow", 1)
	c.expectNoDroppedPlan()
}
