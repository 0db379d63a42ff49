package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

// jobWithMaster fills a node.
func (c *cluster) jobWithMaster() *v1alpha1.TrainingJob {
	job := c.trainingJob("ctr", 1, 8)
	job.Spec.Master = &v1alpha1.MasterSpec{Port: c.freePort()}
	return job
}

// runNextMaster runs the master that follows another, if any. Its pod stays until the test ends it.
func (c *cluster) runNextMaster(last *realMaster) *realMaster {
	c.t.Helper()
	old := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "ctr-master"}}
	if last != nil {
		old = last.pod
	}
	c.waitSuccessor(old)
	c.kubectl("annotate", "pod", old.Name, control.AnnotationTerminateFor+"=1h")
	return c.runMaster(c.getPod(old.Name))
}

// terminate waits until the pod is deleted, and signals the process as a kubelet does.
func (m *realMaster) terminate() {
	m.c.t.Helper()
	m.c.waitPods(m.pod.Name, 1, "deleted", func(p *v1.Pod) bool { return p.DeletionTimestamp != nil })
	m.c.must(m.cmd.Process.Signal(syscall.SIGTERM))
}

// stopInOrder reports no termination message, so the controller has to fetch the final snapshot.
func (m *realMaster) stopInOrder() {
	m.c.t.Helper()
	m.terminate()
	<-m.ended
	m.c.must(hasParts(m.output(), "final snapshot stored"))
	m.c.finish(v1.PodSucceeded, m.pod)
}

func (m *realMaster) suspendAndResume(job *v1alpha1.TrainingJob) {
	m.c.t.Helper()
	m.c.must(m.c.tryMerge(job, `{"spec": {"suspend": true}}`))
	m.stopInOrder()
	m.c.waitGone("")
	m.c.must(m.c.tryMerge(job, `{"spec": {"suspend": false}}`))
}

func TestMasterWithoutAVolumeKeepsItsProgress(t *testing.T) {
	const tasks, declaration = 10, `{"files": ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"], "epochs": 2, "seed": 5}`
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	job := c.jobWithMaster()
	c.create(job)
	var m *realMaster
	finished := map[[2]int]bool{}
	// goOn checks a new master's progress, and finishes more tasks behind one that stays leased.
	goOn := func(after string, more int) {
		t.Helper()
		m = c.runNextMaster(m)
		if p := m.call("PUT", "/v1/dataset", declaration); p.Epoch != 1+len(finished)/tasks || p.Finished != len(finished)%tasks {
			t.Fatalf("after %s with %d tasks finished, epoch %d has %d", after, len(finished), p.Epoch, p.Finished)
		}
		for i := range more {
			if i == more-1 {
				m.call("POST", "/v1/leases", `{"trainer": "slow"}`)
			}
			task := m.work("finish")
			if finished[[2]int{task.Epoch, task.ID}] {
				t.Fatalf("after %s, %+v was handed out again", after, task)
			}
			finished[[2]int{task.Epoch, task.ID}] = true
		}
	}
	goOn("the start", tasks+2)

	c.create(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: c.ns}, Value: 1000})
	c.eventually("the class can be used", func() error {
		return c.tryCreate(c.pod("urgent", 8, func(p *v1.Pod) { p.Spec.PriorityClassName = c.ns }))
	})
	m.stopInOrder()
	c.delete(c.waitRunning("urgent", 1)[0])
	goOn("a preemption", 2)

	m.suspendAndResume(job)
	goOn("a suspension", 1)

	// With the controller down, the kubelet's report of the container's end carries the snapshot.
	c.do(control.Stop, control.Controller)
	c.drainPods(m.pod)
	m.terminate()
	var message []byte
	c.eventually("the master has left a message", func() (err error) {
		message, err = os.ReadFile(m.messageFile)
		return errors.Join(err, hasParts(string(message), "snapshot"))
	})
	m.kill()
	m.setStatus(v1.PodStatus{Phase: v1.PodSucceeded, ContainerStatuses: []v1.ContainerStatus{
		{Name: "master", State: v1.ContainerState{Terminated: &v1.ContainerStateTerminated{Message: string(message)}}},
	}})
	c.waitPods(m.pod.Name, 1, "given up by its kubelet", func(p *v1.Pod) bool { return *p.DeletionGracePeriodSeconds == 0 })
	c.do(control.Start, control.Controller)
	goOn("a drain with the controller down", 1)

	// A master that dies with its node keeps what the status showed.
	c.waitTrainingStatus("ctr", "shows every task", func(s *v1alpha1.TrainingJobStatus) bool {
		return s.Progress != nil && s.Progress.Finished == int64(len(finished))
	})
	m.kill()
	c.must(c.client.Delete(c.ctx, m.pod, client.GracePeriodSeconds(0)))
	goOn("a crash", 1)

	c.delete(job)
	m.stopInOrder()
	c.waitParts()
	clear(finished)
	c.create(c.jobWithMaster())
	goOn("a new job took the name", 0)
}

func TestLargestSnapshotOutlastsASuspension(t *testing.T) {
	const tasks = 5_000_000
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	job := c.jobWithMaster()
	c.create(job)
	declaration := fmt.Sprintf(`{"records": %d, "shardSize": 1, "seed": 1}`, tasks)
	checkpointOf := func(m *realMaster) tree { return m.call("POST", "/v1/saver", `{"trainer": "a"}`).Checkpoint }
	m := c.runNextMaster(nil)
	m.call("PUT", "/v1/dataset", declaration)
	// A checkpoint from a run with another seed has its finished tasks all over the epoch.
	checkpoint, scattered := checkpointOf(m), make([]byte, tasks/8)
	_, _ = rand.NewChaCha8([32]byte{}).Read(scattered) // It never fails.
	checkpoint["finished"] = scattered
	body, err := json.Marshal(tree{"checkpoint": checkpoint})
	c.must(err)
	if got := m.call("POST", "/v1/restore", string(body)).Finished; got < tasks/3 {
		t.Fatalf("%d tasks were restored", got)
	}
	want := checkpointOf(m)

	m.suspendAndResume(job)

	m = c.runNextMaster(m)
	m.call("PUT", "/v1/dataset", declaration)
	if !reflect.DeepEqual(want, checkpointOf(m)) {
		t.Error("the finished tasks have changed")
	}
	c.finish(v1.PodSucceeded, c.getPod("ctr-trainer-0"))
	if status := c.waitTraining("ctr", v1alpha1.TrainingJobSucceeded); status.MasterSnapshot != "" {
		t.Error("a finished job keeps its snapshot")
	}
}
