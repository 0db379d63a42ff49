package forecast

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/place"
	"gangline.dev/gangline/pkg/topology"
)

// truth is a cluster with all that a user of one namespace cannot see: labels, taints and the CPUs of
// other gangs. It is its own gang.Filters, and shares no rule with the forecast's.
type truth struct {
	gang.NoFilters
	cluster *cluster.Cluster
	nodes   map[string]*trueNode
	*published
}

type trueNode struct {
	machine, taint string
	// used is in thousandths of a CPU.
	used int64
}

const nodeCPUs = 32_000

var machineNames = []string{"dgx1-v100", "hgx-h100", "bridged-pairs"}

func (w *truth) Capacity(m *gang.Member, name string) (int, string) {
	n, spec := w.nodes[name], podOf(m).Spec
	if model := spec.NodeSelector["model"]; model != "" && model != n.machine {
		return 0, "selector"
	}
	if n.taint != "" && (len(spec.Tolerations) == 0 || spec.Tolerations[0].Key != n.taint) {
		return 0, "taint"
	}
	return int(nodeCPUs / max(1, m.Charge["cpu"])), ""
}

func (w *truth) Fits(m *gang.Member, name string) string {
	_, refusal := w.Capacity(m, name)
	if refusal == "" && w.nodes[name].used+m.Charge["cpu"] > nodeCPUs {
		return "Insufficient cpu"
	}
	return refusal
}

func (w *truth) Add(m *gang.Member, name string)    { w.nodes[name].used += m.Charge["cpu"] }
func (w *truth) Remove(m *gang.Member, name string) { w.nodes[name].used -= m.Charge["cpu"] }

func newTruth(r *rand.Rand) *truth {
	w := &truth{cluster: cluster.New(nil), nodes: map[string]*trueNode{}, published: &published{machines: map[string]string{}}}
	for i := range 2 + r.IntN(3) {
		name, n := fmt.Sprint("node-", i), &trueNode{machine: machineNames[r.IntN(3)], taint: []string{"", "", "", "team", "other"}[r.IntN(5)]}
		m, _ := machines.BuiltIn(n.machine)
		w.nodes[name], w.machines[name] = n, n.machine
		w.cluster.SetNode(cluster.Node{Name: name, Allocatable: 8, Wiring: new(topology.Wirings).Of(m), UUIDs: namesOf(topology.FirstN(8))})
		use := v1alpha1.NodeUse{Name: name, GPUs: 8, Tainted: n.taint != ""}
		// Each GPU is free, or belongs to one of three gangs.
		var held [5][]int32
		for gpu := range int32(8) {
			at := r.IntN(len(held))
			held[at] = append(held[at], gpu)
		}
		for at, gpus := range held[:3] {
			if len(gpus) > 0 {
				w.run(fmt.Sprint(name, "-", at), name, gpus, 4000*r.Int64N(3))
			}
		}
		use.Free = slices.Sorted(slices.Values(slices.Concat(held[3], held[4])))
		use.FreeGPUs = int32(len(use.Free))
		if use.FreeGPUs > 0 {
			use.Left = cpusLeft((nodeCPUs - n.used) / 1000)
		}
		if i == 0 && len(held[3]) > 0 && r.IntN(2) == 0 {
			w.keep(name, held[3], 4000*r.Int64N(3))
		}
		w.queue.Nodes, w.queue.FreeGPUs = append(w.queue.Nodes, use), w.queue.FreeGPUs+use.FreeGPUs
	}
	return w
}

func placeOf(id, node string, gpus []int32, cpus int64) gang.Place {
	p := gang.Place{Member: &gang.Member{ID: id, Devices: gang.DevicesFor(len(gpus), 0), Charge: map[string]int64{"cpu": cpus}}, Node: node}
	for _, gpu := range gpus {
		p.UUIDs = append(p.UUIDs, fmt.Sprint(gpu))
	}
	return p
}

func (w *truth) run(name, node string, gpus []int32, cpus int64) {
	p := placeOf(name, node, gpus, cpus)
	w.cluster.Put(cluster.Occupant{Place: p})
	w.Add(p.Member, node)
	w.queue.Running = append(w.queue.Running, v1alpha1.RunningGang{
		GangSummary: v1alpha1.GangSummary{Namespace: "ns", Name: name, GPUs: int32(len(gpus))}, Places: []v1alpha1.Place{{Node: node, GPUs: gpus}},
	})
}

func (w *truth) keep(node string, gpus []int32, cpus int64) {
	w.cluster.AddHold(&gang.Hold{Kind: gang.Reservation, Gang: "first", Places: []gang.Place{placeOf("first", node, gpus, cpus)}})
	w.queue.Waiting = []v1alpha1.WaitingGang{{Reservation: &v1alpha1.Reservation{Nodes: []string{node}, Places: []v1alpha1.Place{{Node: node, GPUs: gpus}}}}}
}

// try says whether a gang starts once some others have ended, and if not, gives the scheduler's cause.
func (w *truth) try(g *gang.Gang, ended ...*v1alpha1.RunningGang) (starts bool, cause gang.Cause) {
	txn := w.cluster.Begin(w)
	defer txn.RollBack(txn.Mark())
	for _, gone := range ended {
		txn.Lift(w.cluster.Roster.Get(gone.Name))
	}
	if plan, failure := place.Place(txn, place.Request{Gang: g, Patient: true}); plan == nil {
		return false, failure.Reason(txn).Cause
	}
	txn.Rights = cluster.Rights{Passes: func(*gang.Hold) bool { return false }}
	plan, _ := place.Place(txn, place.Request{Gang: g, Patient: true})
	return plan != nil, gang.Reserved
}

func randomTemplate(r *rand.Rand) string {
	pick := func(all ...string) string { return all[r.IntN(len(all))] }
	return fmt.Sprintf("{metadata: {annotations: {%s}}, spec: {nodeSelector: {%s}, tolerations: [%s], containers: [{resources: {requests: {cpu: %s}}}]}}",
		pick("", "gangline.dev/nvlink: required", "gangline.dev/nvlink: any", "gangline.dev/within: node"),
		pick("", "", "", "model: hgx-h100", "model: bridged-pairs", "model: none"), pick("", "", "{key: team, operator: Exists}"), pick("0", "0", "4", "12"))
}

// Whatever the forecast tells a user of one namespace for sure must hold on the true cluster.
func TestWhatAUserIsToldIsTrue(t *testing.T) {
	checked := map[string]int{}
	for seed := range uint64(1500) {
		r := rand.New(rand.NewPCG(seed, 0))
		w := newTruth(r)
		pods, gpus, template := 1+r.IntN(3), []int64{1, 2, 2, 4, 8}[r.IntN(5)], randomTemplate(r)
		check := func(what string, holds bool) {
			checked[what]++
			if !holds {
				t.Errorf("seed %d, %d x %d %s: wrong %s", seed, pods, gpus, template, what)
			}
		}
		checkAll := func(what string, found []Alternative) {
			for _, a := range found {
				starts, _ := w.try(a.Plan.Gang)
				check(what, starts)
			}
		}
		w.queue.Pools = []v1alpha1.NodePool{{}}
		f := w.read(t, Sight{})
		job := draft(t, f, pods, pods, gpus, template)
		starts, cause := w.try(job.whole())
		if verdict := f.Try(job).Verdict; verdict != Unknown {
			check("verdict "+string(verdict), starts == (verdict == Starts))
		}
		if starts {
			continue
		}
		found, _ := f.Alternatives(job)
		checkAll("alternative of fit", found)

		for i, n := range w.queue.Nodes {
			if _, refusal := w.Capacity(job.group.Waiting[0], n.Name); refusal == "" {
				f.snapshot.Queue.Pools[0].Add(i)
			}
		}
		advice := f.Advise(job, &v1alpha1.WaitingGang{Pool: 1, Cause: string(cause)}, false)
		checkAll("alternative of why", advice.Alternatives)
		if len(advice.Obstacles) > 0 && !slices.Contains(advice.Doubts, doubtFreed) {
			starts, _ = w.try(job.whole(), advice.Obstacles...)
			check("set of obstacles", starts)
		}
	}
	t.Log(checked)
	for _, what := range []string{"verdict Starts", "verdict Waits", "alternative of fit", "alternative of why", "set of obstacles"} {
		if checked[what] < 100 {
			t.Errorf("the cases hardly test the %s: %v", what, checked)
		}
	}
}
