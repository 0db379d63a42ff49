// Package others finds the other device plugins and the DRA driver that serve a node's GPUs, and gives
// the kubelet back to those plugins. It does not decide who should serve.
package others

import (
	"context"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/agent/kubelet"
	"gangline.dev/gangline/internal/agent/plugin"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

var (
	// knownSocket is where the known plugins for nvidia.com/gpu listen: NVIDIA's and its forks, its
	// first releases, and GKE's.
	knownSocket = regexp.MustCompile(`^(nvidia-gpu|nvidia|nvidiaGPU.*)\.sock$`)
	// gpuID matches a device that is a GPU or a part of one, named by UUID or by device file.
	gpuID = regexp.MustCompile(`^(GPU-[0-9a-f]{8}-|nvidia[0-9]+($|/vgpu))`)
)

// Socket is one life of a plugin's socket. A plugin that restarts has another.
type Socket struct {
	Name    string
	created int64
}

// Sighting is what one look at the kubelet found.
type Sighting struct {
	// Kubelet is set if the kubelet answered, and Offered if it has a healthy nvidia.com/gpu.
	Kubelet, Offered bool
	// Sockets has the sockets of the other plugins for nvidia.com/gpu.
	Sockets []Socket
	// Resources has the resources under which other plugins offer the GPUs, as far as Sockets does not
	// account for them.
	Resources []string
}

// Names returns the names of some sockets.
func Names(sockets []Socket) []string {
	var names []string
	for _, s := range sockets {
		names = append(names, s.Name)
	}
	return names
}

// Finder looks for other plugins. Only one goroutine may use it.
type Finder struct {
	Kubelet kubelet.Dir
	// HostRoot is where this process sees the host's files.
	HostRoot string

	// listsGPUs has the answer of each plugin that was asked for its devices.
	listsGPUs map[Socket]bool
}

// Look returns the plugins of this moment. Serving says that the agent is a plugin itself, so that the
// kubelet's nvidia.com/gpu may be its own.
func (f *Finder) Look(ctx context.Context, serving bool) Sighting {
	offered, err := f.Kubelet.Offered(ctx)
	s := Sighting{Kubelet: err == nil, Offered: len(offered[v1alpha1.ResourceGPU]) > 0}
	for _, resource := range slices.Sorted(maps.Keys(offered)) {
		if resource != v1alpha1.ResourceGPU && resource != v1alpha1.ResourceGPUMemory && slices.ContainsFunc(offered[resource], gpuID.MatchString) {
			s.Resources = append(s.Resources, resource)
		}
	}
	live := f.listening()
	maps.DeleteFunc(f.listsGPUs, func(socket Socket, _ bool) bool { _, ok := live[socket]; return !ok })
	for socket, pid := range live {
		// A plugin does not tell its resource, so one of unknown name may be behind any in Resources.
		known := knownSocket.MatchString(socket.Name)
		if !known && len(s.Resources) == 0 {
			f.ask(ctx, socket, pid)
		}
		if known || len(s.Resources) == 0 && f.listsGPUs[socket] {
			s.Sockets = append(s.Sockets, socket)
		}
	}
	slices.SortFunc(s.Sockets, func(a, b Socket) int { return strings.Compare(a.Name, b.Name) })
	if s.Offered && !serving && len(live) > 0 && len(s.Sockets) == 0 {
		s.Resources = append(s.Resources, v1alpha1.ResourceGPU)
	}
	return s
}

// listening returns the sockets of all other plugins, each with the ID of its process.
func (f *Finder) listening() map[Socket]int {
	live := map[Socket]int{}
	entries, _ := os.ReadDir(f.Kubelet.PluginDir())
	for _, e := range entries {
		info, err := e.Info()
		if err != nil || e.Type() != os.ModeSocket || e.Name() == kubelet.PluginSocket || plugin.IsOwnSocket(e.Name()) {
			continue
		}
		// A plugin that was killed leaves its socket behind.
		if pid, err := listener(f.Kubelet.PluginPath(e.Name())); err == nil {
			live[Socket{e.Name(), info.ModTime().UnixNano()}] = pid
		}
	}
	return live
}

// pluginName matches the names and images of the pods of known plugins for NVIDIA's GPUs.
var pluginName = regexp.MustCompile(`(nvidia|gpu|hami).*device-plugin`)

// IsStarting reports whether a pod is another plugin for the GPUs, and is not ready yet.
func IsStarting(pod *corev1.Pod) bool {
	named := pluginName.MatchString(pod.Name) ||
		slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return pluginName.MatchString(c.Image) })
	// NVIDIA's image also holds programs that are no plugin.
	reachesKubelet := mountsFromHost(pod, "device-plugins")
	ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	return named && reachesKubelet && !ready
}
