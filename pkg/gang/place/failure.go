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
func (f *Failure) Hopeless(txn *cluster.Txn) bool { return f.diagnose(txn).whyHopeless() != nil }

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
	r := &gang.Reason{Cause: gang.OverQuota}
	if refusal, over := f.OverQuota(); over {
		r.Quota = &refusal
	} else {
		r = f.diagnose(txn).findCause()
	}
	if r.Demand == nil {
		r.Demand, r.Within = f.needs.Demands(), f.needs.gang.Groups[f.needs.groups[0].index].Within
	}
	return r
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

func (d diagnosis) findCause() *gang.Reason {
	if r := d.whyHopeless(); r != nil {
		return r
	}
	if r := d.eachShape(d.whyNotNow); r != nil {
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
		return &gang.Reason{Cause: gang.TooFewGPUs, Free: free}
	}
	return &gang.Reason{Cause: gang.NotTogether, Free: free, Detail: cmp.Or(d.refusal, d.check.refusal), GaveUp: d.txn.Meter.Cut()}
}

// overQuotaForNow blames a limit that the members would not pass on a larger GPU or another model,
// which may yet come free.
func overQuotaForNow(refusal quota.Refusal) *gang.Reason {
	refusal.Never = false
	return &gang.Reason{Cause: gang.OverQuota, Quota: &refusal}
}

func (d diagnosis) whyHopeless() *gang.Reason {
	if r := d.eachShape(d.whyNever); r != nil {
		return r
	}
	if why := unready(d.txn, d.needs.members...); why != "" {
		return &gang.Reason{Cause: gang.Storage, Detail: why}
	}
	if len(d.needs.groups) == 1 && len(d.needs.groups[0].shapes) == 1 {
		return nil
	}
	for _, g := range d.needs.groups {
		if r := (survey{d.txn, g}).neverAllApart(); r != nil {
			return r
		}
	}
	// Shapes that each fit by themselves may still be larger together than all that they may use.
	if wanted, installed, _ := d.countGPUs(); installed < wanted {
		return &gang.Reason{Cause: gang.NeverFits, Free: installed}
	}
	return nil
}

func (d diagnosis) eachShape(why func(survey, *shape) *gang.Reason) *gang.Reason {
	for _, g := range d.needs.groups {
		for _, sh := range g.shapes {
			if r := why(survey{d.txn, g}, sh); r != nil {
				r.Demand, r.Within = []gang.Demand{sh.demand()}, g.gang.Groups[g.index].Within
				return r
			}
		}
	}
	return nil
}

// countGPUs adds up the whole GPUs that the members want, and those of the nodes that are eligible
// for any member with devices.
func (d diagnosis) countGPUs() (wanted, installed, free int) {
	var shapes []*shape
	for _, g := range d.needs.groups {
		for _, sh := range g.shapes {
			wanted += len(sh.members) * sh.ask.Devices.GPUs()
			shapes = append(shapes, sh)
		}
	}
	for _, n := range d.txn.Nodes {
		eligible := func(sh *shape) bool { return sh.size() > 0 && Lead{shape: sh}.Eligible(d.txn, n) }
		if n.Installed() > 0 && slices.ContainsFunc(shapes, eligible) {
			installed, free = installed+n.Installed(), free+d.txn.Stock(n).Count
		}
	}
	return wanted, installed, free
}

func (d diagnosis) whyNever(s survey, sh *shape) *gang.Reason {
	want, g := len(sh.members), s.group
	if g.gang.NVLink != gang.Required {
		sh = sh.with(topology.Unlinked)
	}
	fit := s.potential(sh, g.top, want).room
	if fit >= want {
		if t := s.potential(sh, g.level, want); t.room < want && g.home(d.txn).members == 0 {
			return &gang.Reason{Cause: gang.NeverWithin, Fit: t.room, Where: t.where}
		}
		return s.tooFewValues(gang.NeverApart, sh, func(n *cluster.Node) int { return s.roomIn(sh, emptied(n)) })
	}
	eligible, refusals := s.eligible(sh)
	if len(eligible) == 0 && len(refusals) > 0 {
		return &gang.Reason{Cause: gang.NoEligibleNode, Refusals: refusals}
	}

	never := &gang.Reason{Cause: gang.NeverFits, Fit: fit, Refusals: refusals}
	down := &gang.Reason{Cause: gang.GPUsUnavailable, Fit: fit}
	ifMended, byCount, largestLinked := 0, 0, 0
	for _, n := range eligible {
		mended := s.roomIn(sh, cluster.Stock{Node: n, Free: topology.FirstN(len(n.UUIDs)), Count: n.Installed()})
		ifMended += mended
		if down.Where == "" && mended > s.roomIn(sh, emptied(n)) {
			down.Where, down.Detail = n.Name, n.Fault
		}
		if capacity, _ := d.txn.Capacity(sh.members[0], n); sh.size() > 0 {
			byCount += min(n.Installed()/sh.size(), capacity)
		}
		never.Largest, largestLinked = max(never.Largest, n.Installed()), max(largestLinked, largestIsland(n, n.Usable()))
	}
	switch {
	case ifMended >= want:
		return down
	case sh.ask.Devices.Class == gang.SharedGPU:
		never.Largest = cluster.LargestShare(eligible)
		return never
	case byCount >= want:
		return &gang.Reason{Cause: gang.NeverLinked, Fit: fit, Largest: largestLinked}
	}
	never.Fit = max(fit, byCount)
	return never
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
		room := min(want, anyLinks.room(stock))
		short.Free += stock.Count
		short.Fit += room
		if size := stock.Largest(devices.Class); size > short.Largest {
			short.Largest, short.Where = size, n.Name
		}
		accepted, refusal := d.check.probe(loose, n, min(room, len(loose.members)))
		passed += accepted
		if refusal != "" {
			refusals[refusal]++
		}
		allowed[n] = min(accepted+len(confined), room)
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
		return &gang.Reason{Cause: gang.TooFewGPUs, Free: short.Free, Refusals: ruledOut}
	case short.Fit < want:
		return short
	case passed < want:
		if want == len(d.needs.members) {
			// Members may make room for each other, as under a spread rule, which no node shows by itself.
			passed = max(passed, min(d.placed, want-1))
		}
		return &gang.Reason{Cause: gang.Refused, Fit: passed, Refusals: commonestFirst(refusals)}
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
