package quota

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var robot = serviceAccount("team", "robot")

// peopleOfTeam binds some subjects to the namespace team, and knows the groups of some users.
func peopleOfTeam(bound Subjects, known ...User) People {
	p := People{Bound: map[string]Subjects{"team": bound}, Groups: map[string][]string{}}
	for _, u := range known {
		for _, group := range u.Groups {
			p.Groups[u.Name] = append(p.Groups[u.Name], GroupDigest(group))
		}
	}
	return p
}

func limitsText(l *Ledger, u User) (lines []string) {
	for _, a := range l.Allowances(u) {
		lines = append(lines, fmt.Sprint(a.Quota, " ", a.Kind, " ", a.Name, " ", a.Limit))
	}
	return lines
}

func TestANamespaceHasTheMostGenerousLimitsOfItsPeople(t *testing.T) {
	a, b, ml := []string{"user-a"}, []string{"user-b"}, []string{"ml"}
	both := peopleOfTeam(Subjects{Users: []string{"user-a", "user-b"}})
	eightForA, eightForML := Quota{Name: "a", Users: a, PerUser: gpus(8)}, Quota{Name: "ml", Groups: ml, PerUser: gpus(8)}
	fromA, fromML := []string{"a perUser nvidia.com/gpu 8000"}, []string{"ml perUser nvidia.com/gpu 8000"}
	for name, tc := range map[string]struct {
		quotas []Quota
		people People
		want   []string
	}{
		"no limited person works there":   {[]Quota{eightForA}, peopleOfTeam(Subjects{Users: b}), nil},
		"an unlimited one does not lift":  {[]Quota{eightForA}, both, fromA},
		"the higher of two":               {[]Quota{eightForA, {Name: "b", Users: b, PerUser: gpus(2)}}, both, fromA},
		"a limit of zero":                 {[]Quota{{Name: "a", Users: a, PerUser: gpus(0)}}, both, []string{"a perUser nvidia.com/gpu 0"}},
		"a bound group":                   {[]Quota{eightForML}, peopleOfTeam(Subjects{Groups: ml}), fromML},
		"a group that no binding shows":   {[]Quota{eightForML}, peopleOfTeam(Subjects{Users: a}, userA), fromML},
		"a named member of a bound group": {[]Quota{eightForA}, peopleOfTeam(Subjects{Groups: []string{"vision"}}, userA), fromA},
		"everyone is bound":               {[]Quota{eightForA}, peopleOfTeam(Subjects{Groups: []string{everyoneGroup}}), fromA},
		"a person's own strictest counts": {
			[]Quota{{Name: "a", Users: a, PerUser: gpus(2)}, eightForML}, peopleOfTeam(Subjects{Users: a}, userA), []string{"a perUser nvidia.com/gpu 2000"},
		},
		"service accounts are no people": {
			[]Quota{{Name: "ci", Users: []string{"system:serviceaccount:ci:x"}, Groups: []string{"system:serviceaccounts:ci"}, PerUser: gpus(1)}},
			peopleOfTeam(Subjects{Users: []string{"system:serviceaccount:ci:x"}, Groups: []string{"system:serviceaccounts:ci", everyoneGroup}}), nil,
		},
		"a default covers it":       {[]Quota{eightForA, {Name: "d", Default: true, PerUser: gpus(1)}}, both, []string{"d perUser nvidia.com/gpu 1000"}},
		"a quota without limits":    {[]Quota{eightForA, {Name: "free", Users: []string{"namespace:team"}}}, both, nil},
		"one that names the robot":  {[]Quota{eightForA, {Name: "free", Users: []string{robot.Name}}}, both, nil},
		"of equals, one that waits": {[]Quota{{Name: "0", Users: b, PerUser: gpus(8), Reject: true}, eightForA}, both, fromA},
		"each limit by itself": {
			[]Quota{
				{Name: "a", Users: a, PerUser: Resources{GPU: 8000, "cpu": 4}, Models: map[string]int64{"a100": 1000}},
				{Name: "b", Users: b, PerUser: Resources{"cpu": 9, "memory": 5}, Models: map[string]int64{"A100": 2000}},
			},
			both, []string{"a perUser nvidia.com/gpu 8000", "b perUser cpu 9", "b perUser memory 5", "b gpuModels A100 2000"},
		},
		"hours by what they come to in a day": {
			[]Quota{{Name: "a", Users: a, Hours: &HoursLimit{20, Day}}, {Name: "b", Users: b, Hours: &HoursLimit{500, Month}}}, both, []string{"a gpuHours Day 20"},
		},
		"the total comes with the person": {
			[]Quota{{Name: "a", Users: a, PerUser: gpus(8), Total: gpus(32)}, {Name: "b", Users: b, PerUser: gpus(4)}},
			both, []string{"a perUser nvidia.com/gpu 8000", "a total nvidia.com/gpu 32000"},
		},
		"a smaller total does not": {[]Quota{eightForA, {Name: "b", Users: b, PerUser: gpus(64), Total: gpus(4)}}, both, fromA},
		"a total alone":            {[]Quota{eightForA, {Name: "b", Users: b, Total: gpus(16)}}, both, []string{"b total nvidia.com/gpu 16000"}},
	} {
		t.Run(name, func(t *testing.T) {
			l := ledgerOf(tc.quotas)
			l.SetPeople(tc.people)
			if diff := cmp.Diff(tc.want, limitsText(l, robot)); diff != "" {
				t.Error(diff)
			}
			if elsewhere := l.Allowances(serviceAccount("other", "robot")); slices.ContainsFunc(elsewhere, func(a Allowance) bool { return a.OfPeople }) {
				t.Errorf("another namespace has %v", elsewhere)
			}
		})
	}
}

func TestAHeldNamespaceHasOneAllowanceWithinItsTeamsTotal(t *testing.T) {
	second := serviceAccount("team", "second")
	team := Quota{Name: "ml", Groups: []string{"ml"}, PerUser: gpus(8), Total: gpus(12), Guaranteed: new(int64(4000))}
	l := ledgerOf([]Quota{team}, Charge{User: robot, Resources: gpus(6)})
	bound := peopleOfTeam(Subjects{Groups: team.Groups})
	if !l.SetPeople(bound) || l.SetPeople(bound) {
		t.Error("only the first SetPeople changes the limits")
	}
	if r := l.Check(second, gpus(3)); r == nil || r.Kind != PerUser || r.Account != "namespace:team" || r.Used != 6000 || !r.OfPeople {
		t.Errorf("a second service account gets %+v", r)
	}
	if r := l.Check(userA, gpus(7)); r == nil || r.Kind != Total || !l.Compete(userA, robot) {
		t.Errorf("the namespace does not count against the total: %+v", r)
	}
	if len(l.Floors(robot)) > 0 {
		t.Error("the namespace has a guarantee")
	}
	team.PerUser = gpus(9)
	l.SetQuotas([]Quota{team})
	if r := l.Check(second, gpus(3)); r != nil {
		t.Errorf("after a raise it gets %+v", r)
	}
	l.SetPeople(People{})
	if l.Limited(robot) || l.Check(userA, gpus(9)) != nil {
		t.Error("the namespace is still held after its people have left")
	}
}

func TestANamespaceMayHoldAsMuchAsItsLeastLimitedPersonInAnyOrder(t *testing.T) {
	most := func(l *Ledger, u User) (gpus int64) {
		for gpus = -1; gpus < 10 && l.Check(u, Resources{GPU: (gpus + 1) * 1000}) == nil; {
			gpus++
		}
		return gpus
	}
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func(prefix string) []string { return []string{fmt.Sprint(prefix, random.IntN(4))} }
		var quotas []Quota
		for i := range 4 {
			q := Quota{Name: fmt.Sprint("q", i), Users: pick("user-"), Groups: pick("group-"), PerUser: gpus(random.Int64N(6)), Reject: random.IntN(2) == 0}
			if random.IntN(2) == 0 {
				q.Total = gpus(random.Int64N(6))
			}
			quotas = append(quotas, q)
		}
		l, want := ledgerOf(quotas), int64(-1)
		var known []User
		var names []string
		for _, i := range random.Perm(6)[:3] {
			u := User{Name: fmt.Sprint("user-", i), Groups: pick("group-")}
			known, names = append(known, u), append(names, u.Name)
			if l.Limited(u) {
				want = max(want, most(l, u))
			}
		}
		l.SetPeople(peopleOfTeam(Subjects{Users: slices.Clone(names)}, known...))
		if l.Limited(robot) != (want >= 0) || want >= 0 && most(l, robot) != want {
			t.Errorf("seed %d: the namespace has %q, want at most %d GPUs", seed, limitsText(l, robot), want)
		}
		slices.Reverse(names)
		if l.SetPeople(peopleOfTeam(Subjects{Users: names}, known...)) {
			t.Errorf("seed %d: the order of the people changes the limits", seed)
		}
	}
}

func TestANamespaceMayNameThePriorityClassesOfItsPeopleButNotTheSystems(t *testing.T) {
	l := ledgerOf([]Quota{
		{Name: "a", Users: []string{"user-a"}, PriorityClasses: []string{"high", "system-node-critical"}},
		{Name: "b", Users: []string{"user-b"}, PriorityClasses: []string{"medium"}},
	})
	if !l.SetPeople(peopleOfTeam(Subjects{Users: []string{"user-a", "user-b", "unlimited"}})) {
		t.Error("no change is reported")
	}
	if diff := cmp.Diff(Classes{Quotas: []string{"a", "b"}, Names: []string{"high", "medium"}}, l.PriorityClasses(robot)); diff != "" {
		t.Error(diff)
	}
	if elsewhere := l.PriorityClasses(serviceAccount("other", "robot")); !elsewhere.Grants("highest", 1000) {
		t.Errorf("another namespace has %v", elsewhere)
	}
}
