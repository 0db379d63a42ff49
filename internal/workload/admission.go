package workload

import (
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// Lister is an Objects that can also list.
type Lister interface {
	// List returns the objects of a kind in a namespace, given a Ref without a name. They are shared.
	List(Ref) ([]*unstructured.Unstructured, error)
}

// Admitter is an Objects that can also tell what admission will do to a pod that is still to be made.
// With any other Objects, such a pod is taken to be as its template says.
type Admitter interface {
	// DryRun returns the pod as the API server would store it, or nil if the server refuses it. It
	// returns ErrLoading until there is an answer. The result is shared.
	DryRun(*corev1.Pod) (*corev1.Pod, error)
	Lister
}

// admit returns the pod that a template's pod will be in a namespace. Exact is false if the API
// server did not say so itself. The only error is ErrLoading.
func admit(objects Objects, namespace string, template *corev1.Pod) (pod *corev1.Pod, exact bool, err error) {
	if admitter, ok := objects.(Admitter); ok {
		admitted, err := admitter.DryRun(forDryRun(namespace, template))
		if err != nil || admitted != nil {
			return admitted.DeepCopy(), true, err
		}
	}
	return template, false, addDefaults(objects, namespace, template)
}

// forDryRun adds to a template's pod what any controller must, for the pod to be valid.
func forDryRun(namespace string, template *corev1.Pod) *corev1.Pod {
	pod := &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, GenerateName: "gangline-dry-run-", Labels: template.Labels, Annotations: maps.Clone(template.Annotations),
	}}
	// The chart's policy lets nobody supply these.
	for _, key := range []string{v1alpha1.AnnotationOwner, v1alpha1.AnnotationOwnerGroups, v1alpha1.AnnotationGPUs, v1alpha1.AnnotationPlacement, v1alpha1.AnnotationTerms} {
		delete(pod.Annotations, key)
	}
	pod.Spec.SchedulerName = v1alpha1.SchedulerName
	// A StatefulSet adds a volume for each of its claim templates, and operators add their own.
	pod.Spec.Volumes = slices.Clone(pod.Spec.Volumes)
	provide := func(name string) {
		if !slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == name }) {
			source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		}
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, mount := range c.VolumeMounts {
			provide(mount.Name)
		}
		for _, device := range c.VolumeDevices {
			provide(device.Name)
		}
	}
	return pod
}

// addDefaults gives a template's pod its priority and the defaults of its namespace's LimitRanges,
// which need no dry run. The only error is ErrLoading.
func addDefaults(objects Objects, namespace string, pod *corev1.Pod) error {
	// Only admission may set a priority.
	pod.Spec.Priority = nil
	admitter, ok := objects.(Admitter)
	if !ok {
		return nil
	}
	classes, classesErr := admitter.List(Ref{APIVersion: "scheduling.k8s.io/v1", Kind: "PriorityClass"})
	ranges, rangesErr := admitter.List(Ref{APIVersion: "v1", Kind: "LimitRange", Namespace: namespace})
	if errors.Is(errors.Join(classesErr, rangesErr), ErrLoading) {
		return ErrLoading
	}
	if classesErr == nil {
		setPriority(&pod.Spec, classes)
	}
	for _, o := range ranges {
		var limits corev1.LimitRange
		if runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &limits) == nil {
			addContainerDefaults(&pod.Spec, limits.Spec.Limits)
		}
	}
	return nil
}

// setPriority leaves the priority unknown if the pod names a class that does not exist.
func setPriority(spec *corev1.PodSpec, classes []*unstructured.Unstructured) {
	name := spec.PriorityClassName
	if name == "" {
		spec.Priority = new(int32(0))
	}
	for _, class := range classes {
		if class.GetName() == name || name == "" && field[bool](class.Object, "globalDefault") {
			spec.PriorityClassName, spec.Priority = class.GetName(), new(int32(field[int64](class.Object, "value")))
			spec.PreemptionPolicy = new(corev1.PreemptionPolicy(field[string](class.Object, "preemptionPolicy")))
			return
		}
	}
}

func addContainerDefaults(spec *corev1.PodSpec, limits []corev1.LimitRangeItem) {
	withDefaults := func(stated, defaults corev1.ResourceList) corev1.ResourceList {
		all := corev1.ResourceList{}
		maps.Copy(all, defaults)
		maps.Copy(all, stated)
		return all
	}
	for _, item := range limits {
		if item.Type != corev1.LimitTypeContainer {
			continue
		}
		for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
			for i := range containers {
				r := &containers[i].Resources
				r.Limits, r.Requests = withDefaults(r.Limits, item.Default), withDefaults(r.Requests, item.DefaultRequest)
			}
		}
	}
}
