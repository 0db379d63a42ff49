package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"gangline.dev/gangline/test/sandbox/control"
)

// diagnoses waits until doctor fails exactly these checks, and says all the parts.
func (c *cluster) diagnoses(failed []string, parts ...string) {
	c.t.Helper()
	c.eventually(fmt.Sprintf("doctor fails %v", failed), func() error {
		out, err := c.tryGangline("doctor")
		var got []string
		for line := range strings.Lines(out) {
			if words := strings.Fields(line); len(words) > 1 && words[0] == "FAILED" {
				got = append(got, words[1])
			}
		}
		if !slices.Equal(slices.Compact(got), failed) || (err == nil) != (len(failed) == 0) {
			return fmt.Errorf("it fails %v, and ends with %v:\n%s", got, err, out)
		}
		return hasParts(out, parts...)
	})
}

// deployNVIDIAsPlugin makes its DaemonSet, with the status that the sandbox has no controller for.
func (c *cluster) deployNVIDIAsPlugin() {
	c.t.Helper()
	labels := map[string]string{"app": "plugin"}
	set := &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: "nvidia-device-plugin-daemonset"},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: v1.PodSpec{Containers: []v1.Container{gpuContainer("plugin", 0)}}},
		},
	}
	c.create(set)
	set.Status.DesiredNumberScheduled = 2
	c.must(c.client.Status().Update(c.ctx, set))
}

// deployControllerWithoutItsImage writes a pod's status itself, since the sandbox pulls no image.
func (c *cluster) deployControllerWithoutItsImage() {
	c.t.Helper()
	system := c.in(systemNamespace)
	system.kubectl("create", "deployment", "gangline-controller", "--image=gangline:0.1.0")
	pod := system.pod("stuck", 0, labelled("app.kubernetes.io/name", "gangline"), labelled("app.kubernetes.io/component", "controller"))
	c.create(pod)
	pod.Status.ContainerStatuses = []v1.ContainerStatus{{
		Name: "main", Image: "gangline:0.1.0", State: v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Reason: "ImagePullBackOff"}},
	}}
	c.must(c.client.Status().Update(c.ctx, pod))
}

// breakWebhookCondition gives a webhook a condition that fails on every object.
func (c *cluster) breakWebhookCondition(webhook string) {
	c.t.Helper()
	c.kubectl("patch", "mutatingwebhookconfiguration", "gangline-controller", "--patch", fmt.Sprintf(
		`{"webhooks": [{"name": %q, "matchConditions": [{"name": "broken", "expression": "object.spec['gangline.dev/none'] == 1"}]}]}`, webhook))
}

func TestDoctorNamesEachPlantedFault(t *testing.T) {
	c := newOwnCluster(t)
	c.diagnoses([]string{"GPUs"}, "no node has GPUs")
	nodes := c.addNodes("dgx1-v100", "pcie")
	c.diagnoses(nil, "GPU nodes: 2, usable GPUs: 16 of 16", "charges you as admin", "no GPU is offered twice")
	if pods := c.podsOf(""); len(pods) > 0 {
		t.Errorf("doctor left the pod %s", pods[0].Name)
	}

	// Someone who is no administrator is told what could not be checked, and nothing fails.
	var report struct {
		Findings []struct{ Check, Status string }
	}
	c.must(json.Unmarshal([]byte(c.gangline("doctor", "--as=user-a", "-o", "json")), &report))
	for _, f := range report.Findings {
		if public := f.Check == "Kubernetes" || f.Check == "CRDs"; public != (f.Status == "ok") || !public && f.Status != "skipped" {
			t.Errorf("for a user without rights, the check %s is %s", f.Check, f.Status)
		}
	}

	c.inject(control.Fault{Node: nodes[0], Kind: "xid", GPU: 3, XID: 48})
	c.inject(control.Fault{Node: nodes[0], Kind: "lost", GPU: 5})
	c.diagnoses(nil, "node "+nodes[0]+": GPU 3 has the fault XID", "reset the GPU", "node "+nodes[0]+": GPU 5 has the fault Lost", "usable GPUs: 14 of 16")

	c.create(crdOf(schema.GroupVersionKind{Group: "kubeflow.org", Version: "v1", Kind: "PyTorchJob"}))
	c.diagnoses(nil, "GPU jobs are accepted, with Gangline and without: PyTorchJob")
	c.breakWebhookCondition("pytorchjobs.kubeflow.org.gangline.dev")
	c.diagnoses([]string{"Operators"}, "a PyTorchJob that does not name Gangline is refused because of Gangline")
	c.kubectl("delete", "crd", "pytorchjobs.kubeflow.org")

	c.doOn(nodes[0], control.Restart, control.Agent, "--mode=manage")
	c.offerByDRA(nodes[0], 8)
	c.diagnoses([]string{"Conflicts"}, "node "+nodes[0]+": the DRA driver gpu.nvidia.com offers the GPUs too")
	c.kubectl("delete", "resourceslice", nodes[0])

	stop := c.startOtherPlugin(nodes[0], "nvidia-gpu.sock")
	c.deployNVIDIAsPlugin()
	c.diagnoses([]string{"Conflicts"}, "node "+nodes[0]+": two device plugins claim", "devicePlugin.enabled=false", "DaemonSet "+c.ns+"/nvidia-device-plugin-daemonset")
	stop()
	c.waitPluginConflict(nodes[0], false)

	c.inject(control.Fault{Node: nodes[0], Kind: "driver-down"})
	c.doOn(nodes[1], control.Stop, control.Agent)
	c.diagnoses([]string{"Agents", "GPUs"}, "no GPU is usable")
	bare := c.addBareNodes(7, "pcie", withoutTopology())
	c.diagnoses([]string{"Agents"}, "node "+nodes[0]+": there is no working NVIDIA driver", "agent.driverRoot",
		"node "+nodes[1]+": 8 GPUs are healthy, but the kubelet offers none",
		bare[4]+" and 2 more: no agent has published a GPUTopology")

	c.kubectl("delete", "clusterrolebinding", "gangline-scheduler-workloads")
	c.diagnoses([]string{"Roles", "Agents"}, "gangline-scheduler may not list trainingjobs.gangline.dev", "helm upgrade")

	c.kubectl("delete", "crd", "userusages.gangline.dev")
	c.diagnoses([]string{"CRDs", "Roles", "Agents"}, "no CRD userusages.gangline.dev", "kubectl apply")

	c.do(control.Stop, control.Scheduler)
	c.do(control.Kill, control.Controller)
	c.in(systemNamespace).kubectl("create", "deployment", "gangline-scheduler", "--image=gangline", "--replicas=0")
	c.deployControllerWithoutItsImage()
	c.diagnoses([]string{"CRDs", "Roles", "Scheduler", "Controller", "Webhook", "Agents"},
		"no gangline-scheduler leads, so no job starts: its Deployment has 0 replicas", "kubectl scale",
		"no gangline-controller leads", "cannot pull gangline:0.1.0", "image.pullSecrets",
		"every new GPU pod is refused", "kubectl delete mutatingwebhookconfiguration")
}
