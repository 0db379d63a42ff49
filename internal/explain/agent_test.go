package explain

import (
	"errors"
	"testing"
	"time"

	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

func TestHandover(t *testing.T) {
	failed := func(mend string) string {
		return "A container started without its GPUs. " + mend + " Then name these GPUs in the GPUTopology annotation gangline.dev/clear-faults."
	}
	check(t, []message{
		{
			NoDeviceFile([]string{"/dev/nvidiactl", "/dev/nvidia-uvm"}),
			"The host has no /dev/nvidiactl or /dev/nvidia-uvm, which CUDA needs. Run nvidia-smi and nvidia-modprobe -u -c=0 on the host, now and at each boot.",
		},
		{NoCDISpec(errors.New("no libcuda")), "The GPU cannot be described to the container runtime: no libcuda."},
		{HandoverFailed(false, false), failed("Make NVIDIA's runtime the container runtime's default, or use CDI (agent.handover).")},
		{HandoverFailed(false, true), failed("Turn CDI on in the container runtime (containerd 1.7.2 or later, with enable_cdi = true).")},
		{HandoverFailed(true, true), failed("Check that the container runtime obeys the node's device plugin: through CDI, or through NVIDIA's runtime.")},
		{
			StartedWithoutGPUs("main", "n1", false),
			"Container main started on n1 without its GPUs. The container runtime did not add them: see kubectl describe gputopology n1. Delete the pod to have it placed again.",
		},
		{
			StartedWithoutGPUs("main", "n1", true),
			"Container main started on n1 without its GPUs. This node hands GPUs over through NVIDIA's runtime: " +
				"give the pod that runtime's runtimeClassName if it is not the default, and do not set NVIDIA_VISIBLE_DEVICES.",
		},
	})
}

func TestOtherDevicePlugins(t *testing.T) {
	machine, _ := machines.BuiltIn("bridged-pairs")
	w, pair, apart := topology.NewWiring(machine), topology.SetOf(0, 1), topology.SetOf(0, 4)
	const apartText = "GPUs 0,4: not joined by NVLink, so traffic crosses PCIe between NUMA nodes (SYS)"
	sockets := []string{"a.sock", "b.sock"}
	check(t, []message{
		{Noting("n1 GPU 3.", ""), "n1 GPU 3."},
		{Noting("n1 GPU 3.", "a note"), "n1 GPU 3; a note."},
		{Received("n1", w, topology.SetOf(5), topology.SetOf(3)), "n1 GPU 5; chosen by the node's device plugin in place of the planned GPU 3."},
		{Received("n1", w, apart, pair), "n1 " + apartText + "; chosen by the node's device plugin in place of the planned GPUs 0,1."},
		{
			WorseGPUs("n1", w, apart, pair),
			"The device plugin on n1 gave this pod " + apartText + ". Planned were GPUs 0,1: 12 NVLink rings, about 240 GB/s all-reduce (estimate). " +
				"Gangline chooses the exact GPUs only where its agent is the one device plugin.",
		},
		{
			PluginConflict(sockets, true),
			"Several device plugins claim nvidia.com/gpu (a.sock, b.sock), and the kubelet obeys whichever registered last. Remove all but one from this node.",
		},
		{
			PluginConflict(sockets[:1], false),
			"Another device plugin claims nvidia.com/gpu (a.sock), and the kubelet obeys whichever registered last, so pods may get other GPUs than planned. " +
				"Remove it from this node (with the GPU Operator, label the node nvidia.com/gpu.deploy.device-plugin=false), or set agent.mode: auto.",
		},
		{OtherPlugin(sockets), "Another device plugin hands out the GPUs (a.sock, b.sock)."},
		{
			SharesBeforePlugin(sockets[:1]),
			"Another device plugin has started (a.sock), and would give away the GPUs that are shared. " +
				"The agent takes no new shares, and leaves the GPUs to that plugin when the last share has ended.",
		},
		{
			WaitingForPlugin(2 * time.Minute),
			"Another device plugin is expected on this node. The agent hands out the GPUs itself once that plugin has been absent for 2m0s.",
		},
	})
}

func TestShares(t *testing.T) {
	check(t, []message{
		{Share("n1", topology.SetOf(3), 10), "n1 GPU 3, a share of 10 GiB"},
		{Enforced(nil, 50), ""},
		{Enforced(&v1alpha1.GPUSharing{Enforcement: v1alpha1.EnforcementWatchdog}, 0), "a watchdog evicts the pod if it stays over its share"},
		{
			Enforced(&v1alpha1.GPUSharing{Enforcement: v1alpha1.EnforcementDriver}, 50),
			"the driver enforces the share, and compute is not capped, since the node has no HAMi-core",
		},
		{
			Enforced(&v1alpha1.GPUSharing{Enforcement: v1alpha1.EnforcementHAMiCore, CapsCompute: true}, 50),
			"HAMi-core enforces the share, and compute is capped at 50%",
		},
		{
			OverShare(10241, 8, 30*time.Second),
			"Evicted for staying over its share of GPU memory for 30s: it used 10241 MiB, and is allowed 8192 MiB. " +
				"Set gangline.dev/gpu-memory-gib to 11 or more, or use less. The CUDA context of each process counts too.",
		},
		{
			ShareTooLarge(100, 80),
			"It asks for 100 GiB of one GPU, and the largest GPU has 80 GiB, so it waits until larger ones join. Or set gangline.dev/gpu-memory-gib to 80 or less, or ask for whole GPUs with nvidia.com/gpu.",
		},
		{
			BadMaxShares("many"),
			`The label gangline.dev/max-shares is "many", so the node gets no new shares of GPUs. Use a whole number, 0 to turn sharing off, or remove it.`,
		},
	})
}
