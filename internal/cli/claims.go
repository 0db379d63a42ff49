package cli

import (
	"context"
	"fmt"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/claims"
	"gangline.dev/gangline/internal/claims/claimreader"
	"gangline.dev/gangline/internal/workload"
)

// claimsBeside finds claims and their templates among the objects of a submission, and else in the cluster.
func claimsBeside(ctx context.Context, api client.Reader, objects []*unstructured.Unstructured) (claims.Objects, error) {
	reader := claimreader.New(ctx, api)
	for _, o := range objects {
		var typed client.Object
		switch o.GroupVersionKind() {
		case resourcev1.SchemeGroupVersion.WithKind("ResourceClaimTemplate"):
			typed = &resourcev1.ResourceClaimTemplate{}
		case resourcev1.SchemeGroupVersion.WithKind("ResourceClaim"):
			if reader.Claim(o.GetNamespace(), o.GetName()) != nil {
				// To apply it again leaves its allocation as it is.
				continue
			}
			typed = &resourcev1.ResourceClaim{}
		default:
			continue
		}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(o.Object, typed, true); err != nil {
			return nil, fmt.Errorf("%s %s would be refused: %w", o.GetKind(), o.GetName(), err)
		}
		reader.Assume(typed)
	}
	return reader, nil
}

// claimsOfWaiting finds the claims of a gang that exists. Each pod has its own, so they are listed at once.
func claimsOfWaiting(ctx context.Context, api client.Reader, namespace string, d *workload.Draft) claims.Objects {
	reader := claimreader.New(ctx, api)
	var list resourcev1.ResourceClaimList
	hasClaims := func(b workload.Batch) bool { return len(b.Pod.Spec.ResourceClaims) > 0 }
	// A claim that cannot be read becomes a doubt.
	if slices.ContainsFunc(d.Batches, hasClaims) && api.List(ctx, &list, client.InNamespace(namespace)) == nil {
		for i := range list.Items {
			reader.Assume(&list.Items[i])
		}
	}
	return reader
}
