package giveway

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func gpus(used int64) []Limit { return []Limit{{Quota: "q", Resource: "gpus", Hard: 8, Used: used}} }

func stalled(key string, has, lacks int64, edits ...func(*Gang)) Gang {
	g := Gang{Key: key, Since: start, State: Stalled, Has: []int64{has}, Lacks: []int64{lacks}}
	for _, edit := range edits {
		edit(&g)
	}
	return g
}

func urgent(g *Gang)    { g.Priority = 10 }
func fixed(g *Gang)     { g.Fixed = true }
func growing(g *Gang)   { g.State = Growing }
func suspended(g *Gang) { g.State = Suspended }
func older(g *Gang)     { g.Since = start.Add(-time.Minute) }
func starving(g *Gang)  { g.Since = start.Add(-StarvesAfter) }

func sumUp(d Decision) string {
	var words []string
	for _, y := range d.Yield {
		words = append(words, y.Key+">"+y.To)
	}
	for _, key := range d.Resume {
		words = append(words, "+"+key)
	}
	return strings.Join(words, " ")
}

func TestWhoGivesWayAndWhoResumes(t *testing.T) {
	for name, tc := range map[string]struct {
		used  int64
		gangs []Gang
		// want has "b>a" if b gives way to a, and "+b" if b is resumed.
		want string
	}{
		"the older goes first":                 {8, []Gang{stalled("a", 5, 3), stalled("b", 3, 5, older)}, "a>b"},
		"priority goes before age":             {8, []Gang{stalled("a", 5, 3, older), stalled("b", 3, 5, urgent)}, "a>b"},
		"one that cannot give way goes first":  {8, []Gang{stalled("a", 5, 3, urgent), stalled("b", 3, 5, fixed)}, "a>b"},
		"two such are left":                    {8, []Gang{stalled("a", 5, 3, fixed), stalled("b", 3, 5, fixed)}, ""},
		"all others give way at once":          {8, []Gang{stalled("a", 3, 5), stalled("b", 3, 5), stalled("c", 2, 6)}, "b>a c>a"},
		"but for those that fit too":           {8, []Gang{stalled("a", 3, 1), stalled("b", 3, 5), stalled("c", 2, 2)}, "b>a"},
		"not while one still grows":            {8, []Gang{stalled("a", 5, 3), stalled("b", 3, 5, growing)}, ""},
		"not if something else holds them up":  {4, []Gang{stalled("a", 2, 2), stalled("b", 2, 2)}, ""},
		"not if that completes nobody":         {8, []Gang{stalled("a", 2, 6), stalled("b", 2, 6)}, ""},
		"to a smaller gang that can run now":   {8, []Gang{stalled("a", 2, 6), stalled("b", 2, 2)}, "a>b"},
		"unless the larger starves":            {8, []Gang{stalled("a", 2, 6, starving), stalled("b", 2, 2)}, "b>a"},
		"one starving gang gathers at a time":  {8, []Gang{stalled("a", 2, 6, starving), stalled("b", 2, 6, starving)}, "b>a"},
		"one that never fits, even alone":      {8, []Gang{stalled("a", 8, 1, starving)}, "a>"},
		"whatever its turn":                    {8, []Gang{stalled("a", 6, 3, urgent), stalled("b", 2, 2)}, "a>"},
		"unless it holds none of the quota":    {0, []Gang{stalled("a", 0, 9)}, ""},
		"resumed when all of it fits":          {0, []Gang{stalled("a", 0, 8, suspended), stalled("b", 0, 8, suspended)}, "+a"},
		"not sooner":                           {1, []Gang{stalled("a", 0, 8, suspended)}, ""},
		"nor into the room of the first":       {5, []Gang{stalled("a", 5, 3), stalled("b", 0, 3, suspended)}, ""},
		"nor while it can never fit":           {0, []Gang{stalled("a", 0, 9, suspended, starving), stalled("b", 0, 8, suspended)}, "+b"},
		"a starving gang as soon as any frees": {7, []Gang{stalled("a", 0, 8, suspended, starving), stalled("b", 0, 1, suspended)}, "+a"},
	} {
		if got := sumUp(Decide(gpus(tc.used), tc.gangs, start)); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestAGangUnderAnotherQuotaIsLeftAlone(t *testing.T) {
	limits := []Limit{{"high", "gpus", 8, 8}, {"low", "gpus", 8, 8}}
	gangs := []Gang{
		{Key: "a", State: Stalled, Since: start, Has: []int64{5, 0}, Lacks: []int64{3, 0}},
		{Key: "b", State: Stalled, Since: start, Has: []int64{3, 0}, Lacks: []int64{5, 0}},
		{Key: "c", State: Stalled, Since: start, Has: []int64{0, 2}, Lacks: []int64{0, 2}},
	}
	d := Decide(limits, gangs, start)
	if want := (Shortage{limits[1], 2, 2}); sumUp(d) != "b>a" || d.Short["c"] != want || !d.Wake.Equal(start.Add(StarvesAfter)) {
		t.Errorf("got %+v", d)
	}
}

// job makes its pods in a race with the others, and ends some time after it has all.
type job struct {
	Gang
	each       []int64
	pods, made int
	ran        int
}

func (j *job) amounts(pods int) []int64 {
	return []int64{j.each[0] * int64(pods), j.each[1] * int64(pods)}
}

func TestEveryGangThatCanFitRunsInTheEnd(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		limits := []Limit{{"q", "gpus", 8, 0}, {"q", "cpu", 12, 0}}
		resize := func(j *job, made int) {
			for i, amount := range j.amounts(made - j.made) {
				limits[i].Used += amount
			}
			j.made = made
		}
		var jobs []*job
		for i := range 2 + random.IntN(6) {
			g := Gang{Key: fmt.Sprint(i), Priority: random.Int32N(2), Since: start.Add(-time.Duration(random.IntN(12)) * time.Minute), State: Stalled}
			jobs = append(jobs, &job{Gang: g, each: []int64{random.Int64N(3), 1 + random.Int64N(2)}, pods: 2 + random.IntN(7)})
		}
		for round := range 200 {
			for range 200 {
				j := jobs[random.IntN(len(jobs))]
				if fits, _ := roomIn(limits).holds(j.each); fits && j.State != Suspended && j.made < j.pods && j.ran == 0 {
					resize(j, j.made+1)
				}
			}
			var seen []Gang
			for _, j := range jobs {
				if j.made == j.pods {
					j.ran++
				} else if j.made > 0 || j.State == Suspended {
					j.Has, j.Lacks = j.amounts(j.made), j.amounts(j.pods-j.made)
					seen = append(seen, j.Gang)
				}
				if j.ran == 3 {
					resize(j, 0)
				}
			}
			d := Decide(limits, seen, start.Add(time.Duration(round)*5*time.Second))
			for _, j := range jobs {
				if slices.ContainsFunc(d.Yield, func(y Yield) bool { return y.Key == j.Key }) {
					j.State = Suspended
					resize(j, 0)
				} else if slices.Contains(d.Resume, j.Key) {
					j.State = Stalled
				}
			}
		}
		for _, j := range jobs {
			if whole := j.amounts(j.pods); j.ran == 0 && whole[0] <= 8 && whole[1] <= 12 {
				t.Fatalf("seed %d: %+v never ran under %+v", seed, *j, limits)
			}
		}
	}
}
