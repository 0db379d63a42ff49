package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/manifests"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// jobHost matches the name in DNS of a TrainingJob's pod.
var jobHost = regexp.MustCompile(`[a-z]+-(master|trainer-\d+)\.[a-z]+`)

// realContainer is a pod's command, run as a process on this machine.
type realContainer struct {
	cmd   *exec.Cmd
	log   string
	ended chan struct{}
}

// runForReal runs a command with a pod's environment, in which each of the job's hosts is loopback.
func (c *cluster) runForReal(pod *v1.Pod, dir string, env []string, command ...string) *realContainer {
	c.t.Helper()
	r := &realContainer{cmd: exec.Command(command[0], command[1:]...), log: filepath.Join(c.t.TempDir(), pod.Name), ended: make(chan struct{})}
	for name, value := range c.environmentOf(pod) {
		env = append(env, name+"="+jobHost.ReplaceAllString(value, "127.0.0.1"))
	}
	log, err := os.Create(r.log)
	c.must(err)
	r.cmd.Dir, r.cmd.Env, r.cmd.Stdout, r.cmd.Stderr = dir, env, log, log
	c.must(errors.Join(r.cmd.Start(), log.Close()))
	go func() {
		_ = r.cmd.Wait() // Whoever cares reads ProcessState.
		close(r.ended)
	}()
	c.t.Cleanup(func() {
		r.stop()
		if c.t.Failed() {
			out := r.output()
			c.t.Logf("%s wrote:\n%s", pod.Name, out[max(0, len(out)-6000):])
		}
	})
	return r
}

func (r *realContainer) stop() {
	_ = r.cmd.Process.Signal(syscall.SIGTERM) // It may have ended.
	<-r.ended
}

func (r *realContainer) output() string {
	out, _ := os.ReadFile(r.log) // runForReal made it.
	return string(out)
}

func (c *cluster) freePort() int32 {
	c.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	c.must(err)
	c.must(listener.Close())
	return int32(listener.Addr().(*net.TCPAddr).Port)
}

// realMaster is a master's pod on a bare node, with its real process.
type realMaster struct {
	*realContainer
	c   *cluster
	pod *v1.Pod
	// messageFile stands for the file that a kubelet mounts for the termination message.
	messageFile string
	// url and token are those that the job's first trainer has.
	url, token string
}

// runMaster runs a master's pod for real, with its own arguments, and tells the controller where.
func (c *cluster) runMaster(pod *v1.Pod) *realMaster {
	c.t.Helper()
	env := c.environmentOf(c.waitRunning(pod.Labels[v1alpha1.LabelJob]+"-trainer-0", 1)[0])
	m := &realMaster{
		c: c, pod: pod.DeepCopy(), messageFile: filepath.Join(c.t.TempDir(), "message"),
		url: jobHost.ReplaceAllString(env["GANGLINE_MASTER_URL"], "127.0.0.1"), token: env["GANGLINE_MASTER_TOKEN"],
	}
	c.must(os.WriteFile(m.messageFile, nil, 0o600))
	container := m.pod.Spec.Containers[0]
	for i, v := range container.Env {
		if v.Value == container.TerminationMessagePath {
			container.Env[i].Value = m.messageFile
		}
	}
	here := strings.NewReplacer("--address=:", "--address=127.0.0.1:", container.VolumeMounts[0].MountPath, c.t.TempDir())
	command := []string{binary(container.Command[0])}
	for _, arg := range container.Args {
		command = append(command, here.Replace(arg))
	}
	m.realContainer = c.runForReal(m.pod, "", nil, command...)
	c.t.Cleanup(m.kill)
	c.eventually("the master listens", func() error { return hasParts(m.output(), "listening") })
	m.setStatus(v1.PodStatus{PodIP: "127.0.0.1"})
	return m
}

func (m *realMaster) kill() {
	_ = m.cmd.Process.Kill() // It may have ended.
	<-m.ended
}

func (m *realMaster) setStatus(status v1.PodStatus) {
	m.c.t.Helper()
	patch, err := json.Marshal(tree{"status": status})
	m.c.must(err)
	_, err = m.c.kube.CoreV1().Pods(m.c.ns).Patch(m.c.ctx, m.pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	m.c.must(err)
}

type leasedTask struct{ ID, Epoch, Lease int }

// masterAnswer has the fields of several answers.
type masterAnswer struct {
	Epoch, Finished int
	Task            leasedTask
	Checkpoint      tree
}

func (m *realMaster) call(method, path, body string) (answer masterAnswer) {
	m.c.t.Helper()
	req, err := http.NewRequest(method, m.url+path, strings.NewReader(body))
	m.c.must(err)
	req.Header.Set("Authorization", "Bearer "+m.token)
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	m.c.must(err)
	m.c.must(errors.Join(json.NewDecoder(resp.Body).Decode(&answer), resp.Body.Close(), hasParts(resp.Status, "200")))
	return answer
}

// work leases a task and reports on it.
func (m *realMaster) work(verb string) leasedTask {
	m.c.t.Helper()
	task := m.call("POST", "/v1/leases", `{"trainer": "a"}`).Task
	m.call("POST", fmt.Sprintf("/v1/tasks/%d/%s", task.ID, verb), fmt.Sprintf(`{"lease": %d, "error": "100%%s torn"}`, task.Lease))
	return task
}

func TestMastersProgressShowsInTheTrainingJob(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	c.kubectl("label", "namespace", c.ns, "pod-security.kubernetes.io/warn=restricted")
	job := c.trainingJob("ctr", 1, 1)
	job.Spec.Master = &v1alpha1.MasterSpec{Port: c.freePort()}
	c.create(job)
	c.waitRunning("", 2)
	master := c.getPod("ctr-master")
	m := c.runMaster(master)
	if image := master.Spec.Containers[0].Image; !strings.Contains(string(manifests.Install), fmt.Sprintf("image: %q", image)) {
		t.Errorf("the master's image, %s, is not the chart's", image)
	}
	// Pod Security would warn of a master that a restricted namespace refuses.
	c.accepted(&v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: "copy"}, Spec: master.Spec})

	m.call("PUT", "/v1/dataset", `{"files": ["a.rec", "b.rec"], "epochs": 2, "maxFailures": 1}`)
	m.work("finish")
	m.work("fail")
	c.eventually("kubectl shows the progress", func() error { return hasParts(c.kubectl("get", "trainingjobs"), "50%, epoch 2/2, 1 set aside") })

	// The last figures are read before the master goes.
	m.work("finish")
	m.work("finish")
	c.finish(v1.PodSucceeded, c.getPod("ctr-trainer-0"))
	got := c.waitTraining("ctr", v1alpha1.TrainingJobSucceeded).Progress
	if got.Finished != 3 || got.LastSetAside != "Task 1 (1 file from b.rec) in epoch 1: 100%s torn" {
		t.Errorf("the final progress is %+v", got)
	}
	if text := c.kubectl("get", "pods,trainingjobs", "-o", "yaml"); strings.Contains(text, m.token) {
		t.Error("whoever may view pods can read the token")
	}

	job = c.trainingJob("kept", 1, 1)
	job.Spec.Master = &v1alpha1.MasterSpec{VolumeClaimName: "state"}
	c.create(job)
	c.waitTraining("kept", v1alpha1.TrainingJobPending, "Queued", `"state" not found`)
}
