package gang

import (
	"maps"
	"slices"
	"testing"

	"gangline.dev/gangline/pkg/quota"
)

func TestMinimum(t *testing.T) {
	group := func(waiting, need int) Group { return Group{Waiting: make([]*Member, waiting), Need: need} }
	for name, tc := range map[string]struct {
		groups []Group
		want   []int
	}{
		"what each group lacks":            {[]Group{group(4, 2), group(3, 0), group(1, 1)}, []int{2, 0, 1}},
		"no more than wait":                {[]Group{group(2, 5)}, []int{2}},
		"one member if it lacks none":      {[]Group{group(0, 0), group(3, -1), group(3, 0)}, []int{0, 1, 0}},
		"extras make up for no other need": {[]Group{group(2, -1), group(2, 1)}, []int{0, 1}},
	} {
		var got []int
		for _, members := range (&Gang{Groups: tc.groups}).Minimum() {
			got = append(got, len(members))
		}
		if !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}

func TestOnlyAShareAddsToTheCharge(t *testing.T) {
	requests := quota.Resources{"cpu": 2000}
	if got := DevicesFor(0, 10).Charge(requests, 40); !maps.Equal(got, quota.Resources{"cpu": 2000, quota.GPU: 250}) || len(requests) != 1 {
		t.Errorf("10 of 40 GiB are charged %v, and the requests are now %v", got, requests)
	}
	if got := DevicesFor(2, 0).Charge(requests, 40); !maps.Equal(got, requests) {
		t.Errorf("whole GPUs are charged %v, want the requests", got)
	}
}
