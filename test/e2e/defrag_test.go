package e2e

import (
	"encoding/json"
	"testing"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func TestDefragShowsMovesAndMakesNone(t *testing.T) {
	c := newCluster(t)
	tune, embed := c.job("tune", 1, 2, movable()), c.job("embed", 1, 1)
	nodes := c.scatter("dgx1-v100", []client.Object{tune, embed}, []client.Object{c.pod("notebook", 1)})
	from, to := nodes[0], nodes[1]

	// Nothing would make the bare pod again, so moving it is no advice, though it is the smallest.
	c.pluginSays("defrag", "No gang waits", "2 moves would open the whole of "+from+", but not every job is movable", c.ns+"/embed")
	c.create(c.job("pretrain", 1, 8))
	c.pluginSays("defrag", c.ns+"/pretrain (1 pod, 8 GPUs): Free GPUs are scattered", "2 moves would start it on "+from, "1 pod, 1 GPU no "+from)

	// A user of another namespace gets the same answer without the names.
	other := c.in(c.newNamespace()).asLocalEditor("defrag-other")
	c.must(lacksNames(other.pluginSays("defrag", "2 moves would start it on "+from, view.Unnamed(embed.UID)), c.ns, "pretrain", "embed"))

	c.finish(v1.PodSucceeded, c.podsOf("embed")...)
	c.pluginSays("defrag", "Gangline makes 1 move at", "and it then starts on "+from+" (GPUs 0-7)")
	var listed v1alpha1.Defrag
	c.must(json.Unmarshal([]byte(c.pluginSays("defrag -o json", `"outcome": "Moves"`)), &listed))
	if moves := listed.Gangs[0].Moves; len(moves) != 1 || moves[0].Name != "tune" || moves[0].From[0].Node != from || moves[0].To[0].Node != to {
		t.Errorf("the moves are %+v, want tune from %s to %s", moves, from, to)
	}
	if pods := c.podsOf("tune"); len(pods) != 1 || pods[0].Spec.NodeName != from || isDisrupted(pods[0]) {
		t.Error("the job was moved before the gang had waited")
	}

	c.kubectl("create", "poddisruptionbudget", "tune", "--selector=batch.kubernetes.io/job-name=tune", "--min-available=1")
	c.pluginSays("defrag", "1 move would start it on "+from, "a PodDisruptionBudget forbids that")
}
