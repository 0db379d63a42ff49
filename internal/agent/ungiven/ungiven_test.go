package ungiven

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/internal/agent/claimed"
	"gangline.dev/gangline/internal/agent/inventory"
	"gangline.dev/gangline/internal/agent/kubelet"
	"gangline.dev/gangline/internal/agent/role"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

// The processes of the test's host.
const (
	trainer = iota + 1
	mpsServer
	// heir has the ID of a process that was on a GPU, and has no part in that.
	heir
	ended
)

// node has two GPUs, and at first one pod that was given none, with a process on GPU 1.
type node struct {
	pod       *corev1.Pod
	process   Process
	grants    kubelet.Grants
	claims    claimed.Holding
	role      role.Role
	grantsErr error
	warnings  []string
	detector  *Detector
}

func newNode(t *testing.T, grace time.Duration) *node {
	root := t.TempDir()
	for link, target := range map[string]string{
		fmt.Sprint(trainer, "/exe"): "/usr/bin/python3", fmt.Sprint(trainer, "/fd/7"): "/dev/nvidia1",
		fmt.Sprint(mpsServer, "/exe"): "/usr/bin/nvidia-cuda-mps-server", fmt.Sprint(mpsServer, "/fd/7"): "/dev/nvidiactl",
		fmt.Sprint(heir, "/exe"): "/usr/sbin/nginx", fmt.Sprint(heir, "/fd/0"): "/dev/null",
	} {
		link = filepath.Join(root, "proc", link)
		if err := errors.Join(os.MkdirAll(filepath.Dir(link), 0o700), os.Symlink(target, link)); err != nil {
			t.Fatal(err)
		}
	}
	n := &node{
		pod:     newPod("ns", "p"),
		process: Process{PID: trainer, Pod: "p", GPU: 1, MiB: 500, MPSClientsListed: true},
		grants:  kubelet.Grants{Held: map[types.UID]kubelet.Held{}, OtherGPUs: sets.New[corev1.ResourceName]("nvidia.com/mig-1g.5gb")},
	}
	n.detector = &Detector{
		Cluster: n, Grants: func() (kubelet.Grants, error) { return n.grants, n.grantsErr },
		HostRoot: root, Grace: grace, Log: slog.New(slog.DiscardHandler),
	}
	return n
}

func newPod(namespace, name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name)},
		Spec:       corev1.PodSpec{NodeName: "n", Containers: []corev1.Container{{Name: "main"}}},
	}
}

func (n *node) Warn(pod *corev1.Pod, _, _ string) { n.warnings = append(n.warnings, pod.Name) }

func (n *node) judge(second int, processes []Process, pods ...*corev1.Pod) []v1alpha1.UngivenGPUUsage {
	machine := &inventory.Snapshot{
		Machine: &topology.Machine{GPUs: []topology.GPU{{UUID: "GPU-a"}, {UUID: "GPU-b"}}}, DeviceFiles: map[string]int{"nvidia0": 1, "nvidia1": 0},
		Role: n.role,
	}
	return n.detector.Judge(time.Unix(int64(second), 0), machine, processes, pods, map[types.UID]claimed.Holding{n.pod.UID: n.claims})
}

// given has the pod ask for a resource, and the kubelet record the devices.
func (n *node) given(name corev1.ResourceName, ids ...string) {
	n.pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{name: resource.MustParse("1")}
	n.grants.Held[n.pod.UID] = kubelet.Held{"main": ids}
}

// claimed gives the pod's container a device through DRA.
func (n *node) claimed(device claimed.Device) {
	device.Containers = []string{"main"}
	n.claims.Devices = append(n.claims.Devices, device)
}

func (n *node) daemon(pid uint32, mib int64, computes bool) {
	n.pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Controller: new(true)}}
	n.process.PID, n.process.MiB, n.process.Computes = pid, mib, computes
}

func TestAPodIsReportedOnlyOnEvidence(t *testing.T) {
	const gpu, share = v1alpha1.ResourceGPU, v1alpha1.ResourceGPUMemory
	reported := map[string]func(*node){
		"given nothing":                       func(*node) {},
		"given the other GPU":                 func(n *node) { n.given(gpu, "GPU-a") },
		"given a share of the other":          func(n *node) { n.given(share, "GPU-a::0") },
		"given the other by its device file":  func(n *node) { n.given(gpu, "nvidia1") },
		"given a network card":                func(n *node) { n.given("rdma/hca") },
		"asking for GPUs that nothing offers": func(n *node) { n.given("example.com/gpu") },
		"given the other through DRA":         func(n *node) { n.claimed(claimed.Device{GPU: "GPU-a"}) },
		"given it as an extended resource":    func(n *node) { n.given(gpu); n.claimed(claimed.Device{GPU: "GPU-a"}) },
		"where only DRA has ever served":      func(n *node) { n.role.DRA, n.grantsErr = true, kubelet.ErrNoCheckpoint },
		"an MPS server of no DaemonSet":       func(n *node) { n.process.PID = mpsServer },
		"a daemon that computes":              func(n *node) { n.daemon(trainer, 500, true) },
		"a daemon that fills memory":          func(n *node) { n.daemon(trainer, 20000, false) },
		"a trainer named as the MPS server":   func(n *node) { n.daemon(mpsServer, 20000, true) },
	}
	passed := map[string]func(*node){
		"given the GPU":                    func(n *node) { n.given(gpu, "GPU-b") },
		"given it in another container":    func(n *node) { n.grants.Held["p"] = kubelet.Held{"sidecar": {"GPU-b"}} },
		"given a share of it":              func(n *node) { n.given(share, "GPU-b::3") },
		"given it by its device file":      func(n *node) { n.given(gpu, "nvidia0") },
		"given a MIG device as a GPU":      func(n *node) { n.given(gpu, "MIG-1234") },
		"given a MIG device by its size":   func(n *node) { n.given("nvidia.com/mig-1g.5gb") },
		"given a device of an unknown ID":  func(n *node) { n.given(gpu, "GPU-a-7") },
		"given a GPU that is not recorded": func(n *node) { n.given(gpu) },
		"given it through DRA":             func(n *node) { n.claimed(claimed.Device{GPU: "GPU-b"}) },
		"given a MIG instance of it":       func(n *node) { n.claimed(claimed.Device{GPU: "GPU-b", Part: true}) },
		"given admin access to it":         func(n *node) { n.claimed(claimed.Device{GPU: "GPU-b", Admin: true}) },
		"with a claim that cannot be read": func(n *node) { n.claims.Unsure = true },
		"where a checkpoint has gone":      func(n *node) { n.grantsErr = kubelet.ErrNoCheckpoint },
		"without a checkpoint":             func(n *node) { n.grantsErr = errors.New("it is gone") },
		"a reused process ID":              func(n *node) { n.process.PID = heir },
		"a process that has ended":         func(n *node) { n.process.PID = ended },
		"a process of unknown pod":         func(n *node) { n.process.Pod = "not-watched-yet" },
		"a static pod":                     func(n *node) { n.pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "hash"} },
		"a daemon that watches":            func(n *node) { n.daemon(trainer, 500, false) },
		"a daemon's MPS server":            func(n *node) { n.daemon(mpsServer, 30, true) },
		"one with clients' memory ":        func(n *node) { n.daemon(mpsServer, 20000, true); n.process.MPSClientsListed = false },
	}
	for want, cases := range map[int]map[string]func(*node){1: reported, 0: passed} {
		for name, arrange := range cases {
			n := newNode(t, 0)
			arrange(n)
			var got []v1alpha1.UngivenGPUUsage
			for second := range 4 {
				got = n.judge(second, []Process{n.process}, n.pod)
			}
			use := v1alpha1.UngivenGPUUsage{Namespace: "ns", Pod: "p", PodUID: "p", GPU: 1, UsedMiB: n.process.MiB}
			if !slices.Equal(got, slices.Repeat([]v1alpha1.UngivenGPUUsage{use}, want)) || len(n.warnings) != want {
				t.Errorf("%s: reported %+v and warned %v, want %d of each", name, got, n.warnings, want)
			}
		}
	}
}

func TestTheGraceIsANamespacesAndLetsAShortCheckPass(t *testing.T) {
	pods := map[rune]*corev1.Pod{'a': newPod("one", "a"), 'b': newPod("one", "b"), 'c': newPod("two", "c")}
	// Each letter is the pod that is on the GPU, or is reported, in a sample. The grace is three intervals.
	for name, test := range map[string]struct {
		interval   int
		used, want string
	}{
		"a short check":                  {5, "aaa...", "......"},
		"a check that keeps restarting":  {5, "a.a.a.a.a.", ".........."},
		"a pod that stays":               {5, "aaaaa.", "...aa."},
		"pauses do not renew it":         {5, "aa.aa.aa", ".......a"},
		"a replacement gets none":        {5, "aaaabb", "...a.b"},
		"short pods share it":            {5, "aaabb", "....b"},
		"another namespace has its own":  {5, "aaaaccc", "...a..."},
		"it is whole again after a time": {240, "aaaa..bbb", "...a....."},
	} {
		n := newNode(t, 3*time.Duration(test.interval)*time.Second)
		got := ""
		for i, letter := range test.used {
			n.process.Pod = types.UID(letter)
			letter := "."
			for _, use := range n.judge(i*test.interval, []Process{n.process}, pods['a'], pods['b'], pods['c']) {
				letter = use.Pod
			}
			got += letter
		}
		if got != test.want {
			t.Errorf("%s: %s was reported as %s, want %s", name, test.used, got, test.want)
		}
	}
}
