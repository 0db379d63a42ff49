package explain

import (
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/topology"
)

var twoRings = topology.Quality{GPUs: 4, Rings: 2, Linkage: topology.Ring, GBps: 40, Exact: true}

const twoRingsText = "2 NVLink rings, about 40 GB/s all-reduce (estimate)"

func assigned(node string, gpus, memoryGiB int, set topology.Set) gang.Assignment {
	return gang.Assignment{Place: gang.Place{Member: &gang.Member{Devices: gang.DevicesFor(gpus, memoryGiB)}, Node: node}, GPUs: set, Quality: twoRings}
}

func TestLinks(t *testing.T) {
	check(t, []message{
		{GPUs(0), "no GPUs"},
		{GPUs(topology.SetOf(5)), "GPU 5"},
		{GPUs(topology.SetOf(0, 1, 2, 6)), "GPUs 0-2,6"},
		{Links(topology.Quality{GPUs: 1, Linkage: topology.Ring}), ""},
		{Links(twoRings), twoRingsText},
		{Links(topology.Quality{GPUs: 2, Path: topology.PathSys}), "not joined by NVLink, so traffic crosses PCIe between NUMA nodes (SYS)"},
		{Links(topology.Quality{GPUs: 2, Rings: 1, Linkage: topology.Ring, GBps: 20, Exact: true}), "1 NVLink ring, about 20 GB/s all-reduce (estimate)"},
		{
			Links(topology.Quality{GPUs: 8, Rings: 18, Linkage: topology.Ring, Switched: true, GBps: 360, Exact: true}),
			"18 NVLink rings through NVSwitch, about 360 GB/s all-reduce (estimate)",
		},
		{
			Links(topology.Quality{GPUs: 3, Linkage: topology.Connected, GBps: 20, Exact: true}),
			"connected by NVLink but with no ring, about 20 GB/s all-reduce (estimate)",
		},
		{
			Links(topology.Quality{GPUs: 12, Linkage: topology.Connected, GBps: 20}),
			"connected by NVLink but with no ring found, about 20 GB/s all-reduce (estimate from a bounded search)",
		},
		{PCIePath(topology.PathSelf), "nothing (X)"},
		{PCIePath(topology.PathPIX), "one PCIe switch (PIX)"},
		{PCIePath(topology.PathPXB), "several PCIe switches (PXB)"},
		{PCIePath(topology.PathPHB), "a PCIe host bridge (PHB)"},
		{PCIePath(topology.PathNode), "PCIe within one NUMA node (NODE)"},
	})
}

func TestPlacement(t *testing.T) {
	one, four, none := assigned("n1", 1, 0, topology.SetOf(3)), assigned("n1", 4, 0, topology.FirstN(4)), assigned("n1", 0, 0, 0)
	clique := &gang.Plan{Extent: gang.Extent{Members: 3, Nodes: 2, Scope: gang.WithinNVLink, Domain: "c7", SpansScope: gang.WithinNode}}
	const inClique = "the gang's 3 pods are on 2 nodes inside NVLink clique c7"
	check(t, []message{
		{Placement(&gang.Plan{}, four, false), "n1 GPUs 0-3: " + twoRingsText + "; the best place that is free."},
		{Placement(&gang.Plan{Rivals: 1}, one, false), "n1 GPU 3; no other node suits it as well."},
		{Placement(&gang.Plan{Rivals: 5}, assigned("n1", 0, 10, topology.SetOf(3)), false), "n1 GPU 3, a share of 10 GiB; the best of 5 nodes that fit."},
		{
			Placement(&gang.Plan{Rivals: 64, MoreRivals: true}, assigned("n1", 2, 0, 0), false),
			"n1, 2 GPUs by count: the node has no GPUTopology, so links are not known; the best of 64 or more nodes that fit.",
		},
		{Placement(clique, one, true), "n1 GPU 3; " + inClique + "."},
		{Placement(clique, none, false), "n1, no GPUs; " + inClique + "."},
		{
			Placement(clique, one, false),
			"n1 GPU 3; " + inClique + "; NVLink between nodes also needs a ComputeDomain claim (an IMEX channel), and this pod has none.",
		},
		{Placed("a/b", &gang.Plan{Assignments: []gang.Assignment{one}}), "Placed 1 pod of gang a/b: n1 GPU 3."},
		{
			Placed("a/b", &gang.Plan{Assignments: append([]gang.Assignment{one}, slices.Repeat([]gang.Assignment{none}, 5)...), Extent: gang.Extent{Members: 6, Nodes: 1}}),
			"Placed 6 pods of gang a/b: n1 GPU 3; n1, no GPUs; and 2 more; the gang's 6 pods share this node.",
		},
	})
}

func TestSegment(t *testing.T) {
	check(t, []message{
		{Segment(&gang.Segment{Number: 2, Scope: gang.WithinNVLink, Domain: "a"}), "segment 2 in NVLink clique a"},
		{Segment(&gang.Segment{Scope: gang.WithinNVLink}), "segment 0 in one NVLink island of this node"},
		{Segment(&gang.Segment{Number: 1, Scope: gang.WithinNode, Domain: "n1"}), "segment 1 on node n1"},
		{Segment(&gang.Segment{Number: -1, Scope: "rack", Domain: "r1"}), "its segment in rack r1"},
	})
}

func TestExtent(t *testing.T) {
	for extent, want := range map[gang.Extent]string{
		{Members: 2, Nodes: 1, Scope: gang.WithinNVLink}:                                  "the gang's 2 pods share one NVLink island there, though NCCL normally uses NVLink only inside a pod",
		{Members: 8, Nodes: 4, Spans: 2, SpansScope: "rack"}:                              "the gang's 8 pods are on 4 nodes in 2 rack domains, the fewest that hold them",
		{Members: 8, Nodes: 4, Spans: 2, SpansScope: "nvlink", Scope: "row", Domain: "b"}: "the gang's 8 pods are on 4 nodes in 2 NVLink cliques inside row b",
	} {
		check(t, []message{{Extent(&gang.Plan{Extent: extent}, true), want}})
	}
}

func TestSummaries(t *testing.T) {
	shares := []v1alpha1.GPUShare{{GPU: 2, MemoryGiB: 10}}
	check(t, []message{
		{Headline(string(gang.NoLinkedSet)), "Waiting for NVLink"},
		{Headline(""), "Not yet planned"},
		{Headline("OfALaterVersion"), "OfALaterVersion"},
		{Size(&v1alpha1.GangSummary{Pods: 1}), "1 pod"},
		{Size(&v1alpha1.GangSummary{Pods: 3, GPUs: 8, MemoryGiB: 10}), "3 pods, 8 GPUs, 10 GiB of GPU"},
		{Demand([]gang.Demand{{Members: 1}, {Members: 2, GPUs: 4}}), "1 pod and 2 pods x 4 GPUs"},
		{Holding(0, nil), "no GPUs"},
		{Holding(0, shares), "10 GiB of GPU 2"},
		{Holding(topology.SetOf(0, 1), shares), "GPUs 0,1, 10 GiB of GPU 2"},
		{Reservation(nil, time.Time{}), ""},
		{Reservation(&v1alpha1.Reservation{Nodes: []string{"n1"}}, time.Time{}), "n1"},
		{Reservation(&v1alpha1.Reservation{}, time.Time{}), "quota"},
		{Reservation(&v1alpha1.Reservation{Nodes: []string{"n1"}, From: &metav1.Time{Time: noon}}, noon.Add(-72*time.Hour)), "n1 from Mar 1 12:00 UTC (in 3 days)"},
		{Reservation(&v1alpha1.Reservation{Nodes: []string{"n1", "n2"}, Start: &metav1.Time{Time: noon}}, noon.Add(-72*time.Hour)), "n1, n2, free by Mar 1 12:00 UTC (in 3 days)"},
		{Nodes([]string{"a", "b", "c", "d"}), "a, b, c, d"},
		{Nodes([]string{"a", "b", "c", "d", "e", "f"}), "a, b, c, d and 2 more"},
	})
}

func TestOnlyLastingCausesNeedAChange(t *testing.T) {
	lasting := []gang.Cause{"Blocked", "TimedOut", gang.NoEligibleNode, gang.NeverFits, gang.NeverLinked, gang.NeverWithin, gang.NeverApart, gang.NeverInSegments}
	for cause := range headlines {
		if got := NeedsChange(string(cause)); got != slices.Contains(lasting, cause) {
			t.Errorf("%s: got %v", cause, got)
		}
	}
}
