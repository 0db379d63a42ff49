package e2e

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/request"
)

const atomicClass = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"

// autoscaler stands in for cluster-autoscaler with one pool of 8-GPU nodes, and counts only GPUs. Like the
// real one it buys for Unschedulable pods that have no nominated node, and for the requests of its class.
// It runs only when a test calls it.
type autoscaler struct {
	c        *cluster
	requests dynamic.NamespaceableResourceInterface
	nodes    []string
}

// provisioningRequest is written from the real kind, and shares nothing with the scheduler's code.
type provisioningRequest struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Class      string            `json:"provisioningClassName"`
		Parameters map[string]string `json:"parameters"`
		PodSets    []struct {
			Count    int                     `json:"count"`
			Template v1.LocalObjectReference `json:"podTemplateRef"`
		} `json:"podSets"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

func (c *cluster) newAutoscaler() *autoscaler {
	kind := schema.GroupVersionResource{Group: "autoscaling.x-k8s.io", Version: "v1", Resource: "provisioningrequests"}
	return &autoscaler{c: c, requests: dynamic.NewForConfigOrDie(c.config).Resource(kind)}
}

// listRequests returns none where the kind is missing.
func (a *autoscaler) listRequests() (requests []provisioningRequest) {
	list, err := a.requests.Namespace(a.c.ns).List(a.c.ctx, metav1.ListOptions{})
	a.c.must(client.IgnoreNotFound(err))
	if err != nil {
		return nil
	}
	requests = make([]provisioningRequest, len(list.Items))
	for i, item := range list.Items {
		a.c.must(runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &requests[i]))
	}
	return requests
}

// gpusOfRequest returns the GPUs of each pod that a request stands for, or nil if a template is missing.
func (a *autoscaler) gpusOfRequest(r provisioningRequest) (gpus []int) {
	for _, set := range r.Spec.PodSets {
		template, err := a.c.kube.CoreV1().PodTemplates(r.Namespace).Get(a.c.ctx, set.Template.Name, metav1.GetOptions{})
		a.c.must(client.IgnoreNotFound(err))
		if err != nil {
			return nil
		}
		gpus = append(gpus, slices.Repeat([]int{request.GPUs(&template.Template.Spec)}, set.Count)...)
	}
	return gpus
}

// gpusOfUnschedulable returns the GPUs of each pod that an autoscaler would buy for.
func gpusOfUnschedulable(pods []*v1.Pod) (gpus []int) {
	for _, pod := range pods {
		marked := slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool {
			return c.Type == v1.PodScheduled && c.Status == v1.ConditionFalse && c.Reason == v1.PodReasonUnschedulable
		})
		if marked && pod.Spec.NodeName == "" && pod.Status.NominatedNodeName == "" && pod.DeletionTimestamp == nil {
			gpus = append(gpus, request.GPUs(&pod.Spec))
		}
	}
	return gpus
}

// loop buys what the pods and the open requests lack beside the GPUs that are free.
func (a *autoscaler) loop() {
	pods, free := a.c.podsOf(""), make([]int, len(a.nodes))
	for i, node := range a.nodes {
		free[i] = 8
		for _, pod := range pods {
			if pod.Spec.NodeName == node && !hasEnded(pod) {
				free[i] -= request.GPUs(&pod.Spec)
			}
		}
	}
	buy := func(asks []int) {
		for _, gpus := range asks {
			if i := slices.IndexFunc(free, func(n int) bool { return n >= gpus }); i >= 0 {
				free[i] -= gpus
			} else {
				free = append(free, 8-gpus)
			}
		}
		a.nodes = append(a.nodes, a.c.addBareNodes(len(free)-len(a.nodes), "dgx1-v100")...)
	}
	buy(gpusOfUnschedulable(pods))
	for _, r := range a.listRequests() {
		open := !meta.IsStatusConditionTrue(r.Status.Conditions, "Provisioned") && !meta.IsStatusConditionTrue(r.Status.Conditions, "Failed")
		if asks := a.gpusOfRequest(r); open && r.Spec.Class == atomicClass && asks != nil {
			buy(asks)
			a.answer(r, "Provisioned", "")
		}
	}
}

// answer accepts a request and sets one more of its conditions, unless it has been withdrawn.
func (a *autoscaler) answer(r provisioningRequest, condition, message string) {
	const one = `{"type": %q, "status": "True", "reason": "StandIn", "message": %q, "lastTransitionTime": %q}`
	now := metav1.Now().UTC().Format(metav1.RFC3339Micro)
	patch := fmt.Appendf(nil, `{"status": {"conditions": [`+one+`, `+one+`]}}`, "Accepted", "", now, condition, message, now)
	_, err := a.requests.Namespace(r.Namespace).Patch(a.c.ctx, r.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	a.c.must(client.IgnoreNotFound(err))
}

// waitAsked waits until just so many pods of 8 GPUs are asked for in each way, the requested ones all in one request.
func (a *autoscaler) waitAsked(unschedulable, requested int) (r provisioningRequest) {
	a.c.t.Helper()
	a.c.eventually(fmt.Sprintf("%d pods are Unschedulable and %d are requested", unschedulable, requested), func() error {
		templates, err := a.c.kube.CoreV1().PodTemplates(a.c.ns).List(a.c.ctx, metav1.ListOptions{})
		a.c.must(err)
		requests := a.listRequests()
		if len(requests) != min(requested, 1) || len(templates.Items) != len(requests) {
			return fmt.Errorf("there are %d requests and %d templates", len(requests), len(templates.Items))
		}
		r = append(requests, provisioningRequest{})[0]
		byPods, byRequest := gpusOfUnschedulable(a.c.podsOf("")), a.gpusOfRequest(r)
		if !slices.Equal(byPods, slices.Repeat([]int{8}, unschedulable)) || !slices.Equal(byRequest, slices.Repeat([]int{8}, requested)) {
			return fmt.Errorf("the pods ask for %v GPUs, and the request for %v", byPods, byRequest)
		}
		return nil
	})
	return r
}

// runUntil loops until a check passes and once more, and fails unless it has then bought so many nodes in all.
func (a *autoscaler) runUntil(what string, nodes int, check func() error) {
	a.c.t.Helper()
	a.c.eventually(what, func() error {
		err := check()
		a.loop()
		return err
	})
	if len(a.nodes) != nodes {
		a.c.t.Fatalf("%d nodes were bought by the time that %s, want %d", len(a.nodes), what, nodes)
	}
}
