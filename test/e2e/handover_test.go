package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
	"gangline.dev/gangline/test/sandbox/simgpu"
)

// waitCondition waits until a condition of a node's GPUTopology has a status and a reason, and returns its message.
func (c *cluster) waitCondition(node, kind string, status metav1.ConditionStatus, reason string) (message string) {
	c.t.Helper()
	c.eventually(fmt.Sprintf("%s is %s (%s)", kind, status, reason), func() error {
		got := meta.FindStatusCondition(c.gpuTopology(node).Status.Conditions, kind)
		if got == nil || got.Status != status || got.Reason != reason {
			return fmt.Errorf("it is %+v", got)
		}
		message = got.Message
		return nil
	})
	return message
}

func TestANodeWhoseContainerStartedWithoutItsGPUsGetsNoMore(t *testing.T) {
	c := newCluster(t)
	// The first pod is meant to get no GPUs.
	c.uncheckedGPUs = true
	node := c.addNode("dgx1-v100", func(n *nodeSpec) { n.KubeletArgs = append(n.KubeletArgs, "--ignore-cdi") })
	c.waitCondition(node, v1alpha1.ConditionHandoverReady, metav1.ConditionTrue, "CDI")
	c.create(c.pod("first", 4))
	c.waitEvent("first", "Container main started on "+node+" without its GPUs")
	c.must(hasParts(c.waitCondition(node, v1alpha1.ConditionHandoverReady, metav1.ConditionFalse, v1alpha1.ReasonHandoverFailed), "enable_cdi", "clear-faults"))

	c.doOn(node, control.Restart, control.Agent)
	c.waitFaults(node, everyGPU(v1alpha1.ReasonHandoverFailed))
	c.waitAllocatable(node, 0)
	c.create(c.pod("second", 2))
	c.waitReason("second", v1alpha1.ReasonHandoverFailed)

	// The first pod still runs without GPUs, and does not take the repaired node out again.
	c.doOn(node, control.Restart, control.Kubelet, "--ignore-cdi=false")
	c.kubectl("annotate", "gputopology", node, v1alpha1.AnnotationClearFaults+"=all")
	if got := c.receivedGPUs("second", "main"); len(got) != 2 {
		t.Errorf("the second pod received GPUs %v", got)
	}
	c.waitCondition(node, v1alpha1.ConditionHandoverReady, metav1.ConditionTrue, "CDI")
}

func TestTheVariableComesWithTheDeviceFiles(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("dgx1-v100", agentArgs("--handover=envvar"))
	c.placeByHand(node, c.pod("work", 2), 0, 1)
	c.wantReceived("work", "main", 0, 1)
	var files []string
	for path := range c.startOf("work").Mounts {
		if strings.HasPrefix(path, "/dev/nvidia") {
			files = append(files, path)
		}
	}
	// The simulated GPUs' device numbers run against their indexes.
	slices.Sort(files)
	if !slices.Equal(files, []string{"/dev/nvidia-uvm", "/dev/nvidia6", "/dev/nvidia7", "/dev/nvidiactl"}) {
		t.Errorf("the container got the device files %v", files)
	}
}

func TestGPUsAreOfferedOnceTheHostHasTheirDeviceFiles(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("dgx1-v100", withoutAgent())
	uvm := filepath.Join(simgpu.HostRoot(c.machineDir(node)), "dev/nvidia-uvm")
	c.must(os.Remove(uvm))
	c.doOn(node, control.Start, control.Agent)
	c.waitFaults(node, everyGPU(v1alpha1.ReasonNoDeviceFile))
	c.must(hasParts(c.waitCondition(node, v1alpha1.ConditionHandoverReady, metav1.ConditionFalse, v1alpha1.ReasonNoDeviceFile), "/dev/nvidia-uvm", "nvidia-modprobe"))

	c.must(os.WriteFile(uvm, nil, 0o644))
	c.waitAllocatable(node, 8)
	spec, err := os.ReadFile(filepath.Join(c.dir, control.NodesDir, node, "cdi", "gangline.dev-gpu.json"))
	c.must(err)
	c.must(hasParts(string(spec), `"/dev/nvidia-uvm"`))
}
