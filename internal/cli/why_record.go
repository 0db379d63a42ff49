package cli

import (
	"context"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// troubledPhases words the phases that neither a gang's pods nor the queue show.
var troubledPhases = map[v1alpha1.GangPhase]string{
	v1alpha1.GangDegraded:   "is degraded",
	v1alpha1.GangStopping:   "is being stopped",
	v1alpha1.GangIncomplete: "lacks pods",
}

// troubleOf returns the record of the gang with this name if it is in one of those phases, or nil.
// The answer does without a record that cannot be read.
func troubleOf(ctx context.Context, api client.Reader, gang string) *v1alpha1.GangStatus {
	namespace, name, _ := strings.Cut(gang, "/")
	var records v1alpha1.GangList
	if api.List(ctx, &records, client.InNamespace(namespace), client.MatchingFields{"status.workload.name": name}) != nil {
		return nil
	}
	at := slices.IndexFunc(records.Items, func(r v1alpha1.Gang) bool { return troubledPhases[r.Status.Phase] != "" })
	if at < 0 {
		return nil
	}
	return &records.Items[at].Status
}

// addTrouble says what the gang's record knows to be wrong.
func (w *whyAnswer) addTrouble(record *v1alpha1.GangStatus) {
	w.Phase, w.Message = record.Phase, record.Message
	w.page.add(inkAmber, "Gang "+w.Gang+" "+troubledPhases[record.Phase]+".", "")
	w.page.paragraph(inkPlain, "  ", record.Message)
	w.page.add(inkPlain, "")
}
