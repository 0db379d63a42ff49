package usage

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/cli/hours"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang/fair"
	"gangline.dev/gangline/pkg/quota"
)

const robot = "system:serviceaccount:ml:robot"

// site is a fleet with namespaces, nodes, teams and agents. It adds up what the pods hold by itself.
type site struct {
	*fleet
	// team has the users of the team lab/vision. The others are in none.
	team []string
	// percent has how busy each pod is, if its agent tells.
	percent map[types.UID]int32
	months  map[siteKey]v1alpha1.UsageAmounts
	days    map[siteKey]int64
}

// siteKey has a family of accounts as its user, since their time goes to whichever is charged when it is written.
type siteKey struct{ period, user, team, namespace, model string }

// Each node of a site is named after its model.
var siteNodes, siteNamespaces = []string{"A100", "H100"}, []string{"ml", "web"}

func newSite(t *testing.T, now time.Time, replicas ...string) *site {
	s := &site{fleet: newFleet(t, now), percent: map[types.UID]int32{}, months: map[siteKey]v1alpha1.UsageAmounts{}, days: map[siteKey]int64{}}
	s.load = func(b *Books) {
		for _, name := range siteNamespaces {
			b.setNamespace(nil, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID("uid-" + name)}})
		}
		for _, node := range siteNodes {
			b.setTopology(nil, &v1alpha1.GPUTopology{ObjectMeta: metav1.ObjectMeta{Name: node}, Status: v1alpha1.GPUTopologyStatus{Model: node}})
			b.historian.setReport(nil, s.reportOf(node))
		}
		b.setQuota(nil, &v1alpha1.UserQuota{ObjectMeta: metav1.ObjectMeta{Name: "lab"}})
	}
	s.setTeam(userA)
	s.start(replicas...)
	s.pass(10)
	return s
}

func (s *site) setTeam(users ...string) {
	s.team = users
	s.setQuota(&v1alpha1.UserQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "vision", Generation: s.now.Unix()}, Spec: v1alpha1.UserQuotaSpec{Parent: "lab", Users: users},
	})
}

func (s *site) reportOf(node string) *v1alpha1.GPUUsage {
	u := &v1alpha1.GPUUsage{ObjectMeta: metav1.ObjectMeta{Name: node}, Status: v1alpha1.GPUUsageStatus{MeasuredAt: metav1.NewTime(s.now)}}
	for _, p := range s.pods {
		for gpu := int64(0); p.node == node && gpu*1000 < p.requests[quota.GPU]; gpu++ {
			c := v1alpha1.ContainerGPUUsage{PodUID: p.UID, GPU: int32(gpu)}
			if percent, known := s.percent[p.UID]; known {
				c.UtilizationPercent = &percent
			}
			u.Status.Containers = append(u.Status.Containers, c)
		}
	}
	return u
}

func (s *site) measure() {
	for _, r := range s.replicas {
		for _, node := range siteNodes {
			r.books.historian.setReport(nil, s.reportOf(node))
		}
	}
}

func (s *site) run(owner, namespace, node string, gpus int64) {
	s.made++
	p := &pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, UID: types.UID(fmt.Sprint(s.made))},
		counts:     true, owner: quota.User{Name: owner}, requests: quota.Resources{quota.GPU: gpus}, node: node, start: s.now,
	}
	s.pods = append(s.pods, p)
	s.sendPod(nil, p)
}

func (s *site) keyOf(p *pod) siteKey {
	key := siteKey{s.now.Format("2006-01"), family(p.owner.Name), hours.NoTeam, p.Namespace, p.node}
	if slices.Contains(s.team, p.owner.Name) {
		key.team = "lab/vision"
	}
	return key
}

// stop marks a pod and deletes it with a grace period.
func (s *site) stop(i int, fault bool, grace time.Duration) {
	p := s.pods[i]
	sum, lost := s.months[s.keyOf(p)], p.requests[quota.GPU]*int64(s.now.Sub(p.start)/time.Second)
	if fault {
		sum.Faulted += lost
	} else {
		sum.Preempted += lost
	}
	s.months[s.keyOf(p)] = sum
	s.edit(i, func(p *pod) { p.stop, p.countsUntil = accounting.Stop{At: s.now, Fault: fault}, s.now.Add(grace) })
}

// count adds the next seconds to the true sums. They must lie in one day.
func (s *site) count(seconds int64) {
	for _, p := range s.pods {
		if p.ended {
			continue
		}
		held, key := p.requests[quota.GPU]*seconds, s.keyOf(p)
		if !p.countsUntil.IsZero() {
			held = p.requests[quota.GPU] * max(0, min(seconds, p.countsUntil.Unix()-s.now.Unix()))
		}
		sum := s.months[key]
		sum.Held += held
		if percent, known := s.percent[p.UID]; known {
			sum.Measured, sum.Busy = sum.Measured+held, sum.Busy+held*int64(percent)/100
		}
		s.months[key] = sum
		s.days[siteKey{period: s.now.Format(time.DateOnly), user: key.user}] += held
	}
}

func (s *site) pass(seconds int) {
	for range seconds {
		s.count(1)
		s.wait(1)
	}
}

// sleep lets days pass while no replica runs.
func (s *site) sleep(days int) {
	for range days {
		left := 86400 - s.now.Unix()%86400
		s.count(left)
		s.now = s.now.Add(time.Duration(left) * time.Second)
	}
}

// check compares each month's report, and each day, with the true sums. Unless all was watched, less may be measured.
func (s *site) check(watched bool) {
	s.t.Helper()
	usages, by := slices.Collect(maps.Values(s.api.usages)), []hours.Dimension{hours.ByTeam, hours.ByUser, hours.ByNamespace, hours.ByModel}
	got, entries := map[siteKey]v1alpha1.UsageAmounts{}, hours.ByMonth(usages, s.now)
	exact := func(h float64) int64 { return int64(h*3600e3 + 0.5) }
	for month := accounting.FirstMonth(s.now); month.Before(s.now); month = month.AddDate(0, 1, 0) {
		report := hours.NewReport(entries, month, by, func(uid types.UID) string { return string(uid[len("uid-"):]) })
		for _, row := range report.Rows {
			key := siteKey{report.Month, family(row.User), row.TeamPath, row.Namespace, row.Model}
			more := v1alpha1.UsageAmounts{Held: exact(row.Held), Preempted: exact(row.LostToPreemption), Faulted: exact(row.LostToFaults)}
			if row.Busy != nil {
				more.Measured, more.Busy = exact(*row.Busy+*row.Idle), exact(*row.Busy)
			}
			accounting.AddAmounts(&more, got[key])
			got[key] = more
		}
	}
	for _, key := range slices.Concat(slices.Collect(maps.Keys(got)), slices.Collect(maps.Keys(s.months))) {
		is, want := got[key], s.months[key]
		if !watched {
			want.Measured, want.Busy = min(want.Measured, is.Measured), min(want.Busy, is.Busy)
		}
		if is != want {
			s.t.Fatalf("the report has %+v for %v, want %+v", is, key, want)
		}
	}
	days := map[siteKey]int64{}
	for _, e := range hours.ByDay(usages, s.now) {
		days[siteKey{period: e.Start.Format(time.DateOnly), user: family(e.User)}] += e.Amounts.Held
	}
	maps.DeleteFunc(s.days, func(key siteKey, held int64) bool {
		return held == 0 || key.period < s.now.AddDate(0, 0, -63).Format(time.DateOnly)
	})
	if !maps.Equal(days, s.days) {
		s.t.Fatalf("the days have %v, want %v", days, s.days)
	}
}

// trouble is what a random story has besides pods and failed writes.
type trouble int

const (
	// No replica restarts, so that everything that the agents tell is measured.
	deletions trouble = iota
	// One replica always stays that has run for a while.
	deletionsAndRestarts
	// All replicas are down for weeks. Pods stay when they have ended.
	outages
)

func TestMonthsReportEqualsTheSumFromThePods(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng, kind := rand.New(rand.NewPCG(seed, 0)), trouble(seed%3)
			turn := time.Date(2026, time.Month(10+rng.IntN(4)), 1, 0, 0, 0, 0, time.UTC)
			s := newSite(t, turn.Add(-time.Duration(20+rng.IntN(200))*time.Second), leader, standby)
			for range 200 {
				s.pass(rng.IntN(2) * rng.IntN(8))
				s.changeAPod(rng, kind)
				s.makeTrouble(rng, kind)
			}
			s.api.fails = nil
			for i, p := range s.pods {
				if !p.ended {
					s.end(i)
				}
			}
			s.pass(10)
			if !s.now.After(turn) {
				t.Fatalf("the story ends at %s, before the turn of the month", s.now)
			}
			s.check(kind == deletions)
		})
	}
}

func (s *site) changeAPod(rng *rand.Rand, kind trouble) {
	owners, i := []string{userA, "user-b", robot, "namespace:ml"}, rng.IntN(len(s.pods)+1)
	switch n := rng.IntN(7); {
	case n == 0 || i == len(s.pods):
		s.run(owners[rng.IntN(len(owners))], siteNamespaces[rng.IntN(2)], siteNodes[rng.IntN(2)], []int64{500, 1000, 4000}[rng.IntN(3)])
	case n == 1 && kind != outages:
		s.deletePod(i)
	case s.pods[i].ended:
	case n == 2:
		s.end(i)
	case !s.pods[i].countsUntil.IsZero():
	case n == 3:
		// An agent reports no pod that has overstayed.
		delete(s.percent, s.pods[i].UID)
		s.stop(i, rng.IntN(2) == 0, time.Duration(rng.IntN(30))*time.Second)
	case n == 4:
		delete(s.percent, s.pods[i].UID)
	default:
		s.percent[s.pods[i].UID] = rng.Int32N(101)
	}
	s.measure()
}

func (s *site) makeTrouble(rng *rand.Rand, kind trouble) {
	switch n := rng.IntN(30); {
	case n <= 1:
		s.api.fails = func(*v1alpha1.UserUsage) bool { return rng.IntN(2) == 0 }
	case n == 2:
		s.api.fails = nil
	case n == 3 && kind == outages:
		s.kill(leader, standby)
		s.changeAPod(rng, kind)
		s.sleep(rng.IntN(20))
		s.changeAPod(rng, kind)
		s.start(leader, standby)
	case kind == outages:
	case n == 4 && s.api.fails == nil:
		s.deleteUsages(slices.Sorted(maps.Keys(s.api.usages))...)
	case n == 5:
		// The second of a change belongs to one team.
		s.pass(1)
		s.setTeam([][]string{{userA}, {"user-b", robot}, {userA, robot}, nil}[rng.IntN(4)]...)
	case n <= 7 && kind == deletionsAndRestarts:
		s.api.fails = nil
		name := []string{leader, standby}[rng.IntN(2)]
		s.kill(name)
		s.changeAPod(rng, kind)
		s.pass(rng.IntN(40))
		s.start(name)
		s.pass(10)
	}
}

func TestFailedWriteOfAServiceAccountLosesNothing(t *testing.T) {
	for _, failing := range []string{robot, "namespace:ml"} {
		s := newSite(t, noon, leader)
		s.setTeam(robot)
		s.run(robot, "ml", "H100", 1000)
		s.run("namespace:ml", "ml", "H100", 2000)
		s.pass(5)
		s.api.fails = func(u *v1alpha1.UserUsage) bool { return u.Spec.User == failing }
		s.pass(100)
		s.api.fails = nil
		s.end(0)
		s.end(1)
		s.pass(5)
		s.check(true)
	}
}

func TestTimeThatIsWrittenAfterItsNodeAndNamespaceHaveGoneKeepsThem(t *testing.T) {
	s := newSite(t, noon, leader)
	s.run(userA, "ml", "H100", 8000)
	s.pass(20)
	b := s.replicas[leader].books
	b.setTopology(&v1alpha1.GPUTopology{ObjectMeta: metav1.ObjectMeta{Name: "H100"}}, nil)
	s.pass(20)
	s.stop(0, true, time.Minute)
	s.deletePod(0)
	b.setNamespace(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "ml"}}, nil)
	s.pass(2)
	s.check(true)

	for range 3 {
		s.now = s.now.Add(sweepEvery)
		s.pass(1)
	}
	if h := b.historian; len(h.uids.values) != 1 || len(h.models.values) != 1 || len(h.losses) != 0 {
		t.Errorf("hours later it still has %v, %v and %v", h.uids.values, h.models.values, h.losses)
	}
}

func TestUseIsNotMeasuredOnceItsAgentHasFallenSilent(t *testing.T) {
	s := newSite(t, noon, leader)
	s.run(userA, "ml", "H100", 2000)
	s.percent[s.pods[0].UID] = 50
	s.measure()
	s.pass(1000)
	s.end(0)
	s.pass(1)
	got := s.api.usages[userA].Status.History.Months[0].Lines[0].UsageAmounts
	if seconds := got.Measured / 2000; got.Held != 2000_000 || seconds < 600 || seconds > 603 || got.Busy != got.Measured/2 {
		t.Errorf("it has %+v, want 600 of 1000 seconds measured, and half of those busy", got)
	}
}

func TestOnlyTheGPUsThatAReportTellsOfAreMeasured(t *testing.T) {
	on := func(gpu int32, percent *int32) v1alpha1.ContainerGPUUsage {
		return v1alpha1.ContainerGPUUsage{PodUID: "a", GPU: gpu, UtilizationPercent: percent}
	}
	u := &v1alpha1.GPUUsage{Status: v1alpha1.GPUUsageStatus{MeasuredAt: metav1.NewTime(noon), Containers: []v1alpha1.ContainerGPUUsage{
		on(0, new(int32(70))), on(0, new(int32(70))), on(1, new(int32(0))), on(2, nil), on(2, new(int32(90))),
	}}}
	all := newMeters()
	all.reports["node"] = reportOf(u, noon)
	got := all.rateOf(&pod{ObjectMeta: metav1.ObjectMeta{UID: "a"}, node: "node", requests: quota.Resources{quota.GPU: 4000}})
	if want := (rate{measured: 2000, busy: 1000}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestLossesOfMorePodsThanAreListedCountOnce(t *testing.T) {
	s := newSite(t, noon, leader)
	for range maxListedStops + 500 {
		s.run(userA, "ml", "H100", 1000)
	}
	for i := range s.pods {
		if i%1000 == 0 {
			s.pass(1)
		}
		s.stop(i, false, time.Second)
	}
	s.pass(2)
	s.start(leader)
	s.pass(10)
	s.check(true)
	if h := s.api.usages[userA].Status.History; len(h.Stops) != 4 || h.StopsOmittedUntil.IsZero() {
		t.Errorf("%d seconds of stops are listed, and those until %s omitted", len(h.Stops), h.StopsOmittedUntil)
	}
}

func TestNewLeaderRecallsAUserWhoHasBeenAwayForWeeks(t *testing.T) {
	s := newSite(t, noon, leader)
	s.run(userA, "ml", "H100", 2000)
	s.pass(50)
	s.deletePod(0)
	s.pass(1)
	s.now = s.now.AddDate(0, 0, 8*7)
	s.pass(1)
	s.start(leader)
	past := accounting.PastUse(s.replicas[leader].books.Usages(s.now)[accounting.UsageName(userA)])
	if day := noon.Truncate(24 * time.Hour); !slices.Equal(past, []fair.Use{{From: day, To: day.AddDate(0, 0, 1), GPUSeconds: 100}}) {
		t.Errorf("it recalls %+v, want 100 GPU-seconds on %s", past, day)
	}
}
