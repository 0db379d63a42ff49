package admit

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/claims"
	"gangline.dev/gangline/internal/claims/claimreader"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// claimed returns the price of the claims that a pod with some spec would have.
func (s *submission) claimed(spec *corev1.PodSpec) claims.Price {
	return claims.PriceOf(s.namespace, &corev1.Pod{Spec: *spec}, s.claims)
}

// usesGPUs reports whether a pod with some spec asks for GPUs, or has a claim that is known to.
func (s *submission) usesGPUs(spec *corev1.PodSpec) bool {
	return request.UsesGPUs(spec) || s.claimed(spec).Most > 0
}

// onlyClaimsOthers reports whether an object comes to the webhook for nothing but claims on devices other than GPUs.
func (s *submission) onlyClaimsOthers() bool {
	return s.hasClaims() && !s.counts() && !s.anyTemplate(func(spec *corev1.PodSpec) bool { return s.claimed(spec).MayBeGPUs() })
}

func (s *submission) hasClaims() bool {
	return s.anyTemplate(func(spec *corev1.PodSpec) bool { return len(spec.ResourceClaims) > 0 })
}

// waitingElsewhere selects the pods for which another scheduler may yet allocate a claim.
var waitingElsewhere = fields.ParseSelectorOrDie("spec.nodeName=,spec.schedulerName!=" + v1alpha1.SchedulerName)

// reviewClaim refuses a ResourceClaim for GPUs that takes the place of the claim with which a limited owner's
// pod was admitted, or passed the gate. A claim's spec cannot change, but the claim can be made anew.
func (h *handler) reviewClaim(ctx context.Context, req admission.Request) admission.Response {
	var claim resourcev1.ResourceClaim
	if err := json.Unmarshal(req.Object.Raw, &claim); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if h.bypass == bypassAllow || !claims.Asked(&claim.Spec.Devices, claimreader.New(ctx, h.live)).MayBeGPUs() {
		return admission.Allowed("")
	}
	pods, err := h.podsFor(ctx, req.Namespace, &claim)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	for i := range pods {
		pod := &pods[i]
		owner, stamped := accounting.ReadStamp(pod.Annotations)
		// A pod without a stamp is from before Gangline, or from an outage. It is counted, and not held back.
		if stamped && unheld(pod) && len(h.books.Allowances(owner)) > 0 {
			return admission.Denied(explain.ClaimComesLate(req.Namespace+"/"+pod.Name, owner.Name))
		}
	}
	return admission.Allowed("")
}

// unheld reports whether nothing stands between a pod and the GPUs of its claims.
func unheld(pod *corev1.Pod) bool {
	spec := &pod.Spec
	return spec.NodeName == "" && spec.SchedulerName != v1alpha1.SchedulerName && !request.AtGate(spec) && pod.DeletionTimestamp == nil
}

// podsFor returns the pods that would use a claim: its owner, and those that name it.
func (h *handler) podsFor(ctx context.Context, namespace string, claim *resourcev1.ResourceClaim) ([]corev1.Pod, error) {
	var pods corev1.PodList
	owner := metav1.GetControllerOfNoCopy(claim)
	// The scheduler's claim for plain requests was checked with the pod, and Kubernetes never takes it for one from a template.
	fromTemplate := owner != nil && owner.Kind == "Pod" && claim.Annotations[resourcev1.PodResourceClaimAnnotation] != ""
	selector := waitingElsewhere
	switch {
	case claim.Name != "":
	case fromTemplate:
		// No pod can name a claim whose name is still to be generated.
		selector = fields.AndSelectors(selector, fields.OneTermEqualSelector(metav1.ObjectNameField, owner.Name))
	default:
		return nil, nil
	}
	err := h.live.List(ctx, &pods, client.InNamespace(namespace), client.MatchingFieldsSelector{Selector: selector})
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		return (!fromTemplate || owner.UID != pod.UID) && !slices.Contains(claims.NamesOf(&pod), claim.Name)
	}), err
}
