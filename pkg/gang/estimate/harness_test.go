package estimate_test

import (
	"cmp"
	"maps"
	"slices"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/booking"
	"gangline.dev/gangline/pkg/gang/estimate"
	"gangline.dev/gangline/pkg/gang/queue"
	. "gangline.dev/gangline/test/gangtest"
)

// rules are the filters of another World, which do not know the members that are entangled.
type rules struct{ *World }

func (rules) Know(m *gang.Member) bool { return !m.Entangled }
func (rules) Renew(*gang.Member)       {}

// site drives a real queue from one event to the next. Its jobs run for as long as they state, take all
// of their grace periods, and come back after a stop.
type site struct {
	*World
	t    testing.TB
	jobs map[string]*gang.Gang
	// ends has the end of each running job, and goneAt that of each member which is leaving.
	ends, goneAt map[string]time.Time
	stopped      map[string][]*gang.Member
	// starts has every start of each job.
	starts    map[string][]time.Time
	evictions int
}

func newSite(t testing.TB, nodes int, edit func(*queue.Settings)) *site {
	w := NewWorld(t, "rack")
	if edit != nil {
		edit(&w.Settings)
		w.NewQueue()
	}
	for i := range nodes {
		w.AddNodes(1, "dgx1-v100", InDomains(string(rune('a'+i/4))))
	}
	return &site{
		World: w, t: t, jobs: map[string]*gang.Gang{}, ends: map[string]time.Time{}, goneAt: map[string]time.Time{},
		stopped: map[string][]*gang.Member{}, starts: map[string][]time.Time{},
	}
}

func (s *site) submit(key string, members, gpus int, options ...Option) {
	s.jobs[key] = s.Gang(key, members, gpus, options...)
	s.Queue.Set(s.jobs[key])
	s.decide()
}

func (s *site) decide() {
	for {
		switch d := s.Next(); {
		case d.Plan != nil:
			key := d.Plan.Gang.Key
			s.starts[key] = append(s.starts[key], s.Now)
			if _, runs := s.ends[key]; !runs && d.Plan.Gang.Runtime > 0 {
				s.ends[key] = s.Now.Add(d.Plan.Gang.Runtime)
			}
		case d.Preemption != nil:
			s.stop(d.Preemption.Victims)
		default:
			if _, more := s.Queue.Explain(s.Now, s.World); !more {
				return
			}
		}
	}
}

func (s *site) stop(victims []gang.Victim) {
	for _, v := range victims {
		s.evictions++
		if s.evictions > 20*len(s.jobs) {
			s.t.Fatalf("the evictions never end: %s is evicted again (%s)", v.Gang, v.Grounds)
		}
		for _, m := range v.Members {
			o := *s.Cluster.Roster.Get(m.ID)
			o.Leaving, o.Until = true, s.Now.Add(m.Grace)
			s.Cluster.Put(o)
			s.goneAt[m.ID] = o.Until
		}
		if s.Cluster.Roster.Staying(v.Gang) > 0 {
			continue
		}
		s.Queue.Delete(v.Gang)
		delete(s.ends, v.Gang)
		s.stopped[v.Gang] = nil
	}
}

// step goes on to the next event that is no later than a time, and reports whether there was one.
func (s *site) step(until time.Time) bool {
	at := gang.Earlier(s.Queue.Due(), s.Cluster.Bookings.NextEdge(s.Now))
	for _, times := range []map[string]time.Time{s.ends, s.goneAt} {
		for _, t := range times {
			at = gang.Earlier(at, t)
		}
	}
	if at.IsZero() || at.After(until) {
		return false
	}
	s.Pass(max(0, at.Sub(s.Now)))
	for _, id := range due(s.goneAt, s.Now) {
		s.removeVictim(id)
	}
	s.Finish(due(s.ends, s.Now)...)
	for _, b := range s.Cluster.Bookings.All() {
		if b.Active(s.Now) {
			victims, _ := booking.Victims(s.Cluster, b)
			s.stop(victims)
		}
	}
	s.decide()
	return true
}

// due takes the keys whose times have come out of a map.
func due(times map[string]time.Time, now time.Time) (keys []string) {
	for key, at := range times {
		if !at.After(now) {
			keys = append(keys, key)
			delete(times, key)
		}
	}
	slices.Sort(keys)
	return keys
}

func (s *site) removeVictim(id string) {
	o := s.Cluster.Roster.Get(id)
	if o == nil {
		return
	}
	s.RemoveMember(id)
	key, next := o.Member.Gang, *o.Member
	if _, stopped := s.stopped[key]; !stopped {
		return
	}
	next.ID += "-again"
	s.stopped[key] = append(s.stopped[key], &next)
	if len(s.Cluster.Roster.Of(key)) == 0 {
		again, members := *s.jobs[key], s.stopped[key]
		slices.SortFunc(members, func(a, b *gang.Member) int { return cmp.Compare(a.ID, b.ID) })
		again.Groups = slices.Clone(again.Groups)
		again.Groups[0].Waiting, again.Groups[0].Need = members, min(again.Groups[0].Need, len(members))
		s.Queue.Set(&again)
		delete(s.stopped, key)
	}
}

func (s *site) runFor(d time.Duration) {
	until := s.Now.Add(d)
	for s.step(until) {
	}
	s.Now = until
}

func (s *site) estimate(effort estimate.Effort) estimate.Result {
	filters := NewWorld(s.t)
	filters.Taken = maps.Clone(s.Taken)
	reruns := map[string]estimate.Rerun{}
	for key, g := range s.jobs {
		_, stopped := s.stopped[key]
		reruns[key] = estimate.Rerun{Gang: *g, Stopped: stopped, Moved: s.LastMove(key)}
	}
	return estimate.Forward(queue.CopyOf(s.Queue), rules{filters}, reruns, s.Now, effort, func() bool { return false })
}
