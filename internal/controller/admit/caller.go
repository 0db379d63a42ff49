package admit

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"gangline.dev/gangline/pkg/quota"
)

// capacity is in what capacity a caller submits an object.
type capacity int

const (
	// forItself is a person, or a service account at its own work.
	forItself capacity = iota
	// asDelegate may name the owner.
	asDelegate
	// asParentsController makes a part of a job that was accepted, which has that job's owner.
	asParentsController
	// asKindsController edits an object of a kind that it controls, and changes no owner.
	asKindsController
	// forUnknownParent is an operator from elsewhere. It makes a part of a job whose owner cannot be
	// known, or it has no right to pass that owner on.
	forUnknownParent
	// forNamespace is a tool from elsewhere that submits whole jobs for those who work in the namespace.
	forNamespace
)

// ofAcceptedJob reports whether the caller is a controller that makes a part of an accepted job.
func (s *submission) ofAcceptedJob() bool { return s.capacity == asParentsController }

// capacityOf goes by the caller's rights, so that no list of operators is needed. Only a right in all
// namespaces makes a controller: whoever administers one namespace can hand out any right in it.
func (st *stamper) capacityOf(ctx context.Context, s *submission) (capacity, error) {
	home, _, err := serviceaccount.SplitUsername(s.caller.Username)
	switch {
	case slices.Contains(st.settings.delegates, s.caller.Username):
		return asDelegate, nil
	case s.old != nil && s.kind.isPod():
		// Nobody changes a pod's owner.
		return forItself, nil
	case err != nil && s.caller.Username != user.KubeControllerManager:
		// A person is no controller, whatever their rights. A cluster may run all of Kubernetes'
		// controllers as that one user.
		return forItself, nil
	}
	if controls, err := st.controlsParent(ctx, s); controls || err != nil {
		return asParentsController, err
	}
	if s.old != nil {
		if controls, err := st.rights.mayWriteStatus(ctx, s.caller, s.kind, metav1.NamespaceAll); controls || err != nil {
			return asKindsController, err
		}
	}
	if home == s.namespace {
		return forItself, nil
	}
	if len(s.object.meta.OwnerReferences) > 0 {
		return forUnknownParent, nil
	}
	return st.visitorsCapacity(ctx, s)
}

// controlsParent reports whether the caller controls the kind of the object's controlling owner.
func (st *stamper) controlsParent(ctx context.Context, s *submission) (bool, error) {
	for _, ref := range parentsOf(s.object) {
		k := st.settings.kindOf(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind())
		if k == nil {
			// The webhook does not see this kind: nobody has checked the job, and its stamp may be forged.
			continue
		}
		controls, err := st.rights.mayWriteStatus(ctx, s.caller, k, metav1.NamespaceAll)
		if err != nil {
			return false, err
		}
		if controls && s.old != nil {
			// Kueue controls many kinds and makes none. Its edit must not bear out a forged owner reference.
			return st.rights.mayCreate(ctx, s.caller, s.kind, metav1.NamespaceAll)
		}
		if controls {
			return true, nil
		}
	}
	return false, nil
}

// visitorsCapacity judges a service account that submits a whole job outside its own namespace. If a
// GitOps tool or an operator paid for itself, everyone who can reach it would have its allowance too.
func (st *stamper) visitorsCapacity(ctx context.Context, s *submission) (capacity, error) {
	serves, err := st.rights.mayCreate(ctx, s.caller, s.kind, metav1.NamespaceAll)
	if err == nil && !serves {
		serves, err = st.rights.mayWriteStatus(ctx, s.caller, s.kind, s.namespace)
	}
	switch {
	case err != nil || !serves || !s.counts():
		return forItself, err
	case st.books.Ready() != nil:
		return forItself, errors.New("gangline-controller is still reading the quotas")
	case st.books.Names(quota.User{Name: s.caller.Username}):
		return forItself, nil
	}
	return forNamespace, nil
}
