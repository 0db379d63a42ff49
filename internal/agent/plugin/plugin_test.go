package plugin

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"gangline.dev/gangline/internal/agent/inventory"
	"gangline.dev/gangline/internal/agent/limit"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

func TestOnlyTheNamedGPUsOfThePoolAreOffered(t *testing.T) {
	s := &inventory.Snapshot{Machine: &topology.Machine{GPUs: []topology.GPU{
		{UUID: "sound", MemoryMiB: 3000}, {UUID: "faulted", MemoryMiB: 1024}, {UUID: "mig", MemoryMiB: 1024}, {},
	}}}
	s.Withhold(1, v1alpha1.ReasonXID, "")
	s.Withhold(2, v1alpha1.ReasonMIG, "")
	s.Withhold(3, v1alpha1.ReasonLost, "")
	for plugin, want := range map[*Plugin]map[string]string{
		{}:                          {"sound": api.Healthy, "faulted": api.Unhealthy},
		{Limiter: &limit.Limiter{}}: {"sound::0": api.Healthy, "sound::1": api.Healthy, "faulted::0": api.Unhealthy},
	} {
		if diff := cmp.Diff(want, plugin.offer(s)); diff != "" {
			t.Errorf("devices (-want +got):\n%s", diff)
		}
	}
}
