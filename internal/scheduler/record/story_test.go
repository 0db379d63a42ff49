package record

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func TestStories(t *testing.T) {
	// runs has a gang run for an hour, which makes 8 GPU-hours.
	runs := func(w *world, g testGang) testGang {
		g = g.running()
		w.set(g)
		w.pass(time.Hour)
		return g
	}
	type progress = map[string]v1alpha1.GangProgress
	for name, c := range map[string]struct {
		life func(*world, testGang)
		want string
	}{
		"it waits":                     {func(w *world, g testGang) { w.set(g.queued("TooFewGPUs")) }, "Queued/TooFewGPUs 2 pods, 8 GPUs 0h:"},
		"hours are written as it runs": {func(w *world, g testGang) { runs(w, g) }, "Running 2 pods, 8 GPUs 8h: Started"},
		"it succeeds pod by pod, and keeps its size": {func(w *world, g testGang) {
			g = runs(w, g).on(1)
			g.Members = v1alpha1.GangMembers{Pods: 1, GPUs: 4}
			w.set(g)
			w.pass(time.Hour)
			w.leave(g, succeeded)
		}, "Succeeded 2 pods, 8 GPUs 12h: Started Ended/Succeeded"},
		"it ends before it is seen to run": {func(w *world, g testGang) {
			w.set(g.in(v1alpha1.GangStarting, ""))
			w.leave(g, succeeded)
		}, "Succeeded 2 pods, 8 GPUs 0h: Started Ended/Succeeded"},
		"it is preempted, and waits count for nothing": {func(w *world, g testGang) {
			w.change(func() { w.goesOn["a"] = true })
			w.set(runs(w, g).in(v1alpha1.GangStopping, "Preempted"))
			w.leave(g, podFailed)
			w.pass(time.Minute)
			w.set(g.queued("TooFewGPUs"))
			w.pass(5 * time.Hour)
			runs(w, g)
		}, "Running 2 pods, 8 GPUs 16h: Started Stopped/Preempted Started"},
		"it loses a member and gets it back": {func(w *world, g testGang) {
			g = runs(w, g)
			w.set(g.on(1).in(v1alpha1.GangDegraded, "MemberLost"))
			w.set(g.on(1).in(v1alpha1.GangStarting, ""))
			w.set(g)
		}, "Running 2 pods, 8 GPUs 8h: Started Degraded/MemberLost Recovered"},
		"it loses its extras": {func(w *world, g testGang) {
			runs(w, g)
			w.recorder.Shrunk(g.key, "Preempted", "", time.Now())
		}, "Running 2 pods, 8 GPUs 8h: Started Shrunk/Preempted"},
		"all its pods are replaced at once": {func(w *world, g testGang) {
			runs(w, g)
			w.set(g.queued("TooFewGPUs"))
		}, "Queued/TooFewGPUs 2 pods, 8 GPUs 8h: Started Stopped/PodsLost"},
		"its workload backs off": {func(w *world, g testGang) {
			w.change(func() { w.goesOn["a"] = true })
			w.leave(runs(w, g), podFailed)
		}, "Incomplete/NoPods 2 pods, 8 GPUs 8h: Started Stopped/PodFailed"},
		"its workload gives up much later": {func(w *world, g testGang) {
			w.change(func() { w.goesOn["a"] = true })
			w.leave(runs(w, g), podFailed)
			w.pass(24 * time.Hour)
			w.change(func() { w.endings["a"] = Ending{Phase: v1alpha1.GangFailed, Reason: "Deleted"} })
			w.pass(slowestLook)
		}, "Failed/Deleted 2 pods, 8 GPUs 8h: Started Stopped/PodFailed Ended/Deleted"},
		"it comes back after it has ended": {func(w *world, g testGang) {
			w.leave(runs(w, g), succeeded)
			w.pass(time.Hour)
			runs(w, job("a", 2))
		}, "Running 2 pods, 8 GPUs 16h: Started Ended/Succeeded Started"},
		"its unknown controller replaces its pods at once": {func(w *world, g testGang) {
			g.Subject.EndsWithPods = true
			w.leave(runs(w, g), podFailed)
			w.pass(time.Second)
			w.set(g.running())
		}, "Running 2 pods, 8 GPUs 8h: Started Stopped/PodFailed Started"},
		"its workload never ends": {func(w *world, g testGang) {
			w.change(func() { w.goesOn["a"] = true })
			g.Subject.EndsWithPods = true
			w.leave(runs(w, g), podFailed)
		}, "Failed/PodFailed 2 pods, 8 GPUs 8h: Started Stopped/PodFailed Ended/PodFailed"},
		"its stopped pods exit with 0": {func(w *world, g testGang) {
			w.leave(runs(w, g), podFailed)
			w.leave(g, succeeded)
		}, "Failed/PodFailed 2 pods, 8 GPUs 8h: Started Stopped/PodFailed Ended/PodFailed"},
		"it ran before there were records": {func(w *world, g testGang) {
			g = g.running()
			w.pass(3 * time.Hour)
			w.set(g)
		}, "Running 2 pods, 8 GPUs 24h: Started"},
		"a new leader counts nothing twice": {func(w *world, g testGang) {
			g = runs(w, g)
			w.stop()
			w.pass(time.Hour)
			w.lead(func(progress) { w.set(g) })
		}, "Running 2 pods, 8 GPUs 16h: Started"},
		"a new leader tells of a stop once": {func(w *world, g testGang) {
			g = runs(w, g).in(v1alpha1.GangStopping, "Preempted")
			w.set(g)
			w.pass(time.Second)
			w.lead(func(progress) { w.set(g) })
		}, "Stopping/Preempted 2 pods, 8 GPUs 8h: Started Stopped/Preempted"},
		"a new leader that finds only ending pods still asks their workload": {func(w *world, g testGang) {
			w.change(func() { w.goesOn["a"] = true })
			g = runs(w, g).in(v1alpha1.GangStopping, "Preempted")
			g.Subject.Workload.Kind, g.Subject.EndsWithPods = "", true
			w.lead(func(progress) { w.set(g) })
			w.leave(g, podFailed)
		}, "Incomplete/NoPods 2 pods, 8 GPUs 8h: Started Stopped/Preempted"},
		"it vanishes while no scheduler runs": {func(w *world, g testGang) {
			runs(w, g)
			w.pass(time.Minute)
			w.stop()
			w.pass(100 * time.Hour)
			w.lead(nil)
		}, "Failed/Vanished 2 pods, 8 GPUs 9.3h: Started Ended/Vanished"},
		"it succeeds while no scheduler runs": {func(w *world, g testGang) {
			runs(w, g)
			w.lead(func(progress) { w.leave(g, succeeded) })
		}, "Succeeded 2 pods, 8 GPUs 8h: Started Ended/Succeeded"},
		"hours are counted to an end that came while no scheduler ran": {func(w *world, g testGang) {
			runs(w, g)
			w.stop()
			ended := Ending{Phase: v1alpha1.GangSucceeded, At: time.Now().Add(2 * time.Hour)}
			w.pass(100 * time.Hour)
			w.lead(func(progress) { w.leave(g, ended) })
		}, "Succeeded 2 pods, 8 GPUs 24h: Started Ended/Succeeded"},
		"its workload says when it failed while no scheduler ran": {func(w *world, g testGang) {
			runs(w, g)
			w.stop()
			w.change(func() { w.endings["a"] = Ending{Phase: v1alpha1.GangFailed, Reason: "WorkloadFailed", At: time.Now()} })
			w.pass(100 * time.Hour)
			w.lead(nil)
		}, "Failed/WorkloadFailed 2 pods, 8 GPUs 8h: Started Ended/WorkloadFailed"},
		"no pods vanish from a gang that had none": {func(w *world, g testGang) {
			w.change(func() { w.goesOn["a"] = true })
			w.leave(runs(w, g), podFailed)
			w.pass(time.Minute)
			w.stop()
			w.change(func() { w.goesOn["a"] = false })
			w.lead(nil)
		}, "Incomplete/NoPods 2 pods, 8 GPUs 8h: Started Stopped/PodFailed"},
		"a new leader leaves an ended record alone": {func(w *world, g testGang) {
			w.leave(runs(w, g), podFailed)
			w.pass(time.Minute)
			w.lead(func(progress) { w.leave(g, succeeded) })
		}, "Failed/PodFailed 2 pods, 8 GPUs 8h: Started Stopped/PodFailed Ended/PodFailed"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				g := job("a", 2)
				c.life(w, g)
				w.pass(10 * time.Second)
				w.expect(g, c.want)
			})
		})
	}
}

func TestStopKeepsItsReasonOnceThePodsHaveGone(t *testing.T) {
	inWorld(t, func(w *world) {
		g := job("a", 2).running()
		w.change(func() { w.goesOn["a"] = true })
		w.set(g)
		w.set(g.in(v1alpha1.GangStopping, "Preempted"))
		w.leave(g, podFailed)
		w.pass(time.Second)
		w.expect(g, "Stopping/Preempted 2 pods, 8 GPUs 0h: Started Stopped/Preempted")
	})
}

func TestLonePodsShareARecord(t *testing.T) {
	inWorld(t, func(w *world) {
		first, second, third := lonePod("sweep", 0).running(), lonePod("sweep", 1).running(), lonePod("sweep", 2).queued("TooFewGPUs")
		all := func(map[string]v1alpha1.GangProgress) {
			w.set(first)
			w.set(second)
			w.set(third)
		}
		all(nil)
		w.pass(time.Hour + time.Second)
		w.lead(all)
		w.pass(time.Second)
		w.expect(first, "Running/TooFewGPUs 3 pods, 12 GPUs 8h: Started Started")
		if got := w.status(first).Placement; !reflect.DeepEqual(got, []v1alpha1.GangPlace{{Node: "node-0", Pods: 2, GPUs: "0-3"}}) {
			w.Errorf("the placement is %v", got)
		}

		w.leave(first, succeeded)
		w.leave(second, podFailed)
		w.pass(time.Hour)
		w.expect(first, "Queued/TooFewGPUs 1 pod, 4 GPUs 8h: Started Started Stopped/PodFailed")

		w.set(third.running())
		w.pass(time.Hour)
		w.leave(third, succeeded)
		w.pass(time.Second)
		w.expect(first, "Succeeded 3 pods, 12 GPUs 12h: Started Started Stopped/PodFailed Started Ended/Succeeded")
		if len(w.stored) != 1 {
			w.Errorf("there are %d records", len(w.stored))
		}
	})
}

func TestNamesAreValidAndDistinct(t *testing.T) {
	seen := map[string]bool{}
	for name, prefix := range map[string]string{
		"bert": "bert-", "My_Group.v2": "my-group-v2-", "": "gang-", "---": "gang-", "模型": "gang-",
		strings.Repeat("x", 53) + ".y": strings.Repeat("x", 53) + "-", strings.Repeat("x", 300): strings.Repeat("x", 54) + "-",
	} {
		for _, key := range []string{"one", "other"} {
			got := Subject{Name: name, Key: key}.id().Name
			if problems := validation.IsDNS1123Label(got); len(problems) > 0 || seen[got] || got[:len(got)-8] != prefix {
				t.Errorf("%q with the key %s is named %q: %v", name, key, got, problems)
			}
			seen[got] = true
		}
	}
}

func TestRecordOfAGiantThatRestartsOftenStaysSmall(t *testing.T) {
	inWorld(t, func(w *world) {
		const pods, restarts = 5000, 300
		g, long := job("giant", pods).running(), strings.Repeat("é", 5000)
		g.Placed = long
		stopping := g.in(v1alpha1.GangStopping, "Preempted")
		stopping.Message, stopping.Progress.Stop = long, v1alpha1.GangStop{Reason: "Preempted", Message: long}
		for i := range pods {
			stopping.Progress.Kept = append(stopping.Progress.Kept,
				v1alpha1.KeptPlace{Rank: int32(i), Node: long[:252], UUIDs: []string{long[:300]}, Until: metav1.Now()})
		}
		first := metav1.Now().Rfc3339Copy()
		for range restarts {
			w.set(g)
			w.set(stopping)
		}
		w.pass(time.Second)

		s := w.status(g)
		text, _ := json.Marshal(s)
		if len(text) > 256<<10 {
			w.Errorf("the status has %d bytes", len(text))
		}
		if s.Starts != restarts || s.Stops != restarts || s.Nodes != pods || len(s.History)+int(s.OmittedEvents) != 2*restarts {
			w.Errorf("it counts %d starts, %d stops, %d nodes and %d+%d events", s.Starts, s.Stops, s.Nodes, len(s.History), s.OmittedEvents)
		}
		if len(s.Placement) == 0 || len(s.Progress) != 1 || len(s.Progress[0].Kept) == 0 || !s.History[0].At.Equal(&first) {
			w.Errorf("it lost its %d places, %d entries of progress or first event", len(s.Placement), len(s.Progress))
		}
	})
}

func TestComebackOutlastsTheGangsPodsUntilNewOnesTakeItUp(t *testing.T) {
	inWorld(t, func(w *world) {
		g, stopped := job("a", 2), podFailed
		stopped.Comeback = v1alpha1.GangComeback{Age: "2026-01-01T00:00:00Z", Series: "a", First: true}
		w.set(g)
		w.change(func() { w.goesOn["a"] = true })
		w.leave(g, stopped)
		w.pass(time.Minute)

		w.lead(func(inherited map[string]v1alpha1.GangProgress) {
			if got := inherited["a"].Comeback; got != stopped.Comeback {
				w.Errorf("a new leader finds %+v", got)
			}
		})

		g.Progress.Comeback.Age = stopped.Comeback.Age
		w.set(g)
		w.pass(time.Minute)
		if got := w.status(g).Progress; len(got) != 1 || got[0].Comeback != g.Progress.Comeback {
			w.Errorf("with new pods the progress is %+v", got)
		}
	})
}
