package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

// ledger follows gangline.dev/gpus through every change of every pod, in the API server's order.
type ledger struct {
	mu sync.Mutex // guards the fields below
	// pods has the last state of every pod, deleted ones too.
	pods map[types.UID]*v1.Pod
	// owners has the live pods that each "node/UUID" is assigned to.
	owners  map[string][]*v1.Pod
	peaks   map[string]shareLoad
	clashes []error
}

func (l *ledger) observe(pod *v1.Pod, ended bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pods == nil {
		l.pods, l.owners, l.peaks = map[types.UID]*v1.Pod{}, map[string][]*v1.Pod{}, map[string]shareLoad{}
	}
	if before := l.pods[pod.UID]; before != nil {
		for _, uuid := range assignedUUIDs(before) {
			key := before.Spec.NodeName + "/" + uuid
			l.owners[key] = slices.DeleteFunc(l.owners[key], func(p *v1.Pod) bool { return p == before })
		}
	}
	l.pods[pod.UID] = pod
	if ended || pod.Spec.NodeName == "" {
		return
	}
	for _, uuid := range assignedUUIDs(pod) {
		l.own(pod.Spec.NodeName+"/"+uuid, pod)
	}
}

// audit compares what containers really received with what their pods asked for and were assigned.
func (l *ledger) audit(starts []control.Started, checkClashes bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	var errs []error
	if checkClashes {
		errs = slices.Clone(l.clashes)
	}
	received, started := map[*v1.Pod]sets.Set[string]{}, map[*v1.Pod]sets.Set[string]{}
	for _, s := range starts {
		name := s.Container.Container
		if len(s.SharedWith) > 0 && !l.amongShares(s) {
			errs = append(errs, fmt.Errorf("%s/%s started on GPUs %v while %v ran there", s.Pod, name, s.GPUs, s.SharedWith))
		}
		pod := l.pods[types.UID(s.PodUID)]
		if pod == nil || len(assignedUUIDs(pod)) == 0 {
			continue
		}
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			whole, share := container.Resources.Limits[v1alpha1.ResourceGPU], container.Resources.Limits[v1alpha1.ResourceGPUMemory]
			if want := whole.Value() + min(share.Value(), 1); container.Name == name && len(s.Devices) == 0 && int(want) != len(s.GPUs) {
				errs = append(errs, fmt.Errorf("%s/%s asked for %d GPUs and received %v", s.Pod, name, want, s.GPUs))
			}
		}
		received[pod], started[pod] = received[pod].Union(sets.New(s.UUIDs...)), started[pod].Union(sets.New(name))
	}
	for pod, got := range received {
		assigned := sets.New(assignedUUIDs(pod)...)
		allStarted := started[pod].Len() == len(pod.Spec.InitContainers)+len(pod.Spec.Containers)
		if !assigned.IsSuperset(got) || allStarted && !assigned.Equal(got) {
			errs = append(errs, fmt.Errorf("%s was assigned %v and received %v", pod.Name, sets.List(assigned), sets.List(got)))
		}
	}
	return errors.Join(errs[:min(len(errs), 20)]...)
}

// checkGPUOwners ends every test: containers had exactly their pods' GPUs, and no GPU had two
// owners, but for shares that fit it. A test that breaks this on purpose sets c.uncheckedGPUs.
func (c *cluster) checkGPUOwners() {
	if c.uncheckedGPUs {
		return
	}
	starts := readRecords[control.Started](c, control.StartsFile)
	if err := c.watcher.ledger.audit(starts, !c.watcher.mayMissEvents.Load()); err != nil {
		c.t.Errorf("GPUs went to the wrong owners:\n%v", err)
	}
	if !c.watcher.mayMissEvents.Load() {
		c.checkShareLoads()
	}
}

func readRecords[T any](c *cluster, file string) []T {
	c.t.Helper()
	var records []T
	for line := range bytes.Lines(c.since(filepath.Join(c.dir, file))) {
		if !bytes.HasSuffix(line, []byte("\n")) {
			break // A kubelet is writing it.
		}
		var record T
		c.must(json.Unmarshal(line, &record))
		records = append(records, record)
	}
	return records
}

// containers returns this test's lines of containers.jsonl.
func (c *cluster) containers() []control.Container {
	c.t.Helper()
	return readRecords[control.Container](c, control.ContainersFile)
}

// receivedGPUs waits until a kubelet has created a pod's container, and returns the indexes of the
// GPUs that it last received.
func (c *cluster) receivedGPUs(pod, container string) (gpus []int) {
	c.t.Helper()
	c.eventually(fmt.Sprintf("container %s of %s is created", container, pod), func() error {
		for _, line := range slices.Backward(c.containers()) {
			if line.Namespace == c.ns && line.Pod == pod && line.Container == container {
				gpus = line.GPUs
				return nil
			}
		}
		return errors.New("containers.jsonl does not have it")
	})
	return gpus
}
