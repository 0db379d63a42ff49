package queue_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/place"
	"gangline.dev/gangline/pkg/gang/queue"
	"gangline.dev/gangline/pkg/quota"
	. "gangline.dev/gangline/test/gangtest"
)

// mixed is a full cluster with a line of gangs that all differ.
type mixed struct {
	*World
	r       *rand.Rand
	pools   [4]Option
	length  int
	quotas  []quota.Quota
	waiting map[string]*gang.Gang
	running []*gang.Gang
}

func newMixed(t testing.TB, nodes, waiting int) *mixed {
	m := &mixed{World: fleet(t, nodes), r: rand.New(rand.NewPCG(uint64(nodes), 1)), length: waiting, waiting: map[string]*gang.Gang{}}
	for i, pool := range slices.Collect(slices.Chunk(m.Cluster.Nodes.All(), nodes/len(m.pools))) {
		var names []string
		for _, n := range pool {
			names = append(names, n.Name)
		}
		m.pools[i] = On(names...)
	}
	quotas := []quota.Quota{{Name: "everyone", Default: true, PerUser: GPULimit(int64(max(24, nodes/5)))}}
	for i := range 5 {
		team := []string{fmt.Sprint("user-", 2*i), fmt.Sprint("user-", 2*i+1)}
		quotas = append(quotas, quota.Quota{Name: fmt.Sprint("team-", i), Users: team, Total: GPULimit(int64(max(24, nodes/4))), Guaranteed: Guarantee(int64(nodes / 20))})
	}
	m.quotas = quotas
	m.Cluster.Ledger().SetQuotas(quotas)
	m.decide()
	return m
}

// inTeams makes each of the 50 users a team, in five departments.
func (m *mixed) inTeams() {
	quotas := slices.Clone(m.quotas)
	for i := range 50 {
		if i < 5 {
			quotas = append(quotas, quota.Quota{Name: fmt.Sprint("department-", i), Weight: float64(1 + i)})
		}
		quotas = append(quotas, quota.Quota{
			Name: fmt.Sprint("own-", i), Users: []string{fmt.Sprint("user-", i)}, Parent: fmt.Sprint("department-", i%5), Weight: float64(1 + i%3), PerUser: quotas[0].PerUser,
		})
	}
	m.Cluster.Ledger().SetQuotas(quotas)
	m.Queue.Retry()
}

func (m *mixed) submit() {
	r := m.r
	g := m.Gang(fmt.Sprint("g", m.Made), []int{1, 1, 1, 2, 2, 4, 8}[r.IntN(7)], 1<<r.IntN(4), By(fmt.Sprint("user-", r.IntN(50))), CPUs(1+r.Int64N(16)),
		m.pools[r.IntN(len(m.pools))], Priority([]int32{0, 0, 0, 0, 0, 0, 1, 1, 2}[r.IntN(9)]), Runtime(time.Duration(r.IntN(2)*(10000+m.Made))*time.Second))
	for _, member := range g.Waiting() {
		member.Entangled = true
	}
	m.waiting[g.Key] = g
	m.Queue.Set(g)
}

// decide keeps the line at its length, and decides until nothing is left. Victims end at once.
func (m *mixed) decide() {
	for {
		for len(m.waiting) < m.length {
			m.submit()
		}
		switch d := m.Next(); {
		case d.Plan != nil:
			delete(m.waiting, d.Plan.Gang.Key)
			m.running = append(m.running, d.Plan.Gang)
		case d.Preemption != nil:
			for _, v := range d.Preemption.Victims {
				m.end(v.Gang)
			}
		default:
			return
		}
	}
}

func (m *mixed) end(key string) {
	m.Finish(key)
	m.running = slices.DeleteFunc(m.running, func(g *gang.Gang) bool { return g.Key == key })
}

func (m *mixed) endOne() { m.end(m.running[m.r.IntN(len(m.running))].Key) }

func (m *mixed) step() {
	m.Pass(100 * time.Millisecond)
	m.endOne()
	m.decide()
	for more := true; more; {
		_, more = m.Queue.Explain(m.Now, m.World)
		m.decide()
	}
}

// The clock stands still, so no refresh can make up for a wake-up that was missed.
func TestInALongLineNoGangThatFitsIsLeftWaiting(t *testing.T) {
	for _, nodes := range []int{8, 12, 16, 20, 24, 32} {
		m := newMixed(t, nodes, 60)
		if nodes == 20 {
			m.inTeams()
		}
		if nodes > 12 {
			m.Pass(6 * time.Minute)
		}
		for event := range 200 {
			m.endOne()
			m.decide()
			for _, g := range m.waiting {
				if hasEviction := slices.Contains(m.evicting(), g.Key); !hasEviction && m.fits(g) {
					t.Fatalf("on %d nodes after event %d, %s fits and waits", nodes, event, g.Key)
				}
			}
		}
	}
}

func (m *mixed) evicting() (keys []string) {
	for h := range m.Cluster.Holds() {
		if h.Kind == gang.Eviction {
			keys = append(keys, h.Gang)
		}
	}
	return keys
}

func (m *mixed) fits(g *gang.Gang) bool {
	txn, done := HeedAllHolds(m.Cluster, m.World, g.Key)
	defer done()
	plan, _ := place.Place(txn, place.Request{Gang: g, Patient: true})
	return plan != nil
}

// counting counts the questions that reach the filters.
type counting struct {
	gang.Filters
	questions int
}

func (c *counting) Fits(m *gang.Member, node string) string {
	c.questions++
	return c.Filters.Fits(m, node)
}

func (c *counting) Capacity(m *gang.Member, node string) (int, string) {
	c.questions++
	return c.Filters.Capacity(m, node)
}

func (c *counting) Remove(m *gang.Member, node string) {
	c.questions++
	c.Filters.Remove(m, node)
}

func TestAnEndCostsNoMoreInALongerLine(t *testing.T) {
	questionsAfterAnEnd := func(waiting int) int {
		w := fleet(t, 40)
		for _, n := range w.Cluster.Nodes.All() {
			w.Occupy(n.Name+"-high", n.Name, Span(0, 5), Priority(9))
			w.Occupy(n.Name+"-low", n.Name, Span(6, 6))
		}
		for i := range waiting {
			w.Submit(fmt.Sprint("g", i), 1+i%3, 4, Priority(int32(i%3)), By(fmt.Sprint("user-", i)))
		}
		w.Expect("")
		w.Finish("n00000-low")
		filters := &counting{Filters: w}
		for w.Queue.Next(w.Now, filters) != (queue.Decision{}) {
		}
		return filters.questions
	}
	if short, long := questionsAfterAnEnd(50), questionsAfterAnEnd(1000); long > 2*short {
		t.Errorf("an end led to %d questions with 50 gangs in line, and to %d with 1,000", short, long)
	}
}

func TestANewGangsReasonDoesNotWaitForARefresh(t *testing.T) {
	m := newMixed(t, 200, 500)
	m.step()
	m.endOne()
	m.decide()
	m.Pass(time.Minute)
	m.Submit("new", 1, 9)
	for d := m.Queue.Next(m.Now, m.World); d != (queue.Decision{}); d = m.Queue.Next(m.Now, m.World) {
		if reasons, _ := m.Queue.Explain(m.Now, m.World); reasons["new"] != nil {
			return
		}
	}
	t.Error("the gang had no reason until every other had had its turn")
}

func TestReasonsInALongLineAreRenewedWhileGangsKeepComing(t *testing.T) {
	m := newMixed(t, 40, 300)
	m.Submit("never", 1, 9)
	explained := 0
	for range 1200 {
		m.Pass(100 * time.Millisecond)
		m.endOne()
		m.decide()
		if reasons, _ := m.Queue.Explain(m.Now, m.World); reasons["never"] != nil {
			explained++
		}
	}
	if explained < 3 {
		t.Errorf("in two minutes the reason was worked out %d times", explained)
	}
}
