package e2e

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"k8s.io/apimachinery/pkg/api/meta"
	deviceplugin "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
	"gangline.dev/gangline/test/sandbox/control"
	"gangline.dev/gangline/test/sandbox/simgpu"
)

// otherPlugin stands in for NVIDIA's device plugin. It hands out GPUs in an order of its own, whatever
// was planned.
type otherPlugin struct {
	earlierPlugin
	// gpus has the UUID behind each of the IDs that it offers.
	gpus map[string]string
}

func (otherPlugin) GetDevicePluginOptions(context.Context, *deviceplugin.Empty) (*deviceplugin.DevicePluginOptions, error) {
	return &deviceplugin.DevicePluginOptions{GetPreferredAllocationAvailable: true}, nil
}

func (p otherPlugin) GetPreferredAllocation(_ context.Context, r *deviceplugin.PreferredAllocationRequest) (*deviceplugin.PreferredAllocationResponse, error) {
	ask := r.ContainerRequests[0]
	ids := slices.DeleteFunc(slices.Clone(p.uuids), func(id string) bool { return !slices.Contains(ask.AvailableDeviceIDs, id) })
	return &deviceplugin.PreferredAllocationResponse{
		ContainerResponses: []*deviceplugin.ContainerPreferredAllocationResponse{{DeviceIDs: ids[:ask.AllocationSize]}},
	}, nil
}

func (p otherPlugin) Allocate(ctx context.Context, r *deviceplugin.AllocateRequest) (*deviceplugin.AllocateResponse, error) {
	ids := r.ContainerRequests[0].DevicesIds
	for i, id := range ids {
		ids[i] = p.gpus[id]
	}
	return p.earlierPlugin.Allocate(ctx, r)
}

func (c *cluster) machineDir(node string) string {
	return filepath.Join(c.dir, control.NodesDir, node, "gpus")
}

// startOtherPlugin registers the stand-in on a DGX-1. On GKE's socket it names GPUs as GKE's plugin does.
func (c *cluster) startOtherPlugin(node, socket string) (stop func()) {
	c.t.Helper()
	stop = c.serveOtherPlugin(node, socket)
	c.registerOtherPlugin(node, socket, v1alpha1.ResourceGPU)
	return stop
}

func (c *cluster) registerOtherPlugin(node, socket, resource string) {
	c.t.Helper()
	c.eventually("the kubelet accepts the other plugin", func() error {
		_, err := deviceplugin.NewRegistrationClient(c.dialKubelet(node, "device-plugins/kubelet.sock")).Register(c.ctx,
			&deviceplugin.RegisterRequest{Version: deviceplugin.Version, Endpoint: socket, ResourceName: resource})
		return err
	})
}

// serveOtherPlugin opens the stand-in's socket, and does not tell the kubelet.
func (c *cluster) serveOtherPlugin(node, socket string) (stop func()) {
	c.t.Helper()
	uuids, err := simgpu.UUIDs(c.machineDir(node))
	c.must(err)
	p := otherPlugin{gpus: map[string]string{}}
	for _, i := range []int{0, 1, 6, 7, 2, 3, 4, 5} {
		id := uuids[i]
		if strings.HasPrefix(socket, "nvidiaGPU") {
			id = fmt.Sprint("nvidia", len(uuids)-1-i)
		}
		p.uuids, p.gpus[id] = append(p.uuids, id), uuids[i]
	}
	path := c.kubeletPath(node, "device-plugins/"+socket)
	c.must(os.RemoveAll(path))
	listener, err := control.Listen(path)
	c.must(err)
	server := grpc.NewServer()
	c.t.Cleanup(server.Stop)
	deviceplugin.RegisterDevicePluginServer(server, p)
	go func() { _ = server.Serve(listener) }()
	return server.Stop
}

// agentMetrics is the address of an agent's metrics.
type agentMetrics string

func (c *cluster) newAgentMetrics() agentMetrics {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	c.must(err)
	defer func() { c.must(listener.Close()) }()
	return agentMetrics(listener.Addr().String())
}

func (m agentMetrics) served() nodeOption { return agentArgs("--metrics-address=" + string(m)) }

// waitAgentMetric waits until the series of a name that has the labels has a value.
func (c *cluster) waitAgentMetric(m agentMetrics, name string, want float64, labels ...string) {
	c.t.Helper()
	series := regexp.MustCompile(`(?m)^` + name + `\{(.*)\} (\S+)$`)
	reader := c.metricsReader()
	c.eventually(fmt.Sprintf("%s%v is %v", name, labels, want), func() error {
		text, err := fetchPage(reader, "https://"+string(m)+"/metrics")
		if err != nil {
			return err
		}
		found := series.FindAllStringSubmatch(text, -1)
		for _, match := range found {
			if got, _ := strconv.ParseFloat(match[2], 64); got == want && hasParts(match[1], labels...) == nil {
				return nil
			}
		}
		return fmt.Errorf("the series are %q", found)
	})
}

func (c *cluster) waitPluginConflict(node string, want bool) {
	c.t.Helper()
	c.eventually(fmt.Sprint("PluginConflict is ", want), func() error {
		conditions := c.gpuTopology(node).Status.Conditions
		if meta.FindStatusCondition(conditions, v1alpha1.ConditionPluginConflict) == nil || meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionPluginConflict) != want {
			return fmt.Errorf("the conditions are %+v", conditions)
		}
		return nil
	})
}

func TestObserveModeBesideAnotherPlugin(t *testing.T) {
	for name, socket := range map[string]string{"NVIDIA's": "nvidia-gpu.sock", "GKE's": "nvidiaGPU-1.sock"} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			node := c.addNode("dgx1-v100", withoutAgent())
			stop := c.startOtherPlugin(node, socket)
			c.doOn(node, control.Start, control.Agent, "--mode=observe")
			c.waitPluginConflict(node, false)
			if status := c.gpuTopology(node).Status; status.Mode != v1alpha1.AgentModeObserve || status.Sharing != nil {
				t.Errorf("the status is %+v", status)
			}

			c.create(c.pod("worse", 4))
			c.wantReceived("worse", "main", 0, 1, 6, 7)
			c.waitEvent("worse", "may choose others", "gave this pod GPUs 0,1,6,7: not joined by NVLink", "Planned were", "4 NVLink rings")
			c.waitHolders(node, map[string]topology.Set{"worse": topology.SetOf(0, 1, 6, 7)})
			if got := c.assignedGPUs(c.getPod("worse")); !slices.Equal(got, []int{0, 1, 6, 7}) {
				t.Errorf("the pod records GPUs %v", got)
			}

			// What is really left has no ring of four, unlike what the plan would have left.
			ring := c.pod("ring", 4, nvlink("required"))
			c.create(ring)
			c.waitReason("ring", "Waiting for NVLink", "4 GPUs are free")
			c.delete(ring)
			c.create(c.pod("as-good", 2))
			c.wantReceived("as-good", "main", 2, 3)
			c.waitHolders(node, map[string]topology.Set{"worse": topology.SetOf(0, 1, 6, 7), "as-good": topology.SetOf(2, 3)})

			// The node changes to manage under its running pods.
			stop()
			c.doOn(node, control.Restart, control.Agent, "--mode=manage")
			c.create(c.pod("exact", 2))
			c.wantReceived("exact", "main", 4, 5)
			c.waitRunning("", 3)
			if events := c.eventsOf("worse") + c.eventsOf("as-good"); strings.Count(events, "gave this pod") != 1 {
				t.Errorf("want one warning, got:\n%s", events)
			}
		})
	}
}

func TestTwoPluginsAreNoticedAndANodeCanChangeToObserve(t *testing.T) {
	c := newCluster(t)
	metrics := c.newAgentMetrics()
	node := c.addNode("dgx1-v100", metrics.served(), agentArgs("--mode=manage"))
	c.waitPluginConflict(node, false)
	stop := c.startOtherPlugin(node, "nvidia-gpu.sock")
	c.waitPluginConflict(node, true)
	c.in("default").waitEvent(node, "Another device plugin claims nvidia.com/gpu (nvidia-gpu.sock)", "agent.mode: auto")
	c.waitAgentMetric(metrics, "gangline_device_plugin_conflict", 1)
	c.create(c.pod("share", 0, sharing("10")))
	c.waitReason("share", "no node shares its GPUs")
	c.delete(c.getPod("share"))

	// It leaves its socket behind, as one that is killed does.
	stop()
	c.waitPluginConflict(node, false)
	c.eventually("the agent has registered again", func() error {
		if n := strings.Count(c.logOf("agent."+node), "resource="+v1alpha1.ResourceGPU); n != 2 {
			return fmt.Errorf("it has registered %d times", n)
		}
		return nil
	})
	c.waitAllocatable(node, 8)
	c.placeByHand(node, c.pod("managed", 2, byHand()), 0, 3)
	c.wantReceived("managed", "main", 0, 3)
	c.waitRunning("managed", 1)

	c.startOtherPlugin(node, "nvidia-gpu.sock")
	c.doOn(node, control.Restart, control.Agent, "--mode=observe")
	c.waitPluginConflict(node, false)
	c.create(c.pod("observed", 1))
	c.wantReceived("observed", "main", 1)
	c.waitHolders(node, map[string]topology.Set{"managed": topology.SetOf(0, 3), "observed": topology.SetOf(1)})
	c.waitRunning("", 2)
	c.eventually("the record is corrected", func() error {
		if got := c.assignedGPUs(c.getPod("observed")); !slices.Equal(got, []int{1}) {
			return fmt.Errorf("it has GPUs %v", got)
		}
		return nil
	})
}

func TestTheAgentExportsHealthAndLinks(t *testing.T) {
	c := newCluster(t)
	metrics := c.newAgentMetrics()
	node := c.addNode("dgx1-v100", metrics.served())
	c.waitAgentMetric(metrics, "gangline_gpu_nvlinks_up", 6, `gpu="0"`, `node="`+node+`"`)
	c.inject(control.Fault{Node: node, Kind: "link-down", GPU: 0, Peer: 3})
	c.inject(control.Fault{Node: node, Kind: "xid", GPU: 5, XID: 79})
	c.waitAgentMetric(metrics, "gangline_gpu_healthy", 0, `gpu="5"`)
	c.waitAgentMetric(metrics, "gangline_gpu_healthy", 1, `gpu="0"`)
	c.waitAgentMetric(metrics, "gangline_gpu_nvlinks_up", 4, `gpu="0"`)
	c.waitAgentMetric(metrics, "gangline_gpu_nvlinks_degraded", 1, `gpu="3"`)
	c.waitAgentMetric(metrics, "gangline_gpu_memory_bytes", 32<<30, `gpu="3"`)
}
