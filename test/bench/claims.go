package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/pkg/topology"
	"gangline.dev/gangline/test/sandbox/dradevices"
)

const claimTemplate = "gpus"

func (p *plane) createSlices(ctx context.Context, node string, machine *topology.Machine) error {
	all, err := dradevices.Slices(node, machine, dradevices.Options{})
	for _, slice := range all {
		err = errors.Join(err, create(ctx, p.kube.ResourceV1().ResourceSlices(), slice))
	}
	return err
}

// createWithClaims is create for nodes that DRA serves, and pods that each have a claim from one template.
func (w workload) createWithClaims(ctx context.Context, p *plane) error {
	api := p.kube.ResourceV1()
	template := &resourcev1.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Name: claimTemplate}}
	template.Spec.Spec.Devices.Requests = []resourcev1.DeviceRequest{{
		Name: "gpus", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: dradevices.GPUClass, Count: int64(w.gpus)},
	}}
	err := create(ctx, api.ResourceClaimTemplates(namespace), template)
	for _, class := range dradevices.Classes() {
		err = errors.Join(err, create(ctx, api.DeviceClasses(), class))
	}
	return errors.Join(err,
		each(ctx, w.nodes, func(ctx context.Context, i int) error { return p.createNode(ctx, i, pool{byClaim: true}) }),
		each(ctx, w.gangs, func(ctx context.Context, i int) error { return p.createGroup(ctx, w.gang(i)) }),
		each(ctx, w.pods(), func(ctx context.Context, i int) error {
			return p.createClaimant(ctx, w.gang(i/w.members), podName(i), template)
		}),
	)
}

// createClaimant makes a pod, and then its claim as Kubernetes' controller would.
func (p *plane) createClaimant(ctx context.Context, g gang, name string, template *resourcev1.ResourceClaimTemplate) error {
	pod := g.pod(name)
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: claimTemplate, ResourceClaimTemplateName: &template.Name}}
	resources := &pod.Spec.Containers[0].Resources
	resources.Limits, resources.Claims = nil, []corev1.ResourceClaim{{Name: claimTemplate}}
	pod, err := p.as(g.user).CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	claim, err := p.kube.ResourceV1().ResourceClaims(namespace).Create(ctx, &resourcev1.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: name + "-", Annotations: map[string]string{resourcev1.PodResourceClaimAnnotation: claimTemplate},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))},
		},
		Spec: template.Spec.Spec,
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	pod.Status.ResourceClaimStatuses = []corev1.PodResourceClaimStatus{{Name: claimTemplate, ResourceClaimName: &claim.Name}}
	_, err = p.kube.CoreV1().Pods(namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

// checkClaims makes sure that each bound pod's claim has GPUs of its own on the pod's node, and the planned
// ones if there was a plan.
func (w workload) checkClaims(ctx context.Context, p *plane, bound map[string]sighting) error {
	claims, claimsErr := p.kube.ResourceV1().ResourceClaims(namespace).List(ctx, metav1.ListOptions{})
	published, slicesErr := p.kube.ResourceV1().ResourceSlices().List(ctx, metav1.ListOptions{})
	if err := errors.Join(claimsErr, slicesErr); err != nil {
		return err
	}
	free := map[string]string{}
	for _, slice := range published.Items {
		for i, d := range slice.Spec.Devices {
			free[slice.Spec.Pool.Name+"/"+d.Name] = dradevices.GPUOf(&slice.Spec.Devices[i])
		}
	}
	for _, claim := range claims.Items {
		pod, isBound := bound[claim.OwnerReferences[0].Name]
		if !isBound {
			continue
		}
		if claim.Status.Allocation == nil {
			return fmt.Errorf("%s was bound, and its claim is not allocated", pod.pod)
		}
		var got []string
		for _, d := range claim.Status.Allocation.Devices.Results {
			if key := d.Pool + "/" + d.Device; d.Pool == pod.node && free[key] != "" {
				got = append(got, free[key])
				delete(free, key)
			}
		}
		unplanned := func(uuid string) bool { return pod.uuids != "" && !strings.Contains(pod.uuids, uuid) }
		if len(got) != w.gpus || slices.ContainsFunc(got, unplanned) {
			return fmt.Errorf("%s on %s has the GPUs %v to itself, and was planned on %q", pod.pod, pod.node, got, pod.uuids)
		}
	}
	return nil
}
