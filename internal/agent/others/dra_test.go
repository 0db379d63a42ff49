package others_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/agent/others"
)

func TestOnlyAPodThatServesGPUsIsTheDRADriver(t *testing.T) {
	for _, test := range []struct {
		program, mount string
		want           bool
	}{
		{"gpu-kubelet-plugin -v 4", "/var/lib/kubelet/plugins_registry", true},
		{"compute-domain-kubelet-plugin -v 4", "/var/lib/kubelet/plugins_registry", false},
		{"echo gpu-kubelet-plugin", "/data", false},
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Command: []string{"bash", "-c"}, Args: []string{test.program}}},
			Volumes:    []corev1.Volume{{VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: test.mount}}}},
		}}
		if got := others.IsDRADriver(pod); got != test.want {
			t.Errorf("%q with %s: got %t", test.program, test.mount, got)
		}
	}
}
