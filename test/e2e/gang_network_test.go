package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

const rackLabel = "gangline.dev/rack"

func keptWithin(scope string) podOption { return annotated(v1alpha1.AnnotationWithin, scope) }

// runRanked runs an Indexed Job, and returns its pods and the domain of each rank.
func (c *cluster) runRanked(name string, size, gpus int, domainOf map[string]string, options ...podOption) (pods []*v1.Pod, domains []string) {
	c.t.Helper()
	job := c.job(name, size, gpus, options...)
	job.Spec.CompletionMode = new(batchv1.IndexedCompletion)
	c.create(job)
	pods, domains = c.waitBound(name, size), make([]string, size)
	for _, pod := range pods {
		var rank int
		_, err := fmt.Sscan(pod.Annotations[batchv1.JobCompletionIndexAnnotation], &rank)
		c.must(err)
		domains[rank] = domainOf[pod.Spec.NodeName]
	}
	return pods, domains
}

// addBusyCliques adds four GB200 cliques of 18 nodes, and returns the clique of each node.
func (c *cluster) addBusyCliques() (cliqueOf map[string]string) {
	c.t.Helper()
	cliqueOf = map[string]string{}
	for clique, free := range map[string]int{"a": 17, "b": 14, "c": 12, "d": 9} {
		for i, node := range c.addBareNodes(18, "gb200", inClique(clique)) {
			cliqueOf[node] = clique
			if i >= free {
				c.create(c.pod("busy-"+node, 4, boundTo(node)))
			}
		}
	}
	c.passScheduler()
	return cliqueOf
}

func TestSegmentsStayInTheirCliques(t *testing.T) {
	c := newCluster(t)
	cliqueOf, ofEight := c.addBusyCliques(), annotated(v1alpha1.AnnotationSegmentSize, "8")

	c.pluginSays("fit -f "+c.jobFile("forty", 40, 4, ofEight), "would start now", "SEGMENT", "1 in NVLink clique a")
	pods, cliques := c.runRanked("forty", 40, 4, cliqueOf, ofEight)
	if got := slices.Compact(slices.Clone(cliques)); len(got) != 4 {
		t.Errorf("the ranks run through the cliques %v, want each once", got)
	}
	for _, pod := range pods {
		rank, err := strconv.Atoi(pod.Annotations[batchv1.JobCompletionIndexAnnotation])
		c.must(err)
		if first := cliques[rank/8*8]; cliques[rank] != first {
			t.Errorf("rank %d is in clique %s, and the first of its segment in %s", rank, cliques[rank], first)
		}
		c.must(hasParts(placementOf(pod), fmt.Sprintf("segment %d in NVLink clique %s", rank/8, cliques[rank])))
	}
	c.finish(v1.PodSucceeded, pods...)

	c.create(c.job("forty-eight", 48, 4, ofEight))
	c.waitReason("forty-eight", "Waiting for whole segments", "5 of its 6 segments fit")
	c.pluginSays("why forty-eight", "5 of its 6 segments fit", "the same without segments", "46 pods x 4 GPUs")
}

func TestGangsUseTheFewestCliques(t *testing.T) {
	c := newCluster(t)
	cliqueOf := c.addBusyCliques()

	pods, cliques := c.runRanked("sixteen", 16, 4, cliqueOf)
	if got := slices.Compact(cliques); !slices.Equal(got, []string{"a"}) {
		t.Errorf("16x4 is in the cliques %v, want a", got)
	}
	c.must(hasParts(placementOf(pods[0]), "inside NVLink clique a", "ComputeDomain"))
	c.finish(v1.PodSucceeded, pods...)
	c.passScheduler()

	pods, cliques = c.runRanked("twenty-four", 24, 4, cliqueOf)
	if got := slices.Compact(cliques); len(got) != 2 {
		t.Errorf("the ranks of 24x4 run through the cliques %v, want two runs", got)
	}
	c.must(hasParts(placementOf(pods[0]), "in 2 NVLink cliques"))
	c.finish(v1.PodSucceeded, pods...)

	c.create(c.job("never", 24, 4, keptWithin("nvlink")), c.job("later", 18, 4, keptWithin("NVLink")))
	c.waitReason("never", "Does not fit the present nodes", "within one NVLink domain", "holds 18 of 24")
	c.waitReason("later", "Waiting for one NVLink domain", "the best (a) could hold 17 of 18")
}

func TestOneGPUPodsWithinNVLinkGetOneConnectedSet(t *testing.T) {
	c := newCluster(t)
	node := c.addBareNode("dgx1-v100")
	c.occupy("stays", node, []int{2, 3, 4})
	goes := c.occupy("goes", node, []int{5})

	c.create(c.job("four", 4, 1, keptWithin("nvlink")))

	// 0-1 and 6-7 are free, and only 5 joins them.
	c.waitReason("four", "Waiting for one NVLink domain", "could hold 2 of 4")
	c.delete(goes)
	var gpus []int
	for _, pod := range c.waitBound("four", 4) {
		gpus = append(gpus, c.assignedGPUs(pod)...)
		if text := placementOf(pod); strings.Contains(text, "GB/s") || !strings.Contains(text, "one NVLink island") {
			t.Errorf("the placement is %q, want the island and no bandwidth", text)
		}
	}
	if !slices.Contains(gpus, 5) || !slices.Contains(gpus, 1) {
		t.Errorf("the gang has the GPUs %v, which are not connected", gpus)
	}
}

func TestGangTakesTheSmallestRackThatHoldsItAndReplacementsReturn(t *testing.T) {
	c := newCluster(t)
	rackOf := map[string]string{}
	for rack, size := range map[string]int{"large": 5, "medium": 4, "small": 1} {
		for _, node := range c.addBareNodes(size, "hgx-h100", nodeLabel(rackLabel, rack), nodeLabel(v1.LabelTopologyZone, "z")) {
			rackOf[node] = rack
		}
	}
	c.passScheduler()

	pods, racks := c.runRanked("train", 3, 8, rackOf)
	if got := slices.Compact(racks); !slices.Equal(got, []string{"medium"}) {
		t.Fatalf("the gang is in the racks %v, want medium", got)
	}
	c.must(hasParts(placementOf(pods[0]), "on 3 nodes inside rack medium"))

	// By itself, the replacement would fit the small rack best.
	c.kubectl("cordon", pods[0].Spec.NodeName)
	c.delete(pods[0])
	c.waitGone(pods[0].Name)
	for _, pod := range c.waitBound("train", 3) {
		if rackOf[pod.Spec.NodeName] != "medium" {
			t.Errorf("%s is in the rack %s, want medium", pod.Name, rackOf[pod.Spec.NodeName])
		}
	}

	c.create(c.job("one-rack", 6, 8, keptWithin("rack")))
	c.waitReason("one-rack", "Does not fit the present nodes", "within one rack", "the largest (large) holds 5 of 6")
}

func TestLevelsAreASetting(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "nvlinkWait: 10m", "nvlinkWait: 10m\n          levels: [{name: row, labels: [example.com/row]}]")
	c.addBareNode("hgx-h100", nodeLabel("example.com/row", "1"))
	want := c.addBareNodes(2, "hgx-h100", nodeLabel("example.com/row", "2"))

	c.create(c.job("train", 2, 8, keptWithin("row")))

	if got := nodesUsed(c.waitBound("train", 2)); !slices.Equal(got, want) {
		t.Errorf("the gang is on %v, want %v", got, want)
	}
}

func TestGangKeepsToOneGPUModel(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	want := c.addBareNodes(2, "dgx1-v100")
	c.passScheduler()

	c.create(c.job("train", 2, 8))

	if got := nodesUsed(c.waitBound("train", 2)); !slices.Equal(got, want) {
		t.Errorf("the gang is on %v, want %v", got, want)
	}
}
