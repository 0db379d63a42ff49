package e2e

import (
	"errors"
	"testing"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func TestAUserSeesASweepASuspendedJobAndAClosedNode(t *testing.T) {
	c := newCluster(t)
	nodes := c.addBareNodes(2, "hgx-h100")
	c.kubectl("cordon", nodes[1])
	a := c.asLocalEditor("listing-user")
	c.gangline("quota", "set", "listing", "--gpus", "4", "--users", a.user())
	a.pluginSays("nodes -A", nodes[1]+" (Cordoned)", "0/8 - 0-7 idle, the node is cordoned", "16 GPUs on 2 nodes: 8 free, 0 held, 8 idle.")

	c.eventually("the refusal tells of arrays", func() error {
		_, err := a.tryKubectl("create", "--dry-run=server", "-f", c.jobFile("sweep", 12, 1))
		if err == nil {
			return errors.New("it was accepted")
		}
		return hasParts(err.Error(), "can never fit", `gangline.dev/gang-size: "1"`)
	})
	a.create(c.job("sweep", 12, 1, annotated(v1alpha1.AnnotationGangSize, "1")))
	a.pluginSays("queue --running", "REASON 1-8 sweep (array) "+a.user()+" 8 pods, 8 GPUs", "ON sweep (array) "+a.user()+" 4 pods, 4 GPUs")
	a.pluginSays("top -A", "No pod is reported to hold a GPU.")

	limited := c.in(c.newNamespace())
	limited.kubectl("create", "quota", "pods", "--hard=pods=1")
	c.eventually("the ResourceQuota counts", func() error {
		return hasParts(limited.kubectl("get", "quota", "pods"), "pods: 0/1")
	})
	limited.create(limited.job("wide", 2, 1))
	limited.pluginSays("queue", "NOT IN LINE OWNER STATE FOR REASON wide admin Has no pods", "is suspended until", "ResourceQuota pods")
	limited.pluginSays("queue -o json", `"reason": "NoPods"`)
	a.must(lacksNames(a.gangline("queue", "-A"), "wide"))
	_, err := a.in(limited.ns).tryGangline("top")
	a.refused(err, "you may not list the pods of namespace "+limited.ns)
}
