package kubelet

import (
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// gpuSign matches what a device plugin that hands out GPUs, or parts of them, has in its resource's
// name, in its devices' IDs or in its answer to the kubelet. NVIDIA's name alone is no sign, since its
// network cards have that too.
var gpuSign = regexp.MustCompile(`(?i)gpu|cuda|\bmig-|NVIDIA_VISIBLE_DEVICES|/dev/nvidia`)

// Grants is what the kubelet has handed out.
type Grants struct {
	// Held has each pod's devices of the two resources that Gangline knows.
	Held map[types.UID]Held
	// OtherGPUs has the other resources of this node's device plugins that may stand for GPUs.
	OtherGPUs sets.Set[corev1.ResourceName]
}

// Grants reads the same file as Checkpoint.
func (d Dir) Grants() (Grants, error) {
	file, err := d.readCheckpoint()
	if err != nil {
		return Grants{}, err
	}
	g := Grants{Held: file.held(), OtherGPUs: sets.New[corev1.ResourceName]()}
	note := func(resource string, texts ...string) {
		if !isOurs(resource) && gpuSign.MatchString(resource+" "+strings.Join(texts, " ")) {
			g.OtherGPUs.Insert(corev1.ResourceName(resource))
		}
	}
	for resource, ids := range file.RegisteredDevices {
		note(resource, string(ids))
	}
	for _, e := range file.PodDeviceEntries {
		note(e.ResourceName, append(Held(e.DeviceIDs).All(), string(e.AllocResp))...)
	}
	return g, nil
}
