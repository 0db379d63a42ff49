package quota

import (
	"math"
	"testing"
)

func TestSumsOfHugeChargesNeitherWrapNorDrift(t *testing.T) {
	huge := Charge{User: userA, Resources: Resources{GPU: 1 << 62}, Model: "A100"}
	quotas := []Quota{{Name: "q", Default: true, PerUser: gpus(8), Total: gpus(8), Models: map[string]int64{"A100": 8000}}}
	l := ledgerOf(quotas, Charge{User: userA, Resources: gpus(3), Model: "A100"})
	expect := func(when string, want int64) {
		t.Helper()
		allowances := l.Allowances(userA)
		if len(allowances) != 3 {
			t.Fatalf("%s: the limits are %+v", when, allowances)
		}
		for _, a := range allowances {
			if a.Used != want {
				t.Errorf("%s: %s has %d in use, want %d", when, a.Kind, a.Used, want)
			}
		}
	}
	l.Assume(Outlook{Reserved: []Charge{huge, huge, huge, huge}})
	expect("with huge reservations", math.MaxInt64)
	l.Assume(Outlook{})

	l.Add(huge)
	for range 4 {
		l.Add(huge)
		expect("with huge charges", math.MaxInt64)
		l.SetQuotas(quotas)
		expect("after the quotas were set again", math.MaxInt64)
		if got := l.Used(userA)[GPU]; got != math.MaxInt64 || l.Check(userA, gpus(1)) == nil {
			t.Errorf("with %d in use, one more GPU fits", got)
		}
	}
	for range 5 {
		l.Remove(huge)
	}
	expect("after they were removed", 3000)
}
