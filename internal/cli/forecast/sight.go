package forecast

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/claims"
	"gangline.dev/gangline/pkg/quota"
)

// podCount is the entry of a node's load that counts its pods.
const podCount = string(corev1.ResourcePods)

// Sight is what a caller with wider rights can see beyond Gangline's own kinds. Each map is nil if
// the caller may not.
type Sight struct {
	Nodes map[string]*corev1.Node
	// Load is what the pods on each node request.
	Load    map[string]quota.Resources
	Classes map[string]*schedulingv1.PriorityClass
	// Claims finds the jobs' ResourceClaims. Look leaves it to the caller.
	Claims claims.Objects
}

// Look reads as much as the caller may.
func Look(ctx context.Context, api client.Reader) (s Sight, err error) {
	s.Classes, err = listClasses(ctx, api)
	if err != nil {
		return s, err
	}
	var nodes corev1.NodeList
	if err := api.List(ctx, &nodes); err != nil {
		return s, unlessForbidden(err, "nodes")
	}
	s.Nodes = map[string]*corev1.Node{}
	for i := range nodes.Items {
		s.Nodes[nodes.Items[i].Name] = &nodes.Items[i]
	}
	s.Load, err = listLoad(ctx, api)
	return s, err
}

func listClasses(ctx context.Context, api client.Reader) (map[string]*schedulingv1.PriorityClass, error) {
	var list schedulingv1.PriorityClassList
	if err := api.List(ctx, &list); err != nil {
		return nil, unlessForbidden(err, "priority classes")
	}
	classes := map[string]*schedulingv1.PriorityClass{}
	for i := range list.Items {
		classes[list.Items[i].Name] = &list.Items[i]
	}
	return classes, nil
}

func listLoad(ctx context.Context, api client.Reader) (map[string]quota.Resources, error) {
	load := map[string]quota.Resources{}
	running := client.MatchingFieldsSelector{Selector: fields.ParseSelectorOrDie("spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed")}
	for next := ""; ; {
		var pods corev1.PodList
		if err := api.List(ctx, &pods, running, client.Limit(2000), client.Continue(next)); err != nil {
			return nil, unlessForbidden(err, "pods")
		}
		for i := range pods.Items {
			addLoad(load, pods.Items[i].Spec.NodeName, accounting.Requests(&pods.Items[i]), 1)
		}
		next = pods.Continue
		if next == "" {
			return load, nil
		}
	}
}

func unlessForbidden(err error, what string) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return fmt.Errorf("listing %s: %w", what, err)
}

func addLoad(load map[string]quota.Resources, node string, requests quota.Resources, n int) {
	if load[node] == nil {
		load[node] = quota.Resources{}
	}
	load[node].Add(requests, n)
	load[node][podCount] += int64(n)
}
