package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	schedv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"gangline.dev/gangline/test/sandbox/control"
)

// routeServicesTo stands in for a cluster's network. The API server sends all that it has for
// Services through a tunnel, as on a managed cluster, and the tunnel ends at one loopback address.
func (c *cluster) routeServicesTo(address string) {
	c.t.Helper()
	listener, err := control.Listen(filepath.Join(c.dir, "state", "tunnel.sock"))
	c.must(err)
	tunnel := &http.Server{ReadHeaderTimeout: waitLimit, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		backend, err := net.Dial("tcp", address)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer func() { _ = backend.Close() }()
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer func() { _ = conn.Close() }()
		// An error on either side only ends the connection.
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(backend, conn) }()
		_, _ = io.Copy(conn, backend)
	})}
	go func() { _ = tunnel.Serve(listener) }()
	c.t.Cleanup(func() { _ = tunnel.Close() })
	// The API server runs in the folder state.
	c.must(os.WriteFile(filepath.Join(c.dir, "state", "egress.yaml"), []byte(`
apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
  - name: cluster
    connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: tunnel.sock}}}
`), 0o600))
	c.do(control.Kill, control.APIServer)
	c.do(control.Start, control.APIServer, "--egress-selector-config-file=egress.yaml")
}

func uidsOf(pods []*v1.Pod) (uids []types.UID) {
	for _, pod := range pods {
		uids = append(uids, pod.UID)
	}
	return uids
}

func TestHelmInstallsUpgradesAndUninstalls(t *testing.T) {
	needHelm(t)
	c := newOwnCluster(t)
	// Given a cluster without Gangline, which has a PodGroup CRD of its own.
	c.do(control.Kill, control.Scheduler)
	c.do(control.Kill, control.Controller)
	webhooks := c.webhookServer()
	_, err := c.run("", "kubectl", "delete", "--ignore-not-found", "-f", "manifests/install.yaml")
	c.must(err)
	theirs := crdOf(schedv1alpha1.SchemeGroupVersion.WithKind("PodGroup"))
	c.create(theirs)
	c.routeServicesTo(webhooks)

	// When it is installed, the sandbox starts each component from what helm has created.
	if _, err := c.tryHelm("", "install", "gangline", chartDir, "--set", "scheduler.settings.nvlinkWiat=1m"); err == nil || !strings.Contains(err.Error(), "nvlinkWiat") {
		t.Errorf("a misspelt value: got %v, want a refusal that names it", err)
	}
	c.helm("install", "gangline", chartDir, "--create-namespace", "--set", "controller.bypass=route", "--set", "image.repository=example.com/gangline")
	c.do(control.Start, control.Controller)
	c.do(control.Start, control.Scheduler)
	node := c.addNode("dgx1-v100")
	c.create(c.job("train", 2, 2), c.pod("routed", 1, defaultScheduler()))
	running := uidsOf(c.waitRunning("", 3))
	if got := c.getPod("routed").Spec.SchedulerName; got != "gangline" {
		t.Errorf("under controller.bypass=route a pod went to %s", got)
	}
	now := theirs.DeepCopy()
	c.must(c.client.Get(c.ctx, client.ObjectKeyFromObject(theirs), now))
	if now.GetGeneration() != theirs.GetGeneration() {
		t.Error("helm install changed the cluster's own PodGroup CRD")
	}
	for _, name := range []string{"gangline-scheduler", "gangline-controller"} {
		c.eventually(name+" has two ready replicas, of which a drain may take one", func() error {
			budget, err := c.kube.PolicyV1().PodDisruptionBudgets(systemNamespace).Get(c.ctx, name, metav1.GetOptions{})
			if err == nil && (budget.Status.CurrentHealthy != 2 || budget.Status.DisruptionsAllowed != 1) {
				err = fmt.Errorf("its budget has %+v", budget.Status)
			}
			return err
		})
	}

	// When it is upgraded, the new values hold and the jobs run on.
	c.helm("upgrade", "gangline", chartDir, "--reuse-values", "--set", "controller.bypass=refuse", "--set", "monitoring.dashboard=true",
		"--set-json", `scheduler.settings.levels=[{"name": "hall", "labels": ["example.com/hall"]}]`, "--set", "agent.extraArgs={--verbose}")
	c.must(c.client.Create(c.ctx, c.pod("during", 1), client.DryRunAll))
	c.do(control.Restart, control.Controller)
	c.do(control.Restart, control.Scheduler)
	c.doOn(node, control.Restart, control.Agent)
	c.refused(c.tryCreate(c.pod("round", 1, defaultScheduler())), "only Gangline hands them out")
	c.create(c.pod("lost", 1, annotated("gangline.dev/within", "rack")), c.pod("after", 2, nvlink("any")))
	c.waitReason("lost", "hall")
	c.waitRunning("after", 1)
	if command := c.commandLineOf(control.Agent + "." + node); !slices.Contains(command, "--verbose") {
		t.Errorf("the agent runs as %q, without agent.extraArgs", command)
	}

	// When it is uninstalled, nothing is left to refuse a pod, and the jobs still run.
	c.helm("uninstall", "gangline", "--timeout", time.Minute.String())
	c.do(control.Kill, control.Controller)
	left := c.kubectl("get", "--all-namespaces", "-o", "name", "-l", "app.kubernetes.io/name=gangline",
		"mutatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings,clusterroles,clusterrolebindings,roles,rolebindings,deployments,daemonsets")
	if left != "" {
		t.Errorf("helm uninstall left:\n%s", left)
	}
	c.eventually("a GPU pod is accepted", func() error { return c.client.Create(c.ctx, c.pod("plain", 1, defaultScheduler()), client.DryRunAll) })
	still := uidsOf(c.waitRunning("", 4))
	if slices.ContainsFunc(running, func(uid types.UID) bool { return !slices.Contains(still, uid) }) {
		t.Errorf("the pods %v ran at first, and now %v do", running, still)
	}
	c.delete(c.job("train", 2, 2))
	c.waitGone("train")

	// A PodGroup CRD that the chart has brought outlasts an upgrade and an uninstall.
	c.kubectl("delete", "crd", theirs.GetName())
	c.helm("install", "gangline", chartDir)
	c.helm("upgrade", "gangline", chartDir)
	c.helm("uninstall", "gangline")
	c.eventually("PodGroups are served", func() error { return c.tryCreate(c.podGroup("kept", 2)) })
}

func (c *cluster) commandLineOf(process string) []string {
	c.t.Helper()
	all, err := c.sandbox.Status(c.ctx)
	c.must(err)
	i := slices.IndexFunc(all, func(p control.Process) bool { return p.Name == process })
	if i < 0 {
		c.t.Fatalf("the sandbox has no process %s", process)
	}
	line, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", all[i].PID))
	c.must(err)
	return strings.Split(string(line), "\x00")
}

func TestChartRefusesBadValues(t *testing.T) {
	needHelm(t)
	c := newCluster(t)
	for values, named := range map[string]string{
		"schedular: {}": "schedular",
		"image: {repository: 'example.com/g:0.1'}":      "repository",
		"scheduler: {settings: {nvlinkWait: 10}}":       "nvlinkWait",
		"scheduler: {settings: {holdFor: 2 days}}":      "holdFor",
		"scheduler: {settings: {levels: [{name: a}]}}":  "labels",
		"scheduler: {settings: {provisioningClass: A}}": "provisioningClass",
		"agent: {mode: watch}":                          "mode",
		"agent: {driverRoot: run/nvidia}":               "driverRoot",
		"controller: {replicas: 0}":                     "replicas",
		"controller: {bypass: deny}":                    "bypass",
	} {
		if out, err := c.tryHelm(values, "template", chartDir, "--kube-version", "1.34.0", "-f", "-"); err == nil || !strings.Contains(out, named) {
			t.Errorf("%s: got %v, want a refusal that names %s", values, err, named)
		}
	}
	if out, err := c.tryHelm("", "template", chartDir, "--kube-version", "1.33.5"); err == nil || !strings.Contains(out, "1.34") {
		t.Errorf("Kubernetes 1.33: got %v, want a refusal that names 1.34", err)
	}
	// A managed cluster's version has a suffix, and Windows saves a byte order mark and CRLF.
	out, err := c.tryHelm("\ufeffmonitoring:\r\n  {podMonitor: true, alerts: true, dashboard: true, labels: {release: prometheus}}\r\ncontroller: {enabled: false}\r\n",
		"template", chartDir, "--kube-version", "1.34.1-gke.1200", "-f", "-")
	c.must(err)
	c.must(hasParts(out, "kind: PodMonitor", "alert: GanglineSchedulerDown", "grafana_dashboard", "release: prometheus"))
}
