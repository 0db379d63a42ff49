package cluster

import (
	"fmt"
	"regexp"
	"strings"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// onNode pins the pods of a job to a node.
func onNode(node, job string) string {
	return strings.Replace(job, "restartPolicy:", "nodeSelector: {kubernetes.io/hostname: "+node+"}\n      restartPolicy:", 1)
}

// waitHandover waits until a node's GPUs are all out for a reason, or are all usable if that is empty.
func (a admin) waitHandover(node, reason string) {
	a.t.Helper()
	a.eventually(fmt.Sprintf("the GPUs of %s have the fault %q", node, reason), func() error {
		status := get[v1alpha1.GPUTopology](a, "gputopology "+node).Status
		if reason == "" && status.Healthy == 8 || reason != "" && status.Healthy == 0 && status.Unavailable[0].Reason == reason {
			return nil
		}
		return fmt.Errorf("they have %+v", status.Unavailable)
	})
}

// containerd 1.7 has CDI turned off by default, and then starts containers without their GPUs.
func cdiTurnedOff(a admin) {
	a.setRuntime("node-2", "enable_cdi", "false")
	a.waitHandover("node-2", v1alpha1.ReasonCDIDisabled)
	a.waitPrints("kubectl gangline doctor", "FAILED   Agents      node node-2: GPUs 0,1,2,3,4,5,6,7 have the fault CDIDisabled", "enable_cdi = true", "usable GPUs: 8 of 16")
	a.apply(onNode("node-2", job("held", 1, 4, v1alpha1.SchedulerName)))
	a.waitPrints(`kubectl get pods -l job-name=held -o jsonpath='{.items[0].status.conditions[?(@.type=="PodScheduled")].status}'`, "False")

	// With NVIDIA's runtime as the default, as the GPU Operator leaves it, the node needs no CDI.
	a.setRuntime("node-2", "default_runtime_name", `"nvidia"`)
	a.checkDevices(a.waitRunning("held", 1)[0], 4)
	a.remove("held")

	a.setRuntime("node-2", "enable_cdi", "true")
	a.setRuntime("node-2", "default_runtime_name", `"runc"`)
	a.waitNodes(v1alpha1.AgentModeManage, 8)
}

// The agent can ask only containerd for its settings. Told of no socket, it knows as little as it would of another runtime.
func runtimeIgnoresGPUs(a admin) {
	a.run(helmUpgrade + "--set 'agent.extraArgs={--runtime-sockets=/run/unknown.sock}'")
	a.waitRolledOut()
	a.setRuntime("node-2", "enable_cdi", "false")
	a.waitNodes(v1alpha1.AgentModeManage, 8)
	a.apply(onNode("node-2", job("empty", 1, 4, v1alpha1.SchedulerName)))
	a.waitPrints("kubectl describe pods -l job-name=empty", "StartedWithoutGPUs")
	a.waitHandover("node-2", v1alpha1.ReasonHandoverFailed)
	a.remove("empty")

	report, err := a.try("kubectl gangline doctor")
	advice := regexp.MustCompile(`kubectl annotate .*`).FindString(report)
	if err == nil || advice == "" {
		a.t.Fatalf("doctor ends with %v, and says:\n%s", err, report)
	}
	a.setRuntime("node-2", "enable_cdi", "true")
	a.run(advice)
	a.waitHandover("node-2", "")
	a.run("helm rollback gangline --namespace gangline-system")
	a.waitRolledOut()
	a.waitNodes(v1alpha1.AgentModeManage, 8)
}

func libraryRemoved(a admin) {
	a.run(`on node-2 sh -c 'mv /usr/lib/*/libnvidia-ml.so.*.* /root/'`)
	a.waitHandover("node-2", v1alpha1.ReasonNoCDISpec)
	a.run("kubectl delete pods --namespace gangline-system -l app.kubernetes.io/component=agent --field-selector spec.nodeName=node-2")
	a.waitPrints("kubectl gangline doctor", "FAILED   Agents      node node-2: there is no working NVIDIA driver")
	a.run(`on node-2 sh -c 'mv /root/libnvidia-ml.so.* /usr/lib/*-linux-gnu/'`)
	a.waitHandover("node-2", "")
	a.waitNodes(v1alpha1.AgentModeManage, 8)
}
