package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
	"gangline.dev/gangline/test/sandbox/simgpu"
)

const (
	memoryUsedMetric      = "gangline_container_gpu_memory_used_bytes"
	memoryRequestedMetric = "gangline_container_gpu_memory_requested_bytes"
)

func usingMemory(amount string) podOption { return annotated(control.AnnotationGPUMemory, amount) }

// growing makes a pod take all of its GPU within seconds, unless it is stopped.
func growing() podOption { return annotated(control.AnnotationGPUMemoryGrowth, "16Gi") }

func TestAPodThatOutgrowsItsShareIsEvictedAlone(t *testing.T) {
	for driver, systemd := range map[string]bool{"cgroupfs": false, "systemd": true} {
		t.Run(driver, func(t *testing.T) {
			c := newCluster(t)
			metrics := c.newAgentMetrics()
			// The grace is long until the test has seen the excess in the metrics.
			node := c.addNode("dgx1-v100", metrics.served(), agentArgs("--share-grace=1h"), func(n *nodeSpec) { n.SystemdCgroups = systemd })
			c.create(c.pod("neighbour", 0, sharing("20"), usingMemory("20Gi")), c.pod("whole", 1, usingMemory("31Gi")))
			c.create(c.pod("greedy", 0, sharing("10"), usingMemory("4Gi"), growing()))
			c.wantReceived("greedy", "main", c.receivedGPUs("neighbour", "main")...)
			c.waitAgentMetric(metrics, memoryRequestedMetric, 10<<30, `pod="greedy"`, `container="main"`, `shared="true"`)
			c.waitAgentMetric(metrics, memoryUsedMetric, 32<<30, `pod="greedy"`)
			c.waitAgentMetric(metrics, memoryUsedMetric, 20<<30, `pod="neighbour"`)
			c.waitAgentMetric(metrics, memoryUsedMetric, 31<<30, `pod="whole"`, `shared="false"`)
			c.waitRunning("", 3)

			c.doOn(node, control.Restart, control.Agent, "--share-grace=1s")
			c.waitEvent("greedy", "it used 32768 MiB, and is allowed 10240 MiB")
			c.waitGone("greedy")
			c.waitAgentMetric(metrics, "gangline_share_evictions_total", 1, `namespace="`+c.ns+`"`)
			c.waitPods("", 2, "left to run", func(p *v1.Pod) bool { return p.Status.Phase == v1.PodRunning && p.DeletionTimestamp == nil })
		})
	}
}

func (c *cluster) startOf(pod string) control.Started {
	c.t.Helper()
	c.waitRunning(pod, 1)
	starts := readRecords[control.Started](c, control.StartsFile)
	return starts[slices.IndexFunc(starts, func(s control.Started) bool { return s.Namespace == c.ns && s.Pod == pod })]
}

func (c *cluster) waitSharing(node string, want v1alpha1.GPUSharing) {
	c.t.Helper()
	c.eventually("the terms of sharing are published", func() error {
		if got := c.gpuTopology(node).Status.Sharing; got == nil || *got != want {
			return fmt.Errorf("they are %+v", got)
		}
		return nil
	})
	c.passScheduler()
}

func TestTheDriverLimitsASharesCgroup(t *testing.T) {
	c := newCluster(t)
	metrics := c.newAgentMetrics()
	node := c.addNode("dgx1-v100", metrics.served(), agentArgs("--share-grace=0s"), func(n *nodeSpec) { n.MemoryLimits, n.SystemdCgroups = true, true })
	c.waitSharing(node, v1alpha1.GPUSharing{MaxShares: 8, Enforcement: v1alpha1.EnforcementDriver})
	pair := c.pod("pair", 0, sharing("4"), withContainer("other", 0), annotated(v1alpha1.AnnotationGPUComputePercent, "30"))
	askForShare(&pair.Spec.Containers[1], "2")
	c.create(c.pod("greedy", 0, sharing("10"), usingMemory("30Gi")), pair, c.pod("whole", 1))
	c.waitRunning("", 3)
	c.must(hasParts(c.getPod("pair").Annotations[v1alpha1.AnnotationPlacement], "the driver enforces the share", "compute is not capped"))

	limits, err := simgpu.Limits(c.machineDir(node))
	c.must(err)
	for name, gib := range map[string]uint64{"greedy": 10, "pair": 6} {
		group := "/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod" + strings.ReplaceAll(string(c.getPod(name).UID), "-", "_") + ".slice"
		if want := (simgpu.Limit{GPU: c.receivedGPUs(name, "main")[0], Cgroup: group, Hard: gib << 30}); len(limits) != 2 || !slices.Contains(limits, want) {
			t.Errorf("the limits are %+v, want two, with %+v", limits, want)
		}
	}
	// With no grace, the watchdog would have evicted it had it run without its limit.
	c.waitAgentMetric(metrics, memoryUsedMetric, 10<<30, `pod="greedy"`)
	c.waitRunning("greedy", 1)

	// A share whose limit cannot be set does not start.
	c.must(os.RemoveAll(filepath.Join(simgpu.HostRoot(c.machineDir(node)), "sys/fs/cgroup")))
	c.create(c.pod("unlimited", 0, sharing("1")))
	c.waitEvent("unlimited", "the driver's limit of 1 GiB could not be set", "has no cgroup")
	if slices.ContainsFunc(c.containers(), func(line control.Container) bool { return line.Pod == "unlimited" }) {
		t.Error("a container was created without its limit")
	}

	c.doOn(node, control.Restart, control.Agent, "--driver-limits=false", "--max-shares=4")
	c.waitSharing(node, v1alpha1.GPUSharing{MaxShares: 4, Enforcement: v1alpha1.EnforcementWatchdog})
}

func TestHAMiCoreIsLoadedIntoSharesOnly(t *testing.T) {
	const library = "/opt/hami/libvgpu.so"
	c := newCluster(t)
	node := c.addNode("dgx1-v100", agentArgs("--hami-library="+library))
	c.waitSharing(node, v1alpha1.GPUSharing{MaxShares: 8, Enforcement: v1alpha1.EnforcementWatchdog})
	onHost := filepath.Join(simgpu.HostRoot(c.machineDir(node)), library)
	c.must(os.MkdirAll(filepath.Dir(onHost), 0o700))
	c.must(os.WriteFile(onHost, nil, 0o600))
	c.waitSharing(node, v1alpha1.GPUSharing{MaxShares: 8, Enforcement: v1alpha1.EnforcementHAMiCore, CapsCompute: true})

	c.create(c.pod("share", 0, sharing("10"), annotated(v1alpha1.AnnotationGPUComputePercent, "30")), c.pod("whole", 1))
	share := c.startOf("share")
	c.must(hasParts(c.getPod("share").Annotations[v1alpha1.AnnotationPlacement], "HAMi-core enforces the share, and compute is capped at 30%"))
	if diff := cmp.Diff(map[string]string{
		"CUDA_DEVICE_MEMORY_LIMIT": "10240m", "CUDA_DEVICE_SM_LIMIT": "30", "GPU_CORE_UTILIZATION_POLICY": "force",
		"CUDA_DEVICE_MEMORY_SHARED_CACHE": "/dev/shm/vgpu-" + share.PodUID + "-main.cache",
	}, share.Env); diff != "" {
		t.Errorf("variables (-want +got):\n%s", diff)
	}
	preload, err := os.ReadFile(share.Mounts["/etc/ld.so.preload"])
	if err != nil || share.Mounts[strings.TrimSpace(string(preload))] != library {
		t.Errorf("ld.so.preload has %q (%v), and the mounts are %v", preload, err, share.Mounts)
	}
	if whole := c.startOf("whole"); len(whole.Env) > 0 || whole.Mounts["/etc/ld.so.preload"] != "" {
		t.Errorf("a whole GPU came with %v and %v", whole.Env, whole.Mounts)
	}
}

func TestTopShowsAnyUserWhoUsesAndWhoIdles(t *testing.T) {
	c := newCluster(t)
	metrics := c.newAgentMetrics()
	c.addNode("dgx1-v100", metrics.served())
	a, b := c.person("a"), c.person("b")
	a.create(a.pod("train", 2, usingMemory("30Gi"), annotated(control.AnnotationGPUUtilization, "90")), a.pod("forgotten", 1))
	b.create(b.pod("busy", 0, sharing("10"), usingMemory("6Gi"), annotated(control.AnnotationGPUUtilization, "25")),
		b.pod("resting", 0, sharing("10"), usingMemory("2Gi")))
	c.waitAgentMetric(metrics, "gangline_container_gpu_utilization_ratio", 0.25, `pod="busy"`)

	reader := c.asPodLister("reader")
	c.eventually("top shows them all", func() error {
		out := reader.gangline("top", "--idle-after=1s")
		for _, line := range []string{
			`train +` + a.user() + ` .* 60.0 / 64.0 +90%`, `forgotten .* 0.0 / 32.0 +0% +GPU \d for \S+`,
			`busy .* \d \(share\) +6.0 / 10.0 +25%`, `resting .* 2.0 / 10.0 +0% +GPU \d for \S+`,
			a.user() + ` +3 +0 +60.0 / 96.0 +1`, b.user() + ` +0 +2 +8.0 / 20.0 +1`,
		} {
			if !regexp.MustCompile(`(?m)` + line + `$`).MatchString(out) {
				return fmt.Errorf("no line matches %q:\n%s", line, out)
			}
		}
		return nil
	})
}

func TestAnAgentMayDeleteOnlyItsOwnNodesShares(t *testing.T) {
	c := newCluster(t)
	nodes := c.addBareNodes(2, "dgx1-v100")
	here, there := selecting(v1.LabelHostname, nodes[0]), selecting(v1.LabelHostname, nodes[1])
	c.create(c.pod("share", 0, sharing("1"), here), c.pod("whole", 1, here), c.pod("far-share", 0, sharing("1"), there))
	c.waitRunning("", 3)
	agent := c.as("system:serviceaccount:" + systemNamespace + ":gangline-agent")
	agent.config.Impersonate.Extra = map[string][]string{"authentication.kubernetes.io/node-name": {nodes[0]}}
	agent.connect(agent.config)
	for _, pod := range []string{"whole", "far-share"} {
		c.refused(agent.client.Delete(c.ctx, c.getPod(pod)), "An agent may delete only")
	}
	c.must(agent.client.Delete(c.ctx, c.getPod("share")))
	c.refused(agent.client.Create(c.ctx, &v1alpha1.GPUUsage{ObjectMeta: metav1.ObjectMeta{Name: nodes[1]}}, client.DryRunAll), "its own node")
}
