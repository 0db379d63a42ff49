package e2e

import (
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
	"gangline.dev/gangline/test/sandbox/dradevices"
)

type draOption func(*dradevices.Options)

// throughDRA has a DRA driver serve the GPUs of a real or a bare node, which then has no allocatable
// nvidia.com/gpu. The DeviceClasses of dradevices come with the first such node.
func throughDRA(options ...draOption) nodeOption {
	return func(n *nodeSpec) {
		n.DRA = &dradevices.Options{}
		for _, option := range options {
			option(n.DRA)
		}
	}
}

// staticMIG splits a GPU into instances, as in staticMIG(0, "3g.40gb", "2g.20gb").
func staticMIG(gpu int, profiles ...string) draOption {
	return func(o *dradevices.Options) {
		if o.StaticMIG == nil {
			o.StaticMIG = map[int][]string{}
		}
		o.StaticMIG[gpu] = profiles
	}
}

func partitionable() draOption { return func(o *dradevices.Options) { o.Partitionable = true } }

func withCards() draOption { return func(o *dradevices.Options) { o.Cards = true } }

func withChannel() draOption { return func(o *dradevices.Options) { o.Channel = true } }

// describeDRA makes a bare node's GPUTopology what an agent writes beside a DRA driver.
func describeDRA(t *v1alpha1.GPUTopology, o *dradevices.Options) {
	t.Status.Mode, t.Status.Sharing = v1alpha1.AgentModeObserve, nil
	for _, i := range slices.Sorted(maps.Keys(o.StaticMIG)) {
		t.Status.Healthy--
		t.Status.Unavailable = append(t.Status.Unavailable, v1alpha1.GPUFault{
			Index: int32(i), UUID: t.Spec.GPUs[i].UUID, Reason: v1alpha1.ReasonMIG, Message: fmt.Sprintf("GPU %d is in MIG mode.", i),
		})
	}
}

// createDeviceClasses creates those of dradevices that do not exist.
func (c *cluster) createDeviceClasses() {
	c.t.Helper()
	for _, class := range dradevices.Classes() {
		c.must(client.IgnoreAlreadyExists(c.client.Create(c.ctx, class)))
	}
}

// publishSlices does the drivers' work for a bare node.
func (c *cluster) publishSlices(n nodeSpec, machine *topology.Machine) error {
	all, err := dradevices.Slices(n.Name, machine, *n.DRA)
	if err != nil {
		return err
	}
	for _, slice := range all {
		if _, err := c.kube.ResourceV1().ResourceSlices().Create(c.ctx, slice, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// slicesOf returns the ResourceSlices of a node.
func (c *cluster) slicesOf(node string) []*resourcev1.ResourceSlice {
	c.t.Helper()
	list, err := c.kube.ResourceV1().ResourceSlices().List(c.ctx, metav1.ListOptions{FieldSelector: resourcev1.ResourceSliceSelectorNodeName + "=" + node})
	c.must(err)
	var all []*resourcev1.ResourceSlice
	for i := range list.Items {
		all = append(all, &list.Items[i])
	}
	return all
}

// deviceRequest asks for devices of a class that pass every CEL expression.
func deviceRequest(name, class string, count int, expressions ...string) resourcev1.DeviceRequest {
	exactly := &resourcev1.ExactDeviceRequest{DeviceClassName: class, Count: int64(count)}
	for _, expression := range expressions {
		exactly.Selectors = append(exactly.Selectors, resourcev1.DeviceSelector{CEL: &resourcev1.CELDeviceSelector{Expression: expression}})
	}
	return resourcev1.DeviceRequest{Name: name, Exactly: exactly}
}

func gpuRequest(count int, expressions ...string) resourcev1.DeviceRequest {
	return deviceRequest("gpus", dradevices.GPUClass, count, expressions...)
}

func migRequest(count int, profile string) resourcev1.DeviceRequest {
	return deviceRequest("mig", dradevices.MIGClass, count, fmt.Sprintf("device.attributes['%s'].profile == '%s'", dradevices.GPUDriver, profile))
}

func cardRequest(count int) resourcev1.DeviceRequest {
	return deviceRequest("cards", dradevices.CardClass, count)
}

func channelRequest() resourcev1.DeviceRequest {
	return deviceRequest("channel", dradevices.ChannelClass, 1)
}

func (c *cluster) resourceClaim(name string, requests ...resourcev1.DeviceRequest) *resourcev1.ResourceClaim {
	return &resourcev1.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: name},
		Spec:       resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: requests}},
	}
}

func (c *cluster) claimTemplate(name string, requests ...resourcev1.DeviceRequest) *resourcev1.ResourceClaimTemplate {
	claim := c.resourceClaim(name, requests...)
	return &resourcev1.ResourceClaimTemplate{ObjectMeta: claim.ObjectMeta, Spec: resourcev1.ResourceClaimTemplateSpec{Spec: claim.Spec}}
}

// claimingGPUs creates the template gpus-N unless it exists, and returns what gives a pod a claim from it.
func (c *cluster) claimingGPUs(count int) podOption {
	c.t.Helper()
	template := c.claimTemplate(fmt.Sprint("gpus-", count), gpuRequest(count))
	c.must(client.IgnoreAlreadyExists(c.client.Create(c.ctx, template)))
	return fromTemplate(template.Name)
}

// fromTemplate gives a pod's first container a claim of the pod's own, made from a ResourceClaimTemplate.
func fromTemplate(name string) podOption {
	return withPodClaim(v1.PodResourceClaim{Name: name, ResourceClaimTemplateName: &name})
}

// usingClaim gives a pod's first container a ResourceClaim, which other pods may use too.
func usingClaim(name string) podOption {
	return withPodClaim(v1.PodResourceClaim{Name: name, ResourceClaimName: &name})
}

func withPodClaim(claim v1.PodResourceClaim) podOption {
	return func(p *v1.Pod) {
		p.Spec.ResourceClaims = append(p.Spec.ResourceClaims, claim)
		resources := &p.Spec.Containers[0].Resources
		resources.Claims = append(resources.Claims, v1.ResourceClaim{Name: claim.Name})
	}
}

// resourceClaimsOf returns a pod's claims as far as they exist, with the one made for its extended resources.
func (c *cluster) resourceClaimsOf(pod *v1.Pod) []*resourcev1.ResourceClaim {
	c.t.Helper()
	var names []*string
	for _, claim := range pod.Spec.ResourceClaims {
		names = append(names, claim.ResourceClaimName)
	}
	for _, status := range pod.Status.ResourceClaimStatuses {
		names = append(names, status.ResourceClaimName)
	}
	if extended := pod.Status.ExtendedResourceClaimStatus; extended != nil {
		names = append(names, &extended.ResourceClaimName)
	}
	var claims []*resourcev1.ResourceClaim
	for _, name := range names {
		if name != nil {
			claim, err := c.kube.ResourceV1().ResourceClaims(pod.Namespace).Get(c.ctx, *name, metav1.GetOptions{})
			c.must(err)
			claims = append(claims, claim)
		}
	}
	return claims
}

// allocatedDevices is what the claims of a pod were allocated.
type allocatedDevices struct {
	// GPUs has the indexes of the whole GPUs, ascending.
	GPUs []int
	// MIG has each instance as the index of its GPU and its profile, such as "3/1g.10gb", sorted.
	MIG []string
	// Cards has the names of the network cards, such as mlx5_3, sorted.
	Cards []string
	// Others has the rest as driver/device, such as compute-domain.nvidia.com/channel-0, sorted.
	Others []string
}

// allocatedTo returns the devices of a bound pod's claims.
func (c *cluster) allocatedTo(pod *v1.Pod) allocatedDevices {
	c.t.Helper()
	published, gpus := c.slicesOf(pod.Spec.NodeName), c.gpuTopology(pod.Spec.NodeName).Spec.GPUs
	var got allocatedDevices
	for _, claim := range c.resourceClaimsOf(pod) {
		if claim.Status.Allocation == nil {
			c.t.Fatalf("ResourceClaim %s of pod %s is not allocated", claim.Name, pod.Name)
		}
		for _, result := range claim.Status.Allocation.Devices.Results {
			if result.Driver != dradevices.GPUDriver && result.Driver != dradevices.CardDriver {
				got.Others = append(got.Others, result.Driver+"/"+result.Device)
				continue
			}
			device := dradevices.Find(published, result.Driver, result.Device)
			if device == nil || result.Pool != pod.Spec.NodeName {
				c.t.Fatalf("pod %s was allocated %s of the pool %s, which %s does not have", pod.Name, result.Device, result.Pool, pod.Spec.NodeName)
			}
			index := slices.IndexFunc(gpus, func(g v1alpha1.GPU) bool { return g.UUID == dradevices.GPUOf(device) })
			switch profile := dradevices.Text(device, "profile"); {
			case result.Driver == dradevices.CardDriver:
				got.Cards = append(got.Cards, dradevices.Text(device, dradevices.RDMADevice))
			case profile != "":
				got.MIG = append(got.MIG, fmt.Sprintf("%d/%s", index, profile))
			default:
				got.GPUs = append(got.GPUs, index)
			}
		}
	}
	slices.Sort(got.GPUs)
	slices.Sort(got.MIG)
	slices.Sort(got.Cards)
	slices.Sort(got.Others)
	return got
}

// labelUnprepared keeps a pod on a bare node from starting, as when a driver refuses its devices.
const labelUnprepared = "test.gangline.dev/unprepared"
