package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"k8s.io/apimachinery/pkg/api/meta"
	deviceplugin "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
	"gangline.dev/gangline/test/sandbox/simgpu"
)

const (
	nvidiaSocket = "nvidia-gpu.sock"
	// gkeSocket makes the stand-in name GPUs otherwise than the agent does, so that it works only while
	// the kubelet has its list.
	gkeSocket = "nvidiaGPU-1.sock"
)

// waitRole waits until a node's agent shows a mode, and a reason for having no PluginConflict.
func (c *cluster) waitRole(node string, mode v1alpha1.AgentMode, reason string) {
	c.t.Helper()
	c.eventually(fmt.Sprintf("the agent's mode is %s (%s)", mode, reason), func() error {
		status := c.gpuTopology(node).Status
		if got := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionPluginConflict); status.Mode != mode || got == nil || got.Reason != reason || got.Status != "False" {
			return fmt.Errorf("it is %s, with %+v", status.Mode, got)
		}
		return nil
	})
}

func (c *cluster) waitHandedBack(node string) {
	c.t.Helper()
	c.eventually("the agent has handed the GPUs back", func() error { return hasParts(c.logOf("agent."+node), "Handed the GPUs back") })
	c.waitAllocatable(node, 8)
}

// wantOtherPluginServes starts a pod on an empty node. The agent would give it a ring of four.
func (c *cluster) wantOtherPluginServes(node string) {
	c.t.Helper()
	c.waitAllocatable(node, 8)
	c.create(c.pod("theirs", 4, defaultScheduler()))
	c.wantReceived("theirs", "main", 0, 1, 6, 7)
}

func (c *cluster) registrations(node string) int {
	return strings.Count(c.logOf("agent."+node), "resource="+v1alpha1.ResourceGPU)
}

func TestAutoLeavesANodeToAPluginThatWasThereFirst(t *testing.T) {
	for name, socket := range map[string]string{"NVIDIA's": nvidiaSocket, "of unknown name": "vendor.sock"} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			node := c.addNode("dgx1-v100", withoutAgent())
			c.startOtherPlugin(node, socket)
			c.waitAllocatable(node, 8)
			c.doOn(node, control.Start, control.Agent)
			c.waitRole(node, v1alpha1.AgentModeObserve, "OtherPlugin")
			c.wantOtherPluginServes(node)
			if n := c.registrations(node); n != 0 {
				t.Errorf("the agent registered %d times", n)
			}
		})
	}
}

func TestAutoStepsAsideForAPluginThatComesLater(t *testing.T) {
	for name, socket := range map[string]string{"NVIDIA's": nvidiaSocket, "of unknown name": "vendor.sock"} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			node := c.addNode("dgx1-v100")
			c.waitRole(node, v1alpha1.AgentModeManage, "NoConflict")
			// The stand-in runs in this process, which the simulated host shows with NVML loaded.
			proc := filepath.Join(simgpu.HostRoot(c.machineDir(node)), "proc", strconv.Itoa(os.Getpid()))
			c.must(os.MkdirAll(proc, 0o755))
			c.must(os.WriteFile(filepath.Join(proc, "maps"), []byte("7f00-7f10 r-xp 0 08:01 7 /usr/lib64/libnvidia-ml.so.580.65.06\n"), 0o644))

			c.startOtherPlugin(node, socket)
			c.waitRole(node, v1alpha1.AgentModeObserve, "OtherPlugin")
			c.waitHandedBack(node)
			c.wantOtherPluginServes(node)
		})
	}
}

func TestAutoOffersNoGPUThatAnotherResourceOffers(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("dgx1-v100")
	c.serveOtherPlugin(node, "nvidia-gpu.shared.sock")
	c.registerOtherPlugin(node, "nvidia-gpu.shared.sock", "nvidia.com/gpu.shared")
	c.waitRole(node, v1alpha1.AgentModeObserve, "OtherPlugin")
	c.waitAllocatable(node, 0)
}

func TestAutoWaitsForAPluginThatRestartsAndReplacesOneThatIsGone(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("dgx1-v100")
	stop := c.startOtherPlugin(node, nvidiaSocket)
	c.waitHandedBack(node)

	stop()
	c.waitRole(node, v1alpha1.AgentModeObserve, "WaitingForPlugin")
	stop = c.startOtherPlugin(node, nvidiaSocket)
	c.waitRole(node, v1alpha1.AgentModeObserve, "OtherPlugin")

	// The node reboots, and the agent is back before the other plugin.
	c.doOn(node, control.Kill, control.Agent)
	c.doOn(node, control.Kill, control.Kubelet)
	stop()
	c.inject(control.Fault{Node: node, Kind: "reboot"})
	c.doOn(node, control.Start, control.Kubelet)
	c.must(c.sandbox.Do(c.ctx, control.Action{Verb: control.Start, Component: control.Agent, Node: node, NoWait: true}))
	c.waitRole(node, v1alpha1.AgentModeObserve, "WaitingForPlugin")
	stop = c.startOtherPlugin(node, nvidiaSocket)
	c.wantOtherPluginServes(node)
	if n := c.registrations(node); n != 1 {
		t.Errorf("the agent registered %d times, and should have only before the other plugin came", n)
	}

	// The plugin's socket stays behind.
	c.doOn(node, control.Restart, control.Agent, "--takeover-after=1s")
	stop()
	c.waitRole(node, v1alpha1.AgentModeManage, "NoConflict")
	c.eventually("the agent has registered", func() error {
		if n := c.registrations(node); n != 2 {
			return fmt.Errorf("it has %d times", n)
		}
		return nil
	})
	c.waitAllocatable(node, 8)
	c.placeByHand(node, c.pod("ours", 2), 4, 5)
	c.wantReceived("ours", "main", 4, 5)
}

func TestAnAgentThatDisplacedAPluginHandsTheGPUsBack(t *testing.T) {
	for name, leave := range map[string]func(c *cluster, node string){
		"when it is uninstalled": func(c *cluster, node string) { c.doOn(node, control.Stop, control.Agent) },
		"after it was killed": func(c *cluster, node string) {
			c.doOn(node, control.Kill, control.Agent)
			c.doOn(node, control.Start, control.Agent, "--mode=observe")
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			node := c.addNode("dgx1-v100", withoutAgent())
			stop := c.startOtherPlugin(node, gkeSocket)
			// This agent tells the kubelet that no GPU is healthy.
			c.doOn(node, control.Start, control.Agent, "--mode=manage", "--cdi-hook=/absent")
			c.waitPluginConflict(node, true)
			c.waitAllocatable(node, 0)

			leave(c, node)
			c.waitHandedBack(node)
			c.wantOtherPluginServes(node)

			// The kubelet still takes that plugin after its next restart.
			stop()
			c.waitAllocatable(node, 0)
			c.startOtherPlugin(node, gkeSocket)
			c.waitAllocatable(node, 8)
		})
	}
}

func TestAPluginThatTheKubeletDoesNotHearIsRegisteredAgain(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("dgx1-v100", withoutAgent())
	c.serveOtherPlugin(node, nvidiaSocket)
	c.doOn(node, control.Start, control.Agent)
	c.wantOtherPluginServes(node)
}

func TestAutoKeepsSharedGPUsFromAPluginThatComesLater(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("dgx1-v100")
	c.placeByHand(node, c.pod("share", 0, sharing("10")), 0)
	c.waitRunning("share", 1)

	c.startOtherPlugin(node, nvidiaSocket)
	c.waitRole(node, v1alpha1.AgentModeManage, "SharesRunning")
	if terms := c.gpuTopology(node).Status.Sharing; terms != nil {
		t.Errorf("the node still takes shares: %+v", terms)
	}
	c.eventually("the agent has registered last", func() error {
		if n := c.registrations(node); n < 3 {
			return fmt.Errorf("it has %d times", n)
		}
		return nil
	})
	// The other plugin would choose GPU 0.
	c.placeByHand(node, c.pod("whole", 1), 5)
	c.wantReceived("whole", "main", 5)

	c.delete(c.getPod("share"))
	c.waitRole(node, v1alpha1.AgentModeObserve, "OtherPlugin")
	c.waitHandedBack(node)
}

func TestTheAgentRegistersAgainAfterAPluginThatItNeverSaw(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("dgx1-v100")
	// This plugin gives no sign of serving GPUs, and leaves the kubelet with an empty list of them.
	listener, err := control.Listen(c.kubeletPath(node, "device-plugins/brief.sock"))
	c.must(err)
	server := grpc.NewServer()
	defer server.Stop()
	deviceplugin.RegisterDevicePluginServer(server, earlierPlugin{})
	go func() { _ = server.Serve(listener) }()
	c.registerOtherPlugin(node, "brief.sock", v1alpha1.ResourceGPU)
	c.waitAllocatable(node, 0)
	server.Stop()
	c.waitAllocatable(node, 8)
}
