package request

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestGPUsUnderOtherNames(t *testing.T) {
	for limits, want := range map[string][2]int64{
		"nvidia.com/mig-1g.10gb: 2":                            {0, 284},
		"nvidia.com/mig-3g.40gb: 1, nvidia.com/mig-2g.20gb: 1": {0, 713},
		"nvidia.com/mig-1g.6gb: 1":                             {0, 250},
		"nvidia.com/mig-1g.10gb.me: 1":                         {0, 142},
		"deviceclass.resource.kubernetes.io/gpu.nvidia.com: 8": {8, 0},
		"deviceclass.resource.kubernetes.io/mig.nvidia.com: 1": {0, 1000},
		"nvidia.com/mig-1g.10gb: 0, example.com/1g.10gb: 1":    {0, 0},
	} {
		var spec corev1.PodSpec
		// The init container has ended before the other starts.
		container := "[{resources: {limits: {" + limits + "}}}]"
		if err := yaml.Unmarshal([]byte("{initContainers: "+container+", containers: "+container+"}"), &spec); err != nil {
			t.Fatal(err)
		}
		if got := [2]int64{int64(GPUs(&spec)), Instances(&spec)}; got != want || UsesGPUs(&spec) != (want != [2]int64{}) {
			t.Errorf("%s: got %v, want %v", limits, got, want)
		}
	}
}
