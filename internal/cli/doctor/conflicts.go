package doctor

import (
	"context"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/internal/gpuslices"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const onePlugin = "set agent.mode to auto in the chart, or leave the node one device plugin (devicePlugin.enabled=false in the GPU Operator)"

func (e *exam) checkConflicts(ctx context.Context) ([]Finding, error) {
	f, err := e.fleet()
	if err != nil {
		return nil, err
	}
	if f.noCRD {
		return []Finding{noTopologies}, nil
	}
	var found byNode
	allManaged := len(f.nodes) > 0
	for _, n := range f.nodes {
		allManaged = allManaged && n.topology != nil && n.topology.Status.Mode != v1alpha1.AgentModeObserve
		if finding, ok := conflictOn(n); ok {
			found.add(n.Name, finding)
		}
	}
	findings := found.all()
	if allManaged {
		rivals, err := e.rivalPlugins(ctx)
		if len(rivals) > 0 {
			findings = append(findings, warning("NVIDIA's device plugin is deployed as "+some("DaemonSet", rivals)+", though Gangline's agent is every GPU node's plugin",
				"mend that DaemonSet if it should serve the GPUs, or else remove it (devicePlugin.enabled=false in the GPU Operator)"))
		}
		if err != nil {
			return findings, err
		}
	}
	return orElse(findings, fine("no GPU is offered twice")), nil
}

// conflictOn reports whether two parties offer a node's GPUs.
func conflictOn(n gpuNode) (Finding, bool) {
	var conflict *metav1.Condition
	if n.topology != nil && meta.IsStatusConditionTrue(n.topology.Status.Conditions, v1alpha1.ConditionPluginConflict) {
		conflict = meta.FindStatusCondition(n.topology.Status.Conditions, v1alpha1.ConditionPluginConflict)
	}
	switch {
	case n.dra != nil && n.offered() > 0, conflict != nil && conflict.Reason == v1alpha1.ReasonPluginAndDRA:
		return failed("the DRA driver "+gpuslices.Driver+" offers the GPUs too, so two pods may get the same one",
			"set agent.mode to auto in the chart, and keep any other device plugin and the driver apart with their node selectors. The driver's ComputeDomains can stay"), true
	case conflict != nil:
		return failed("two device plugins claim "+v1alpha1.ResourceGPU+": "+conflict.Message, onePlugin), true
	}
	return Finding{}, false
}

// rivalPlugins names the DaemonSets that run NVIDIA's device plugin somewhere.
func (e *exam) rivalPlugins(ctx context.Context) (names []string, err error) {
	var sets appsv1.DaemonSetList
	err = e.api.List(ctx, &sets)
	for _, set := range sets.Items {
		// The plugin's image also holds feature discovery, so only the name tells them apart.
		if strings.Contains(set.Name, "nvidia") && strings.Contains(set.Name, "device-plugin") && !strings.Contains(set.Name, "mps-control") &&
			!strings.Contains(set.Name, "discovery") && set.Status.DesiredNumberScheduled > 0 {
			names = append(names, set.Namespace+"/"+set.Name)
		}
	}
	return names, err
}
