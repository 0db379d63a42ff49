package admit

import (
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

const leaderWorkerSetLabel = "leaderworkerset.sigs.k8s.io/name"

var (
	stampKeys     = []string{v1alpha1.AnnotationOwner, v1alpha1.AnnotationOwnerGroups}
	placementKeys = []string{v1alpha1.AnnotationGPUs, v1alpha1.AnnotationPlacement, v1alpha1.AnnotationTerms}
	reservedKeys  = slices.Concat(stampKeys, placementKeys)
)

// stamper decides who owns what is submitted.
type stamper struct {
	settings *Settings
	books    Books
	// live reads past any cache. An owner changes with its template, moments before its pods are
	// made, and a cache that was behind would charge them to the person before.
	live   client.Reader
	rights *rights
}

// stamped returns the annotations that the object must have.
func (st *stamper) stamped(ctx context.Context, s *submission) (map[string]string, error) {
	annotations := map[string]string{}
	maps.Copy(annotations, s.object.meta.Annotations)
	if s.old != nil && s.kind.isPod() {
		// Put back what kubectl replace left out. The admission policy refuses any other change.
		for key, value := range only(s.old.meta.Annotations, reservedKeys) {
			if _, ok := annotations[key]; !ok {
				annotations[key] = value
			}
		}
		return annotations, nil
	}
	stamp, err := st.stamp(ctx, s)
	for _, key := range reservedKeys {
		delete(annotations, key)
	}
	maps.Copy(annotations, stamp)
	return annotations, err
}

// stamp decides who owns an object. No stamp means that its namespace does.
func (st *stamper) stamp(ctx context.Context, s *submission) (map[string]string, error) {
	// Any claim needs an owner, since its template can be replaced by one for GPUs.
	if !s.counts() && !s.hasClaims() {
		// The webhook is called for every stamped object. A stamp here would have this object's children
		// wait for the webhook, though they use neither Gangline nor GPUs.
		return nil, nil
	}
	var stored map[string]string
	if s.old != nil {
		stored = only(s.old.meta.Annotations, stampKeys)
	}
	makesNewPods := s.old == nil || s.templateChanged()
	owner := quota.User{Name: s.caller.Username, Groups: s.caller.Groups}
	switch s.capacity {
	case asParentsController:
		// The Deployment controller copies annotations onto a ReplicaSet that it takes back into use.
		if makesNewPods || !maps.Equal(stored, only(s.object.meta.Annotations, stampKeys)) {
			return st.inherited(ctx, s)
		}
	case asKindsController:
		// Kueue admits a person's job, or an operator writes its defaults into it.
		return stored, nil
	case asDelegate:
		if supplied, ok := accounting.ReadStamp(s.object.meta.Annotations); ok {
			return accounting.Stamp(supplied), nil
		}
		if s.old != nil && len(stored) == 0 {
			// A job from before Gangline was installed stays its namespace's.
			return nil, nil
		}
	case forUnknownParent:
		if makesNewPods {
			return nil, nil
		}
	case forNamespace:
		owner = quota.NamespaceUser(s.namespace)
	}
	if !makesNewPods || st.liftsLimit(stored, owner) {
		return stored, nil
	}
	return accounting.Stamp(owner), nil
}

// liftsLimit reports whether a limited owner's workload would pass to an editor who has no limit, as
// when an administrator restarts it. Its owner could then scale it without end.
func (st *stamper) liftsLimit(stored map[string]string, editor quota.User) bool {
	owner, stamped := accounting.ReadStamp(stored)
	return stamped && len(st.books.Allowances(owner)) > 0 && len(st.books.Allowances(editor)) == 0
}

// parentsOf returns the objects that an object may inherit its owner from, the nearest first.
func parentsOf(o *object) []*metav1.OwnerReference {
	ref := metav1.GetControllerOfNoCopy(&o.meta)
	if ref == nil {
		return nil
	}
	if set := o.meta.Labels[leaderWorkerSetLabel]; set != "" && ref.Kind == "Pod" {
		// Workers belong to their leader's pod, which has no stamp if it needs neither Gangline nor GPUs.
		return []*metav1.OwnerReference{ref, {APIVersion: "leaderworkerset.x-k8s.io/v1", Kind: "LeaderWorkerSet", Name: set}}
	}
	return []*metav1.OwnerReference{ref}
}

// inherited returns the stamp of the object's controlling owner. Only the word of that owner's
// controller is taken for who that is, so a faked owner reference earns nothing.
func (st *stamper) inherited(ctx context.Context, s *submission) (map[string]string, error) {
	for _, ref := range parentsOf(s.object) {
		if stamp, err := st.stampOf(ctx, s, ref); len(stamp) > 0 || err != nil {
			return stamp, err
		}
	}
	return nil, nil
}

// stampOf reads the stamp of an object in the submission's namespace. The reference may lack a UID.
func (st *stamper) stampOf(ctx context.Context, s *submission, ref *metav1.OwnerReference) (map[string]string, error) {
	parent := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: ref.APIVersion, Kind: ref.Kind}}
	if st.settings.kindOf(parent.GroupVersionKind().GroupKind()) == nil {
		// The webhook does not see this kind, so a user may have forged its stamp.
		return nil, nil
	}
	// When the parent is gone, refuse: charging the namespace would let people shed their name by
	// deleting a job at the right moment. A controller whose object still exists tries again.
	if err := st.live.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: ref.Name}, parent); err != nil {
		return nil, fmt.Errorf("cannot tell who owns %s: reading %s %s: %w", s.subject(), ref.Kind, ref.Name, err)
	}
	if ref.UID != "" && parent.UID != ref.UID {
		return nil, fmt.Errorf("cannot tell who owns %s: its %s %s was deleted and made again", s.subject(), ref.Kind, ref.Name)
	}
	return only(parent.Annotations, stampKeys), nil
}

func only(annotations map[string]string, keys []string) map[string]string {
	kept := map[string]string{}
	for _, key := range keys {
		if value, ok := annotations[key]; ok {
			kept[key] = value
		}
	}
	return kept
}
