package workload

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"gangline.dev/gangline/internal/request"
)

// DraftsOf returns the gangs that one object makes, in all its stages, and one of a LeaderWorkerSet's
// equal groups. Comes tells the pods that Gangline schedules; any other stands alone. A template that
// cannot be read is left out, and named in the error. Call Declare on each draft before using its Min.
func DraftsOf(o *unstructured.Unstructured, comes func(*corev1.PodSpec) bool) (drafts []*Draft, err error) {
	for _, l := range stagesOf(o) {
		more, unreadable := l.drafts(comes)
		drafts, err = append(drafts, more...), cmp.Or(err, unreadable)
	}
	return drafts, err
}

// drafts splits a layout's roles as Identify splits their pods: by the group that they name, and
// with those apart that stand alone.
func (l layout) drafts(comes func(*corev1.PodSpec) bool) (drafts []*Draft, err error) {
	byGroup, rolesOf, extras := map[group]*Draft{}, map[*Draft]roles{}, map[*Draft][]Batch{}
	for _, r := range l.roles {
		if r.template == nil || r.pods == 0 {
			continue
		}
		pod, unreadable := readTemplate(r.template)
		if unreadable != nil {
			err = cmp.Or(err, fmt.Errorf("a pod template of %s %s/%s cannot be read: %w", l.object.Kind, l.object.Namespace, l.object.Name, unreadable))
			continue
		}
		pod.Namespace = l.object.Namespace
		// Members reports a wrong annotation.
		options, _ := request.Parse(pod.Annotations, nil)
		g := groupOf(pod)
		d := &Draft{Gang: pod.Namespace + "/" + l.object.Name, Kind: l.object.Kind, Spec: Spec{Min: 1, Ranked: true}}
		if options.GangSize == 1 || !comes(&pod.Spec) {
			d.Batches = []Batch{{r.name, pod, r.pods}}
			drafts = append(drafts, d)
			continue
		}
		if byGroup[g] == nil {
			d.Gang, d.group = pod.Namespace+"/"+cmp.Or(g.name, l.object.Name), g
			byGroup[g], drafts = d, append(drafts, d)
		}
		d = byGroup[g]
		d.Batches, extras[d] = append(d.Batches, Batch{r.name, pod, r.pods - r.extra}), append(extras[d], Batch{r.name, pod, r.extra})
		d.gangSize, rolesOf[d] = max(d.gangSize, options.GangSize), append(rolesOf[d], r)
	}
	for d, ours := range rolesOf {
		d.Batches = slices.DeleteFunc(append(d.Batches, extras[d]...), func(b Batch) bool { return b.Pods == 0 })
		d.Spec.Min = ours.minimum(cmp.Or(d.gangSize, l.minimum))
	}
	return drafts, err
}

// DraftOf is DraftsOf for a pod, or a template's.
func DraftOf(pod *corev1.Pod) *Draft {
	d := &Draft{Batches: []Batch{{Pod: pod, Pods: 1}}}
	if options, _ := request.Parse(pod.Annotations, nil); options.GangSize != 1 {
		d.group, d.gangSize = groupOf(pod), options.GangSize
	}
	return d
}

// Scaled returns a workload as it will be once its scale subresource has some number of replicas.
func Scaled(o *unstructured.Unstructured, replicas int32) *unstructured.Unstructured {
	scaled := o.DeepCopy()
	counted := field[fields](scaled.Object, "spec")
	if workers := field[fields](counted, pytorchSpecs, "Worker"); workers != nil {
		counted = workers
	}
	if counted != nil {
		counted["replicas"] = int64(replicas)
	}
	return scaled
}

// TrainJobNodes returns how many trainers a TrainJob asks for, or 0 if it leaves that to its runtime.
func TrainJobNodes(job *unstructured.Unstructured) int {
	return number(job.Object, 0, "spec", "trainer", "numNodes")
}

// Declare takes the minimum from the group that the draft's pods name, if they name one. With an
// error the minimum is 0, or what their annotations say.
func (d *Draft) Declare(objects Objects) error {
	if d.group.name == "" {
		return nil
	}
	c := Census{gangSize: d.gangSize}
	for _, b := range d.Batches {
		c.Active = append(c.Active, Pod{Pod: b.Pod})
	}
	declared, err := d.group.declared(objects, c)
	d.Kind, d.Spec = cmp.Or(declared.Object.Kind, d.Kind), Spec{Min: cmp.Or(d.gangSize, declared.Min)}
	return err
}

// Drafts returns the gangs that some objects would have at once if they were submitted together. It
// passes over objects that make no pods. Declared is asked for PodGroups.
func Drafts(objects []*unstructured.Unstructured, declared Objects) ([]*Draft, error) {
	type named struct {
		group group
		gang  string
	}
	var all []*Draft
	byGroup := map[named]*Draft{}
	for _, o := range objects {
		drafts, err := concurrentDrafts(o)
		if err != nil {
			return nil, err
		}
		for _, d := range drafts {
			d.ComesBack = podsComeBack(o)
			first := byGroup[named{d.group, d.Gang}]
			if first == nil || d.group.name == "" {
				byGroup[named{d.group, d.Gang}], all = d, append(all, d)
				continue
			}
			first.Batches, first.gangSize = append(first.Batches, d.Batches...), max(first.gangSize, d.gangSize)
			first.ComesBack = first.ComesBack && d.ComesBack
		}
	}
	for _, d := range all {
		if err := d.Declare(declared); err != nil {
			return nil, fmt.Errorf("%s %s: %w", d.Kind, d.Gang, err)
		}
	}
	return all, nil
}

// concurrentDrafts returns the gangs of an object's first stage that asks for GPUs, or else of its first.
func concurrentDrafts(o *unstructured.Unstructured) ([]*Draft, error) {
	if o.GetKind() == "TrainJob" {
		return nil, fmt.Errorf("TrainJob %s keeps its pod templates in its runtime: give the JobSet of that runtime instead", o.GetName())
	}
	stages := stagesOf(o)
	usesGPUs := func(r role) bool { return asksForGPUs(r.template) }
	l := stages[max(0, slices.IndexFunc(stages, func(l layout) bool { return slices.ContainsFunc(l.roles, usesGPUs) }))]
	// A workload that does not name Gangline at all is read as if it did.
	if slices.ContainsFunc(l.roles, func(r role) bool { return namesGangline(r.template) }) {
		l.roles = slices.DeleteFunc(l.roles, func(r role) bool { return !namesGangline(r.template) && !usesGPUs(r) })
	}
	comes := func(*corev1.PodSpec) bool { return true }
	if o.GetKind() != "LeaderWorkerSet" {
		return l.drafts(comes)
	}
	var all []*Draft
	name, groups := l.object.Name, number(o.Object, 1, "spec", "replicas")
	if product(groups, max(1, l.roles.minimum(0))) > mostDrafted && groups > 1 {
		return nil, fmt.Errorf("LeaderWorkerSet %s has more than %d pods", name, mostDrafted)
	}
	for i := range groups {
		l.object.Name = fmt.Sprintf("%s-%d", name, i)
		drafts, err := l.drafts(comes)
		if err != nil {
			return nil, err
		}
		all = append(all, drafts...)
	}
	return all, nil
}

// stagesOf returns the layouts that an object goes through in turn, at least one. It takes any version
// of a kind, since an operator makes its pods from the version that is stored.
func stagesOf(o *unstructured.Unstructured) []layout {
	spec, l := field[fields](o.Object, "spec"), layout{object: reference(o)}
	l.object.Name = cmp.Or(o.GetName(), o.GetGenerateName())
	switch kind := o.GroupVersionKind().GroupKind(); kind.String() {
	case "Pod":
		l.roles = roles{{template: fields{"metadata": o.Object["metadata"], "spec": spec}, pods: 1}}
	case "Job.batch":
		l.roles = roles{jobRole(spec)}
	case "CronJob.batch":
		l.roles = roles{jobRole(field[fields](spec, "jobTemplate", "spec"))}
	case "Deployment.apps", "ReplicaSet.apps", "StatefulSet.apps", "DaemonSet.apps", "ReplicationController":
		l.roles = roles{replicatedRole(spec)}
		if l.roles[0].staged {
			l.minimum = 1
		}
	case "JobSet.jobset.x-k8s.io":
		entries := replicatedJobs(o.Object)
		var stages []layout
		for _, e := range entries {
			if e.name == e.stage {
				stages = append(stages, layout{object: l.object, roles: rolesOfStage(entries, e.stage)})
			}
		}
		if len(stages) > 0 {
			return stages
		}
	case "RayCluster.ray.io":
		l.roles = rayRoles(spec)
	case "RayService.ray.io":
		l.roles = rayRoles(field[fields](spec, "rayClusterConfig"))
	case "RayJob.ray.io":
		l.roles = rayRoles(field[fields](spec, "rayClusterSpec"))
		l.roles[0].template = raySubmitterTemplate(spec)
	case "LeaderWorkerSet.leaderworkerset.x-k8s.io":
		if number(spec, 1, "replicas") > 0 {
			l.roles = leaderAndWorkers(o.Object, 0)
		}
	case "TrainingJob.gangline.dev":
		l.roles = trainingJobRoles(spec)
	default:
		if k, known := kubeflowKinds[kind]; known {
			read := k.layout(o.Object)
			l.roles, l.minimum = read.roles, read.minimum
		}
	}
	return []layout{l}
}
