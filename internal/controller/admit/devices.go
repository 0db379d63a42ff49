package admit

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/quota"
)

// checkDevices refuses a limited owner's containers that choose GPUs for themselves.
func (h *handler) checkDevices(ctx context.Context, s *submission, owner quota.User) error {
	var containers []string
	for i := range s.object.templates {
		containers = append(containers, request.ChoosingGPUs(&s.object.templates[i].Spec)...)
	}
	if len(containers) == 0 || h.bypass == bypassAllow || s.byKubelet() {
		return nil
	}
	// A controller's workload is judged by its pods, and a DaemonSet's pods were judged with it.
	parent := metav1.GetControllerOfNoCopy(&s.object.meta)
	if s.ofAcceptedJob() && (!s.kind.isPod() || parent != nil && parent.Kind == "DaemonSet") {
		return nil
	}
	limits, err := limitsOf(h.books, owner)
	if len(limits) == 0 {
		return err
	}
	if serves, err := h.servesNodes(ctx, s, parent); serves || err != nil {
		return err
	}
	return errors.New(explain.ChoosesGPUs(s.subject(), containers[0], limits[0]))
}

// servesNodes reports whether an object is monitoring, or one of the GPU Operator's checks of a node. These
// must see every GPU, and a default quota covers those who install them too.
func (h *handler) servesNodes(ctx context.Context, s *submission, parent *metav1.OwnerReference) (bool, error) {
	switch {
	case s.kind.Kind == "DaemonSet":
		return h.rights.runsNodes(ctx, s.caller)
	case parent != nil && parent.Kind == "ClusterPolicy":
		return h.rights.may(ctx, s.caller, authorizationv1.ResourceAttributes{Verb: "update", Group: "nvidia.com", Resource: "clusterpolicies", Subresource: "finalizers"})
	}
	return false, nil
}

// reviewDebugContainers is checkDevices for the containers that kubectl debug adds to a running pod.
// They belong to whoever adds them.
func (h *handler) reviewDebugContainers(_ context.Context, req admission.Request) admission.Response {
	old, pod, err := podsOf(&req)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	before := request.ChoosingGPUs(&old.Spec)
	added := slices.DeleteFunc(request.ChoosingGPUs(&corev1.PodSpec{EphemeralContainers: pod.Spec.EphemeralContainers}), func(name string) bool { return slices.Contains(before, name) })
	if len(added) == 0 || h.bypass == bypassAllow {
		return admission.Allowed("")
	}
	limits, err := limitsOf(h.books, quota.User{Name: req.UserInfo.Username, Groups: req.UserInfo.Groups})
	if len(limits) > 0 {
		err = errors.New(explain.ChoosesGPUs(subjectOf(old), added[0], limits[0]))
	}
	return answer(err)
}

// podsOf reads an update of a pod.
func podsOf(req *admission.Request) (old, pod *corev1.Pod, err error) {
	old, pod = &corev1.Pod{}, &corev1.Pod{}
	return old, pod, errors.Join(json.Unmarshal(req.OldObject.Raw, old), json.Unmarshal(req.Object.Raw, pod))
}

func subjectOf(pod *corev1.Pod) string { return "Pod " + pod.Namespace + "/" + pod.Name }

func answer(refusal error) admission.Response {
	if refusal != nil {
		return admission.Denied(refusal.Error())
	}
	return admission.Allowed("")
}
