package volumes

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/client-go/tools/cache"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

const (
	once, many = corev1.ReadWriteOnce, corev1.ReadWriteMany
	host, zone = corev1.LabelHostname, corev1.LabelTopologyZone
)

// world has the nodes a1, a2 and b1, in the zones a and b. The volumes of class "static" are made by
// hand, and those of "csi" by the driver of that name.
type world struct {
	t       *testing.T
	stores  map[string]cache.Indexer
	nodes   map[string]*corev1.Node
	binding map[*corev1.Pod]*corev1.Node
	made    int
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, stores: map[string]cache.Indexer{}, nodes: map[string]*corev1.Node{}, binding: map[*corev1.Pod]*corev1.Node{}}
	for _, name := range []string{"a1", "a2", "b1"} {
		w.nodes[name] = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{host: name, zone: name[:1]}}}
	}
	for name, provisioner := range map[string]string{"static": storagehelpers.NotSupportedProvisioner, "csi": "csi"} {
		w.add(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: provisioner, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer)})
	}
	return w
}

func (w *world) store(like any) cache.Indexer {
	kind := fmt.Sprintf("%T", like)
	if w.stores[kind] == nil {
		w.stores[kind] = cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	}
	return w.stores[kind]
}

func (w *world) add(object any) {
	if err := w.store(object).Add(object); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) listers() *Listers {
	return &Listers{
		Claims:     corelisters.NewPersistentVolumeClaimLister(w.store(&corev1.PersistentVolumeClaim{})),
		Volumes:    corelisters.NewPersistentVolumeLister(w.store(&corev1.PersistentVolume{})),
		Classes:    storagelisters.NewStorageClassLister(w.store(&storagev1.StorageClass{})),
		Drivers:    storagelisters.NewCSIDriverLister(w.store(&storagev1.CSIDriver{})),
		CSINodes:   storagelisters.NewCSINodeLister(w.store(&storagev1.CSINode{})),
		Capacities: storagelisters.NewCSIStorageCapacityLister(w.store(&storagev1.CSIStorageCapacity{})),
	}
}

func (w *world) ledger() *Ledger {
	return NewLedger(w.listers(), slices.Collect(maps.Values(w.nodes)), maps.All(w.binding))
}

func storage(size int64) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(size, resource.DecimalSI)}
}

func (w *world) disk(size int64, mode corev1.PersistentVolumeAccessMode, key, value string) *corev1.PersistentVolume {
	w.made++
	pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("pv", w.made)}, Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeAvailable}}
	pv.Spec = corev1.PersistentVolumeSpec{Capacity: storage(size), AccessModes: []corev1.PersistentVolumeAccessMode{mode}, StorageClassName: "static"}
	if key != "" {
		pv.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}},
		}}}}
	}
	w.add(pv)
	return pv
}

// claims makes one for each letter of names, and returns the last.
func (w *world) claims(names, class string, size int64, mode corev1.PersistentVolumeAccessMode) (pvc *corev1.PersistentVolumeClaim) {
	for _, name := range names {
		pvc = &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: string(name), Annotations: map[string]string{}}}
		pvc.Spec = corev1.PersistentVolumeClaimSpec{StorageClassName: &class, AccessModes: []corev1.PersistentVolumeAccessMode{mode}}
		pvc.Spec.Resources.Requests = storage(size)
		w.add(pvc)
	}
	return pvc
}

func bind(pvc *corev1.PersistentVolumeClaim, pv *corev1.PersistentVolume) {
	pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: pvc.Namespace, Name: pvc.Name}
	pvc.Spec.VolumeName, pvc.Annotations[storagehelpers.AnnBindCompleted] = pv.Name, "yes"
}

// pod mounts the claim of each letter.
func (w *world) pod(claims string) *corev1.Pod {
	w.made++
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", UID: types.UID(fmt.Sprint(w.made))}}
	for _, name := range claims {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: string(name)}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{VolumeSource: source})
	}
	return pod
}

func (w *world) capacity(total, largest int64, key, value string) {
	w.made++
	w.add(&storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: "csi"}, Spec: storagev1.CSIDriverSpec{StorageCapacity: new(true)}})
	w.add(&storagev1.CSIStorageCapacity{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(w.made)}, StorageClassName: "csi", NodeTopology: &metav1.LabelSelector{MatchLabels: map[string]string{key: value}},
		Capacity: resource.NewQuantity(total, resource.DecimalSI), MaximumVolumeSize: resource.NewQuantity(largest, resource.DecimalSI),
	})
}

func TestLedger(t *testing.T) {
	// A step tries a pod with some claims on a node. It stays there unless it is refused.
	type step struct{ claims, node, want string }
	for name, tc := range map[string]struct {
		given func(w *world)
		steps []step
	}{
		"a local disk serves one claim": {func(w *world) {
			w.disk(1, once, host, "a1")
			w.disk(1, once, host, "a2")
			w.claims("xy", "static", 1, once)
		}, []step{{"x", "b1", noDisk}, {"xy", "a1", noDisk}, {"x", "a1", ""}, {"y", "a1", noDisk}, {"y", "a2", ""}}},
		"a zone's disk is gone for all its nodes": {func(w *world) {
			w.disk(1, once, zone, "a")
			w.claims("xy", "static", 1, once)
		}, []step{{"x", "a1", ""}, {"y", "a2", noDisk}}},
		"a claim takes the smallest disk that suits it": {func(w *world) {
			w.disk(9, once, host, "a1")
			w.disk(1, once, host, "a1")
			w.disk(2, many, host, "a1")
			w.disk(3, once, "", "")
			w.claims("xz", "static", 2, once)
			w.claims("y", "static", 9, once)
		}, []step{{"x", "a1", ""}, {"y", "a1", ""}, {"z", "a1", noDisk}}},
		"a selector, and a disk that names another claim": {func(w *world) {
			w.disk(1, once, host, "a1")
			w.disk(1, once, host, "a2").Labels = map[string]string{"fast": "yes"}
			w.disk(1, once, host, "b1").Spec.ClaimRef = &corev1.ObjectReference{Namespace: "ns", Name: "y"}
			w.claims("x", "static", 1, once).Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"fast": "yes"}}
			w.claims("yz", "static", 1, once)
		}, []step{{"x", "a1", noDisk}, {"x", "a2", ""}, {"z", "b1", noDisk}, {"y", "a1", elsewhere}, {"y", "b1", ""}}},
		"a shared claim takes one disk, and its pods follow that": {func(w *world) {
			w.disk(1, many, zone, "a")
			w.disk(1, many, zone, "b")
			w.claims("s", "static", 1, many)
		}, []step{{"s", "a1", ""}, {"s", "b1", elsewhere}, {"s", "a2", ""}}},
		"a shared volume is made in the first pod's topology": {func(w *world) {
			w.add(&storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: "a1"}, Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{Name: "csi", TopologyKeys: []string{zone}}}}})
			w.claims("st", "csi", 1, many)
		}, []step{{"s", "a1", ""}, {"s", "b1", elsewhere}, {"s", "a2", ""}, {"t", "b1", ""}, {"t", "a1", ""}}},
		"access modes": {func(w *world) {
			w.claims("x", "csi", 1, once)
			bind(w.claims("y", "static", 1, once), w.disk(1, once, "", ""))
			bind(w.claims("z", "static", 1, once), w.disk(1, many, "", ""))
			w.claims("p", "csi", 1, corev1.ReadWriteOncePod)
		}, []step{{"xyzp", "a1", ""}, {"x", "a2", oneNodeOnly}, {"y", "a2", oneNodeOnly}, {"xy", "a1", ""}, {"z", "a2", ""}, {"p", "a1", onePodOnly}}},
		"a file system that is never attached is shared whatever its claim says": {func(w *world) {
			w.add(&storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: "csi"}, Spec: storagev1.CSIDriverSpec{AttachRequired: new(false)}})
			nfs, mounted, attached := w.disk(1, once, "", ""), w.disk(1, once, "", ""), w.disk(1, once, "", "")
			nfs.Spec.NFS = &corev1.NFSVolumeSource{}
			mounted.Spec.CSI, attached.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: "csi"}, &corev1.CSIPersistentVolumeSource{Driver: "block"}
			bind(w.claims("n", "static", 1, once), nfs)
			bind(w.claims("m", "static", 1, once), mounted)
			bind(w.claims("b", "static", 1, once), attached)
			w.claims("x", "csi", 1, once)
		}, []step{{"nmbx", "a1", ""}, {"nmx", "a2", ""}, {"b", "a2", oneNodeOnly}}},
		"capacity adds up": {func(w *world) {
			w.capacity(5, 3, zone, "a")
			w.claims("xyz", "csi", 2, once)
			w.claims("l", "csi", 4, once)
		}, []step{{"l", "a1", noCapacity}, {"x", "b1", noCapacity}, {"x", "a1", ""}, {"y", "a2", ""}, {"z", "a2", noCapacity}}},
		"a class's allowed topologies": {func(w *world) {
			w.add(&storagev1.StorageClass{
				ObjectMeta: metav1.ObjectMeta{Name: "csi"}, Provisioner: "csi", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
				AllowedTopologies: []corev1.TopologySelectorTerm{{MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: zone, Values: []string{"b"}}}}},
			})
			w.claims("x", "csi", 1, once)
		}, []step{{"x", "a1", noDisk}, {"x", "b1", ""}}},
		"what another attempt is binding is taken": {func(w *world) {
			w.disk(1, many, host, "a1")
			w.claims("xy", "static", 1, many)
			w.binding[w.pod("x")] = w.nodes["a1"]
		}, []step{{"x", "a1", noVolumeYet}, {"y", "a1", noDisk}}},
		"claims that no node can serve": {func(w *world) {
			w.claims("i", "", 1, once)
			w.claims("p", "csi", 1, once).Annotations[storagehelpers.AnnSelectedNode] = "a1"
			w.claims("d", "csi", 1, once).DeletionTimestamp = &metav1.Time{}
			bind(w.claims("l", "static", 1, once), &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "gone"}})
		}, []step{{"i", "a1", `"i" ` + noVolumeYet}, {"p", "a1", "still being provisioned"}, {"d", "a1", "being deleted"}, {"l", "a1", "lost its volume"}, {"m", "a1", `"m" not found`}}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			tc.given(w)
			l := w.ledger()
			// The second run shows that Remove undoes all that Add did.
			for range 2 {
				var added []*corev1.Pod
				for _, s := range tc.steps {
					pod := w.pod(s.claims)
					got := l.Fits(pod, w.nodes[s.node])
					if (got == "") != (s.want == "") || !strings.HasSuffix(got, s.want) {
						t.Fatalf("%+v: got %q", s, got)
					}
					if got == "" {
						l.Add(pod, w.nodes[s.node])
						added = append(added, pod)
					}
				}
				for _, pod := range slices.Backward(added) {
					l.Remove(pod)
				}
			}
		})
	}
}

func TestWhichPodsAreConfinedOrAlike(t *testing.T) {
	w := newWorld(t)
	bind(w.claims("z", "static", 1, many), w.disk(1, many, zone, "a"))
	bind(w.claims("h", "static", 1, once), w.disk(1, once, host, "a2"))
	bind(w.claims("n", "static", 1, once), w.disk(1, once, "", ""))
	w.claims("xy", "csi", 1, once)
	w.claims("l", "csi", 2, once)
	l := w.ledger()
	for claims, want := range map[string]string{"z": "a1 a2", "zh": "a2", "n": "", "x": ""} {
		if got := strings.Join(slices.Sorted(maps.Keys(l.Confined(w.pod(claims)))), " "); got != want {
			t.Errorf("%s is confined to %q, want %q", claims, got, want)
		}
	}
	for all, want := range map[string]bool{"x y": true, "zx zy": true, "x x": true, "x l": false, "x h": false, "x y x": false, "x zy": false} {
		var pods []*corev1.Pod
		for claims := range strings.FieldsSeq(all) {
			pods = append(pods, w.pod(claims))
		}
		if got := l.Alike(pods); got != want {
			t.Errorf("%s: alike is %t", all, got)
		}
	}
	mounted := Mounted{}
	mounted.Add(w.pod("zhn"), "a2")
	mounted.Add(w.pod("n"), "a1")
	for claims, want := range map[string]string{"h": "a2", "z": "", "n": ""} {
		if got, _ := l.Tied(w.pod(claims), mounted); got != want {
			t.Errorf("%s is tied to %q, want %q", claims, got, want)
		}
	}
}

func TestANewVolumeMustReachTheNodesThatShareIt(t *testing.T) {
	w := newWorld(t)
	bind(w.claims("s", "csi", 1, many), w.disk(1, many, zone, "a"))
	for node, want := range map[string]string{"a2": "", "b1": about("s", elsewhere)} {
		if got := w.listers().OutOfReach("ns", "s", w.nodes[node]); got != want {
			t.Errorf("on %s: got %q, want %q", node, got, want)
		}
	}
}

func TestOnlyBoundVolumesForManyNodesAreReachedFromAnywhere(t *testing.T) {
	type edit func(*corev1.PersistentVolumeClaim, *corev1.PersistentVolume)
	for name, change := range map[string]edit{
		"shared":  func(*corev1.PersistentVolumeClaim, *corev1.PersistentVolume) {},
		"missing": func(c *corev1.PersistentVolumeClaim, _ *corev1.PersistentVolume) { c.Name = "other" },
		"unbound": func(c *corev1.PersistentVolumeClaim, _ *corev1.PersistentVolume) { c.Annotations = nil },
		"for one": func(c *corev1.PersistentVolumeClaim, _ *corev1.PersistentVolume) { c.Spec.AccessModes[0] = once },
		"local": func(_ *corev1.PersistentVolumeClaim, v *corev1.PersistentVolume) {
			v.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{}
		},
		"in a zone": func(_ *corev1.PersistentVolumeClaim, v *corev1.PersistentVolume) {
			v.Labels = map[string]string{zone: "a"}
		},
	} {
		w, volume := newWorld(t), &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "nfs"}}
		claim := &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "data", Annotations: map[string]string{storagehelpers.AnnBindCompleted: "yes"}},
			Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: "nfs", AccessModes: []corev1.PersistentVolumeAccessMode{many}},
		}
		change(claim, volume)
		w.add(claim)
		w.add(volume)
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns"}, Spec: corev1.PodSpec{Volumes: []corev1.Volume{{
			VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}},
		}}}}
		if got := w.listers().ReachedFromAnywhere(pod); got != (name == "shared") {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
