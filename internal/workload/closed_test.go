package workload

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestANodeThatIsOutOfServiceIsToldFromOneThatIsRuledOut(t *testing.T) {
	for spec, want := range map[string]string{
		"{}": "0 ",
		"{unschedulable: true, taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]}": "110 cordoned",
		"{taints: [{key: node.kubernetes.io/not-ready, effect: NoExecute}]}":                           "110 not ready",
		"{taints: [{key: node.kubernetes.io/disk-pressure, effect: NoSchedule}]}":                      "110 disk pressure",
		"{unschedulable: true, taints: [{key: team, effect: NoSchedule}]}":                             "0 cordoned",
		"{taints: [{key: team, effect: NoSchedule}]}":                                                  "0 ",
	} {
		var node corev1.Node
		if err := yaml.UnmarshalStrict([]byte("{status: {allocatable: {pods: 110}}, spec: "+spec+"}"), &node); err != nil {
			t.Fatal(err)
		}
		members, closure := NewDemand(&corev1.Pod{}, nil).Reopened(&node)
		if got := fmt.Sprint(members, " ", closure); got != want {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
}
