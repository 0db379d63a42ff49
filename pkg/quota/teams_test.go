package quota

import (
	"fmt"
	"maps"
	"testing"
)

func TestWhichTeamAPersonInSeveralIsChargedTo(t *testing.T) {
	l := NewLedger()
	l.SetQuotas([]Quota{
		{Name: "lab", Groups: []string{"lab"}, Users: []string{"head"}},
		{Name: "vision", Groups: []string{"vision"}, Parent: "lab"},
		{Name: "speech", Groups: []string{"speech"}, Parent: "lab"},
		{Name: "more-memory", Users: []string{"hungry"}},
		{Name: "guests", Default: true, Weight: 0.5},
	})
	for _, c := range []struct {
		user User
		want string
	}{
		{User{"head", []string{"vision"}}, "lab"},
		{User{"a", []string{"lab", "vision"}}, "vision"},
		{User{"a", []string{"vision", "speech"}}, "speech"},
		{User{"hungry", []string{"vision"}}, "vision"},
		{User{"hungry", nil}, ""},
		{User{"stranger", nil}, "guests"},
	} {
		if got := l.TeamOf(c.user).Name; got != c.want {
			t.Errorf("%v is charged to %q, want %q", c.user, got, c.want)
		}
	}
}

func TestATotalBindsAllTeamsBelowIt(t *testing.T) {
	quotas := []Quota{
		{Name: "lab", Total: Resources{GPU: 8000}},
		{Name: "imaging", Parent: "lab"},
		{Name: "vision", Users: []string{"a"}, Parent: "imaging"},
		{Name: "speech", Users: []string{"b"}, Parent: "lab"},
	}
	l := NewLedger()
	l.Add(Charge{User: User{Name: "a"}, Resources: Resources{GPU: 6000}})
	l.SetQuotas(quotas)
	if r := l.Check(User{Name: "b"}, Resources{GPU: 3000}); r == nil || r.Quota != "lab" || r.Used != 6000 {
		t.Errorf("the refusal is %+v", r)
	}
	if r := l.Check(User{Name: "b"}, Resources{GPU: 2000}); r != nil {
		t.Errorf("what fits is refused: %+v", r)
	}
	if lab := l.Teams().Teams[0]; lab.Held() != 6000 || lab.HeldByPeople() != 0 {
		t.Errorf("the lab holds %d, and its own people %d", lab.Held(), lab.HeldByPeople())
	}
}

func TestTeamWithAnUnusableParentIsAtTheTop(t *testing.T) {
	quotas := []Quota{
		{Name: "orphan", Parent: "gone"}, {Name: "self", Parent: "self"},
		{Name: "hen", Parent: "egg"}, {Name: "egg", Parent: "hen"}, {Name: "chick", Parent: "hen"}, {Name: "d0"},
	}
	for i := range MaxDepth + 1 {
		quotas = append(quotas, Quota{Name: fmt.Sprint("d", i+1), Parent: fmt.Sprint("d", i)})
	}
	want := map[string]Flaw{"orphan": MissingParent, "self": Cycle, "hen": Cycle, "egg": Cycle, "d8": TooDeep}
	if got := Flaws(quotas); !maps.Equal(got, want) {
		t.Errorf("the flaws are %v, want %v", got, want)
	}
	l, teams := NewLedger(), 0
	l.SetQuotas(quotas)
	for team := range l.Teams().All() {
		teams++
		if team.Flaw != "" && team.Depth != 1 {
			t.Errorf("%s is at depth %d", team.Name, team.Depth)
		}
	}
	if teams != len(quotas)+1 {
		t.Errorf("the tree has %d teams with its root, of %d quotas", teams, len(quotas))
	}
}

func TestFloorsThatCannotAllBeMet(t *testing.T) {
	l := NewLedger()
	l.SetQuotas([]Quota{
		{Name: "lab", TotalGuaranteed: new(int64(4)), Total: Resources{GPU: 10}},
		{Name: "vision", Parent: "lab", TotalGuaranteed: new(int64(6))},
		{Name: "speech", Parent: "lab", TotalGuaranteed: new(int64(6))},
		{Name: "shop", TotalGuaranteed: new(int64(8))},
		{Name: "guests", Weight: 1},
	})
	inLab := Shortfall{Total: "lab", GPUs: 10, Promised: 12}
	for gpus, want := range map[int64]map[string]Shortfall{
		18: {"lab": inLab, "vision": inLab, "speech": inLab},
		17: {"lab": inLab, "vision": inLab, "speech": inLab, "shop": {GPUs: 17, Promised: 18}},
	} {
		if got := l.Teams().Shortfalls(gpus); !maps.Equal(got, want) {
			t.Errorf("with %d GPUs the shortfalls are %v, want %v", gpus, got, want)
		}
	}
}
