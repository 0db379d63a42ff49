package quota

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func gpus(n int64) Resources { return Resources{GPU: n * 1000} }

var (
	userA = User{Name: "user-a", Groups: []string{"ml", "vision"}}
	userB = User{Name: "user-b", Groups: []string{"ml"}}
)

func serviceAccount(namespace, name string) User {
	return User{Name: "system:serviceaccount:" + namespace + ":" + name, Groups: NamespaceUser(namespace).Groups}
}

func ledgerOf(quotas []Quota, charges ...Charge) *Ledger {
	l := NewLedger()
	l.SetQuotas(quotas)
	for _, c := range charges {
		l.Add(c)
	}
	return l
}

func TestWhichLimitsBind(t *testing.T) {
	named, ml, vision := []string{"user-a"}, []string{"ml"}, []string{"vision"}
	for name, tc := range map[string]struct {
		quotas []Quota
		want   []string
	}{
		"nothing covers the user": {[]Quota{{Name: "q", Users: []string{"user-b"}, PerUser: gpus(1)}}, nil},
		"the default covers the rest": {
			[]Quota{{Name: "d", Default: true, PerUser: gpus(2)}, {Name: "q", Users: []string{"user-b"}, PerUser: gpus(1)}},
			[]string{"d perUser nvidia.com/gpu 2000"},
		},
		"a group takes the user from under the default": {
			[]Quota{{Name: "d", Default: true, PerUser: Resources{GPU: 2000, "cpu": 1}, Total: gpus(3)}, {Name: "g", Groups: ml, PerUser: gpus(4)}},
			[]string{"g perUser nvidia.com/gpu 4000"},
		},
		"a name beats a group, limit by limit": {
			[]Quota{{Name: "g", Groups: ml, PerUser: Resources{GPU: 4000, "cpu": 9}}, {Name: "n", Users: named, PerUser: gpus(16)}},
			[]string{"n perUser nvidia.com/gpu 16000", "g perUser cpu 9"},
		},
		"the strictest of equals wins": {
			[]Quota{{Name: "a", Groups: ml, PerUser: gpus(8)}, {Name: "b", Groups: vision, PerUser: gpus(4)}},
			[]string{"b perUser nvidia.com/gpu 4000"},
		},
		"Reject is the stricter of two equal limits": {
			[]Quota{{Name: "a", Groups: ml, PerUser: gpus(4)}, {Name: "b", Groups: ml, PerUser: gpus(4), Reject: true}},
			[]string{"b perUser nvidia.com/gpu 4000"},
		},
		"every covering total applies, once": {
			[]Quota{{Name: "g", Users: named, Groups: userA.Groups, Total: gpus(32)}, {Name: "h", Groups: ml, Total: gpus(64)}},
			[]string{"g total nvidia.com/gpu 32000", "h total nvidia.com/gpu 64000"},
		},
		"a model's name is one limit however it is written": {
			[]Quota{{Name: "g", Groups: ml, Models: map[string]int64{"a100-80gb": 1000}}, {Name: "n", Users: named, Models: map[string]int64{"A100 80GB": 4000}}},
			[]string{"n gpuModels A100 80GB 4000"},
		},
		"a named limit on hours replaces a group's of any period": {
			[]Quota{{Name: "g", Groups: ml, Hours: &HoursLimit{10, Day}}, {Name: "n", Users: named, Hours: &HoursLimit{500, Month}}},
			[]string{"n gpuHours Month 500"},
		},
		"equal limits on hours of different periods both apply": {
			[]Quota{{Name: "a", Groups: ml, Hours: &HoursLimit{10, Day}}, {Name: "b", Groups: vision, Hours: &HoursLimit{500, Month}}},
			[]string{"a gpuHours Day 10", "b gpuHours Month 500"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, a := range ledgerOf(tc.quotas).Allowances(userA) {
				got = append(got, fmt.Sprint(a.Quota, " ", a.Kind, " ", a.Name, " ", a.Limit))
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestCheck(t *testing.T) {
	l := ledgerOf(
		[]Quota{{Name: "q", Groups: []string{"ml"}, PerUser: Resources{GPU: 8000, "cpu": 4000}, Total: gpus(10)}},
		Charge{User: userA, Resources: gpus(6)}, Charge{User: userB, Resources: Resources{GPU: 1000, "cpu": 9000}},
	)
	own := Allowance{Kind: PerUser, Quota: "q", Account: "user-a", Name: GPU, Limit: 8000, Used: 6000}
	for name, tc := range map[string]struct {
		user User
		ask  Resources
		want *Refusal
	}{
		"exactly the limit": {userA, gpus(2), nil},
		"past it":           {userA, gpus(4), &Refusal{Allowance: own, Ask: 4000}},
		"never":             {userA, gpus(9), &Refusal{Allowance: own, Ask: 9000, Never: true}},
		"an absurd ask":     {userA, Resources{GPU: math.MaxInt64}, &Refusal{Allowance: own, Ask: math.MaxInt64, Never: true}},
		"never beats not now": {userA, Resources{GPU: 4000, "cpu": 5000},
			&Refusal{Allowance: Allowance{Kind: PerUser, Quota: "q", Account: "user-a", Name: "cpu", Limit: 4000}, Ask: 5000, Never: true}},
		"past the total": {userB, gpus(4),
			&Refusal{Allowance: Allowance{Kind: Total, Quota: "q", Account: "user-b", Name: GPU, Limit: 10000, Used: 7000}, Ask: 4000}},
		"over a limit on what is not asked for": {userB, gpus(1), nil},
		"not covered":                           {User{Name: "user-c"}, gpus(1000), nil},
	} {
		if diff := cmp.Diff(tc.want, l.Check(tc.user, tc.ask)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestSpentHoursStopOnlyGPUs(t *testing.T) {
	l := ledgerOf([]Quota{{Name: "q", Default: true, Hours: &HoursLimit{Limit: 5000, Per: Week}}})
	l.SetSpent("user-a", Spent{Week: 4999, Month: 90000})
	if r := l.Check(userA, gpus(100)); r != nil {
		t.Errorf("with time left: %+v", r)
	}
	l.SetSpent("user-a", Spent{Week: 5000})
	if r := l.Check(userA, gpus(100)); r == nil || r.Kind != Hours || r.Never {
		t.Errorf("with the hours spent: %+v", r)
	}
	if l.Check(userA, Resources{"cpu": 1}) != nil || l.Check(userB, gpus(1)) != nil {
		t.Error("the spent hours stop a pod without GPUs, or another user")
	}
	l.SetSpent("user-a", nil)
	if r := l.Check(userA, gpus(1)); r != nil {
		t.Errorf("in a new period: %+v", r)
	}
}

func TestServiceAccountsShareTheirNamespaceUnlessNamed(t *testing.T) {
	one, two := serviceAccount("team", "one"), serviceAccount("team", "two")
	everyone := Quota{Name: "d", Default: true, PerUser: gpus(4)}
	l := ledgerOf([]Quota{everyone}, Charge{User: one, Resources: gpus(3)}, Charge{User: NamespaceUser("team"), Resources: gpus(1)})
	if r := l.Check(two, gpus(1)); r == nil || r.Account != "namespace:team" || r.Used != 4000 {
		t.Errorf("a second service account: %+v", r)
	}
	l.SetQuotas([]Quota{everyone, {Name: "n", Users: []string{one.Name}, PerUser: gpus(3)}})
	if r := l.Check(two, gpus(3)); r != nil {
		t.Errorf("the named account's pods are still charged to the namespace: %+v", r)
	}
	if r := l.Check(one, gpus(1)); r == nil || r.Account != one.Name || r.Used != 3000 {
		t.Errorf("the named account: %+v", r)
	}
}

func TestMatchModel(t *testing.T) {
	for _, tc := range []struct {
		name, model string
		want        bool
	}{
		{"A100", "NVIDIA A100-SXM4-80GB", true}, {" a100 80gb ", "NVIDIA A100-SXM4-80GB", true},
		{"NVIDIA-H100-80GB-HBM3", "NVIDIA H100 80GB HBM3", true}, {"A10", "NVIDIA A10", true},
		{"A10", "NVIDIA A100-SXM4-80GB", false}, {"A100", "NVIDIA A10", false}, {"A10", "NVIDIA A10G", false},
		{"H200", "NVIDIA GH200 480GB", false}, {"A100 40GB", "NVIDIA A100-SXM4-80GB", false},
		{"80GB A100", "NVIDIA A100-SXM4-80GB", false}, {"-", "NVIDIA A10", false}, {"A10", "", false},
	} {
		if got := MatchModel(tc.name, tc.model); got != tc.want {
			t.Errorf("MatchModel(%q, %q) = %v", tc.name, tc.model, got)
		}
	}
}

func TestResourcesAddSaturates(t *testing.T) {
	r := Resources{"memory": 5, "cpu": 1}
	r.Add(Resources{"memory": 1 << 46, "cpu": 2}, math.MaxInt32)
	if diff := cmp.Diff(Resources{"memory": math.MaxInt64, "cpu": 1 + 2*math.MaxInt32}, r); diff != "" {
		t.Error(diff)
	}
}

func TestIdleUsersAreForgottenAndChargesAreNot(t *testing.T) {
	l := ledgerOf([]Quota{{Name: "q", Default: true, Total: gpus(4)}}, Charge{User: userA, Resources: gpus(4)})
	for i := range 5 * minRoom {
		if l.Check(User{Name: fmt.Sprint("visitor-", i)}, gpus(1)) == nil {
			t.Fatalf("the charge was lost after %d visitors", i)
		}
	}
	if n := len(l.holders); n > 2*minRoom {
		t.Errorf("%d users are remembered", n)
	}
}

// world works every answer out from a plain list of charges.
type world struct {
	quotas  []Quota
	charges []Charge
}

func (w *world) payer(u User) User {
	named := slices.ContainsFunc(w.quotas, func(q Quota) bool { return slices.Contains(q.Users, u.Name) })
	if u.Namespace() != "" && !named {
		return NamespaceUser(u.Namespace())
	}
	return u
}

// rank is 3 for a quota that names u, 2 for a group, 1 for a default that applies, and otherwise 0.
func (w *world) rank(q Quota, u User) int {
	u = w.payer(u)
	direct := func(q Quota) int {
		if slices.Contains(q.Users, u.Name) {
			return 3
		}
		if slices.ContainsFunc(q.Groups, func(g string) bool { return slices.Contains(u.Groups, g) }) {
			return 2
		}
		return 0
	}
	if q.Default && !slices.ContainsFunc(w.quotas, func(q Quota) bool { return direct(q) > 0 }) {
		return 1
	}
	return direct(q)
}

func (w *world) own(u User, limits func(Quota) map[string]int64, name string) (limit int64, ok bool) {
	best := 0
	for _, q := range w.quotas {
		if n, set := limits(q)[name]; set {
			if rank := w.rank(q, u); rank > best || rank == best && n < limit {
				best, limit = rank, n
			}
		}
	}
	return limit, best > 0
}

func (w *world) sum(name string, counts func(Charge) bool) (n int64) {
	for _, c := range w.charges {
		if counts(c) {
			n += c.Resources[name]
		}
	}
	return n
}

func (w *world) verdict(u User, ask Resources) (refused, never bool) {
	for name, amount := range ask {
		judge := func(limit, used int64) { refused, never = refused || used+amount > limit, never || amount > limit }
		if limit, ok := w.own(u, func(q Quota) map[string]int64 { return q.PerUser }, name); ok {
			judge(limit, w.sum(name, func(c Charge) bool { return w.payer(c.User).Name == w.payer(u).Name }))
		}
		for _, q := range w.quotas {
			if limit, ok := q.Total[name]; ok && w.rank(q, u) > 0 {
				judge(limit, w.sum(name, func(c Charge) bool { return w.rank(q, c.User) > 0 }))
			}
		}
	}
	return refused, never
}

func TestLedgerAgreesWithBruteForce(t *testing.T) {
	users := []User{userA, {Name: "user-a"}, userB, {Name: "user-c"}, serviceAccount("team", "one"), serviceAccount("team", "two"), NamespaceUser("team")}
	groups := []string{"ml", "vision", "system:serviceaccounts:team"}
	models := []string{"", "NVIDIA A10", "NVIDIA A100-SXM4-40GB", "NVIDIA A100-SXM4-80GB"}
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 0))
		some := func(least, spread int64, names ...string) map[string]int64 {
			r := map[string]int64{}
			for _, name := range names {
				if rng.IntN(3) > 0 {
					r[name] = least + rng.Int64N(spread)
				}
			}
			return r
		}
		l, w := NewLedger(), &world{}
		for step := range 200 {
			u := users[rng.IntN(len(users))]
			switch n := rng.IntN(10); {
			case n == 0:
				w.quotas = nil
				for i := range rng.IntN(5) {
					w.quotas = append(w.quotas, Quota{
						Name: fmt.Sprint(i), Default: rng.IntN(3) == 0,
						Users: []string{users[rng.IntN(len(users))].Name}[:rng.IntN(2)], Groups: []string{groups[rng.IntN(len(groups))]}[:rng.IntN(2)],
						PerUser: some(0, 20, GPU, "cpu"), Total: some(0, 40, GPU, "cpu"), Models: some(0, 9, "A100"),
					})
				}
				l.SetQuotas(w.quotas)
			case n < 6 && len(w.charges) > 0:
				i := rng.IntN(len(w.charges))
				l.Remove(w.charges[i])
				w.charges = slices.Delete(w.charges, i, i+1)
			default:
				c := Charge{User: u, Resources: some(1, 8, GPU, "cpu"), Model: models[rng.IntN(len(models))]}
				l.Add(c)
				w.charges = append(w.charges, c)
			}

			u, ask := users[rng.IntN(len(users))], some(1, 8, GPU, "cpu")
			refused, never := w.verdict(u, ask)
			if r := l.Check(u, ask); refused != (r != nil) || r != nil && r.Never != never {
				t.Fatalf("seed %d, step %d: %v asks for %v: got %+v, want refused %v and never %v", seed, step, u, ask, r, refused, never)
			}
			var got, want []int64
			for _, m := range l.Models(u) {
				got = append(got, m.Limit, m.Used)
			}
			if limit, ok := w.own(u, func(q Quota) map[string]int64 { return q.Models }, "A100"); ok {
				want = []int64{limit, w.sum(GPU, func(c Charge) bool {
					return w.payer(c.User).Name == w.payer(u).Name && slices.Contains(models[2:], c.Model)
				})}
			}
			if !slices.Equal(got, want) {
				t.Fatalf("seed %d, step %d: %v has the model limit and use %v, want %v", seed, step, u, got, want)
			}
		}
	}
}

func BenchmarkCheckAddRemove(b *testing.B) {
	var quotas []Quota
	for i := range 1000 {
		quotas = append(quotas, Quota{Name: fmt.Sprint(i), Users: []string{fmt.Sprint("user-", i)}, Groups: []string{fmt.Sprint("group-", i)}, PerUser: gpus(8), Total: gpus(32)})
	}
	l := ledgerOf(quotas)
	c := Charge{User: User{Name: "user-7", Groups: []string{"group-9"}}, Resources: Resources{GPU: 1000, "cpu": 4000, "memory": 1 << 30}, Model: "NVIDIA A10"}
	for b.Loop() {
		if l.Check(c.User, c.Resources) != nil {
			b.Fatal("refused")
		}
		l.Add(c)
		l.Remove(c)
	}
}

func TestGuaranteeIsSettledLikeALimit(t *testing.T) {
	floor := func(n int64) *int64 { return &n }
	l := ledgerOf([]Quota{
		{Name: "default", Default: true, Guaranteed: floor(1)},
		{Name: "large", Groups: []string{"team"}, Guaranteed: floor(8)},
		{Name: "small", Groups: []string{"team"}, Guaranteed: floor(4)},
		{Name: "none", Users: []string{"demoted"}, Guaranteed: floor(0)},
		{Name: "silent", Users: []string{"named"}, PerUser: gpus(16)},
	})
	for name, want := range map[string]int64{"member": 4, "demoted": 0, "named": 4} {
		if got := ownFloor(l, User{Name: name, Groups: []string{"team"}}); got != want {
			t.Errorf("%s is guaranteed %d, want %d", name, got, want)
		}
	}
	if got := ownFloor(l, User{Name: "stranger"}); got != 1 {
		t.Errorf("a stranger is guaranteed %d, want 1", got)
	}
}

func TestSharesThatFillAGPUCountAsAtMostOne(t *testing.T) {
	for size := 1; size <= 300; size++ {
		for gib := 1; gib <= size; gib++ {
			if share := Share(gib, size); share < 1 || share*int64(size/gib) > 1000 || (share+1)*int64(size) <= 1000*int64(gib) {
				t.Fatalf("%d of %d GiB count as %d", gib, size, share)
			}
		}
	}
}

func ownFloor(l *Ledger, u User) (gpus int64) {
	for _, f := range l.Floors(u) {
		gpus += f.GPUs
	}
	return gpus
}
