package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	users, teams, datasets = 50, 5, 20
	// The first teams have a total, and the last ones a guarantee for each user.
	teamsWithTotal, teamsWithGuarantee = 2, 2
	// No quota limits these users.
	operator, prober, oddUser = "operator", "prober", "odd"

	// A gang's name begins with its kind.
	gangKind, serviceKind, probeKind, handoverKind, oddKind = "gang", "service", "probe", "handover", "odd"

	handoverNodes = 2
)

var (
	low, normal, high = priority{"low", -100}, priority{"normal", 0}, priority{"high", 100}

	// In general a service leaves one GPU of every tenth node, which only probes are small enough to take.
	general, research, batch, premium = pool{name: "general"}, pool{name: "research"}, pool{name: "batch"}, pool{name: "premium", tainted: true}
	// handoverPool is for the gangs that show how soon freed room is filled.
	handoverPool = pool{name: "handover", tainted: true}
)

// mix draws the gangs of Mixed. It does no I/O.
type mix struct {
	nodes, drawn int
	random       *rand.Rand
}

// placed is a gang that runs when the scheduler starts, with the place of each pod.
type placed struct {
	gang
	places []place
}

// place is a node, and the first of a run of its GPUs.
type place struct{ node, firstGPU int }

func datasetName(i int) string { return fmt.Sprintf("dataset-%d", i) }

func (m *mix) poolOf(node int) pool {
	switch percent := 100 * node / m.nodes; {
	case node >= m.nodes-handoverNodes:
		return handoverPool
	case percent < 50:
		return general
	case percent < 75:
		return research
	case percent < 90:
		return batch
	default:
		return premium
	}
}

// perUser, total and guarantee are in GPUs.
func (m *mix) perUser() int { return m.nodes * nodeGPUs * 5 / 100 }
func (m *mix) total() int   { return m.nodes * nodeGPUs * 16 / 100 }

func (m *mix) guarantee(team int) int {
	if team < teams-teamsWithGuarantee {
		return 0
	}
	return m.nodes * nodeGPUs / 250
}

func (m *mix) quota(team int) v1alpha1.UserQuotaSpec {
	spec := v1alpha1.UserQuotaSpec{PerUser: gpuCount(m.perUser()), Weight: float64(1 + team)}
	for user := team; user < users; user += teams {
		spec.Users = append(spec.Users, userName(user))
	}
	if team < teamsWithTotal {
		spec.Total = gpuCount(m.total())
	}
	if gpus := m.guarantee(team); gpus > 0 {
		spec.GuaranteedGPUs = new(int32(gpus))
	}
	return spec
}

// subteam returns a team of one user, below the team that the user has their limits from.
func subteam(user int) v1alpha1.UserQuotaSpec {
	return v1alpha1.UserQuotaSpec{Users: []string{userName(user)}, Parent: teamName(user % teams), Weight: float64(1 + user%3)}
}

func teamName(i int) string { return fmt.Sprintf("team-%d", i) }

// weighted returns an index, by the weights.
func (m *mix) weighted(weights ...int) int {
	sum := 0
	for _, weight := range weights {
		sum += weight
	}
	i := 0
	for left := m.random.IntN(sum); left >= weights[i]; i++ {
		left -= weights[i]
	}
	return i
}

func (m *mix) between(least, most int) int { return least + m.random.IntN(most-least+1) }

func (m *mix) nextName(kind string) string {
	m.drawn++
	return fmt.Sprintf("%s-%05d", kind, m.drawn)
}

// shape returns a gang with requests of its own, and a data set.
func (m *mix) shape(kind, user string, members, gpus int) gang {
	return gang{
		name: m.nextName(kind), user: user, members: members, gpus: gpus,
		milliCPU: gpus * m.between(2000, 9000), memoryMiB: gpus * m.between(8<<10, 60<<10), dataset: datasetName(m.random.IntN(datasets)),
	}
}

// draw returns a gang that could run on an empty cluster, and the number of its user.
func (m *mix) draw() (gang, int) {
	activity := make([]int, users)
	for user := range activity {
		activity[user] = 1000 / (user + 3)
	}
	user := m.weighted(activity...)
	in := []pool{{}, general, research, batch, premium}[m.weighted(15, 35, 20, 12, 18)]
	gpus := 1 + m.weighted(35, 22, 3, 20, 1, 3, 1, 15)
	if in == general || in.name == "" {
		gpus = max(2, gpus)
	}
	sizes := [][2]int{{1, 1}, {2, 2}, {3, 4}, {5, 8}, {9, 16}, {17, 48}}[m.weighted(55, 15, 14, 10, 4, 2)]
	g := m.shape(gangKind, userName(user), min(m.between(sizes[0], sizes[1]), m.perUser()/gpus, m.nodes/20), gpus)
	// Two pools are short even for the higher priorities, so that the line has all three.
	urgency := []int{85, 12, 3}
	switch in {
	case research:
		urgency = []int{40, 55, 5}
	case premium:
		urgency = []int{25, 35, 40}
	}
	g.pool, g.priority, g.ownClaims = in, []priority{low, normal, high}[m.weighted(urgency...)], m.random.IntN(10) == 0
	// This is a fifth of all gangs, of which 45% have several pods.
	if g.members > 1 && m.random.IntN(45) < 20 {
		g.apart = corev1.LabelHostname
	}
	if m.random.IntN(10) < 3 {
		g.runtime = time.Duration(m.between(30, 24*60)) * time.Minute
	}
	return g, user
}

// services returns the pods that hold all but one GPU of their nodes. No gang may evict them, and
// their ends are too far off to reserve behind.
func (m *mix) services() (all []placed) {
	for node := 0; m.poolOf(node) == general; node += 10 {
		g := m.shape(serviceKind, operator, 1, nodeGPUs-1)
		g.pool, g.priority, g.runtime = general, high, 90*24*time.Hour
		all = append(all, placed{g, []place{{node, 0}}})
	}
	return all
}

// settled returns a full cluster and a line behind it, as they would be after a long time: no gang
// in the line fits, or could evict others. It starts drawn gangs by guarantee and then by priority.
func (m *mix) settled(length int) (running []placed, line []gang) {
	type drawn struct {
		gang
		user int
	}
	var all []drawn
	for len(line) < length {
		for range length - len(line) + m.nodes/10 {
			g, user := m.draw()
			all = append(all, drawn{g, user})
		}
		slices.SortStableFunc(all, func(a, b drawn) int { return cmp.Compare(b.priority.value, a.priority.value) })
		running, line = m.services(), nil
		f := newFilling(m, running)
		var rest []drawn
		for _, d := range all {
			if places := f.take(d.gang, d.user, m.guarantee(d.user%teams)); places != nil {
				running = append(running, placed{d.gang, places})
			} else {
				rest = append(rest, d)
			}
		}
		for _, d := range rest {
			if places := f.take(d.gang, d.user, m.perUser()); places != nil {
				running = append(running, placed{d.gang, places})
			} else {
				line = append(line, d.gang)
			}
		}
	}
	m.random.Shuffle(len(line), func(i, j int) { line[i], line[j] = line[j], line[i] })
	return running, line[:length]
}

// filling is the GPUs in use while a cluster is filled, first fit in a random order of nodes.
type filling struct {
	mix           *mix
	order, onNode []int
	byUser        [users]int
	byTeam        [teams]int
}

func newFilling(m *mix, services []placed) *filling {
	f := &filling{mix: m, order: m.random.Perm(m.nodes), onNode: make([]int, m.nodes)}
	for _, service := range services {
		f.onNode[service.places[0].node] = service.gpus
	}
	return f
}

// take returns nil if the gang does not fit, or would take its user past the limit.
func (f *filling) take(g gang, user, limit int) (places []place) {
	gpus, team := g.members*g.gpus, user%teams
	if f.byUser[user]+gpus > limit || team < teamsWithTotal && f.byTeam[team]+gpus > f.mix.total() {
		return nil
	}
	for _, node := range f.order {
		if in := f.mix.poolOf(node); in != g.pool && (g.pool.name != "" || in.tainted) {
			continue
		}
		for first := f.onNode[node]; first+g.gpus <= nodeGPUs && len(places) < g.members; first += g.gpus {
			places = append(places, place{node, first})
			if g.apart != "" {
				break
			}
		}
	}
	if len(places) < g.members {
		return nil
	}
	for _, at := range places {
		f.onNode[at.node] += g.gpus
	}
	f.byUser[user] += gpus
	f.byTeam[team] += gpus
	return places
}
