package queue_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/queue"
	"gangline.dev/gangline/pkg/quota"
	. "gangline.dev/gangline/test/gangtest"
)

func withFloor(q quota.Quota, gpus int64) quota.Quota {
	q.TotalGuaranteed = Guarantee(gpus)
	return q
}

func TestWhomATeamTakesItsFloorFrom(t *testing.T) {
	lab, vision, speech, shop := teamOf("lab", "", 1, 0), teamOf("vision", "lab", 1, 2), teamOf("speech", "lab", 1, 1), teamOf("shop", "", 1, 1)
	ownFloor := quota.Quota{Name: "own", Users: []string{"shop-0"}, Guaranteed: Guarantee(8)}
	for name, c := range map[string]struct {
		quotas []quota.Quota
		holder string
		want   string
	}{
		"another team":                      {[]quota.Quota{lab, withFloor(vision, 8), shop}, "shop-0", "-n0-0"},
		"someone in no team":                {[]quota.Quota{lab, withFloor(vision, 8)}, "stranger", "-n0-0"},
		"not past its floor":                {[]quota.Quota{lab, withFloor(vision, 7), shop}, "shop-0", ""},
		"not its own people":                {[]quota.Quota{lab, withFloor(vision, 16)}, "vision-1", ""},
		"by its parent's floor":             {[]quota.Quota{withFloor(lab, 8), vision, shop}, "shop-0", "-n0-0"},
		"not a sibling by the parent's":     {[]quota.Quota{withFloor(lab, 16), vision, speech}, "speech-0", ""},
		"a sibling within the parent's":     {[]quota.Quota{withFloor(lab, 8), withFloor(vision, 8), speech}, "speech-0", "-n0-0"},
		"not a team that would fall below":  {[]quota.Quota{lab, withFloor(vision, 8), withFloor(shop, 1)}, "shop-0", ""},
		"not a person who would fall below": {[]quota.Quota{lab, withFloor(vision, 8), shop, ownFloor}, "shop-0", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := NewWorld(t)
			w.AddNodes(1, "hgx-h100")
			w.Cluster.Ledger().SetQuotas(c.quotas)
			w.Fill("n0", 8, By(c.holder), Priority(9))
			w.Submit("ours", 1, 8, By("vision-0"))
			w.Expect(c.want)
		})
	}
}

func TestATeamsFloorShieldsItFromOutsidersOnly(t *testing.T) {
	for user, want := range map[string]string{"stranger": "", "vision-1": "-n0-0"} {
		w := NewWorld(t)
		w.AddNodes(1, "hgx-h100")
		w.Cluster.Ledger().SetQuotas([]quota.Quota{withFloor(teamOf("vision", "", 1, 2), 8)})
		w.Fill("n0", 8, By("vision-0"))
		w.Submit("urgent", 1, 2, By(user), Priority(1))
		w.Expect(want)
	}
}

func TestTeamTakesGPUsBackOnceATeammateHasFreedItsFloor(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(2, "hgx-h100")
	w.Cluster.Ledger().SetQuotas([]quota.Quota{withFloor(teamOf("vision", "", 1, 2), 8)})
	w.Fill("n0", 8, By("stranger"))
	w.Fill("n1", 8, By("vision-1"))
	w.Submit("ours", 1, 8, By("vision-0"), On("n0"))
	w.Expect("")
	w.Finish("n1-0")
	w.Expect("-n0-0")
}

// randomTeams returns a tree of teams of which some have floors, and all users, one of whom is in no team.
func randomTeams(r *rand.Rand) (teams []quota.Quota, users []string) {
	users = []string{"stranger"}
	for i := range 2 + r.IntN(5) {
		q := teamOf(fmt.Sprint("t", i), "", float64(1+r.IntN(3)), 1+r.IntN(2))
		if parent := r.IntN(2*i + 1); parent < i {
			q.Parent = teams[parent].Name
		}
		if r.IntN(3) > 0 {
			q = withFloor(q, r.Int64N(14))
		}
		teams, users = append(teams, q), append(users, q.Users...)
	}
	return teams, users
}

// contest is gangs that never end by themselves, and come back at once when they are evicted.
type contest struct {
	*World
	gangs     map[string]*gang.Gang
	evictions int
}

// settle runs until nothing more happens, and fails if a gang evicts one by which it was evicted.
func (c *contest) settle(t *testing.T, seed uint64) {
	evicted := map[[2]string]bool{}
	for quiet := 0; quiet < 3; {
		c.Pass(10 * time.Minute)
		quiet++
		var stopped []string
		for d := c.Next(); d != (queue.Decision{}); d = c.Next() {
			quiet = 0
			if d.Preemption == nil {
				continue
			}
			for _, v := range d.Preemption.Victims {
				by := d.Preemption.Gang.Key
				if evicted[[2]string{v.Gang, by}] {
					t.Fatalf("seed %d: %s evicts %s, after %v", seed, by, v.Gang, evicted)
				}
				evicted[[2]string{by, v.Gang}], stopped = true, append(stopped, v.Gang)
				c.evictions++
				if c.evictions > 5000 {
					t.Fatalf("seed %d: the evictions never end: %v", seed, evicted)
				}
			}
		}
		c.Drain()
		for _, key := range stopped {
			c.Queue.Set(c.gangs[key])
		}
	}
}

func TestFloorsAreMetAndNoPairEvictsEachOtherInTurn(t *testing.T) {
	const gpus, seeds = 32, 600
	var evictions, floorsChecked int
	for seed := range uint64(seeds) {
		r, c := rand.New(rand.NewPCG(seed, 2)), &contest{World: NewWorld(t), gangs: map[string]*gang.Gang{}}
		c.AddNodes(gpus/8, "hgx-h100")
		teams, users := randomTeams(r)
		// Only with jobs of one GPU, and no floors of people, can every floor be met to the last GPU.
		exact := seed%2 == 0
		if !exact {
			teams[0].Guaranteed = Guarantee(r.Int64N(6))
		}
		ledger := c.Cluster.Ledger()
		ledger.SetQuotas(teams)
		asked := map[*quota.Team]int64{}
		for range 8 {
			user, priority := users[r.IntN(len(users))], Priority(r.Int32N(3))
			for range 1 + r.IntN(16) {
				members, each := 1, 1
				if !exact {
					members, each = 1+r.IntN(2), 1<<r.IntN(4)
				}
				g := c.Gang(fmt.Sprint(user, "/", c.Made), members, each, By(user), priority)
				c.gangs[g.Key] = g
				c.Queue.Set(g)
				for team := ledger.TeamOf(g.Owner()); team != nil; team = team.Parent {
					asked[team] += Milli
				}
			}
			c.settle(t, seed)
			if !exact || len(ledger.Teams().Shortfalls(gpus*Milli)) > 0 {
				continue
			}
			for team := range ledger.Teams().All() {
				floorsChecked++
				if team.Held() < min(team.Floor, asked[team]) {
					t.Fatalf("seed %d: %s holds %d, asks for %d and has a floor of %d", seed, team.Name, team.Held(), asked[team], team.Floor)
				}
			}
		}
		evictions += c.evictions
	}
	t.Logf("%d evictions, %d floors checked", evictions, floorsChecked)
	if evictions < seeds || floorsChecked < seeds {
		t.Errorf("there were only %d evictions and %d floors", evictions, floorsChecked)
	}
}
