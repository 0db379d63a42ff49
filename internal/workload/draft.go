package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
)

// mostDrafted bounds the pods that are planned for one object, extras included. No cluster holds as many.
const mostDrafted = 250_000

// Draft is a gang as it is seen from outside the scheduler: the one that a workload would make if it
// were submitted, or the part of one that waits.
type Draft struct {
	Gang, Kind string
	// Batches has the pods in the order of their ranks.
	Batches []Batch
	// Spec has Min and Ranked. Its Min may be more than the pods, for a group that others join too.
	Spec Spec
	// ComesBack is true for workloads that are still to be submitted, if their pods would be made again after a stop.
	ComesBack bool

	group    group
	gangSize int
}

// Batch is a number of pods that are alike.
type Batch struct {
	Role string
	Pod  *corev1.Pod
	Pods int
}

// Pods counts the draft's pods.
func (d *Draft) Pods() (n int) {
	for _, b := range d.Batches {
		n += b.Pods
	}
	return n
}

// Least returns the pods that are certain to be among those that start together.
func (d *Draft) Least() []Batch {
	least, all := slices.Clone(d.Batches), d.Pods()
	lacking := min(d.Spec.Min, all)
	for i, b := range least {
		if d.Spec.Ranked {
			least[i].Pods = min(b.Pods, lacking)
			lacking -= least[i].Pods
		} else {
			// Any pods may make up the minimum, so a batch owes only what the others cannot give.
			least[i].Pods = max(0, lacking-(all-b.Pods))
		}
	}
	return least
}

// Members returns the draft's pods as the members of a gang with some key, and its Spec with the
// wishes and the run time that they state. Levels is as for request.Parse.
func (d *Draft) Members(key string, levels []string) ([]*gang.Member, Spec, error) {
	spec := d.Spec
	spec.Movable = spec.Movable || d.ComesBack
	if d.Pods() > mostDrafted {
		return nil, spec, fmt.Errorf("it has %d pods, and no more than %d can be tried at once", d.Pods(), mostDrafted)
	}
	members := make([]*gang.Member, 0, d.Pods())
	// The members get ranks of their own, in the order of the batches.
	spec.Segments.Skipped = nil
	var kinds []Pod
	for _, b := range d.Batches {
		options, err := OptionsOf(b.Pod, levels)
		if err != nil {
			return nil, spec, err
		}
		if gpus := request.GPUs(&b.Pod.Spec); gpus < 0 {
			return nil, spec, fmt.Errorf("a pod asks for %d GPUs", gpus)
		}
		if err := spec.wish(options); err != nil {
			return nil, spec, err
		}
		spec.Movable = spec.Movable && agreesToMove(cmp.Or(d.Kind, spec.Object.Kind), b.Role, options)
		pod := b.Pod.DeepCopy()
		pod.Spec.NodeName = ""
		if pod.UID == "" {
			// No pod shows what admission and the operator add in this cluster.
			addAdmittedTolerations(&pod.Spec, &corev1.PodSpec{})
			d.addOperatorLabels(pod)
		}
		kinds = append(kinds, Pod{Pod: pod, Options: options})
		like := MemberOf(pod, Member{Gang: Gang{Key: key}, Role: b.Role})
		if isTrainingJob := cmp.Or(d.Kind, spec.Object.Kind) == "TrainingJob"; !request.MayUseGPUs(&pod.Spec) || isTrainingJob && b.Role != v1alpha1.RoleTrainer {
			spec.Segments.Skipped = append(spec.Segments.Skipped, gang.Ranks{From: len(members), To: len(members) + b.Pods})
		}
		for range b.Pods {
			m := *like
			m.ID, m.Rank = key+"/"+strconv.Itoa(len(members)), len(members)
			members = append(members, &m)
		}
	}
	spec.settleSegments(Census{})
	// The draft's own run time is a limit that its workload sets.
	spec.Runtime = 0
	spec.readRuntime(kinds)
	if d.Spec.Runtime > 0 {
		spec.limitRuntime(d.Spec.Runtime)
	}
	return members, spec, nil
}

// addOperatorLabels gives a template's pod the labels with its workload's name, by which an
// anti-affinity may select its siblings.
func (d *Draft) addOperatorLabels(pod *corev1.Pod) {
	labels := map[string][]string{"Job": {batchv1.JobNameLabel, "job-name"}, "JobSet": {"jobset.sigs.k8s.io/jobset-name"}}[d.Kind]
	if _, known := kubeflowKinds[schema.GroupKind{Group: kubeflowGroup, Kind: d.Kind}]; known {
		labels = []string{"training.kubeflow.org/job-name"}
	}
	for _, label := range labels {
		metav1.SetMetaDataLabel(&pod.ObjectMeta, label, strings.TrimPrefix(d.Gang, pod.Namespace+"/"))
	}
}

// Waiting returns the part of a gang that has no nodes, or nil if there is none. A gang whose owners
// cannot be read is taken to need all its pods.
func Waiting(name string, c Census, objects Objects) *Draft {
	d, size := &Draft{Gang: name}, 0
	for _, p := range c.Active {
		size = max(size, p.Options.GangSize)
		if p.Spec.NodeName == "" {
			d.Batches = append(d.Batches, Batch{p.Role, p.Pod, 1})
		}
	}
	if len(d.Batches) == 0 {
		return nil
	}
	placed, first := len(c.Active)-len(d.Batches), c.Active[0]
	_, unknown := Identify(first.Pod, objects)
	spec, err := first.Gang.Describe(objects, c)
	if unknown != nil || err != nil {
		spec = Spec{Min: cmp.Or(size, len(c.Active))}
	}
	for _, l := range spec.Later {
		d.Batches = append(d.Batches, Batch{l.Role, l.Pod, 1})
	}
	d.Spec = spec
	d.Spec.Min = max(1, spec.Min-placed)
	return d
}
