package e2e

import (
	"errors"
	"testing"

	v1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func TestEachWaitHasItsOwnReason(t *testing.T) {
	c := newCluster(t)
	nodes := c.addBareNodes(2, "hgx-h100", nodeLabel("pool", "open"))
	c.addBareNode("hgx-h100", nodeLabel("pool", "closed"), editingNode(func(n *v1.Node) {
		n.Spec.Taints = []v1.Taint{{Key: "team", Value: "vision", Effect: v1.TaintEffectNoSchedule}}
	}))
	c.occupy("a", nodes[0], []int{0, 1, 2, 3, 4}, requesting("cpu", "100"))
	c.occupy("b", nodes[1], []int{0, 1, 2, 3, 4}, requesting("cpu", "100"))
	claim := func(p *v1.Pod) {
		p.Spec.Volumes = []v1.Volume{{Name: "data", VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: "imagenet"}}}}
	}
	cases := []struct {
		name       string
		pods, gpus int
		options    []podOption
		want       []string
	}{
		{"few", 2, 4, nil, []string{"Waiting for GPUs", "2 pods x 4 GPUs", "6 of those 8 are free", "At least 2 more must come free", "untolerated taint team=vision:NoSchedule (1 node)"}},
		{"fragmented", 1, 4, nil, []string{"6 GPUs are free, but fragmented", "the most on one node is 3"}},
		{"selector", 1, 1, []podOption{selecting("pool", "none")}, []string{"No eligible node", "node selector pool=none (3 nodes)"}},
		{"taint", 1, 1, []podOption{selecting("pool", "closed")}, []string{"No eligible node", "untolerated taint team=vision:NoSchedule (1 node)"}},
		{"too-wide", 1, 16, nil, []string{"Does not fit the present nodes", "the largest eligible node has 8"}},
		{"too-many", 3, 8, nil, []string{"Does not fit the present nodes", "hold 2 of 3 even when empty"}},
		{"cpu-now", 2, 1, []podOption{requesting("cpu", "64")}, []string{"0 of 2 fit", "Insufficient cpu (2 nodes)"}},
		{"cpu-ever", 1, 1, []podOption{requesting("cpu", "500")}, []string{"No eligible node", "less than the 500 cpu"}},
		{"claim", 1, 1, []podOption{claim}, []string{`persistentvolumeclaim "imagenet" not found`}},
		{"level", 1, 1, []podOption{annotated(v1alpha1.AnnotationWithin, "row")}, []string{`gangline.dev/within is "row"`, "rack"}},
	}
	for _, tc := range cases {
		c.create(c.job(tc.name, tc.pods, tc.gpus, tc.options...))
	}
	for _, tc := range cases {
		t.Run(tc.name, func(t *testing.T) {
			c := c.with(t)
			reason := c.waitReason(tc.name, tc.want...)
			t.Log(reason)
			c.eventually("the pod's and the Job's events have the reason", func() error {
				return errors.Join(hasParts(c.eventsOf(c.podsOf(tc.name)[0].Name), reason), hasParts(c.eventsOf(tc.name), reason))
			})
		})
	}
}

func TestAGangStartsWhenItDoesAsItsReasonSays(t *testing.T) {
	c := newCluster(t)
	nodes := c.addBareNodes(3, "hgx-h100")
	c.occupy("a", nodes[0], []int{0, 1, 2})
	c.occupy("b", nodes[1], []int{0, 1, 2, 3, 4, 5})
	c.occupy("c", nodes[2], []int{0, 1, 2, 3, 4, 5})
	c.create(c.job("train", 3, 4))
	c.waitReason("train", "9 of those 12 are free", "At least 4 more must come free", "With 1 pod it would start now")

	c.create(c.job("smaller", 1, 4))
	c.waitBound("smaller", 1)
}

func TestWrongAnnotationIsNamedAndCanBeMended(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	// Only the scheduler knows the levels, so this passes the webhook.
	c.create(c.pod("level", 1, annotated(v1alpha1.AnnotationWithin, "100%d")))

	c.waitReason("level", `gangline.dev/within is "100%d"`, "use one of nvlink, node, rack")
	c.eventually("the event keeps the user's text", func() error { return hasParts(c.eventsOf("level"), `"100%d"`) })

	c.kubectl("annotate", "pod", "level", "--overwrite", "gangline.dev/within=node")
	c.waitBound("level", 1)
}

func TestClusterWithoutNodesSaysSo(t *testing.T) {
	c := newCluster(t)

	c.create(c.pod("early", 1))

	c.waitReason("early", "no node offers nvidia.com/gpu")
	c.addBareNode("pcie")
	c.waitBound("early", 1)
}
