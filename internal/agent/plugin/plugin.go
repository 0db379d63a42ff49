// Package plugin is the kubelet's device plugin for whole GPUs, and for shares: the gRPC service, and
// staying registered through the kubelet's restarts. It leaves the choice of GPUs to package deliver.
package plugin

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"gangline.dev/gangline/internal/agent/deliver"
	"gangline.dev/gangline/internal/agent/driver"
	"gangline.dev/gangline/internal/agent/inventory"
	"gangline.dev/gangline/internal/agent/kubelet"
	"gangline.dev/gangline/internal/agent/limit"
	"gangline.dev/gangline/internal/gputopology"
)

const visibleDevices = "NVIDIA_VISIBLE_DEVICES"

// Plugin offers a machine's GPUs to its kubelet.
type Plugin struct {
	Kubelet   kubelet.Dir
	Deliverer *deliver.Deliverer
	// Watch returns the machine as it is now, and a channel that is closed when it changes.
	Watch func() (*inventory.Snapshot, <-chan struct{})
	// Limiter makes this the plugin for shares. The one for whole GPUs has none.
	Limiter *limit.Limiter
	Log     *slog.Logger

	registered, again atomic.Bool
}

// RegisterAgain makes the plugin end its registration and make a new one.
func (p *Plugin) RegisterAgain() { p.again.Store(true) }

// Registered reports whether the kubelet is listening to the plugin.
func (p *Plugin) Registered() bool { return p.registered.Load() }

// service is the plugin for the length of one registration.
type service struct {
	api.UnimplementedDevicePluginServer
	*Plugin
	// hangUp ends the registration.
	hangUp func()
}

func (p *Plugin) shares() bool { return p.Limiter != nil }

func (p *Plugin) options() *api.DevicePluginOptions {
	return &api.DevicePluginOptions{GetPreferredAllocationAvailable: true, PreStartRequired: p.shares() && p.Limiter.ByDriver()}
}

func (s *service) GetDevicePluginOptions(context.Context, *api.Empty) (*api.DevicePluginOptions, error) {
	return s.options(), nil
}

// ListAndWatch gives no NUMA hints: with them the kubelet would overrule the scheduler's choice.
func (s *service) ListAndWatch(_ *api.Empty, stream grpc.ServerStreamingServer[api.ListAndWatchResponse]) error {
	defer s.hangUp()
	var sent map[string]string
	for {
		snapshot, changed := s.Watch()
		if health := s.offer(snapshot); sent == nil || !maps.Equal(health, sent) {
			list := &api.ListAndWatchResponse{}
			for _, uuid := range slices.Sorted(maps.Keys(health)) {
				list.Devices = append(list.Devices, &api.Device{ID: uuid, Health: health[uuid]})
			}
			if err := stream.Send(list); err != nil {
				return err
			}
			sent = health
		}
		select {
		case <-changed:
		case <-stream.Context().Done():
			return nil
		}
	}
}

// offer returns the health of each device: each GPU of the pool or, for shares, each GiB of one. A GPU
// that is held whole is offered for shares all the same, as a shared one is among the whole: a node's
// allocatable follows its devices only seconds later, and the scheduler must be able to plan what an
// eviction would free.
func (p *Plugin) offer(s *inventory.Snapshot) map[string]string {
	health := map[string]string{}
	for i := range s.Pool().All() {
		g, state := &s.Machine.GPUs[i], api.Unhealthy
		if s.Usable().Has(i) {
			state = api.Healthy
		}
		switch {
		case g.UUID == "": // It has never answered.
		case p.shares():
			for gib := range gputopology.WholeGiB(g.MemoryMiB) {
				health[deliver.PartID(g.UUID, gib)] = state
			}
		default:
			health[g.UUID] = state
		}
	}
	return health
}

var errOneContainer = errors.New("the kubelet must ask about one container at a time")

func (s *service) GetPreferredAllocation(ctx context.Context, r *api.PreferredAllocationRequest) (*api.PreferredAllocationResponse, error) {
	if len(r.ContainerRequests) != 1 {
		return nil, s.refuse(errOneContainer)
	}
	c := r.ContainerRequests[0]
	prefer := s.Deliverer.Prefer
	if s.shares() {
		prefer = s.Deliverer.PreferShare
	}
	uuids, err := prefer(ctx, c.AvailableDeviceIDs, c.MustIncludeDeviceIDs, int(c.AllocationSize))
	if err != nil {
		return nil, s.refuse(err)
	}
	return &api.PreferredAllocationResponse{ContainerResponses: []*api.ContainerPreferredAllocationResponse{{DeviceIDs: uuids}}}, nil
}

func (s *service) Allocate(_ context.Context, r *api.AllocateRequest) (*api.AllocateResponse, error) {
	if len(r.ContainerRequests) != 1 {
		return nil, s.refuse(errOneContainer)
	}
	allocate := s.allocateWhole
	if s.shares() {
		allocate = s.allocateShare
	}
	answer, err := allocate(r.ContainerRequests[0].DevicesIds)
	if err != nil {
		return nil, s.refuse(err)
	}
	return &api.AllocateResponse{ContainerResponses: []*api.ContainerAllocateResponse{answer}}, nil
}

func (s *service) allocateWhole(ids []string) (*api.ContainerAllocateResponse, error) {
	uuids, err := s.Deliverer.Confirm(ids)
	if err != nil {
		return nil, err
	}
	return s.handOver(uuids), nil
}

func (s *service) handOver(uuids []string) *api.ContainerAllocateResponse {
	snapshot, _ := s.Watch()
	if snapshot.Handover.CDI {
		// CUDA images set the variable to "all", which NVIDIA's runtime would obey.
		answer := &api.ContainerAllocateResponse{Envs: map[string]string{visibleDevices: "void"}}
		for _, uuid := range uuids {
			answer.CdiDevices = append(answer.CdiDevices, &api.CDIDevice{Name: driver.CDIName(uuid)})
		}
		return answer
	}
	answer := &api.ContainerAllocateResponse{Envs: map[string]string{visibleDevices: strings.Join(uuids, ",")}}
	for _, variable := range snapshot.Handover.Switches {
		answer.Envs[variable] = "enabled"
	}
	files := map[string]string{}
	for _, uuid := range uuids {
		maps.Copy(files, snapshot.Handover.Devices[uuid])
	}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		answer.Devices = append(answer.Devices, &api.DeviceSpec{ContainerPath: path, HostPath: files[path], Permissions: "rw"})
	}
	return answer
}

// refuse logs an error that the kubelet will put in the pod's status.
func (s *service) refuse(err error) error {
	s.Log.Warn("Refused a pod", "error", err)
	return errors.New("gangline-agent: " + err.Error())
}
