package control

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

const annotationPrefix = "sandbox.gangline.dev/"

// Pod annotations that say how the pod's simulated containers behave.
const (
	// AnnotationRunFor is how long each main container runs. Without it, they run until stopped.
	AnnotationRunFor = annotationPrefix + "run-for"
	// AnnotationExitCode is what they exit with after that time.
	AnnotationExitCode = annotationPrefix + "exit-code"
	// AnnotationTerminateFor is how long they take to stop, within the pod's grace period.
	AnnotationTerminateFor = annotationPrefix + "terminate-for"
	// AnnotationGPUMemory is what each of them uses of each of its GPUs at first, such as 8Gi.
	AnnotationGPUMemory = annotationPrefix + "gpu-memory"
	// AnnotationGPUMemoryGrowth is how much more it takes each second.
	AnnotationGPUMemoryGrowth = annotationPrefix + "gpu-memory-growth"
	// AnnotationGPUUtilization is how busy it keeps them, in percent.
	AnnotationGPUUtilization = annotationPrefix + "gpu-utilization"
	// AnnotationOtherGPUs has the indexes of GPUs that it uses besides those that it received, as
	// a privileged container could, or one whose image sets NVIDIA_VISIBLE_DEVICES.
	AnnotationOtherGPUs = annotationPrefix + "other-gpus"
	// AnnotationProgram is the name of the program that uses the GPUs.
	AnnotationProgram = annotationPrefix + "program"
)

// Behavior is what a pod's annotations ask of its main containers.
type Behavior struct {
	// Exits is false for containers that run until stopped.
	Exits        bool
	RunFor       time.Duration
	ExitCode     int32
	TerminateFor time.Duration

	GPUMemoryMiB, GPUGrowthMiB int64
	GPUUtilization             int
	OtherGPUs                  []int
	Program                    string
}

// ReadBehavior reads a pod's annotations.
func ReadBehavior(annotations map[string]string) (Behavior, error) {
	var b Behavior
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if !strings.HasPrefix(key, annotationPrefix) {
			continue
		}
		value := strings.ToLower(strings.TrimSpace(annotations[key]))
		switch key {
		case AnnotationRunFor, AnnotationTerminateFor:
			d, err := time.ParseDuration(value)
			if err != nil || d < 0 {
				return b, fmt.Errorf("%s is %q; use a duration such as 30s or 5m", key, annotations[key])
			}
			if key == AnnotationRunFor {
				b.Exits, b.RunFor = true, d
			} else {
				b.TerminateFor = d
			}
		case AnnotationExitCode:
			code, err := strconv.ParseUint(value, 10, 8)
			if err != nil {
				return b, fmt.Errorf("%s is %q; use a number from 0 to 255", key, annotations[key])
			}
			b.ExitCode = int32(code)
		case AnnotationGPUMemory, AnnotationGPUMemoryGrowth:
			q, err := resource.ParseQuantity(strings.TrimSpace(annotations[key]))
			if err != nil || q.CmpInt64(1<<20) < 0 || q.CmpInt64(1<<40) > 0 {
				return b, fmt.Errorf("%s is %q; use a quantity from 1Mi to 1Ti, such as 8Gi", key, annotations[key])
			}
			if key == AnnotationGPUMemory {
				b.GPUMemoryMiB = q.Value() >> 20
			} else {
				b.GPUGrowthMiB = q.Value() >> 20
			}
		case AnnotationGPUUtilization:
			percent, err := strconv.Atoi(strings.TrimSuffix(value, "%"))
			if err != nil || percent < 0 || percent > 100 {
				return b, fmt.Errorf("%s is %q; use a number from 0 to 100", key, annotations[key])
			}
			b.GPUUtilization = percent
		case AnnotationOtherGPUs:
			for word := range strings.SplitSeq(value, ",") {
				index, err := strconv.ParseUint(strings.TrimSpace(word), 10, 8)
				if err != nil {
					return b, fmt.Errorf("%s is %q; use indexes of GPUs, such as 0,3", key, annotations[key])
				}
				b.OtherGPUs = append(b.OtherGPUs, int(index))
			}
		case AnnotationProgram:
			b.Program = value
		default:
			return b, fmt.Errorf("unknown annotation %s; the sandbox knows %s, %s, %s, %s, %s, %s, %s and %s", key, AnnotationRunFor, AnnotationExitCode,
				AnnotationTerminateFor, AnnotationGPUMemory, AnnotationGPUMemoryGrowth, AnnotationGPUUtilization, AnnotationOtherGPUs, AnnotationProgram)
		}
	}
	return b, nil
}

// Container is a line of ContainersFile: a container that a kubelet created.
type Container struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	Container string `json:"container"`
	Node      string `json:"node"`
	// GPUs are the indexes of the GPUs that it received, in ascending order.
	GPUs []int `json:"gpus"`
	// Devices has those that it received through DRA, as driver/device, sorted. A MIG instance's GPU is among GPUs.
	Devices []string `json:"devices,omitempty"`
}

// Started is a line of StartsFile: a container at the moment when it began to run.
type Started struct {
	Container
	PodUID string `json:"podUID"`
	// UUIDs names the same GPUs as GPUs.
	UUIDs []string `json:"uuids"`
	// SharedWith names the containers that were running on any of those GPUs, as namespace/pod/container.
	// Two that both have their devices through DRA are not named: the driver lets those share only a claim, or a GPU in MIG mode.
	SharedWith []string `json:"sharedWith,omitempty"`
	// Env has its variables for CUDA and HAMi-core, and Mounts the host's path behind each of its mounts.
	Env    map[string]string `json:"env,omitempty"`
	Mounts map[string]string `json:"mounts,omitempty"`
}
