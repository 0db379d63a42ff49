package agent

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"gangline.dev/gangline/internal/agent/cluster"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// The GPU Operator takes its own programs off a node before it unloads the driver, by marking the labels
// that select them. Before that, its upgrade controller removes the pods that ask for nvidia.com/gpu.
const (
	operandPrefix     = "nvidia.com/gpu.deploy."
	pausedMark        = "paused-for-driver-upgrade"
	upgradeStateLabel = "nvidia.com/gpu-driver-upgrade-state"
)

var emptyingStates = []string{"pod-deletion-required", "drain-required", "pod-restart-required"}

var errDriverUpgrade = errors.New("the GPU Operator is replacing the NVIDIA driver, so the agent ends to let go of it")

// pausedForUpgrade reports whether a Node's labels say that nothing may have the driver open.
func pausedForUpgrade(labels map[string]string) bool {
	for key, value := range labels {
		if strings.HasPrefix(key, operandPrefix) && strings.Contains(value, pausedMark) {
			return true
		}
	}
	return false
}

// blockingShares returns the pods with shares once they are all that holds up an upgrade. The GPU Operator
// does not evict them, since it takes them for pods without GPUs. While a pod with whole GPUs runs, none is returned.
func blockingShares(labels map[string]string, pods []*corev1.Pod) []*corev1.Pod {
	if !pausedForUpgrade(labels) && !slices.Contains(emptyingStates, labels[upgradeStateLabel]) {
		return nil
	}
	var shares []*corev1.Pod
	for _, pod := range pods {
		switch {
		case pod.DeletionTimestamp != nil:
		case request.GPUs(&pod.Spec) > 0:
			return nil
		case request.MemoryGiB(&pod.Spec) > 0:
			shares = append(shares, pod)
		}
	}
	return shares
}

// evictForUpgrades evicts the shares that block an upgrade of the driver, until ctx ends.
func evictForUpgrades(ctx context.Context, api *cluster.Cluster, every time.Duration, log *slog.Logger) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		pods, _ := api.WatchedPods()
		for _, pod := range blockingShares(api.NodeLabels(), pods) {
			if err := api.Displace(ctx, pod, v1alpha1.ReasonDriverUpgrade, explain.EvictedForUpgrade); err != nil {
				log.Warn("Could not evict a share for the driver's upgrade; trying again", "pod", pod.Namespace+"/"+pod.Name, "error", err)
			}
		}
	}, every)
}
