package explain

import (
	"errors"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

func TestWaiting(t *testing.T) {
	whole := []gang.Demand{{Members: 2, GPUs: 4}}
	share := []gang.Demand{{Members: 1, MemoryGiB: 40}}
	taint := []gang.Refusal{{Text: "untolerated taint.", Nodes: 3}}
	const needs = "gang train/bert needs 2 pods x 4 GPUs"
	const needsLinked = "gang train/bert needs 2 pods x 4 linked GPUs"
	const needsShare = "gang train/bert needs 1 pod x 40 GiB of a GPU"
	const setAny = "Set gangline.dev/nvlink: any to start now."
	const change = " It waits until suitable nodes join, or the job is changed."
	four, forty := gang.DevicesFor(4, 0), gang.DevicesFor(0, 40)
	cases := map[string]struct {
		reason gang.Reason
		want   string
	}{
		"over quota": {
			gang.Reason{Cause: gang.OverQuota, Quota: refusal(gpuLimit, 4000)},
			"Over quota: ann holds 6 of 8 GPUs (UserQuota lab) and gang train/bert needs 4 more. It waits until other pods end or an administrator raises the limit.",
		},
		"no eligible node": {
			gang.Reason{Cause: gang.NoEligibleNode, Demand: whole, Refusals: []gang.Refusal{
				{Text: "a", Nodes: 5}, {Text: "b", Nodes: 2}, {Text: "c", Nodes: 1}, {Text: "d", Nodes: 1}, {Text: "e", Nodes: 1},
			}},
			"No eligible node: " + needs + ", but every node is ruled out for it: a (5 nodes); b (2 nodes); c (1 node); and 2 other causes. " +
				"It waits until suitable nodes join, or the pods' selector, tolerations or requests are changed.",
		},
		"never fits: too few nodes": {
			gang.Reason{Cause: gang.NeverFits, Demand: whole, Ask: four, Fit: 1, Largest: 4, Refusals: taint, Remedy: &gang.Remedy{Members: 1}},
			"Does not fit the present nodes: " + needs + ", and the eligible nodes hold 1 of 2 even when empty. Ruled out: untolerated taint (3 nodes)." + change + " With 1 pod it would start now.",
		},
		"never fits: small nodes": {
			gang.Reason{Cause: gang.NeverFits, Demand: whole, Ask: four, Largest: 3},
			"Does not fit the present nodes: " + needs + ", but the largest eligible node has 3." + change,
		},
		"no node has GPUs": {
			gang.Reason{Cause: gang.NoEligibleNode, Demand: whole, Ask: four},
			"No eligible node: " + needs + ", but no node offers nvidia.com/gpu. It waits until one does. If GPU nodes have joined, check that the agent runs on them.",
		},
		"no nodes at all": {
			gang.Reason{Cause: gang.NoEligibleNode, Demand: []gang.Demand{{Members: 1}}},
			"No eligible node: gang train/bert needs 1 pod, but the cluster has no nodes. It waits until some join.",
		},
		"new nodes": {
			gang.Reason{Cause: gang.NoTopology, Demand: whole, Awaited: []string{"n1", "n2"}},
			"Waiting for a GPUTopology: " + needs + ", and would fit with the new nodes n1, n2, whose GPUs the agent has yet to describe. " +
				"Without that, they are used by count after a short wait.",
		},
		"never fits: mixed sizes": {
			gang.Reason{Cause: gang.NeverFits, Demand: []gang.Demand{{Members: 1}, {Members: 2, GPUs: 4}, {Members: 3, GPUs: 1}}, Ask: four, Fit: 4, Together: true},
			"Does not fit the present nodes: gang train/bert needs 1 pod and 2 pods x 4 GPUs and 3 pods x 1 GPU, and the eligible nodes hold 4 of 6 even when empty." + change,
		},
		"never fits: no sharing": {
			gang.Reason{Cause: gang.NeverFits, Ask: forty, Demand: share},
			"Does not fit the present nodes: " + needsShare + ", but no node shares its GPUs." + change,
		},
		"never fits: small GPUs": {
			gang.Reason{Cause: gang.NeverFits, Ask: forty, Demand: share, Largest: 32},
			"Does not fit the present nodes: " + needsShare + ", but the largest GPU that can be shared has 32 GiB." + change,
		},
		"never linked": {
			gang.Reason{Cause: gang.NeverLinked, Demand: whole, Largest: 3},
			"Does not fit the present nodes: " + needsLinked + ", and the eligible nodes hold 0 of 2 even when empty. The largest connected set on any of them is 3. " +
				"A node without a GPUTopology does not count." + change,
		},
		"never linked: no topology": {
			gang.Reason{Cause: gang.NeverLinked, Demand: whole},
			"Does not fit the present nodes: " + needsLinked + ", and the eligible nodes hold 0 of 2 even when empty. " +
				"A node without a GPUTopology does not count." + change,
		},
		"never within": {
			gang.Reason{Cause: gang.NeverWithin, Demand: whole, Within: gang.WithinNVLink, Fit: 1, Where: "c7"},
			"Does not fit the present nodes: " + needs + " within one NVLink domain, and the largest (c7) holds 1 of 2 even when empty." + change,
		},
		"never apart": {
			gang.Reason{Cause: gang.NeverApart, Demand: whole, Within: "zone", Fit: 1, Detail: "example.com/rack"},
			"Does not fit the present nodes: " + needs + ", each with another value of the node label example.com/rack (pod anti-affinity) and all within one zone, " +
				"and the eligible nodes hold 1 of 2 even when empty." + change,
		},
		"not apart": {
			gang.Reason{Cause: gang.NotApart, Demand: whole, Fit: 1, Detail: "example.com/rack"},
			"Waiting for nodes apart: " + needs + ", each with another value of the node label example.com/rack (pod anti-affinity), and 1 of 2 fits now.",
		},
		"gave up": {
			gang.Reason{Cause: gang.NotTogether, Demand: whole, Free: 16, GaveUp: true},
			"Waiting for room: " + needs + ". 16 GPUs are free and the pods fit apart, but no way was found to place all at once. " +
				"The search gave up so as not to hold up other jobs, and may have missed a way. It is repeated from time to time.",
		},
		"GPUs unavailable": {
			gang.Reason{Cause: gang.GPUsUnavailable, Demand: whole, Fit: 1, Where: "n1", Detail: "XID 79"},
			"Waiting for GPUs that are out of use: " + needs + ", and without them 1 of 2 fits, even if no other job runs. On n1: XID 79. See kubectl describe gputopology n1.",
		},
		"nodes closed": {
			gang.Reason{Cause: gang.NodesClosed, Demand: whole, Fit: 1, Refusals: []gang.Refusal{{Text: "cordoned", Nodes: 1}}},
			"Waiting for nodes that are out of service: " + needs + ", and without them 1 of 2 fits, even if no other job runs. Out of service: cordoned (1 node).",
		},
		"never fits: too few CPUs": {
			gang.Reason{Cause: gang.NeverFits, Demand: whole, Ask: four, Fit: 1, Largest: 8, BeyondGPUs: true},
			"Does not fit the present nodes: " + needs + ", and the eligible nodes hold 1 of 2 even when empty. They have the GPUs, but too little else: CPUs, memory, host ports, claimed devices or room for pods." + change,
		},
		"too few GPUs": {
			gang.Reason{Cause: gang.TooFewGPUs, Demand: whole, Free: 1, Lacking: 8, Refusals: taint},
			"Waiting for GPUs: " + needs + ", and 1 of those 8 is free. Ruled out: untolerated taint (3 nodes). At least 8 more must come free, since each pod's GPUs must be on one node.",
		},
		"too few GPUs, with a reservation": {
			gang.Reason{Cause: gang.TooFewGPUs, Demand: whole, Free: 5, Lacking: 3, Hold: &gang.HoldSummary{Nodes: []string{"n1", "n2"}, Start: noon.Add(time.Second)}},
			"Waiting for GPUs: " + needs + ", and 5 of those 8 are free. At least 3 more must come free. It has reserved GPUs on n1, n2; it should start by Mar 1 12:01 UTC (within 75 minutes).",
		},
		"too few GPUs, with a reservation that is far off": {
			gang.Reason{Cause: gang.TooFewGPUs, Demand: whole, Free: 5, Lacking: 3, Hold: &gang.HoldSummary{Nodes: []string{"n1"}, From: noon, Start: noon.Add(time.Hour)}},
			"Waiting for GPUs: " + needs + ", and 5 of those 8 are free. At least 3 more must come free. " +
				"It has reserved GPUs on n1 from Mar 1 12:00 UTC (within 60 minutes), and other jobs are not held back until then; it should start by Mar 1 13:00 UTC (in 2 hours).",
		},
		"over quota, with a reservation behind another": {
			gang.Reason{Cause: gang.OverQuota, Hold: &gang.HoldSummary{}, Quota: &quota.Refusal{
				Allowance: quota.Allowance{Kind: quota.Total, Quota: "lab", Name: quota.GPU, Limit: 16000, Used: 14000, Reserved: 4000}, Ask: 8000,
			}},
			"Over quota: all covered users together hold 10 of 16 GPUs (UserQuota lab), gangs that have waited long have reserved 4, and gang train/bert needs 8 more. " +
				"It waits until other pods end or an administrator raises the limit. " +
				"It has reserved the quota that it needs; its start is not known, since some job in its way has no gangline.dev/max-runtime.",
		},
		"fragmented, with a reservation of unknown start": {
			gang.Reason{Cause: gang.Fragmented, Demand: whole, Free: 9, Lacking: 2, Largest: 3, Where: "n1", Hold: &gang.HoldSummary{Nodes: []string{"n1"}}},
			"Waiting for GPUs on one node: " + needs + ", and 0 of 2 fit. 9 GPUs are free, but fragmented: the most on one node is 3 (n1). At least 2 more must come free. " +
				"It has reserved GPUs on n1; its start is not known, since some job there has no gangline.dev/max-runtime.",
		},
		"refused": {
			gang.Reason{Cause: gang.Refused, Demand: whole, Fit: 1, Refusals: taint},
			"Waiting for a suitable node: " + needs + ", and 1 of 2 fits. The nodes with enough free GPUs take no more of its pods: untolerated taint (3 nodes).",
		},
		"no linked set: too small": {
			gang.Reason{Cause: gang.NoLinkedSet, Demand: whole, Ask: four, Remedy: &gang.Remedy{AnyLinks: true}, Fit: 1, Free: 9, Largest: 3, Where: "n1", Until: noon},
			"Waiting for NVLink: " + needsLinked + ", and 1 of 2 fits. 9 GPUs are free, but the largest connected set on the other nodes is 3 (n1). " + setAny + " From Mar 1 12:00 UTC (within 60 minutes) it takes the best there is.",
		},
		"no linked set: no ring": {
			gang.Reason{Cause: gang.NoLinkedSet, Demand: whole, Ask: four, Remedy: &gang.Remedy{AnyLinks: true}, Free: 9, Largest: 5, Where: "n1"},
			"Waiting for NVLink: " + needsLinked + ", and 0 of 2 fit. 9 GPUs are free, but those left have no NVLink ring of 4 (n1 comes closest). " + setAny,
		},
		"no linked set: none left": {
			gang.Reason{Cause: gang.NoLinkedSet, Demand: whole, Ask: four, Remedy: &gang.Remedy{AnyLinks: true}, Free: 8},
			"Waiting for NVLink: " + needsLinked + ", and 0 of 2 fit. 8 GPUs are free, but they make no further linked set. " + setAny,
		},
		"no domain": {
			gang.Reason{Cause: gang.NoDomain, Demand: whole, Remedy: &gang.Remedy{NoScope: true}, Within: "rack", Fit: 1},
			"Waiting for one rack: " + needs + " within one, and the best could hold 1 of 2 now. Remove gangline.dev/within to start now.",
		},
		"not together": {
			gang.Reason{Cause: gang.NotTogether, Demand: whole, Free: 9},
			"Waiting for room: " + needs + ". 9 GPUs are free and the pods fit apart, but not all at once.",
		},
		"not together, in a rack": {
			gang.Reason{Cause: gang.NotTogether, Demand: whole, Within: "rack", Free: 9, Detail: "no free port"},
			"Waiting for room: " + needs + " within one rack. 9 GPUs are free and the pods fit apart, but not all at once. The last refusal was: no free port.",
		},
		"a segment's domain is full": {
			gang.Reason{Cause: gang.TooFewSegments, Demand: whole, Where: "c7", Segments: gang.SegmentFit{Size: 8, Within: gang.WithinNVLink, Count: 1}},
			"Waiting for whole segments: " + needs + " in segments of 8, each within one NVLink domain, and its segment does not fit now. " +
				"Some of the pods must join the rest of their segment in c7, which has too little room.",
		},
		"never in segments": {
			gang.Reason{Cause: gang.NeverInSegments, Demand: whole, Within: "zone", Segments: gang.SegmentFit{Size: 1, Within: "rack", Count: 2, Fit: 1}},
			"Does not fit the present nodes: " + needs + " within one zone in segments of 1, each within one rack, and 1 of its 2 segments fits, even if no other job runs. " +
				"It waits until suitable nodes join, or the job is changed.",
		},
		"no share": {
			gang.Reason{Cause: gang.NoShare, Demand: share, Largest: 12, Where: "n1"},
			"Waiting for GPU memory: " + needsShare + ", and 0 of 1 fit: the most left on one GPU is 12 GiB (n1).",
		},
		"no share: all full": {
			gang.Reason{Cause: gang.NoShare, Demand: share},
			"Waiting for GPU memory: " + needsShare + ", and 0 of 1 fit: no GPU can take another share.",
		},
		"reserved": {
			gang.Reason{Cause: gang.Reserved, Demand: whole, Hold: &gang.HoldSummary{Gang: "train/gpt", Start: noon}, Remedy: &gang.Remedy{EndsBy: noon}},
			"Waiting behind a reservation: " + needs + ", and the room that it would take is reserved for gang train/gpt, which has waited long. " +
				"That gang should start by Mar 1 12:00 UTC (within 60 minutes). With a gangline.dev/max-runtime that ends before then, it may use that room meanwhile.",
		},
		"reserved: unknown start": {
			gang.Reason{Cause: gang.Reserved, Demand: whole, Hold: &gang.HoldSummary{Gang: "train/gpt"}},
			"Waiting behind a reservation: " + needs + ", and the room that it would take is reserved for gang train/gpt, which has waited long. " +
				"When that gang will start is not known, so a gangline.dev/max-runtime does not help.",
		},
		"reserved: after an eviction": {
			gang.Reason{Cause: gang.Reserved, Demand: whole, Hold: &gang.HoldSummary{Gang: "train/gpt", Evicted: true}},
			"Waiting for GPUs: " + needs + ", and the room that it would take is kept for gang train/gpt, which starts when the pods there have ended.",
		},
		"reserved: in another namespace": {
			gang.Reason{Cause: gang.Reserved, Demand: whole, Hold: &gang.HoldSummary{Gang: "lab/gpt", UID: "3f2a1b9c-0000", Evicted: true}},
			"Waiting for GPUs: " + needs + ", and the room that it would take is kept for a gang of another namespace (3f2a1b9c), which starts when the pods there have ended.",
		},
		"booked: too long": {
			gang.Reason{Cause: gang.Booked, Demand: whole, Runtime: 2 * time.Hour, Booking: &gang.Booking{Name: "power", Start: noon, End: noon.Add(4 * time.Hour)}, Remedy: &gang.Remedy{EndsBy: noon}},
			"Waiting behind a booking: " + needs + ", and the room that it would take is kept by maintenance booking power from Mar 1 12:00 UTC (within 60 minutes) to Mar 1 16:00 UTC (in 5 hours). " +
				"Its run time, or its quota's maxRuntime, would reach into that. With a gangline.dev/max-runtime that ends before the booking starts, it would start now.",
		},
		"booked: begun": {
			gang.Reason{Cause: gang.Booked, Demand: whole, Booking: &gang.Booking{Name: "demo", End: noon, Groups: map[string]bool{"vision": true}}, Remedy: &gang.Remedy{EndsBy: noon}},
			"Waiting behind a booking: " + needs + ", and the room that it would take is kept by booking demo until Mar 1 12:00 UTC (within 60 minutes).",
		},
		"storage": {
			gang.Reason{Cause: gang.Storage, Demand: whole, Detail: "claim data is not bound"},
			"Waiting for storage: gang train/bert cannot start, because claim data is not bound. It holds no GPUs meanwhile. kubectl describe pvc tells more.",
		},
		"moving others": {
			gang.Reason{Cause: gang.MovingOthers, Demand: whole, Hold: &gang.HoldSummary{Nodes: []string{"n1"}, Awaited: 3}},
			"Waiting for other gangs to move: " + needs + ", and starts on n1 when 3 more pods have ended. The GPUs are kept for it.",
		},
		"being moved": {
			gang.Reason{Cause: gang.Moving, Demand: whole, Hold: &gang.HoldSummary{Nodes: []string{"n1"}, Awaited: 1}},
			"Being moved: " + needs + ", and starts on n1 when 1 more pod has ended. The GPUs are kept for it.",
		},
		"preempting": {
			gang.Reason{Cause: gang.Preempting, Demand: whole, Hold: &gang.HoldSummary{Nodes: []string{"n1"}, Awaited: 3}},
			"Waiting for pods to end: " + needs + ", and starts on n1 when 3 more pods have ended. The GPUs are kept for it.",
		},
	}
	tested := map[gang.Cause]bool{"": true, "Incomplete": true, "Blocked": true, "Retrying": true, "TimedOut": true}
	for name, tc := range cases {
		tested[tc.reason.Cause] = true
		t.Run(name, func(t *testing.T) {
			check(t, []message{{Waiting("train/bert", &tc.reason, noon.Add(-time.Hour)), tc.want}})
			if Headline(string(tc.reason.Cause)) == string(tc.reason.Cause) {
				t.Error("the cause has no headline")
			}
		})
	}
	for cause := range headlines {
		if !tested[cause] {
			t.Errorf("no case has the cause %s", cause)
		}
	}
}

func TestGangsThatAreNotInLine(t *testing.T) {
	const incomplete = "Waiting for members: gang train/bert needs 4 pods, and 1 of 4 exist. "
	check(t, []message{
		{Incomplete("train/bert", 1, 4, 0), incomplete + "It holds nothing until the rest are created with schedulerName: gangline."},
		{Incomplete("train/bert", 1, 4, 3), incomplete + "3 more have scheduling gates."},
		{Blocked("train/bert", errors.New("its size is wrong")), "Cannot schedule gang train/bert: its size is wrong."},
		{Retrying("train/bert", "bert-0", "n1", "no volume. "), "Trying again: the plan for gang train/bert was dropped, because pod bert-0 failed on n1: no volume."},
	})
}
