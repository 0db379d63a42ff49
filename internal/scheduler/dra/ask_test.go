package dra

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"
	fwk "k8s.io/kube-scheduler/framework"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/pkg/devices"
	"gangline.dev/gangline/test/sandbox/dradevices"
)

// manager has the slices and the classes of a cluster.
type manager struct {
	fwk.SharedDRAManager
	slices  []*resourcev1.ResourceSlice
	classes []*resourcev1.DeviceClass
}

func (m *manager) ResourceSlices() fwk.ResourceSliceLister  { return m }
func (m *manager) DeviceClasses() fwk.DeviceClassLister     { return m }
func (m *manager) List() ([]*resourcev1.DeviceClass, error) { return m.classes, nil }

func (m *manager) ListWithDeviceTaintRules() ([]*resourcev1.ResourceSlice, error) {
	return m.slices, nil
}

func (m *manager) Get(name string) (*resourcev1.DeviceClass, error) {
	for _, class := range m.classes {
		if class.Name == name {
			return class, nil
		}
	}
	return nil, errors.New("not found")
}

// catalogOf returns a catalog with one node of eight H100s, and that node's inventory.
func catalogOf(t *testing.T, o dradevices.Options) (*Catalog, *manager, *devices.Inventory) {
	t.Helper()
	machine, _ := machines.BuiltIn("hgx-h100")
	var uuids []string
	for i := range machine.GPUs {
		machine.GPUs[i].UUID = fmt.Sprint("GPU-", i)
		uuids = append(uuids, machine.GPUs[i].UUID)
	}
	published, err := dradevices.Slices("n", machine, o)
	if err != nil {
		t.Fatal(err)
	}
	c, m := NewCatalog(), &manager{slices: published, classes: dradevices.Classes()}
	c.manager, c.compiled = m, cel.NewCache(selectorsKept, cel.Features{})
	if _, _, err := c.ReadSlices(); err != nil {
		t.Fatal(err)
	}
	return c, m, c.Node("n").Offer(uuids).Inventory
}

func claimOf(t *testing.T, requests string) []*resourcev1.DeviceClaim {
	t.Helper()
	var spec resourcev1.DeviceClaim
	if err := yaml.UnmarshalStrict([]byte("requests: ["+requests+"]"), &spec); err != nil {
		t.Fatal(err)
	}
	return []*resourcev1.DeviceClaim{&spec}
}

func TestWhatAClaimAsksOfANode(t *testing.T) {
	const gpus, mig = "{name: a, exactly: {deviceClassName: gpu.nvidia.com, ", "{name: a, exactly: {deviceClassName: mig.nvidia.com, "
	selecting := func(expression string) string {
		return `selectors: [{cel: {expression: "device.attributes['gpu.nvidia.com'].` + expression + `"}}]}}`
	}
	c, _, inventory := catalogOf(t, dradevices.Options{Cards: true, StaticMIG: map[int][]string{7: {"3g.40gb", "2g.20gb"}}})
	// Each choice is given by its price, and by the devices that its first request accepts or else the refusal.
	for requests, want := range map[string]string{
		gpus + "count: 4}}":                           "4000: 7",
		gpus + selecting("uuid == 'GPU-3'"):           "1000: 1",
		gpus + selecting("uuid == 'GPU-9'"):           "1000: no device that the request a selects",
		gpus + selecting("nothing == 1"):              "1000: a selector of the request a fails",
		gpus + "count: 33}}":                          "a ResourceClaim can have at most 32 devices",
		gpus + "adminAccess: true}}":                  "0: 0",
		gpus + "allocationMode: All}}":                "7000: 7",
		mig + selecting("profile == '2g.20gb'"):       "285: 1",
		mig + "count: 1}}":                            "142: no device that the request a selects; 285: 1; 428: 1",
		"{name: a, exactly: {deviceClassName: gone}}": "0: the DeviceClass gone does not exist",
		"{name: a, exactly: {deviceClassName: rdma.dra.net, allocationMode: All}}":                                                      "0: 8",
		"{name: a, firstAvailable: [{name: x, deviceClassName: gpu.nvidia.com, count: 8}, {name: z, deviceClassName: gpu.nvidia.com}]}": "8000: 7; 1000: 7",
		gpus + "count: 1}}, {name: b, exactly: {deviceClassName: mig.nvidia.com}}":                                                      "MIG instances or whole GPUs, but not both",
	} {
		a := c.askOf(claimOf(t, requests))
		got := []string{fmt.Sprint(a.problem)}
		for _, one := range a.choices {
			s := one.claim.Select(inventory)
			got = append(got, fmt.Sprint(one.thousandths, ": ", cmp.Or(s.Refusal, strconv.Itoa(len(s.Accepts[0])))))
		}
		if text := strings.Join(got, "; "); !strings.Contains(text, want) {
			t.Errorf("%s:\n got %s\nwant %s", requests, text, want)
		}
	}
}

func TestAnAskChangesOnlyWithItsOwnClass(t *testing.T) {
	c, m, _ := catalogOf(t, dradevices.Options{})
	claim := claimOf(t, "{name: a, exactly: {deviceClassName: gpu.nvidia.com}}")
	first := c.askOf(claim)
	m.classes = append(m.classes, &resourcev1.DeviceClass{})
	c.ClassesChanged()
	if c.askOf(claim) != first {
		t.Error("another class has changed the ask")
	}
	m.classes = nil
	c.ClassesChanged()
	if c.askOf(claim) == first {
		t.Error("the ask has outlived its class")
	}
}

func TestAPoolThatIsBeingRewrittenOffersNothing(t *testing.T) {
	c, m, _ := catalogOf(t, dradevices.Options{Partitionable: true})
	m.slices = m.slices[1:]
	changed, _, err := c.ReadSlices()
	if offer := c.Node("n").Offer(nil); err != nil || len(changed) != 1 || offer.Published != 0 {
		t.Errorf("changed %v, %d devices, error %v", changed, offer.Published, err)
	}
}
