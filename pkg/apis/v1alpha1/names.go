package v1alpha1

// SchedulerName is the value of spec.schedulerName that hands a pod to Gangline.
const SchedulerName = "gangline"

// ResourceGPU is the extended resource that counts whole GPUs.
const ResourceGPU = "nvidia.com/gpu"

// ResourceGPUMemory is the extended resource that asks for a share of one GPU, in whole GiB.
const ResourceGPUMemory = "gangline.dev/gpu-memory-gib"

// LabelMaxShares on a Node lowers the number of pods that may share one of its GPUs. With "0" it
// gets no new shares.
const LabelMaxShares = "gangline.dev/max-shares"

// Pod annotations that users set.
const (
	// AnnotationNVLink is "required", "preferred" or "any".
	AnnotationNVLink = "gangline.dev/nvlink"
	// AnnotationWithin keeps the whole gang inside one "nvlink" domain, one "node", or one domain
	// of a network level.
	AnnotationWithin = "gangline.dev/within"
	// AnnotationSegmentSize keeps each run of so many ranks inside one domain.
	AnnotationSegmentSize = "gangline.dev/segment-size"
	// AnnotationSegmentWithin is the kind of that domain, as in AnnotationWithin. The default is "nvlink".
	AnnotationSegmentWithin = "gangline.dev/segment-within"
	// AnnotationGangSize overrides the inferred minimum; "1" makes each pod stand alone.
	AnnotationGangSize = "gangline.dev/gang-size"
	// AnnotationMaxRuntime is a duration that the gang expects to end within.
	AnnotationMaxRuntime = "gangline.dev/max-runtime"
	// AnnotationMovable is "true" for a gang that resumes from a checkpoint, and may be stopped and started elsewhere.
	AnnotationMovable = "gangline.dev/movable"
	// AnnotationGPUComputePercent caps the time that a share's kernels get, from 1 to 100, on a node
	// that can do so.
	AnnotationGPUComputePercent = "gangline.dev/gpu-compute-percent"
	// AnnotationRunAgain lets a gang queue as usual after a stop for its run time or for idle GPUs. It is set on a
	// waiting pod, to the beginning of that pod's UID, so that a template cannot have it.
	AnnotationRunAgain = "gangline.dev/run-again"
)

// Pod annotations that Gangline sets.
const (
	// AnnotationOwner is the authenticated submitter.
	AnnotationOwner = "gangline.dev/owner"
	// AnnotationOwnerGroups lists the submitter's groups at the time of submission.
	AnnotationOwnerGroups = "gangline.dev/owner-groups"
	// AnnotationGPUs lists the UUIDs of the pod's GPUs, comma-separated.
	AnnotationGPUs = "gangline.dev/gpus"
	// AnnotationPlacement says in one sentence where the pod runs and why.
	AnnotationPlacement = "gangline.dev/placement"
	// AnnotationTerms has, as JSON, the priority and the run time on which the pod got its place.
	AnnotationTerms = "gangline.dev/terms"
	// AnnotationRouted marks a GPU pod that would have gone round Gangline, and is held to its owner's
	// quota. It has the scheduler that the pod named.
	AnnotationRouted = "gangline.dev/routed"
)

// GateQuota is the scheduling gate behind which another scheduler's pod waits for its owner's quota.
const GateQuota = "gangline.dev/quota"
