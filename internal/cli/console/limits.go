package console

import (
	"context"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/cli/quotaedit"
	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// namespacesLast is how long one reading of the namespaces serves, and the most that it may take.
const namespacesLast = 2 * time.Second

// meter is one amount that the user holds, against its limit if it has one.
type meter struct {
	v1alpha1.LimitUse
	// Shared marks a limit on all the quota's users together.
	Shared   bool    `json:"shared,omitempty"`
	Fraction float64 `json:"fraction"`
	Level    string  `json:"level,omitempty"`
}

type quotaState struct {
	Name    string            `json:"name"`
	Seen    quotaedit.Seen    `json:"seen"`
	Fields  map[string]string `json:"fields"`
	Users   []string          `json:"users"`
	Groups  []string          `json:"groups"`
	Used    string            `json:"used"`
	Waiting string            `json:"waiting"`
	Problem string            `json:"problem,omitempty"`
}

type account struct {
	view.Account
	GPUs        string `json:"gpus"`
	WaitingGPUs string `json:"waitingGPUs"`
}

// namespaces finds the namespaces that are held to their people's limits, which quotas give by UID.
type namespaces struct {
	// mu guards all fields.
	mu    sync.Mutex
	read  time.Time
	found *view.Snapshot
	// ownHidden is set if the user is a service account that may not read its own namespace.
	ownHidden bool
}

// find tells a snapshot the namespaces, and returns ownHidden. What cannot be read now stays as it was.
func (n *namespaces) find(ctx context.Context, api client.Reader, s *view.Snapshot, me quota.User, reach view.Reach) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.found != nil {
		s.KeepNamespaces(n.found)
	}
	if s.Disconnected() || time.Since(n.read) < namespacesLast {
		return n.ownHidden
	}
	ctx, cancel := context.WithTimeout(ctx, namespacesLast)
	defer cancel()
	err := s.FindNamespaces(ctx, api)
	if apierrors.IsForbidden(err) {
		// Whoever may not list namespaces sees the limits of their own, if they may read that.
		own := me.Namespace()
		if own == "" && len(reach.Namespaces) > 0 {
			own = reach.Namespaces[0]
		}
		err = s.FindNamespace(ctx, api, own)
	}
	n.read, n.found, n.ownHidden = time.Now(), s, apierrors.IsForbidden(err) && me.Namespace() != ""
	return n.ownHidden
}

func (st *state) addLimits(s *view.Snapshot, me quota.User, namespaceHidden bool) {
	st.Me = s.Standing(me)
	st.Meters = meters(&st.Me)
	switch {
	case namespaceHidden && len(st.Me.Quotas) == 0:
		st.LimitsUnknown = true
		st.LimitsNote = "No quota covers you, but " + explain.HeldToPeople + ". To see those, you need the right to get your namespace."
	case len(st.Me.Limits) > 0 && st.Me.Limits[0].Allowance.OfPeople:
		st.LimitsNote = "These hold because " + explain.HeldToPeople + "."
	}
	for _, q := range s.Quotas {
		st.Quotas = append(st.Quotas, quotaState{
			Name: q.Name, Seen: quotaedit.Seen{UID: q.UID, Generation: q.Generation}, Fields: quotaedit.Fields(&q.Spec),
			Users: append([]string{}, q.Spec.Users...), Groups: append([]string{}, q.Spec.Groups...),
			Used: view.Amount(q.Status.Used, quota.GPU), Waiting: view.Amount(q.Status.Waiting, quota.GPU), Problem: q.Status.Problem,
		})
	}
	for _, a := range s.Accounts() {
		st.Accounts = append(st.Accounts, account{a, view.Amount(a.Used, quota.GPU), view.Amount(a.Waiting, quota.GPU)})
	}
}

// meters always begins with GPUs, CPUs, memory and GPU-hours, whether they are limited or not.
func meters(me *view.Standing) []meter {
	var all []meter
	for _, name := range []string{quota.GPU, "cpu", "memory"} {
		all = append(all, meter{LimitUse: v1alpha1.LimitUse{Name: name, Used: view.Rounded(me.Used, name)}})
	}
	all = append(all, meter{LimitUse: v1alpha1.LimitUse{Name: "GPU-hours this month", Used: me.GPUHours["month"].String()}})
	const hours = 3
	for _, l := range me.Limits {
		m := meter{LimitUse: l.LimitUse, Shared: l.Kind == quota.Total, Fraction: 1, Level: l.Level}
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
