package report

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	// waitingReason is kube-scheduler's word, which dashboards and people search for.
	waitingReason = "FailedScheduling"
	// notForNodes is the condition's reason where more nodes would not help. Autoscalers add some for any pod that is
	// Unschedulable, whatever its scheduler.
	notForNodes = "Waiting"
)

// watchLagsAtMost is how long the watch of pods is expected to take at the worst to show a write.
const watchLagsAtMost = 5 * time.Minute

var errWatchBehind = errors.New("the watch has yet to show the last write to a pod")

// markWaiting puts a reason in a pod's status and in an event, unless it has moved on or shows that reason already.
func (r *Reporter) markWaiting(ctx context.Context, id podID, n *notice, renew bool) error {
	pod := id.in(r.pods)
	if pod == nil || pod.Spec.NodeName != "" || request.PassedGate(pod) {
		return nil
	}
	old := Condition(pod, corev1.PodScheduled)
	shown := old != nil && old.Message == n.Text
	// The event goes first, since the condition is what marks the report as made.
	if !shown || renew {
		if err := r.record(ctx, PodReference(pod), corev1.EventTypeWarning, waitingReason, n.Text); err != nil {
			return err
		}
	}
	condition := corev1.PodCondition{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: notForNodes,
		Message: n.Text, LastTransitionTime: metav1.Now(), ObservedGeneration: pod.Generation,
	}
	status := map[string]any{}
	switch {
	case request.AtGate(&pod.Spec):
		condition.Reason = corev1.PodReasonSchedulingGated
	case n.needNodes[pod.UID]:
		condition.Reason = corev1.PodReasonUnschedulable
	}
	if node := n.nominated[pod.UID]; node != pod.Status.NominatedNodeName {
		status["nominatedNodeName"] = node
	}
	if shown && old.Reason == condition.Reason && len(status) == 0 {
		if version, _ := r.replaced.Get(pod.UID); version == pod.ResourceVersion {
			return errWatchBehind
		}
		return nil
	}
	if old != nil && old.Status == condition.Status {
		condition.LastTransitionTime = old.LastTransitionTime
	}
	status["conditions"] = []corev1.PodCondition{condition}
	// The resource version keeps this from landing on a pod that was bound meanwhile.
	err := r.patchStatus(ctx, pod, map[string]any{"resourceVersion": pod.ResourceVersion}, status)
	if err == nil {
		r.replaced.Set(pod.UID, pod.ResourceVersion, watchLagsAtMost)
	}
	return err
}

func (r *Reporter) patchStatus(ctx context.Context, pod *corev1.Pod, metadata, status map[string]any) error {
	patch, err := json.Marshal(map[string]any{"metadata": metadata, "status": status})
	if err != nil {
		return err
	}
	_, err = r.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// record keeps one event for each object and reason, and rewrites it, so that kubectl describe shows
// the reason that holds now and not all that ever did. The usual recorder would keep the first text.
func (r *Reporter) record(ctx context.Context, object corev1.ObjectReference, kind, reason, message string) error {
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: string(object.UID) + "." + strings.ToLower(reason)},
		InvolvedObject: object, Type: kind, Reason: reason, Message: message, Count: 1, FirstTimestamp: now, LastTimestamp: now,
		Source: corev1.EventSource{Component: v1alpha1.SchedulerName}, ReportingController: v1alpha1.SchedulerName,
	}
	events := r.client.CoreV1().Events(cmp.Or(object.Namespace, metav1.NamespaceDefault))
	_, err := events.Create(ctx, event, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		// Strings and times always marshal.
		patch, _ := json.Marshal(map[string]any{"message": message, "firstTimestamp": now, "lastTimestamp": now})
		_, err = events.Patch(ctx, event.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	// A namespace that is going takes no events, and a made-up owner may have a name that none can have.
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err) {
		return nil
	}
	return err
}

// Latest returns a pod as the watch shows it now, or nil if it has finished or gone.
func Latest(pods corelisters.PodLister, seen *corev1.Pod) *corev1.Pod { return idOf(seen).in(pods) }

// podID names a pod, and not a later one of the same name.
type podID struct {
	namespace, name string
	uid             types.UID
}

func idOf(pod *corev1.Pod) podID { return podID{pod.Namespace, pod.Name, pod.UID} }

func (id podID) in(pods corelisters.PodLister) *corev1.Pod {
	pod, err := pods.Pods(id.namespace).Get(id.name)
	if err != nil || pod.UID != id.uid {
		return nil
	}
	return pod
}

// Condition returns a pod's condition of one type, or nil.
func Condition(pod *corev1.Pod, kind corev1.PodConditionType) *corev1.PodCondition {
	for i := range pod.Status.Conditions {
		if c := &pod.Status.Conditions[i]; c.Type == kind {
			return c
		}
	}
	return nil
}

// PodReference names a pod for an event.
func PodReference(pod *corev1.Pod) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
}
