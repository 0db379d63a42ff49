package node

import (
	"context"
	"path"
	"slices"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"gangline.dev/gangline/test/sandbox/control"
	"gangline.dev/gangline/test/sandbox/simgpu"
)

// The exit codes of a process that ends on SIGKILL and on SIGTERM.
const (
	exitKilled     = 137
	exitTerminated = 143
)

// container has no process and no timer: its state follows from its times and the clock.
type container struct {
	Metadata    *runtimeapi.ContainerMetadata
	Image       *runtimeapi.ImageSpec
	Labels      map[string]string
	Annotations map[string]string
	Behavior    control.Behavior
	GPUs        []int
	Claimed     []string
	// LostDevices is set if it was to get CDI devices, and the runtime ignored them.
	LostDevices bool
	Env, Mounts map[string]string

	// Ends may lie in the future. It is zero while nothing will end the container.
	Created, Started, Ends time.Time
	ExitCode               int32
}

func (c *container) state() runtimeapi.ContainerState {
	switch {
	case !c.Ends.IsZero() && !c.Ends.After(time.Now()):
		return runtimeapi.ContainerState_CONTAINER_EXITED
	case c.Started.IsZero():
		return runtimeapi.ContainerState_CONTAINER_CREATED
	}
	return runtimeapi.ContainerState_CONTAINER_RUNNING
}

// endBy ends the container at the given time, unless it ends sooner anyway.
func (c *container) endBy(when time.Time, code int32) {
	if c.Ends.IsZero() || when.Before(c.Ends) {
		c.Ends, c.ExitCode = when, code
	}
}

// find needs r.mu held.
func (r *runtime) find(id string) (*podSandbox, *container) {
	for _, pod := range r.pods {
		if c := pod.Containers[id]; c != nil {
			return pod, c
		}
	}
	return nil, nil
}

func (r *runtime) describe(pod *podSandbox, c *container) control.Container {
	return control.Container{Namespace: pod.Metadata.Namespace, Pod: pod.Metadata.Name, Container: c.Metadata.Name, Node: r.node, GPUs: c.GPUs, Devices: c.Claimed}
}

func (r *runtime) CreateContainer(_ context.Context, podID string, config *runtimeapi.ContainerConfig, podConfig *runtimeapi.PodSandboxConfig) (string, error) {
	behavior, err := control.ReadBehavior(podConfig.Annotations)
	if err != nil {
		return "", err
	}
	switch config.Annotations[roleAnnotation] {
	case roleInit:
		behavior = control.Behavior{Exits: true}
	case roleSidecar:
		behavior = control.Behavior{}
	}
	gpus, claimed, err := r.hardware.resolve(config)
	if err != nil {
		return "", err
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	pod := r.pods[podID]
	if pod == nil {
		return "", notFound(podID)
	}
	id, c := newID(), &container{
		Metadata: config.Metadata, Image: config.Image, Labels: config.Labels, Annotations: config.Annotations,
		Behavior: behavior, GPUs: gpus, Claimed: claimed, Created: time.Now(),
		LostDevices: r.hardware.ignoresCDI && len(config.CDIDevices) > 0,
	}
	if len(gpus) > 0 {
		c.Env, c.Mounts = surroundings(config)
	}
	if err := r.record(control.ContainersFile, r.describe(pod, c)); err != nil {
		return "", err
	}
	pod.Containers[id] = c
	return id, r.save(pod)
}

func (r *runtime) StartContainer(_ context.Context, id string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	pod, c := r.find(id)
	if c == nil {
		return notFound(id)
	}
	line := control.Started{Container: r.describe(pod, c), PodUID: pod.Metadata.Uid, UUIDs: []string{}, SharedWith: r.runningBeside(c)}
	line.Env, line.Mounts = c.Env, c.Mounts
	for _, i := range c.GPUs {
		line.UUIDs = append(line.UUIDs, r.hardware.uuids[i])
	}
	if err := r.record(control.StartsFile, line); err != nil {
		return err
	}
	c.Started = time.Now()
	if c.Behavior.Exits {
		c.endBy(c.Started.Add(c.Behavior.RunFor), c.Behavior.ExitCode)
	}
	return r.save(pod)
}

// runningBeside names the containers that run on any of a container's GPUs. It needs r.mu held.
func (r *runtime) runningBeside(other *container) []string {
	var names []string
	for _, pod := range r.pods {
		for _, c := range pod.Containers {
			if c.state() == runtimeapi.ContainerState_CONTAINER_RUNNING && (len(c.Claimed) == 0 || len(other.Claimed) == 0) &&
				slices.ContainsFunc(c.GPUs, func(i int) bool { return slices.Contains(other.GPUs, i) }) {
				names = append(names, path.Join(pod.Metadata.Namespace, pod.Metadata.Name, c.Metadata.Name))
			}
		}
	}
	return names
}

func (r *runtime) StopContainer(ctx context.Context, id string, graceSeconds int64) error {
	ends, err := r.terminate(id, time.Duration(graceSeconds)*time.Second)
	if err != nil {
		return err
	}
	for !simgpu.Killed(GPUsDir, id) {
		if !time.Now().Before(ends) {
			return nil
		}
		select {
		case <-time.After(min(time.Until(ends), 250*time.Millisecond)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	_, err = r.terminate(id, 0)
	return err
}

// terminate signals the container and returns when it will have ended.
func (r *runtime) terminate(id string, grace time.Duration) (time.Time, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	pod, c := r.find(id)
	if c == nil {
		return time.Time{}, nil
	}
	now := time.Now()
	c.endBy(now.Add(c.Behavior.TerminateFor), exitTerminated)
	c.endBy(now.Add(grace), exitKilled)
	return c.Ends, r.save(pod)
}

func (r *runtime) RemoveContainer(_ context.Context, id string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	pod, c := r.find(id)
	if c == nil {
		return nil
	}
	delete(pod.Containers, id)
	return r.save(pod)
}

func (r *runtime) ListContainers(_ context.Context, f *runtimeapi.ContainerFilter) ([]*runtimeapi.Container, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var list []*runtimeapi.Container
	for _, pod := range r.pods {
		if f.GetPodSandboxId() != "" && f.GetPodSandboxId() != pod.ID {
			continue
		}
		for id, c := range pod.Containers {
			state := c.state()
			if f.GetId() != "" && f.GetId() != id ||
				f.GetState() != nil && f.GetState().State != state ||
				!selects(f.GetLabelSelector(), c.Labels) {
				continue
			}
			list = append(list, &runtimeapi.Container{
				Id: id, PodSandboxId: pod.ID, Metadata: c.Metadata, Image: c.Image, ImageRef: c.Image.GetImage(),
				State: state, CreatedAt: c.Created.UnixNano(), Labels: c.Labels, Annotations: c.Annotations,
			})
		}
	}
	return list, nil
}

func (r *runtime) ContainerStatus(_ context.Context, id string, _ bool) (*runtimeapi.ContainerStatusResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, c := r.find(id)
	if c == nil {
		return nil, notFound(id)
	}
	s := &runtimeapi.ContainerStatus{
		Id: id, Metadata: c.Metadata, Image: c.Image, ImageRef: c.Image.GetImage(),
		State: c.state(), CreatedAt: c.Created.UnixNano(), Labels: c.Labels, Annotations: c.Annotations,
	}
	if !c.Started.IsZero() {
		s.StartedAt = c.Started.UnixNano()
	}
	if s.State == runtimeapi.ContainerState_CONTAINER_EXITED {
		s.FinishedAt, s.ExitCode, s.Reason = c.Ends.UnixNano(), c.ExitCode, "Error"
		if c.ExitCode == 0 {
			s.Reason = "Completed"
		}
	}
	return &runtimeapi.ContainerStatusResponse{Status: s}, nil
}
