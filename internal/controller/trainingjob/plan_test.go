package trainingjob

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

var began = time.Unix(1e9, 0)

func testJob(least, most, backoffLimit int32) *Job {
	j := &Job{}
	j.Name, j.Spec = "j", v1alpha1.TrainingJobSpec{
		Trainer:      v1alpha1.TrainerSpec{MinReplicas: least, MaxReplicas: most, GrowDelaySeconds: new(int32(60))},
		BackoffLimit: &backoffLimit, FailurePercent: 50,
	}
	return j
}

// trainers makes a pod of each word, all at the time began. A "-" has no pod.
func trainers(j *Job, states string) (pods []*corev1.Pod) {
	for i, state := range strings.Fields(states) {
		pod := j.pod(member{v1alpha1.RoleTrainer, i}, Settings{}, nil)
		pod.UID, pod.CreationTimestamp, pod.Spec.NodeName = types.UID(pod.Name), metav1.NewTime(began), "node"
		switch state {
		case "-":
			continue
		case "queued":
			pod.Spec.NodeName, pod.Status.Phase = "", corev1.PodPending
		case "refused":
			pod.Status.Phase, pod.Status.Reason = corev1.PodFailed, "UnexpectedAdmissionError"
		case "preempted":
			// It exits with 0 when it is told to stop.
			pod.Status.Phase = corev1.PodSucceeded
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(began)}}
		default:
			pod.Status.Phase = corev1.PodPhase(state)
		}
		pods = append(pods, pod)
	}
	return pods
}

func (p *plan) String() string {
	var steps []string
	for _, m := range p.create {
		steps = append(steps, fmt.Sprint("create ", m.index))
	}
	for verb, pods := range map[string][]*corev1.Pod{"remove ": p.remove, "stop ": p.stop} {
		for _, pod := range pods {
			steps = append(steps, verb+pod.Labels[v1alpha1.LabelIndex])
		}
	}
	for _, f := range p.status.Failures {
		steps = append(steps, fmt.Sprint("blame ", f.Index))
	}
	if !p.wake.IsZero() {
		steps = append(steps, fmt.Sprint("wake at ", p.wake.Sub(began)))
	}
	slices.Sort(steps)
	return strings.Join(append([]string{string(p.status.Phase)}, steps...), ", ")
}

func TestDecide(t *testing.T) {
	for _, c := range []struct {
		name      string
		job       *Job
		pods      string
		disrupted bool
		after     time.Duration
		want      string
	}{
		{"only the minimum queues at first", testJob(2, 4, 0), "", false, 0, "Pending, create 0, create 1"},
		{"extras queue once it runs", testJob(2, 4, 0), "Running Running", false, 0, "Running, create 2, create 3"},
		{"and not just after a preemption", testJob(2, 4, 0), "Running Running - queued", true, 59 * time.Second, "Running, remove 3, wake at 1m0s"},
		{"but again after the delay", testJob(2, 3, 0), "Running Running", true, time.Minute, "Running, create 2"},
		{"a needed trainer waits for room", testJob(1, 3, 0), "queued Running Running", false, time.Second, "Pending, wake at 30s"},
		{"and then the last extra yields", testJob(1, 3, 0), "queued Running Running", false, 30 * time.Second, "Pending, remove 2"},
		{"a failed pod stays for the back-off", testJob(1, 0, 1), "Failed", false, 0, "Pending, blame 0, wake at 2s"},
		{"half have failed for good", testJob(2, 0, 0), "Failed Running", false, 0, "Failed, blame 0, stop 1"},
		{"trainers that never started do not dilute that", testJob(2, 4, 0), "Failed Running queued queued", false, 0, "Failed, blame 0, remove 2, remove 3, stop 1"},
		{"fewer have", testJob(3, 0, 0), "Failed Succeeded Succeeded", false, 0, "Succeeded, blame 0"},
		{"a kubelet's refusal is no failure", testJob(1, 0, 0), "refused", false, time.Minute, "Pending, remove 0"},
		{"a preempted trainer has not succeeded", testJob(2, 0, 0), "preempted Failed", false, time.Minute, "Pending, remove 0, remove 1"},
		{"a preemption does not excuse for ever", testJob(1, 0, 0), "Failed", true, fallout, "Failed, blame 0"},
		{"extras that came too late do not count", testJob(1, 4, 0), "Succeeded Failed Pending Running", false, 0, "Running, remove 2"},
		{"a trainer that ran from the start does", testJob(1, 2, 3), "Failed Succeeded", false, 0, "Failed, blame 0"},
		{"a needed one is not awaited once enough succeeded", testJob(2, 3, 0), "Succeeded queued Succeeded", false, 0, "Succeeded, remove 1"},
	} {
		var disrupted time.Time
		if c.disrupted {
			disrupted = began
		}
		if got := decide(c.job, trainers(c.job, c.pods), disrupted, began.Add(c.after)).String(); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, c.want)
		}
	}
}

func TestBackOffDoublesAndCountsEachPodOnce(t *testing.T) {
	job, now := testJob(1, 0, 100), began
	for i := range 70 {
		pods := trainers(job, "Failed")
		pods[0].UID = types.UID(fmt.Sprint(i))
		first := decide(job, pods, time.Time{}, now)
		if got, want := first.wake.Sub(now), min(2*time.Second<<min(i, 10), 5*time.Minute); got != want {
			t.Fatalf("failure %d waits %v, want %v", i+1, got, want)
		}
		job.Status, now = first.status, first.wake
		if again := decide(job, pods, time.Time{}, now); len(again.remove) != 1 || int(again.status.Failures[0].Count) != i+1 {
			t.Fatalf("after the wait for failure %d, the plan is %v with %+v", i+1, again, again.status.Failures)
		}
	}
}

func TestSucceededTrainerIsNotRunAgain(t *testing.T) {
	job := testJob(2, 0, 0)
	job.Status = decide(job, trainers(job, "Succeeded Running"), time.Time{}, began).status
	if got := decide(job, nil, time.Time{}, began).String(); got != "Pending, create 1" {
		t.Errorf("with both pods deleted, the plan is %s", got)
	}
}

func TestLargestJobsEnvironmentFitsLinux(t *testing.T) {
	for _, replicas := range []int32{maxListed, 4096} {
		job := testJob(replicas, 0, 0)
		job.Name, job.Spec.Trainer.Port = strings.Repeat("x", 50), 65535
		job.Spec.ParameterServer = &v1alpha1.ParameterServerSpec{Replicas: 1024, Port: 65535}
		last, container := member{v1alpha1.RoleTrainer, int(replicas) - 1}, &corev1.Container{}
		job.addEnvironment(last, container)
		for _, v := range container.Env {
			if len(v.Name)+len(v.Value)+2 > 128<<10 {
				t.Errorf("with %d trainers, %s has %d bytes", replicas, v.Name, len(v.Value))
			}
		}
		if name := job.podName(last); len(name) > 63 {
			t.Errorf("%s is no host name", name)
		}
	}
}

func TestCrashingMasterIsReportedAndReplacedOnceCorrected(t *testing.T) {
	ended := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error", Message: "starting\npermission denied\n"}}
	backingOff := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	runningSince := func(start time.Time) corev1.ContainerState {
		return corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(start)}}
	}
	const crashing = "j-master keeps crashing (exit code 1, after 2 restarts). See kubectl logs j-master -c master. It said: permission denied"
	for name, c := range map[string]struct {
		state         corev1.ContainerState
		trainer, want string
	}{
		"while it backs off":            {backingOff, "Running", crashing},
		"when it has just ended":        {ended, "Running", crashing},
		"before a trainer's failure":    {backingOff, "Failed", crashing},
		"when it cannot be started":     {corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "RunContainerError"}}, "Running", crashing},
		"between two crashes":           {runningSince(began.Add(-time.Second)), "Running", crashing},
		"but not once it has recovered": {runningSince(began.Add(-steadyAfter)), "Running", ""},
	} {
		job := testJob(1, 0, 3)
		job.Spec.Master = &v1alpha1.MasterSpec{}
		master := job.pod(theMaster, Settings{}, nil)
		master.Spec.NodeName, master.Status.Phase = "node", corev1.PodRunning
		master.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "master", RestartCount: 2, State: c.state, LastTerminationState: ended}}
		pods := append(trainers(job, c.trainer), master)
		if p := decide(job, pods, time.Time{}, began); p.status.Message != c.want || (p.status.Reason == reasonCrashLoop) != (c.want != "") || len(p.remove) > 0 {
			t.Errorf("%s: %s %q, and the plan is %v", name, p.status.Reason, p.status.Message, p)
		}
		job.Spec.Master.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1000))}
		if p := decide(job, pods, time.Time{}, began); slices.Contains(p.remove, master) != (c.want != "") {
			t.Errorf("%s: after a correction the plan is %v", name, p)
		}
	}
}

func TestMasterThatItsNodeRefusesWaitsForACorrection(t *testing.T) {
	job := testJob(1, 0, 3)
	job.Spec.Master = &v1alpha1.MasterSpec{}
	master := job.pod(theMaster, Settings{}, nil)
	master.CreationTimestamp, master.Spec.NodeName = metav1.NewTime(began), "node"
	master.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "SysctlForbidden", Message: "forbidden sysctl"}
	pods, now := append(trainers(job, "Running"), master), began.Add(time.Minute)
	if p := decide(job, pods, time.Time{}, now); len(p.remove) > 0 || p.status.Reason != reasonBackOff || !strings.HasSuffix(p.status.Message, "forbidden sysctl") {
		t.Errorf("%s %q, and the plan is %v", p.status.Reason, p.status.Message, p)
	}
	job.Spec.Master.SecurityContext = &corev1.PodSecurityContext{}
	if p := decide(job, pods, time.Time{}, now); !slices.Contains(p.remove, master) {
		t.Errorf("after a correction the plan is %v", p)
	}
}

func TestMastersUser(t *testing.T) {
	for want, given := range map[string]*corev1.PodSecurityContext{
		"user 65532, group 65532, non-root true": nil,
		"user -1, group -1, non-root true":       {},
		"user 1000, group -1, non-root true":     {RunAsUser: new(int64(1000))},
		"user 0, group -1, non-root false":       {RunAsUser: new(int64(0))},
	} {
		s := masterSecurity(given)
		got := fmt.Sprintf("user %d, group %d, non-root %v", ptr.Deref(s.RunAsUser, -1), ptr.Deref(s.FSGroup, -1), *s.RunAsNonRoot)
		if got != want || s.SeccompProfile == nil {
			t.Errorf("got %s with the seccomp profile %v, want %s with one", got, s.SeccompProfile, want)
		}
	}
}
