package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
	"gangline.dev/gangline/test/sandbox/control"
	"gangline.dev/gangline/test/sandbox/dradevices"
)

func TestClaimsGetTheBestSetOnEveryMachine(t *testing.T) {
	c, random := newCluster(t), rand.New(rand.NewPCG(19, 0))
	type machine struct {
		name, node string
		wiring     *topology.Wiring
		free       topology.Set
		size       int
	}
	var all []*machine
	var wirings topology.Wirings
	for _, name := range append(machines.Names(), machineFiles()...) {
		m, err := machines.Load(name)
		c.must(err)
		all = append(all, &machine{name: name, node: c.addBareNode(name, throughDRA()), wiring: wirings.Of(m), free: topology.FirstN(len(m.GPUs))})
	}
	// Each round takes some of every machine's GPUs, and so leaves the next a harder choice.
	for round := 0; len(all) > 0; round++ {
		for _, m := range all {
			m.size = min(m.free.Len(), 1+random.IntN(4))
			c.create(c.pod(fmt.Sprint(m.node, "-", round), 0, c.claimingGPUs(m.size), nvlink("any"), selecting(v1.LabelHostname, m.node)))
		}
		for _, m := range all {
			_, got := c.waitDevices(fmt.Sprint(m.node, "-", round))
			taken := topology.SetOf(got.GPUs...)
			has := m.wiring.Rate(taken)
			for other := range m.free.Subsets(m.size) {
				if q := m.wiring.Rate(other); cmp.Or(cmp.Compare(q.Rings, has.Rings), cmp.Compare(q.Trees, has.Trees)) > 0 || taken.Len() != m.size || taken&^m.free != 0 {
					t.Fatalf("%s: a claim for %d of the GPUs %v got %v, and %v is better", m.name, m.size, m.free, taken, other)
				}
			}
			m.free &^= taken
		}
		all = slices.DeleteFunc(all, func(m *machine) bool { return m.free == 0 })
	}
}

// GANGLINE_CLAIM_PODS sets how many of Gangline's pods there are, which make chaos raises.
func TestClaimPodsBoundInBurstsGetTheirPlannedDevices(t *testing.T) {
	const perBurst, ofDefault = 100, 20
	total, err := strconv.Atoi(cmp.Or(os.Getenv("GANGLINE_CLAIM_PODS"), "200"))
	c, random := newCluster(t), rand.New(rand.NewPCG(19, 1))
	c.must(err)
	c.addBareNodes(26, "hgx-h100", throughDRA(withCards()))
	c.create(c.claimTemplate("card", gpuRequest(2), cardRequest(2)))
	one := c.claimingGPUs(1)
	for burst := range total / perBurst {
		var objects []client.Object
		for i := range perBurst / 4 {
			name := fmt.Sprint("b", burst, "-", i)
			switch i % 5 {
			case 0:
				objects = append(objects, c.gang(name, 4, 1)...)
			case 1, 2:
				objects = append(objects, c.gang(name, 4, 0, fromTemplate("card"))...)
			default:
				objects = append(objects, c.gang(name, 4, 0, one)...)
			}
		}
		for i := range ofDefault {
			objects = append(objects, c.pod(fmt.Sprint("default", burst, "-", i), 0, one, defaultScheduler()))
		}
		random.Shuffle(len(objects), func(i, j int) { objects[i], objects[j] = objects[j], objects[i] })
		c.createAtOnce(objects...)
		if burst%2 == 1 {
			c.eventually("some pods are bound", func() error {
				if !slices.ContainsFunc(c.podsOf(""), func(p *v1.Pod) bool { return p.Spec.NodeName != "" && p.Spec.SchedulerName == v1alpha1.SchedulerName }) {
					return fmt.Errorf("none of burst %d is", burst)
				}
				return nil
			})
			t.Logf("burst %d: killing the scheduler with %d pods unbound", burst, len(slices.DeleteFunc(c.podsOf(""), func(p *v1.Pod) bool { return p.Spec.NodeName != "" })))
			c.do(control.Kill, control.Scheduler)
			c.do(control.Start, control.Scheduler)
		}
		c.auditClaims(c.waitBound("", perBurst+ofDefault))
		c.must(c.kube.CoreV1().Pods(c.ns).DeleteCollection(c.ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
		c.waitGone("")
		c.waitNothingAllocated()
	}
}

// auditClaims checks that each of Gangline's pods has the devices that its annotations name, and no device
// that was allocated before. The default scheduler may allocate one again, since it cannot see plans.
func (c *cluster) auditClaims(pods []*v1.Pod) {
	c.t.Helper()
	list, err := c.kube.ResourceV1().ResourceClaims(c.ns).List(c.ctx, metav1.ListOptions{})
	c.must(err)
	slices.SortFunc(list.Items, func(a, b resourcev1.ResourceClaim) int {
		return cmp.Or(cmp.Compare(len(a.ResourceVersion), len(b.ResourceVersion)), cmp.Compare(a.ResourceVersion, b.ResourceVersion))
	})
	byName, published := map[string]*v1.Pod{}, map[string][]*resourcev1.ResourceSlice{}
	for _, pod := range pods {
		byName[pod.Name] = pod
		if published[pod.Spec.NodeName] == nil {
			published[pod.Spec.NodeName] = c.slicesOf(pod.Spec.NodeName)
		}
	}
	holders, gpus := map[string]string{}, map[string][]string{}
	for _, claim := range list.Items {
		if claim.Status.Allocation == nil {
			continue
		}
		if len(claim.Status.ReservedFor) != 1 {
			c.t.Fatalf("claim %s is allocated for %v", claim.Name, claim.Status.ReservedFor)
		}
		pod := byName[claim.Status.ReservedFor[0].Name]
		for _, d := range claim.Status.Allocation.Devices.Results {
			id := d.Driver + "/" + d.Pool + "/" + d.Device
			if pod.Spec.SchedulerName == v1alpha1.SchedulerName && (holders[id] != "" || d.Pool != pod.Spec.NodeName) {
				c.t.Errorf("pod %s on %s was allocated %s, after %q", pod.Name, pod.Spec.NodeName, id, holders[id])
			}
			holders[id] = pod.Name
			if d.Driver == dradevices.GPUDriver {
				gpus[pod.Name] = append(gpus[pod.Name], dradevices.GPUOf(dradevices.Find(published[d.Pool], d.Driver, d.Device)))
			} else if !strings.Contains(placementOf(pod), d.Device) {
				c.t.Errorf("pod %s was allocated %s, and its placement is %q", pod.Name, id, placementOf(pod))
			}
		}
	}
	for _, pod := range pods {
		planned, got := slices.Sorted(slices.Values(assignedUUIDs(pod))), slices.Sorted(slices.Values(gpus[pod.Name]))
		if pod.Spec.SchedulerName == v1alpha1.SchedulerName && (len(got) == 0 || !slices.Equal(got, planned)) {
			c.t.Errorf("pod %s was planned on %v, and was allocated %v", pod.Name, planned, got)
		}
	}
}
