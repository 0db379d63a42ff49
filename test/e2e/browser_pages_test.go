package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/test/sandbox/control"
)

// The tests in this file are of what the pages show of a cluster that can be read.

func TestBrowserUserSeesTheirOwnUseAndCannotEdit(t *testing.T) {
	const marked = `<img src=x onerror="document.title='ran'"><b>user</b>`
	c := newBrowserCluster(t)
	rack := func(name string) nodeOption { return nodeLabel("gangline.dev/rack", name) }
	c.addBareNode("dgx1-v100", nodeNamed("dgx-1"), rack("a"), nodeLabel("pool", "dgx"), editingTopology(func(t *v1alpha1.GPUTopology) {
		t.Status.Unavailable = []v1alpha1.GPUFault{{Index: 7, Reason: "XID", Message: "XID 79: the GPU has fallen off the bus"}}
	}))
	c.addBareNode("hgx-h100", nodeNamed("hgx-1"), rack("a"), nodeLabel("pool", "hgx"))
	c.addBareNode("bridged-pairs", nodeNamed("pairs-1"), rack("a"), nodeLabel("pool", "pairs"))
	c.addBareNode("pcie", nodeNamed("pcie-1"), rack("a"))
	for i := range 4 {
		c.addBareNode("gb200", nodeNamed(fmt.Sprint("gb200-", i+1)), rack("b"), inClique("nvl-1"), nodeLabel("pool", "gb200"))
	}
	c.gangline("quota", "set", "research", "--gpus", "12", "--memory", "1Ti", "--gpu-hours", "500/month", "--total-gpus", "32", "--users", "user-a")
	c.gangline("quota", "add-user", "research", marked)
	mine, theirs := c.asEditor("user-a"), c.asEditor(marked)
	mine.create(c.job("bert", 1, 4, selecting("pool", "dgx")), c.job("llama", 1, 6, selecting("pool", "hgx"), requesting("cpu", "48"), requesting("memory", "384Gi")))
	c.asEditor("user-b").create(c.job("eval", 1, 2, selecting("pool", "dgx")))
	theirs.create(c.job("pretrain", 2, 4, selecting("pool", "gb200")), c.job("tune", 1, 2, selecting("pool", "pairs")))
	for name, pods := range map[string]int{"bert": 1, "llama": 1, "eval": 1, "pretrain": 2, "tune": 1} {
		c.waitRunning(name, pods)
	}
	mine.create(c.job("sweep", 2, 2))

	b := mine.openConsole()
	b.sees("main", "GPUs 10 of 12", "CPUs 48 No limit", "Memory 0.38Ti of 1Ti", "of 500", "20 of 32",
		"Over quota user-a holds 10 of 12 GPUs", c.ns+"/bert", "hgx-1 GPUs 0-5")
	b.screenshot("overview")
	if text := b.text("main"); strings.Contains(text, "pretrain") {
		t.Errorf("the overview has another user's job: %s", text)
	}

	b.click("Quotas")
	b.sees("main", "You can look, but not change quotas", marked)
	b.counts("main button, main img", 0)
	b.click("research")
	b.sees("main", "You can look, but not change quotas", marked+" Named 10 of 12")
	b.counts("main button, main img, #member", 0)
	refusal := b.eval(`import('./store.js').then(m => m.call('PATCH', 'quotas/research', {removeUsers: ['user-a']})).then(() => 'saved', e => e.message)`)
	c.must(hasParts(refusal, `User "user-a" cannot update resource "userquotas"`))

	b.click("Queue")
	b.sees("main", c.ns+"/pretrain "+marked)
	b.counts("main img", 0)
	b.screenshot("queue")
	b.click(c.ns + "/pretrain")
	b.sees("main", "owner "+marked, "18 NVLink rings through NVSwitch")
	b.counts("svg.drawing", 2)
	b.screenshot("gang")

	b.click("Cluster")
	b.sees("main", "rack a", "rack b", "NVLink clique nvl-1", "dgx-1 Fault")
	b.screenshot("cluster")
	b.press(kb.Tab + kb.Tab + kb.ArrowRight + kb.ArrowRight + kb.Enter)
	b.sees("h1", "pairs-1")
	b.screenshot("node-pairs")
	b.click("All nodes")
	b.sees("h1", "Cluster")
	b.press("/")
	b.counts("input:focus", 1)
	b.fill("input:focus", "fault")
	b.counts(".tile", 1)
	b.press(kb.Tab + kb.Enter)
	b.sees("main", "dgx-1", "the GPU has fallen off the bus", c.ns+"/eval")
	b.counts(".chip.fault", 1)
	// A DGX-1 has six links on each of its eight GPUs.
	b.counts(".wire line", 24)
	b.screenshot("node")

	c.delete(c.job("eval", 1, 2))
	b.counts(".chip.free", 3)
}

func TestBrowserFiguresAgreeWithTheCluster(t *testing.T) {
	c := newBrowserCluster(t)
	for _, name := range []string{"paired", "swept", "cordoned", "dead"} {
		c.addBareNode("hgx-h100", nodeNamed(name))
	}
	c.addBareNode("dgx1-v100", nodeNamed("offers-7"), editingNode(func(n *v1.Node) { n.Status.Allocatable[quota.GPU] = resource.MustParse("7") }))
	on := func(node string) podOption { return selecting(v1.LabelHostname, node) }
	user := c.asEditor("user-a")
	user.create(
		c.job("two-pods", 2, 2, on("paired"), requesting("memory", "8Gi"), annotated(v1alpha1.AnnotationMaxRuntime, "72h")),
		c.job("seven", 1, 7, on("offers-7"), requesting("memory", "500M")),
		c.job("stranded", 1, 4, on("dead")),
		c.job("sweep", 30, 1, on("swept"), annotated(v1alpha1.AnnotationGangSize, "1")),
	)
	for name, pods := range map[string]int{"two-pods": 2, "seven": 1, "stranded": 1, "sweep": 8} {
		c.waitRunning(name, pods)
	}
	c.gangline("quota", "set", "research", "--gpus", "1", "--memory", "500G", "--users", "user-a")
	c.kubectl("cordon", "cordoned")
	b := user.openConsole()
	b.sees("main", "GPUs 23 of 1 Over the limit", "Memory 17.68G of 500G")
	b.screenshot("over-the-limit")
	b.goTo("quota/research")
	b.sees("main", "23 of 1 Over the limit", "Memory: 17.68G of 500G")
	b.screenshot("quota-over-the-limit")

	b.goTo("gang/" + c.ns + "/two-pods")
	b.sees("main", "paired GPUs 0-3", "The pod on GPUs 0,1: 18 NVLink rings", "The pod on GPUs 2,3: 18 NVLink rings", "UTC (in 3 days)")
	b.screenshot("gang-of-two-pods")

	c.setReachable(false, "dead")
	b.goTo("queue")
	b.sees("main", "1 "+c.ns+"/sweep Array user-a 22 pods, 22 GPUs", c.ns+"/sweep Array user-a 8 pods, 8 GPUs", c.ns+"/stranded Degraded", "UTC (in 3 days)")
	b.counts("main tbody tr", 5)
	b.screenshot("queue-with-array")
	b.click(c.ns + "/sweep")
	b.sees("main", "Each pod starts by itself", "swept GPUs 0-7")
	b.screenshot("array")
	b.goTo("gang/" + c.ns + "/stranded")
	b.sees("main", "It is degraded")
	b.screenshot("degraded")

	b.goTo("cluster")
	b.sees("main", "4 of 39 GPUs free", "2 closed to new pods", "cordoned Cordoned", "dead Not ready")
	b.counts(".cells .free", 4)
	b.screenshot("closed-nodes")
	for node, why := range map[string]string{"cordoned": "the node is cordoned", "dead": "the node is not ready", "offers-7": "the kubelet offers only 7"} {
		b.goTo("node/" + node)
		b.sees("main", "0 of 8 GPUs free", "Idle: "+why)
		b.counts(".chip.free", 0)
		c.must(lacksNames(b.text("main table"), "Free"))
		b.screenshot("node-" + node)
	}
	c.setReachable(true, "dead")
}

func TestBrowserShowsAThousandNodes(t *testing.T) {
	c := newBrowserCluster(t)
	for rack := range 25 {
		c.addBareNodes(40, "hgx-h100", nodeLabel("gangline.dev/rack", fmt.Sprint("r", rack)))
	}
	b := c.asPodLister("reader").openConsole()
	b.click("Cluster")
	b.counts(".tile", 1000)

	c.create(c.job("train", 6, 8), c.pod("notebook", 0, sharing("10")))
	b.counts(".cells i:not(.free)", 49)
	b.screenshot("thousand-nodes")
	t.Log("A redraw took", b.eval(`import('./store.js').then(({store}) => {
		const began = performance.now();
		store.draw();
		document.body.offsetHeight;
		return Math.round(performance.now() - began) + ' ms';
	})`))
	b.fill("main input", "notebook")
	b.counts(".tile", 1)
	b.counts(".cells .shared", 1)
}

func TestBrowserMarksKeptPlaces(t *testing.T) {
	c := newBrowserCluster(t)
	node := c.addNode("hgx-h100")
	c.create(c.job("train", 2, 4))
	c.waitRunning("train", 2)
	c.inject(control.Fault{Node: node, Kind: "xid", GPU: 1, XID: 48})
	b := c.openConsole()

	b.goTo("queue")
	b.sees("main", "No pod runs, places kept", "0 running", "Places are kept for 1 gang")
	b.goTo("gang/" + c.ns + "/train")
	b.sees("main", "1 pod, 4 GPUs, only kept for it")
	b.goTo("node/" + node)
	b.sees("main", "Kept for "+c.ns+"/train")
}

func TestBrowserShowsBookingsAndEstimates(t *testing.T) {
	c := newBrowserCluster(t)
	for _, name := range []string{"open", "serviced"} {
		c.addBareNode("hgx-h100", nodeNamed(name))
	}
	c.mustBook(bookingYAML("firmware", -time.Minute, 24*time.Hour, "nodeSelector: {kubernetes.io/hostname: serviced}"))
	c.mustBook(bookingYAML("demo", 72*time.Hour, 96*time.Hour, "nodeSelector: {kubernetes.io/hostname: open}, gpus: 4, users: [user-a]"))
	b := c.openConsole()
	b.click("Cluster")
	b.sees("main", "serviced Maintenance", "Booking ahead: demo")
	b.screenshot("booked-cluster")
	b.goTo("node/open")
	b.sees("main", "demo The people whom it names GPUs", "(in 3 days) to")
	b.goTo("node/serviced")
	b.sees("main", "Booked by firmware", "firmware Active Maintenance The whole node until")
	b.screenshot("booked-node")

	runsFor := annotated(v1alpha1.AnnotationMaxRuntime, "5h")
	c.create(c.job("first", 1, 8, runsFor))
	c.waitRunning("first", 1)
	c.create(c.job("second", 1, 8, runsFor))
	b.click("Queue")
	b.sees("[data-key=Waiting]", "It should start at", "(in 5 hours)")
	b.screenshot("estimates")
}
