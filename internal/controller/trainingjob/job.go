// Package trainingjob runs TrainingJobs: it makes their pods, Service and token, replaces what
// fails, and cleans up. Which pods start, where, and which are preempted is the scheduler's
// business; an elastic job only keeps pods waiting for its extra trainers.
package trainingjob

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	strictjson "sigs.k8s.io/json"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// Kind is that of a TrainingJob.
var Kind = v1alpha1.GroupVersion.WithKind("TrainingJob")

// Job is a TrainingJob as it was read.
type Job struct {
	v1alpha1.TrainingJob
	// Problem is why no pod can be made from the spec. The pods that exist are still looked after.
	Problem error
	// source is shared with a cache.
	source *unstructured.Unstructured
}

// Read reads a TrainingJob. The API server does not check pod templates, whose schema is too large
// for kubectl apply, so a typed watch would stop at the first bad one for every job.
func Read(source *unstructured.Unstructured) (*Job, error) {
	j, fields := &Job{source: source}, source.DeepCopy().Object
	take := func(path ...string) any {
		value, _, _ := unstructured.NestedFieldNoCopy(fields, path...)
		unstructured.RemoveNestedField(fields, path...)
		return value
	}
	trainer, server, resources := take("spec", "trainer", "template"), take("spec", "parameterServer", "template"), take("spec", "master", "resources")
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &j.TrainingJob); err != nil {
		return nil, fmt.Errorf("reading TrainingJob %s: %w", source.GetName(), err)
	}
	note := func(path string, err error) {
		if j.Problem == nil && err != nil {
			j.Problem = fmt.Errorf("%s: %w", path, err)
		}
	}
	note("spec.trainer.template", readTemplate(trainer, &j.Spec.Trainer.Template))
	if j.Spec.ParameterServer != nil {
		note("spec.parameterServer.template", readTemplate(server, &j.Spec.ParameterServer.Template))
	}
	if j.Spec.Master != nil {
		note("spec.master.resources", readStrictly(resources, &j.Spec.Master.Resources))
	}
	return j, nil
}

func readStrictly(value, into any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	unknown, err := strictjson.UnmarshalStrict(text, into)
	if err == nil && len(unknown) > 0 {
		return unknown[0]
	}
	return err
}

func readTemplate(value any, t *corev1.PodTemplateSpec) error {
	if err := readStrictly(value, t); err != nil {
		return err
	}
	switch name := cmp.Or(t.Spec.SchedulerName, corev1.DefaultSchedulerName); {
	case len(t.Spec.Containers) == 0:
		return errors.New("it has no spec.containers")
	case t.Spec.NodeName != "":
		return errors.New("nodeName would keep the pods out of their gang: use a nodeSelector")
	case name != corev1.DefaultSchedulerName && name != v1alpha1.SchedulerName:
		return fmt.Errorf("schedulerName is %q, but Gangline schedules every TrainingJob: leave it out", name)
	case t.Labels[request.PodGroupLabel] != "" || t.Spec.SchedulingGroup != nil || t.Annotations[v1alpha1.AnnotationGangSize] != "":
		return errors.New("a TrainingJob is one gang, sized by minReplicas: name no pod group, and no " + v1alpha1.AnnotationGangSize)
	}
	return nil
}

func (j *Job) finished() bool {
	return j.Status.Phase == v1alpha1.TrainingJobSucceeded || j.Status.Phase == v1alpha1.TrainingJobFailed
}

func (j *Job) minTrainers() int { return int(j.Spec.Trainer.MinReplicas) }

func (j *Job) maxTrainers() int { return max(j.minTrainers(), int(j.Spec.Trainer.MaxReplicas)) }

func (j *Job) elastic() bool { return j.maxTrainers() > j.minTrainers() }

func (j *Job) servers() int {
	if j.Spec.ParameterServer == nil {
		return 0
	}
	return int(j.Spec.ParameterServer.Replicas)
}

// member is a role and an index. Each pod that replaces another for a member has the same name.
type member struct {
	role  string
	index int
}

var (
	theMaster    = member{role: v1alpha1.RoleMaster}
	firstTrainer = member{role: v1alpha1.RoleTrainer}
)

func (m member) isTrainer() bool { return m.role == v1alpha1.RoleTrainer }

// isExtra reports whether the job can run without a member.
func (j *Job) isExtra(m member) bool { return m.isTrainer() && m.index >= j.minTrainers() }

// members lists the master, the parameter servers and the trainers, in that order.
func (j *Job) members() []member {
	var all []member
	if j.Spec.Master != nil {
		all = append(all, theMaster)
	}
	for i := range j.servers() {
		all = append(all, member{v1alpha1.RoleParameterServer, i})
	}
	for i := range j.maxTrainers() {
		all = append(all, member{v1alpha1.RoleTrainer, i})
	}
	return all
}

func (j *Job) podName(m member) string {
	switch m.role {
	case v1alpha1.RoleMaster:
		return j.Name + "-master"
	case v1alpha1.RoleParameterServer:
		return j.Name + "-ps-" + strconv.Itoa(m.index)
	}
	return j.Name + "-trainer-" + strconv.Itoa(m.index)
}

// host is a member's name in the cluster's DNS, as seen from the job's namespace.
func (j *Job) host(m member) string { return j.podName(m) + "." + j.Name }

func (j *Job) secretName() string { return j.Name + "-master-token" }
