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
