package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// failedCreate is the reason with which a controller reports that its pods are refused.
const failedCreate = "FailedCreate"

// findPodless returns the workload that a target without pods names, or nil if none can be read or
// the record, which may be nil, tells of it.
func findPodless(ctx context.Context, api client.Reader, t whyTarget, record *v1alpha1.Gang) *unstructured.Unstructured {
	if record != nil && !record.Status.Phase.Ended() {
		return nil
	}
	kinds := []workload.Ref{
		{APIVersion: "apps/v1", Kind: "Deployment"}, {APIVersion: "apps/v1", Kind: "StatefulSet"},
		{APIVersion: "leaderworkerset.x-k8s.io/v1", Kind: "LeaderWorkerSet"}, {APIVersion: "ray.io/v1", Kind: "RayService"},
	}
	for _, s := range slices.Backward(workload.Switches) {
		kinds = slices.Insert(kinds, 0, workload.Ref{APIVersion: s.APIVersion, Kind: s.Kind})
	}
	for _, k := range kinds {
		if t.kind != "" && !strings.EqualFold(t.kind, k.Kind) || record != nil && record.Status.Workload.Kind != k.Kind {
			continue
		}
		o := &unstructured.Unstructured{Object: map[string]any{"apiVersion": k.APIVersion, "kind": k.Kind}}
		// A record that has ended may be of an earlier job with the same name.
		if api.Get(ctx, client.ObjectKey{Namespace: t.namespace, Name: t.name}, o) == nil && (record == nil || record.Status.Workload.UID != o.GetUID()) {
			return o
		}
	}
	return nil
}

// addPodless says why a workload that exists has no pods.
func (w *whyAnswer) addPodless(ctx context.Context, api client.Reader, o *unstructured.Unstructured) {
	w.Phase = v1alpha1.GangIncomplete
	conditions := workload.ConditionsOf(o)
	describe := "kubectl describe " + strings.ToLower(o.GetKind()) + " " + o.GetName() + " -n " + o.GetNamespace()
	switch refusal := lastRefusal(ctx, api, o); {
	case conditions.SuspendedBy != "":
		w.Message = "It makes none while " + conditions.SuspendedBy + " is true."
	case refusal != "":
		w.Message = "Its controller could not make them. " + refusal
	case conditions.UnderKueue:
		w.Message = "It makes none until Kueue admits it. See " + describe + "."
	case w.snapshot.Now.Sub(o.GetCreationTimestamp().Time) < aMoment:
		w.Message = "It has only just been submitted. Ask again in a moment."
	default:
		w.Message = "Its status or its events may say why. See " + describe + "."
	}
	w.page.add(inkAmber, o.GetKind()+" "+w.Gang+" has no pods, so it is not in line.", "")
	w.page.paragraph(inkPlain, "  ", w.Message)
}

// lastRefusal returns the workload's latest report that its pods are refused, or "" if none can be read.
func lastRefusal(ctx context.Context, api client.Reader, o *unstructured.Unstructured) string {
	var events corev1.EventList
	ofWorkload := client.MatchingFields{"involvedObject.uid": string(o.GetUID()), "reason": failedCreate}
	if api.List(ctx, &events, client.InNamespace(o.GetNamespace()), ofWorkload) == nil && len(events.Items) > 0 {
		at := func(e corev1.Event) time.Time { return cmp.Or(e.LastTimestamp.Time, e.EventTime.Time) }
		return slices.MaxFunc(events.Items, func(a, b corev1.Event) int { return at(a).Compare(at(b)) }).Message
	}
	// A Deployment has no such event, but copies its ReplicaSet's report into a condition.
	conditions, _, _ := unstructured.NestedSlice(o.Object, "status", "conditions")
	for _, c := range conditions {
		if fields, _ := c.(map[string]any); fields["reason"] == failedCreate {
			message, _ := fields["message"].(string)
			return message
		}
	}
	return ""
}
