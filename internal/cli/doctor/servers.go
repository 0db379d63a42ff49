package doctor

import (
	"context"
	"fmt"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubectl/pkg/util/podutils"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/cli/view"
)

const (
	// A leader renews its lease every two seconds. This machine's clock may be wrong, so a renewal
	// that does not look fresh is watched for a while.
	leaseFresh, leaseWatch = 2500 * time.Millisecond, 7 * time.Second
	componentLabel         = "app.kubernetes.io/component"
	appLabel               = "app.kubernetes.io/name"
)

func (e *exam) checkScheduler(ctx context.Context) ([]Finding, error) {
	return e.checkServer(ctx, scheduler, "no job starts")
}

func (e *exam) checkController(ctx context.Context) ([]Finding, error) {
	if on, err := e.controllerIsOn(ctx); err != nil {
		return nil, err
	} else if !on {
		return []Finding{warning("it is not installed, so pods are charged to their namespace and no TrainingJob runs", "set controller.enabled to true in the chart")}, nil
	}
	return e.checkServer(ctx, controller, "usage is not recorded and no TrainingJob runs")
}

// controllerIsOn reports whether any trace of the controller is installed.
func (e *exam) controllerIsOn(ctx context.Context) (bool, error) {
	if found, err := e.get(ctx, e.namespace, controller, &corev1.ServiceAccount{}); found || err != nil {
		return found, err
	}
	return e.get(ctx, "", controller, &admissionv1.MutatingWebhookConfiguration{})
}

func (e *exam) checkServer(ctx context.Context, name, consequence string) ([]Finding, error) {
	leader, err := e.leaderOf(ctx, name)
	if err != nil {
		return nil, err
	}
	var deployment appsv1.Deployment
	deployed, err := e.get(ctx, e.namespace, name, &deployment)
	if err != nil {
		return nil, err
	}
	wanted, ready := ptr.Deref(deployment.Spec.Replicas, 1), deployment.Status.ReadyReplicas
	// Old pods stay ready while new ones fail, so counting the ready ones does not show a rollout.
	if leader != "" && deployment.Status.UpdatedReplicas < deployment.Status.Replicas {
		return e.examineRollout(ctx, &deployment)
	}
	if leader != "" && (!deployed || ready >= wanted) {
		return []Finding{fine("%s leads", leader)}, nil
	}
	cause, mend := fmt.Sprintf("there is no Deployment %s/%s", e.namespace, name), reinstall
	if deployed {
		cause, mend, err = e.whyNotReady(ctx, &deployment)
		if err != nil {
			return nil, err
		}
	}
	if leader != "" {
		return []Finding{warning(fmt.Sprintf("%d of %d replicas are ready: %s", ready, wanted, cause), mend)}, nil
	}
	return []Finding{failed(fmt.Sprintf("no %s leads, so %s: %s", name, consequence, cause), mend)}, nil
}

// leaderOf returns the holder of a lease, if it is being renewed.
func (e *exam) leaderOf(ctx context.Context, name string) (string, error) {
	var first time.Time
	for began := time.Now(); time.Since(began) < leaseWatch && ctx.Err() == nil; time.Sleep(300 * time.Millisecond) {
		var lease coordinationv1.Lease
		if found, err := e.get(ctx, e.namespace, name, &lease); !found {
			return "", err
		}
		holder, renewed := ptr.Deref(lease.Spec.HolderIdentity, ""), ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{}).Time
		if first.IsZero() {
			first = renewed
		}
		if holder != "" && (time.Since(renewed).Abs() < leaseFresh || !renewed.Equal(first)) {
			// The holder is the pod's name, then "_" and an ID that changes at each restart.
			pod, _, _ := strings.Cut(holder, "_")
			return pod, nil
		}
	}
	return "", nil
}

func (e *exam) whyNotReady(ctx context.Context, d *appsv1.Deployment) (cause, mend string, err error) {
	if ptr.Deref(d.Spec.Replicas, 1) == 0 {
		return "its Deployment has 0 replicas", fmt.Sprintf("kubectl scale deployment %s --namespace %s --replicas 2", d.Name, d.Namespace), nil
	}
	for _, c := range d.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
			return c.Message, "allow its pods in the namespace " + d.Namespace, nil
		}
	}
	pods, err := e.podsOf(ctx, d.Name)
	for i := range pods {
		if cause, mend := troubleOf(&pods[i]); cause != "" {
			return cause, mend, nil
		}
	}
	return "its pods show no fault", fmt.Sprintf("read kubectl logs --namespace %s deployment/%s", d.Namespace, d.Name), err
}

func (e *exam) podsOf(ctx context.Context, name string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := e.api.List(ctx, &pods, client.InNamespace(e.namespace),
		client.MatchingLabels{appLabel: "gangline", componentLabel: strings.TrimPrefix(name, "gangline-")})
	return pods.Items, err
}

// troubleOf says why a pod is not ready, and nothing if it is.
func troubleOf(pod *corev1.Pod) (cause, mend string) {
	if podutils.IsPodReady(pod) {
		return "", ""
	}
	cause, mend = breakdownOf(pod)
	if cause != "" {
		return cause, mend
	}
	return fmt.Sprintf("pod %s is not ready", pod.Name), fmt.Sprintf("see kubectl describe pod --namespace %s %s", pod.Namespace, pod.Name)
}

// breakdownOf says why a pod will not get ready by waiting, and nothing if it still may.
func breakdownOf(pod *corev1.Pod) (cause, mend string) {
	if podutils.IsPodReady(pod) || pod.DeletionTimestamp != nil {
		return "", ""
	}
	if reason := view.ReasonOf(pod); reason != "" {
		return fmt.Sprintf("pod %s has no node (%s)", pod.Name, reason), "make room, or change its nodeSelector and tolerations in the chart"
	}
	for _, c := range pod.Status.ContainerStatuses {
		switch waiting := c.State.Waiting; {
		case waiting != nil && strings.Contains(waiting.Reason, "Image"):
			return fmt.Sprintf("pod %s cannot pull %s", pod.Name, c.Image),
				"push the image of make images, and set image.repository, image.tag and image.pullSecrets in the chart"
		case c.State.Running == nil && c.LastTerminationState.Terminated != nil:
			return fmt.Sprintf("pod %s keeps ending (%s)", pod.Name, c.LastTerminationState.Terminated.Reason),
				fmt.Sprintf("read kubectl logs --namespace %s %s", pod.Namespace, pod.Name)
		case waiting != nil && strings.HasSuffix(waiting.Reason, "Error"):
			return fmt.Sprintf("pod %s cannot start (%s)", pod.Name, waiting.Message), "correct the chart's values, or the node"
		}
	}
	return "", ""
}
