// Package simulate replays a trace of jobs through the scheduler's own queue and planner, on a clock
// of its own. It knows nothing of Kubernetes.
package simulate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strconv"
	"time"

	"gangline.dev/gangline/internal/cli/simulate/trace"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/place"
	"gangline.dev/gangline/pkg/gang/queue"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
)

// MaxNodes is the largest cluster that can be simulated.
const MaxNodes = 20_000

const (
	// shareUnits is a GPU's size to the planner. A trace gives a share in thousandths, not in GiB.
	shareUnits = 1000
	// maxShares is the default of the agent's --max-shares.
	maxShares = 8
)

// Policy is a way to choose nodes and GPUs. The queue, its reservations and the quotas are the same for all.
type Policy string

// The policies.
const (
	Gangline Policy = "gangline"
	Binpack  Policy = "binpack"
	Spread   Policy = "spread"
)

// Policies lists them.
var Policies = []Policy{Gangline, Binpack, Spread}

// Config is the cluster that a trace is replayed on.
type Config struct {
	Machine *topology.Machine
	// Nodes is from 1 to MaxNodes.
	Nodes  int
	Policy Policy
	// NVLink is what every job asks for. The baselines cannot heed it.
	NVLink   gang.Policy
	Settings queue.Settings
	Quotas   []quota.Quota
	// Movable counts only under Gangline's own policy.
	Movable Movable
	// Done, if set, is called for each job that has ended or can never start.
	Done func()
}

// run is what becomes of one job.
type run struct {
	*trace.Job
	gang *gang.Gang
	team *quota.Team
	// length is its duration, or its owner's maxRuntime if that ends it sooner.
	length time.Duration
	// waited adds up its times in line, of which the last began at queued.
	queued time.Time
	waited time.Duration
	// left is how long it has yet to run when it is not running, and ends when it will end if it is.
	left time.Duration
	ends time.Time
	// places is nil unless it is running.
	places []gang.Assignment
	// ring and gbps rate its last place, if that was on one node.
	ring, finished bool
	gbps           float64
	evictions      int
	moves          moves
}

type replay struct {
	Config
	wiring  *topology.Wiring
	cluster *cluster.Cluster
	queue   *queue.Queue
	filters gang.Filters
	// baseline is nil for Gangline's own placement.
	baseline *baseline
	contests *contests

	// empty is the same cluster with nothing on it, and possible has what was found to fit there.
	empty    *cluster.Cluster
	possible map[ask]bool

	now  time.Time
	runs []run
	// running is in the order in which the jobs end.
	running []*run
	// done counts the jobs that have ended or can never start.
	done int
}

type ask struct {
	user, group       string
	gpus, share, pods int
}

// Run replays jobs, of which there is at least one, in the order of their submission.
func Run(ctx context.Context, jobs []trace.Job, c Config) (*Result, error) {
	r := newReplay(jobs, c)
	for next := 0; r.done < len(jobs); {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if !r.advance(next) {
			return nil, errors.New("the replay is stuck: jobs wait although nothing is running")
		}
		for len(r.running) > 0 && !r.running[0].ends.After(r.now) {
			r.finish(r.running[0])
		}
		for ; next < len(jobs) && !jobs[next].Submitted.After(r.now); next++ {
			r.submit(next)
		}
		r.decide()
	}
	return r.result(), nil
}

func newReplay(jobs []trace.Job, c Config) *replay {
	r := &replay{Config: c, wiring: topology.NewWiring(c.Machine), filters: gang.NoFilters{}, possible: map[ask]bool{}, runs: make([]run, len(jobs))}
	r.cluster, r.empty, r.contests = r.newCluster(), r.newCluster(), newContests()
	for i := range jobs {
		ledger, owner, length := r.cluster.Ledger(), jobs[i].Owner(), jobs[i].Duration
		if limits := ledger.TimeLimits(owner); limits.Ends(length) {
			length = limits.MaxRuntime.Length
		}
		r.runs[i] = run{Job: &jobs[i], team: ledger.TeamOf(owner), length: length, left: length}
	}
	if c.Policy == Gangline {
		c.Movable.choose(r.runs)
	}
	r.Settings.Simulated = true
	r.queue = queue.New(r.cluster, r.Settings)
	if c.Policy != Gangline {
		links := &linkCounts{machine: c.Machine, known: map[[2]topology.Set]topology.Set{}}
		r.baseline = &baseline{cluster: r.cluster, spread: c.Policy == Spread, links: links, taken: map[string]topology.Set{}}
		r.filters, r.NVLink = r.baseline, gang.Any
	}
	return r
}

func (r *replay) newCluster() *cluster.Cluster {
	c := cluster.New(nil)
	c.Ledger().SetQuotas(r.Quotas)
	uuids := make([]string, len(r.Machine.GPUs))
	for i := range uuids {
		uuids[i] = strconv.Itoa(i)
	}
	for i := range r.Nodes {
		node := cluster.Node{Name: fmt.Sprintf("node-%05d", i), Allocatable: len(uuids), Model: r.Machine.GPUs[0].Model}
		if r.Policy == Gangline {
			node.Wiring, node.UUIDs = r.wiring, uuids
			node.MemoryGiB, node.MaxShares = slices.Repeat([]int{shareUnits}, len(uuids)), maxShares
		}
		c.SetNode(node)
	}
	return c
}

// advance sets the clock to the next thing that happens, and reports whether anything does.
func (r *replay) advance(nextJob int) bool {
	at := r.queue.Due()
	if nextJob < len(r.runs) {
		at = gang.Earlier(at, r.runs[nextJob].Submitted)
	}
	if len(r.running) > 0 {
		at = gang.Earlier(at, r.running[0].ends)
	}
	if at.After(r.now) {
		r.contests.pass(r.cluster.Ledger().Teams(), at.Sub(r.now))
		r.now = at
	}
	return !at.IsZero()
}

// submit puts a job in line, unless it would not start even on an empty cluster.
func (r *replay) submit(i int) {
	job := &r.runs[i]
	key := ask{job.User, job.Group, job.GPUs, job.Share, job.Pods}
	possible, known := r.possible[key]
	gpus := r.Nodes * len(r.Machine.GPUs)
	if job.GPUs <= gpus && job.Pods <= gpus*maxShares && (possible || !known) {
		job.gang = r.newGang(strconv.Itoa(i), job.Job)
		job.gang.Movable = job.moves.allowed
		if !known {
			plan, _ := place.Preview(r.empty, job.gang, gang.NoFilters{}, false)
			possible = plan != nil
			r.possible[key] = possible
		}
	}
	if possible {
		r.enqueue(job)
	} else {
		r.countDone()
	}
}

// newGang deals a job's GPUs out evenly to its pods. A pod that is larger than a node becomes a pod
// for each whole node, and one for the rest.
func (r *replay) newGang(key string, job *trace.Job) *gang.Gang {
	var members []*gang.Member
	add := func(gpus, share int) {
		members = append(members, &gang.Member{
			ID: key + "/" + strconv.Itoa(len(members)), Gang: key, Devices: gang.DevicesFor(gpus, share),
			Owner: job.Owner(), Charge: quota.Resources{quota.GPU: int64(gpus) * 1000},
		})
	}
	for pod := range job.Pods {
		switch {
		case job.Share == 0:
			for left := (job.GPUs + job.Pods - 1 - pod) / job.Pods; left > 0; left -= len(r.Machine.GPUs) {
				add(min(left, len(r.Machine.GPUs)), 0)
			}
		case r.baseline != nil:
			// A device plugin hands out only whole GPUs.
			add(1, 0)
		default:
			add(0, job.Share)
		}
	}
	return &gang.Gang{
		Key: key, UID: key, Groups: []gang.Group{{Waiting: members, Need: len(members)}}, NVLink: r.NVLink, Since: job.Submitted,
		Runtime: r.cluster.Ledger().TimeLimits(job.Owner()).Runtime(0),
	}
}

func (r *replay) enqueue(job *run) {
	job.queued = r.now
	r.contests.count(job.team, 1)
	r.queue.Set(job.gang)
}

func (r *replay) runOf(key string) *run {
	i, _ := strconv.Atoi(key) // Keys are indexes.
	return &r.runs[i]
}

func (r *replay) decide() {
	for {
		switch d := r.queue.Next(r.now, r.filters); {
		case d.Plan != nil:
			r.start(r.runOf(d.Plan.Gang.Key), d.Plan.Assignments)
		case d.Preemption != nil:
			for _, victim := range d.Preemption.Victims {
				r.evict(r.runOf(victim.Gang), victim.Grounds)
			}
		case !d.Unfinished:
			return
		}
	}
}

func (r *replay) start(job *run, places []gang.Assignment) {
	if r.baseline != nil {
		for i, a := range places {
			places[i].GPUs = r.baseline.take(a.Node, a.Member.Devices.GPUs())
		}
	}
	if len(places) == 1 {
		quality := r.wiring.Rate(places[0].GPUs)
		job.ring, job.gbps = quality.Linkage == topology.Ring, quality.GBps
	}
	job.moves.allow(r.cluster, job.gang)
	r.contests.count(job.team, -1)
	job.waited += r.now.Sub(job.queued)
	job.places, job.ends = places, r.now.Add(job.left)
	at := sort.Search(len(r.running), func(i int) bool { return r.running[i].ends.After(job.ends) })
	r.running = slices.Insert(r.running, at, job)
}

func (r *replay) stop(job *run) {
	at := slices.Index(r.running, job)
	r.running = slices.Delete(r.running, at, at+1)
	for _, a := range job.places {
		r.cluster.Remove(a.Member.ID)
		if r.baseline != nil {
			r.baseline.release(a.Node, a.GPUs)
		}
	}
	job.places = nil
}

func (r *replay) finish(job *run) {
	r.stop(job)
	job.finished, job.gang = true, nil
	r.countDone()
}

func (r *replay) countDone() {
	r.done++
	if r.Done != nil {
		r.Done()
	}
}

// evict puts a job back in line with what is left of its work, as if it had just saved its state.
func (r *replay) evict(job *run, grounds gang.Grounds) {
	r.stop(job)
	job.left = job.ends.Sub(r.now)
	if grounds == gang.Moved || grounds == gang.Guest {
		job.left += r.Movable.Cost
		job.moves.note(grounds, r.now, r.Movable.Cost)
	} else {
		job.evictions++
	}
	r.enqueue(job)
}
