package cli

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/cli/hours"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// lastMonth reports on December 2029.
func lastMonth(t *testing.T, by string) (*hours.Report, []string) {
	t.Helper()
	month := listedAt().AddDate(0, -1, 0).Truncate(24 * time.Hour)
	var usages []*v1alpha1.UserUsage
	spent := func(user string, key v1alpha1.UsageKey, held, measured, busy, preempted int64) {
		u := &v1alpha1.UserUsage{ObjectMeta: metav1.ObjectMeta{Name: accounting.UsageName(user)}, Spec: v1alpha1.UserUsageSpec{User: user}}
		for _, at := range []time.Time{month.Add(-time.Second), month, listedAt()} {
			accounting.Record(&u.Status.History, at, key, v1alpha1.UsageAmounts{Held: held * 3600e3, Measured: measured * 3600e3, Busy: busy * 3600e3, Preempted: preempted * 3600e3})
		}
		usages = append(usages, u)
	}
	spent("ann", v1alpha1.UsageKey{Team: "lab/vision", NamespaceUID: "old", Model: "H100"}, 100, 80, 60, 7)
	spent("bob", v1alpha1.UsageKey{Team: "lab", NamespaceUID: "new", Model: "H100"}, 20, 20, 0, 0)
	spent("=cmd()", v1alpha1.UsageKey{Team: "lab-2/web", NamespaceUID: "3f2a1b9c-0000"}, 110, 0, 0, 0)
	spent("dan", v1alpha1.UsageKey{CarriedOver: true}, 3, 0, 0, 0)
	spent("eve", v1alpha1.UsageKey{NamespaceUID: v1alpha1.UsageOthers, Model: "A100"}, 1, 0, 0, 0)
	dimensions, err := hours.ParseDimensions(strings.Split(by, ","))
	if err != nil {
		t.Fatal(err)
	}
	return makeReport(usages, month, dimensions, map[types.UID]string{"old": "ml", "new": "ml"}, listedAt())
}

func TestReportShowsTeamsWithTheSumsOfTheirTree(t *testing.T) {
	r, notes := lastMonth(t, "team")
	p := reportPage(r, false)
	const want = `GPU-hours of 2029-12

TEAM                HELD   BUSY  UTIL  UNMEASURED  LOST
lab                 120.0  60.0  60%   20.0        7.0
  (its own people)  20.0   0.0   0%    0.0         0.0
  vision            100.0  60.0  75%   20.0        7.0
lab-2               110.0  ?     ?     110.0       0.0
  web               110.0  ?     ?     110.0       0.0
(unknown)           3.0    ?     ?     3.0         0.0
(in no team)        1.0    ?     ?     1.0         0.0
(total)             234.0  60.0  60%   134.0       7.0
`
	if got := p.text(false); got != want || len(notes) != 1 || !strings.HasPrefix(notes[0], "3.0 GPU-hours were carried over") {
		t.Errorf("got %q and\n%s", notes, got)
	}
	expectPrinted(t, &answer{value: r}, "json", `"teamPath": "lab-2/web", "held": 110, "busy": null, "idle": null, "unmeasured": 110`)
}

func TestReportByOtherDimensions(t *testing.T) {
	for by, want := range map[string]string{
		"namespace":      "ml 120.0 60.0 60% 20.0 7.0 7.0 0.0 other-3f2a1b9c 110.0 ? ? 110.0 0.0 0.0 0.0 (unknown) 3.0 ? ? 3.0 0.0 0.0 0.0 (others) 1.0",
		"model":          "H100 120.0 60.0 60% 20.0 7.0 7.0 0.0 (unknown) 113.0",
		"user,Team,user": "(its own people) bob 20.0 0.0 0% 0.0 0.0 0.0 0.0 vision 100.0 60.0 75% 20.0 7.0 7.0 0.0 ann 100.0",
	} {
		r, _ := lastMonth(t, by)
		expectPrinted(t, &answer{page: reportPage(r, true)}, "", want)
	}
}

func printedSheet(t *testing.T, sheet [][]string) string {
	t.Helper()
	var out bytes.Buffer
	cmd := &cobra.Command{}
	cmd.SetOut(&out)
	if err := (&sheetOutput{csv: true}).print(cmd, &answer{}, func() [][]string { return sheet }); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestReportAsCSVHasEachHourOnce(t *testing.T) {
	for by, want := range map[string]string{
		"team": `month,teamPath,team,held,busy,idle,unmeasured,lost,lostToPreemption,lostToFaults,heldWithTeamsBelow
2029-12,lab,lab,20,0,20,0,0,0,0,120
2029-12,lab/vision,vision,100,60,20,20,7,7,0,100
2029-12,lab-2,lab-2,0,,,0,0,0,0,110
`,
		"user,model": `month,user,model,held,busy,idle,unmeasured,lost,lostToPreemption,lostToFaults
2029-12,'=cmd(),(unknown),110,,,110,0,0,0
`,
	} {
		r, _ := lastMonth(t, by)
		if got := strings.ReplaceAll(printedSheet(t, reportSheet(r)), ".000000", ""); !strings.HasPrefix(got, want) {
			t.Errorf("by %s:\n%s", by, got)
		}
	}
}

func TestCellsHoldNoFormula(t *testing.T) {
	for cell, want := range map[string]string{
		"=1+1": "'=1+1", "+1": "'+1", "-1+1": "'-1+1", "@SUM(A1)": "'@SUM(A1)", "\t=1": "' =1", "\r\n=1": "'  =1", "＝1": "'＝1",
		"a;=1": "a;'=1", `a;"=1`: `a;'"=1`, "a\n=1": "a =1", "ann@example.com": "ann@example.com", "user-a": "user-a", "-10": "-10",
	} {
		if got := inert(cell); got != want {
			t.Errorf("%q becomes %q, want %q", cell, got, want)
		}
	}
}

func TestReportRefusesAMonthThatItCannotHave(t *testing.T) {
	for text, want := range map[string]string{
		"this": "2030-01", "last": "2029-12", "2028-12": "2028-12", "2028-11": "is not kept: GPU-hours go back 13 months, to 2028-12",
		"2030-02": "has not begun", "2029-13": "is no month: use one like 2030-01", "2029-12-01": "is no month", "": "is no month",
	} {
		month, err := hours.ParseMonth(text, listedAt())
		got := month.Format(accounting.MonthLayout)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestUserWhoHasOnlyAHistoryIsNotAmongTheAccounts(t *testing.T) {
	s := snapshotOf(v1alpha1.GangQueueStatus{})
	s.Usages = map[string]*v1alpha1.UserUsage{}
	for user, at := range map[string]time.Time{"gone": listedAt().AddDate(0, -2, 0), "forgiven": listedAt()} {
		s.Usages[user] = &v1alpha1.UserUsage{Spec: v1alpha1.UserUsageSpec{User: user}}
		accounting.Record(&s.Usages[user].Status.History, at, v1alpha1.UsageKey{}, v1alpha1.UsageAmounts{Held: 1})
	}
	if got := s.Accounts(); len(got) != 1 || got[0].User != "forgiven" {
		t.Errorf("the accounts are %+v", got)
	}
}
