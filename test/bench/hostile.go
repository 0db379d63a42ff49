package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	// largestGang is the most that the webhook must let through.
	largestGang  = 32768
	relabelEvery = 4 * time.Second

	statefulSetController = "system:serviceaccount:kube-system:statefulset-controller"
)

// oddJobs can never fit, and cost a scheduler much to find that out.
type oddJobs struct {
	gangs, statefulSets []gang
}

func (m *mix) oddJobs() oddJobs {
	odd := func(members, gpus int) gang {
		g := m.shape(oddKind, oddUser, members, gpus)
		g.priority, g.pool = high, pool{tainted: true}
		return g
	}
	racks, leaves := (m.nodes+rackNodes-1)/rackNodes, (m.nodes+leafNodes-1)/leafNodes
	inRacks := odd(racks+3, 4)
	inRacks.apart = rackLabel
	// With fewer leaves than it asks for, the spread allows one pod in each.
	spread := odd(leaves+8, 4)
	spread.spreadOver = leaves + 1
	// Every rack has the GPUs for it, but one node too few.
	huddled := odd(rackNodes+1, 2)
	huddled.together, huddled.apart = rackLabel, corev1.LabelHostname
	return oddJobs{gangs: []gang{inRacks, spread, huddled}, statefulSets: []gang{odd(100000, 1), odd(largestGang, 1)}}
}

// run submits the jobs, relabels the StatefulSets' pods now and then, and deletes all in the end.
func (o oddJobs) run(ctx context.Context, p *plane, lasts time.Duration) error {
	end := time.Now().Add(lasts)
	if err := each(ctx, len(o.gangs), func(ctx context.Context, i int) error { return p.createGang(ctx, o.gangs[i]) }); err != nil {
		return err
	}
	if err := each(ctx, len(o.statefulSets), func(ctx context.Context, i int) error {
		return p.runStatefulSet(ctx, o.statefulSets[i], end)
	}); err != nil {
		return err
	}
	return each(ctx, len(o.gangs), func(ctx context.Context, i int) error {
		g := o.gangs[i]
		return cmp.Or(each(ctx, g.members, func(ctx context.Context, rank int) error { return p.removePod(ctx, g.podName(rank)) }), p.removeGroup(ctx, g))
	})
}

// runStatefulSet submits an ordered StatefulSet that is one gang, and makes its first pod as its controller would.
func (p *plane) runStatefulSet(ctx context.Context, g gang, end time.Time) error {
	template := g.template()
	template.Annotations = map[string]string{v1alpha1.AnnotationGangSize: strconv.Itoa(g.members)}
	template.Spec.RestartPolicy = corev1.RestartPolicyAlways
	set, err := p.as(g.user).AppsV1().StatefulSets(namespace).Create(ctx, &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: g.name},
		Spec:       appsv1.StatefulSetSpec{Replicas: new(int32(g.members)), Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template},
	}, metav1.CreateOptions{})
	if refused := apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsInvalid(err); refused && g.members > largestGang {
		return nil
	}
	if err != nil {
		return err
	}
	pod := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
	pod.Name = g.podName(0)
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))}
	if err := create(ctx, p.as(statefulSetController).CoreV1().Pods(namespace), pod); err != nil {
		return err
	}
	for turn := 0; time.Until(end) > relabelEvery; turn++ {
		if err := sleep(ctx, relabelEvery); err != nil {
			return err
		}
		label := fmt.Appendf(nil, `{"metadata":{"labels":{"example.com/turn":"%d"}}}`, turn)
		if _, err := p.as(g.user).CoreV1().Pods(namespace).Patch(ctx, pod.Name, types.MergePatchType, label, metav1.PatchOptions{}); err != nil {
			return err
		}
	}
	return cmp.Or(sleep(ctx, time.Until(end)), p.kube.AppsV1().StatefulSets(namespace).Delete(ctx, g.name, metav1.DeleteOptions{}), p.removePod(ctx, pod.Name))
}
