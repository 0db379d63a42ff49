package stop

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"

	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/internal/workload"
)

// podWorkers is how many pods of one stop are written to at once.
const podWorkers = 16

// pods reads, marks and deletes pods.
type pods struct {
	client  coreclient.PodsGetter
	cache   corelisters.PodLister
	nodes   corelisters.NodeLister
	objects workload.Objects
}

func disruption(reason, message string) *corev1.PodCondition {
	return &corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason, Message: message, LastTransitionTime: metav1.Now()}
}

// mark gives pods a condition, unless that is nil. With untrack it also takes a Job's finalizer off
// them, as the Job controller does with the pods that it deletes itself: the Job then counts neither
// their end, nor a crash at the loss of a peer. The status subresource takes both changes.
func (p *pods) mark(ctx context.Context, all []*corev1.Pod, condition *corev1.PodCondition, untrack bool) {
	began := time.Now()
	p.forEach(ctx, all, "Marking pod", func(ctx context.Context, pod *corev1.Pod) error {
		metadata := map[string]any{"uid": pod.UID}
		fields := map[string]any{"metadata": metadata}
		tracked := untrack && slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer)
		if tracked {
			// The resource version keeps a pod that has just succeeded from going uncounted. But a pod
			// that is edited all the time must not hold up its stop.
			if time.Since(began) < patience {
				metadata["resourceVersion"] = pod.ResourceVersion
			}
			metadata["$deleteFromPrimitiveList/finalizers"] = []string{batchv1.JobTrackingFinalizer}
		}
		if condition != nil {
			fields["status"] = map[string]any{"conditions": []*corev1.PodCondition{condition}}
		} else if !tracked {
			return nil
		}
		patch, err := json.Marshal(fields)
		if err == nil {
			_, err = p.client.Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
		}
		return err
	})
}

// delete deletes pods, with their own grace periods if grace is nil.
func (p *pods) delete(ctx context.Context, all []*corev1.Pod, grace *int64) {
	p.forEach(ctx, all, "Deleting pod", func(ctx context.Context, pod *corev1.Pod) error {
		options := metav1.DeleteOptions{GracePeriodSeconds: grace, Preconditions: &metav1.Preconditions{UID: &pod.UID}}
		return p.client.Pods(pod.Namespace).Delete(ctx, pod.Name, options)
	})
}

// forEach repeats a write to the latest state of each pod, until it succeeds or the pod has ended.
func (p *pods) forEach(ctx context.Context, all []*corev1.Pod, what string, write func(context.Context, *corev1.Pod) error) {
	var workers errgroup.Group
	workers.SetLimit(podWorkers)
	for _, seen := range all {
		workers.Go(func() error {
			repeat(ctx, what+" "+seen.Namespace+"/"+seen.Name, func(ctx context.Context) error {
				if pod := report.Latest(p.cache, seen); pod != nil {
					return ignoreNotFound(write(ctx, pod))
				}
				return nil
			})
			return nil
		})
	}
	// No worker returns an error.
	_ = workers.Wait()
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// stopping reads how to stop a pod, and gives the watches of its owners' kinds some time to load.
func (p *pods) stopping(ctx context.Context, pod *corev1.Pod) workload.Stopping {
	for giveUp := time.Now().Add(patience); ; sleep(ctx, 50*time.Millisecond) {
		how, err := workload.StoppingOf(pod, p.objects)
		if err == nil || ctx.Err() != nil || time.Now().After(giveUp) {
			return how
		}
	}
}

// of returns the unfinished pods of a workload, but for some.
func (p *pods) of(ctx context.Context, w corev1.ObjectReference, but []*corev1.Pod) (found []*corev1.Pod) {
	known := sets.New[types.UID]()
	for _, pod := range but {
		known.Insert(pod.UID)
	}
	// A cache does not fail.
	all, _ := p.cache.Pods(w.Namespace).List(labels.Everything())
	belongs := map[types.UID]bool{}
	for _, pod := range all {
		parent := metav1.GetControllerOfNoCopy(pod)
		if parent == nil || w.UID == "" || known.Has(pod.UID) {
			continue
		}
		if _, asked := belongs[parent.UID]; !asked {
			belongs[parent.UID] = p.stopping(ctx, pod).Workload.UID == w.UID
		}
		if belongs[parent.UID] {
			found = append(found, pod)
		}
	}
	return found
}

// left returns those of a part's pods that are still there. Where the operator would count one that
// has finished, the API server has the last word, since the watch does not show such a pod.
func (p *pods) left(ctx context.Context, of *part) (left []*corev1.Pod, err error) {
	for _, seen := range slices.Concat(of.victims, of.others) {
		if pod := report.Latest(p.cache, seen); pod != nil {
			left = append(left, pod)
		}
	}
	selector := workload.PodsToOutwait(of.workload)
	if len(left) > 0 || selector == "" || !of.suspended {
		return left, nil
	}
	ctx, cancel := context.WithTimeout(ctx, report.RequestTimeout)
	defer cancel()
	list, err := p.client.Pods(of.workload.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		if parent := metav1.GetControllerOfNoCopy(&list.Items[i]); parent != nil && parent.UID == of.workload.UID {
			left = append(left, &list.Items[i])
		}
	}
	return left, nil
}

// unreachable reports whether a pod's node is gone, or the control plane has stopped hearing from it.
func (p *pods) unreachable(pod *corev1.Pod) bool {
	if pod.Spec.NodeName == "" {
		return false
	}
	node, err := p.nodes.Get(pod.Spec.NodeName)
	return err != nil || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeUnreachable })
}
