// Package quotaedit changes UserQuotas for kubectl gangline and its console. An edit names only what
// it changes, so that two edits of different settings both hold. It checks no permission: the API
// server does.
package quotaedit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// Edit is a change to one quota.
type Edit struct {
	Changes      []Change `json:"changes"`
	AddUsers     []string `json:"addUsers"`
	RemoveUsers  []string `json:"removeUsers"`
	AddGroups    []string `json:"addGroups"`
	RemoveGroups []string `json:"removeGroups"`
}

// Change sets one of the Fields.
type Change struct {
	Field string `json:"field"`
	To    string `json:"to"`
	// From, if given, is the value that the editor saw. The edit collides if it is another by now.
	From *string `json:"from"`
}

// Invalid is input that cannot be used. Field names the setting, if one is to blame.
type Invalid struct{ Field, Message string }

func (e *Invalid) Error() string { return e.Message }

// Collision is an edit that was not saved because someone else has changed the same settings.
type Collision struct {
	// Theirs has the present value of each.
	Theirs  map[string]string
	message string
}

func (e *Collision) Error() string { return e.message }

// Apply makes the edit to a spec, which is of no use after an error.
func (e *Edit) Apply(spec *v1alpha1.UserQuotaSpec) (err error) {
	before := Fields(spec)
	for _, c := range e.Changes {
		if err := set(spec, c.Field, c.To); err != nil {
			return err
		}
	}
	after, theirs := Fields(spec), map[string]string{}
	var said []string
	for _, c := range e.Changes {
		if now := before[c.Field]; c.From != nil && now != *c.From && now != after[c.Field] {
			theirs[c.Field] = now
			said = append(said, fmt.Sprintf("%s from %s to %s", c.Field, cmp.Or(*c.From, "none"), cmp.Or(now, "none")))
		}
	}
	if len(theirs) > 0 {
		return &Collision{theirs, "someone else has changed " + strings.Join(said, " and ")}
	}
	spec.Users, err = editNames(spec.Users, e.AddUsers, e.RemoveUsers, "user")
	if err != nil {
		return err
	}
	spec.Groups, err = editNames(spec.Groups, e.AddGroups, e.RemoveGroups, "group")
	return err
}

func editNames(names, add, remove []string, noun string) ([]string, error) {
	is := func(name string) func(string) bool {
		return func(other string) bool { return strings.TrimSpace(other) == strings.TrimSpace(name) }
	}
	for _, name := range remove {
		if !slices.ContainsFunc(names, is(name)) {
			return nil, &Invalid{noun + "s", fmt.Sprintf("the quota does not name the %s %.200q", noun, name)}
		}
	}
	for _, name := range remove {
		names = slices.DeleteFunc(names, is(name))
	}
	for _, name := range add {
		if strings.TrimSpace(name) == "" {
			return nil, &Invalid{noun + "s", "a " + noun + "'s name cannot be empty"}
		}
		if !slices.ContainsFunc(names, is(name)) {
			names = append(names, strings.TrimSpace(name))
		}
	}
	return names, nil
}

func checkName(name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return &Invalid{"name", fmt.Sprintf("%.80q is not a quota's name: use lower-case letters, digits and hyphens, such as ml-research", name)}
	}
	return nil
}

// Create makes a quota.
func Create(ctx context.Context, api client.Client, name string, e *Edit) error {
	q := &v1alpha1.UserQuota{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if err := cmp.Or(checkName(name), e.Apply(&q.Spec)); err != nil {
		return err
	}
	return api.Create(ctx, q)
}

// The controller writes a busy quota's status often, and each such write makes an update fail.
var again = wait.Backoff{Steps: 20, Duration: 10 * time.Millisecond, Factor: 1.2, Jitter: 1}

// onLatest gives write the quota as it is now, and does so again if it has changed meanwhile.
func onLatest(ctx context.Context, api client.Client, name string, write func(*v1alpha1.UserQuota) error) error {
	if err := checkName(name); err != nil {
		return err
	}
	return retry.RetryOnConflict(again, func() error {
		var q v1alpha1.UserQuota
		if err := api.Get(ctx, client.ObjectKey{Name: name}, &q); err != nil {
			return err
		}
		return write(&q)
	})
}

// Update edits a quota as it is at the moment of the write.
func Update(ctx context.Context, api client.Client, name string, e *Edit) error {
	return onLatest(ctx, api, name, func(q *v1alpha1.UserQuota) error {
		if err := e.Apply(&q.Spec); err != nil {
			return err
		}
		return api.Update(ctx, q)
	})
}

// Seen is the state of a quota that someone has looked at.
type Seen struct {
	UID        types.UID `json:"uid"`
	Generation int64     `json:"generation"`
}

// Delete removes a quota. If seen is given, it collides with any edit made since.
func Delete(ctx context.Context, api client.Client, name string, seen *Seen) error {
	return onLatest(ctx, api, name, func(q *v1alpha1.UserQuota) error {
		if seen != nil && *seen != (Seen{q.UID, q.Generation}) {
			return &Collision{message: "someone else has changed this quota since you looked at it"}
		}
		return api.Delete(ctx, q, client.Preconditions{ResourceVersion: &q.ResourceVersion})
	})
}

// Explain says what went wrong with an edit, and what would help.
func Explain(name string, err error) string {
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Sprintf("%v; the ClusterRole gangline-quota-admin allows it", err)
	case apierrors.IsNotFound(err):
		return fmt.Sprintf("there is no quota %q", name)
	case apierrors.IsAlreadyExists(err):
		return fmt.Sprintf("there is a quota %q already", name)
	}
	return err.Error()
}
