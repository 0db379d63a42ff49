package report

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

var errAway = errors.New("the API server is away")

func TestEventsAreRepeatedUntilWrittenOrHopeless(t *testing.T) {
	for name, c := range map[string]struct {
		failures int
		err      error
		want     []string
	}{
		"accepted":               {0, nil, []string{"train Started: go"}},
		"accepted at last":       {mostTries - 1, errAway, []string{"train Started: go"}},
		"given up":               {mostTries, errAway, nil},
		"its namespace is going": {1, apierrors.NewForbidden(eventResource.GroupResource(), "", errAway), nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			api, r := newCluster(t)
			api.setRefusal(failing("create events", c.failures, c.err))
			r.Announce(api.addGang("train", 2).saying("", "go"), corev1.EventTypeNormal, "Started")
			pass(time.Hour)
			if got := api.events(); !slices.Equal(got, c.want) {
				t.Errorf("%s: the events are %q, want %q", name, got, c.want)
			}
		})
	}
}

func TestAnEventThatIsWrittenLateDoesNotReplaceANewerText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, r := newCluster(t)
		train := api.addGang("train", 2)
		api.setRefusal(failing("create events", 1, errAway))
		r.Announce(train.saying("", "one node is silent"), corev1.EventTypeWarning, "Degraded")
		synctest.Wait()
		r.Announce(train.saying("", "most nodes are silent"), corev1.EventTypeWarning, "Degraded")
		pass(time.Hour)
		if got, want := api.events(), []string{"train Degraded: most nodes are silent"}; !slices.Equal(got, want) {
			t.Errorf("the events are %q, want %q", got, want)
		}
		if left := len(r.events.unwritten); left > 0 {
			t.Errorf("%d events are still kept", left)
		}
	})
}

func beginBurst(r *Reporter) {
	for range steadyBinds + 1 {
		r.binds.note()
	}
}

func TestReportsDoNotWaitForASteadyFlowOfBinds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, r := newCluster(t)
		for _, pod := range api.addGang("train", 200).Pods {
			r.Bound(pod, "on node-1")
			time.Sleep(bindGap / 4)
		}
		if written := len(api.times("create events")); written != 200 {
			t.Errorf("%d of 200 pods had their events when the last was bound", written)
		}
	})
}

func TestReportsGiveWayToBindsForAWhile(t *testing.T) {
	for burst, want := range map[time.Duration]time.Duration{2 * time.Second: 2 * time.Second, 2 * giveWayFor: giveWayFor} {
		synctest.Test(t, func(t *testing.T) {
			const binders, gap = 4, bindGap / 5
			api, r := newCluster(t)
			beginBurst(r)
			var binding sync.WaitGroup
			for b := range binders {
				pod := api.addGang(fmt.Sprint("gang", b), 1).Pods[0]
				binding.Go(func() {
					for range burst / gap {
						r.Bound(pod, "on node-1")
						time.Sleep(gap)
					}
				})
			}
			binding.Wait()
			pass(time.Minute)
			times := api.times("create events")
			if len(times) != binders || times[0] < want || times[0] > want+2*bindGap {
				t.Errorf("with binds for %v, events were created at %v, want %d from %v on", burst, times, binders, want)
			}
		})
	}
}

func TestAGateOpensWhileReportsGiveWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, r := newCluster(t)
		pods := api.addGang("train", 2).Pods
		gated := pods[0].DeepCopy()
		gated.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: v1alpha1.GateQuota}}
		api.check(api.cache.Update(gated))
		beginBurst(r)
		for range 2 * reportWorkers {
			r.Bound(pods[1], "on node-1")
		}
		r.OpenGate(gated)
		synctest.Wait()
		if patches, events := api.times("patch pods"), api.times("create events"); len(patches) != 1 || len(events) > 0 {
			t.Errorf("the gate was opened at %v and events were written at %v, want the gate alone and at once", patches, events)
		}
	})
}

func TestOnlyOurOwnEvictionsAreRecognised(t *testing.T) {
	for _, c := range []struct {
		status corev1.ConditionStatus
		reason string
		want   bool
	}{{"True", Preempted, true}, {"True", Released, true}, {"False", Preempted, false}, {"True", "EvictionByEvictionAPI", false}} {
		pod := &corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: c.status, Reason: c.reason}}}}
		if got := EvictionOf(pod) != nil; got != c.want {
			t.Errorf("%s, %s: recognised is %v", c.status, c.reason, got)
		}
	}
}
