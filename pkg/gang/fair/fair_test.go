package fair_test

import (
	"math"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang/fair"
	"gangline.dev/gangline/pkg/quota"
	. "gangline.dev/gangline/test/gangtest"
)

const week = fair.DefaultHalfLife

var ann = quota.User{Name: "ann"}

func remembering(t *testing.T) *World {
	w := NewWorld(t)
	w.Settings.HalfLife = week
	w.NewQueue()
	w.AddNodes(2, "hgx-h100")
	return w
}

func wantHours(t *testing.T, got, want float64) {
	t.Helper()
	// Hours are counted in halves.
	if got > want || got < want-0.6 {
		t.Errorf("%.1f GPU-hours count, want %.1f", got, want)
	}
}

// aWeekOf is what GPUs that were held for one half-life count as at its end.
func aWeekOf(gpus float64) float64 { return gpus * week.Hours() / 2 / math.Ln2 }

func TestUseCountsHalfAfterEachHalfLife(t *testing.T) {
	w := remembering(t)
	w.Fill("n0", 8, By("ann"))
	w.Next()
	w.Pass(week)
	w.Finish("n0-0")
	for _, left := range []float64{1, 0.5, 0.25} {
		w.Next()
		wantHours(t, w.Queue.Shares().RecentHours(ann), left*aWeekOf(8))
		w.Pass(week)
	}
}

func TestWhatIsRecalledCountsAsWhatWasSeen(t *testing.T) {
	w := remembering(t)
	var days []fair.Use
	for from := w.Now.Add(-week); from.Before(w.Now); from = from.Add(24 * time.Hour) {
		days = append(days, fair.Use{From: from, To: from.Add(24 * time.Hour), GPUSeconds: 8 * 24 * 3600})
	}
	w.Queue.Shares().Recall(ann, days, w.Now)
	w.Next()
	wantHours(t, w.Queue.Shares().RecentHours(ann), aWeekOf(8))
}

func TestUseCountsForTheTeamThatCoversItNow(t *testing.T) {
	w := remembering(t)
	for node, group := range map[string]string{"n0": "vision", "n1": "speech"} {
		w.Fill(node, 8, By("ann", group))
	}
	w.Next()
	w.Pass(week)
	w.Next()

	w.Cluster.Ledger().SetQuotas([]quota.Quota{
		{Name: "lab"}, {Name: "speech", Groups: []string{"speech"}, Parent: "lab"}, {Name: "vision", Groups: []string{"vision"}, Parent: "lab"},
	})
	w.Queue.Retry()
	w.Next()

	lab := w.Cluster.Ledger().Teams().Teams[0]
	for _, team := range lab.Teams {
		hours, _ := w.Queue.Shares().RecentHoursOf(team)
		wantHours(t, hours, aWeekOf(8))
	}
	if all, own := w.Queue.Shares().RecentHoursOf(lab); all != w.Queue.Shares().RecentHours(ann) || all < aWeekOf(15) || own != 0 {
		t.Errorf("the lab has %.1f GPU-hours, and %.1f of its own people", all, own)
	}
}
