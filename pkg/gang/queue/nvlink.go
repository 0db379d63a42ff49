package queue

import (
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/place"
)

// holdsOutUntil returns when a gang that prefers NVLink settles for less, or zero if its wait has
// not begun. Time in which it had nothing to turn down does not count: on a crowded cluster the
// wait would be used up, and the gang would take the first scraps that come free.
func (e *entry) holdsOutUntil(wait time.Duration) time.Time {
	switch {
	case !e.wait.CrowdedOut || wait == 0 || e.gang.Resuming || e.holds(gang.Eviction):
		// A resuming gang's running members, and the places that an eviction emptied, stand idle
		// meanwhile. So for those gangs all the time counts.
		return e.gang.Since.Add(wait)
	case e.wait.NVLinkSince.IsZero():
		return time.Time{}
	}
	return e.wait.NVLinkSince.Add(wait)
}

// holdsOut reports whether the gang prefers NVLink and still turns down GPUs without links.
func (e *entry) holdsOut(wait time.Duration, now time.Time) bool {
	until := e.holdsOutUntil(wait)
	return e.gang.NVLink == gang.Preferred && (until.IsZero() || now.Before(until))
}

// startNVLinkWait follows a failed try. It starts the wait of a gang that would fit without links,
// and else marks the gang as crowded out. The same goes for the other gangs of its class.
func (t *turn) startNVLinkWait(failure *place.Failure) {
	e, entries := t.entry, t.entry.class.entries
	allStarted := !e.wait.NVLinkSince.IsZero() && !entries[len(entries)-1].wait.NVLinkSince.IsZero()
	if allStarted || e.gang.NVLink != gang.Preferred || !slices.ContainsFunc(e.gang.Waiting(), func(m *gang.Member) bool { return m.Devices.GPUs() > 1 }) {
		return
	}
	var unlinked *gang.Plan
	if _, overQuota := failure.OverQuota(); t.patient && (!overQuota || !e.least.Uniform) && e.least.HasRoom(t.txn, t.txn.Nodes) {
		unlinked, _ = place.Fit(t.txn, e.gang, false)
	}
	if unlinked == nil && t.txn.Meter.Stopped() {
		return
	}
	upToDate := func(e *entry) bool { return !e.wait.NVLinkSince.IsZero() || unlinked == nil && e.wait.CrowdedOut }
	update := func(e *entry) {
		if unlinked == nil {
			e.wait.CrowdedOut = true
		} else {
			e.wait.NVLinkSince = t.timer.Now
			t.queue.unexplained.add(e)
		}
	}
	// Walk back from the newest entry: the older ones have been updated in an earlier turn.
	for i := len(entries) - 1; i >= 0 && !upToDate(entries[i]); i-- {
		update(entries[i])
	}
	if !upToDate(e) {
		update(e)
	}
	t.timer.Set(e.holdsOutUntil(t.queue.settings.NVLinkWait))
}
