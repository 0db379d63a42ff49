package lifecycle

import (
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
)

func TestPlacesOfALateStageAreKeptTwiceAsLongAfterARelease(t *testing.T) {
	stopped := News{Stopped: &Stop{Reason: "Released"}}
	tell(t, settings, State{}, []moment{
		{0, seen(2, "", "h0", withLater("w1")), "Queued needs 2 of [h0 +w1]"},
		{0, seen(2, "h0", "", withLater("w1"), with(bound("h0 +w1"))), "Starting keeps:w1 wake:2m0s"},
		{3 * time.Minute, seen(2, "h0", "w1b"), "Starting needs 1 of [w1b] resuming wake:8m0s"},
		{8 * time.Minute, seen(2, "h0", "w1b"), "Stopping release"},
		{8 * time.Minute, seen(2, "", "", withLeaving(1), with(stopped)), "Stopping"},
		{9 * time.Minute, seen(2, "", "h0b", withLater("w1")), "Queued needs 2 of [h0b +w1]"},
		{10 * time.Minute, seen(2, "h0b", "", withLater("w1"), with(bound("h0b +w1"))), "Starting keeps:w1 wake:14m0s"},
	})
}

func TestAGangThatStartsInPartIsHalfBound(t *testing.T) {
	news := bound("w0")
	news.Ended.Plan.Gang = &gang.Gang{Groups: []gang.Group{{Need: 2}}}
	tell(t, settings, State{}, []moment{
		{0, seen(2, "", "w0 w1"), "Queued needs 2 of [w0 w1]"},
		{0, seen(2, "w0", "w1", with(news)), "Degraded needs 1 of [w1] resuming wake:5m0s"},
	})
}

func TestThePlaceOfAMemberThatWasReplacedAlreadyGoesFirst(t *testing.T) {
	tell(t, settings, State{}, []moment{
		{0, seen(3, "h0b w1 w2", "", byRole), "Running"},
		{0, seen(3, "h0b w1", "", byRole, with(News{Lost: lost("h0 w2")})), "Degraded keeps:w2 wake:2m0s"},
	})
}

func TestAKeptPlaceGoesOnlyToAMemberOfItsSegment(t *testing.T) {
	inPairs := func(o *Observation) { o.Spec.Segments = gang.Segments{Size: 2, Within: gang.WithinNVLink} }
	tell(t, settings, State{}, []moment{
		{0, seen(2, "w0 w1", "", inPairs), "Running"},
		{0, seen(2, "w0", "w2", inPairs, with(News{Lost: lost("w1")})), "Degraded keeps:w1 needs 0 of [w2] resuming wake:2m0s"},
		{0, seen(2, "w0", "w1b w2", inPairs), "Degraded keeps:w1 needs 1 of [w1b>w1 w2] resuming wake:2m0s"},
	})
}
