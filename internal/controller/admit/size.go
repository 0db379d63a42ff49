package admit

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	// keepSmallGroup is how long a PodGroup is believed to stay within the limit, so that its pods do not each read it.
	keepSmallGroup = 5 * time.Second
	// podsLookedAt bounds the search for a pod in a PodGroup that is too large.
	podsLookedAt = 500
)

// sizeCheck refuses a gang that is larger than any may be. It refuses only what is certain to come to
// Gangline: the scheduler turns down the rest.
type sizeCheck struct {
	bypass bypass
	live   client.Reader
	// small has the PodGroups that were lately read and are within the limit, by their workload.Ref.
	small *cache.LRUExpireCache
}

func newSizeCheck(b bypass, live client.Reader) *sizeCheck {
	return &sizeCheck{bypass: b, live: live, small: cache.NewLRUExpireCache(maxAnswers)}
}

// check lets a workload that is too large already be edited, if it does not grow.
func (sc *sizeCheck) check(ctx context.Context, s *submission) error {
	size := sc.largest(ctx, s.namespace, s.object)
	err := request.CheckGangSize(size)
	if err == nil || s.old != nil && size <= sc.largest(ctx, s.namespace, s.old) {
		return nil
	}
	return fmt.Errorf("%s: %w", s.subject(), err)
}

// largest returns the largest minimum among an object's gangs.
func (sc *sizeCheck) largest(ctx context.Context, namespace string, o *object) (size int) {
	for _, d := range sc.bypass.drafts(o) {
		if sc.bypass.reachesScheduler(&d.Batches[0].Pod.Spec) {
			// A PodGroup that is made after its pods is judged then.
			_ = d.Declare(recentGroups{liveObjects{ctx, sc.live, namespace}, sc.small})
			size = max(size, d.Spec.Min)
		}
	}
	return size
}

// recentGroups implements workload.Objects for PodGroups.
type recentGroups struct {
	live  liveObjects
	small *cache.LRUExpireCache
}

func (r recentGroups) Get(ref workload.Ref) (*unstructured.Unstructured, error) {
	ref.Namespace = r.live.namespace
	if group, ok := r.small.Get(ref); ok {
		return group.(*unstructured.Unstructured), nil
	}
	group, err := r.live.Get(ref)
	if err == nil && request.CheckGangSize(workload.MinimumOf(group)) == nil {
		r.small.Add(ref, group, keepSmallGroup)
	}
	return group, err
}

// checkSizeOfEdit is check for the edits that change no pod template, a scale subresource's included. What
// it cannot read it leaves to the scheduler.
func (h *handler) checkSizeOfEdit(ctx context.Context, req *admission.Request) error {
	var s *submission
	if req.SubResource == "scale" {
		s = h.readScaled(ctx, req)
	} else if req.Operation == admissionv1.Update {
		if edit, err := h.read(ctx, req); err == nil {
			s = edit
		}
	}
	if s == nil {
		return nil
	}
	if err := h.sizes.check(ctx, s); err != nil {
		// A controller's workload may stand for many gangs, as the leaders of a LeaderWorkerSet do.
		if controls, unknown := h.owners.controlsParent(ctx, s); unknown == nil && !controls {
			return err
		}
	}
	return nil
}

// readScaled returns the edit that a request to a scale subresource comes to, or nil if it cannot make
// a gang too large.
func (h *handler) readScaled(ctx context.Context, req *admission.Request) *submission {
	up, _ := h.scalingUp(req)
	// Beside the pods that are scaled, a gang has at most a master.
	if up == nil || request.CheckGangSize(int(up.replicas)+1) == nil {
		return nil
	}
	stored, err := liveObjects{ctx, h.live, req.Namespace}.Get(workload.Ref{APIVersion: up.of.APIVersion, Kind: up.of.Kind, Name: req.Name})
	if err != nil {
		return nil
	}
	meta := metav1.ObjectMeta{Name: req.Name, Labels: stored.GetLabels(), OwnerReferences: stored.GetOwnerReferences()}
	return &submission{
		kind: up.kind, namespace: req.Namespace, caller: req.UserInfo,
		old: &object{meta: meta, source: stored}, object: &object{meta: meta, source: workload.Scaled(stored, up.replicas)},
	}
}

// reviewPodGroup refuses to make a PodGroup too large that Gangline's pods have joined. It only warns of
// any other, which may be another scheduler's.
func (sc *sizeCheck) reviewPodGroup(ctx context.Context, req admission.Request) admission.Response {
	var group, old unstructured.Unstructured
	if err := group.UnmarshalJSON(req.Object.Raw); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	size := workload.MinimumOf(&group)
	tooLarge := request.CheckGangSize(size)
	if tooLarge == nil {
		return admission.Allowed("")
	}
	subject := "PodGroup " + req.Namespace + "/" + group.GetName()
	grows := req.Operation == admissionv1.Create || old.UnmarshalJSON(req.OldObject.Raw) == nil && size > workload.MinimumOf(&old)
	if grows && sc.isJoined(ctx, req.Namespace, &group) {
		return answer(fmt.Errorf("%s: %w", subject, tooLarge))
	}
	return admission.Allowed("").WithWarnings(fmt.Sprintf("Gangline will start no pod of %s: %v.", subject, tooLarge))
}

func (sc *sizeCheck) isJoined(ctx context.Context, namespace string, group *unstructured.Unstructured) bool {
	var pods corev1.PodList
	err := sc.live.List(ctx, &pods, client.InNamespace(namespace), client.MatchingFields{"spec.schedulerName": v1alpha1.SchedulerName}, client.Limit(podsLookedAt))
	return err == nil && slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return workload.Joins(&pod, group) })
}

func (s *submission) isTrainJobsSet() bool {
	parent := metav1.GetControllerOfNoCopy(&s.object.meta)
	return s.kind.Kind == "JobSet" && parent != nil && parent.Kind == "TrainJob"
}

// warnOfTrainJob does not refuse, since only the TrainJob's runtime says whether it uses Gangline.
func warnOfTrainJob(s *submission) []string {
	if s.kind.Kind != "TrainJob" {
		return nil
	}
	if err := request.CheckGangSize(workload.TrainJobNodes(s.object.source)); err != nil {
		return []string{fmt.Sprintf("If the runtime of %s uses Gangline, its JobSet will be refused: %v.", s.subject(), err)}
	}
	return nil
}
