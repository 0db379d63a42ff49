// Package metrics shows what the agent knows to Prometheus. It keeps no figures of its own, so a
// series ends with its GPU or container.
package metrics

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"gangline.dev/gangline/internal/agent/inventory"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const mib = 1 << 20

var (
	gpuLabels       = []string{"node", "gpu", "uuid"}
	podLabels       = append(slices.Clone(gpuLabels), "namespace", "pod")
	containerLabels = append(slices.Clone(podLabels), "container", "shared")

	healthy       = describe("gangline_gpu_healthy", "1 for a GPU that a new pod may get, 0 for one with a fault. GPUs in MIG mode are left out.", gpuLabels)
	memory        = describe("gangline_gpu_memory_bytes", "All the memory of a GPU.", gpuLabels)
	linksUp       = describe("gangline_gpu_nvlinks_up", "The NVLinks of a GPU that work, to other GPUs and to NVSwitches.", gpuLabels)
	linksDegraded = describe("gangline_gpu_nvlinks_degraded", "1 for a usable GPU that has lost NVLinks which worked earlier in this boot.", gpuLabels)
	conflict      = describe("gangline_device_plugin_conflict", "1 while more than one device plugin serves nvidia.com/gpu.", []string{"node"})
	requested     = describe("gangline_container_gpu_memory_requested_bytes", "A container's share of a GPU, or all the memory of a whole one.", containerLabels)
	used          = describe("gangline_container_gpu_memory_used_bytes", "The GPU memory of a container's processes, with their CUDA contexts.", containerLabels)
	utilization   = describe("gangline_container_gpu_utilization_ratio", "The part of the time in which a container's kernels ran, from 0 to 1.", containerLabels)
	ungiven       = describe("gangline_pod_ungiven_gpu_memory_used_bytes", "The memory that a pod's processes use of a GPU that the pod was not given.", podLabels)
	evictions     = describe("gangline_share_evictions_total", "Pods evicted for staying over their share of a GPU's memory.", []string{"node", "namespace"})
)

func describe(name, help string, labels []string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

// Source is one node's figures. Its functions are called at each scrape, and must not wait.
type Source struct {
	Node string
	// Snapshot returns nil while the machine is not known.
	Snapshot func() *inventory.Snapshot
	// Usage returns the pods' use of GPUs, and the evictions so far by namespace.
	Usage func() (v1alpha1.GPUUsageStatus, map[string]int)
}

// Handler serves the figures of s.
func Handler(s Source) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(s)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// Describe implements prometheus.Collector. Describing nothing leaves the series unchecked.
func (Source) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (s Source) Collect(out chan<- prometheus.Metric) {
	snapshot := s.Snapshot()
	if snapshot == nil {
		return
	}
	gauge := func(d *prometheus.Desc, value float64, labels []string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
	}
	labelsOf := func(gpu int) []string { return []string{s.Node, strconv.Itoa(gpu), snapshot.Machine.GPUs[gpu].UUID} }
	gauge(conflict, flag(snapshot.Role.Conflict), []string{s.Node})
	for i := range snapshot.Pool().All() {
		g := &snapshot.Machine.GPUs[i]
		degraded := slices.ContainsFunc(snapshot.Degraded, func(f v1alpha1.GPUFault) bool { return int(f.Index) == i })
		links := g.SwitchLinks
		for _, n := range g.Links {
			links += n
		}
		gauge(healthy, flag(snapshot.Usable().Has(i)), labelsOf(i))
		gauge(memory, float64(g.MemoryMiB*mib), labelsOf(i))
		gauge(linksUp, float64(links), labelsOf(i))
		gauge(linksDegraded, flag(degraded), labelsOf(i))
	}
	usage, evicted := s.Usage()
	for _, u := range usage.Ungiven {
		if int(u.GPU) < len(snapshot.Machine.GPUs) {
			gauge(ungiven, float64(u.UsedMiB*mib), append(labelsOf(int(u.GPU)), u.Namespace, u.Pod))
		}
	}
	for _, c := range usage.Containers {
		if int(c.GPU) >= len(snapshot.Machine.GPUs) {
			continue
		}
		labels := append(labelsOf(int(c.GPU)), c.Namespace, c.Pod, c.Container, strconv.FormatBool(c.Shared))
		gauge(requested, float64(c.RequestedMiB*mib), labels)
		gauge(used, float64(c.UsedMiB*mib), labels)
		if c.UtilizationPercent != nil {
			gauge(utilization, float64(*c.UtilizationPercent)/100, labels)
		}
	}
	for namespace, n := range evicted {
		out <- prometheus.MustNewConstMetric(evictions, prometheus.CounterValue, float64(n), s.Node, namespace)
	}
}

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
