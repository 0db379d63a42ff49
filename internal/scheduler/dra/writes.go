package dra

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
)

// This file has the writes to claims that Kubernetes' plugin does not make. They may run on any goroutine.

const freeAgainAfter = 2 * time.Second

// Free takes an allocation back that no pod came to use. It gives up if the claim has changed since, and
// so never takes devices from a pod that has reserved them meanwhile.
func Free(ctx context.Context, client resourceclient.ResourceV1Interface, claim *resourcev1.ResourceClaim) {
	freed := claim.DeepCopy()
	freed.Status = resourcev1.ResourceClaimStatus{}
	// The poll ends without success only with the process.
	_ = wait.PollUntilContextCancel(ctx, freeAgainAfter, true, func(ctx context.Context) (bool, error) {
		_, err := client.ResourceClaims(claim.Namespace).UpdateStatus(ctx, freed, metav1.UpdateOptions{})
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			klog.FromContext(ctx).Error(err, "An unused allocation could not be taken back", "claim", klog.KObj(claim))
			return false, nil
		}
		return true, nil
	})
}

// Join reserves a claim for a further pod, once another has had it allocated.
func Join(ctx context.Context, client resourceclient.ResourceV1Interface, name string, pod *corev1.Pod, node *corev1.Node) error {
	consumer := resourcev1.ResourceClaimConsumerReference{Resource: "pods", Name: pod.Name, UID: pod.UID}
	patch, err := json.Marshal(map[string]any{"status": map[string]any{"reservedFor": []any{consumer}}})
	if err != nil {
		return err
	}
	claim, err := client.ResourceClaims(pod.Namespace).Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	if err != nil {
		return fmt.Errorf("reserving ResourceClaim %s: %w", name, err)
	}
	if selector := claim.Status.Allocation.NodeSelector; selector != nil {
		if reaches, _ := corev1helpers.MatchNodeSelectorTerms(node, selector); !reaches {
			return fmt.Errorf("the node cannot reach the devices of ResourceClaim %s", name)
		}
	}
	return nil
}
