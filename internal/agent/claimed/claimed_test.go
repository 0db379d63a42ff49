package claimed_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/agent/claimed"
	"gangline.dev/gangline/pkg/topology"
	"gangline.dev/gangline/test/sandbox/dradevices"
)

type result = resourcev1.DeviceRequestAllocationResult

// cluster has one claim, and a node whose GPU a is gpu-1 and whose GPU b is split.
type cluster struct {
	results []result
	slices  []*resourcev1.ResourceSlice
	err     error
}

func (c *cluster) Allocation(context.Context, string, string) ([]result, error) {
	return c.results, c.err
}

func (c *cluster) GPUSlices() []*resourcev1.ResourceSlice { return c.slices }

func setUp(t *testing.T, results ...result) (*cluster, *corev1.Pod, func() claimed.Holding) {
	machine := &topology.Machine{GPUs: []topology.GPU{{UUID: "a", MemoryMiB: 81559}, {UUID: "b", MemoryMiB: 81559}}}
	slices, err := dradevices.Slices("n", machine, dradevices.Options{StaticMIG: map[int][]string{1: {"1g.10gb"}}})
	if err != nil {
		t.Fatal(err)
	}
	c := &cluster{results: results, slices: slices}
	pod := &corev1.Pod{Spec: corev1.PodSpec{
		ResourceClaims: []corev1.PodResourceClaim{{Name: "c", ResourceClaimName: new("claim")}},
		Containers: []corev1.Container{
			{Name: "all", Resources: corev1.ResourceRequirements{Claims: []corev1.ResourceClaim{{Name: "c"}}}},
			{Name: "some", Resources: corev1.ResourceRequirements{Claims: []corev1.ResourceClaim{{Name: "c", Request: "second"}}}},
			{Name: "none"},
		},
	}}
	ledger := &claimed.Ledger{Cluster: c, Log: slog.New(slog.DiscardHandler)}
	return c, pod, func() claimed.Holding { return ledger.Holdings(t.Context(), []*corev1.Pod{pod})[pod.UID] }
}

func gpu(request, device string, edits ...func(*result)) result {
	r := result{Request: request, Driver: dradevices.GPUDriver, Pool: "n", Device: device}
	for _, edit := range edits {
		edit(&r)
	}
	return r
}

func TestWhatAPodHasThroughItsClaims(t *testing.T) {
	const instance = "gpu-0-mig-1g10gb-19-0"
	all, both := []string{"all"}, []string{"all", "some"}
	one := func(d claimed.Device) claimed.Holding { return claimed.Holding{Devices: []claimed.Device{d}} }
	for name, test := range map[string]struct {
		result result
		want   claimed.Holding
	}{
		"a GPU":                {gpu("first", "gpu-1"), one(claimed.Device{Name: "gpu-1", GPU: "a", Containers: all})},
		"one alternative":      {gpu("second/large", "gpu-1"), one(claimed.Device{Name: "gpu-1", GPU: "a", Containers: both})},
		"a MIG instance":       {gpu("second", instance), one(claimed.Device{Name: instance, GPU: "b", Part: true, MiB: 9984, Containers: both})},
		"a network card":       {result{Driver: dradevices.CardDriver, Device: "pci-0"}, claimed.Holding{}},
		"an IMEX channel":      {result{Driver: dradevices.ChannelDriver, Device: "channel-0"}, claimed.Holding{}},
		"an unpublished GPU":   {gpu("first", "gpu-9"), claimed.Holding{Unsure: true}},
		"another driver's GPU": {result{Driver: "gpu.example.com", Device: "0"}, claimed.Holding{Unsure: true}},
		"admin access": {
			gpu("first", "gpu-1", func(r *result) { r.AdminAccess = new(true) }), one(claimed.Device{Name: "gpu-1", GPU: "a", Admin: true, Containers: all}),
		},
		"a share": {
			gpu("first", "gpu-1", func(r *result) {
				r.ShareID, r.ConsumedCapacity = new(types.UID("s")), map[resourcev1.QualifiedName]resource.Quantity{"memory": resource.MustParse("2Gi")}
			}),
			one(claimed.Device{Name: "gpu-1/s", GPU: "a", Part: true, MiB: 2048, Containers: all}),
		},
	} {
		_, _, holding := setUp(t, test.result)
		if diff := cmp.Diff(test.want, holding()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestAPodKeepsItsGPUsWhileTheDriverAndTheAPIServerAreAway(t *testing.T) {
	c, _, holding := setUp(t, gpu("first", "gpu-1"))
	before := holding()
	c.slices, c.err = nil, errors.New("it is down")
	if diff := cmp.Diff(before, holding()); diff != "" || !before.Any() {
		t.Errorf("it had %+v, and then (-before +after):\n%s", before, diff)
	}
}

func TestAClaimThatCannotBeReadMayHaveAnyGPU(t *testing.T) {
	c, _, holding := setUp(t)
	c.err = errors.New("it is down")
	if got := holding(); !got.Unsure {
		t.Errorf("got %+v", got)
	}
}
