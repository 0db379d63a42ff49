package cluster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/dradevices"
)

// draNode has the driver's files where NVIDIA's DRA driver finds them. It cannot follow node-1's absolute links.
func draNode() string { return nodes[1] }

// installDRA installs NVIDIA's own chart, unchanged, for the node $1.
const installDRA = `helm install dra .tools/cluster/dra/chart --namespace dra --create-namespace --wait \
	--set image.repository=localhost/dra-driver,image.tag=one,gpuResourcesEnabledOverride=true,resources.computeDomains.enabled=false \
	--set 'kubeletPlugin.nodeSelector.kubernetes\.io/hostname='"$1"`

// claimingJob returns a Job of one pod that claims GPUs, and its ResourceClaimTemplate.
func claimingJob(name string, gpus int, scheduler string) string {
	return fmt.Sprintf(`
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: %[1]s}
spec: {spec: {devices: {requests: [{name: gpus, exactly: {deviceClassName: gpu.nvidia.com, count: %[2]d}}]}}}
---`, name, gpus) + strings.NewReplacer(
		"limits: {nvidia.com/gpu: 0}", "claims: [{name: gpus}]",
		"restartPolicy:", "resourceClaims: [{name: gpus, resourceClaimTemplateName: "+name+"}]\n      restartPolicy:",
	).Replace(job(name, 1, 0, scheduler))
}

func (a admin) waitMode(node string, mode v1alpha1.AgentMode, gpus int64) {
	a.t.Helper()
	a.eventually(fmt.Sprintf("%s offers %d GPUs, with the mode %s", node, gpus, mode), func() error {
		offered, status := get[v1.Node](a, "node "+node).Status.Allocatable[v1alpha1.ResourceGPU], get[v1alpha1.GPUTopology](a, "gputopology "+node).Status
		if offered.Value() != gpus || status.Mode != mode {
			return fmt.Errorf("it offers %s, with %+v", &offered, status)
		}
		return nil
	})
}

// checkSimulation compares what the real driver publishes with what the other tests take it to.
func (a admin) checkSimulation(published []*resourcev1.ResourceSlice) {
	a.t.Helper()
	machine, _ := machines.BuiltIn("dgx1-v100")
	var minors []int
	for i, gpu := range get[v1alpha1.GPUTopology](a, "gputopology "+draNode()).Spec.GPUs {
		machine.GPUs[i].UUID, minors = gpu.UUID, append(minors, minorOf(i))
	}
	simulated, err := dradevices.Slices(draNode(), machine, dradevices.Options{Minors: minors})
	a.must(err)
	specs := func(all []*resourcev1.ResourceSlice) (specs []resourcev1.ResourceSliceSpec) {
		for _, slice := range all {
			spec := *slice.Spec.DeepCopy()
			slices.SortFunc(spec.Devices, func(a, b resourcev1.Device) int { return strings.Compare(a.Name, b.Name) })
			for _, device := range spec.Devices {
				// The driver reads this from sysfs, which is the host's and has no such GPUs.
				delete(device.Attributes, dradevices.PCIeRoot)
			}
			specs = append(specs, spec)
		}
		return specs
	}
	if diff := cmp.Diff(specs(published), specs(simulated)); diff != "" {
		a.t.Errorf("the slices differ (-real +simulated):\n%s", diff)
	}
	for _, class := range dradevices.Classes() {
		if class.Name == dradevices.GPUClass || class.Name == dradevices.MIGClass {
			// Kubernetes 1.34 drops extendedResourceName.
			if diff := cmp.Diff(get[resourcev1.DeviceClass](a, "deviceclass "+class.Name).Spec.Selectors, class.Spec.Selectors); diff != "" {
				a.t.Errorf("DeviceClass %s differs (-real +simulated):\n%s", class.Name, diff)
			}
		}
	}
}

// startClaiming runs a pod that claims GPUs, checks that its container has those of its claim and that
// the agent knows them, and returns the pod and their indexes.
func (a admin) startClaiming(published []*resourcev1.ResourceSlice, name string, gpus int, scheduler string) (pod v1.Pod, indexes []int) {
	a.t.Helper()
	a.apply(claimingJob(name, gpus, scheduler))
	pod = a.waitRunning(name, 1)[0]
	var uuids []string
	claim := get[resourcev1.ResourceClaim](a, "resourceclaim "+*pod.Status.ResourceClaimStatuses[0].ResourceClaimName)
	for _, result := range claim.Status.Allocation.Devices.Results {
		uuids = append(uuids, dradevices.GPUOf(dradevices.Find(published, result.Driver, result.Device)))
	}
	slices.Sort(uuids)
	if len(uuids) != gpus {
		a.t.Fatalf("%s was allocated %v, want %d GPUs", pod.Name, uuids, gpus)
	}
	a.checkHas(pod, uuids)
	a.eventually("the agent knows the pod's GPUs", func() error {
		t := get[v1alpha1.GPUTopology](a, "gputopology "+draNode())
		if !slices.ContainsFunc(t.Status.Holders, func(h v1alpha1.GPUHolder) bool { return h.UID == pod.UID && slices.Equal(h.GPUs, uuids) }) {
			return fmt.Errorf("its holders are %v", t.Status.Holders)
		}
		for _, gpu := range t.Spec.GPUs {
			if slices.Contains(uuids, gpu.UUID) {
				indexes = append(indexes, int(gpu.Index))
			}
		}
		return nil
	})
	return pod, indexes
}

func draDriverServesANode(a admin) {
	a.run(installDRA, draNode())
	a.waitMode(draNode(), v1alpha1.AgentModeObserve, 0)
	a.waitPrints("kubectl gangline doctor", "no GPU node has a fault", "usable GPUs: 16 of 16", "no GPU is offered twice")
	var published []*resourcev1.ResourceSlice
	for _, slice := range get[resourcev1.ResourceSliceList](a, "resourceslices").Items {
		published = append(published, &slice)
	}
	a.checkSimulation(published)

	a.startClaiming(published, "theirs", 1, "")
	a.remove("theirs")
	a.waitPrints("kubectl get resourceclaims", "No resources found")

	// Gangline plans one of the DGX-1's two fully linked quads. The first four devices by name are GPUs 5, 6, 7 and 0.
	pod, gpus := a.startClaiming(published, "ours", 4, v1alpha1.SchedulerName)
	if !slices.Equal(gpus, []int{0, 1, 2, 3}) && !slices.Equal(gpus, []int{4, 5, 6, 7}) {
		a.t.Errorf("%s has GPUs %v, which are no quad", pod.Name, gpus)
	}
	a.checkDevices(pod, 4)
	a.run("kubectl gangline doctor")
	a.remove("ours")
	a.waitPrints("kubectl get resourceclaims", "No resources found")

	a.run("helm uninstall dra --namespace dra --cascade foreground --wait")
	// The kubelet would delete the slices itself, after half a minute.
	a.run("kubectl delete resourceslices,resourceclaimtemplates --all")
	a.waitMode(draNode(), v1alpha1.AgentModeManage, 8)
}
