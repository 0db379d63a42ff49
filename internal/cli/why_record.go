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

// recordsOf returns the records that may be those of the gang with this name. The answer does without
// records that cannot be read.
func recordsOf(ctx context.Context, api client.Reader, gang string) []v1alpha1.Gang {
	namespace, name, _ := strings.Cut(gang, "/")
	var records v1alpha1.GangList
	if api.List(ctx, &records, client.InNamespace(namespace), client.MatchingFields{"status.workload.name": name}) != nil {
		return nil
	}
	return records.Items
}

// troubleIn returns a record that is in one of the troubledPhases, or nil.
func troubleIn(records []v1alpha1.Gang) *v1alpha1.GangStatus {
	at := slices.IndexFunc(records, func(r v1alpha1.Gang) bool { return troubledPhases[r.Status.Phase] != "" })
	if at < 0 {
		return nil
	}
	return &records[at].Status
}

// addTrouble says what the gang's record knows to be wrong.
func (w *whyAnswer) addTrouble(record *v1alpha1.GangStatus) {
	w.Phase, w.Message = record.Phase, w.snapshot.Names.Reveal(record.Message)
	w.page.add(inkAmber, "Gang "+w.Gang+" "+troubledPhases[record.Phase]+".", "")
	w.page.paragraph(inkPlain, "  ", w.Message)
	w.page.add(inkPlain, "")
}

// addPreemption says for whom the gang was last preempted, if it ever was.
func (w *whyAnswer) addPreemption(ctx context.Context, api client.Reader, records []v1alpha1.Gang) error {
	at := slices.IndexFunc(records, func(r v1alpha1.Gang) bool { return !r.Status.Phase.Ended() })
	if at < 0 {
		return nil
	}
	for _, event := range records[at].Status.History {
		if event.Reason == "Preempted" {
			w.Preempted = &event
		}
	}
	if w.Preempted == nil {
		return nil
	}
	message, err := w.snapshot.Names.RevealEnded(ctx, api, w.Preempted.Message)
	if err != nil {
		return err
	}
	w.Preempted.Message = message
	if message != w.Message {
		w.page.add(inkPlain, "")
		w.page.paragraph(inkPlain, "  ", ageAt(w.snapshot.Now, w.Preempted.At.Time)+" ago: "+message)
	}
	return nil
}
