package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/lifecycle"
	"gangline.dev/gangline/pkg/gang/queue"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/test/gangtest"
)

// gpuGiB is the memory of each GPU that gangtest.NodeOf makes.
const gpuGiB = 32

var (
	users  = []string{"ann", "bob", "cy"}
	levels = []string{"rack"}
)

// world is what is true in one run, whatever the leader believes.
type world struct {
	clock
	dice    dice
	history *history

	forQueue     queue.Settings
	forLifecycle lifecycle.Settings
	quotas       []quota.Quota
	nodes        []*node
	// jobs has the workloads that exist or still have pods, the oldest first.
	jobs []*job
	// made counts the jobs and pods so far.
	made int

	faults faults
	// leader is nil between two leaders.
	leader *leader
	held   heldClocks
}

// node is a machine. One that is dead is tainted, and its kubelet neither starts nor ends pods.
type node struct {
	spec cluster.Node
	// disks is how many pods with a volume it can take.
	disks int
	dead  bool
	// diedAt is when it was last marked as unreachable.
	diedAt time.Time
}

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) between(least, most time.Duration) time.Duration {
	return least + time.Duration(d.Int64N(int64(most-least)))
}

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

func newWorld(t *testing.T, seed uint64) *world {
	d := dice{rand.New(rand.NewPCG(seed, 14))}
	w := &world{
		clock: clock{now: gangtest.Epoch}, dice: d, held: newHeldClocks(),
		forQueue:     queue.Settings{NVLinkWait: 10 * time.Minute, ReserveAfter: 5 * time.Minute, ReserveFor: time.Hour, MinRuntime: pick(d, 0, 0, 3*time.Minute)},
		forLifecycle: lifecycle.Settings{HoldFor: pick(d, 2*time.Minute, 5*time.Minute), ReleaseAfter: pick(d, 3*time.Minute, 5*time.Minute)},
	}
	w.history, w.faults = &history{t: t, clock: &w.clock, counts: map[string]int{}}, faults{w: w}
	for i := range 4 + d.IntN(2) {
		spec := gangtest.NodeOf(fmt.Sprint("n", i), pick(d, "dgx1-v100", "hgx-h100", "bridged-pairs"))
		spec.Domains = []string{fmt.Sprint("r", i/2)}
		w.nodes = append(w.nodes, &node{spec: spec, disks: pick(d, 1, 2, 4)})
	}
	for _, user := range users[:d.IntN(len(users)+1)] {
		w.quotas = append(w.quotas, quota.Quota{
			Name: user, Users: []string{user}, PerUser: gangtest.GPULimit(12 + d.Int64N(20)), Guaranteed: gangtest.Guarantee(d.Int64N(12)),
		})
	}
	w.quotas = append(w.quotas, quota.Quota{Name: "team", Users: []string{"bob", "cy", teammate}, Total: gangtest.GPULimit(16 + d.Int64N(24))})
	for _, n := range w.nodes {
		w.history.note("", "node", n.spec.Name, n.spec.Model, "disks", n.disks)
	}
	w.leader = newLeader(w, nil)
	return w
}

// node returns nil for one that has been removed.
func (w *world) node(name string) *node {
	for _, n := range w.nodes {
		if n.spec.Name == name {
			return n
		}
	}
	return nil
}

func (w *world) job(key string) *job {
	return w.jobs[slices.IndexFunc(w.jobs, func(j *job) bool { return j.key == key })]
}

// podsOn returns the pods that are bound to a node.
func (w *world) podsOn(n *node) (pods []*pod) {
	for _, j := range w.jobs {
		for _, p := range j.pods {
			if p.node == n {
				pods = append(pods, p)
			}
		}
	}
	return pods
}

// emptyCluster returns one with the nodes and quotas as they are now.
func (w *world) emptyCluster() *cluster.Cluster {
	c := cluster.New(levels)
	c.Ledger().SetQuotas(w.quotas)
	for _, n := range w.nodes {
		c.SetNode(n.spec)
	}
	return c
}

// watch passes news on to the leader, if there is one.
func (w *world) watch(news func(*leader)) {
	if w.leader != nil {
		news(w.leader)
	}
}

// run lets time pass. After each event the leader does all that it can, and every rule is checked.
func (w *world) run(d time.Duration) {
	end, turnsNow := w.now.Add(d), 0
	for w.now.Before(end) {
		next := gang.Earlier(end, w.next())
		if w.leader != nil {
			next = gang.Earlier(next, w.leader.queue.Due())
		}
		if next.After(w.now) {
			turnsNow = 0
		}
		turnsNow++
		if turnsNow > 100 {
			w.history.fail("", "the leader never sleeps")
		}
		w.advance(next)
		if w.leader != nil {
			w.leader.work()
			checkState(w)
			w.held.check(w)
		}
	}
}

// history is what has happened in a run.
type history struct {
	t     *testing.T
	clock *clock
	notes []note
	// counts says how often each kind of thing has happened.
	counts map[string]int
}

type note struct {
	at         time.Time
	gang, kind string
	details    []any
}

func (n note) String() string {
	return fmt.Sprintf("%14s %-5s %s %v", n.at.Sub(gangtest.Epoch).Truncate(time.Millisecond), n.gang, n.kind, n.details)
}

// note records that something happened to a gang, or with "" to the cluster.
func (h *history) note(key, kind string, details ...any) {
	h.counts[kind]++
	h.notes = append(h.notes, note{h.clock.now, key, kind, details})
}

func (h *history) fail(key, format string, args ...any) {
	h.t.Helper()
	var story strings.Builder
	for _, n := range h.notes {
		if n.gang == key || n.gang == "" || testing.Verbose() {
			fmt.Fprintln(&story, n)
		}
	}
	h.t.Fatalf("BROKEN at %s: %s %s\n%s", h.clock.now.Sub(gangtest.Epoch), key, fmt.Sprintf(format, args...), &story)
}
