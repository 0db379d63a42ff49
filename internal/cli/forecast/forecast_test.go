package forecast

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/gputopology"
	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

// published is what the scheduler and the controller have written. A node is a DGX-1 unless machines names another.
type published struct {
	client.Reader
	queue    v1alpha1.GangQueueStatus
	quotas   []v1alpha1.UserQuota
	machines map[string]string
	bookings []v1alpha1.GPUReservation
	// unbookable is the error that listing the bookings gives.
	unbookable error
}

func (p *published) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	switch l := list.(type) {
	case *v1alpha1.GangQueueList:
		l.Items = []v1alpha1.GangQueue{{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.GangQueueName}, Status: p.queue}}
	case *v1alpha1.UserQuotaList:
		l.Items = p.quotas
	case *v1alpha1.GPUReservationList:
		l.Items = p.bookings
		return p.unbookable
	case *v1alpha1.GPUTopologyList:
		for _, n := range p.queue.Nodes {
			m, _ := machines.BuiltIn(cmp.Or(p.machines[n.Name], "dgx1-v100"))
			for i := range m.GPUs {
				m.GPUs[i].UUID = fmt.Sprint("GPU-", n.Name, i)
			}
			l.Items = append(l.Items, *gputopology.New(n.Name, m))
		}
	}
	return nil
}

func gpuList(n int64) corev1.ResourceList {
	return corev1.ResourceList{v1alpha1.ResourceGPU: *resource.NewQuantity(n, resource.DecimalSI)}
}

func cpusLeft(n int64) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(n, resource.DecimalSI), corev1.ResourcePods: resource.MustParse("110")}
}

// twoNodes has node a free, and on node b the gangs small, on GPU 0, and large, on GPUs 4 to 7.
func twoNodes() *published {
	running := func(name string, gpus ...int32) v1alpha1.RunningGang {
		return v1alpha1.RunningGang{
			GangSummary: v1alpha1.GangSummary{Namespace: "ns", Name: name, Owner: "other", Pods: 1, GPUs: int32(len(gpus))},
			Places:      []v1alpha1.Place{{Node: "b", GPUs: gpus}},
		}
	}
	return &published{queue: v1alpha1.GangQueueStatus{
		FreeGPUs: 11, Running: []v1alpha1.RunningGang{running("large", 4, 5, 6, 7), running("small", 0)},
		Nodes: []v1alpha1.NodeUse{
			{Name: "a", GPUs: 8, FreeGPUs: 8, Free: []int32{0, 1, 2, 3, 4, 5, 6, 7}, Left: cpusLeft(64)},
			{Name: "b", GPUs: 8, FreeGPUs: 3, Free: []int32{1, 2, 3}, Left: cpusLeft(8)},
		},
	}}
}

// reserve keeps GPUs of node a for the gang first, of priority 10.
func (p *published) reserve(gpus ...int32) *v1alpha1.Reservation {
	r := &v1alpha1.Reservation{Nodes: []string{"a"}, Places: []v1alpha1.Place{{Node: "a", GPUs: gpus}}}
	p.queue.Waiting = []v1alpha1.WaitingGang{{GangSummary: v1alpha1.GangSummary{Namespace: "ns", Name: "first", Priority: 10}, Reservation: r}}
	return r
}

func (p *published) read(t testing.TB, sight Sight) *Forecast {
	t.Helper()
	s, err := view.Read(t.Context(), p, view.WithBookings...)
	if err != nil {
		t.Fatal(err)
	}
	return New(s, sight)
}

func (p *published) forecast(t testing.TB, pods int, gpus int64) (*Forecast, *Job) {
	t.Helper()
	f := p.read(t, Sight{})
	return f, draft(t, f, pods, pods, gpus, "")
}

// batch takes more of the pods' template as YAML.
func batch(t testing.TB, pods int, gpus int64, more string) workload.Batch {
	t.Helper()
	template := &corev1.PodTemplateSpec{}
	if err := yaml.UnmarshalStrict([]byte(more), template); err != nil {
		t.Fatal(err)
	}
	template.Namespace = "ns"
	template.Spec.Containers = append(template.Spec.Containers, corev1.Container{Resources: corev1.ResourceRequirements{Limits: gpuList(gpus)}})
	return workload.Batch{Pod: workload.PodOf(template), Pods: pods}
}

func jobOf(t testing.TB, f *Forecast, needed int, batches ...workload.Batch) *Job {
	t.Helper()
	job, err := f.Job(&workload.Draft{Gang: "ns/mine", Kind: "Job", Batches: batches, Spec: workload.Spec{Min: needed, Ranked: true}}, quota.User{Name: "me"})
	if err != nil {
		t.Fatal(err)
	}
	return job
}

func draft(t testing.TB, f *Forecast, pods, needed int, gpus int64, more string) *Job {
	t.Helper()
	return jobOf(t, f, needed, batch(t, pods, gpus, more))
}

// told gives an outcome in one line.
func told(o Outcome) string {
	var nodes []string
	if o.Plan != nil {
		for _, a := range o.Plan.Assignments {
			nodes = append(nodes, a.Node)
		}
	}
	return fmt.Sprintf("%s %s%v %s %v", o.Verdict, o.Cause, nodes, o.Message, o.Doubts)
}

const (
	selective    = "spec: {nodeSelector: {model: h100}}"
	tolerant     = "spec: {tolerations: [{key: team, operator: Exists}]}"
	withPort     = "spec: {containers: [{ports: [{containerPort: 80, hostPort: 80}]}]}"
	withVolume   = "spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}"
	withCPUs     = "spec: {containers: [{resources: {requests: {cpu: 10}}}]}"
	urgent       = "spec: {priorityClassName: urgent}"
	requiresLink = "metadata: {annotations: {gangline.dev/nvlink: required}}"
	onePerNode   = `spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
		{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {job-name: mine}}}]}}}`
)

func TestVerdictsForAUserOfOneNamespace(t *testing.T) {
	all := []int32{0, 1, 2, 3, 4, 5, 6, 7}
	asIs, reserveAll := func(*published) {}, func(p *published) { p.reserve(all...) }
	taint := func(p *published) { p.queue.Nodes[0].Tainted = true }
	total := func(p *published) {
		p.quotas = []v1alpha1.UserQuota{{Spec: v1alpha1.UserQuotaSpec{Default: true, Total: gpuList(8)}, Status: v1alpha1.UserQuotaStatus{Used: gpuList(5)}}}
	}
	freeIn := func(d time.Duration) func(*published) {
		return func(p *published) { p.reserve(all...).Start = new(metav1.NewTime(time.Now().Add(d))) }
	}
	const forAnHour = "metadata: {annotations: {gangline.dev/max-runtime: 1h}}"
	for name, tc := range map[string]struct {
		given        func(*published)
		pods, gpus   int
		more         string
		begins, says string
	}{
		"nothing":                     {asIs, 1, 4, "", "Starts [a]", ""},
		"a reserved node":             {reserveAll, 1, 4, "", "Waits Reserved", "ns/first"},
		"a reserved node and another": {reserveAll, 1, 2, "", "Starts [b]", ""},
		"a partly reserved node":      {func(p *published) { p.reserve(0, 1, 2, 3) }, 1, 4, "", "Starts [a]", ""},
		"CPUs beside a reservation":   {func(p *published) { p.reserve(0, 1, 2, 3) }, 1, 4, withCPUs, "Unknown", doubtBesideHold},
		"a reservation without GPUs":  {func(p *published) { p.reserve().Places = nil }, 1, 4, "", "Unknown", doubtHeldGPUs},
		"a reservation far off":       {func(p *published) { p.reserve(all...).From = new(metav1.Now()) }, 1, 4, "", "Starts [a]", ""},
		"a reservation of lower rank": {func(p *published) { p.reserve(all...); p.queue.Waiting[0].Priority = -1 }, 1, 4, "", "Starts [a]", ""},
		"a class that is not seen":    {reserveAll, 1, 4, urgent, "Unknown", doubtPriority},
		"backfill":                    {freeIn(2 * time.Hour), 1, 4, forAnHour, "Starts [a]", ""},
		"too long for backfill":       {freeIn(time.Minute), 1, 4, forAnHour, "Waits Reserved", ""},
		"a cordoned node":             {func(p *published) { p.queue.Nodes[0].Closed = "Cordoned" }, 1, 4, "", "Waits TooFewGPUs", "cordoned (1 node)"},
		"a need of a cordoned node":   {func(p *published) { p.queue.Nodes[0].Closed = "Cordoned" }, 2, 8, "", "Waits NodesClosed", ""},
		"gangs that are not listed":   {func(p *published) { p.queue.Running, p.queue.Nodes = nil, p.queue.Nodes[1:] }, 1, 4, "", "Waits TooFewGPUs", ""},
		"a selector":                  {asIs, 1, 4, selective, "Unknown []", doubtSelector},
		"a selector and too few GPUs": {asIs, 2, 8, selective, "Waits TooFewGPUs", doubtSelector},
		"a taint":                     {taint, 1, 4, "", "Waits", "untolerated taint"},
		"a taint and a toleration":    {taint, 1, 4, tolerant, "Unknown", doubtTaints},
		"a toleration and room aside": {taint, 1, 2, tolerant, "Starts [b]", ""},
		"CPUs":                        {asIs, 1, 1, withCPUs, "Starts [a]", ""},
		"too few CPUs":                {asIs, 7, 1, withCPUs, "Waits Refused", "Insufficient cpu"},
		"another resource":            {asIs, 1, 1, "spec: {containers: [{resources: {limits: {rdma/hca: 1}}}]}", "Unknown", "rdma/hca"},
		"no GPUs and too many CPUs":   {asIs, 7, 0, withCPUs, "Unknown", doubtCPUNodes},
		"a volume":                    {asIs, 1, 4, withVolume, "Unknown [a]", "volumes"},
		"a host port":                 {asIs, 2, 1, withPort, "Unknown [a b]", "host ports"},
		"a host port on too few":      {asIs, 3, 1, withPort, "Waits", ""},
		"anti-affinity":               {asIs, 2, 1, onePerNode, "Unknown [a b]", "anti-affinity"},
		"anti-affinity on too few":    {asIs, 3, 1, onePerNode, "Waits NeverApart", ""},
		"a cut list of nodes":         {func(p *published) { p.queue.GPUNodes = 3 }, 3, 8, "", "Unknown", doubtNodesCut},
		"a cut line":                  {func(p *published) { p.queue.WaitingGangs = 1 }, 1, 1, "", "Unknown", doubtWaitingCut},
		"a scheduler that is down":    {func(p *published) { p.queue.Expires = metav1.Unix(1, 0) }, 1, 1, "", "Unknown", doubtOutdated},
		"others' use of a total":      {total, 1, 4, "", "Waits OverQuota", "together hold 5 of 8 GPUs"},
		"a teammate's reserved quota": {func(p *published) {
			p.quotas = []v1alpha1.UserQuota{{Spec: v1alpha1.UserQuotaSpec{Users: []string{"me", "mate"}, Total: gpuList(8)}, Status: v1alpha1.UserQuotaStatus{Used: gpuList(1)}}}
			p.queue.Waiting = []v1alpha1.WaitingGang{{GangSummary: v1alpha1.GangSummary{Name: "first", Owner: "mate", GPUs: 8}, Reservation: &v1alpha1.Reservation{}}}
		}, 1, 1, "", "Waits OverQuota", "have reserved 8"},
		"a guarantee": {func(p *published) {
			p.reserve(all...)
			p.quotas = []v1alpha1.UserQuota{{Spec: v1alpha1.UserQuotaSpec{Users: []string{"me"}, GuaranteedGPUs: new(int32(4))}}}
		}, 1, 4, "", "Starts [a]", ""},
	} {
		p := twoNodes()
		tc.given(p)
		f := p.read(t, Sight{})
		got := told(f.Try(draft(t, f, tc.pods, tc.pods, int64(tc.gpus), strings.ReplaceAll(tc.more, "\t", " "))))
		if got = strings.Replace(got, "[b a]", "[a b]", 1); !strings.HasPrefix(got, tc.begins) || !strings.Contains(got, tc.says) {
			t.Errorf("%s: got %q, want %q and %q", name, got, tc.begins, tc.says)
		}
	}
}

func TestAHigherPriorityPassesAReservation(t *testing.T) {
	for value, want := range map[int32]Verdict{10: Waits, 11: Starts} {
		p := twoNodes()
		p.reserve(0, 1, 2, 3, 4, 5, 6, 7)
		f := p.read(t, Sight{Classes: map[string]*schedulingv1.PriorityClass{"urgent": {Value: value}}})
		if got := f.Try(draft(t, f, 1, 1, 4, urgent)); got.Verdict != want {
			t.Errorf("priority %d against 10: got %s", value, told(got))
		}
	}
}

func TestExtrasThatWouldWaitAreNotPromised(t *testing.T) {
	// Two pairs have a bridge each, and the other node has no NVLink. Each pod would hold out for a pair.
	p := emptyNodes(2)
	p.machines = map[string]string{"node-0": "bridged-pairs", "node-1": "pcie"}
	f := p.read(t, Sight{})
	if got := f.Try(draft(t, f, 6, 1, 2, "")); got.Verdict != Starts || len(got.Plan.Assignments) != 4 {
		t.Errorf("the four linked pairs should start, and got %s", told(got))
	}
	if got := f.Try(draft(t, f, 6, 1, 2, "metadata: {annotations: {gangline.dev/nvlink: any}}")); len(got.Plan.Assignments) != 6 {
		t.Errorf("with any links all should start, and got %s", told(got))
	}

	p.quotas = []v1alpha1.UserQuota{{Spec: v1alpha1.UserQuotaSpec{Default: true, Total: gpuList(8)}, Status: v1alpha1.UserQuotaStatus{Used: gpuList(5)}}}
	f = p.read(t, Sight{})
	if got := f.Try(draft(t, f, 6, 1, 1, "")); len(got.Plan.Assignments) != 3 {
		t.Errorf("the team has 3 GPUs left, and got %s", told(got))
	}
}

func TestAGangGoesRoundThoseBeforeIt(t *testing.T) {
	f, job := twoNodes().forecast(t, 1, 8)
	f.Keep(f.Try(job))
	if again := f.Try(job); again.Verdict != Waits {
		t.Errorf("the same GPUs were given twice: %s", told(again))
	}
	f.Keep(f.Try(draft(t, f, 1, 1, 2, withVolume)))
	if got := f.Try(draft(t, f, 1, 1, 2, "")); got.Verdict != Unknown {
		t.Errorf("the gang before it may take its GPUs, and got %s", told(got))
	}
}

func TestAdviceKeepsTheLinksThatAJobAsksFor(t *testing.T) {
	// Each node has two GPUs free that have no link between them.
	p := emptyNodes(8)
	for i := range p.queue.Nodes {
		p.queue.Nodes[i].Free, p.queue.Nodes[i].FreeGPUs = []int32{0, 5}, 2
	}
	for more, want := range map[string]string{
		"":           "16 pods x 1 GPU; 2 pods x 1 GPU",
		requiresLink: "",
		"metadata: {annotations: {gangline.dev/nvlink: preferred}}": "",
		"metadata: {annotations: {gangline.dev/within: nvlink}}":    "",
	} {
		f := p.read(t, Sight{})
		found, _ := f.Alternatives(draft(t, f, 2, 2, 8, more))
		var changes []string
		for _, a := range found {
			changes = append(changes, a.Change)
		}
		if got := strings.Join(changes, "; "); got != want {
			t.Errorf("%q: got %q, want %q", more, got, want)
		}
	}
}

func TestAdviceForAGangThatWaits(t *testing.T) {
	const onlyB, nowhere, unpublished = 1, 2, 0
	for name, tc := range map[string]struct {
		pods  int
		gpus  int64
		more  string
		pool  int32
		cause gang.Cause
		want  string
	}{
		"one small gang":             {3, 4, "", unpublished, gang.TooFewGPUs, "small; sure"},
		"one large gang":             {2, 7, "", unpublished, gang.TooFewGPUs, "large; sure"},
		"both":                       {2, 8, "", unpublished, gang.TooFewGPUs, "small large; sure"},
		"too large":                  {3, 8, "", unpublished, gang.NeverFits, "; sure"},
		"a pool":                     {1, 8, selective, onlyB, gang.TooFewGPUs, "small large; sure"},
		"a volume":                   {2, 8, withVolume, unpublished, gang.TooFewGPUs, "small large; possible"},
		"an empty pool":              {1, 1, selective, nowhere, gang.NoEligibleNode, "; none"},
		"no pool":                    {2, 8, selective, unpublished, gang.TooFewGPUs, "; none"},
		"room that it cannot use":    {1, 4, "", unpublished, gang.Refused, "; none"},
		"a cause that size can't do": {2, 8, "", unpublished, gang.NoEligibleNode, "; none"},
	} {
		p := twoNodes()
		p.queue.Pools = []v1alpha1.NodePool{{Nodes: []byte{0b10}}, {}}
		f := p.read(t, Sight{})
		advice := f.Advise(draft(t, f, tc.pods, tc.pods, tc.gpus, tc.more), &v1alpha1.WaitingGang{Pool: tc.pool, Cause: string(tc.cause)}, false)
		var names []string
		for _, g := range advice.Obstacles {
			names = append(names, g.Name)
		}
		alternatives := map[bool]string{true: "sure", false: "possible"}[advice.Sure]
		if len(advice.Alternatives) == 0 {
			alternatives = "none"
		}
		if got := strings.Join(names, " ") + "; " + alternatives; got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
