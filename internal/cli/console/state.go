package console

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"gangline.dev/gangline/internal/cli/quotaedit"
	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
)

// longestWait is how long a request for news stays open. The page's ages advance at least that often.
const longestWait = 15 * time.Second

// state is all that the page shows. Only the page reads it, so its form may change.
type state struct {
	Version   uint64         `json:"version"`
	Cluster   string         `json:"cluster"`
	Problems  []view.Problem `json:"problems,omitempty"`
	Omissions string         `json:"omissions,omitempty"`

	Me       view.Standing `json:"me"`
	Meters   []meter       `json:"meters"`
	Quotas   []quotaState  `json:"quotas,omitempty"`
	Accounts []account     `json:"accounts,omitempty"`

	Totals  map[string]int32 `json:"totals"`
	Levels  []string         `json:"levels,omitempty"`
	Waiting []waiting        `json:"waiting,omitempty"`
	Running []running        `json:"running,omitempty"`
	Nodes   []node           `json:"nodes,omitempty"`
	// Wirings has each wiring once, however many nodes have it.
	Wirings []wiring `json:"wirings,omitempty"`
}

// meter is one amount that the user holds, against its limit if it has one.
type meter struct {
	v1alpha1.LimitUse
	// Shared marks a limit on all the quota's users together.
	Shared   bool    `json:"shared,omitempty"`
	Fraction float64 `json:"fraction"`
}

type quotaState struct {
	Name    string            `json:"name"`
	Seen    quotaedit.Seen    `json:"seen"`
	Fields  map[string]string `json:"fields"`
	Users   []string          `json:"users"`
	Groups  []string          `json:"groups"`
	Used    string            `json:"used"`
	Waiting string            `json:"waiting"`
}

type account struct {
	view.Account
	GPUs        string `json:"gpus"`
	WaitingGPUs string `json:"waitingGPUs"`
}

type waiting struct {
	v1alpha1.WaitingGang
	// Label is the name to show, also for a gang that the user may not read.
	Label    string `json:"label"`
	Size     string `json:"size"`
	Headline string `json:"headline"`
	Reserved string `json:"reserved,omitempty"`
	// NeedsChange says that waiting will not help.
	NeedsChange bool `json:"needsChange,omitempty"`
}

type running struct {
	v1alpha1.RunningGang
	Label    string         `json:"label"`
	Size     string         `json:"size"`
	Holdings []view.Holding `json:"holdings"`
}

type node struct {
	view.Node
	// Wiring is an index into Wirings, or -1.
	Wiring int `json:"wiring"`
	// Linked describes the largest linked set.
	Linked string `json:"linked,omitempty"`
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
	st := &state{Version: version, Cluster: s.cluster, Problems: snapshot.Problems, Me: snapshot.Standing(s.me)}
	st.Omissions, st.Meters = strings.Join(snapshot.Omissions(), " "), meters(&st.Me)
	st.addQuotas(snapshot)
	st.addCluster(snapshot)
	return st, nil
}

// meters always begins with GPUs, CPUs, memory and GPU-hours, whether they are limited or not.
func meters(me *view.Standing) []meter {
	var all []meter
	for _, name := range []string{quota.GPU, "cpu", "memory"} {
		all = append(all, meter{LimitUse: v1alpha1.LimitUse{Name: name, Used: view.Amount(me.Used, name)}})
	}
	all = append(all, meter{LimitUse: v1alpha1.LimitUse{Name: "GPU-hours this month", Used: me.GPUHours["month"].String()}})
	const hours = 3
	for _, l := range me.Limits {
		m := meter{LimitUse: l.LimitUse, Shared: l.Kind == quota.Total, Fraction: 1}
		if a := l.Allowance; a.Limit > 0 {
			m.Fraction = float64(a.Used) / float64(a.Limit)
		}
		at := slices.IndexFunc(all, func(other meter) bool { return other.Name == l.Name })
		if l.Kind == quota.Hours {
			at = hours
		}
		if at >= 0 && !m.Shared && all[at].Quota == "" {
			all[at] = m
		} else {
			all = append(all, m)
		}
	}
	return all
}

func (st *state) addQuotas(s *view.Snapshot) {
	for _, q := range s.Quotas {
		st.Quotas = append(st.Quotas, quotaState{
			Name: q.Name, Seen: quotaedit.Seen{UID: q.UID, Generation: q.Generation}, Fields: quotaedit.Fields(&q.Spec),
			Users: append([]string{}, q.Spec.Users...), Groups: append([]string{}, q.Spec.Groups...),
			Used: view.Amount(q.Status.Used, quota.GPU), Waiting: view.Amount(q.Status.Waiting, quota.GPU),
		})
	}
	for _, a := range s.Accounts() {
		st.Accounts = append(st.Accounts, account{a, view.Amount(a.Used, quota.GPU), view.Amount(a.Waiting, quota.GPU)})
	}
}

func (st *state) addCluster(s *view.Snapshot) {
	q, nodes := &s.Queue, s.Nodes()
	st.Levels = q.Levels
	st.Totals = map[string]int32{"nodes": q.GPUNodes, "gpus": q.GPUs, "freeGPUs": q.FreeGPUs, "running": q.RunningGangs, "waiting": q.WaitingGangs}
	for _, g := range q.Waiting {
		st.Waiting = append(st.Waiting, waiting{
			g, view.GangName(&g.GangSummary), explain.Size(&g.GangSummary), explain.Headline(g.Cause), explain.Reservation(g.Reservation, s.Now), explain.NeedsChange(g.Cause),
		})
	}
	byName := view.ByName(nodes)
	for _, g := range q.Running {
		st.Running = append(st.Running, running{g, view.GangName(&g.GangSummary), explain.Size(&g.GangSummary), view.Holdings(&g, byName)})
	}
	indexes := map[*topology.Wiring]int{nil: -1}
	for _, n := range nodes {
		if _, ok := indexes[n.Wiring]; !ok {
			var w wiring
			for _, g := range n.Machine.GPUs {
				w.Links, w.SwitchLinks = append(w.Links, g.Links), append(w.SwitchLinks, g.SwitchLinks)
			}
			indexes[n.Wiring], st.Wirings = len(st.Wirings), append(st.Wirings, w)
		}
		shown := node{Node: n, Wiring: indexes[n.Wiring]}
		if set := view.SetOf(n.LargestLinked); set.Len() > 1 {
			shown.Linked = explain.Rated(set, n.Wiring.Rate(set))
		}
		st.Nodes = append(st.Nodes, shown)
	}
}
