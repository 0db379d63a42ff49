// Package quotaedit changes UserQuotas for kubectl gangline and its console. An edit names only what
// it changes, so that two edits of different settings both hold. It checks no permission: the API
// server does.
package quotaedit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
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
	// Shown, if given, is the Fields that the editor's form began with. The edit collides if someone else has
	// changed any of them since, so that what is stored after a save is always what the form showed.
	Shown map[string]string `json:"shown"`
}

// Change sets one of the Fields.
type Change struct {
	Field string `json:"field"`
	To    string `json:"to"`
}

// Invalid is input that cannot be used. Field names the setting, if one is to blame.
type Invalid struct{ Field, Message string }

func (e *Invalid) Error() string { return e.Message }

// Collision is an edit that was not made because someone else has changed the quota.
type Collision struct {
	// Theirs has the present value of each setting that they changed.
	Theirs map[string]string
	// Now is given for a delete, which goes through with it unless the quota changes again.
	Now     *Seen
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
	if e.Shown != nil {
		theirs, after := differences(e.Shown, before), Fields(spec)
		for _, c := range e.Changes {
			if theirs[c.Field] == after[c.Field] {
				// Both made the same change.
				delete(theirs, c.Field)
			}
		}
		if len(theirs) > 0 {
			return &Collision{Theirs: theirs, message: "someone else has set " + listed(theirs)}
		}
	}
	spec.Users, err = editNames(spec.Users, e.AddUsers, e.RemoveUsers, "user")
	if err != nil {
		return err
	}
	spec.Groups, err = editNames(spec.Groups, e.AddGroups, e.RemoveGroups, "group")
	return err
}

// differences returns the new value of each field that differs, which is "" for one that has gone.
func differences(old, now map[string]string) map[string]string {
	differing := map[string]string{}
	for _, fields := range []map[string]string{old, now} {
		for field := range fields {
			if old[field] != now[field] {
				differing[field] = now[field]
			}
		}
	}
	return differing
}

func listed(fields map[string]string) string {
	var parts []string
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		parts = append(parts, field+" to "+cmp.Or(fields[field], "none"))
	}
	return strings.Join(parts, " and ")
}

// ErrAltered marks a write that went through, but that an admission policy or webhook changed on its way.
var ErrAltered = errors.New("the cluster stored the quota, but not as it was sent")

// store calls write, which replaces q with what was stored, and checks that it is what was sent.
func store(q *v1alpha1.UserQuota, write func() error) error {
	sent := q.Spec.DeepCopy()
	if err := write(); err != nil {
		return err
	}
	if altered := differences(Fields(sent), Fields(&q.Spec)); len(altered) > 0 {
		return fmt.Errorf("%w: one of its admission rules set %s", ErrAltered, listed(altered))
	}
	if !sets.New(sent.Users...).Equal(sets.New(q.Spec.Users...)) || !sets.New(sent.Groups...).Equal(sets.New(q.Spec.Groups...)) {
		return fmt.Errorf("%w: one of its admission rules changed the users or groups", ErrAltered)
	}
	return nil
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
	return store(q, func() error { return api.Create(ctx, q) })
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
		return store(q, func() error { return api.Update(ctx, q) })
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
		if now := (Seen{q.UID, q.Generation}); seen != nil && *seen != now {
			return &Collision{Now: &now, message: "someone else has changed this quota since you looked at it"}
		}
		return api.Delete(ctx, q, client.Preconditions{ResourceVersion: &q.ResourceVersion})
	})
}

// Explain says what went wrong with an edit, and what would help.
func Explain(name string, err error) string {
	switch {
	// An admission rule refuses with the same code as a missing right, and no role helps against that.
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), " cannot "):
		return fmt.Sprintf("%v; the ClusterRole gangline-quota-admin allows it", err)
	case apierrors.IsNotFound(err):
		return fmt.Sprintf("there is no quota %q", name)
	case apierrors.IsAlreadyExists(err):
		return fmt.Sprintf("there is a quota %q already", name)
	}
	return err.Error()
}
