package console

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

// longestWait is how long a request for news stays open. The page takes a much longer wait to mean that
// this server is out of reach: see store.js.
const longestWait = 3 * time.Second

// state is all that the page shows. Only the page reads it, so its form may change.
type state struct {
	Version uint64 `json:"version"`
	// Now is the cluster's time, from which the page counts ages.
	Now       time.Time      `json:"now"`
	Cluster   string         `json:"cluster"`
	Problems  []view.Problem `json:"problems,omitempty"`
	Unread    []view.Source  `json:"unread,omitempty"`
	Outdated  string         `json:"outdated,omitempty"`
	Omissions string         `json:"omissions,omitempty"`

	Me     view.Standing `json:"me"`
	Meters []meter       `json:"meters"`
	// LimitsNote says where the user's limits come from, or with LimitsUnknown why they cannot be told.
	LimitsNote    string `json:"limitsNote,omitempty"`
	LimitsUnknown bool   `json:"limitsUnknown,omitempty"`
	// OwnJobsUnknown is set for a service account that may not read its namespace's jobs, since only
	// those tell which gangs are its own.
	OwnJobsUnknown bool          `json:"ownJobsUnknown,omitempty"`
	Quotas         []quotaState  `json:"quotas,omitempty"`
	Accounts       []account     `json:"accounts,omitempty"`
	Tree           view.TeamTree `json:"tree"`

	Totals  map[string]int32 `json:"totals"`
	Levels  []string         `json:"levels,omitempty"`
	Waiting []waiting        `json:"waiting,omitempty"`
	Running []running        `json:"running,omitempty"`
	// Arrays gives the label of the array for each gang that is shown as part of one.
	Arrays map[string]string `json:"arrays"`
	Nodes  []node            `json:"nodes,omitempty"`
	// Wirings has each wiring once, however many nodes have it.
	Wirings []wiring `json:"wirings,omitempty"`
	// BookingsHidden is set if the user may not read the bookings.
	BookingsHidden bool `json:"bookingsHidden,omitempty"`
}

type waiting struct {
	v1alpha1.WaitingGang
	Array bool `json:"array,omitempty"`
	// Label is the name to show, also for a gang that the user may not read.
	Label string `json:"label"`
	Size  string `json:"size"`
	// Causes has more than one only for an array.
	Causes   []cause `json:"causes"`
	Reserved string  `json:"reserved,omitempty"`
	// Starts is its estimate in sentences.
	Starts string `json:"starts,omitempty"`
}

type cause struct {
	Headline string `json:"headline"`
	Gangs    int    `json:"gangs"`
	// NeedsChange says that waiting will not help.
	NeedsChange bool `json:"needsChange,omitempty"`
}

type running struct {
	v1alpha1.RunningGang
	Array    bool           `json:"array,omitempty"`
	Label    string         `json:"label"`
	Size     string         `json:"size"`
	Holdings []view.Holding `json:"holdings"`
	// KeptMark says how many of its places have no pod, if any has none.
	KeptMark string `json:"keptMark,omitempty"`
	// EndsAt is Ends in words, with its distance.
	EndsAt string `json:"endsAt,omitempty"`
}

type node struct {
	view.Node
	// Wiring is an index into Wirings, or -1.
	Wiring int `json:"wiring"`
	// Linked describes the largest set of free GPUs that NVLink connects.
	Linked   string    `json:"linked,omitempty"`
	Bookings []booking `json:"bookings,omitempty"`
}

// wiring has a row for each GPU.
type wiring struct {
	Links       [][]int `json:"links"`
	SwitchLinks []int   `json:"switchLinks"`
}

// state answers as soon as the version is not the one in the query's "after".
func (s *server) state(r *http.Request) (any, error) {
	// Anything but a version asks for the state at once.
	after, _ := strconv.ParseUint(r.URL.Query().Get("after"), 10, 64)
	ctx, cancel := context.WithTimeout(r.Context(), longestWait)
	defer cancel()
	snapshot, version := s.live.After(ctx, after)
	st := &state{
		Version: version, Now: snapshot.Now, Cluster: s.cluster, Problems: snapshot.Problems, Unread: snapshot.Unread,
		Outdated: snapshot.Outdated(), Omissions: strings.Join(snapshot.Omissions(), " "),
		OwnJobsUnknown: s.me.Namespace() != "" && !snapshot.Names.Sees(s.me.Namespace()), Tree: view.TeamsOf(snapshot),
		BookingsHidden: snapshot.Calendar.Hidden,
	}
	st.addLimits(snapshot, s.me, s.namespaces.find(r.Context(), s.api, snapshot, s.me, s.reach))
	nodes := snapshot.Nodes()
	st.addGangs(snapshot, view.ByName(nodes))
	st.addNodes(nodes)
	return st, nil
}

func (st *state) addGangs(s *view.Snapshot, nodes map[string]*view.Node) {
	q := &s.Queue
	st.Levels, st.Arrays = q.Levels, map[string]string{}
	st.Totals = map[string]int32{"nodes": q.GPUNodes, "gpus": q.GPUs, "freeGPUs": q.FreeGPUs, "running": q.RunningGangs - q.KeptGangs, "kept": q.KeptGangs, "waiting": q.WaitingGangs}
	for _, e := range s.WaitingEntries() {
		shown := waiting{
			WaitingGang: e.WaitingGang, Array: e.Array, Label: view.GangName(&e.GangSummary), Size: explain.Size(&e.GangSummary),
			Reserved: explain.Reservation(e.Reservation, s.Now),
		}
		if !explain.NeedsChange(e.Cause) {
			shown.Starts = explain.Estimate(e.Estimate, s.Now)
		}
		for _, c := range e.Causes {
			shown.Causes = append(shown.Causes, cause{explain.Headline(c.Cause), c.Gangs, explain.NeedsChange(c.Cause)})
		}
		for _, g := range e.Gangs {
			st.noteArray(&g.GangSummary, shown.Label)
		}
		st.Waiting = append(st.Waiting, shown)
	}
	for _, e := range s.RunningEntries() {
		shown := running{
			RunningGang: e.RunningGang, Array: e.Array, Label: view.GangName(&e.GangSummary), Size: view.SizeOf(e.Gangs...),
			Holdings: view.Holdings(&e.RunningGang, nodes), KeptMark: view.KeptMark(&e.RunningGang),
		}
		if e.Ends != nil {
			shown.EndsAt = explain.When(e.Ends.Time, s.Now)
		}
		for _, g := range e.Gangs {
			st.noteArray(&g.GangSummary, shown.Label)
		}
		st.Running = append(st.Running, shown)
	}
}

func (st *state) noteArray(g *v1alpha1.GangSummary, label string) {
	if name := view.GangName(g); name != label {
		st.Arrays[name] = label
	}
}

// addNodes follows addGangs, since it names each holder as its row in the queue is named.
func (st *state) addNodes(nodes []view.Node) {
	relabel := func(holders []view.Holder) {
		for i := range holders {
			holders[i].Gang = cmp.Or(st.Arrays[holders[i].Gang], holders[i].Gang)
		}
	}
	indexes := map[*topology.Wiring]int{nil: -1}
	for _, n := range nodes {
		relabel(n.Unplaced)
		for _, gpu := range n.GPUs {
			relabel(gpu.Holders)
		}
		if _, ok := indexes[n.Wiring]; !ok {
			var w wiring
			for _, g := range n.Machine.GPUs {
				w.Links, w.SwitchLinks = append(w.Links, g.Links), append(w.SwitchLinks, g.SwitchLinks)
			}
			indexes[n.Wiring], st.Wirings = len(st.Wirings), append(st.Wirings, w)
		}
		shown := node{Node: n, Wiring: indexes[n.Wiring], Bookings: bookingsOf(&n, st.Now)}
		if set := view.SetOf(n.LargestLinked); set.Len() > 1 {
			shown.Linked = explain.Rated(set, n.Wiring.Rate(set))
		}
		st.Nodes = append(st.Nodes, shown)
	}
}
