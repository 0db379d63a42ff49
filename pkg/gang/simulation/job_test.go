package simulation

import (
	"fmt"
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/lifecycle"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/test/gangtest"
)

// job is a workload, and the pods that it has now.
type job struct {
	key, owner string
	// roles are in the order of their ranks. Only the last has extras.
	roles []*role
	// wishes is the part of the Spec that does not depend on the pods.
	wishes lifecycle.Spec
	grace  time.Duration
	// pods are in the order of their ranks.
	pods       []*pod
	controller controller
	// rejoins is true if its other members can go on while one is replaced.
	rejoins bool
	// releases counts how often it was released, and releasedAt is the last time.
	releases   int
	releasedAt time.Time
}

// role is the pods of one template.
type role struct {
	name string
	// It has pods from the rank first on, and can do without extra of them.
	first, pods, extra int
	gpus, gib          int
	cpus               int64
	volume             bool
	// staged is true if its pods are made only while those of the other role run.
	staged    bool
	succeeded int
}

func (r *role) need() int { return min(r.pods-r.extra, r.pods-r.succeeded) }

// volume is the Pod of a member that has one.
type volume struct{}

func hasVolume(m *gang.Member) bool { return m.Pod != nil }

func randomJob(d dice) *job {
	j := &job{
		owner: pick(d, users...), grace: pick(d, time.Second, 30*time.Second, 2*time.Minute),
		wishes: lifecycle.Spec{
			Ranked: true, ByRole: true, NVLink: pick(d, gang.Preferred, gang.Required, gang.Any), Priority: pick[int32](d, 0, 0, 1, 2),
			Within:  pick(d, "", "", "", "", "rack", "rack", gang.WithinNode, gang.WithinNVLink),
			Runtime: pick(d, 0, 0, 10*time.Minute, 40*time.Minute), NeverPreempts: d.oneIn(8), NeverEdited: !d.oneIn(5),
		},
		controller: controller{
			work: d.between(5*time.Minute, 30*time.Minute), backsOff: !d.oneIn(3), awaitsEnd: d.oneIn(2), bare: d.oneIn(10),
			stageDelay: pick(d, time.Second, time.Minute, 8*time.Minute),
		},
	}
	if d.oneIn(4) {
		j.wishes.Segments = gang.Segments{Size: 2 + d.IntN(2), Within: pick(d, gang.WithinNVLink, gang.WithinNode, "rack")}
	}
	j.wishes.Recreates, j.wishes.ReplacesLost = !j.controller.bare, !j.controller.bare
	j.rejoins, j.controller.suspends = d.oneIn(4), !j.controller.bare && d.oneIn(2)
	workers := &role{name: "worker", pods: 1 + d.IntN(4), gpus: pick(d, 0, 1, 1, 2, 2, 4, 8), cpus: pick[int64](d, 1, 4, 20), volume: d.oneIn(6)}
	if workers.gpus == 0 {
		workers.gib = pick(d, 4, 12, 20)
	}
	if d.oneIn(3) {
		workers.extra = d.IntN(workers.pods)
	}
	j.roles = []*role{workers}
	if d.oneIn(2) {
		head := &role{name: "head", pods: 1, gpus: pick(d, 0, 1, 4), cpus: pick[int64](d, 2, 16)}
		j.roles, workers.first = []*role{head, workers}, 1
		pick(d, head, workers).staged = !j.controller.bare && d.oneIn(2)
	} else if d.oneIn(2) {
		// The user has stated the minimum, and any members will do for it.
		j.wishes.ByRole, j.wishes.Ranked = false, d.oneIn(2)
	}
	return j
}

func (j *job) String() string {
	s, c := j.wishes, j.controller
	text := fmt.Sprintf("%s priority=%d nvlink=%d within=%q runtime=%s byRole=%t neverEdited=%t backsOff=%t awaitsEnd=%t bare=%t suspends=%t rejoins=%t",
		j.owner, s.Priority, s.NVLink, s.Within, s.Runtime, s.ByRole, s.NeverEdited, c.backsOff, c.awaitsEnd, c.bare, c.suspends, j.rejoins)
	for _, r := range j.roles {
		text += fmt.Sprintf(" %+v", *r)
	}
	return text
}

// member returns one of a role. As in internal/workload, a placeholder has no volume.
func (j *job) member(id string, r *role, rank int) *gang.Member {
	m := &gang.Member{
		ID: id, Gang: j.key, Role: r.name, Rank: rank, Devices: gang.DevicesFor(r.gpus, r.gib), Shape: fmt.Sprint(r.cpus),
		Owner: quota.User{Name: j.owner}, Charge: quota.Resources{"cpu": r.cpus},
	}
	if r.gpus > 0 {
		m.Charge[quota.GPU] = int64(r.gpus) * gangtest.Milli
	}
	if r.volume && !lifecycle.IsPlaceholder(m) {
		m.Pod, m.Entangled = volume{}, true
	}
	return m
}

func (j *job) pod(id string) *pod {
	for _, p := range j.pods {
		if p.member.ID == id {
			return p
		}
	}
	return nil
}

func (j *job) count(is func(*pod) bool) (n int) {
	for _, p := range j.pods {
		if is(p) {
			n++
		}
	}
	return n
}

// lacks returns how many more pods of some sort a role needs.
func (j *job) lacks(r *role, is func(*pod) bool) int {
	return max(0, r.need()-j.count(func(p *pod) bool { return p.role == r && is(p) }))
}

// hasMinimum reports whether each role has the pods of some sort that it needs.
func (j *job) hasMinimum(is func(*pod) bool) bool {
	return !slices.ContainsFunc(j.roles, func(r *role) bool { return j.lacks(r, is) > 0 })
}

// freeRanks returns those of a role that no pod of some sort has.
func (j *job) freeRanks(r *role, is func(*pod) bool) (ranks []int) {
	for rank := r.first; rank < r.first+r.pods; rank++ {
		if j.count(func(p *pod) bool { return p.member.Rank == rank && is(p) }) == 0 {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// describe does what workload.Describe does, given which pods are not ending and which have a place.
func (j *job) describe(active, placed func(*pod) bool) (spec lifecycle.Spec, extras map[*pod]bool) {
	spec, extras = j.wishes, map[*pod]bool{}
	activeAndPlaced := func(p *pod) bool { return active(p) && placed(p) }
	incomplete, withoutPlace := false, 0
	for _, r := range j.roles {
		spec.Min += r.need()
		withoutPlace += j.lacks(r, activeAndPlaced)
		missing := j.lacks(r, active)
		if !r.staged {
			incomplete = incomplete || missing > 0
			continue
		}
		for _, rank := range j.freeRanks(r, active)[:missing] {
			spec.Later = append(spec.Later, j.member(lifecycle.PlaceholderID(fmt.Sprint(j.key, "/", rank)), r, rank))
		}
	}
	if !spec.ByRole {
		return spec, nil
	}
	// Pods that have a place count as needed before those that have none.
	seen := map[*role]int{}
	for _, hasPlace := range []bool{true, false} {
		for _, p := range j.pods {
			if active(p) && placed(p) == hasPlace {
				seen[p.role]++
				extras[p] = seen[p.role] > p.role.need()
			}
		}
	}
	// The extras of one role do not make up for what another lacks.
	if incomplete {
		spec.Min = max(spec.Min, j.count(active)+len(spec.Later)+1)
	} else if withoutPlace > 0 {
		spec.Min = max(spec.Min, j.count(activeAndPlaced)+withoutPlace)
	}
	return spec, extras
}
