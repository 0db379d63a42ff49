package cluster

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	usages = "gpuusages"
	// longestGrace, in seconds, bounds how long an evicted pod may go on taking its neighbours' memory.
	longestGrace = 30
)

// WatchedPods returns the node's unfinished pods without asking the API server, and false before they
// are known.
func (c *Cluster) WatchedPods() ([]*corev1.Pod, bool) { return c.watchedPods(), c.pods.HasSynced() }

// Evict deletes a pod that has a share. The Eviction API would let a disruption budget shield one that
// is over its share, and mark it as disrupted, which a Job does not count as a failure and so would
// repeat for ever. Nor could an admission policy confine that API to this node's shares.
func (c *Cluster) Evict(ctx context.Context, pod *corev1.Pod) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID)), GracePeriodSeconds: new(int64(longestGrace))}
	if own := pod.Spec.TerminationGracePeriodSeconds; own != nil {
		// With no grace the pod would be gone, and its memory planned again, before its processes had ended.
		*options.GracePeriodSeconds = min(max(*own, 1), longestGrace)
	}
	return c.core.Pods(pod.Namespace).Delete(ctx, pod.Name, options)
}

// Displace evicts a pod with a share for no fault of its own, and marks it so, as a drain would.
func (c *Cluster) Displace(ctx context.Context, pod *corev1.Pod, reason, message string) error {
	condition := corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason, Message: message, LastTransitionTime: metav1.Now()}
	// The UID makes the patch fail on a later pod of the same name.
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"uid": pod.UID}, "status": map[string]any{"conditions": []corev1.PodCondition{condition}}})
	if err != nil {
		return err
	}
	marking, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if _, err := c.core.Pods(pod.Namespace).Patch(marking, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status"); err != nil {
		return err
	}
	if err := c.Evict(ctx, pod); err != nil {
		return err
	}
	c.Warn(pod, reason, message)
	return nil
}

// Report writes the node's GPUUsage. Only one goroutine may call it.
func (c *Cluster) Report(ctx context.Context, status v1alpha1.GPUUsageStatus) error {
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	u := c.reported
	c.reported = nil
	if u == nil {
		u = &v1alpha1.GPUUsage{}
		if err := c.gangline.Get().Resource(usages).Name(c.node).Do(ctx).Into(u); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		owners, err := c.ownedByNode(ctx)
		if err != nil {
			return err
		}
		u.OwnerReferences = owners
	}
	u.Name, u.Status = c.node, status
	written := &v1alpha1.GPUUsage{}
	if err := c.save(ctx, usages, u).Into(written); err != nil {
		return err
	}
	c.reported = written
	return nil
}

// ownedByNode returns the owners of an object that must go when the Node does.
func (c *Cluster) ownedByNode(ctx context.Context) ([]metav1.OwnerReference, error) {
	node, err := c.core.Nodes().Get(ctx, c.node, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading the Node: %w", err)
	}
	return []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}, nil
}
