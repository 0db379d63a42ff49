package report

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestWhatAWaitingGangIsTold(t *testing.T) {
	told := func(text string) []string {
		return []string{"train FailedScheduling: " + text, "train-0 FailedScheduling: " + text}
	}
	// Each case acts right after the reason "full" is set.
	for name, c := range map[string]struct {
		act       func(*cluster, *Reasons, Message)
		condition string
		events    []string
	}{
		"it waits":          {func(*cluster, *Reasons, Message) {}, "full", told("full")},
		"it starts at once": {func(_ *cluster, all *Reasons, _ Message) { all.Forget("train") }, "", nil},
		"its reason changes": {func(_ *cluster, all *Reasons, m Message) {
			pass(time.Minute)
			all.Set("train", m.saying("Quota", "over quota"))
		}, "over quota", told("over quota")},
		"its pod is bound meanwhile": {func(api *cluster, _ *Reasons, m Message) {
			bound := m.Pods[0].DeepCopy()
			bound.Spec.NodeName = "node-1"
			api.check(api.cache.Update(bound))
		}, "", told("full")[:1]},
		"its pod is made again meanwhile": {func(api *cluster, _ *Reasons, m Message) {
			again := m.Pods[0].DeepCopy()
			again.UID = "new"
			api.check(api.cache.Update(again))
		}, "", told("full")[:1]},
		"the API server refuses for long": {func(api *cluster, _ *Reasons, _ Message) {
			api.setRefusal(failing("patch pods", mostTries+2, errAway))
		}, "full", told("full")},
	} {
		synctest.Test(t, func(t *testing.T) {
			api, r := newCluster(t)
			all, m := NewReasons(r), api.addGang("train", 1)
			all.Set("train", m.saying("NoRoom", "full"))
			c.act(api, all, m)
			pass(renewEvery / 2)
			if got, events := api.condition(m.Pods[0], corev1.PodScheduled), api.events(); got != c.condition || !slices.Equal(events, c.events) {
				t.Errorf("%s: the condition is %q and the events are %q, want %q and %q", name, got, events, c.condition, c.events)
			}
		})
	}
}

func TestNewFiguresAreWrittenEverMoreSlowlyAndANewCauseSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, r := newCluster(t)
		all, m := NewReasons(r), api.addGang("train", 1)
		for i := range 400 {
			all.Set("train", m.saying("NoRoom", fmt.Sprint(i, " GPUs are free")))
			pass(100 * time.Millisecond)
		}
		all.Set("train", m.saying("Quota", "over quota"))
		pass(time.Second)
		var seconds []int
		for _, at := range api.times("patch pods") {
			seconds = append(seconds, int(at.Seconds()))
		}
		if want := []int{0, 1, 3, 7, 15, 31, 40}; !slices.Equal(seconds, want) {
			t.Errorf("written at seconds %v, want %v", seconds, want)
		}
	})
}

func TestEventsAreRenewedWhileAGangWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, r := newCluster(t)
		all := NewReasons(r)
		all.Set("train", api.addGang("train", 1).saying("NoRoom", "full"))
		pass(2*renewEvery + time.Minute)
		all.Forget("train")
		pass(2 * renewEvery)
		if renewals, patches := api.times("patch events"), api.times("patch pods"); len(renewals) != 4 || len(patches) != 1 {
			t.Errorf("events were renewed at %v and the pod was patched at %v, want two renewals of two events, and one patch", renewals, patches)
		}
	})
}

// The workers write while the gangs' reasons are set and forgotten.
func TestEveryGangEndsWithItsLastReasonAtABoundedRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const gangs, pods, changes = 40, 4, 30
		api, r := newCluster(t)
		all := NewReasons(r)
		var messages []Message
		var setting sync.WaitGroup
		for g := range gangs {
			m := api.addGang(fmt.Sprint("gang", g), pods)
			messages = append(messages, m)
			setting.Go(func() {
				for i := 1; i <= changes; i++ {
					all.Forget(m.Workload.Name + "-brief")
					all.Set(m.Workload.Name, m.saying(fmt.Sprint(i), fmt.Sprint("reason ", i)))
					time.Sleep(settleFor)
					all.Set(m.Workload.Name+"-brief", Message{})
				}
			})
		}
		setting.Wait()
		// Each pod's first reason is free, and so is one burst of rewrites.
		most := gangs*pods + 10*rewritesPerSecond + int(rewritesPerSecond*(changes*settleFor).Seconds())
		if got := len(api.times("patch pods")); got > most {
			t.Errorf("%d pods were patched while the reasons changed, want at most %d", got, most)
		}
		pass(slowestRewrite)
		for _, m := range messages {
			for _, pod := range m.Pods {
				if got, want := api.condition(pod, corev1.PodScheduled), fmt.Sprint("reason ", changes); got != want {
					t.Errorf("%s shows %q, want %q", pod.Name, got, want)
				}
			}
		}
	})
}

func TestWhilePodsAreBoundEveryGangHasAReasonBeforeEveryPodHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const gangs, pods = 20, 30
		api, r := newCluster(t)
		all := NewReasons(r)
		var messages []Message
		for g := range gangs {
			messages = append(messages, api.addGang(fmt.Sprint("gang", g), pods))
			all.Set(fmt.Sprint(g), messages[g].saying("NoRoom", "full"))
		}
		bindFor := func(seconds int) {
			for range seconds {
				r.binds.note()
				pass(time.Second)
			}
		}
		bindFor(1)
		for _, m := range messages {
			if api.condition(m.Pods[0], corev1.PodScheduled) != "full" {
				t.Errorf("%s has no reason", m.Pods[0].Name)
			}
		}
		if got, most := len(api.times("patch pods")), gangs+11*othersPerSecond; got > most {
			t.Errorf("%d pods were patched in the first second, want at most %d", got, most)
		}
		bindFor(30)
		if patched, repeated := len(api.times("patch pods")), len(api.times("patch events")); patched != gangs*pods || repeated > 0 {
			t.Errorf("%d of %d pods have their reason, and %d events were written twice", patched, gangs*pods, repeated)
		}
	})
}
