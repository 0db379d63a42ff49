package place

import (
	"cmp"
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
)

// Failure is the record of members that found no places. It never changes. Its methods take a Txn
// that is in the state in which the members were tried.
type Failure struct {
	needs *Needs
	// overQuota is the limit that the members pass wherever they go, and overShare the last one that
	// they passed only because a share is a larger part of a smaller GPU.
	overQuota, overShare *quota.Refusal
	// refusal is what a filter said to the try that got furthest, which had placed so many members.
	refusal string
	placed  int
}

// Needs returns what the members need, with the group that failed first.
func (f *Failure) Needs() *Needs { return f.needs }

// OverQuota returns the limit that the members pass wherever they go, if there is one.
func (f *Failure) OverQuota() (quota.Refusal, bool) {
	if f.overQuota == nil {
		return quota.Refusal{}, false
	}
	return *f.overQuota, true
}

// Hopeless reports whether the members would not fit even if nothing else ran.
func (f *Failure) Hopeless(txn *cluster.Txn) bool {
	r, _ := f.diagnose(txn).whyHopeless()
	return r != nil
}

// OverModelLimit reports whether only a limit on a GPU model keeps the members from starting.
func (f *Failure) OverModelLimit(txn *cluster.Txn) bool {
	defer txn.RollBack(txn.Mark())
	f.needs.Vacate(txn)
	return f.diagnose(txn).whyNotThisModel() != nil
}

// Reason explains the failure. What waiting cannot mend comes before what it can.
func (f *Failure) Reason(txn *cluster.Txn) *gang.Reason {
	defer txn.RollBack(txn.Mark())
	f.needs.Vacate(txn)
	r := f.findCause(txn)
	r.Demand = f.needs.Demands()
	if at := slices.IndexFunc(f.needs.groups, hasSegments); at >= 0 {
		rule := f.needs.gang.Groups[f.needs.groups[at].index].Segments
		r.Segments.Size, r.Segments.Within = rule.Size, rule.Within
	}
	if r.Ask == (gang.Devices{}) {
		first := f.needs.groups[0]
		r.Ask, r.Within = first.shapes[0].ask.Devices, cmp.Or(r.Within, f.needs.gang.Groups[first.index].Within)
	}
	return r
}

func (f *Failure) findCause(txn *cluster.Txn) *gang.Reason {
	d := f.diagnose(txn)
	refusal, overQuota := f.OverQuota()
	if !overQuota {
		if r := d.whyNotWhenEmpty(); r != nil {
			return r
		}
		return d.whyNotBesideOthers()
	}
	if !refusal.Never {
		// The try ended before it had found out which links the members settle for.
		d.needs = f.needs.loosest(txn)
		if r := d.whyNotWhenEmpty(); r != nil && r.Cause.Never() {
			return r
		}
	}
	return &gang.Reason{Cause: gang.OverQuota, Quota: &refusal}
}

// diagnosis looks for the cause of a failure. Each of its "why" methods returns nil if it finds none.
type diagnosis struct {
	txn   *cluster.Txn
	needs *Needs
	check *checker
	// refusal and placed are those of the Failure, which say more than what the diagnosis meets.
	refusal string
	placed  int
}

func (f *Failure) diagnose(txn *cluster.Txn) diagnosis {
	check := newChecker(txn, f.needs)
	check.overShare = f.overShare
	return diagnosis{txn, f.needs, check, f.refusal, f.placed}
}

// whyNotBesideOthers always finds a cause, for members that would fit if nothing else ran.
func (d diagnosis) whyNotBesideOthers() *gang.Reason {
	if r, blamed := d.eachShape(d.whyNotNow); r != nil {
		d.countAllMembers(r, blamed)
		return r
	}
	if r := d.whyNotThisModel(); r != nil {
		return r
	}
	if d.check.overShare != nil {
		return overQuotaForNow(*d.check.overShare)
	}
	wanted, _, free := d.countGPUs()
	if free < wanted {
		return &gang.Reason{Cause: gang.TooFewGPUs, Free: free, Lacking: d.lacking()}
	}
	if r := d.whyNotInSegments(); r != nil {
		return r
	}
	return &gang.Reason{Cause: gang.NotTogether, Free: free, Lacking: d.lacking(), Detail: cmp.Or(d.refusal, d.check.refusal), GaveUp: d.txn.Meter.Cut()}
}

// overQuotaForNow blames a limit that the members would not pass on a larger GPU or another model,
// which may yet come free.
func overQuotaForNow(refusal quota.Refusal) *gang.Reason {
	refusal.Never = false
	return &gang.Reason{Cause: gang.OverQuota, Quota: &refusal}
}

// eachShape returns the first reason that it finds against the members of one shape, and that shape.
func (d diagnosis) eachShape(why func(survey, *shape) *gang.Reason) (*gang.Reason, *shape) {
	for _, g := range d.needs.groups {
		for _, sh := range g.shapes {
			if r := why(survey{d.txn, g}, sh); r != nil {
				r.Ask, r.Within = sh.ask.Devices, g.gang.Groups[g.index].Within
				return r, sh
			}
		}
	}
	return nil, nil
}

func (d diagnosis) whyNotNow(s survey, sh *shape) *gang.Reason {
	want, devices, anyLinks := len(sh.members), sh.ask.Devices, sh.with(topology.Unlinked)
	eligible, ruledOut := s.eligible(sh)
	eligible = slices.DeleteFunc(eligible, func(n *cluster.Node) bool { return s.shuns(sh, n) })

	short, unlinked := &gang.Reason{Cause: gang.Fragmented}, &gang.Reason{Cause: gang.NoLinkedSet}
	passed, refusals, linked, allowed := 0, map[string]int{}, map[*cluster.Node]int{}, map[*cluster.Node]int{}
	// What a node answers a confined member says nothing of the others.
	confined := confinedOf(d.txn, sh.members)
	loose := sh.only(except(sh.members, confined)...)
	for _, n := range eligible {
		if n.Full() && sh.size() > 0 {
			continue
		}
		stock := d.txn.Stock(n)
		room := min(want, anyLinks.roomByGPUs(stock))
		short.Free += stock.Count
		short.Fit += room
		if size := stock.Largest(devices.Class); size > short.Largest {
			short.Largest, short.Where = size, n.Name
		}
		served := min(room, anyLinks.room(stock))
		accepted, refusal := d.check.probe(loose, n, min(served, len(loose.members)))
		if refusal == "" && served < room {
			refusal = n.Shortage(devices)
		}
		passed += accepted
		if refusal != "" {
			refusals[refusal]++
		}
		allowed[n] = min(accepted+len(confined), served)
		linked[n] = min(allowed[n], sh.room(stock))
		unlinked.Fit += linked[n]
		if stock.Count > 0 && linked[n] == 0 {
			if size := min(stock.Count, largestIsland(n, stock.Free)); size > unlinked.Largest {
				unlinked.Largest, unlinked.Where = size, n.Name
			}
		}
	}
	unlinked.Free = short.Free
	if len(confined) > 0 {
		accepted, theirs := d.check.probeConfined(anyLinks, confined, eligible)
		passed = accepted + min(passed, len(loose.members))
		if theirs != nil {
			refusals = theirs
		}
	}
	switch {
	case devices.Class == gang.SharedGPU && short.Fit < want:
		short.Cause, short.Free = gang.NoShare, 0
		return short
	case short.Free < want*devices.GPUs():
		return &gang.Reason{Cause: gang.TooFewGPUs, Fit: short.Fit, Free: short.Free, Lacking: d.lacking(), Refusals: ruledOut}
	case short.Fit < want:
		short.Lacking = d.lacking()
		return short
	case passed < want:
		if want == len(d.needs.members) {
			// Members may make room for each other, as under a spread rule, which no node shows by itself.
			passed = max(passed, min(d.placed, want-1))
		}
		return &gang.Reason{Cause: gang.Refused, Fit: passed, Refusals: commonestFirst(refusals)}
	case unlinked.Fit < want && s.group.segments.overNVLink():
		// The segments are what insists on links.
		return nil
	case unlinked.Fit < want && s.group.level != cluster.CliqueLevel:
		return unlinked
	}
	t := s.roomiest(sh, s.group.level, want, func(n *cluster.Node) (int, topology.Set) { return linked[n], d.txn.Stock(n).Free })
	if t.room < want {
		return &gang.Reason{Cause: gang.NoDomain, Fit: t.room, Where: t.where}
	}
	if r := s.tooFewValues(gang.NotApart, sh, func(n *cluster.Node) int { return allowed[n] }); r != nil {
		return r
	}
	if r := s.tooFewValues(gang.NoLinkedSet, sh, func(n *cluster.Node) int { return linked[n] }); r != nil {
		unlinked.Fit = r.Fit
		return unlinked
	}
	return nil
}

// whyNotThisModel blames a limit on a GPU model if the members would start without such limits.
func (d diagnosis) whyNotThisModel() *gang.Reason {
	if !d.needs.limited {
		return nil
	}
	d.check.limited = false
	start, fits := d.txn.Mark(), true
	for _, g := range d.needs.groups {
		fits = fits && newSearch(d.check, g).placeAll()
	}
	placed := d.txn.Added(start)
	d.txn.RollBack(start)
	if !fits {
		return nil
	}
	for _, owner := range d.needs.charges {
		for _, l := range d.txn.Cluster.Ledger().Models(owner.User) {
			ask := quota.Resources{}
			for _, o := range placed {
				if c := o.Charge(); c.User.Name == owner.User.Name && quota.MatchModel(l.Name, c.Model) {
					ask.Add(c.Resources, 1)
				}
			}
			if refusal := l.Check(ask); refusal != nil {
				return overQuotaForNow(*refusal)
			}
		}
	}
	return nil
}
