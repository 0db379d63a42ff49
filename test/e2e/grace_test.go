package e2e

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/test/sandbox/control"
	"gangline.dev/gangline/test/sandbox/simgpu"
)

// deleteSlowly deletes running pods that take a day to end, and returns when their kubelet has begun to stop them.
func (c *cluster) deleteSlowly(node string, pods ...*v1.Pod) {
	c.t.Helper()
	for _, pod := range pods {
		c.delete(pod)
		c.eventually(pod.Name+" is being stopped", func() error {
			processes, err := simgpu.Running(c.machineDir(node))
			c.must(err)
			if !slices.ContainsFunc(processes, func(p simgpu.Process) bool { return p.PodUID == string(pod.UID) && !p.Ends.IsZero() }) {
				return errors.New("its process has had no signal")
			}
			return nil
		})
	}
}

// waitOnGPUs waits until a node's driver has the processes of exactly these pods.
func (c *cluster) waitOnGPUs(node string, pods ...*v1.Pod) {
	c.t.Helper()
	c.eventually("the right pods are on the GPUs", func() error {
		processes, err := simgpu.Running(c.machineDir(node))
		c.must(err)
		got := sets.New[types.UID]()
		for _, p := range processes {
			got.Insert(types.UID(p.PodUID))
		}
		if want := sets.New(uidsOf(pods)...); !got.Equal(want) {
			return fmt.Errorf("they are %v, want %v", sets.List(got), sets.List(want))
		}
		return nil
	})
}

func TestForceDoesNotLeaveAPodsProcessesOnItsGPUs(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("hgx-h100", agentArgs("--kill-after=1s"))
	stubborn := func(name string, options ...podOption) *v1.Pod {
		return c.pod(name, 1, append(options, usingMemory("1Gi"), terminateFor(24*time.Hour))...)
	}
	pods := []*v1.Pod{stubborn("forced"), stubborn("patient"), stubborn("foreign", boundTo(node))}
	c.runAll(pods...)
	c.deleteSlowly(node, pods...)

	for _, pod := range []*v1.Pod{pods[2], pods[0]} {
		c.must(c.client.Delete(c.ctx, pod, client.GracePeriodSeconds(0)))
	}

	c.waitOnGPUs(node, pods[1:]...)
}

func TestDeletingAPodSlowlyIsNoEscapeFromPreemption(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("hgx-h100", agentArgs("--kill-after=1s"))
	urgent, slow := c.urgent(), terminateFor(24*time.Hour)
	low, equal := c.pod("low", 4, usingMemory("1Gi"), slow), c.pod("equal", 4, usingMemory("1Gi"), slow, urgent)
	c.runAll(low, equal)
	c.deleteSlowly(node, low, equal)
	// The new leader has never seen these pods run.
	c.configure(control.Scheduler, "maxGracePeriod: 15m", "maxGracePeriod: 2s")

	c.create(c.pod("urgent", 4, urgent))

	c.waitRunning("urgent", 1)
	c.waitEvent("low", "its grace period is cut to 2 seconds")
	if left := time.Until(c.getPod("equal").DeletionTimestamp.Time); left < 23*time.Hour {
		t.Errorf("a pod that was not to be evicted has %s left", left)
	}
}
