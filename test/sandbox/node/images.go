package node

import (
	"context"
	"path"
	"strings"

	cri "k8s.io/cri-api/pkg/apis"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// ganglineUser is the USER of the Dockerfile. The chart's pods name none, and may not run as root.
const ganglineUser = 65532

// images pulls any image at once. All but Gangline's run as root.
type images struct{ cri.ImageManagerService }

func (i images) ImageStatus(ctx context.Context, spec *runtimeapi.ImageSpec, verbose bool) (*runtimeapi.ImageStatusResponse, error) {
	status, err := i.ImageManagerService.ImageStatus(ctx, spec, verbose)
	if image := status.GetImage(); image != nil && strings.HasPrefix(path.Base(spec.Image), "gangline:") {
		status.Image = &runtimeapi.Image{Id: image.Id, Size: image.Size, RepoTags: image.RepoTags, Spec: image.Spec, Uid: &runtimeapi.Int64Value{Value: ganglineUser}}
	}
	return status, err
}
