package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func termFor(app, topologyKey string) []v1.PodAffinityTerm {
	return []v1.PodAffinityTerm{{LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}, TopologyKey: topologyKey}}
}

func awayFrom(app, topologyKey string) podOption {
	return func(p *v1.Pod) {
		p.Spec.Affinity = &v1.Affinity{PodAntiAffinity: &v1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: termFor(app, topologyKey)}}
	}
}

func nextTo(app, topologyKey string) podOption {
	return func(p *v1.Pod) {
		p.Spec.Affinity = &v1.Affinity{PodAffinity: &v1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: termFor(app, topologyKey)}}
	}
}

func spreadOver(app, topologyKey string) podOption {
	return func(p *v1.Pod) {
		p.Spec.TopologySpreadConstraints = append(p.Spec.TopologySpreadConstraints, v1.TopologySpreadConstraint{
			MaxSkew: 1, TopologyKey: topologyKey, WhenUnsatisfiable: v1.DoNotSchedule, LabelSelector: termFor(app, "")[0].LabelSelector,
		})
	}
}

func TestPlansHonourKubernetesFilters(t *testing.T) {
	c := newCluster(t)
	nodes := slices.Concat(c.addBareNodes(1, "hgx-h100", nodeLabel("row", "a")), c.addBareNodes(2, "hgx-h100", nodeLabel("row", "b")))
	c.passNodes(nodes...)
	app := labelled("app", "x")
	hostPort := func(p *v1.Pod) { p.Spec.Containers[0].Ports = []v1.ContainerPort{{ContainerPort: 80, HostPort: 8080}} }
	prefer := func(p *v1.Pod) {
		p.Spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []v1.PreferredSchedulingTerm{{
			Weight: 1, Preference: v1.NodeSelectorTerm{MatchExpressions: []v1.NodeSelectorRequirement{{Key: v1.LabelHostname, Operator: v1.NodeSelectorOpIn, Values: nodes[2:]}}},
		}}}}
	}
	for _, tc := range []struct {
		name       string
		pods, gpus int
		options    []podOption
		want       []string
	}{
		{"cpu", 4, 1, []podOption{requesting("cpu", "60")}, nodes[:2]},
		{"host-port", 3, 1, []podOption{hostPort}, nodes},
		{"selector", 2, 8, []podOption{selecting("row", "b")}, nodes[1:]},
		{"anti-affinity", 3, 1, []podOption{app, awayFrom("x", v1.LabelHostname)}, nodes},
		{"anti-affinity-by-row", 2, 1, []podOption{app, awayFrom("x", "row")}, nodes[:2]},
		{"affinity-by-row", 2, 8, []podOption{app, nextTo("x", "row")}, nodes[1:]},
		{"spread", 6, 1, []podOption{app, spreadOver("x", v1.LabelHostname)}, nodes},
		{"preferred-node", 2, 2, []podOption{prefer}, nodes[2:]},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := c.with(t)
			c.create(c.gang(tc.name, tc.pods, tc.gpus, tc.options...)...)
			pods := c.waitBound(tc.name, tc.pods)
			if got := nodesUsed(pods); !slices.Equal(got, tc.want) {
				t.Errorf("the gang is on %v, want %v", got, tc.want)
			}
			c.finish(v1.PodSucceeded, pods...)
			c.passScheduler()
		})
	}

	t.Run("a sibling's anti-affinity binds a pod without terms", func(t *testing.T) {
		c := c.with(t)
		c.create(c.podGroup("apart", 2), c.pod("picky", 2, inPodGroup("apart"), awayFrom("x", "row")), c.pod("plain", 1, inPodGroup("apart"), app))
		if got := nodesUsed(c.waitBound("apart", 2)); !slices.Contains(got, nodes[0]) || len(got) != 2 {
			t.Errorf("the gang is on %v, want one pod in each row", got)
		}
	})
	t.Run("workers follow a launcher", func(t *testing.T) {
		c := c.with(t)
		c.create(c.podGroup("follow", 2), c.pod("worker", 1, inPodGroup("follow"), nextTo("y", "row")),
			c.pod("zz-launcher", 0, inPodGroup("follow"), labelled("app", "y"), selecting("row", "b")))
		if got := nodesUsed(c.waitBound("follow", 2)); slices.Contains(got, nodes[0]) {
			t.Errorf("the gang is on %v, want row b alone", got)
		}
	})
	t.Run("an impossible rule binds nothing", func(t *testing.T) {
		c := c.with(t)
		c.create(c.gang("crowd", 3, 1, labelled("app", "z"), awayFrom("z", "row"))...)
		t.Log(c.waitReason("crowd", "anti-affinity"))
	})
}

func TestAGangThatMustKeepApartIsToldWhetherItEverCan(t *testing.T) {
	c := newCluster(t)
	var nodes []string
	for _, row := range []string{"a", "a", "b", "b"} {
		nodes = append(nodes, c.addBareNode("hgx-h100", nodeLabel("row", row), nodeLabel("pool", "ours")))
	}
	spare := c.addBareNode("hgx-h100", nodeLabel("row", "c"))
	c.passNodes(append(nodes, spare)...)
	c.create(c.pod("busy", 8, selecting("row", "c")))
	busy := c.waitBound("busy", 1)

	c.create(c.gang("wide", 3, 1, labelled("app", "x"), awayFrom("x", "row"), selecting("pool", "ours"))...)
	c.waitReason("wide", "Does not fit the present nodes", "another value of the node label row", "2 of 3 even when empty")
	c.updateNode(spare, func(n *v1.Node) { n.Labels["pool"] = "ours" })
	c.waitReason("wide", "Waiting for nodes apart", "2 of 3 fit now")
	c.finish(v1.PodSucceeded, busy...)
	if got := nodesUsed(c.waitBound("wide", 3)); len(got) != 3 || !slices.Contains(got, spare) {
		t.Errorf("the gang is on %v, want one node of each row", got)
	}
}

// Kubernetes' spread filter remembers only the two emptiest domains, so this takes more than two.
func TestSpreadOverManyDomainsIsPlannedRightAtOnce(t *testing.T) {
	c := newCluster(t)
	var nodes []string
	for _, row := range []string{"a", "b", "c", "d"} {
		nodes = append(nodes, c.addBareNodes(2, "hgx-h100", nodeLabel("row", row))...)
	}
	c.passNodes(nodes...)
	c.create(c.gang("even", 3*len(nodes), 1, labelled("app", "x"), spreadOver("x", v1.LabelHostname), spreadOver("x", "row"))...)

	perNode := map[string]int{}
	for _, pod := range c.waitBound("even", 3*len(nodes)) {
		perNode[pod.Spec.NodeName]++
	}
	for _, node := range nodes {
		if perNode[node] != 3 {
			t.Errorf("%s has %d of the gang's pods, want 3", node, perNode[node])
		}
	}
	if log := c.logOf("scheduler"); strings.Contains(log, "A plan was dropped") {
		t.Errorf("Kubernetes' filters refused a plan:\n%s", log)
	}
}

func TestMembersThatDifferOnlyInLabelsAreFilteredApart(t *testing.T) {
	c := newCluster(t)
	nodes := c.addBareNodes(2, "hgx-h100")
	c.passNodes(nodes...)
	c.create(c.pod("shy", 1, selecting(v1.LabelHostname, nodes[0]), awayFrom("worker", v1.LabelHostname)))
	c.waitBound("shy", 1)

	c.create(c.podGroup("mixed", 2), c.pod("chief", 1, inPodGroup("mixed")), c.pod("worker", 1, inPodGroup("mixed"), labelled("app", "worker")))

	if got := c.waitBound("worker", 1)[0].Spec.NodeName; got != nodes[1] {
		t.Errorf("the worker is on %s, beside the pod that shuns it", got)
	}
}

func TestAntiAffinityByHostnameHoldsAcrossNodesThatShareOne(t *testing.T) {
	c := newCluster(t)
	twins := c.addBareNodes(2, "hgx-h100", nodeLabel(v1.LabelHostname, "twin"))
	c.create(c.gang("apart", 2, 1, labelled("app", "x"), awayFrom("x", v1.LabelHostname))...)
	c.waitReason("apart", "anti-affinity")

	other := c.addBareNodes(1, "hgx-h100")
	if got := nodesUsed(c.waitBound("apart", 2)); len(got) != 2 || !slices.Contains(got, other[0]) {
		t.Errorf("the gang is on %v, want one of %v and %s", got, twins, other[0])
	}
}

func TestPreferencesBetweenMembersCount(t *testing.T) {
	c := newCluster(t)
	nodes := slices.Concat(c.addBareNodes(1, "hgx-h100", nodeLabel("gangline.dev/rack", "a")), c.addBareNodes(2, "hgx-h100", nodeLabel("gangline.dev/rack", "b")))
	c.passNodes(nodes...)
	app := labelled("app", "x")
	weighted := func(topologyKey string) []v1.WeightedPodAffinityTerm {
		return []v1.WeightedPodAffinityTerm{{Weight: 1, PodAffinityTerm: termFor("x", topologyKey)[0]}}
	}
	apart := func(p *v1.Pod) {
		p.Spec.Affinity = &v1.Affinity{PodAntiAffinity: &v1.PodAntiAffinity{PreferredDuringSchedulingIgnoredDuringExecution: weighted(v1.LabelHostname)}}
	}
	together := func(p *v1.Pod) {
		p.Spec.Affinity = &v1.Affinity{PodAffinity: &v1.PodAffinity{PreferredDuringSchedulingIgnoredDuringExecution: weighted(v1.LabelHostname)}}
	}
	spread := func(p *v1.Pod) {
		spreadOver("x", "gangline.dev/rack")(p)
		p.Spec.TopologySpreadConstraints[0].WhenUnsatisfiable = v1.ScheduleAnyway
	}
	within := func(scope string) podOption { return annotated(v1alpha1.AnnotationWithin, scope) }
	for _, tc := range []struct {
		name    string
		pods    int
		options []podOption
		// want counts the pods on each node that has any, the fewest first.
		want []int
	}{
		{"apart", 2, []podOption{app, apart}, []int{1, 1}},
		{"more-pods-than-hosts", 6, []podOption{app, apart}, []int{2, 2, 2}},
		{"apart-from-strangers", 2, []podOption{apart}, []int{2}},
		{"apart-within-a-rack", 4, []podOption{app, apart, within("rack")}, []int{2, 2}},
		{"apart-within-a-node", 2, []podOption{app, apart, within("node")}, []int{2}},
		{"together", 4, []podOption{app, together}, []int{4}},
		{"spread", 4, []podOption{app, spread}, []int{2, 2}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := c.with(t)
			c.create(c.gang(tc.name, tc.pods, 1, tc.options...)...)
			pods := c.waitBound(tc.name, tc.pods)
			if got := podsPerNode(pods); !slices.Equal(got, tc.want) {
				t.Errorf("the nodes %v have %v of the gang's pods, want %v", nodesUsed(pods), got, tc.want)
			}
			c.finish(v1.PodSucceeded, pods...)
			c.passScheduler()
		})
	}
}

// podsPerNode counts the pods on each node that has any, the fewest first.
func podsPerNode(pods []*v1.Pod) []int {
	counts := map[string]int{}
	for _, pod := range pods {
		counts[pod.Spec.NodeName]++
	}
	return slices.Sorted(maps.Values(counts))
}
