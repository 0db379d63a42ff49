package cluster

import (
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// jobOutlivesANode leaves node-3 in node-2's place. The replicas of Gangline's scheduler and
// controller on node-2 die with it, whether they lead or not.
func jobOutlivesANode(a admin) {
	// The quota has no room for the dead node's pod beside the two new ones.
	a.apply(`{apiVersion: gangline.dev/v1alpha1, kind: UserQuota, metadata: {name: user-z}, spec: {users: [user-z], perUser: {nvidia.com/gpu: 16}}}`)
	a.run(`kubectl create rolebinding user-z --clusterrole edit --user user-z; kubectl apply --as user-z -f - <<<"$1"`,
		strings.Replace(job("survivor", 2, 8, v1alpha1.SchedulerName), "parallelism:", "backoffLimit: 0\n  parallelism:", 1))
	a.waitRunning("survivor", 2)

	killed := time.Now()
	a.run("kill-node 2; join-node 3")
	nodes[1] = "node-3"

	var pods []v1.Pod
	a.eventually("the job runs on "+strings.Join(nodes, " and "), func() error {
		if status := get[batchv1.Job](a, "job survivor").Status; status.Failed > 0 {
			a.t.Fatalf("the Job has counted a failure: %v", &status)
		}
		pods = slices.DeleteFunc(get[v1.PodList](a, "pods -l job-name=survivor").Items, func(p v1.Pod) bool {
			return p.Status.Phase != v1.PodRunning || p.DeletionTimestamp != nil || !slices.Contains(nodes, p.Spec.NodeName)
		})
		if len(pods) != 2 {
			return fmt.Errorf("%d of its pods do", len(pods))
		}
		return nil
	})
	a.t.Logf("It ran whole again %v after the kill.", time.Since(killed).Round(time.Second))
	for _, pod := range pods {
		a.checkDevices(pod, 8)
	}
	a.waitPrints(`kubectl get gangs -o jsonpath='{.items[?(@.status.workload.name=="survivor")].status.history}'`, "node-2")
	a.waitPrints(`kubectl get userquota user-z -o jsonpath='{.status.summary}'`, "user-z 16/16")

	// An administrator clears the dead node away.
	a.run(`kubectl delete node node-2; kubectl delete pods --all-namespaces --force --field-selector spec.nodeName=node-2`)
	if status := get[batchv1.Job](a, "job survivor").Status; status.Failed > 0 {
		a.t.Errorf("the Job has counted a failure: %v", &status)
	}
	a.checkUntouched(pods)
	a.remove("survivor")
	a.waitRolledOut()
	a.waitNodes(v1alpha1.AgentModeManage, 8)
}
