package scheduler

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/pkg/gang/lifecycle"
)

func TestAStopPassesToTheNextGangWhileTheOldOneStillGetsPods(t *testing.T) {
	timedOut := lifecycle.Comeback{Age: time.Now(), Due: true, Cause: lifecycle.TimedOut}
	for series, passes := range map[string]bool{"leader/ns/group-0": true, ofLonePods + "set": false} {
		all := &gangs{byKey: map[string]*gangState{}, comebacks: newComebacks()}
		waiting := func(key string) *gangState {
			p := &podState{pod: &corev1.Pod{}}
			all.byKey[key] = &gangState{key: key, series: series, pods: map[types.UID]*podState{"pod": p}, waiting: []*podState{p}}
			return all.byKey[key]
		}
		old := waiting("old")
		old.life.Comeback = timedOut
		all.noteComeback(old, false)

		next := waiting("next")
		all.succeed(next)
		if got := next.life.Comeback == timedOut; got != passes {
			t.Errorf("in %s the next gang has the comeback %+v", series, next.life.Comeback)
		}

		next.life.Comeback = lifecycle.Comeback{}
		all.noteComeback(next, true)
		all.noteComeback(old, true)
		if left := all.comebacks.of(series); (len(left) == 0) != passes {
			t.Errorf("after that has come back, %s has the stopped gangs %+v", series, left)
		}
	}
}

func TestLateNewsOfAStoppedPodLosesNoComeback(t *testing.T) {
	timedOut := lifecycle.Comeback{Age: time.Now(), Due: true, Cause: lifecycle.TimedOut}
	all := &gangs{byKey: map[string]*gangState{}, comebacks: newComebacks()}
	all.comebacks.note("set", "set", timedOut)
	ended := &podState{pod: &corev1.Pod{Spec: corev1.PodSpec{NodeName: "node"}}}
	g := &gangState{key: "set", series: "set", succeeded: map[types.UID]*podState{"pod": ended}}

	all.succeed(g)
	all.noteComeback(g, g.life.Comeback.Due)

	if g.life.Comeback != timedOut || len(all.comebacks.of("set")) != 1 {
		t.Errorf("the gang has the comeback %+v, and its series %+v", g.life.Comeback, all.comebacks.of("set"))
	}
}
