package overdue

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/agent/claimed"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	uid, other    = "0123abcd-0000-0000-0000-000000000001", "0123abcd-0000-0000-0000-000000000002"
	year          = 365 * 24 * 3600
	running, gone = -1, -2
)

// node has one of Gangline's GPU pods, with process 1 on a GPU and process 2 on none. Process 3 is
// another pod's, and process 4 the host's.
type node struct {
	pod     *corev1.Pod
	onGPU   Process
	claims  claimed.Holding
	bound   []corev1.Pod
	listErr error
}

func foreign(n *node) { n.pod.Spec.SchedulerName = corev1.DefaultSchedulerName }

func claiming(n *node) { n.pod.Spec.Containers, n.claims.Devices = nil, []claimed.Device{{Part: true}} }

// sweep takes a sample every 10 seconds, in which the pod has these grace periods for deletion. It
// returns each kill as "process@second", and how many pods are remembered in the end.
func (n *node) sweep(t *testing.T, graces []int64) (killed string, remembered int) {
	root := t.TempDir()
	for pid, group := range map[string]string{"1": "kubepods/pod" + uid, "2": "kubepods/pod" + uid, "3": "kubepods/pod" + other, "4": "system.slice"} {
		dir := filepath.Join(root, "proc", pid)
		if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, "cgroup"), []byte("0::/"+group+"/c\n"), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	k := &Killer{HostRoot: root, Margin: 15 * time.Second, Log: slog.New(slog.DiscardHandler)}
	k.BoundPods = func(context.Context) ([]corev1.Pod, error) { return n.bound, n.listErr }
	onGPUs := []Process{n.onGPU}
	for i, grace := range graces {
		k.Kill = func(process *os.File) error {
			killed += fmt.Sprintf(" %s@%d", filepath.Base(process.Name()), 10*i)
			onGPUs = nil
			return os.RemoveAll(process.Name())
		}
		pods := []*corev1.Pod{n.pod.DeepCopy()}
		if grace == gone {
			pods = nil
		} else if grace != running {
			pods[0].DeletionGracePeriodSeconds = &grace
		}
		k.Sweep(t.Context(), time.Unix(int64(10*i), 0), pods, map[types.UID]claimed.Holding{uid: n.claims}, onGPUs)
	}
	return strings.TrimSpace(killed), len(k.pods)
}

func TestProcessesAreKilledOnlyOnceTheirPodIsDeletedAndItsTimeIsUp(t *testing.T) {
	forced := []int64{year, gone, gone, gone, gone}
	for name, test := range map[string]struct {
		graces     []int64
		given      func(*node)
		want       string
		remembered int
	}{
		"not deleted":                                 {slices.Repeat([]int64{running}, 5), nil, "", 1},
		"within its grace period":                     {slices.Repeat([]int64{year}, 5), nil, "", 1},
		"within the margin":                           {[]int64{running, gone, gone}, nil, "", 1},
		"deleted by force":                            {forced, nil, "1@30 2@30", 0},
		"a cut period counts from the first deletion": {[]int64{year, year, 30, 30, 30, 30, 30}, nil, "1@50 2@50", 1},
		"but the margin from the cut":                 {[]int64{year, year, year, 1, 1, 1, 1}, nil, "1@50 2@50", 1},
		"never seen":                                  {forced[1:], nil, "", 0},
		"routed": {forced, func(n *node) {
			foreign(n)
			n.pod.Annotations = map[string]string{v1alpha1.AnnotationRouted: "volcano"}
		}, "1@30 2@30", 0},
		"of another scheduler":           {forced, foreign, "", 1},
		"and on a GPU it was not given":  {forced, func(n *node) { foreign(n); n.onGPU.Ungiven = true }, "1@30", 0},
		"whose ID has gone to another":   {forced, func(n *node) { foreign(n); n.onGPU = Process{3, uid, true} }, "", 1},
		"asking for no GPU":              {forced, func(n *node) { n.pod.Spec.Containers = nil }, "", 1},
		"with a GPU through a claim":     {forced, claiming, "1@30 2@30", 0},
		"and of another scheduler":       {forced, func(n *node) { claiming(n); foreign(n) }, "", 1},
		"a static pod":                   {forced, func(n *node) { n.pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "hash"} }, "", 0},
		"the API server does not answer": {forced, func(n *node) { n.listErr = errors.New("it is down") }, "", 1},
		"or knows better than the watch": {forced, func(n *node) { n.bound = []corev1.Pod{*n.pod} }, "", 1},
	} {
		gpu := corev1.ResourceRequirements{Limits: corev1.ResourceList{v1alpha1.ResourceGPU: resource.MustParse("1")}}
		n := &node{onGPU: Process{PID: 1, Pod: uid}, pod: &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{UID: uid},
			Spec:       corev1.PodSpec{SchedulerName: v1alpha1.SchedulerName, Containers: []corev1.Container{{Resources: gpu}}},
		}}
		if test.given != nil {
			test.given(n)
		}
		if killed, remembered := n.sweep(t, test.graces); killed != test.want || remembered != test.remembered {
			t.Errorf("%s: killed %q and remembers %d pods, want %q and %d", name, killed, remembered, test.want, test.remembered)
		}
	}
}

func TestKillEndsARealProcess(t *testing.T) {
	child := exec.CommandContext(t.Context(), "sleep", "60")
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	process, err := os.Open(fmt.Sprint("/proc/", child.Process.Pid))
	if err != nil {
		t.Fatal(err)
	}
	err = errors.Join(Kill(process), process.Close())
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip("this kernel has no pidfd_send_signal")
	} else if err != nil {
		t.Fatal(err)
	}
	if err := child.Wait(); err == nil || err.Error() != "signal: killed" {
		t.Errorf("it ended with %v", err)
	}
}
