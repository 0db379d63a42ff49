package doctor

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

var noTopologies = Finding{Status: Skipped, Message: "the CRD of GPUTopology is missing"}

// ofFleet makes a check of a judgement that needs nothing but the fleet.
func (e *exam) ofFleet(judge func(*fleet) []Finding) func(context.Context) ([]Finding, error) {
	return func(context.Context) ([]Finding, error) {
		f, err := e.fleet()
		if err != nil {
			return nil, err
		}
		return judge(f), nil
	}
}

// faults names every fault of every GPU node.
func (f *fleet) faults() []Finding {
	switch {
	case f.noCRD:
		return []Finding{noTopologies}
	case len(f.nodes) == 0:
		return []Finding{{Status: Skipped, Message: "no node has GPUs"}}
	}
	var found byNode
	for _, n := range f.nodes {
		for _, finding := range slices.Concat(f.nodeFaults(n), gpuFaults(n), draFaults(n)) {
			found.add(n.Name, finding, n.agentName())
		}
	}
	return orElse(append(f.rollout(), found.all()...), fine("no GPU node has a fault"))
}

// capacity fails where no job could start, whatever the causes.
func (f *fleet) capacity() Finding {
	if len(f.nodes) == 0 {
		return failed("no node has GPUs", "label each GPU node "+presentLabel+"=true, or set agent.nodeSelector in the chart")
	}
	usable, all := 0, 0
	for _, n := range f.nodes {
		usable += n.usable()
		if n.topology != nil {
			all += int(n.topology.Status.GPUs)
		} else {
			all += max(n.offered(), len(n.dra))
		}
	}
	if usable == 0 {
		return failed("no GPU is usable, so no GPU job can start", "mend the faults of the nodes")
	}
	return fine("GPU nodes: %d, usable GPUs: %d of %d", len(f.nodes), usable, all)
}

func (n gpuNode) agentName() string {
	if n.agent == nil {
		return ""
	}
	return n.agent.Name
}

// driverFault returns the condition that says why the node has no driver, or nil.
func (n gpuNode) driverFault() *metav1.Condition {
	if n.topology == nil || !meta.IsStatusConditionFalse(n.topology.Status.Conditions, v1alpha1.ConditionDriverReady) {
		return nil
	}
	return meta.FindStatusCondition(n.topology.Status.Conditions, v1alpha1.ConditionDriverReady)
}

// nodeFaults lists what is wrong with a node as a whole. It leaves out what merely follows from
// something that it lists.
func (f *fleet) nodeFaults(n gpuNode) (found []Finding) {
	if n.Spec.Unschedulable {
		found = append(found, warning("the node is cordoned", "kubectl uncordon "+n.Name+", when its service is over"))
	}
	if n.avoided {
		found = append(found, warning("the scheduler avoids it for a while, because its kubelet keeps rejecting pods", "the event Avoided in kubectl describe node "+n.Name+" says why, and until when"))
	}
	driver := n.driverFault()
	if driver != nil && driver.Reason == v1alpha1.ReasonDriverUpgrade {
		found = append(found, warning(driver.Message, "wait. If it lasts, see the GPU Operator's driver pod on "+n.Name))
	} else if driver != nil {
		found = append(found, failed("there is no working NVIDIA driver: "+driver.Message, "install and load the driver, or set agent.driverRoot in the chart"))
	}
	if !n.ready() {
		return append(found, warning("the node is not ready", "see kubectl describe node "+n.Name))
	}
	if n.agent != nil {
		cause, mend := breakdownOf(n.agent)
		if cause == "" && driver == nil && n.agentStarts() {
			return append(found, warning("its agent is starting", "try again in a minute"))
		}
		if cause == "" && driver == nil {
			cause, mend = troubleOf(n.agent)
		}
		if cause != "" {
			return append(found, failed(cause, mend))
		}
	}
	if n.agent == nil && n.Labels[agentLabel] == "off" {
		return append(found, warning("the label "+agentLabel+"=off keeps the agent away", "kubectl label node "+n.Name+" "+agentLabel+"-, when its service is over"))
	}
	if n.topology != nil {
		// The agent is between two modes, and says what it waits for.
		plugins := meta.FindStatusCondition(n.topology.Status.Conditions, v1alpha1.ConditionPluginConflict)
		if n.agent != nil && plugins != nil && (plugins.Reason == v1alpha1.ReasonWaitingForPlugin || plugins.Reason == v1alpha1.ReasonSharesRunning) {
			return append(found, warning(plugins.Message, "wait"))
		}
		if plugins != nil && plugins.Reason == v1alpha1.ReasonWaitingForDRADriver && n.dra == nil && driver == nil {
			return append(found, warning(plugins.Message, "wait. If it lasts, see the DRA driver's pod on "+n.Name))
		}
	}
	switch restore := f.restoreAgent(n); {
	case n.topology == nil:
		found = append(found, failed("no agent has published a GPUTopology, so the GPUs' links are not known", restore))
	case n.unoffered() && n.leftToDRA():
		found = append(found, failed(fmt.Sprintf("%d GPUs are healthy, but the DRA driver offers none", n.topology.Status.Healthy), "read the log of the DRA driver's pod on "+n.Name))
	case n.unoffered():
		if n.topology.Status.Mode == v1alpha1.AgentModeObserve {
			restore = "mend or restart the node's device plugin. If it is to have none, set agent.mode to auto in the chart"
		}
		found = append(found, failed(fmt.Sprintf("%d GPUs are healthy, but the kubelet offers none", n.topology.Status.Healthy), restore))
	case n.agent == nil && f.agents != nil:
		found = append(found, warning("the GPUTopology is no longer kept up to date", restore))
	}
	return found
}

func (f *fleet) restoreAgent(n gpuNode) string {
	switch {
	case n.agent != nil:
		return fmt.Sprintf("read kubectl logs --namespace %s %s", f.namespace, n.agent.Name)
	case f.agents == nil:
		return fmt.Sprintf("there is no DaemonSet %s/%s: %s", f.namespace, agent, reinstall)
	}
	return fmt.Sprintf("no agent runs there: match the node with agent.nodeSelector and agent.tolerations in the chart, and see kubectl describe daemonset --namespace %s %s", f.namespace, agent)
}
