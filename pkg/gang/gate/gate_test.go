package gate

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/quota"
)

var start = time.Unix(1_000_000, 0)

func gpus(n int64) quota.Resources { return quota.Resources{quota.GPU: n * 1000} }

func nothingReserved(quota.User) quota.Outlook { return quota.Outlook{} }

// newGate gives everyone 4 GPUs, of which 1 may be an H100, and all together 6.
func newGate() *Gate {
	ledger := quota.NewLedger()
	ledger.SetQuotas([]quota.Quota{{Name: "team", Default: true, PerUser: gpus(4), Total: gpus(6), Models: map[string]int64{"H100": 1000}}})
	return New(ledger)
}

// pod makes a pod from "user/job/name gpus model". One of the job "-" stands alone.
func pod(text string, age int) Pod {
	var p Pod
	var n int64
	_, _ = fmt.Sscan(text, &p.ID, &n, &p.Charge.Model)
	parts := strings.Split(p.ID, "/")
	p.Charge.User.Name, p.Job, p.ID = parts[0], parts[1], parts[2]
	if p.Job == "-" {
		p.Job = p.ID
	}
	p.Charge.Resources, p.Created = gpus(n), start.Add(time.Duration(age))
	return p
}

func TestWhoPasses(t *testing.T) {
	for name, tc := range map[string]struct {
		pods []string
		want string
	}{
		"as many as fit":                    {[]string{"u/-/a 2", "u/-/b 2", "u/-/c 2"}, "a b"},
		"one of two interleaved jobs":       {[]string{"u/x/x1 2", "u/y/y1 2", "u/x/x2 2", "u/y/y2 2"}, "x1 x2"},
		"not a small pod past an older one": {[]string{"u/-/a 2", "u/-/b 4", "u/-/c 1"}, "a"},
		"past one that can never fit":       {[]string{"u/x/a 8", "u/x/b 1", "u/-/c 1"}, "b c"},
		"another user past a user's limit":  {[]string{"u/-/a 4", "u/-/b 1", "v/-/c 2"}, "a c"},
		"nobody past the team's":            {[]string{"u/-/a 4", "v/-/b 4", "w/-/c 1"}, "a"},
		"a pod that may get any model":      {[]string{"u/-/a 1 A100,H100", "u/-/b 1 A100,H100", "u/-/c 2 A100"}, "a c"},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGate()
			for i, text := range tc.pods {
				g.Set(pod(text, i), start)
			}
			d := g.Decide(start.Add(arrivalGap), nothingReserved)
			waiting := 0
			for _, w := range d.Waits {
				waiting += len(w.Pods)
			}
			if got := strings.Join(d.Pass, " "); got != tc.want || len(d.Pass)+waiting != len(tc.pods) {
				t.Errorf("%q pass and %d have a reason, want %q and a reason for the others", got, waiting, tc.want)
			}
		})
	}
}

func TestJobThatIsStillBeingMadeKeepsItsTurn(t *testing.T) {
	g := newGate()
	g.Set(pod("u/x/x1 2", 0), start)
	g.Set(pod("u/y/y1 2", 1), start)
	if d := g.Decide(start, nothingReserved); !slices.Equal(d.Pass, []string{"x1"}) || !d.Due.Equal(start.Add(arrivalGap)) {
		t.Errorf("got %+v, want x1 alone and another look", d)
	}
	if d := g.Decide(start.Add(arrivalGap), nothingReserved); !slices.Equal(d.Pass, []string{"y1"}) {
		t.Errorf("%q pass once no more pods have come, want y1", d.Pass)
	}
}

func TestReservedQuotaIsLeftAlone(t *testing.T) {
	g := newGate()
	g.Set(pod("u/-/a 2", 0), start)
	reserved := quota.Outlook{Reserved: []quota.Charge{{User: quota.User{Name: "v"}, Resources: gpus(5)}}}
	if d := g.Decide(start, func(quota.User) quota.Outlook { return reserved }); len(d.Pass) > 0 || d.Waits["a"].Refusal.Reserved != 5000 {
		t.Errorf("got %+v, want it to wait for the reservation", d)
	}
}

func TestLimitsHoldAndEveryPodPassesInTheEnd(t *testing.T) {
	for seed := range uint64(50) {
		random, g, now := rand.New(rand.NewPCG(seed, 0)), newGate(), start
		pods, passed := map[string]Pod{}, []string{}
		for step := 0; step < 60 || len(pods) > 0; step++ {
			if step > 1000 {
				t.Fatalf("seed %d: %d pods never pass", seed, len(pods))
			}
			now = now.Add(time.Second)
			if user := random.IntN(3); step < 60 {
				p := pod(fmt.Sprintf("u%d/j%d%d/p%d %d", user, user, random.IntN(3), step, 1+random.IntN(4)), step)
				pods[p.ID] = p
				g.Set(p, now)
			}
			passed = append(passed, g.Decide(now, nothingReserved).Pass...)
			held := map[string]int64{}
			for _, id := range passed {
				// The watch may show the pod at the gate for a while yet.
				g.Set(pods[id], now)
				c := pods[id].Charge
				held[c.User.Name], held[""] = held[c.User.Name]+c.Resources[quota.GPU], held[""]+c.Resources[quota.GPU]
				if held[c.User.Name] > 4000 || held[""] > 6000 {
					t.Fatalf("seed %d: %v is held", seed, held)
				}
			}
			if len(passed) > 0 && random.IntN(2) == 0 {
				g.Remove(passed[0])
				delete(pods, passed[0])
				passed = passed[1:]
			}
		}
		if a := g.ledger.Allowances(quota.User{Name: "u0"}); a[len(a)-1].Used != 0 {
			t.Fatalf("seed %d: %+v is still charged", seed, a)
		}
	}
}
