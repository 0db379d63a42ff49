package report

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// marks returns the reason and the nominated node of each of a message's pods.
func (c *cluster) marks(m Message) (all []string) {
	for _, pod := range m.Pods {
		stored, err := c.tracker.Get(podResource, pod.Namespace, pod.Name)
		c.check(err)
		pod = stored.(*corev1.Pod)
		all = append(all, Condition(pod, corev1.PodScheduled).Reason+"/"+pod.Status.NominatedNodeName)
	}
	return all
}

func TestMarksChangeAtOnceThoughTheTextStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, r := newCluster(t)
		all, m := NewReasons(r), api.addGang("train", 2).saying("NoRoom", "full")
		for _, step := range []struct {
			needNodes map[types.UID]bool
			nominated map[types.UID]string
			want      []string
			writes    int
		}{
			{map[types.UID]bool{"train-0": true}, nil, []string{"Unschedulable/", "Waiting/"}, 2},
			{nil, nil, []string{"Waiting/", "Waiting/"}, 3},
			{nil, map[types.UID]string{"train-0": "a", "train-1": "b"}, []string{"Waiting/a", "Waiting/b"}, 5},
			{nil, map[types.UID]string{"train-0": "a", "train-1": "b"}, []string{"Waiting/a", "Waiting/b"}, 5},
			{map[types.UID]bool{"train-0": true, "train-1": true}, nil, []string{"Unschedulable/", "Unschedulable/"}, 7},
		} {
			m.NeedNodes, m.Nominated = step.needNodes, step.nominated
			all.Set("train", m)
			pass(settleFor)
			if got, writes := api.marks(m), len(api.times("patch pods")); !slices.Equal(got, step.want) || writes != step.writes {
				t.Fatalf("the pods show %q after %d writes, want %q after %d", got, writes, step.want, step.writes)
			}
		}
	})
}

func TestMarksThatKeepChangingAreWrittenAtABoundedRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const gangs, seconds = 200, 20
		api, r := newCluster(t)
		all := NewReasons(r)
		var messages []Message
		for i := range gangs {
			messages = append(messages, api.addGang(fmt.Sprint("g", i), 1).saying("Preempting", "victims are ending"))
		}
		for second := range seconds {
			for _, m := range messages {
				m.Nominated = map[types.UID]string{m.Pods[0].UID: fmt.Sprint("node-", second)}
				all.Set(m.Workload.Name, m)
			}
			pass(time.Second)
		}
		if got, most := len(api.times("patch pods")), gangs+(10+seconds)*rewritesPerSecond; got > most {
			t.Errorf("there were %d writes, want at most %d", got, most)
		}
		pass(time.Minute)
		for _, m := range messages {
			if got, want := api.marks(m)[0], fmt.Sprint("Waiting/node-", seconds-1); got != want {
				t.Fatalf("%s shows %s, want %s", m.Workload.Name, got, want)
			}
		}
	})
}

func TestAMarkThatChangesBackIsWrittenThoughTheWatchLags(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, r := newCluster(t)
		all, m := NewReasons(r), api.addGang("train", 1).saying("NoRoom", "full")
		mark := func(needNodes map[types.UID]bool) (cached any) {
			m.NeedNodes = needNodes
			all.Set("train", m)
			pass(settleFor)
			return api.cache.List()[0]
		}
		before := mark(nil)
		after := mark(map[types.UID]bool{"train-0": true})
		api.check(api.cache.Update(before))
		mark(nil)
		api.check(api.cache.Update(after))
		pass(time.Minute)
		if got := api.marks(m); got[0] != "Waiting/" {
			t.Errorf("the pod shows %q", got)
		}
	})
}
