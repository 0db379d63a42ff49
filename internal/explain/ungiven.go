package explain

import (
	"fmt"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

const keepToGivenGPUs = "Ask for GPUs with " + v1alpha1.ResourceGPU + ", and use only those. " +
	"If the pod needs none, set NVIDIA_VISIBLE_DEVICES=void in its containers, since CUDA's images set it to all."

// UngivenGPUs warns a pod whose processes use GPUs that it was not given.
func UngivenGPUs(node string, gpus topology.Set) string {
	return fmt.Sprintf("Its processes use %s of %s, which it was not given. %s", GPUs(gpus), node, keepToGivenGPUs)
}

// EvictedForUngivenGPUs tells such a pod why it was evicted.
func EvictedForUngivenGPUs(node string, gpus topology.Set, owner string) string {
	return fmt.Sprintf("Evicted for using %s of %s, which it was not given, while a quota limits %s. %s", GPUs(gpus), node, owner, keepToGivenGPUs)
}
