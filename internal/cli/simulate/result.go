package simulate

import (
	"maps"
	"math"
	"slices"
	"time"

	"gangline.dev/gangline/pkg/quota"
)

// RingGPUs is the size of the largest job that counts toward the figures on links.
const RingGPUs = 8

// Result is what a replay found. Its JSON form is the command's output.
type Result struct {
	Policy Policy `json:"policy"`
	Nodes  int    `json:"nodes"`
	// GPUs counts those of the cluster.
	GPUs int `json:"gpus"`
	Figures
	// MultiGPU covers the jobs of two GPUs or more.
	MultiGPU Figures `json:"multiGPU"`
	// Utilization is the part of the cluster's GPU time that was used, from the first submission to the last end.
	Utilization float64 `json:"utilization"`
	// Fairness is Jain's index of the part of their jobs' time that each user spent running, not waiting.
	Fairness float64 `json:"fairness"`
	Sizes    []Size  `json:"sizes"`
	Users    []User  `json:"users"`
	Movable  Moves   `json:"movable,omitzero"`
	// Teams has each before those below it.
	Teams []Team `json:"teams,omitempty"`
}

// Figures describes some jobs. Those that never start count only in Jobs and NeverStarted.
type Figures struct {
	Jobs         int `json:"jobs"`
	NeverStarted int `json:"neverStarted"`
	Evictions    int `json:"evictions"`
	// TimedOut counts the jobs that a quota's maxRuntime ended.
	TimedOut int   `json:"timedOut"`
	Wait     Waits `json:"waitSeconds"`
	// RingShare is the fraction of one-pod jobs of 2 to RingGPUs GPUs whose set had an NVLink ring, and
	// MeanGBps their estimated all-reduce bandwidth over NVLink. Both are nil where there are no such jobs.
	RingShare *float64 `json:"ringShare"`
	MeanGBps  *float64 `json:"meanGBps"`
	GPUHours  float64  `json:"gpuHours"`
}

// Waits are in seconds.
type Waits struct {
	Mean float64 `json:"mean"`
	P95  float64 `json:"p95"`
	Max  float64 `json:"max"`
}

// Size is the jobs of one number of GPUs, in which a share counts as its fraction.
type Size struct {
	GPUs float64 `json:"gpus"`
	Figures
}

// User is one user's jobs.
type User struct {
	User string `json:"user"`
	Figures
}

// tally adds jobs up.
type tally struct {
	jobs, evictions, timedOut, rated, rings int
	waits                                   []float64
	waited, ran, gpuHours, gbps             float64
}

func (t *tally) add(job *run) {
	t.jobs++
	if !job.finished {
		return
	}
	t.evictions += job.evictions
	if job.length < job.Duration {
		t.timedOut++
	}
	t.waits = append(t.waits, job.waited.Seconds())
	t.waited, t.ran = t.waited+job.waited.Seconds(), t.ran+job.length.Seconds()
	t.gpuHours += job.Size() * job.length.Hours()
	if job.Pods == 1 && job.GPUs >= 2 && job.GPUs <= RingGPUs {
		t.rated, t.gbps = t.rated+1, t.gbps+job.gbps
		if job.ring {
			t.rings++
		}
	}
}

func (t *tally) figures() Figures {
	f := Figures{Jobs: t.jobs, NeverStarted: t.jobs - len(t.waits), Evictions: t.evictions, TimedOut: t.timedOut, GPUHours: t.gpuHours}
	if n := len(t.waits); n > 0 {
		slices.Sort(t.waits)
		f.Wait = Waits{Mean: t.waited / float64(n), P95: t.waits[int(math.Ceil(0.95*float64(n)))-1], Max: t.waits[n-1]}
	}
	if t.rated > 0 {
		f.RingShare, f.MeanGBps = new(float64(t.rings)/float64(t.rated)), new(t.gbps/float64(t.rated))
	}
	return f
}

func tallyIn[K comparable](tallies map[K]*tally, key K) *tally {
	if tallies[key] == nil {
		tallies[key] = &tally{}
	}
	return tallies[key]
}

func (r *replay) result() *Result {
	var all, multi tally
	var end time.Time
	var movable Moves
	sizes, users, teams := map[float64]*tally{}, map[string]*tally{}, map[*quota.Team]*tally{}
	for i := range r.runs {
		job := &r.runs[i]
		all.add(job)
		movable.add(job)
		tallyIn(sizes, job.Size()).add(job)
		tallyIn(users, job.User).add(job)
		for t := job.team; t.Parent != nil; t = t.Parent {
			tallyIn(teams, t).add(job)
		}
		if job.GPUs > 1 {
			multi.add(job)
		}
		if job.ends.After(end) {
			end = job.ends
		}
	}
	result := &Result{Policy: r.Policy, Nodes: r.Nodes, GPUs: r.Nodes * len(r.Machine.GPUs), Figures: all.figures(), MultiGPU: multi.figures(), Fairness: 1, Movable: movable}
	if span := end.Sub(r.runs[0].Submitted); span > 0 {
		result.Utilization = all.gpuHours / span.Hours() / float64(result.GPUs)
	}
	for _, gpus := range slices.Sorted(maps.Keys(sizes)) {
		result.Sizes = append(result.Sizes, Size{gpus, sizes[gpus].figures()})
	}
	for t := range r.cluster.Ledger().Teams().All() {
		if t.Parent != nil {
			result.Teams = append(result.Teams, Team{t.Name, t.Parent.Name, t.Weight, t.Depth - 1, tallyIn(teams, t).figures(), r.contests.of(t)})
		}
	}
	var served, sum, squares float64
	for _, name := range slices.Sorted(maps.Keys(users)) {
		t := users[name]
		result.Users = append(result.Users, User{name, t.figures()})
		if t.ran > 0 {
			part := t.ran / (t.ran + t.waited)
			served, sum, squares = served+1, sum+part, squares+part*part
		}
	}
	if served > 0 {
		result.Fairness = min(1, sum*sum/(served*squares))
	}
	return result
}
