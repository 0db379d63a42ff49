package others_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/agent/others"
)

func TestOnlyThePodOfAGPUPluginThatIsNotReadyIsAwaited(t *testing.T) {
	const plugins, nvidia = "/var/lib/kubelet/device-plugins", "example.com/nvidia/k8s-device-plugin:1"
	for _, c := range []struct {
		name, image, hostPath string
		ready                 corev1.ConditionStatus
		want                  bool
	}{
		{"nvdp-abcde", nvidia, plugins, corev1.ConditionFalse, true},
		{"nvidia-gpu-device-plugin-large", "example.com/mirrored:1", plugins + "/", corev1.ConditionFalse, true},
		{"nvdp-abcde", nvidia, plugins, corev1.ConditionTrue, false},
		{"gpu-feature-discovery", nvidia, "/sys", corev1.ConditionFalse, false},
		{"sriov-device-plugin", "example.com/sriov-device-plugin:1", plugins, corev1.ConditionFalse, false},
		{"gangline-agent-abcde", "example.com/gangline:1", plugins, corev1.ConditionFalse, false},
	} {
		pod := &corev1.Pod{}
		pod.Name, pod.Spec.Containers = c.name, []corev1.Container{{Image: c.image}}
		pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: c.hostPath}}}}
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: c.ready}}
		if got := others.IsStarting(pod); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
