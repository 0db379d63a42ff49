// Package fair says whose turn it is: down the tree of teams by weight, and then between a team's
// people. It counts the GPUs that each holds now, and those that they used lately.
//
// It must not know what waits, nor what else decides the order of the line.
package fair

import (
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/quota"
)

// Shares follows what the owners in a cluster hold.
type Shares struct {
	cluster *cluster.Cluster
	// halfLife is 0 if past use does not count.
	halfLife time.Duration
	// users has, for each name, an entry for each list of groups that it was seen with.
	users map[string][]*memory
	// past is what each account's past use counts as, in GPUs.
	past map[string]float64
	// step is the beginning of the step in which past use was last counted.
	step time.Time
	// teams has the root under the empty name.
	teams map[string]*team
}

// team is the figures of a quota.Team, in GPUs.
type team struct {
	// past is what the past use of everyone below it counts as, and pastOfPeople that of its own people.
	past, pastOfPeople float64
	// reserved is what reservations keep for everyone below it, and reservedForPeople for its own people.
	reserved, reservedForPeople int64
	// path is shared by the ranks of its people.
	path path
}

// New returns the shares of a cluster in which nothing has been used yet.
func New(c *cluster.Cluster, halfLife time.Duration) *Shares {
	return &Shares{cluster: c, halfLife: halfLife, users: map[string][]*memory{}, past: map[string]float64{}, teams: map[string]*team{}}
}

// CopyFor returns shares that remember the same, for another cluster with the same quotas and occupants.
func (s *Shares) CopyFor(c *cluster.Cluster) *Shares {
	copied := New(c, s.halfLife)
	for m := range s.memories {
		copied.users[m.user.Name] = append(copied.users[m.user.Name], new(*m))
	}
	copied.step = s.step
	copied.sumUp()
	return copied
}

// Recall adds what a user had used before these shares were made. It counts from the next Advance.
func (s *Shares) Recall(u quota.User, past []Use, now time.Time) {
	if s.halfLife == 0 {
		return
	}
	m := s.memoryOf(u, now)
	for _, use := range past {
		m.seconds += use.asOf(now, s.halfLife)
	}
	s.step = time.Time{}
}

// Note follows a change in what a user holds. Call Weigh after the last such change.
func (s *Shares) Note(u quota.User, now time.Time) {
	if s.halfLife > 0 {
		s.memoryOf(u, now).gpus = inGPUs(s.cluster.Ledger().HeldAs(u))
	}
}

func (s *Shares) memoryOf(u quota.User, now time.Time) *memory {
	at := slices.IndexFunc(s.users[u.Name], func(m *memory) bool { return m.user.Equal(u) })
	if at < 0 {
		at, s.users[u.Name] = len(s.users[u.Name]), append(s.users[u.Name], &memory{user: u, since: now})
	}
	m := s.users[u.Name][at]
	m.catchUp(now, s.halfLife)
	return m
}

func (s *Shares) memories(yield func(*memory) bool) {
	for _, all := range s.users {
		if slices.ContainsFunc(all, func(m *memory) bool { return !yield(m) }) {
			return
		}
	}
}

// NoteAll follows a change that may concern anyone, such as one to the quotas. All ranks are then out of date.
func (s *Shares) NoteAll(now time.Time) {
	for m := range s.memories {
		m.catchUp(now, s.halfLife)
		m.gpus = 0
	}
	for _, u := range slices.Collect(s.cluster.Ledger().Holders()) {
		s.Note(u, now)
	}
	s.sumUp()
}

// Advance counts past use anew if a step has passed, and reports whether ranks are then out of date.
func (s *Shares) Advance(now time.Time) (changed bool) {
	step := now.Truncate(max(s.halfLife/steps, time.Second))
	if s.halfLife == 0 || step.Equal(s.step) {
		return false
	}
	s.step = step
	for name, all := range s.users {
		for _, m := range all {
			was := m.counted
			// Counting up to now would make the order depend on when the queue happens to be asked.
			m.catchUp(step, s.halfLife)
			m.count(s.halfLife)
			changed = changed || m.counted != was
		}
		s.users[name] = slices.DeleteFunc(all, func(m *memory) bool { return m.faded(s.halfLife) })
		if len(s.users[name]) == 0 {
			delete(s.users, name)
		}
	}
	if changed {
		s.sumUp()
	}
	return changed
}

// sumUp gives each account and each team the past use of those who are charged to it now.
func (s *Shares) sumUp() {
	ledger := s.cluster.Ledger()
	clear(s.teams)
	clear(s.past)
	for m := range s.memories {
		if m.counted == 0 {
			continue
		}
		own := ledger.TeamOf(m.user)
		s.past[ledger.Account(m.user)] += m.counted
		s.team(own).pastOfPeople += m.counted
		for t := own; t != nil; t = t.Parent {
			s.team(t).past += m.counted
		}
	}
	s.Weigh()
}

func (s *Shares) team(of *quota.Team) *team {
	t := s.teams[of.Name]
	if t == nil {
		t = &team{}
		s.teams[of.Name] = t
	}
	return t
}

// Weigh brings the teams' part of every rank up to date, and reports whether any has changed.
func (s *Shares) Weigh() (changed bool) {
	s.countReserved()
	for of := range s.cluster.Ledger().Teams().All() {
		var p path
		if of.Parent != nil {
			p = s.team(of.Parent).path
			p[of.Depth-1] = s.load(of, of.Depth-1, 0)
		}
		p[of.Depth] = s.load(of, of.Depth, 0)
		t := s.team(of)
		t.path, changed = p, changed || p != t.path
	}
	return changed
}

// countReserved gives each team the GPUs that are reserved for it, which count as if it held them. A team
// that is only just ahead would otherwise reserve the whole cluster before it had got any of it.
func (s *Shares) countReserved() {
	ledger := s.cluster.Ledger()
	if len(ledger.Teams().Teams) == 0 {
		return
	}
	for _, t := range s.teams {
		t.reserved, t.reservedForPeople = 0, 0
	}
	for h := range s.cluster.Holds() {
		if h.Kind != gang.Reservation {
			continue
		}
		var gpus int64
		for _, p := range h.Places {
			gpus += p.Member.Charge[quota.GPU]
		}
		own := ledger.TeamOf(h.Places[0].Member.Owner)
		s.team(own).reservedForPeople += gpus
		for t := own; t != nil; t = t.Parent {
			s.team(t).reserved += gpus
		}
	}
}

// load returns one level of the path of a team's people, were so many more GPUs held there.
func (s *Shares) load(of *quota.Team, level int, more int64) float64 {
	switch t, people := group(of, level); {
	case t == nil:
		return 0
	case people:
		return (inGPUs(t.HeldByPeople()+s.team(t).reservedForPeople+more) + s.team(t).pastOfPeople) / quota.WeightOfPeople
	default:
		return (inGPUs(t.Held()+s.team(t).reserved+more) + s.team(t).past) / t.Weight
	}
}

// group returns whom the people of a team belong to at one level of the tree, or nil. Where a team has
// teams below it, its own people together are one more.
func group(of *quota.Team, level int) (t *quota.Team, people bool) {
	if level >= of.Depth {
		if level > of.Depth || len(of.Teams) == 0 {
			return nil, false
		}
		return of, true
	}
	for of.Depth > level+1 {
		of = of.Parent
	}
	return of, false
}

func inGPUs(thousandths int64) float64 { return float64(thousandths) / 1000 }

// ReservedFor returns the thousandths of a GPU that are reserved for a team with those below it, and for its own people alone.
func (s *Shares) ReservedFor(of *quota.Team) (all, people int64) {
	t := s.team(of)
	return t.reserved, t.reservedForPeople
}

// HalfLife returns 0 if past use does not count.
func (s *Shares) HalfLife() time.Duration { return s.halfLife }

// RecentHours returns the GPU-hours that count against a user, each decayed by its age.
func (s *Shares) RecentHours(u quota.User) float64 { return s.inHours(s.pastOf(u)) }

// RecentHoursOf returns the same for a team with those below it, and for its own people alone.
func (s *Shares) RecentHoursOf(of *quota.Team) (all, people float64) {
	t := s.team(of)
	return s.inHours(t.past), s.inHours(t.pastOfPeople)
}

func (s *Shares) inHours(gpus float64) float64 { return gpus * Horizon(s.halfLife).Hours() }

func (s *Shares) pastOf(u quota.User) float64 { return s.past[s.cluster.Ledger().Account(u)] }
