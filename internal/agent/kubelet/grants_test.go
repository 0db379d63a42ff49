package kubelet

import (
	"encoding/base64"
	"fmt"
	"os"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

func TestOtherPluginsResourcesAreTakenForGPUsByAnySign(t *testing.T) {
	entry := func(resource, id, answer string) string {
		return fmt.Sprintf(`{"PodUID": "p", "ContainerName": "c", "ResourceName": %q, "DeviceIDs": {"0": [%q]}, "AllocResp": %q}`,
			resource, id, base64.StdEncoding.EncodeToString([]byte(answer)))
	}
	checkpoint := fmt.Sprintf(`{"Data": {"PodDeviceEntries": [%s, %s, %s, %s], "RegisteredDevices": {
		"nvidia.com/gpu": ["GPU-1"], "nvidia.com/gpu.shared": [], "nvidia.com/mig-1g.5gb": [], "nvidia.com/a100": ["GPU-2"], "rdma/hca": ["0"]}}}`,
		entry("nvidia.com/gpu", "GPU-1", ""), entry("example.com/card", "0", "\n\x0c/dev/nvidia3"),
		entry("example.com/slice", "0", "NVIDIA_VISIBLE_DEVICES"), entry("nvidia.com/hostdev", "0000:3b:00.1", "PCIDEVICE_NVIDIA_COM_HOSTDEV"))
	dir := Dir(t.TempDir())
	if err := os.Mkdir(dir.PluginDir(), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(dir.PluginPath("kubelet_internal_checkpoint"), []byte(checkpoint), 0o600); err != nil {
		t.Fatal(err)
	}
	grants, err := dir.Grants()
	want := []corev1.ResourceName{"example.com/card", "example.com/slice", "nvidia.com/a100", "nvidia.com/gpu.shared", "nvidia.com/mig-1g.5gb"}
	if got := sets.List(grants.OtherGPUs); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
	if got := grants.Held["p"].All(); !slices.Equal(got, []string{"GPU-1"}) {
		t.Errorf("the pod holds %v", got)
	}
}
