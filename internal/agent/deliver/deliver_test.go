package deliver_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/agent/claimed"
	"gangline.dev/gangline/internal/agent/deliver"
	"gangline.dev/gangline/internal/agent/inventory"
	"gangline.dev/gangline/internal/agent/kubelet"
	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

// node puts the deliverer in states into which a real kubelet cannot be steered; test/e2e has the
// real one. It is a DGX-1 whose GPUs are named by their indexes.
type node struct {
	*deliver.Deliverer
	snapshot *inventory.Snapshot
	// active are the kubelet's pods, and bound the API server's.
	active, bound                    []*corev1.Pod
	held                             map[types.UID]kubelet.Held
	noCheckpoint, noPodsAPI, noPatch bool
}

type kubeletOf struct{ *node }

func (k kubeletOf) Pods(context.Context) ([]*corev1.Pod, error) {
	if k.noPodsAPI {
		return nil, errors.New("the kubelet is initializing")
	}
	return k.active, nil
}

func (k kubeletOf) Resources(context.Context) (map[types.NamespacedName]kubelet.Held, error) {
	listed := map[types.NamespacedName]kubelet.Held{}
	for _, pod := range k.active {
		held := maps.Clone(k.held[pod.UID])
		maps.DeleteFunc(held, func(name string, _ []string) bool { return name[0] == 'i' })
		listed[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}] = held
	}
	return listed, nil
}

func (k kubeletOf) Checkpoint() (map[types.UID]kubelet.Held, error) {
	if k.noCheckpoint {
		return nil, errors.New("unknown format")
	}
	return k.held, nil
}

type clusterOf struct{ *node }

func (c clusterOf) Pods(context.Context) ([]*corev1.Pod, error) { return c.bound, nil }
func (c clusterOf) Warn(*corev1.Pod, string, string)            {}

func (c clusterOf) Assign(_ context.Context, pod *corev1.Pod, uuids []string, _ string) error {
	if c.noPatch {
		return errors.New("forbidden")
	}
	pod.Annotations[v1alpha1.AnnotationGPUs] = strings.Join(uuids, ",")
	return nil
}

func newNode() *node {
	m, _ := machines.BuiltIn("dgx1-v100")
	for i := range m.GPUs {
		m.GPUs[i].UUID = fmt.Sprint(i)
	}
	n := &node{snapshot: &inventory.Snapshot{Machine: m}, held: map[types.UID]kubelet.Held{}}
	n.Deliverer = &deliver.Deliverer{
		Kubelet: kubeletOf{n}, Cluster: clusterOf{n}, PodsAPI: true, Log: slog.New(slog.DiscardHandler),
		Claims:   func(context.Context, []*corev1.Pod) map[types.UID]claimed.Holding { return nil },
		Snapshot: func() *inventory.Snapshot { return n.snapshot },
	}
	return n
}

// newPod takes containers such as "i2 s1 c4": an init container, a sidecar and a container, with
// their GPUs. A pod that is assigned nothing is another scheduler's.
func newPod(name, assigned, containers string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}, Spec: corev1.PodSpec{NodeName: "n"}}
	if assigned != "" {
		pod.Spec.SchedulerName, pod.Annotations = v1alpha1.SchedulerName, map[string]string{v1alpha1.AnnotationGPUs: assigned}
	}
	for i, word := range strings.Fields(containers) {
		c := corev1.Container{Name: fmt.Sprint(word[:1], i)}
		c.Resources.Limits = corev1.ResourceList{v1alpha1.ResourceGPU: resource.MustParse(word[1:])}
		if word[0] == 's' {
			c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		}
		if word[0] == 'c' {
			pod.Spec.Containers = append(pod.Spec.Containers, c)
		} else {
			pod.Spec.InitContainers = append(pod.Spec.InitContainers, c)
		}
	}
	return pod
}

func (n *node) available() topology.Set {
	free := n.snapshot.Usable()
	for _, pod := range n.active {
		free &^= n.snapshot.Set(n.held[pod.UID].All())
	}
	return free
}

func (n *node) bind(pod *corev1.Pod) *corev1.Pod {
	n.bound = append(n.bound, pod)
	return pod
}

// admit asks about each container as the kubelet's device manager does, and returns the pod's GPUs.
func (n *node) admit(t *testing.T, pod *corev1.Pod) (topology.Set, error) {
	n.active = append(n.active, pod)
	var reusable, kept topology.Set
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		size := request.ContainerGPUs(&c)
		if size == 0 {
			continue
		}
		uuids := n.snapshot.UUIDs(reusable)
		if len(uuids) >= size {
			uuids = uuids[len(uuids)-size:]
		} else {
			var err error
			uuids, err = n.Prefer(t.Context(), n.snapshot.UUIDs(n.available()|reusable), uuids, size)
			if err != nil {
				return 0, err
			}
		}
		got := n.snapshot.Set(uuids)
		if got&kept != 0 || got&^(n.available()|reusable) != 0 || got.Len() != size {
			t.Fatalf("container %s got GPUs %v, with %v free and %v reusable", c.Name, got, n.available(), reusable)
		}
		if _, err := n.Confirm(uuids); err != nil {
			return 0, err
		}
		if n.held[pod.UID] == nil {
			n.held[pod.UID] = kubelet.Held{}
		}
		n.held[pod.UID][c.Name] = uuids
		reusable |= got
		if c.Name[0] != 'i' {
			reusable, kept = reusable&^got, kept|got
		}
	}
	return reusable | kept, nil
}

func TestPodsOfAnyShapeGetExactlyTheirGPUs(t *testing.T) {
	for seed := range uint64(600) {
		r, n := rand.New(rand.NewPCG(seed, 0)), newNode()
		n.noPodsAPI, n.noCheckpoint = seed%3 == 1, seed%3 == 2
		for free := r.Perm(8); len(free) > 0; {
			var words []string
			for range r.IntN(4) {
				words = append(words, fmt.Sprintf("%c%d", "iis"[r.IntN(3)], r.IntN(4)))
			}
			for range 1 + r.IntN(2) {
				words = append(words, fmt.Sprint("c", r.IntN(3)))
			}
			shape := strings.Join(words, " ")
			if need := request.GPUs(&newPod("", "", shape).Spec); need > 0 && need <= len(free) {
				n.bind(newPod(fmt.Sprint(len(free), ": ", shape), strings.Join(n.snapshot.UUIDs(topology.SetOf(free[:need]...)), ","), shape))
				free = free[need:]
			}
		}
		for _, i := range r.Perm(len(n.bound)) {
			pod := n.bound[i]
			want := n.snapshot.Set(request.Assigned(pod))
			if got, err := n.admit(t, pod); err != nil || got != want {
				t.Fatalf("seed %d: pod %s got GPUs %v (%v), want %v", seed, pod.Name, got, err, want)
			}
		}
		if holders := n.Holders(t.Context(), n.bound); len(holders) > 0 {
			t.Fatalf("seed %d: holders %v", seed, holders)
		}
	}
}

func TestHardAdmissions(t *testing.T) {
	// running puts another scheduler's pod on some GPUs.
	running := func(n *node, name string, gpus ...string) *corev1.Pod {
		pod := newPod(name, "", fmt.Sprint("c", len(gpus)))
		n.active, n.held[pod.UID] = append(n.active, pod), kubelet.Held{"c0": gpus}
		return pod
	}
	for name, test := range map[string]struct {
		// given returns the pod to admit.
		given func(n *node) *corev1.Pod
		// want is the GPUs that it gets, or a part of the error.
		want string
	}{
		"two pods that could be meant are not guessed between": {func(n *node) *corev1.Pod {
			n.active = append(n.active, n.bind(newPod("a", "0", "c1")))
			return n.bind(newPod("b", "1", "c1"))
		}, "2 pods all wait"},
		"a refused pod that is being deleted is not meant": {func(n *node) *corev1.Pod {
			n.active = append(n.active, n.bind(newPod("a", "0", "c1")))
			n.active[0].DeletionTimestamp = new(metav1.Now())
			return n.bind(newPod("b", "1", "c1"))
		}, "1"},
		"a pod that has started is not meant": {func(n *node) *corev1.Pod {
			n.active = append(n.active, n.bind(newPod("a", "0", "c1")))
			n.active[0].Status.StartTime = new(metav1.Now())
			return n.bind(newPod("b", "1", "c1"))
		}, "1"},
		"a later pod of a running pod's name is not meant": {func(n *node) *corev1.Pod {
			running(n, "a", "7")
			n.bind(newPod("a", "0", "c1")).UID = "later"
			return n.bind(newPod("b", "1", "c1"))
		}, "1"},
		"a static pod gets unassigned GPUs": {func(n *node) *corev1.Pod {
			n.bind(newPod("a", "0,1,2,3,4,6", "c6"))
			return newPod("static", "", "c2")
		}, "5,7"},
		"a guest takes as few assigned GPUs as it must": {func(n *node) *corev1.Pod {
			running(n, "old", "0", "1", "2", "3", "4", "5")
			n.bind(newPod("a", "6", "c1"))
			return n.bind(newPod("guest", "", "c2"))
		}, "6,7"},
		"a GPU that failed on the way is replaced": {func(n *node) *corev1.Pod {
			n.snapshot.Withhold(0, v1alpha1.ReasonXID, "")
			n.bind(newPod("a", "1,2,3,4,5,6", "c6"))
			return n.bind(newPod("b", "0", "c1"))
		}, "7"},
		"a replacement takes nothing from another pod": {func(n *node) *corev1.Pod {
			n.bind(running(n, "guest", "0"))
			n.bind(newPod("a", "1,2,3,4,5,6,7", "c7"))
			return n.bind(newPod("b", "0", "c1"))
		}, "pod /guest took its assigned GPU 0 first, and it needs 1 GPUs where 0 are unassigned"},
		"another namespace's pod is not named": {func(n *node) *corev1.Pod {
			n.bind(running(n, "guest", "0")).Namespace = "other"
			n.bind(newPod("a", "1,2,3,4,5,6,7", "c7"))
			return n.bind(newPod("b", "0", "c1"))
		}, "cannot start: another pod took its assigned GPU 0 first"},
		"a record that cannot be corrected is not contradicted": {func(n *node) *corev1.Pod {
			n.noPatch = true
			n.bind(running(n, "guest", "0"))
			return n.bind(newPod("b", "0", "c1"))
		}, "could not be recorded: forbidden"},
		"a record of another node's GPUs is corrected": {func(n *node) *corev1.Pod {
			n.bind(newPod("a", "0,1,2,3,4,5", "c6"))
			return n.bind(newPod("b", "x,y", "c2"))
		}, "6,7"},
	} {
		for way, noPodsAPI := range map[string]bool{"Pods API": false, "pod-resources": true} {
			t.Run(name+"/"+way, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					n := newNode()
					n.noPodsAPI = noPodsAPI
					pod := test.given(n)
					got, err := n.admit(t, pod)
					if err != nil && (len(test.want) < 10 || !strings.Contains(err.Error(), test.want)) || err == nil && got.String() != test.want {
						t.Errorf("got GPUs %v (%v), want %s", got, err, test.want)
					}
					if recorded := request.Assigned(pod); err == nil && recorded != nil && n.snapshot.Set(recorded) != got {
						t.Errorf("got GPUs %v, and the pod records %v", got, recorded)
					}
				})
			})
		}
	}
}

func TestGPUsThatTheKubeletWronglyTakesForFreeAreNotGiven(t *testing.T) {
	n := newNode()
	if _, err := n.admit(t, n.bind(newPod("a", "", "c7"))); err != nil {
		t.Fatal(err)
	}
	n.active = append(n.active, n.bind(newPod("b", "", "c1")))
	got, err := n.Prefer(t.Context(), n.snapshot.UUIDs(topology.FirstN(8)), nil, 1)
	if err != nil || n.snapshot.Set(got) != n.available() {
		t.Errorf("got %v (%v), want %v", got, err, n.available())
	}
}

func TestAKubeletThatIgnoresThePreferenceIsRefused(t *testing.T) {
	n := newNode()
	if _, err := n.Confirm([]string{"0"}); err == nil || !strings.Contains(err.Error(), "without asking") {
		t.Errorf("unasked: got %v", err)
	}
	n.active = append(n.active, n.bind(newPod("a", "2,3", "c2")))
	if _, err := n.Prefer(t.Context(), n.snapshot.UUIDs(n.available()), nil, 2); err != nil {
		t.Fatal(err)
	}
	if _, err := n.Confirm([]string{"2", "4"}); err == nil || !strings.Contains(err.Error(), "must get 2 of GPUs 2,3") {
		t.Errorf("other GPUs: got %v", err)
	}
}

func TestAStartingShareIsTracedToItsOnePod(t *testing.T) {
	n := newNode()
	n.held["a"] = kubelet.Held{"i0": {"3::0"}, "c1": {"3::0", "3::1"}, "c2": {"3::2"}}
	n.held["b"] = kubelet.Held{"c0": {"3::3"}}
	if pod, uuid, gib, err := n.ShareOf([]string{"3::2"}); err != nil || pod != "a" || uuid != "3" || gib != 3 {
		t.Errorf("got %d GiB of GPU %q for pod %q (%v), want 3 GiB of GPU 3 for pod a", gib, uuid, pod, err)
	}
	n.held["c"] = n.held["b"]
	for _, parts := range [][]string{nil, {"3::3"}, {"3::2", "3::3"}} {
		if pod, _, _, err := n.ShareOf(parts); err == nil {
			t.Errorf("parts %v were traced to pod %s", parts, pod)
		}
	}
}
