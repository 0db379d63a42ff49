package estimate

import (
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/queue"
	"gangline.dev/gangline/pkg/quota"
)

// doubts has the GPUs that may be free at other times than the run takes them to be.
type doubts struct {
	ledger  *quota.Ledger
	filters gang.Filters
	all     []doubt
	// cleared counts the doubts, from the first on, that were found not to concern an owner's gangs in a pool.
	cleared map[concern]int
}

type doubt struct {
	node  string
	owner quota.User
	cause Cause
}

type concern struct {
	pool  *gang.Pool
	owner string
}

func newDoubts(ledger *quota.Ledger, filters gang.Filters) *doubts {
	return &doubts{ledger: ledger, filters: filters, cleared: map[concern]int{}}
}

func (d *doubts) add(p gang.Place, cause Cause) {
	if m := p.Member; m.Devices.Count > 0 || m.Charge[quota.GPU] > 0 {
		d.all = append(d.all, doubt{p.Node, m.Owner, cause})
	}
}

// about returns the cause of the first doubt about a node or a quota that a gang could use, or "".
func (d *doubts) about(g *gang.Gang) Cause {
	owner := g.Owner()
	for _, m := range g.Waiting() {
		c := concern{d.filters.Pool(m), owner.Name}
		rest := d.all[d.cleared[c]:]
		at := slices.IndexFunc(rest, func(one doubt) bool { return c.pool.Has(one.node) || d.ledger.Compete(owner, one.owner) })
		if at >= 0 {
			d.cleared[c] += at
			return rest[at].cause
		}
		d.cleared[c] = len(d.all)
	}
	return ""
}

// hours follows the GPU-hours that the owners of waiting gangs have left, if they have a limit. No
// period turns in the run, so it errs towards too few.
type hours struct {
	ledger *quota.Ledger
	// byAccount is in thousandths of a GPU-hour.
	byAccount map[string]*hoursLeft
}

type hoursLeft struct {
	owner quota.User
	left  float64
}

func newHours(line *queue.Copy) hours {
	h := hours{line.Cluster.Ledger(), map[string]*hoursLeft{}}
	for _, w := range line.Waiting {
		owner := w.Gang.Owner()
		for _, a := range h.ledger.Allowances(owner) {
			left, known := float64(a.Limit-a.Used), h.byAccount[a.Account]
			if a.Kind == quota.Hours && (known == nil || left < known.left) {
				h.byAccount[a.Account] = &hoursLeft{owner, left}
			}
		}
	}
	return h
}

func (h hours) pass(d time.Duration) {
	for _, account := range h.byAccount {
		account.left -= float64(h.ledger.Used(account.owner)[quota.GPU]) * d.Hours()
	}
}

func (h hours) mayBeSpent(owner quota.User) bool {
	account := h.byAccount[h.ledger.Account(owner)]
	return account != nil && account.left <= 0
}
