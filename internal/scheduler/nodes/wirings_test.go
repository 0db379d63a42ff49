package nodes

import (
	"fmt"
	"testing"

	"gangline.dev/gangline/internal/gputopology"
	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func TestOnlyMachinesThatAreWiredAlikeShareAReading(t *testing.T) {
	type spec = v1alpha1.GPUTopologySpec
	machine, _ := machines.BuiltIn("dgx1-v100")
	specOf := func(node string) *spec {
		s := gputopology.Spec(machine)
		for i := range s.GPUs {
			s.GPUs[i].UUID = fmt.Sprint(node, i)
		}
		return &s
	}
	for name, c := range map[string]struct {
		change       func(*spec)
		same, broken bool
	}{
		"other UUIDs":       {change: func(*spec) {}, same: true},
		"slower links":      {change: func(s *spec) { s.LinkGBps /= 2 }},
		"another NUMA node": {change: func(s *spec) { s.GPUs[7].NUMANode = nil }},
		"a damaged row":     {change: func(s *spec) { s.GPUs[3].Links = "X" }, broken: true},
		"a UUID twice":      {change: func(s *spec) { s.GPUs[5].UUID = s.GPUs[2].UUID }, broken: true},
	} {
		var all wirings
		first, err := all.of(specOf("a"))
		if err != nil {
			t.Fatal(err)
		}
		other := specOf("b")
		c.change(other)
		second, err := all.of(other)
		if (err != nil) != c.broken || c.same != (second == first) || c.same && len(all.recent) > 1 {
			t.Errorf("%s: the error is %v, the wiring is shared: %t, and %d specs were read", name, err, second == first, len(all.recent))
		}
	}
}
