package cluster

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// job returns a Job whose pods wait to be stopped. An empty scheduler is the default one.
func job(name string, pods, gpus int, scheduler string) string {
	return fmt.Sprintf(`
apiVersion: batch/v1
kind: Job
metadata: {name: %s}
spec:
  parallelism: %d
  template:
    spec:
      schedulerName: %q
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      containers: [{name: main, image: %q, command: [sleep, infinity], resources: {limits: {nvidia.com/gpu: %d}}}]
`, name, pods, scheduler, trainerImage, gpus)
}

func (a admin) waitRunning(job string, count int) []v1.Pod {
	a.t.Helper()
	return a.waitPods("job-name="+job, count, v1.PodRunning)
}

// remove deletes Jobs, and waits until their GPUs are free.
func (a admin) remove(jobs ...string) {
	a.t.Helper()
	a.run(`kubectl delete jobs --cascade=orphan "$@"; kubectl delete pods --now -l "job-name in ($(IFS=, && echo "$*"))"`, jobs...)
}

func sortedWords(text string) []string { return slices.Sorted(slices.Values(strings.Fields(text))) }

func plannedGPUs(pod v1.Pod) []string {
	return sortedWords(strings.ReplaceAll(pod.Annotations[v1alpha1.AnnotationGPUs], ",", " "))
}

// checkDevices compares what a running container has with the GPUs in its pod's annotation.
func (a admin) checkDevices(pod v1.Pod, count int) {
	a.t.Helper()
	planned := plannedGPUs(pod)
	if len(planned) != count {
		a.t.Fatalf("%s is planned on %v, want %d GPUs", pod.Name, planned, count)
	}
	a.checkHas(pod, planned)
}

// minorOf numbers a GPU's device file as driver/nvml.c does.
func minorOf(index int) int { return (index + 3) % 8 }

// checkHas fails unless a running container has exactly these GPUs.
func (a admin) checkHas(pod v1.Pod, uuids []string) {
	a.t.Helper()
	var files, numbers []string
	for _, gpu := range get[v1alpha1.GPUTopology](a, "gputopology "+pod.Spec.NodeName).Spec.GPUs {
		if slices.Contains(uuids, gpu.UUID) {
			minor := minorOf(int(gpu.Index))
			files, numbers = append(files, fmt.Sprint("/dev/nvidia", minor)), append(numbers, fmt.Sprint("195:", minor))
		}
	}
	checks := map[string][]string{
		"nvidia-smi":      uuids,
		"ls /dev/nvidia*": append(files, "/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"),
	}
	// Only cgroup v1 lists the devices that the kernel lets a container open.
	if _, err := a.try("test -d /sys/fs/cgroup/devices"); err == nil {
		checks["grep -o '195:[^ ]*' /sys/fs/cgroup/devices/devices.list"] = append(numbers, "195:255")
	}
	for command, want := range checks {
		got := sortedWords(a.run(`kubectl exec "$1" -- sh -c "$2"`, pod.Name, command))
		slices.Sort(want)
		if !slices.Equal(got, want) {
			a.t.Errorf("in %s, %s prints %v, want %v", pod.Name, command, got, want)
		}
	}
}

// startJob runs a job of Gangline's, and checks its containers' devices.
func (a admin) startJob(name string, pods, gpus int) []v1.Pod {
	a.t.Helper()
	a.apply(job(name, pods, gpus, v1alpha1.SchedulerName))
	running := a.waitRunning(name, pods)
	for _, pod := range running {
		a.checkDevices(pod, gpus)
	}
	return running
}

// checkUntouched fails unless pods still run in their first containers, with their GPUs.
func (a admin) checkUntouched(pods []v1.Pod) {
	a.t.Helper()
	for _, before := range pods {
		now := get[v1.Pod](a, "pod "+before.Name)
		if now.DeletionTimestamp != nil || now.Status.Phase != v1.PodRunning || now.Status.ContainerStatuses[0].ContainerID != before.Status.ContainerStatuses[0].ContainerID {
			a.t.Fatalf("%s has been stopped or restarted: %+v", now.Name, now.Status)
		}
		a.checkDevices(now, len(plannedGPUs(before)))
	}
}
