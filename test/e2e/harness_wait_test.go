package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// waitLimit only ends a wait that has failed, so it allows for a loaded machine.
const waitLimit = time.Minute

// kubeletResync is the longest time between two of a kubelet's syncs of a pod. If a claim's reservation or the
// node's right to read the claim arrives just after the pod, the kubelet tries again only then.
const kubeletResync = 90 * time.Second

// errPreparing gives a wait the time of one kubeletResync more.
var errPreparing = errors.New("a kubelet has yet to prepare a pod's claims")

func waitUntil(t *testing.T, limit time.Duration, what string, check func() error) {
	t.Helper()
	start := time.Now()
	for delay := 10 * time.Millisecond; ; delay = min(delay*3/2, 250*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		allowed := limit
		if errors.Is(err, errPreparing) {
			allowed += kubeletResync
		}
		if time.Since(start) > allowed {
			t.Fatalf("waited %v until %s: %v", allowed, what, err)
		}
		time.Sleep(delay)
	}
}

// eventually waits until check returns nil, and otherwise fails with its last error.
func (c *cluster) eventually(what string, check func() error) {
	c.t.Helper()
	waitUntil(c.t, waitLimit, what, check)
}

// waitPods waits until exactly count of podsOf(name) are in a state, and returns those.
func (c *cluster) waitPods(name string, count int, state string, is func(*v1.Pod) bool) []*v1.Pod {
	c.t.Helper()
	var pods []*v1.Pod
	c.eventually(fmt.Sprintf("%d pods of %q are %s", count, name, state), func() error {
		pods = slices.DeleteFunc(c.podsOf(name), func(p *v1.Pod) bool { return !is(p) })
		if len(pods) == count {
			return nil
		}
		if slices.ContainsFunc(c.podsOf(name), awaitsItsClaims) {
			return fmt.Errorf("%d are, and %w", len(pods), errPreparing)
		}
		return fmt.Errorf("%d are", len(pods))
	})
	return pods
}

func awaitsItsClaims(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodPending && pod.Status.StartTime != nil &&
		(len(pod.Spec.ResourceClaims) > 0 || pod.Status.ExtendedResourceClaimStatus != nil)
}

func hasEnded(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
}

// waitBound counts the pods that have a node and have not ended.
func (c *cluster) waitBound(name string, count int) []*v1.Pod {
	c.t.Helper()
	return c.waitPods(name, count, "bound", func(p *v1.Pod) bool { return p.Spec.NodeName != "" && !hasEnded(p) })
}

func (c *cluster) waitPhase(name string, count int, phase v1.PodPhase) []*v1.Pod {
	c.t.Helper()
	return c.waitPods(name, count, string(phase), func(p *v1.Pod) bool { return p.Status.Phase == phase })
}

func (c *cluster) waitRunning(name string, count int) []*v1.Pod {
	c.t.Helper()
	return c.waitPhase(name, count, v1.PodRunning)
}

func (c *cluster) waitGone(name string) {
	c.t.Helper()
	c.waitPods(name, 0, "left", func(*v1.Pod) bool { return true })
}

// reasonOf returns why a pod is not scheduled, or "".
func reasonOf(pod *v1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == v1.PodScheduled && condition.Status == v1.ConditionFalse {
			return condition.Message
		}
	}
	return ""
}

// waitReason waits until every pod of podsOf(name) is unbound, for a reason that has all the parts.
func (c *cluster) waitReason(name string, parts ...string) (reason string) {
	c.t.Helper()
	c.eventually(fmt.Sprintf("the pods of %q wait with a reason", name), func() error {
		pods := c.podsOf(name)
		if len(pods) == 0 {
			return fmt.Errorf("%q has no pods", name)
		}
		for _, pod := range pods {
			reason = reasonOf(pod)
			if reason == "" {
				return fmt.Errorf("no reason on %s", summarize(pod))
			}
			if err := hasParts(reason, parts...); err != nil {
				return err
			}
		}
		return nil
	})
	return reason
}

// hasParts fails unless the text contains every part.
func hasParts(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q is missing from:\n%s", part, text)
		}
	}
	return nil
}

func summarize(pod *v1.Pod) string {
	words := []string{pod.Name, string(pod.Status.Phase), pod.Spec.NodeName}
	if pod.DeletionTimestamp != nil {
		words = append(words, "(terminating)")
	}
	words = append(words, reasonOf(pod), pod.Status.Message, pod.Annotations[v1alpha1.AnnotationPlacement])
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := status.State.Waiting; waiting != nil {
			words = append(words, waiting.Reason, waiting.Message)
		}
	}
	return strings.Join(slices.DeleteFunc(words, func(w string) bool { return w == "" }), " ")
}
