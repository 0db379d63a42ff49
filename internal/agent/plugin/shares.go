package plugin

import (
	"context"

	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

func (s *service) allocateShare(parts []string) (*api.ContainerAllocateResponse, error) {
	share, err := s.Deliverer.ConfirmShare(parts)
	if err != nil {
		return nil, err
	}
	answer := s.handOver([]string{share.UUID})
	return answer, s.Limiter.Preload(answer, share.Pod, share.Container, share.GiB)
}

// PreStartContainer comes after the kubelet has made the pod's cgroup, and before each start of a
// container. After an error the kubelet tries again, so a share never runs without its limit.
func (s *service) PreStartContainer(ctx context.Context, r *api.PreStartContainerRequest) (*api.PreStartContainerResponse, error) {
	pod, uuid, gib, err := s.Deliverer.ShareOf(r.DevicesIds)
	if err == nil {
		err = s.Limiter.SetDriverLimit(ctx, pod, uuid, gib)
	}
	if err != nil {
		return nil, s.refuse(err)
	}
	return &api.PreStartContainerResponse{}, nil
}
