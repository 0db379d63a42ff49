package quota

import (
	"testing"
	"time"
)

func TestWhichQuotaSetsATimeLimit(t *testing.T) {
	hours := func(n time.Duration) *time.Duration { return new(n * time.Hour) }
	ann, both := []string{"ann"}, User{Name: "ann", Groups: []string{"ml", "vision"}}
	ml := Quota{Name: "ml", Groups: []string{"ml"}, MaxRuntime: hours(48)}
	vision := Quota{Name: "vision", Groups: []string{"vision"}, MaxRuntime: hours(24)}
	for name, tc := range map[string]struct {
		quotas []Quota
		want   TimeLimit
	}{
		"none":                            {[]Quota{{Name: "ann", Users: ann}}, TimeLimit{}},
		"the default":                     {[]Quota{{Name: "all", Default: true, MaxRuntime: hours(1)}}, TimeLimit{time.Hour, "all"}},
		"the stricter of two groups":      {[]Quota{ml, vision}, TimeLimit{24 * time.Hour, "vision"}},
		"her own before a group's":        {[]Quota{ml, {Name: "ann", Users: ann, MaxRuntime: hours(96)}}, TimeLimit{96 * time.Hour, "ann"}},
		"a group's if her own sets none":  {[]Quota{ml, {Name: "ann", Users: ann}}, TimeLimit{48 * time.Hour, "ml"}},
		"zero lifts a group's":            {[]Quota{ml, {Name: "ann", Users: ann, MaxRuntime: hours(0)}}, TimeLimit{0, "ann"}},
		"but not that of an equal":        {[]Quota{{Name: "free", Groups: []string{"vision"}, MaxRuntime: hours(0)}, ml}, TimeLimit{48 * time.Hour, "ml"}},
		"the nearest team above her sets": {[]Quota{{Name: "org", MaxRuntime: hours(1)}, {Name: "lab", Parent: "org", MaxRuntime: hours(2)}, {Name: "ann", Users: ann, Parent: "lab"}}, TimeLimit{2 * time.Hour, "lab"}},
	} {
		l := NewLedger()
		l.SetQuotas(tc.quotas)
		if got := l.TimeLimits(both); got != (TimeLimits{MaxRuntime: tc.want}) {
			t.Errorf("%s: the limits are %+v, want a maxRuntime of %+v", name, got, tc.want)
		}
	}
}

func TestMaxRuntimeIsTheDefaultAndTheCeiling(t *testing.T) {
	for _, tc := range []struct {
		limit, stated, want time.Duration
		ended               bool
	}{{0, 0, 0, false}, {0, 5, 5, false}, {9, 0, 9, false}, {9, 5, 5, false}, {9, 9, 9, false}, {9, 10, 9, true}} {
		limits := TimeLimits{MaxRuntime: TimeLimit{Length: tc.limit}}
		if got, ended := limits.Runtime(tc.stated), limits.Ends(tc.stated); got != tc.want || ended != tc.ended {
			t.Errorf("%+v: it is planned with %d, and ended is %t", tc, got, ended)
		}
	}
}
