package cluster

import (
	"fmt"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// pluginManifest is NVIDIA's own, unchanged.
const pluginManifest = ".tools/cluster/nvidia/nvidia-device-plugin.yml"

// startPlugin returns the pods of NVIDIA's device plugin, once they have registered.
func (a admin) startPlugin() []v1.Pod {
	a.t.Helper()
	a.run(`kubectl apply -f "$1"; kubectl rollout status --timeout "$2" -f "$1"`, pluginManifest, waitLimit.String())
	pods := get[v1.PodList](a, "pods --namespace kube-system").Items
	for _, pod := range pods {
		a.waitPrints("kubectl logs --namespace kube-system "+pod.Name, "Registered device plugin")
	}
	return pods
}

// checkPluginServes fails unless the plugin, which has not been restarted, gives GPUs to a pod of the
// default scheduler on each node. A node's status lags, so only a pod shows that.
func (a admin) checkPluginServes(plugin []v1.Pod) {
	a.t.Helper()
	for _, node := range nodes {
		a.apply(onNode(node, job("plain-"+node, 1, 1, "")))
	}
	for _, node := range nodes {
		pod := a.waitRunning("plain-"+node, 1)[0]
		if gpus := sortedWords(a.run(`kubectl exec "$1" -- nvidia-smi`, pod.Name)); len(gpus) != 1 {
			a.t.Errorf("%s has the GPUs %v, want one", pod.Name, gpus)
		}
		// The agent names GPUs through CDI, and sets this variable to void.
		environment := a.run(`on "$1" ctr --namespace k8s.io containers info "${2#*//}"`, node, pod.Status.ContainerStatuses[0].ContainerID)
		a.must(hasParts(environment, "NVIDIA_VISIBLE_DEVICES=GPU-"))
		a.remove("plain-" + node)
	}
	for _, pod := range plugin {
		if now := get[v1.Pod](a, "pod --namespace kube-system "+pod.Name); now.Status.ContainerStatuses[0].RestartCount > 0 {
			a.t.Errorf("%s has been restarted", pod.Name)
		}
	}
}

func (a admin) setMode(mode string) {
	a.t.Helper()
	a.run(helmUpgrade + "--set agent.mode=" + mode + " --set 'agent.extraArgs={--takeover-after=5s}'")
	a.waitRolledOut()
}

func TestBesideNVIDIAsDevicePlugin(t *testing.T) {
	a := newAdmin(t)
	for _, node := range nodes {
		a.setRuntime(node, "default_runtime_name", `"nvidia"`)
	}
	plugin := a.startPlugin()

	var running []v1.Pod
	a.step("installed after the plugin, the agent observes", func(a admin) {
		a.install()
		a.waitNodes(v1alpha1.AgentModeObserve, 8)
		a.checkPluginServes(plugin)

		// The plugin chooses the GPUs, and the agent then corrects the pods' records.
		a.apply(job("train", 2, 3, v1alpha1.SchedulerName))
		a.eventually("each pod's record is what it has", func() error {
			running = a.waitRunning("train", 2)
			for _, pod := range running {
				if has := sortedWords(a.run(`kubectl exec "$1" -- nvidia-smi`, pod.Name)); !slices.Equal(has, plannedGPUs(pod)) {
					return fmt.Errorf("%s has %v, and its record %v", pod.Name, has, plannedGPUs(pod))
				}
			}
			return nil
		})
		a.checkUntouched(running)
	})
	a.step("from manage to observe, the plugin gets its GPUs back", func(a admin) {
		a.setMode("manage")
		a.waitPrints("kubectl gangline doctor", "FAILED   Conflicts")
		a.setMode("observe")
		a.waitNodes(v1alpha1.AgentModeObserve, 8)
		a.checkPluginServes(plugin)
	})
	a.step("when the plugin goes, the agent manages", func(a admin) {
		a.setMode("auto")
		a.run(`kubectl delete -f "$1" --cascade=foreground`, pluginManifest)
		a.waitNodes(v1alpha1.AgentModeManage, 8)
		a.startJob("managed", 1, 1)
		a.checkUntouched(running)
	})
	a.step("NVIDIA's DRA driver serves a node, and leaves it again", func(a admin) {
		a.remove("train", "managed")
		draDriverServesANode(a)
		running = a.startJob("train", 2, 3)
	})
	a.step("when the plugin comes second, the agent steps aside", func(a admin) {
		plugin = a.startPlugin()
		a.waitNodes(v1alpha1.AgentModeObserve, 8)
		a.checkPluginServes(plugin)
		a.run("kubectl gangline doctor")
	})
	a.step("an uninstall from manage leaves the plugin its GPUs", func(a admin) {
		a.setMode("manage")
		a.waitNodes(v1alpha1.AgentModeManage, 8)
		a.uninstall()
		a.checkPluginServes(plugin)
		a.waitNodes("", 8)
		a.checkUntouched(running)
	})
}
