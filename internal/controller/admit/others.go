package admit

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/quota"
)

// The checks in this file reach work that is not Gangline's, or not the caller's. So their webhook lets
// everything in while it has no answer.

// reviewOthers refuses an edit that takes a gang past the largest size. To ordinary limited users it
// also refuses a priority class that they may not name, whichever scheduler would act on it, and growing
// a workload that is charged to someone without a limit.
func (h *handler) reviewOthers(ctx context.Context, req admission.Request) admission.Response {
	if err := h.checkSizeOfEdit(ctx, &req); err != nil {
		return answer(err)
	}
	caller := quota.User{Name: req.UserInfo.Username, Groups: req.UserInfo.Groups}
	limits, _ := limitsOf(h.books, caller)
	// A default quota also covers the service accounts of a cluster's own add-ons.
	if h.bypass == bypassAllow || len(limits) == 0 || caller.Namespace() != "" && !limits[0].OfPeople {
		return admission.Allowed("")
	}
	var refusal error
	if req.SubResource == "scale" {
		refusal = h.checkScale(ctx, &req, caller)
	} else {
		s, err := h.read(ctx, &req)
		if err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		}
		_, refusal = h.classes.checkClasses(ctx, s, caller, s.object.templates)
		if refusal == nil && s.old != nil && h.bypass.pods(s.object) > h.bypass.pods(s.old) {
			refusal = h.checkGrowthOf(&s.object.meta, s.subject(), caller)
		}
	}
	if refusal == nil {
		return admission.Allowed("")
	}
	if runs, err := h.rights.runsNodes(ctx, req.UserInfo); runs || err != nil {
		return admission.Allowed("")
	}
	return answer(refusal)
}

// pods counts the pods that a workload runs at once.
func (b bypass) pods(o *object) (sum int) {
	for _, d := range b.drafts(o) {
		sum += d.Pods()
	}
	return sum
}

// scaling is a request to a scale subresource.
type scaling struct {
	kind     *kind
	key      client.ObjectKey
	of       metav1.TypeMeta
	replicas int32
}

// scalingUp returns nil for a request that adds no replicas to a kind that is stamped.
func (h *handler) scalingUp(req *admission.Request) (*scaling, error) {
	var old, scale autoscalingv1.Scale
	i := slices.IndexFunc(h.kinds, func(k kind) bool { return k.Group == req.Resource.Group && k.Resource == req.Resource.Resource })
	unreadable := errors.Join(json.Unmarshal(req.OldObject.Raw, &old), json.Unmarshal(req.Object.Raw, &scale))
	if unreadable != nil || i < 0 || scale.Spec.Replicas <= old.Spec.Replicas {
		return nil, unreadable
	}
	version := metav1.GroupVersion{Group: req.Resource.Group, Version: req.Resource.Version}
	return &scaling{
		kind: &h.kinds[i], key: client.ObjectKey{Namespace: req.Namespace, Name: req.Name},
		of: metav1.TypeMeta{APIVersion: version.String(), Kind: h.kinds[i].Kind}, replicas: scale.Spec.Replicas,
	}, nil
}

func (h *handler) checkScale(ctx context.Context, req *admission.Request, caller quota.User) error {
	up, err := h.scalingUp(req)
	if up == nil {
		return err
	}
	scaled := &metav1.PartialObjectMetadata{TypeMeta: up.of}
	if err := h.live.Get(ctx, up.key, scaled); err != nil {
		return err
	}
	return h.checkGrowthOf(&scaled.ObjectMeta, up.of.Kind+" "+up.key.String(), caller)
}

// checkGrowthOf keeps a person from scaling on an unlimited owner's account. A workload's own service
// account may, as Ray's autoscaler does.
func (h *handler) checkGrowthOf(workload *metav1.ObjectMeta, subject string, caller quota.User) error {
	owner, stamped := accounting.ReadStamp(workload.Annotations)
	if !stamped || caller.Namespace() != "" || len(h.books.Allowances(owner)) > 0 {
		return nil
	}
	return errors.New(explain.GrowsOnAnothersAccount(subject, caller.Name, owner.Name))
}
