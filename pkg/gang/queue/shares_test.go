package queue_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/fair"
	"gangline.dev/gangline/pkg/quota"
	. "gangline.dev/gangline/test/gangtest"
)

const day = 24 * time.Hour

// demand is people who always have some jobs in line, on a world whose clock goes from event to event.
type demand struct {
	*World
	random *rand.Rand
	// sizes are the GPUs of jobs, all equally likely. Stated is true if jobs say how long they run.
	sizes   []int
	stated  bool
	jobs    map[string]*demanded
	running []*demanded
	// hours has the GPU-hours of each team.
	hours map[string]float64
}

type demanded struct {
	gang   *gang.Gang
	gpus   int
	length time.Duration
	ends   time.Time
}

func newDemand(t *testing.T, seed uint64, nodes int, halfLife time.Duration, quotas ...quota.Quota) *demand {
	d := &demand{
		World: NewWorld(t), random: rand.New(rand.NewPCG(seed, 0)), sizes: []int{1, 2, 4, 8, 16, 32, 64},
		jobs: map[string]*demanded{}, hours: map[string]float64{},
	}
	d.Settings.ReserveFor, d.Settings.HalfLife, d.Settings.Simulated = 12*time.Hour, halfLife, true
	d.NewQueue()
	d.AddNodes(nodes, "hgx-h100")
	d.Cluster.Ledger().SetQuotas(quotas)
	return d
}

// teamOf returns a team whose people are named after it.
func teamOf(name, parent string, weight float64, people int) quota.Quota {
	q := quota.Quota{Name: name, Parent: parent, Weight: weight}
	for i := range people {
		q.Users = append(q.Users, fmt.Sprint(name, "-", i))
	}
	return q
}

// wants gives each user so many jobs in line from now on. They run from ten minutes to a day.
func (d *demand) wants(jobs int, users ...string) {
	for range jobs {
		for _, user := range users {
			j := &demanded{gpus: d.sizes[d.random.IntN(len(d.sizes))], length: time.Duration(float64(10*time.Minute) * math.Pow(144, d.random.Float64()))}
			j.gang = d.Gang(fmt.Sprint("job", d.Made), (j.gpus+7)/8, min(j.gpus, 8), By(user))
			if d.stated {
				j.gang.Runtime = j.length
			}
			d.jobs[j.gang.Key] = j
			d.Queue.Set(j.gang)
		}
	}
}

func (d *demand) runFor(length time.Duration) {
	for end := d.Now.Add(length); d.Now.Before(end); {
		for len(d.running) > 0 && !d.running[0].ends.After(d.Now) {
			d.Finish(d.running[0].gang.Key)
			d.running = d.running[1:]
		}
		for plan := d.Next().Plan; plan != nil; plan = d.Next().Plan {
			j := d.jobs[plan.Gang.Key]
			delete(d.jobs, plan.Gang.Key)
			j.ends = d.Now.Add(j.length)
			at, _ := slices.BinarySearchFunc(d.running, j, func(a, b *demanded) int { return a.ends.Compare(b.ends) })
			d.running = slices.Insert(d.running, at, j)
			d.wants(1, j.gang.Owner().Name)
		}
		next := gang.Earlier(end, d.Queue.Due())
		if len(d.running) > 0 {
			next = gang.Earlier(next, d.running[0].ends)
		}
		for _, j := range d.running {
			for t := d.Cluster.Ledger().TeamOf(j.gang.Owner()); t != nil; t = t.Parent {
				d.hours[t.Name] += float64(j.gpus) * next.Sub(d.Now).Hours()
			}
		}
		d.Now = next
	}
}

// wantHours fails unless teams have had GPU-hours in proportion to some parts, each within 5%.
func (d *demand) wantHours(t *testing.T, parts map[string]float64) {
	t.Helper()
	var all float64
	for _, part := range parts {
		all += part
	}
	for name, part := range parts {
		got := d.hours[name] / d.hours[""] / (part / all)
		t.Logf("%s: %.3f of its share", name, got)
		if math.Abs(got-1) > 0.05 {
			t.Errorf("%s had %.0f of %.0f GPU-hours, which is %.3f times its share", name, d.hours[name], d.hours[""], got)
		}
	}
}

func TestTeamsGetGPUHoursByWeightWhateverTheirSize(t *testing.T) {
	for name, c := range map[string]struct {
		inLine int
		stated bool
	}{"20 jobs in line each": {20, false}, "3 in line each, with stated run times": {3, true}} {
		t.Run(name, func(t *testing.T) {
			teams := []quota.Quota{teamOf("a", "", 3, 1), teamOf("b", "", 2, 5), teamOf("c", "", 1, 20)}
			d := newDemand(t, 0, 64, fair.DefaultHalfLife, teams...)
			d.stated = c.stated
			for _, team := range teams {
				d.wants(c.inLine, team.Users...)
			}
			d.runFor(30 * day)
			d.wantHours(t, map[string]float64{"a": 3, "b": 2, "c": 1})
			if busy := d.hours[""] / (30 * 24 * 512); busy < 0.9 {
				t.Errorf("only %.3f of the cluster was used", busy)
			}
		})
	}
}

func TestIdleSharesGoToTheNearestRelativesFirst(t *testing.T) {
	teams := []quota.Quota{teamOf("lab", "", 1, 0), teamOf("vision", "lab", 1, 1), teamOf("away", "lab", 9, 1), teamOf("speech", "lab", 2, 1), teamOf("shop", "", 1, 6)}
	d := newDemand(t, 0, 6, fair.DefaultHalfLife, teams...)
	d.sizes = []int{1, 2, 4}
	d.wants(6, slices.Concat(teams[1].Users, teams[3].Users, teams[4].Users)...)
	d.runFor(7 * day)
	d.wantHours(t, map[string]float64{"vision": 1, "speech": 2, "shop": 3})
}

func TestThoseInNoTeamTogetherCountAsOne(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "hgx-h100")
	w.Cluster.Ledger().SetQuotas([]quota.Quota{teamOf("a", "", 3, 1)})
	for i := range 8 {
		w.Submit(fmt.Sprint("x", i), 1, 1, By(fmt.Sprint("stranger", i)))
		w.Submit(fmt.Sprint("a", i), 1, 1, By("a-0"))
	}
	w.Run()
	if got := w.Cluster.Ledger().Teams().Teams[0].Held(); got != 6*Milli {
		t.Errorf("the team of weight 3 holds %d of 8 GPUs beside eight strangers", got/Milli)
	}
}

func TestWhoeverHadTheClusterLastWeekYields(t *testing.T) {
	teams := []quota.Quota{teamOf("busy", "", 1, 1), teamOf("idle", "", 1, 1)}
	for name, c := range map[string]struct {
		quotas   []quota.Quota
		halfLife time.Duration
		pause    time.Duration
		want     string
	}{
		"teams":              {teams, fair.DefaultHalfLife, 0, "rested"},
		"people":             {nil, fair.DefaultHalfLife, 0, "rested"},
		"without memory":     {teams, 0, 0, "older"},
		"after half a year":  {teams, fair.DefaultHalfLife, 182 * day, "older"},
		"a half-life of 1 h": {teams, time.Hour, day, "older"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newDemand(t, 0, 1, c.halfLife, c.quotas...).World
			w.Submit("week", 1, 8, By("busy-0"))
			w.Expect("week")
			w.Pass(7 * day)
			w.Finish("week")
			w.Expect("")
			w.Pass(c.pause)
			w.Submit("older", 1, 8, By("busy-0"))
			w.Submit("rested", 1, 8, By("idle-0"))
			w.Expect(c.want)
		})
	}
}

func TestTheLineShowsTheOrderInWhichTeamsWillStart(t *testing.T) {
	for seed := range uint64(50) {
		r, w := rand.New(rand.NewPCG(seed, 1)), NewWorld(t)
		w.AddNodes(40, "hgx-h100")
		teams, users := randomTeams(r)
		for i := range teams {
			// Teams that tie may go in either order.
			teams[i].Weight, teams[i].TotalGuaranteed = 1+r.Float64(), nil
		}
		w.Cluster.Ledger().SetQuotas(teams)
		for _, user := range users {
			w.Submit("first of "+user, 1, 1, By(user))
		}
		w.Run()
		for i := range 30 {
			w.Submit(fmt.Sprint(i), 1, 1+r.IntN(4), By(users[r.IntN(len(users))]))
		}
		var line []string
		for _, g := range w.Queue.Line() {
			line = append(line, g.Key)
		}
		if got, want := w.Run(), strings.Join(line, " "); got != want {
			t.Fatalf("seed %d: they started as\n%s\nand the line was\n%s", seed, got, want)
		}
	}
}

// overShare returns a world in which the team "heavy" holds one node, and is far behind the team that holds the other two.
func overShare(t *testing.T) *World {
	w := newDemand(t, 0, 3, 0, teamOf("heavy", "", 1, 1), teamOf("light", "", 100, 1)).World
	w.Settings.ReserveFor = 0
	w.NewQueue()
	w.Fill("n0", 8, By("heavy-0"))
	w.Fill("n1", 4, By("light-0"))
	w.Fill("n2", 4, By("light-0"))
	return w
}

func TestTeamBehindReservesOnlyWhatTeamsAheadCannotUse(t *testing.T) {
	w := overShare(t)
	for i := range 3 {
		w.Submit(fmt.Sprint("light", i), 1, 8, By("light-0"), On("n1"))
	}
	w.Submit("there", 1, 8, By("heavy-0"), On("n1"))
	w.Submit("anywhere", 1, 8, By("heavy-0"), On("n1", "n2"))
	w.Run()
	w.Pass(time.Hour)
	w.Run()
	if h := w.Reasons["anywhere"].Hold; h == nil || !slices.Equal(h.Nodes, []string{"n2"}) {
		t.Errorf("the gang that may also use n2 reserves %+v", h)
	}
}

func TestGangThatWouldNotReserveKeepsNoOtherTeamFromReserving(t *testing.T) {
	for name, submit := range map[string]func(*World){
		"it can never fit":  func(w *World) { w.Submit("ahead", 9, 8, By("light-0")) },
		"it never reserves": func(w *World) { w.Submit("ahead", 1, 8, By("light-0"), func(g *gang.Gang) { g.NeverReserves = true }) },
		"no waiting helps it": func(w *World) {
			w.Taken["n1"] = NodeCPUs
			w.Submit("ahead", 1, 8, By("light-0"), CPUs(1), On("n1"))
		},
		"a booking bars it": func(w *World) {
			book(w, "repair", "n0", 0, 2*day, 3*day)
			w.Submit("ahead", 3, 8, By("light-0"), Runtime(5*day))
		},
	} {
		w := overShare(t)
		submit(w)
		w.Submit("first", 1, 8, By("heavy-0"), On("n2"))
		w.Submit("second", 1, 8, By("heavy-0"), On("n1"))
		w.Run()
		w.Pass(time.Hour)
		w.Run()
		if first, second := w.Reasons["first"].Hold, w.Reasons["second"].Hold; first == nil || second == nil {
			t.Errorf("%s: the reservations are %+v and %+v", name, first, second)
		}
	}
}

func TestTeamThatIsOverItsShareForGoodStillStartsItsOldestGang(t *testing.T) {
	d := newDemand(t, 0, 4, fair.DefaultHalfLife, teamOf("heavy", "", 1, 1), teamOf("light", "", 100, 3))
	d.sizes = []int{1, 2}
	d.Fill("n0", 8, By("heavy-0"))
	d.wants(30, "light-0", "light-1", "light-2")
	d.runFor(day)
	d.sizes = []int{16}
	d.wants(1, "heavy-0")
	d.sizes = []int{1, 2}
	d.runFor(6 * day)
	if d.hours["heavy"] > 0 {
		t.Fatalf("the team ran %.0f GPU-hours ahead of its turn", d.hours["heavy"])
	}
	d.runFor(3 * day)
	if d.hours["heavy"] == 0 {
		t.Error("its gang has not started after nine days")
	}
}
