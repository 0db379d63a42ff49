package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/test/sandbox/control"
)

// A kubelet refuses a GPU pod that arrives while it has no agent, and the Job counts that as a
// failure. So agents and kubelets are restarted in the shaky pool only, whose Jobs have retries.
const (
	chaosPool  = "pool"
	steadyPool = "steady"
	shakyPool  = "shaky"
)

// saboteur injects the faults of a chaos round. It aims those that must stop a gang at the long
// run, which never ends by itself and so is always there to be hit.
type saboteur struct {
	c   *cluster
	r   *rand.Rand
	ref *referee
	// owner submits the long run and the jobs that evict it, which have topPriority.
	owner       *cluster
	topPriority podOption
	// machines has the machine of each node of the steady pool.
	machines  map[string]string
	shakyNode string

	// struck is the long run's pod that the last blow was aimed at.
	struck *v1.Pod
	// failedGPU is set until that GPU is reset.
	failedGPU *control.Fault
	// deadNode is the node that was killed last, at diedAt. Its Node stays until the next one dies.
	deadNode string
	diedAt   time.Time

	blows, deadNodes, failedGPUs int
	// killsInStop counts by component the kills after which the long run was still suspended.
	killsInStop map[string]int
}

// addNodes adds the steady pool, and one node as the shaky pool.
func (s *saboteur) addNodes(machines ...string) {
	shaky := s.c.describeNode("hgx-h100", []nodeOption{nodeLabel(chaosPool, shakyPool)})
	s.shakyNode = shaky.Name
	nodes := []control.Node{shaky.Node}
	for _, machine := range machines {
		nodes = append(nodes, s.steadyNode(machine))
	}
	s.c.must(s.c.sandbox.AddNodes(s.c.ctx, nodes...))
}

func (s *saboteur) steadyNode(machine string) control.Node {
	n := s.c.describeNode(machine, []nodeOption{nodeLabel(chaosPool, steadyPool)})
	s.machines[n.Name] = machine
	return n.Node
}

// restartSomething takes the API server, an agent or a kubelet away for a moment.
func (s *saboteur) restartSomething(round int) {
	switch {
	case round%8 == 2:
		s.ref.during(func() {
			s.c.do(control.Kill, control.APIServer)
			s.c.do(control.Start, control.APIServer)
		})
	case round%2 == 0:
		s.c.doOn(s.shakyNode, control.Kill, control.Agent)
		s.c.doOn(s.shakyNode, control.Start, control.Agent)
	default:
		s.c.doOn(s.shakyNode, control.Restart, control.Kubelet)
	}
}

// strike deals the long run its next blow, once it has recovered from the last.
func (s *saboteur) strike() {
	if s.deadNode != "" && !s.noticed(s.deadNode) {
		// Kubernetes takes 50 seconds to miss a node. The other faults go on meanwhile.
		return
	}
	pods := s.waitRecovered()
	s.struck = pods[s.r.IntN(len(pods))]
	// The first two blows are all that a short round has time for.
	switch s.blows % 7 {
	case 0:
		s.failGPU(control.Fault{Kind: "xid", XID: 48})
		s.killInStop(control.Scheduler, control.Controller)
	case 1:
		s.killNode()
	case 2:
		s.evict()
		s.killInStop(control.Controller)
	case 3:
		s.failGPU(control.Fault{Kind: "lost"})
		s.killInStop(control.ControllerManager)
	case 4:
		s.evict()
		s.killInStop(control.Scheduler)
	case 5:
		s.failGPU(control.Fault{Kind: "lost"})
		s.killInStop(control.Scheduler)
	case 6:
		s.evict()
		s.killInStop(control.ControllerManager, control.Controller, control.Scheduler)
	}
	s.blows++
}

// waitRecovered waits until the long run is whole on sound hardware, and then repairs the failed GPU.
func (s *saboteur) waitRecovered() (pods []*v1.Pod) {
	s.c.t.Helper()
	s.ref.await(s.c, "the long run is whole on sound hardware", func() error {
		pods = s.ref.runningPods(longRun)
		if len(pods) != s.ref.jobs[longRun].size || !s.ref.jobs[longRun].suspendedSince.IsZero() {
			return fmt.Errorf("%d of its pods run", len(pods))
		}
		for _, pod := range pods {
			if s.struck != nil && pod.UID == s.struck.UID || pod.Spec.NodeName == s.deadNode {
				return fmt.Errorf("it still has %s", summarize(pod))
			}
		}
		return nil
	})
	if f := s.failedGPU; f != nil {
		for _, pod := range pods {
			if pod.Spec.NodeName == f.Node && slices.Contains(s.c.assignedGPUs(pod), f.GPU) {
				s.c.t.Fatalf("%s was started on the failed GPU %d", summarize(pod), f.GPU)
			}
		}
		s.c.inject(control.Fault{Node: f.Node, Kind: "reset", GPU: f.GPU})
		s.failedGPU = nil
	}
	return pods
}

func (s *saboteur) failGPU(f control.Fault) {
	gpus := s.c.assignedGPUs(s.struck)
	f.Node, f.GPU = s.struck.Spec.NodeName, gpus[s.r.IntN(len(gpus))]
	s.c.inject(f)
	s.failedGPU = &f
	s.failedGPUs++
}

// evict submits a job that wants the whole of the struck pod's node.
func (s *saboteur) evict() {
	job := s.c.job(fmt.Sprint("evictor-", s.blows), 1, 8, s.topPriority, runFor(time.Second), nvlink("any"), selecting(v1.LabelHostname, s.struck.Spec.NodeName))
	job.Spec.BackoffLimit = new(int32(0))
	s.ref.submit(s.owner, job)
}

// killInStop kills components once the long run is suspended. Half of the time the stop's pods end
// before they are back, so that a new leader finds no pod to remind it of the Job.
func (s *saboteur) killInStop(components ...string) {
	s.ref.await(s.c, "the long run is suspended", func() error {
		if s.ref.jobs[longRun].suspendedSince.IsZero() {
			return errors.New("it is not")
		}
		return nil
	})
	s.ref.during(func() {
		for _, component := range components {
			s.c.do(control.Kill, component)
		}
		job, err := s.c.kube.BatchV1().Jobs(s.c.ns).Get(s.c.ctx, longRun, metav1.GetOptions{})
		s.c.must(err)
		if *job.Spec.Suspend {
			for _, component := range components {
				s.killsInStop[component]++
			}
			// It is the Job controller that deletes the pods.
			if s.r.IntN(2) == 0 && !slices.Contains(components, control.ControllerManager) {
				s.c.waitGone(s.struck.Name)
			}
		}
		for _, component := range components {
			s.c.do(control.Start, component)
		}
	})
}

// killNode switches the struck pod's node off for good, and has another join.
func (s *saboteur) killNode() {
	if s.deadNode != "" {
		s.waitAbandoned()
		s.c.removeNode(s.deadNode)
	}
	node := s.struck.Spec.NodeName
	s.ref.await(s.c, "no evictor needs "+node, func() error {
		for name, job := range s.ref.jobs {
			if !job.complete && job.sample != nil && job.sample.Spec.NodeSelector[v1.LabelHostname] == node {
				return fmt.Errorf("%s does", name)
			}
		}
		return nil
	})
	s.c.doOn(node, control.Kill, control.Kubelet)
	s.c.doOn(node, control.Kill, control.Agent)
	s.ref.locked(func() { s.ref.deadNodes.Insert(node) })
	if s.deadNodes == 0 {
		// A short round cannot wait for Kubernetes to miss the node.
		s.c.setReachable(false, node)
	}
	s.deadNode, s.diedAt = node, time.Now()
	s.deadNodes++
	s.c.must(s.c.sandbox.AddNodes(s.c.ctx, s.steadyNode(s.machines[node])))
}

func (s *saboteur) noticed(name string) bool {
	node, err := s.c.kube.CoreV1().Nodes().Get(s.c.ctx, name, metav1.GetOptions{})
	s.c.must(err)
	noticed := slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == v1.TaintNodeUnreachable })
	if !noticed && time.Since(s.diedAt) > chaosWaitLimit {
		s.c.t.Fatalf("Kubernetes has not missed %s", name)
	}
	return noticed
}

// waitAbandoned waits until no job counts on a pod of the dead node. Kubernetes would fail such a pod when the Node goes.
func (s *saboteur) waitAbandoned() {
	s.ref.await(s.c, "every pod on "+s.deadNode+" is given up", func() error {
		for _, pod := range s.ref.live {
			if pod.Spec.NodeName == s.deadNode && pod.DeletionTimestamp == nil {
				return fmt.Errorf("%s is not", pod.Name)
			}
		}
		return nil
	})
}

func (s *saboteur) summary() string {
	return fmt.Sprintf("%d nodes killed, %d GPUs failed; in the middle of a stop, %d more kills of the scheduler, %d of the controller and %d of kube-controller-manager",
		s.deadNodes, s.failedGPUs, s.killsInStop[control.Scheduler], s.killsInStop[control.Controller], s.killsInStop[control.ControllerManager])
}
