package dra

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	resourcelisters "k8s.io/client-go/listers/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/utils/ptr"

	"gangline.dev/gangline/internal/claims"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// selectorsKept is how many compiled selectors are kept.
const selectorsKept = 1024

// Catalog is the cluster's devices, classes and claims.
type Catalog struct {
	Claims *Claims

	manager   fwk.SharedDRAManager
	features  feature.Features
	templates resourcelisters.ResourceClaimTemplateLister
	compiled  *cel.Cache

	byNode map[string]*Published
	// wide has the slices that are not of one node.
	wide *Published
	// uncounted has the devices that the planner leaves to Kubernetes' plugin: those of wide slices, and
	// those that several claims can have at once.
	uncounted []*device
	// asks has what each set of claims asks for, by a hash of their specs.
	asks map[string]*ask
	// generation counts the changes to classes and to uncounted devices, on which asks rest.
	generation int
}

// NewCatalog returns one that knows nothing until it is given a framework.
func NewCatalog() *Catalog {
	return &Catalog{Claims: newClaims(), byNode: map[string]*Published{}, wide: newPublished(nil), asks: map[string]*ask{}}
}

// Node returns what a node publishes, or nil.
func (c *Catalog) Node(name string) *Published { return c.byNode[name] }

// Claim returns a claim, or nil. With Template and Class it implements claims.Objects.
func (c *Catalog) Claim(namespace, name string) *resourcev1.ResourceClaim {
	return c.Claims.Get(namespace, name)
}

// Template returns a template, or nil.
func (c *Catalog) Template(namespace, name string) *resourcev1.ResourceClaimTemplate {
	if c.manager == nil {
		return nil
	}
	// A lister fails only for what it does not have.
	template, _ := c.templates.ResourceClaimTemplates(namespace).Get(name)
	return template
}

// Class returns a class, or nil.
func (c *Catalog) Class(name string) *resourcev1.DeviceClass {
	if c.manager == nil {
		return nil
	}
	class, _ := c.manager.DeviceClasses().Get(name)
	return class
}

// ClaimsGPUs implements workload.Census.ClaimsGPUs.
func (c *Catalog) ClaimsGPUs(namespace string, pod *corev1.Pod) bool {
	return claims.PriceOf(namespace, pod, c).MayBeGPUs()
}

// ServesCounts reports whether DRA also serves pods that ask for a number of nvidia.com/gpu.
func (c *Catalog) ServesCounts() bool { return c.classFor(v1alpha1.ResourceGPU) != nil }

// otherCounts returns the class of each plain request of a pod that DRA serves, but for nvidia.com/gpu.
func (c *Catalog) otherCounts(pod *corev1.Pod) (classes map[corev1.ResourceName]*resourcev1.DeviceClass) {
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			for name := range containers[i].Resources.Requests {
				if class := c.classFor(name); class != nil && name != v1alpha1.ResourceGPU {
					if classes == nil {
						classes = map[corev1.ResourceName]*resourcev1.DeviceClass{}
					}
					classes[name] = class
				}
			}
		}
	}
	return classes
}

func (c *Catalog) classFor(name corev1.ResourceName) *resourcev1.DeviceClass {
	if c.manager == nil || !c.features.EnableDRAExtendedResource {
		return nil
	}
	return c.manager.DeviceClassResolver().GetDeviceClass(name)
}

// ClassesChanged has all asks worked out again.
func (c *Catalog) ClassesChanged() { c.generation++ }

// ReadSlices returns the nodes whose slices have changed since the last call. It also reports whether
// all asks are to be worked out again.
func (c *Catalog) ReadSlices() (changed []string, anew bool, err error) {
	if c.manager == nil {
		return nil, false, nil
	}
	all, err := c.manager.ResourceSlices().ListWithDeviceTaintRules()
	if err != nil {
		return nil, false, err
	}
	byNode := map[string][]*resourcev1.ResourceSlice{"": nil}
	for _, slice := range all {
		node := ptr.Deref(slice.Spec.NodeName, "")
		byNode[node] = append(byNode[node], slice)
	}
	for node, old := range c.byNode {
		if byNode[node] == nil {
			changed, anew = append(changed, node), anew || len(old.shared) > 0
			delete(c.byNode, node)
		}
	}
	for node, list := range byNode {
		slices.SortFunc(list, func(a, b *resourcev1.ResourceSlice) int { return cmp.Compare(a.Name, b.Name) })
		switch old := c.byNode[node]; {
		case node == "" && !slices.Equal(list, c.wide.slices):
			c.wide, anew = newPublished(list), true
		case node != "" && (old == nil || !slices.Equal(list, old.slices)):
			c.byNode[node], changed = newPublished(list), append(changed, node)
			anew = anew || len(c.byNode[node].shared) > 0 || old != nil && len(old.shared) > 0
		}
	}
	if anew {
		c.uncounted = slices.AppendSeq(slices.Clone(c.wide.shared), maps.Values(c.wide.devices))
		for _, p := range c.byNode {
			c.uncounted = append(c.uncounted, p.shared...)
		}
		c.generation++
	}
	return changed, anew, nil
}
