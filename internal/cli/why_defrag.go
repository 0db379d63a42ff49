package cli

import (
	"slices"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/defrag"
)

// addDefrag gives in one sentence what the defrag command says of the waiting gang.
func (w *whyAnswer) addDefrag() {
	g, d := w.Waiting, w.snapshot.Queue.Defrag
	if d == nil {
		return
	}
	sentence := ""
	if at := slices.IndexFunc(d.Gangs, func(x v1alpha1.DefragGang) bool { return x.UID == g.UID }); at >= 0 {
		w.Defrag = &d.Gangs[at].DefragOutcome
		sentence = explain.MovesInBrief(w.Defrag, view.PlacesText(w.Defrag.Opens), unmarkedOf(w.Defrag), w.snapshot.Now)
	} else if defrag.Scattered(gang.Cause(g.Cause)) {
		sentence = explain.MovesNotListed
	}
	if sentence != "" {
		w.page.add(inkPlain, "")
		w.page.paragraph(inkPlain, "  ", sentence)
	}
}

// unmarkedOf names the jobs that would have to be made movable. It is empty if some moves are not listed.
func unmarkedOf(o *v1alpha1.DefragOutcome) (names []string) {
	for i := range o.Moves {
		if m := &o.Moves[i]; !m.Movable && o.MoreMoves == 0 {
			names = append(names, view.GangName(&m.GangSummary))
		}
	}
	return names
}
