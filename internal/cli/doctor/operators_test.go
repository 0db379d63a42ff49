package doctor

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func TestEveryOperatorsKindHasATrial(t *testing.T) {
	var stamped []trial
	text, err := os.ReadFile("../../../manifests/chart/workloads.yaml")
	trials, trialsErr := trialsFor(v1alpha1.SchedulerName)
	if err := errors.Join(err, trialsErr, yaml.Unmarshal(text, &stamped)); err != nil {
		t.Fatal(err)
	}
	for _, kind := range stamped {
		isOperators := strings.Contains(kind.Group, ".") && kind.Group != v1alpha1.GroupVersion.Group
		if hasTrial := slices.ContainsFunc(trials, func(t trial) bool { return t.Group == kind.Group && t.Kind == kind.Kind }); hasTrial != isOperators {
			t.Errorf("trials.yaml has %s: %v, want %v", kind.Kind, hasTrial, isOperators)
		}
	}
}
