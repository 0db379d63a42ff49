package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// troubledPhases words the phases that neither a gang's pods nor the queue show.
var troubledPhases = map[v1alpha1.GangPhase]string{
	v1alpha1.GangDegraded:   "is degraded",
	v1alpha1.GangStopping:   "is being stopped",
	v1alpha1.GangIncomplete: "lacks pods",
}

// story is what a gang's record tells of its life. Its messages name the gangs that the caller may read.
type story struct {
	// Name is that of the record.
	Name          string               `json:"name"`
	Submitted     metav1.Time          `json:"submitted,omitzero"`
	Ended         metav1.Time          `json:"ended,omitzero"`
	Starts        int32                `json:"starts"`
	Stops         int32                `json:"stops"`
	GPUHours      float64              `json:"gpuHours"`
	History       []v1alpha1.GangEvent `json:"history,omitempty"`
	OmittedEvents int32                `json:"omittedEvents,omitempty"`
}

// ago gives a time that has passed with its distance: "Jan 3 05:22 UTC (9h ago)".
func ago(now, t time.Time) string {
	layout := "Jan 2 15:04 UTC"
	if t.UTC().Year() != now.UTC().Year() {
		layout = "Jan 2 2006 15:04 UTC"
	}
	return t.UTC().Format(layout) + " (" + ageAt(now, t) + " ago)"
}

// endOf returns when a gang ended. Its event knows better than its phase, if no scheduler ran then.
func endOf(r *v1alpha1.GangStatus) metav1.Time {
	if n := len(r.History); n > 0 && r.History[n-1].Event == v1alpha1.EventEnded {
		return r.History[n-1].At
	}
	return r.Since
}

// addTrouble says what is wrong with a gang that has not ended.
func (w *whyAnswer) addTrouble(record *v1alpha1.GangStatus) {
	w.Phase, w.Message = record.Phase, w.snapshot.Names.Reveal(record.Message)
	w.page.add(inkAmber, "Gang "+w.Gang+" "+troubledPhases[record.Phase]+".", "")
	w.page.paragraph(inkPlain, "  ", w.Message)
	if w.Waiting != nil {
		w.page.add(inkPlain, "")
	}
}

// addOutlook says when a running gang will be ended, or what it has been warned of.
func (w *whyAnswer) addOutlook(c *whyCase) {
	if c.record == nil || w.Message != "" {
		return
	}
	r := &c.record.Status
	warned := r.Reason == explain.ReasonTimeLimitNear || r.Reason == explain.ReasonIdleGPUs
	if r.Phase != v1alpha1.GangRunning || r.Message == "" || r.Reason != "" && !warned {
		return
	}
	ink := inkPlain
	if warned {
		ink = inkAmber
	}
	w.Message = r.Message
	w.page.add(inkPlain, "")
	w.page.paragraph(ink, "", w.Message)
}

// addEnd tells of a job that neither waits nor runs.
func (w *whyAnswer) addEnd(ctx context.Context, api client.Reader, c *whyCase) (err error) {
	if c.lastPod != nil {
		w.Message = "Pod " + c.lastPod.Name + " is being deleted."
		if request.Ended(c.lastPod) {
			w.Message = fmt.Sprintf("Pod %s has ended (%s).", c.lastPod.Name, c.lastPod.Status.Phase)
		}
		w.page.paragraph(inkPlain, "", w.Gang+" waits for nothing. "+w.Message)
		if c.record == nil {
			w.Unknown = []string{"its starts and stops (it has no record that you may read; the role view allows that)"}
		} else {
			w.page.add(inkPlain, "", "Its workload goes on: kubectl gangline why "+c.record.Status.Workload.Name)
		}
		addDoubts(w.page, w.Unknown)
		return nil
	}
	r, now := &c.record.Status, w.snapshot.Now
	w.Gang, w.Phase = c.record.Namespace+"/"+r.Workload.Name, r.Phase
	w.Message, err = w.snapshot.Names.RevealEnded(ctx, api, r.Message)
	if err != nil {
		return err
	}
	ink, state := inkAmber, fmt.Sprintf("has no pods that can be seen from here. Its record says %s, as of %s.", r.Phase, ago(now, r.Updated.Time))
	switch r.Phase {
	case v1alpha1.GangSucceeded:
		ink, state = inkGreen, "succeeded on "+ago(now, endOf(r).Time)+"."
	case v1alpha1.GangFailed:
		ink, state = inkRed, "ended without success on "+ago(now, endOf(r).Time)+"."
	}
	w.page.paragraph(ink, "", fmt.Sprintf("%s %s (%s, owner %s) %s", cmp.Or(r.Workload.Kind, "Gang"), w.Gang, r.Size, r.Owner, state))
	if w.Message != "" {
		w.page.add(inkPlain, "")
		w.page.paragraph(inkPlain, "  ", w.Message)
	}
	if err := w.addStory(ctx, api, c, true); err != nil {
		return err
	}
	if len(c.namesakes) > 0 {
		var names []string
		for i := range c.namesakes {
			names = append(names, c.namesakes[i].Name)
		}
		w.page.add(inkPlain, "")
		w.page.paragraph(inkFaint, "", "Earlier jobs had this name too. Ask for one by its record: "+explain.First(4, names)+".")
	}
	return nil
}

// addStory gives each start and stop of the gang. Without always, it prints them only if it has had more than starts.
func (w *whyAnswer) addStory(ctx context.Context, api client.Reader, c *whyCase, always bool) (err error) {
	if c.record == nil {
		return nil
	}
	r, now := &c.record.Status, w.snapshot.Now
	s := &story{Name: c.record.Name, Submitted: r.Submitted, Starts: r.Starts, Stops: r.Stops, GPUHours: r.GPUHours, History: r.History, OmittedEvents: r.OmittedEvents}
	w.Story = s
	if r.Phase.Ended() {
		s.Ended = endOf(r)
	} else if !c.over {
		// A running gang's record is written only every few minutes.
		s.GPUHours += r.HeldGPUs * max(0, now.Sub(r.Updated.Time).Hours())
	}
	for i := range s.History {
		event := &s.History[i]
		event.Message, err = w.snapshot.Names.RevealEnded(ctx, api, event.Message)
		if err != nil {
			return err
		}
		if event.Reason == "Preempted" || event.Reason == "Reclaimed" || event.Reason == "GuestStopped" {
			w.Preempted = event
		}
	}
	if always || r.Stops > 0 || slices.ContainsFunc(s.History, func(e v1alpha1.GangEvent) bool { return e.Event != v1alpha1.EventStarted }) {
		s.addTo(w.page, now)
	}
	return nil
}

func (s *story) addTo(p *page, now time.Time) {
	p.add(inkBold, "", fmt.Sprintf("History: %s, %s and %.2f GPU-hours.", explain.Counted(int(s.Starts), "start"), explain.Counted(int(s.Stops), "stop"), s.GPUHours))
	rows := [][]string{{ago(now, s.Submitted.Time), "Submitted"}}
	for _, e := range s.History {
		rows = append(rows, []string{ago(now, e.At.Time), strings.TrimSuffix(string(e.Event)+": "+e.Reason, ": ")})
	}
	for i, line := range aligned("  ", rows) {
		p.add(inkPlain, line)
		if i > 0 && s.History[i-1].Message != "" {
			p.paragraph(inkFaint, "    ", s.History[i-1].Message)
		}
	}
	if s.OmittedEvents > 0 {
		p.add(inkFaint, fmt.Sprintf("  The record has dropped %s from between its first and its latest.", explain.Counted(int(s.OmittedEvents), "event")))
	}
}
