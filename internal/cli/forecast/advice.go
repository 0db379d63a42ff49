package forecast

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

// mostPruned bounds the plans that are spent on showing that each obstacle is needed.
const mostPruned = 32

// Advice is what would help a gang that waits.
type Advice struct {
	// Obstacles are running gangs whose end would give it its GPUs, or that count against its quota.
	Obstacles    []*v1alpha1.RunningGang
	Alternatives []Alternative
	// ReservedFor names a gang whose reservation would keep it waiting even if all running gangs ended.
	ReservedFor string
	// Sure is false if the gang could yet wait for something that is not checked, whatever room it gets.
	Sure bool
	// Complete is true if alternatives were looked for on all the nodes that the gang may use.
	Complete bool
	// Doubts lists what is not known.
	Doubts []string
}

// Advise takes the waiting pods of a gang, and what the scheduler says of it. Runs is true if it has other pods that run.
func (f *Forecast) Advise(waiting *Job, w *v1alpha1.WaitingGang, runs bool) Advice {
	a := f.withKeptPlacesOf(waiting).advise(waiting, w, runs)
	if cause := gang.Cause(w.Cause); cause.Never() || cause == gang.NodesClosed {
		// The scheduler's reason has said which nodes are ruled out.
		a.Doubts = slices.DeleteFunc(a.Doubts, func(d string) bool { return d == doubtSelector || d == doubtTaints })
	}
	return a
}

// withKeptPlacesOf returns a forecast in which the places that are kept for a job are free, with the
// quota that they take. Its waiting pods get them, and so would a job that is submitted in its place.
func (f *Forecast) withKeptPlacesOf(j *Job) *Forecast {
	own := f.running(func(g *v1alpha1.RunningGang) bool { return g.Kept > 0 && view.GangName(&g.GangSummary) == j.Name() })
	if len(own) == 0 {
		return f
	}
	other := *f
	other.released, other.today, other.heldCharge = own[0], nil, maps.Clone(f.heldCharge)
	other.heldCharge[quota.GPU] -= int64(other.releasedGPUs()) * 1000
	return &other
}

func (f *Forecast) releasedGPUs() (n int) {
	if f.released == nil {
		return 0
	}
	for _, p := range f.released.KeptPlaces {
		n += len(p.GPUs) + int(p.Unnamed)
	}
	return n
}

func (f *Forecast) advise(waiting *Job, w *v1alpha1.WaitingGang, runs bool) Advice {
	j, cause := *waiting, gang.Cause(w.Cause)
	j.kind = cmp.Or(w.Kind, j.kind)
	j.doubts = slices.Clone(j.doubts)
	// A gang that has running pods is no guest.
	j.gang.Movable = j.gang.Movable && !runs
	if pools := f.snapshot.Queue.Pools; w.Pool > 0 && int(w.Pool) <= len(pools) {
		j.pool = &pools[w.Pool-1]
	}
	if w.Position > 0 {
		j.gang.Priority, j.unknownClass = w.Priority, false
	}
	if runs && (j.group.Within != "" || j.group.Segments.Size > 0) {
		return Advice{Doubts: []string{doubtAnchored}}
	}
	var a Advice
	if cause == gang.OverQuota {
		a.Obstacles = f.charged(&j)
	}
	own := f.Try(&j)
	met := doubts(slices.Clone(own.Doubts))
	if own.Verdict != Waits || familyOf(gang.Cause(own.Cause)) != familyOf(cause) {
		// A change that mends what the forecast sees would not mend what the scheduler sees.
		met.add(doubtUnseenCause)
		a.Doubts = met
		return a
	}
	if cause != gang.OverQuota && !explain.NeedsChange(w.Cause) {
		a.Obstacles = f.obstacles(&j, &met)
		if len(a.Obstacles) == 0 && cause != gang.Reserved {
			a.ReservedFor = f.reservedFor(&j)
		}
	}
	// The terms of a gang that runs cannot be changed.
	if !runs {
		a.Alternatives, _ = f.Alternatives(&j)
		a.Complete = len(own.Doubts) == len(j.doubts)
	}
	a.Sure, a.Doubts = len(j.doubts) == 0, met
	return a
}

// familyOf returns one cause for all those that the same changes can mend.
func familyOf(c gang.Cause) gang.Cause {
	switch c {
	case gang.NoLinkedSet, gang.NeverLinked:
		return gang.NoLinkedSet
	case gang.NoDomain, gang.NeverWithin:
		return gang.NoDomain
	case gang.TooFewSegments, gang.NeverInSegments:
		return gang.TooFewSegments
	case gang.NotApart, gang.NeverApart:
		return gang.NotApart
	case gang.OverQuota, gang.NoEligibleNode, gang.Refused, gang.NotTogether, gang.Storage:
		return c
	}
	return gang.TooFewGPUs
}

// obstacles returns running gangs whose end would give a job its GPUs, preferring those that end
// soon and those that are small. It is empty if GPUs are not what the job lacks.
func (f *Forecast) obstacles(j *Job, met *doubts) []*v1alpha1.RunningGang {
	order := f.running(func(g *v1alpha1.RunningGang) bool { return view.GangName(&g.GangSummary) != j.Name() })
	slices.SortStableFunc(order, func(a, b *v1alpha1.RunningGang) int { return cmp.Or(byEnd(a, b), cmp.Compare(a.GPUs, b.GPUs)) })
	least := j.first(len(j.needed()))
	without := func(gone []*v1alpha1.RunningGang, met *doubts) (*stage, *gang.Plan) {
		s, _ := f.begin(least, trial{ended: sets.New(gone...)}, met)
		return s, s.fit(least)
	}
	fits := func(gone []*v1alpha1.RunningGang) bool {
		_, plan := without(gone, new(doubts))
		return plan != nil
	}
	_, plan := without(order, met)
	if plan == nil {
		return nil
	}
	n := sort.Search(len(order), func(n int) bool { return fits(order[:n]) })
	_, plan = without(order[:n], new(doubts))
	used := map[string]bool{}
	for _, a := range plan.Assignments {
		used[a.Node] = true
	}
	gone := slices.DeleteFunc(order[:n], func(g *v1alpha1.RunningGang) bool {
		return !slices.ContainsFunc(g.Places, func(p v1alpha1.Place) bool { return used[p.Node] })
	})
	for at := min(len(gone), mostPruned) - 1; at >= 0; at-- {
		if rest := slices.Delete(slices.Clone(gone), at, at+1); fits(rest) {
			gone = rest
		}
	}
	s, plan := without(gone, new(doubts))
	if plan == nil || len(gone) == 0 {
		return nil
	}
	if !s.rules.roomBesideEveryone(plan) {
		met.add(doubtFreed)
	}
	return gone
}

// byEnd puts last the gangs that have not said when they end.
func byEnd(a, b *v1alpha1.RunningGang) int {
	switch {
	case a.Ends != nil && b.Ends != nil:
		return a.Ends.Compare(b.Ends.Time)
	case a.Ends != nil:
		return -1
	case b.Ends != nil:
		return 1
	}
	return 0
}

// charged returns the running gangs that count against the quota which a job is over: its owner's,
// or for a total those of all the quota's users.
func (f *Forecast) charged(j *Job) []*v1alpha1.RunningGang {
	owners := map[string]bool{f.snapshot.Standing(j.owner).Account: true}
	_, limits := f.begin(j, trial{}, new(doubts))
	if total := limits.check(j.needed()); total != nil && total.Kind == quota.Total {
		for _, a := range f.snapshot.Accounts() {
			owners[a.User] = owners[a.User] || slices.Contains(a.Quotas, total.Quota) || f.snapshot.Covers(total.Quota, a.User)
		}
	}
	return f.running(func(g *v1alpha1.RunningGang) bool { return owners[g.Owner] })
}

// running returns the running gangs that pass a test.
func (f *Forecast) running(test func(*v1alpha1.RunningGang) bool) (gangs []*v1alpha1.RunningGang) {
	for i := range f.snapshot.Queue.Running {
		if g := &f.snapshot.Queue.Running[i]; test(g) {
			gangs = append(gangs, g)
		}
	}
	return gangs
}
