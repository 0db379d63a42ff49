package quota

import (
	"slices"
	"testing"
)

func TestWhichQuotaDecidesPriorityClasses(t *testing.T) {
	const system = 2_000_001_000
	l := NewLedger()
	l.SetQuotas([]Quota{
		{Name: "everyone", Default: true, PriorityClasses: []string{}},
		{Name: "ml", Groups: []string{"ml"}, PriorityClasses: []string{"high", "urgent"}},
		{Name: "students", Groups: []string{"students"}, PriorityClasses: []string{"high"}},
		{Name: "more-gpus", Users: []string{"bob", "eve"}, PerUser: Resources{GPU: 8000}},
		{Name: "on-call", Users: []string{"ann"}, PriorityClasses: []string{"system-node-critical"}},
	})
	for name, tc := range map[string]struct {
		user User
		want []string
	}{
		"an empty list grants none":             {User{Name: "zed"}, nil},
		"a group's":                             {User{"zed", []string{"ml"}}, []string{"high", "urgent"}},
		"among equals, those that all list":     {User{"zed", []string{"ml", "students"}}, []string{"high"}},
		"a name beats a group":                  {User{"ann", []string{"ml"}}, []string{"system-node-critical"}},
		"unless its quota leaves the field out": {User{"bob", []string{"students"}}, []string{"high"}},
		"without a list, all but the system's":  {User{Name: "eve"}, []string{"high", "urgent"}},
	} {
		var got []string
		for class, value := range map[string]int32{"high": 100, "urgent": 1_000_000_000, "system-node-critical": system} {
			if l.PriorityClasses(tc.user).Grants(class, value) {
				got = append(got, class)
			}
		}
		if slices.Sort(got); !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
