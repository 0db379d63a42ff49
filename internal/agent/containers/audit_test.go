package containers_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/agent/claimed"
	"gangline.dev/gangline/internal/agent/containers"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	podGroup = "0::/kubepods/pod0123456789abcdef0123456789abcdef/"
	bare     = "700 600 0:50 / / rw - overlay overlay rw\n701 700 0:52 / /proc rw,nosuid - proc proc rw\n"
	served   = bare + "702 700 8:1 /usr/lib64/libcuda.so.580.65.06 /usr/lib64/libcuda.so.580.65.06 ro - ext4 /dev/sda1 rw\n"
)

func TestAContainerWithoutItsGPUsIsFoundOnceAndBlamedRightly(t *testing.T) {
	now := time.Unix(1000, 0)
	byCDI, byVariable := containers.Setup{CDI: true}, containers.Setup{}
	for name, c := range map[string]struct {
		setup containers.Setup
		// files are under /proc, beside the cgroup of process 7, which is the container's.
		files   map[string]string
		edit    func(*corev1.Pod)
		claimed []claimed.Device
		want    string
	}{
		"it has the driver, and has deleted its devices": {setup: byCDI, files: map[string]string{"7/mountinfo": served}},
		"the runtime ignored CDI":                        {setup: byCDI, files: map[string]string{"7/mountinfo": bare}, want: "node"},
		"it is privileged, and has devices alone":        {setup: byCDI, files: map[string]string{"7/mountinfo": bare, "7/root/dev/nvidiactl": ""}, want: "node"},
		"another plugin passed devices alone": {
			setup: containers.Setup{Observing: true}, files: map[string]string{"7/mountinfo": bare, "7/root/dev/nvidiactl": ""},
		},
		"another plugin passed nothing": {setup: containers.Setup{Observing: true}, files: map[string]string{"7/mountinfo": bare}, want: "node"},
		"CDI is known to be off": {
			setup: containers.Setup{CDI: true, Runtime: containers.Runtime{CDIOff: true}}, files: map[string]string{"7/mountinfo": bare}, want: "known",
		},
		"it started before the agent": {
			setup: byCDI, files: map[string]string{"7/mountinfo": bare}, want: "known",
			edit: func(p *corev1.Pod) { p.Status.ContainerStatuses[0].State.Running.StartedAt.Time = now.Add(-time.Hour) },
		},
		"it overrides the variable": {
			setup: byVariable, files: map[string]string{"7/mountinfo": bare}, want: "pod",
			edit: func(p *corev1.Pod) { p.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "NVIDIA_VISIBLE_DEVICES"}} },
		},
		"it lacks NVIDIA's RuntimeClass": {
			setup: containers.Setup{Runtime: containers.Runtime{NVIDIAByClass: true}}, files: map[string]string{"7/mountinfo": bare}, want: "pod",
		},
		"it runs in a virtual machine": {
			setup: byCDI, files: map[string]string{"7/mountinfo": bare}, edit: func(p *corev1.Pod) { p.Spec.RuntimeClassName = new("kata") },
		},
		"it asked for no GPU": {
			setup: byCDI, files: map[string]string{"7/mountinfo": bare}, edit: func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Limits = nil },
		},
		"it claimed one": {
			setup: containers.Setup{CDI: true, Observing: true}, files: map[string]string{"7/mountinfo": bare}, want: "node",
			claimed: []claimed.Device{{Containers: []string{"main"}}}, edit: func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Limits = nil },
		},
		"it has changed its root":     {setup: byCDI, files: map[string]string{"7/mountinfo": "703 700 0:60 / / rw - tmpfs shm rw\n"}},
		"it has a user namespace":     {setup: byCDI, files: map[string]string{"7/mountinfo": bare, "7/uid_map": "0 1000 1\n"}},
		"one of its processes has it": {setup: byCDI, files: map[string]string{"7/mountinfo": served, "8/mountinfo": bare, "8/cgroup": podGroup + "c1"}},
		"only CRI-O's monitor has it": {
			setup: byCDI, files: map[string]string{"7/mountinfo": bare, "8/mountinfo": served, "8/cgroup": podGroup + "crio-conmon-c1.scope"}, want: "node",
		},
	} {
		t.Run(name, func(t *testing.T) {
			auditor := containers.Auditor{HostRoot: t.TempDir()}
			c.files["7/cgroup"] = podGroup + "c1"
			for file, text := range c.files {
				path := filepath.Join(auditor.HostRoot, "proc", file)
				if os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, []byte(text), 0o644) != nil {
					t.Fatal("cannot write", path)
				}
			}
			pods := []*corev1.Pod{runningPod(now)}
			claims := map[types.UID]claimed.Holding{pods[0].UID: {Devices: c.claimed}}
			if c.edit != nil {
				c.edit(pods[0])
			}
			if got := blame(auditor.Audit(pods, claims, c.setup, now)); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if again := auditor.Audit(pods, claims, c.setup, now); len(again) > 0 {
				t.Errorf("it is found again: %+v", again)
			}
		})
	}
}

func runningPod(started time.Time) *corev1.Pod {
	limits := corev1.ResourceList{v1alpha1.ResourceGPU: resource.MustParse("4")}
	return &corev1.Pod{
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Limits: limits}}}},
		Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
			Name: "main", ContainerID: "containerd://c1", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(started)}},
		}}},
	}
}

func blame(findings []containers.Finding) string {
	switch {
	case len(findings) == 0:
		return ""
	case findings[0].Unexplained:
		return "node"
	case findings[0].OwnDoing:
		return "pod"
	}
	return "known"
}
