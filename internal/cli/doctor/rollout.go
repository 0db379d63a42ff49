package doctor

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubectl/pkg/util/podutils"
	"k8s.io/utils/ptr"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const rollBack = ". Or go back with helm rollback"

// examineRollout judges a Deployment that still has old pods.
func (e *exam) examineRollout(ctx context.Context, d *appsv1.Deployment) ([]Finding, error) {
	progress := fmt.Sprintf("%d of %d replicas are still of the version before", d.Status.Replicas-d.Status.UpdatedReplicas, ptr.Deref(d.Spec.Replicas, 1))
	pods, err := e.podsOf(ctx, d.Name)
	if err != nil {
		return nil, err
	}
	for i := range pods {
		if cause, mend := breakdownOf(&pods[i]); cause != "" {
			return []Finding{failed(fmt.Sprintf("its rollout is stuck, and %s: %s", progress, cause), mend+rollBack)}, nil
		}
	}
	givenUp := slices.ContainsFunc(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool {
		return c.Type == appsv1.DeploymentProgressing && c.Status == corev1.ConditionFalse ||
			c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue
	})
	if !givenUp {
		return []Finding{warning("it is being rolled out, and "+progress, watchRollout(d.Namespace, "deployment/"+d.Name))}, nil
	}
	cause, mend, err := e.whyNotReady(ctx, d)
	return []Finding{failed(fmt.Sprintf("its rollout is stuck, and %s: %s", progress, cause), mend+rollBack)}, err
}

func watchRollout(namespace, workload string) string {
	return fmt.Sprintf("wait for kubectl rollout status --namespace %s %s", namespace, workload)
}

// rollout judges the agents' DaemonSet. It replaces one pod at a time, and only while all the others
// are ready, so one bad node holds up the rest.
func (f *fleet) rollout() []Finding {
	if f.agents == nil || f.agents.Status.UpdatedNumberScheduled >= f.agents.Status.DesiredNumberScheduled {
		return nil
	}
	progress := fmt.Sprintf("%d of %d nodes have the latest agent", f.agents.Status.UpdatedNumberScheduled, f.agents.Status.DesiredNumberScheduled)
	var blocking []string
	for _, n := range f.nodes {
		if n.agent == nil {
			continue
		}
		cause, _ := breakdownOf(n.agent)
		driver := n.driverFault()
		lacksDriver := driver != nil && driver.Reason != v1alpha1.ReasonDriverUpgrade
		if cause != "" || !n.ready() || lacksDriver && !podutils.IsPodReady(n.agent) {
			blocking = append(blocking, n.Name)
		}
	}
	if len(blocking) == 0 {
		return []Finding{warning("they are being rolled out, and "+progress, watchRollout(f.namespace, "daemonset/"+agent))}
	}
	return []Finding{failed(fmt.Sprintf("their rollout is stuck at %s, and %s", some("node", blocking), progress), "mend that first"+rollBack)}
}
