package outage

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

var start = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// silences returns the nodes n0, n1 and so on, which fell silent so many seconds after the start.
func silences(seconds ...int) map[string]Silence {
	all := map[string]Silence{}
	for i, s := range seconds {
		since := start.Add(time.Duration(s) * time.Second)
		all[fmt.Sprint("n", i)] = Silence{Since: since, Counted: since}
	}
	return all
}

func TestOnlyMostNodesAtOnceAreAnOutage(t *testing.T) {
	for name, c := range map[string]struct {
		nodes   int
		seconds []int
		want    []string
	}{
		"the only node":                         {1, []int{0}, nil},
		"one of two":                            {2, []int{0}, nil},
		"both":                                  {2, []int{0, 5}, []string{"n0", "n1"}},
		"half":                                  {4, []int{0, 5}, nil},
		"most":                                  {5, []int{0, 5, 50}, []string{"n0", "n1", "n2"}},
		"most, one by one over days":            {4, []int{0, 90000, 180000}, nil},
		"most of those left, beside a dead one": {4, []int{0, 90000, 90005}, []string{"n1", "n2"}},
	} {
		silent := silences(c.seconds...)
		got := Judge(silent, c.nodes, start)
		slices.Sort(got)
		if !slices.Equal(got, c.want) || slices.ContainsFunc(got, func(name string) bool { return !silent[name].Widespread }) {
			t.Errorf("%s: %v changed, want %v: %v", name, got, c.want, silent)
		}
	}
}

func TestWaitBeginsAgainWhenAnOutageEnds(t *testing.T) {
	silent, later := silences(0, 1, 2), start.Add(time.Hour)
	Judge(silent, 3, start)
	delete(silent, "n0")
	if changed := Judge(silent, 3, later); changed != nil {
		t.Errorf("with two of three still silent, %v changed", changed)
	}
	delete(silent, "n1")
	Judge(silent, 3, later)
	if got := silent["n2"]; got.Widespread || !got.Counted.Equal(later) {
		t.Errorf("the last node is %+v", got)
	}
}
