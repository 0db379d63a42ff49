package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/gputopology"
	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

// nodeSpec describes a real or a bare node. Options may also be written in place, as in
// func(n *nodeSpec) { n.OldDriver = true }.
type nodeSpec struct {
	control.Node
	// The rest is for bare nodes only.
	noTopology   bool
	editNode     func(*v1.Node)
	editTopology func(*v1alpha1.GPUTopology)
}

type nodeOption func(*nodeSpec)

func nodeNamed(name string) nodeOption { return func(n *nodeSpec) { n.Name = name } }

func nodeLabel(key, value string) nodeOption { return func(n *nodeSpec) { n.Labels[key] = value } }

func inClique(name string) nodeOption { return func(n *nodeSpec) { n.Clique = name } }

// withoutAgent leaves a real node's agent for the test to start.
func withoutAgent() nodeOption { return func(n *nodeSpec) { n.NoAgent = true } }

func agentArgs(args ...string) nodeOption {
	return func(n *nodeSpec) { n.AgentArgs = append(n.AgentArgs, args...) }
}

// withoutPodsAPI makes a real node's kubelet like those before Kubernetes 1.37.
func withoutPodsAPI() nodeOption {
	return func(n *nodeSpec) { n.KubeletArgs = append(n.KubeletArgs, "--feature-gates=PodsAPI=false") }
}

func migGPUs(gpus ...int) nodeOption { return func(n *nodeSpec) { n.MIG = gpus } }

func fabricNotReady() nodeOption { return func(n *nodeSpec) { n.FabricNotReady = true } }

// withoutTopology gives a bare node GPUs but no GPUTopology.
func withoutTopology() nodeOption { return func(n *nodeSpec) { n.noTopology = true } }

// editingNode changes a bare node's Node before it is created.
func editingNode(edit func(*v1.Node)) nodeOption { return func(n *nodeSpec) { n.editNode = edit } }

// editingTopology changes a bare node's GPUTopology before it is created.
func editingTopology(edit func(*v1alpha1.GPUTopology)) nodeOption {
	return func(n *nodeSpec) { n.editTopology = edit }
}

// describeNode names the node so that a test's nodes sort in the order in which it added them.
func (c *cluster) describeNode(machine string, options []nodeOption) nodeSpec {
	c.nodes++
	n := nodeSpec{Node: control.Node{Name: fmt.Sprintf("t%d-node-%03d", c.number, c.nodes), Machine: machine, Labels: map[string]string{}}}
	if os.Getenv(envKubernetes) != "" {
		withoutPodsAPI()(&n)
	}
	for _, option := range options {
		option(&n)
	}
	return n
}

// addNode adds a real node, with a kubelet and an agent, and returns its name once its GPUs are
// allocatable. The machine is a built-in name or the absolute path of a file.
func (c *cluster) addNode(machine string, options ...nodeOption) string {
	c.t.Helper()
	n := c.describeNode(machine, options)
	c.must(c.sandbox.AddNodes(c.ctx, n.Node))
	return n.Name
}

// addNodes adds a real node for each machine, side by side.
func (c *cluster) addNodes(machines ...string) []string {
	c.t.Helper()
	var nodes []control.Node
	var names []string
	for _, machine := range machines {
		n := c.describeNode(machine, nil)
		nodes, names = append(nodes, n.Node), append(names, n.Name)
	}
	c.must(c.sandbox.AddNodes(c.ctx, nodes...))
	return names
}

// removeNode removes a real or a bare node.
func (c *cluster) removeNode(name string) {
	c.t.Helper()
	if _, bare := c.watcher.bare.LoadAndDelete(name); bare {
		c.must(c.kube.CoreV1().Nodes().Delete(c.ctx, name, metav1.DeleteOptions{}))
		return
	}
	c.must(c.sandbox.RemoveNode(c.ctx, name))
}

// addBareNodes adds Nodes and their GPUTopologies with no process behind them. The harness plays
// their kubelet: a bound pod runs, obeys the sandbox's annotations, and goes away when deleted.
func (c *cluster) addBareNodes(count int, machine string, options ...nodeOption) []string {
	c.t.Helper()
	specs, names := make([]nodeSpec, count), make([]string, count)
	for i := range specs {
		specs[i] = c.describeNode(machine, options)
		names[i] = specs[i].Name
	}
	if count > 0 && specs[0].DRA != nil {
		c.createDeviceClasses()
	}
	c.must(inParallel(count, func(i int) error { return c.createBareNode(specs[i]) }))
	return names
}

func (c *cluster) addBareNode(machine string, options ...nodeOption) string {
	c.t.Helper()
	return c.addBareNodes(1, machine, options...)[0]
}

func (c *cluster) createBareNode(n nodeSpec) error {
	machine, err := machines.Load(n.Machine)
	if err != nil {
		return err
	}
	for i := range machine.GPUs {
		machine.GPUs[i].UUID = fmt.Sprintf("GPU-%s-%d", n.Name, i)
	}
	// The slices and the GPUTopology come first, so that the scheduler is not shown the node without them.
	if n.DRA != nil {
		if err := c.publishSlices(n, machine); err != nil {
			return err
		}
	}
	if !n.noTopology {
		topology := gputopology.New(n.Name, machine)
		topology.Spec.Clique = n.Clique
		topology.Status.Sharing = &v1alpha1.GPUSharing{MaxShares: 8, Enforcement: v1alpha1.EnforcementWatchdog}
		if n.DRA != nil {
			describeDRA(topology, n.DRA)
		}
		if n.editTopology != nil {
			n.editTopology(topology)
		}
		if err := c.client.Create(c.ctx, topology); err != nil {
			return err
		}
	}
	capacity := v1.ResourceList{
		v1.ResourceCPU: resource.MustParse("128"), v1.ResourceMemory: resource.MustParse("2Ti"), v1.ResourcePods: resource.MustParse("250"),
		v1alpha1.ResourceGPU: resource.MustParse(strconv.Itoa(len(machine.GPUs))),
	}
	gib := 0
	for _, gpu := range machine.GPUs {
		gib += gputopology.WholeGiB(gpu.MemoryMiB)
	}
	capacity[v1alpha1.ResourceGPUMemory] = resource.MustParse(strconv.Itoa(gib))
	if n.DRA != nil {
		delete(capacity, v1alpha1.ResourceGPU)
		delete(capacity, v1alpha1.ResourceGPUMemory)
	}
	node := &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: map[string]string{v1.LabelHostname: n.Name, v1.LabelOSStable: "linux"}},
		Status: v1.NodeStatus{
			Capacity: capacity, Allocatable: capacity.DeepCopy(),
			Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue, LastHeartbeatTime: metav1.Now()}},
		},
	}
	maps.Copy(node.Labels, n.Labels)
	if n.editNode != nil {
		n.editNode(node)
	}
	c.watcher.bare.Store(n.Name, true)
	if _, err := c.kube.CoreV1().Nodes().Create(c.ctx, node, metav1.CreateOptions{}); err != nil {
		return err
	}
	return c.tryUpdateNode(n.Name, func(node *v1.Node) {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == v1.TaintNodeNotReady })
	})
}

// updateNode changes a node's labels, taints or other parts of its spec.
func (c *cluster) updateNode(name string, edit func(*v1.Node)) {
	c.t.Helper()
	c.must(c.tryUpdateNode(name, edit))
}

func (c *cluster) tryUpdateNode(name string, edit func(*v1.Node)) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		node, err := c.kube.CoreV1().Nodes().Get(c.ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		edit(node)
		_, err = c.kube.CoreV1().Nodes().Update(c.ctx, node, metav1.UpdateOptions{})
		return err
	})
}

// allocatableGPUs returns what the Node offers now.
func (c *cluster) allocatableGPUs(name string) int {
	c.t.Helper()
	node, err := c.kube.CoreV1().Nodes().Get(c.ctx, name, metav1.GetOptions{})
	c.must(err)
	gpus := node.Status.Allocatable[v1alpha1.ResourceGPU]
	return int(gpus.Value())
}

func (c *cluster) gpuTopology(node string) *v1alpha1.GPUTopology {
	c.t.Helper()
	topology := new(v1alpha1.GPUTopology)
	c.must(c.client.Get(c.ctx, client.ObjectKey{Name: node}, topology))
	return topology
}

// assignedUUIDs reads a pod's gangline.dev/gpus.
func assignedUUIDs(pod *v1.Pod) []string {
	return strings.FieldsFunc(pod.Annotations[v1alpha1.AnnotationGPUs], func(r rune) bool { return r == ',' || r == ' ' })
}

// assignedGPUs returns the indexes of a bound pod's gangline.dev/gpus, ascending.
func (c *cluster) assignedGPUs(pod *v1.Pod) []int {
	c.t.Helper()
	gpus := c.gpuTopology(pod.Spec.NodeName).Spec.GPUs
	indexes := []int{}
	for _, uuid := range assignedUUIDs(pod) {
		i := slices.IndexFunc(gpus, func(g v1alpha1.GPU) bool { return g.UUID == uuid })
		if i < 0 {
			c.t.Fatalf("pod %s was assigned %s, which %s does not have", pod.Name, uuid, pod.Spec.NodeName)
		}
		indexes = append(indexes, i)
	}
	slices.Sort(indexes)
	return indexes
}

// machineFiles lists the captures of real machines beside the repository, if there are any.
func machineFiles() []string {
	dir := filepath.Join(repoRoot, "..", "shared", "machines")
	entries, _ := os.ReadDir(dir) // Most checkouts have no such folder.
	var paths []string
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".txt" {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}
