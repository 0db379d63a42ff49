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

// settle runs until nothing more happens. It fails if a gang evicts one by which it was evicted, or keeps evicting
// the same one. A second time can be needed, if a higher priority has taken its room.
func (c *contest) settle(t *testing.T, seed uint64) {
	evicted := map[string]map[string]int{}
	ever := map[[2]string]bool{}
	for quiet := 0; quiet < 3; quiet++ {
		c.Pass(10 * time.Minute)
		var stopped []string
		for d := c.Next(); d != (queue.Decision{}); d = c.Next() {
			quiet = -1
			if d.Plan != nil {
				delete(evicted, d.Plan.Gang.Key)
				continue
			}
			by := d.Preemption.Gang.Key
			if evicted[by] == nil {
				evicted[by] = map[string]int{}
			}
			for _, v := range d.Preemption.Victims {
				c.evictions++
				evicted[by][v.Gang]++
				if ever[[2]string{v.Gang, by}] || evicted[by][v.Gang] > 2 || c.evictions > 500 {
					t.Fatalf("seed %d: %s evicts %s, after %v", seed, by, v.Gang, ever)
				}
				ever[[2]string{by, v.Gang}], stopped = true, append(stopped, v.Gang)
			}
		}
		c.Drain()
		for _, key := range stopped {
			c.Queue.Set(c.gangs[key])
		}
	}
}

func TestFloorsAreMetAndNoPairEvictsEachOtherInTurn(t *testing.T) {
	// In the first two, a sibling within the parent's floor would take the room of a floor, or reserve it.
	seeds := []uint64{3432, 14250}
	for seed := range uint64(2000) {
		seeds = append(seeds, seed)
	}
	var evictions, floorsChecked int
	for _, seed := range seeds {
		r, c := rand.New(rand.NewPCG(seed, 2)), &contest{World: NewWorld(t), gangs: map[string]*gang.Gang{}}
		teams, users := randomTeams(r)
		// Only with jobs of one GPU, and no floors of people, can every floor be met to the last GPU.
		exact, gpus, most := seed%4 == 0, int64(32), 16
		if !exact {
			teams[0].Guaranteed, gpus, most = Guarantee(r.Int64N(10)), 16, 2
		}
		// Among a few people with large gangs, a circle of three is likely enough to show.
		few := seed%2 == 1
		if few {
			teams, users = []quota.Quota{withFloor(teamOf("t0", "", 1, 2), 8*r.Int64N(2)), withFloor(teamOf("t1", "t0", 1, 1), 8*r.Int64N(2))}, []string{"stranger", "t0-0", "t0-1", "t1-0"}
			teams[0].Guaranteed, most = Guarantee(8*r.Int64N(2)), 1
		}
		c.AddNodes(int(gpus/8), "hgx-h100")
		ledger := c.Cluster.Ledger()
		ledger.SetQuotas(teams)
		asked := map[*quota.Team]int64{}
		for range 8 {
			user, priority := users[r.IntN(len(users))], Priority(r.Int32N(3))
			for range 1 + r.IntN(most) {
				members, each := 1, 1
				if !exact {
					members, each = 1+r.IntN(2), 8>>r.IntN(3)
				}
				if few {
					each = 8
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
	if evictions < len(seeds) || floorsChecked < len(seeds) {
		t.Errorf("there were only %d evictions and %d floors", evictions, floorsChecked)
	}
}

// Were the borrower to take the room from the gang above the floor, it would be evicted for the floor again, and so on for ever.
func TestRoomThatAFloorHasWonIsNotLostToTheBorrowerAgain(t *testing.T) {
	for name, q := range map[string]quota.Quota{
		"a team's": {Name: "team", Users: []string{"ann"}, TotalGuaranteed: Guarantee(8)},
		"a user's": {Name: "own", Users: []string{"ann"}, Guaranteed: Guarantee(8)},
	} {
		t.Run(name, func(t *testing.T) {
			w := NewWorld(t)
			w.AddNodes(2, "hgx-h100")
			w.Cluster.Ledger().SetQuotas([]quota.Quota{q})
			w.Submit("borrower", 2, 8, By("cy"), Priority(2))
			w.Expect("borrower")
			w.Submit("above", 2, 8, By("ann"), Priority(1))
			w.Submit("within", 1, 8, By("ann"))
			w.Expect("-borrower")

			w.Drain()
			w.Submit("borrower", 2, 8, By("cy"), Priority(2))

			w.Expect("within -within")
			w.Drain()
			w.Submit("within", 1, 8, By("ann"))
			w.Expect("above")
			w.Pass(time.Hour)
			w.Expect("")
		})
	}
}
