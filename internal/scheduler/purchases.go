package scheduler

import (
	"context"
	"time"

	"k8s.io/client-go/rest"

	"gangline.dev/gangline/internal/scheduler/provision"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/internal/scheduler/watch"
	"gangline.dev/gangline/pkg/gang"
)

// explainedWithin is how long a new leader waits for every gang's reason before it touches any request.
const explainedWithin = time.Minute

// purchases has the gangs that need nodes ask for them in ProvisioningRequests. Without a class it does nothing.
type purchases struct {
	settings provision.Settings
	gangs    *gangs
	board    *provision.Board
	// buyer is nil once it runs. It is started at startBy at the latest.
	buyer   *provision.Buyer
	startBy time.Time
}

func newPurchases(s provision.Settings, all *gangs, config *rest.Config, inbox *watch.Inbox) (purchases, error) {
	if s.Class == "" {
		return purchases{}, nil
	}
	api, err := provision.NewAPI(config, report.RequestTimeout)
	board := provision.NewBoard(func() { inbox.Post(func(*watch.News) {}) })
	return purchases{settings: s, gangs: all, board: board, buyer: provision.NewBuyer(s, board, api, all.reporter.Tell)}, err
}

// follow puts a gang's marks on the board, and reports whether a request speaks for its pods. Those must
// then not be Unschedulable, or their nodes would be bought twice.
func (p *purchases) follow(g *gangState) (requested bool) {
	if p.board == nil {
		return false
	}
	if g.why.cause == gang.NoTopology {
		p.board.Pause(g.key, time.Now())
		return false
	}
	var order *provision.Order
	if members := g.needsNodes(); len(members) > 0 && len(g.waiting) > 0 {
		first, owner := g.waiting[0], g.object
		if owner.UID == "" {
			owner = report.PodReference(first.pod)
		}
		order = p.settings.NewOrder(provision.Gang{Key: g.key, Name: g.name, Owner: owner, Since: first.created, Members: members})
	}
	if order == nil {
		p.withdraw(g)
		return false
	}
	return p.board.Ask(g.key, order, time.Now())
}

func (p *purchases) withdraw(g *gangState) {
	if p.board != nil {
		p.board.Withdraw(g.key)
	}
}

// absorb has the marks sent again of the gangs whose requests have become possible or impossible.
func (p *purchases) absorb() {
	if p.board == nil {
		return
	}
	for key := range p.board.Changed() {
		if g := p.gangs.byKey[key]; g != nil {
			p.gangs.scaling.note(g)
		}
	}
}

// start runs the buyer once the board has every gang that needs nodes. Any sooner it would withdraw the
// requests of the last leader, and they would lose their places in line.
func (p *purchases) start(ctx context.Context, idle bool, now time.Time) {
	if p.buyer == nil {
		return
	}
	if p.startBy.IsZero() {
		p.startBy = now.Add(explainedWithin)
		p.gangs.alarms.set(p.startBy, func(time.Time) {})
	}
	if !now.Before(p.startBy) || idle && p.allExplained() {
		go p.buyer.Run(ctx)
		p.buyer = nil
	}
}

func (p *purchases) allExplained() bool {
	for _, g := range p.gangs.byKey {
		if len(g.waiting) > 0 && !g.attempting && g.why.cause == "" || p.gangs.scaling.explained[g] {
			return false
		}
	}
	return true
}
