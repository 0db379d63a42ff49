package place_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/place"
	"gangline.dev/gangline/pkg/quota"
	. "gangline.dev/gangline/test/gangtest"
)

// byGroup lists the nodes of each group's members in a plan, as in "n0 n1 | n2".
func byGroup(plan *gang.Plan) string {
	nodes := make([][]string, len(plan.Gang.Groups))
	for _, a := range plan.Assignments {
		nodes[a.Member.Group] = append(nodes[a.Member.Group], a.Node)
	}
	var parts []string
	for _, names := range nodes {
		slices.Sort(names)
		parts = append(parts, strings.Join(names, " "))
	}
	return strings.Join(parts, " | ")
}

func TestGroups(t *testing.T) {
	rack := Within("rack")
	for _, tc := range []struct {
		name string
		// given has rack a with n0 and n1, and rack b with n2, n3 and n4.
		given func(w *World) *gang.Gang
		// want is the nodes, or the cause with the scope and the demand that it blames.
		want string
	}{
		{"each stays in a rack of its own", func(w *World) *gang.Gang {
			return w.Gang("g", 2, 8, rack, And(w.Gang("", 3, 8, rack)))
		}, "n0 n1 | n2 n3 n4"},
		{"which one group of that size cannot", func(w *World) *gang.Gang {
			return w.Gang("g", 5, 8, rack)
		}, "NeverWithin rack [{5 8 0}]"},
		{"the tighter scope chooses first", func(w *World) *gang.Gang {
			w.Tainted["n4"] = true
			w.Occupy("busy", "n0", Span(0, 0))
			return w.Gang("g", 1, 8, And(w.Gang("", 4, 4, rack)))
		}, "n1 | n2 n2 n3 n3"},
		{"a group that was shut out goes first", func(w *World) *gang.Gang {
			for _, node := range []string{"n0", "n1", "n2"} {
				w.Occupy("busy-"+node, node, 0, CPUs(60))
			}
			w.Occupy("half", "n3", Span(0, 3))
			w.Tainted["n4"] = true
			return w.Gang("g", 1, 4, And(w.Gang("", 1, 2, CPUs(8))))
		}, "n0 | n3"},
		{"a group without room stops all", func(w *World) *gang.Gang {
			w.Occupy("busy", "n4", Span(0, 0))
			return w.Gang("g", 1, 1, Within(gang.WithinNode), And(w.Gang("", 3, 8, rack)))
		}, "NoDomain rack [{3 8 0} {1 1 0}]"},
		{"groups that fit only by themselves", func(w *World) *gang.Gang {
			w.Occupy("busy", "n0", Span(0, 7))
			return w.Gang("g", 2, 8, rack, And(w.Gang("", 2, 8, rack)))
		}, "NotTogether rack [{4 8 0}]"},
		{"one group's extras do not take another's minimum", func(w *World) *gang.Gang {
			return w.Gang("g", 9, 8, Minimum(1), And(w.Gang("", 3, 8, rack)))
		}, "n0 n1 | n2 n3 n4"},
		{"nor keep its extras waiting", func(w *World) *gang.Gang {
			return w.Gang("g", 4, 8, Minimum(1), rack, And(w.Gang("", 2, 8, Minimum(1))))
		}, "n2 n3 n4 | n0 n1"},
		{"a running member anchors only its own group", func(w *World) *gang.Gang {
			w.Occupy("g", "n0", Span(0, 7))
			g := w.Gang("g", 1, 8, rack, And(w.Gang("", 2, 8, rack)))
			g.Waiting()[0].ID = "g/late"
			return g
		}, "n1 | n2 n3"},
		{"a gang that has its minimum grows in any group", func(w *World) *gang.Gang {
			return w.Gang("g", 1, 9, Minimum(0), And(w.Gang("", 1, 8, Minimum(0))))
		}, " | n0"},
		{"all are charged together", func(w *World) *gang.Gang {
			w.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "q", Default: true, PerUser: GPULimit(8)}})
			return w.Gang("g", 1, 8, And(w.Gang("", 1, 1)))
		}, "OverQuota  [{1 8 0} {1 1 0}]"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w := NewWorld(t, "rack")
			w.AddNodes(2, "hgx-h100", InDomains("a"))
			w.AddNodes(3, "hgx-h100", InDomains("b"))
			var got string
			if plan, reason := place.Preview(w.Cluster, tc.given(w), w, true); plan != nil {
				got = byGroup(plan)
			} else {
				got = fmt.Sprintf("%s %s %v", reason.Cause, reason.Within, reason.Demand)
			}
			if got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestAFailureGivesTheSameReasonEachTime(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "hgx-h100")
	w.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "q", Default: true, Models: map[string]int64{"H100": 4 * Milli}}})
	txn := w.Cluster.Begin(w)
	_, failure := place.Place(txn, place.Request{Gang: w.Gang("g", 2, 4)})
	first := failure.Reason(txn)
	if first.Cause != gang.OverQuota || !failure.OverModelLimit(txn) || failure.Hopeless(txn) {
		t.Fatalf("the reason is %+v, want only the limit on the model", first)
	}
	if again := failure.Reason(txn); !reflect.DeepEqual(first, again) || txn.Mark() != 0 {
		t.Errorf("the reason was %+v and is now %+v, with %d changes left in the transaction", first, again, txn.Mark())
	}
}
