package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// envPython names a Python environment with PyTorch. make torchrun sets it.
const envPython = "GANGLINE_E2E_PYTHON"

// torchLimit allows for several starts of PyTorch, and for torchrun's waits for latecomers.
const torchLimit = 6 * time.Minute

// torchrunExample is the example's TrainingJob, whose pods the test runs for real.
type torchrunExample struct {
	*cluster
	job         *v1alpha1.TrainingJob
	checkpoints string
}

func newTorchrunExample(t *testing.T) *torchrunExample {
	e := &torchrunExample{cluster: newCluster(t), job: &v1alpha1.TrainingJob{}, checkpoints: t.TempDir()}
	text, err := os.ReadFile(filepath.Join(repoRoot, "manifests/examples/trainingjobs/torchrun.yaml"))
	e.must(err)
	e.must(yaml.UnmarshalStrict(text, e.job))
	e.job.Namespace, e.job.Spec.Master.Port, e.job.Spec.Trainer.Port = e.ns, e.freePort(), e.freePort()
	// A folder stands in for the claim.
	e.job.Spec.Trainer.Template.Spec.Volumes[0].VolumeSource = v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{}}
	e.addBareNode("hgx-h100")
	return e
}

func (e *torchrunExample) runTrainer(index int, args ...string) *realContainer {
	pod := e.waitRunning(fmt.Sprint("linear-trainer-", index), 1)[0]
	container := pod.Spec.Containers[0]
	command := []string{filepath.Join(os.Getenv(envPython), "bin", container.Command[0])}
	for _, arg := range container.Command[1:] {
		command = append(command, strings.Replace(arg, container.VolumeMounts[0].MountPath, e.checkpoints, 1))
	}
	env := []string{"PYTHONPATH=" + os.Getenv("PYTHONPATH"), "HOME=" + e.t.TempDir(), "PYTHONDONTWRITEBYTECODE=1", "GLOO_SOCKET_IFNAME=lo", "OMP_NUM_THREADS=1"}
	return e.runForReal(pod, filepath.Join(repoRoot, "python/examples"), env, append(command, args...)...)
}

func (e *torchrunExample) waitOutput(r *realContainer, pattern string) []string {
	e.t.Helper()
	var found []string
	waitUntil(e.t, torchLimit, "a trainer writes "+pattern, func() error {
		ended := false
		select {
		case <-r.ended:
			ended = true
		default:
		}
		found = regexp.MustCompile(pattern).FindStringSubmatch(r.output())
		if found != nil {
			return nil
		}
		if ended {
			e.t.Fatalf("the trainer ended (%v) and never wrote %s", r.cmd.ProcessState, pattern)
		}
		return errors.New("it has not")
	})
	e.t.Log(found[0][strings.LastIndex(found[0], "\n")+1:])
	return found
}

// waitLearned checks that the model saw each record once an epoch, and found the true weights.
func (e *torchrunExample) waitLearned(records, epochs int, trainers ...*realContainer) {
	e.t.Helper()
	for i, trainer := range trainers {
		found := e.waitOutput(trainer, `learned from (\d+) samples; the largest error in a weight is (\S+)`)
		if miss, err := strconv.ParseFloat(found[2], 64); found[1] != strconv.Itoa(records*epochs) || err != nil || !(miss < 0.001) {
			e.t.Errorf("trainer %d %s, want %d samples", i, found[0], records*epochs)
		}
	}
	for i, trainer := range trainers {
		<-trainer.ended
		if !trainer.cmd.ProcessState.Success() {
			e.t.Fatalf("torchrun %d ended with %v", i, trainer.cmd.ProcessState)
		}
		e.finish(v1.PodSucceeded, e.getPod(fmt.Sprint("linear-trainer-", i)))
	}
	if p := e.waitTraining("linear", v1alpha1.TrainingJobSucceeded).Progress; p == nil || p.Finished != int64(int(p.TasksPerEpoch)*epochs) {
		e.t.Errorf("the job's progress is %+v", p)
	}
}

func TestTorchrunTrainsTheExample(t *testing.T) {
	if os.Getenv(envPython) == "" {
		t.Skip("it needs PyTorch: run make torchrun")
	}
	t.Run("fixed", func(t *testing.T) {
		e := newTorchrunExample(t)
		e.job.Spec.Trainer.MinReplicas, e.job.Spec.Trainer.MaxReplicas = 3, 0
		e.create(e.job)
		e.runMaster(e.waitRunning("linear-master", 1)[0])
		trainers := []*realContainer{e.runTrainer(0), e.runTrainer(1), e.runTrainer(2)}
		e.waitLearned(20_000, 3, trainers...)
		if all := trainers[0].output() + trainers[1].output() + trainers[2].output(); !regexp.MustCompile(`[1-9]\d* of them without data`).MatchString(all) {
			t.Error("no rank ran out of data before the others")
		}
	})
	t.Run("elastic", func(t *testing.T) {
		e := newTorchrunExample(t)
		e.job.Spec.Trainer.GrowDelaySeconds = new(int32(3600))
		e.create(e.job)
		e.runMaster(e.waitRunning("linear-master", 1)[0])
		const records, epochs = 100_000, 15
		size := []string{fmt.Sprint("--records=", records), fmt.Sprint("--epochs=", epochs)}
		trainers := []*realContainer{e.runTrainer(0, size...), e.runTrainer(1, size...)}
		e.waitOutput(trainers[0], `begins with 2 ranks`)

		// The extra trainer joins, works through an epoch, and is preempted in the next.
		trainers = append(trainers, e.runTrainer(2, size...))
		e.waitOutput(trainers[2], `(?s)begins with 3 ranks.*begins with 3 ranks`)
		e.drainPods(e.getPod("linear-trainer-2"))
		trainers[2].stop()
		e.waitOutput(trainers[0], `(?s)with 3 ranks.*(epoch \d+ begins with 2 ranks)`)
		e.waitLearned(records, epochs, trainers[:2]...)
		if _, err := e.kube.CoreV1().Pods(e.ns).Get(e.ctx, "linear-trainer-2", metav1.GetOptions{}); err == nil {
			t.Error("the extra trainer was made again within its delay")
		}
	})
}
