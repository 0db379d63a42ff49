package report

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// OpenGate removes Gangline's scheduling gate from a pod. It tries until the gate or the pod is gone,
// and gives way to no bind.
func (r *Reporter) OpenGate(seen *corev1.Pod) {
	// Strings always marshal. The UID keeps the patch off a namesake.
	patch, _ := json.Marshal(map[string]any{
		"metadata": map[string]any{"uid": seen.UID},
		"spec":     map[string]any{"schedulingGates": []map[string]string{{"$patch": "delete", "name": v1alpha1.GateQuota}}},
	})
	r.urgent.Add(&task{lasting: true, write: func(ctx context.Context) error {
		if pod := Latest(r.pods, seen); pod == nil || !request.AtGate(&pod.Spec) {
			return nil
		}
		_, err := r.client.CoreV1().Pods(seen.Namespace).Patch(ctx, seen.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
		return err
	}})
}
