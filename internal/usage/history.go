package usage

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// place is where GPU time is spent. The model is empty while it is not known.
type place struct{ namespace, model string }

// source is the pods with one stamp in one place.
type source struct {
	stamp string
	place
}

func stampOf(owner quota.User) string {
	return owner.Name + "\x00" + strings.Join(owner.Groups, "\x00")
}

// historian knows what a history tells beyond the time that was held, and keeps it until that time has been
// written. A history is part of the UserUsage, so the write that moves AccountedUntil adds to it exactly once.
// The books' lock guards it.
type historian struct {
	books *Books
	clock func() time.Time

	teams  pastTeams
	meters meters
	losses losses
	// A pod's last time is written after it has gone, and its namespace and its node may go with it.
	// So these keep the UID of each namespace, and the model of each node, for a while longer.
	uids   lastKnown[types.UID]
	models lastKnown[string]
}

func newHistorian(b *Books) *historian {
	return &historian{books: b, clock: time.Now, meters: newMeters(), losses: losses{}}
}

func (h *historian) placeOf(p *pod) place { return place{p.Namespace, h.models.values[p.node]} }

// count follows a pod that enters the books, or with a sign of -1 leaves them.
func (h *historian) count(p *pod, sign int64) {
	if r := h.meters.rateOf(p); r != (rate{}) {
		h.meters.shift(p.owner, h.placeOf(p), r, sign, h.clock())
	}
}

// setReport takes in what an agent has measured.
func (h *historian) setReport(old, current *v1alpha1.GPUUsage) {
	h.replaceReport(cmp.Or(current, old).Name, reportOf(current, h.clock()))
}

func (h *historian) replaceReport(node string, r *report) {
	pods := h.books.podsOn(node)
	for _, p := range pods {
		h.count(p, -1)
	}
	record(h.meters.reports, node, r)
	for _, p := range pods {
		h.count(p, 1)
	}
}

// tidy forgets what no longer matters, given the tallies of a pass.
func (h *historian) tidy(tallies map[string]*tally, now time.Time) {
	b, unwrittenFrom := h.books, now
	for node, r := range h.meters.reports {
		if !now.Before(r.expires) {
			h.replaceReport(node, nil)
		}
	}
	h.meters.forget(b.accountedUntil)
	for _, t := range tallies {
		for _, r := range t.runs {
			unwrittenFrom = earlier(unwrittenFrom, r.start)
		}
		for _, l := range t.losses {
			unwrittenFrom = earlier(unwrittenFrom, l.stop.At)
		}
	}
	h.teams.forget(unwrittenFrom)
	h.uids.sweep(now, func(namespace string) bool { return b.namespaces[namespace] != "" })
	h.models.sweep(now, func(node string) bool { return b.models[node] != "" || len(b.onNode[node]) > 0 })
}

// extended returns an account's stored history with the time that its tally adds.
func (h *historian) extended(t *tally, now time.Time) v1alpha1.UsageHistory {
	var history v1alpha1.UsageHistory
	if t.stored != nil {
		stored := accounting.HistoryOf(t.stored)
		stored.DeepCopyInto(&history)
	}
	bySource := map[source][]run{}
	for _, r := range t.runs {
		s := source{stampOf(r.owner), h.placeOfRun(r)}
		bySource[s] = append(bySource[s], r)
	}
	for _, s := range slices.SortedFunc(maps.Keys(bySource), compareSources) {
		h.addRuns(&history, s, bySource[s])
	}
	for _, l := range t.losses {
		at := earlier(l.stop.At, now)
		accounting.Record(&history, at, h.keyOf(l.owner, h.placeOfRun(l.run), at), l.amounts(at))
	}
	noteCounted(&history, t.losses, now)
	accounting.Forget(&history, now)
	return history
}

func compareSources(a, b source) int {
	return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.model, b.model), cmp.Compare(a.stamp, b.stamp))
}

// placeOfRun looks the model up again, since a replica that starts may read a pod that has ended before its node.
func (h *historian) placeOfRun(r run) place {
	return place{r.place.namespace, cmp.Or(r.place.model, h.models.values[r.node])}
}

// addRuns cuts the runs of one source at each midnight and at each change of the quotas.
func (h *historian) addRuns(history *v1alpha1.UsageHistory, s source, runs []run) {
	from, end := runs[0].start, runs[0].end
	for _, r := range runs {
		from, end = earlier(from, r.start), later(end, r.end)
	}
	for from.Before(end) {
		to := h.teams.nextChange(from, earlier(end, accounting.NextTurn(from)))
		var held int64
		for _, r := range runs {
			held = quota.Plus(held, r.gpus, overlap(r.start.Unix(), r.end.Unix(), from, to))
		}
		accounting.Record(history, from, h.keyOf(runs[0].owner, s.place, from), h.meters.amounts(s, held, from, to))
		from = to
	}
}

// overlap returns the seconds that two stretches of time have in common. The first is in Unix seconds.
func overlap(start, end int64, from, to time.Time) int64 {
	return max(0, min(end, to.Unix())-max(start, from.Unix()))
}

func (h *historian) keyOf(owner quota.User, p place, at time.Time) v1alpha1.UsageKey {
	team := h.teams.ledgerAt(at, h.books.ledger).TeamOf(owner)
	return v1alpha1.UsageKey{Team: accounting.TeamPath(team), NamespaceUID: h.uids.values[p.namespace], Model: p.model}
}
