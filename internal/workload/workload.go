// Package workload is the one reader of Kubernetes objects. It works out which gang a pod belongs to,
// what that gang needs to start, and what each member asks of a node. It has one small adapter for
// each way of launching a job.
//
// Owners are read as unstructured objects through Objects, so that no operator is a dependency. The
// package keeps no state and knows nothing of plans. The kubectl plugin and the controller use it
// too, so it must not import k8s.io/kubernetes.
package workload

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
)

// Ref names an object.
type Ref struct{ APIVersion, Kind, Namespace, Name string }

// Objects reads objects from a cache. Whoever calls this package calls it again when an object
// that it asked for changes: Describe after any change, Identify after any but one of status.
type Objects interface {
	// Get returns nil and no error if the object or its kind does not exist. The result is shared.
	Get(Ref) (*unstructured.Unstructured, error)
}

// ErrLoading is what Objects returns for a moment after it is first asked for a kind.
var ErrLoading = errors.New("the list of objects is still loading")

// Member is a pod's part in its gang.
type Member struct {
	Gang Gang
	// Role is equal for the pods of one template.
	Role string
	// Rank orders the whole gang's pods as the job's collectives do, and puts first those that the
	// gang cannot do without. Pods of equal rank go by age and name.
	Rank int

	// hasRank is true if Rank is the pod's own, and would be its replacement's too.
	hasRank bool
	// inferred is the gang that the pod's owners suggest, when an explicit group has won over it.
	inferred Gang
}

// Gang identifies a gang.
type Gang struct {
	// Key is equal for the pods of one gang, and for no others.
	Key string
	// Series is equal for the gangs that replace each other when a JobSet or a group of a
	// LeaderWorkerSet restarts, and empty for other gangs.
	Series string
	// Group is equal for the gangs of different owners that name one group, and empty for an inferred gang.
	Group string
	// Name is for people: "train/bert".
	Name string

	describe func(Objects, Census) (Spec, error)
	// layout reads the workload behind an inferred gang.
	layout func(Objects, Census) (layout, error)
	// onRequest marks pods that stand alone unless a size or a group is given.
	onRequest bool
}

// Census is the pods that a gang has.
type Census struct {
	// Active lists the pods that wait or run, and are not being deleted, by rank. There is at least one.
	Active []Pod
	// Binding has those of them that have been given a node which they do not show yet.
	Binding sets.Set[types.UID]
	// Succeeded lists the pods that ended well and still exist. They have no spec.
	Succeeded []Pod
	// Levels names the levels of the network, as for request.Parse.
	Levels []string
	// PriorityOf returns the priority that a pod has a right to, with the namespace and the owner of
	// owned. If it is nil, each pod has the priority that it states.
	PriorityOf func(pod, owned *corev1.Pod) int32
	// ClaimsGPUs reports whether a pod's ResourceClaims may be for GPUs. If it is nil, all may.
	ClaimsGPUs func(namespace string, pod *corev1.Pod) bool

	// gangSize is the largest minimum that an active pod's annotation sets, or 0.
	gangSize int
}

// Pod is a pod and its part in the gang.
type Pod struct {
	*corev1.Pod
	Member
	// Options are read from its annotations, as by OptionsOf.
	Options request.Options
}

// Spec is what a gang needs to start.
type Spec struct {
	// Min is how many pods must have a place at once from now on, Later included. It falls as the
	// work runs out, and is 0 for a workload that will make no more pods.
	Min int
	// Ranked is true if the minimum is the pods of the lowest ranks, and not just any.
	Ranked bool
	// Extras has the active pods that come after all others whatever their ranks, since their roles
	// have enough without them. It is nil if Min is a plain count.
	Extras sets.Set[types.UID]
	// Later lists the missing pods that will not be made until others run.
	Later []Later
	// Missing has the other pods that Min lacks, as far as a workload says what they will be like.
	Missing []Batch
	// Surplus has as many pods with nodes as a workload that was scaled down is about to delete. It
	// may choose others than these.
	Surplus sets.Set[types.UID]
	// Rollout is set while the workload replaces its pods with those of a new template.
	Rollout *Rollout
	// Object is the workload, which gets events beside the pods' own controllers. It may be empty.
	Object corev1.ObjectReference
	// NeverEdited is true if the workload's spec is as it was submitted.
	NeverEdited bool
	// Recreates is true if something will make the gang's pods again after a stop.
	Recreates bool
	// ReplacesLost is true if the workload is known to make a new pod for each that the minimum loses.
	ReplacesLost bool
	// Movable is true if all pods say so, later ones included, and all are known to come back after a stop.
	Movable bool

	// NVLink, Within and Segments are merged from the annotations of all pods, later ones included.
	NVLink   gang.Policy
	Within   string
	Segments gang.Segments
	// Priority and NeverPreempts come from the members that use GPUs, or from all if none does.
	Priority      int32
	NeverPreempts bool
	// Runtime counts from the gang's start. It is 0 if it is not known.
	Runtime time.Duration
	// Deadline is the workload's own, which counts from before its pods had places. It may be zero.
	Deadline time.Time
}

// Later is a pod that is still to be made.
type Later struct {
	Role string
	Rank int
	// Pod is shared by the members that are alike. In a Spec it is a Placeholder.
	Pod *corev1.Pod

	// admitted is true if the API server has said what the pod will be.
	admitted bool
}

// Rollout is a workload's change from one template to another.
type Rollout struct {
	Kind, Name string
	// Of a Deployment's Wanted pods, its strategy has Allowed so many in this version. Old counts the
	// pods of earlier versions, some of which stay until these run.
	Allowed, Wanted, Old int
	// Outdated has the waiting pods of a StatefulSet's earlier templates. With Replaceable, the set
	// makes them anew from its newest template if they are deleted, and its strategy asks for that.
	Outdated    []types.UID
	Replaceable bool
}

// An adapter returns a pod's part in a workload of its kind, or nil if the pod is not of that kind.
type adapter func(*corev1.Pod, lineage, Objects) (*Member, error)

// adapters are asked in order, so those that build on Jobs and StatefulSets come before them.
var adapters = []adapter{trainingJob, jobSet, kubeflow, ray, leaderWorkerSet, job, statefulSet, replicaSet}

// Identify returns a pod's part in its gang. With an error it returns a gang of that pod alone,
// which should wait and show the error.
func Identify(pod *corev1.Pod, objects Objects) (Member, error) {
	// OptionsOf reports a wrong annotation.
	options, _ := request.Parse(pod.Annotations, nil)
	if options.GangSize == 1 || options.Routed && options.GangSize == 0 && groupOf(pod).name == "" {
		return alone(pod), nil
	}
	m, err := infer(pod, objects)
	if err != nil {
		return alone(pod), err
	}
	if g := groupOf(pod); g.name != "" {
		return g.join(pod, m), nil
	}
	if m != nil && (!m.Gang.onRequest || options.GangSize > 0) {
		return *m, nil
	}
	if options.GangSize == 0 {
		return alone(pod), nil
	}
	parent := ownerOf(pod)
	if parent.uid == "" {
		return alone(pod), fmt.Errorf("annotation %s is %d, but nothing says which other pods belong to the gang: use a Job or a PodGroup",
			v1alpha1.AnnotationGangSize, options.GangSize)
	}
	gang := parent.gang(nil)
	gang.describe = func(_ Objects, c Census) (Spec, error) { return Spec{Min: c.gangSize}, nil }
	return Member{Gang: gang}, nil
}

// infer returns a pod's part in the workload that made it, or nil if no adapter knows that.
func infer(pod *corev1.Pod, objects Objects) (*Member, error) {
	l, err := lineageOf(pod, objects)
	if err != nil {
		return nil, err
	}
	for _, identify := range adapters {
		if m, err := identify(pod, l, objects); m != nil || err != nil {
			return m, err
		}
	}
	return nil, nil
}

// Alone reports whether this is the gang of one pod that stands alone.
func (g Gang) Alone() bool { return g.describe == nil && g.layout == nil }

// Describe says what the gang needs. An error is fit to show as the reason why it waits, and comes
// with as much of the Spec as could be read.
func (g Gang) Describe(objects Objects, c Census) (Spec, error) {
	for _, p := range c.Active {
		c.gangSize = max(c.gangSize, p.Options.GangSize)
	}
	spec, err := g.members(objects, c)
	if err == nil && spec.Object.Kind == "TrainingJob" {
		err = spec.countTrainingJob(objects, c)
	}
	conflict := spec.readWishes(c)
	spec.settleSegments(c)
	toPlaceholders(spec.Later, c.Active[0].Pod)
	spec.readPriority(c)
	spec.readRuntime(c.Active)
	spec.readWorkload(objects)
	spec.Recreates = recreates(objects, c)
	spec.ReplacesLost = replacesLost(spec, c)
	loading := spec.readMovable(objects, c)
	return spec, cmp.Or(err, conflict, loading)
}

// members returns the part of the Spec that says which pods the gang needs.
func (g Gang) members(objects Objects, c Census) (Spec, error) {
	switch {
	case g.describe != nil:
		return g.describe(objects, c)
	case g.layout != nil:
		l, err := g.layout(objects, c)
		if err != nil {
			return Spec{Object: l.object}, err
		}
		return l.spec(objects, c)
	}
	return Spec{Min: 1}, nil
}

func alone(pod *corev1.Pod) Member {
	return Member{Gang: Gang{Key: string(pod.UID), Name: pod.Namespace + "/" + pod.Name}}
}
