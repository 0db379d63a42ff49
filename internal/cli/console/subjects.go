package console

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/cli/quotaedit"
	"gangline.dev/gangline/internal/cli/view"
)

const (
	matchesShown = 12
	// bindingsLast is how long one list of role bindings serves a person who is typing.
	bindingsLast = 10 * time.Second
)

// subject is a user or a group that a quota could name.
type subject struct {
	Name  string `json:"name"`
	Group bool   `json:"group"`
}

type match struct {
	subject
	// Known says where the name was found.
	Known string `json:"known"`
}

// subjects remembers whom the role bindings name.
type subjects struct {
	// mu guards all fields, and lets one request list while the others wait for it.
	mu    sync.Mutex
	read  time.Time
	bound []rbacv1.Subject
	whole bool
}

// list returns the subjects of the bindings that the user may read, and whether that is all of them.
func (b *subjects) list(ctx context.Context, api client.Reader) ([]rbacv1.Subject, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Since(b.read) < bindingsLast {
		return b.bound, b.whole
	}
	// The next keystroke ends this request, and will want the same list.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	var local rbacv1.RoleBindingList
	var global rbacv1.ClusterRoleBindingList
	b.whole = cmp.Or(api.List(ctx, &local), api.List(ctx, &global)) == nil
	b.bound, b.read = nil, time.Now()
	for i := range local.Items {
		for _, s := range local.Items[i].Subjects {
			s.Namespace = cmp.Or(s.Namespace, local.Items[i].Namespace)
			b.bound = append(b.bound, s)
		}
	}
	for i := range global.Items {
		b.bound = append(b.bound, global.Items[i].Subjects...)
	}
	return b.bound, b.whole
}

// search finds known users and groups by part of their name, since Kubernetes has no list of users. It
// also gives the names that the text has if it is a list.
func (s *server) search(r *http.Request) (any, error) {
	snapshot, _ := s.live.After(r.Context(), 0)
	bound, whole := s.subjects.list(r.Context(), s.api)
	text := r.URL.Query().Get("q")
	return map[string]any{"matches": matching(known(snapshot, bound), text), "bindingsRead": whole, "names": quotaedit.SplitNames(text)}, nil
}

// known says where each subject is known from. The later sources say more, and win.
func known(s *view.Snapshot, bound []rbacv1.Subject) map[subject]string {
	all := map[subject]string{}
	for _, b := range bound {
		if b.Kind == rbacv1.ServiceAccountKind {
			b.Name = "system:serviceaccount:" + b.Namespace + ":" + b.Name
		}
		all[subject{b.Name, b.Kind == rbacv1.GroupKind}] = "has a role"
	}
	owners := slices.Collect(maps.Keys(s.Usages))
	for i := range s.Queue.Waiting {
		owners = append(owners, s.Queue.Waiting[i].Owner)
	}
	for i := range s.Queue.Running {
		owners = append(owners, s.Queue.Running[i].Owner)
	}
	for _, name := range owners {
		if name != "" {
			all[subject{Name: name}] = "has submitted jobs"
		}
	}
	for _, q := range s.Quotas {
		for _, name := range q.Spec.Users {
			all[subject{Name: strings.TrimSpace(name)}] = "in quota " + q.Name
		}
		for _, name := range q.Spec.Groups {
			all[subject{strings.TrimSpace(name), true}] = "in quota " + q.Name
		}
	}
	return all
}

// matching puts the very name first, then people before Kubernetes' own accounts, and among those the
// names that begin with the text.
func matching(all map[subject]string, text string) []match {
	text = strings.ToLower(strings.TrimSpace(text))
	rank := func(m match) (r int) {
		if strings.ToLower(m.Name) == text {
			return -1
		}
		if strings.HasPrefix(m.Name, "system:") {
			r += 2
		}
		if !strings.HasPrefix(strings.ToLower(m.Name), text) {
			r++
		}
		return r
	}
	found := []match{}
	for s, from := range all {
		builtIn := strings.HasPrefix(s.Name, "system:") && from == "has a role" && !strings.HasPrefix(text, "system:") &&
			(!strings.HasPrefix(s.Name, "system:serviceaccount:") || strings.Contains(s.Name, "-system:"))
		if !builtIn && strings.Contains(strings.ToLower(s.Name), text) {
			found = append(found, match{s, from})
		}
	}
	slices.SortFunc(found, func(a, b match) int { return cmp.Or(rank(a)-rank(b), strings.Compare(a.Name, b.Name)) })
	return found[:min(len(found), matchesShown)]
}
