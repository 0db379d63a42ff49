package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// createForTest creates a cluster-wide object of a kind that the harness does not sweep.
func (c *cluster) createForTest(object client.Object) {
	c.t.Helper()
	c.create(object)
	c.t.Cleanup(func() { c.must(client.IgnoreNotFound(c.client.Delete(context.Background(), object))) })
}

// offerByDRA publishes a node's GPUs as NVIDIA's DRA driver does.
func (c *cluster) offerByDRA(node string, gpus int) {
	c.offerDevices(node, node, "gpu.nvidia.com", gpus)
}

func (c *cluster) offerDevices(name, node, driver string, count int, bindingConditions ...string) {
	c.t.Helper()
	slice := &resourcev1.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       resourcev1.ResourceSliceSpec{Driver: driver, NodeName: &node, Pool: resourcev1.ResourcePool{Name: node, ResourceSliceCount: 1}},
	}
	for i := range count {
		device := resourcev1.Device{Name: fmt.Sprintf("device-%d", i), BindingConditions: bindingConditions}
		if len(bindingConditions) > 0 {
			device.BindingFailureConditions = []string{"Failed"}
		}
		slice.Spec.Devices = append(slice.Spec.Devices, device)
	}
	c.createForTest(slice)
}

// claimingGang creates a gang whose pods each claim some devices of a class.
func (c *cluster) claimingGang(name string, pods int, class string, devices int64) {
	c.t.Helper()
	objects := c.gang(name, pods, 0)
	for _, object := range objects[1:] {
		pod := object.(*v1.Pod)
		pod.Spec.ResourceClaims = []v1.PodResourceClaim{{Name: "devices", ResourceClaimName: &pod.Name}}
		c.create(&resourcev1.ResourceClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: pod.Name},
			Spec: resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{
				Name: "devices", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: class, Count: devices},
			}}}},
		})
	}
	c.create(objects...)
}

func TestGPUsClaimedThroughDRAGangAndAreWarnedOf(t *testing.T) {
	c := newCluster(t)
	nodes := c.addBareNodes(3, "pcie", withoutTopology(), editingNode(func(n *v1.Node) {
		delete(n.Status.Capacity, v1alpha1.ResourceGPU)
		delete(n.Status.Allocatable, v1alpha1.ResourceGPU)
	}))
	for class, driver := range map[string]string{"training": "gpu.nvidia.com", "channels": "compute-domain.nvidia.com"} {
		c.createForTest(&resourcev1.DeviceClass{
			ObjectMeta: metav1.ObjectMeta{Name: class},
			Spec:       resourcev1.DeviceClassSpec{Selectors: []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: "device.driver == '" + driver + "'"}}}},
		})
	}
	for _, node := range nodes {
		c.offerByDRA(node, 8)
	}
	c.offerDevices("channels", nodes[0], "compute-domain.nvidia.com", 1)

	// A gang that needs one node more than there are takes no device.
	c.claimingGang("large", 4, "training", 8)
	c.waitReason("large", "cannot allocate all claims")
	c.claimingGang("fits", 3, "training", 8)
	for _, pod := range c.waitRunning("fits", 3) {
		c.waitEvent(pod.Name, "through DRA", "does not choose those GPUs by their links or count them in any quota")
		c.must(hasParts(pod.Annotations[v1alpha1.AnnotationPlacement], "the GPUs of ResourceClaim "+pod.Name))
	}
	c.waitBound("large", 0)

	// A claim on something else is no cause for a warning.
	c.claimingGang("imex", 1, "channels", 1)
	c.waitEvent("imex-0", nodes[0])
	if pod := c.waitRunning("imex", 1)[0]; strings.Contains(c.eventsOf(pod.Name)+pod.Annotations[v1alpha1.AnnotationPlacement], "ResourceClaim") {
		t.Errorf("a pod that claims an IMEX channel was told of GPUs:\n%s", c.eventsOf(pod.Name))
	}
}

func TestNoMemberRunsUntilEveryResourceClaimIsReady(t *testing.T) {
	c := newCluster(t)
	nodes := c.addBareNodes(2, "hgx-h100")
	c.createForTest(&resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: "cards"}})
	c.offerDevices("plain", nodes[0], "cards.example.com", 1)
	c.offerDevices("slow", nodes[1], "cards.example.com", 1, "Attached")
	c.passNodes(nodes...)
	c.claimingGang("train", 2, "cards", 1)

	reason := c.waitReason("train", "Waiting for storage", "the devices of ResourceClaim train-")
	claims := c.kube.ResourceV1().ResourceClaims(c.ns)
	for _, pod := range c.podsOf("train") {
		c.must(retry.RetryOnConflict(retry.DefaultRetry, func() error {
			claim, err := claims.Get(c.ctx, pod.Name, metav1.GetOptions{})
			if err != nil || !strings.Contains(reason, "ResourceClaim "+pod.Name) {
				return err
			}
			got := claim.Status.Allocation.Devices.Results[0]
			claim.Status.Devices = []resourcev1.AllocatedDeviceStatus{{
				Driver: got.Driver, Pool: got.Pool, Device: got.Device,
				Conditions: []metav1.Condition{{Type: "Attached", Status: metav1.ConditionTrue, Reason: "Done", LastTransitionTime: metav1.Now()}},
			}}
			_, err = claims.UpdateStatus(c.ctx, claim, metav1.UpdateOptions{})
			return err
		}))
	}
	c.waitBound("train", 2)
}
