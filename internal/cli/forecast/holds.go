package forecast

import (
	"slices"
	"strconv"
	"time"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/quota"
)

// hold is the places and the quota that the scheduler keeps for a waiting gang now.
type hold struct {
	waiting *v1alpha1.WaitingGang
	// places has no place if only quota is kept, or if the GPUs are not published.
	places *gang.Hold
	// sized is true if the places' members have the requests of the gang's pods.
	sized bool
}

func holdsOf(s *view.Snapshot) (all []*hold) {
	for i := range s.Queue.Waiting {
		if w := &s.Queue.Waiting[i]; w.Reservation != nil && w.Reservation.From == nil {
			all = append(all, newHold(w, s.Names))
		}
	}
	return all
}

func newHold(w *v1alpha1.WaitingGang, names *view.Names) *hold {
	// The published use of a quota has the charge of an eviction, so no hold is charged again here.
	h := &hold{waiting: w, places: &gang.Hold{Kind: gang.Reservation, Gang: string(w.UID)}}
	var requests quota.Resources
	// The queue names one pod, which stands for the others only if they are as large.
	if pod := names.Pods[w.PodUID]; pod != nil && request.GPUs(&pod.Spec)*int(w.Pods) == int(w.GPUs) {
		requests, h.sized = accounting.Requests(pod), true
	}
	keep := func(node string, devices gang.Devices, gpus []int32) {
		m := &gang.Member{ID: "kept/" + string(w.UID) + "/" + strconv.Itoa(len(h.places.Places)), Devices: devices, Charge: requests}
		h.places.Places = append(h.places.Places, gang.Place{Member: m, Node: node, UUIDs: namesOf(view.SetOf(gpus))})
	}
	for _, p := range w.Reservation.Places {
		for _, gpus := range p.ByPod {
			keep(p.Node, gang.DevicesFor(len(gpus), 0), gpus)
		}
		if len(p.ByPod) == 0 && len(p.GPUs) > 0 {
			keep(p.Node, gang.DevicesFor(len(p.GPUs), 0), p.GPUs)
		}
		for _, share := range p.Shares {
			keep(p.Node, gang.DevicesFor(0, int(share.MemoryGiB)), []int32{share.GPU})
		}
		if p.Unnamed > 0 {
			keep(p.Node, gang.DevicesFor(int(p.Unnamed), 0), nil)
			// It is not known how many pods those are.
			h.sized = false
		}
	}
	return h
}

// binds reports whether a job must leave the hold alone, or else may give a doubt of that. It follows
// the rights that package queue gives a gang which has not asked for a reservation of its own.
func (h *hold) binds(j *Job, entitled entitlement, now time.Time) (binds bool, doubt string) {
	w, r := h.waiting, h.waiting.Reservation
	backfills := r.Start != nil && j.gang.Runtime > 0 && !now.Add(j.gang.Runtime).After(r.Start.Time)
	switch {
	case view.GangName(&w.GangSummary) == j.Name(), !r.Preempted && (entitled.toPlacesOf(w) || backfills):
		return false, ""
	case r.Moved:
		return true, ""
	case j.unknownClass:
		return false, doubtPriority
	case j.gang.Priority <= w.Priority:
		return true, ""
	case r.Preempted:
		return false, doubtEviction
	}
	return false, ""
}

func (h *hold) summary() *gang.HoldSummary {
	w := h.waiting
	s := &gang.HoldSummary{Gang: w.Namespace + "/" + w.Name, UID: string(w.UID), Nodes: w.Reservation.Nodes, Evicted: w.Reservation.Preempted, Moved: w.Reservation.Moved}
	if start := w.Reservation.Start; start != nil {
		s.Start = start.Time
	}
	return s
}

// heededHolds are the holds that a job goes round in one try.
type heededHolds struct {
	list []*hold
	// unsized and unplaced have the nodes on which it is not known what CPUs, and which GPUs, they keep.
	unsized, unplaced map[string]bool
}

// heed chooses the holds for a try. One in doubt is passed only in the best case.
func heed(all []*hold, j *Job, entitled entitlement, now time.Time, t trial, met *doubts) heededHolds {
	heeded := heededHolds{unsized: map[string]bool{}, unplaced: map[string]bool{}}
	for _, h := range all {
		// Once the gangs that it waits for have ended, a reservation takes no guests.
		if j.gang.Movable && h.waiting.Reservation.TakesGuests && !t.notAsGuest && t.ended == nil {
			continue
		}
		binds, doubt := h.binds(j, entitled, now)
		met.add(doubt)
		if !binds && (doubt == "" || t.atBest) {
			continue
		}
		heeded.list = append(heeded.list, h)
		for _, node := range h.waiting.Reservation.Nodes {
			heeded.unsized[node] = heeded.unsized[node] || !h.sized
			heeded.unplaced[node] = heeded.unplaced[node] || len(h.waiting.Reservation.Places) == 0
		}
	}
	return heeded
}

func (hs heededHolds) rights() cluster.Rights {
	binding := map[*gang.Hold]bool{}
	for _, h := range hs.list {
		binding[h.places] = true
	}
	return cluster.Rights{Passes: func(h *gang.Hold) bool { return !binding[h] }}
}

// doubtOn returns what is not known of the room that the holds leave a member on a node, or "".
func (hs heededHolds) doubtOn(node string, m *gang.Member, asksForMoreThanGPUs bool) string {
	switch {
	case hs.unplaced[node] && m.Devices.Count > 0:
		return doubtHeldGPUs
	case hs.unsized[node] && asksForMoreThanGPUs:
		return doubtBesideHold
	}
	return ""
}

// inTheWayOf returns a hold on a node of a plan, or else the first. There must be one.
func (hs heededHolds) inTheWayOf(p *gang.Plan) *hold {
	used := map[string]bool{}
	for _, a := range p.Assignments {
		used[a.Node] = true
	}
	at := slices.IndexFunc(hs.list, func(h *hold) bool {
		return slices.ContainsFunc(h.waiting.Reservation.Nodes, func(node string) bool { return used[node] })
	})
	return hs.list[max(at, 0)]
}
