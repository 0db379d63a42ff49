package others

import (
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/gpuslices"
)

// registryDir is where DRA drivers listen for the kubelet, in its root directory.
const registryDir = "plugins_registry"

// DRADriverListens reports whether NVIDIA's DRA driver runs on this node. It opens its socket before it
// publishes a GPU, and the socket can be seen while the API server is away.
func (f *Finder) DRADriverListens() bool {
	// A driver that is updated without a gap has its pod's UID in the name.
	sockets, _ := filepath.Glob(filepath.Join(string(f.Kubelet), registryDir, gpuslices.Driver+"-*.sock"))
	return slices.ContainsFunc(sockets, func(socket string) bool {
		_, err := listener(socket)
		return err == nil
	})
}

// IsDRADriver reports whether a pod is that of NVIDIA's DRA driver, with the part for GPUs. Where the
// driver serves only ComputeDomains, its pod has the same name and image, and lacks that container.
func IsDRADriver(pod *corev1.Pod) bool {
	servesGPUs := slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return strings.Contains(strings.Join(slices.Concat(c.Command, c.Args), " "), "gpu-kubelet-plugin")
	})
	return servesGPUs && mountsFromHost(pod, registryDir)
}

func mountsFromHost(pod *corev1.Pod, folder string) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.HostPath != nil && filepath.Base(v.HostPath.Path) == folder
	})
}
