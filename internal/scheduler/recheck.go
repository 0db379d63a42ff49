package scheduler

import (
	"context"

	fwk "k8s.io/kube-scheduler/framework"
	kubescheduler "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// recheck takes the place of kube-scheduler's search for a node, which starts goroutines even for one.
// It runs every filter on the planned node, against the snapshot that the cycle has just brought up to
// date, and so refuses a place that has been spoilt since the plan.
func recheck(ctx context.Context, profile framework.Framework, state fwk.CycleState, info *framework.QueuedPodInfo) (kubescheduler.ScheduleResult, error) {
	_, status, _ := profile.RunPreFilterPlugins(ctx, state, info.Pod)
	if status.IsSuccess() {
		planned := bindingIn(state).Node
		status = refuse("the node is gone")
		if node, err := profile.SnapshotSharedLister().NodeInfos().Get(planned); err == nil {
			status = profile.RunFilterPlugins(ctx, state, info.Pod, node)
		}
		if status.IsSuccess() {
			return kubescheduler.ScheduleResult{SuggestedHost: planned, EvaluatedNodes: 1, FeasibleNodes: 1}, nil
		}
	}
	if !status.IsRejected() {
		return kubescheduler.ScheduleResult{}, status.AsError()
	}
	diagnosis := framework.Diagnosis{NodeToStatus: framework.NewDefaultNodeToStatus(), PreFilterMsg: status.Message()}
	return kubescheduler.ScheduleResult{}, &framework.FitError{Pod: info.Pod, NumAllNodes: 1, Diagnosis: diagnosis}
}
