package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

// asPodLister is as, for a user who may list the pods of the test's namespace and do nothing else.
func (c *cluster) asPodLister(user string) *cluster {
	c.t.Helper()
	role := &rbacv1.Role{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, GenerateName: "lister-"},
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}}},
	}
	c.create(role)
	c.create(&rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: role.Name},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: role.Name},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: user}},
	})
	view := c.as(user)
	c.eventually(user+" may list pods", func() error { return view.client.List(c.ctx, &v1.PodList{}, client.InNamespace(c.ns)) })
	return view
}

// asQuotaAdmin is as, for a user who has the role that the chart ships and no other.
func (c *cluster) asQuotaAdmin(user string) *cluster {
	c.t.Helper()
	c.grant("gangline-quota-admin", user)
	view := c.as(user)
	c.eventually(user+" has the role", func() error { return view.client.List(c.ctx, &rbacv1.RoleBindingList{}) })
	return view
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// pluginSays waits until a command prints all the parts, whatever the spaces between their words.
func (c *cluster) pluginSays(command string, parts ...string) (out string) {
	c.t.Helper()
	c.eventually("kubectl gangline "+command, func() (err error) {
		out, err = c.tryGangline(strings.Fields(command)...)
		if err != nil {
			return err
		}
		return hasParts(oneLine(out), parts...)
	})
	c.t.Logf("$ kubectl gangline %s\n%s", command, out)
	return out
}

// pluginRun is a command of the plugin that goes on until it is stopped.
type pluginRun struct {
	cmd *exec.Cmd
	// mu guards out.
	mu  sync.Mutex
	out strings.Builder
}

func (c *cluster) startPlugin(args ...string) *pluginRun {
	c.t.Helper()
	p := &pluginRun{cmd: exec.CommandContext(c.ctx, binary("kubectl-gangline"), c.clientFlags(args)...)}
	p.cmd.Env = []string{"KUBECONFIG=" + filepath.Join(c.dir, control.KubeconfigFile), "HOME=" + filepath.Join(c.dir, "state")}
	pipe, err := p.cmd.StdoutPipe()
	c.must(err)
	p.cmd.Stderr = p.cmd.Stdout
	c.must(p.cmd.Start())
	go func() {
		for lines := bufio.NewScanner(pipe); lines.Scan(); {
			p.mu.Lock()
			p.out.WriteString(lines.Text() + "\n")
			p.mu.Unlock()
		}
	}()
	c.t.Cleanup(p.stop)
	return p
}

func (p *pluginRun) stop() {
	// These fail only if it has ended already, or ends by the signal.
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	_ = p.cmd.Wait()
}

func (p *pluginRun) output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.out.String()
}

// jobFile saves a job as an editor on Windows would.
func (c *cluster) jobFile(name string, pods, gpus int, options ...podOption) string {
	c.t.Helper()
	job := c.job(name, pods, gpus, options...)
	job.APIVersion, job.Kind = "batch/v1", "Job"
	text, err := json.MarshalIndent(job, "", " ")
	c.must(err)
	path := filepath.Join(c.t.TempDir(), "job.yaml")
	c.must(os.WriteFile(path, []byte("\ufeff"+strings.ReplaceAll(string(text), "\n", "\r\n")), 0o600))
	return path
}

func TestPluginExplainsTheClusterToAUserOfOneNamespace(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("dgx1-v100", nodeNamed("dgx"))
	c.addBareNode("bridged-pairs", nodeNamed("pairs"), editingTopology(func(t *v1alpha1.GPUTopology) {
		t.Status.Unavailable = []v1alpha1.GPUFault{{Index: 7, Reason: "XID", Message: "XID 79"}}
	}))
	other := c.in(c.newNamespace())
	other.asEditor("user-b").create(other.job("first", 1, 6, nvlink("required")))
	first := other.waitRunning("first", 1)[0]
	unnamed := view.Unnamed(first.OwnerReferences[0].UID)
	user := c.asPodLister("reader")
	watch := user.startPlugin("queue", "--watch")
	c.eventually("the first answer", func() error { return hasParts(watch.output(), "No gang is waiting in namespace "+c.ns) })

	c.asEditor("user-a").create(c.job("bert", 1, 4, nvlink("required")))
	c.waitReason("bert", "Waiting for NVLink")

	c.eventually("the next answer", func() error {
		return hasParts(oneLine(watch.output()), "1 bert user-a 1 pod, 4 GPUs", "Waiting for NVLink")
	})
	user.pluginSays("queue -A --running", c.ns+"/bert", unnamed+" user-b 1 pod, 6 GPUs")
	user.pluginSays("queue -o wide", "the largest connected set left is 2")
	user.pluginSays("queue -n "+other.ns+" -o yaml", "waiting: []", "waitingElsewhere: 1")
	user.pluginSays("nodes", unnamed+" (user-b; 1 pod, 6 GPUs; ends: unknown)", "7/8 2 (", "0-6 free", "7 unavailable, XID 79")
	user.pluginSays("nodes dgx -o wide", "Mesh", "32 GiB")
	for _, name := range []string{"bert", "job/bert", c.ns + "/bert", c.podsOf("bert")[0].Name} {
		user.pluginSays("why "+name, "is number 1 in line", "Waiting for NVLink", "if these ended: GANG OWNER SIZE AGE ENDS ON "+unnamed+" user-b",
			"the same with gangline.dev/nvlink: any on pairs", "2 pods x 2 GPUs")
	}
	user.pluginSays("queue -n "+other.ns, "You may not list the pods of namespace "+other.ns)
	c.pluginSays("why "+other.ns+"/first", "does not wait", "NVLink rings")
	c.pluginSays("why pod/"+first.Name+" -n "+other.ns, "does not wait", first.Annotations[v1alpha1.AnnotationPlacement])
	_, err := user.tryGangline("why", "nothing")
	c.refused(err, `no gang or pod "nothing"`)
	if out, err := c.run("", "kubectl-gangline", "__complete", "why", "-n", c.ns, ""); err != nil || !strings.HasPrefix(out, "bert\n") {
		t.Errorf("completion gives %q, %v", out, err)
	}
	if strings.Contains(watch.output(), "\x1b") {
		t.Errorf("a pipe got colours: %q", watch.output())
	}
}

func TestFitForetellsWhereAJobLands(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "dgx1-v100")
	c.create(c.job("first", 1, 3))
	c.waitRunning("first", 1)
	user := c.asPodLister("reader")
	user.pluginSays("queue", "13 of 16 GPUs free")

	file := c.jobFile("bert", 3, 4, nvlink("required"))
	user.pluginSays("fit -f "+file, "would start now", "4 NVLink rings, about 80 GB/s", "Nothing was submitted", "you may not list nodes")
	user.pluginSays("fit -f "+c.jobFile("large", 2, 8), "would not start now", "13 of those 16 are free", "1 pod x 8 GPUs", "2 pods x 4 GPUs")
	user.pluginSays("fit -f "+c.jobFile("plain", 1, 1, defaultScheduler()), "lack schedulerName")
	c.pluginSays("fit -f "+c.jobFile("picky", 1, 1, selecting("disk", "ssd")), "No eligible node", "node selector")
	c.pluginSays("fit -f "+c.jobFile("hungry", 1, 1, requesting(v1.ResourceCPU, "9000")), "Insufficient cpu")
	_, err := user.tryGangline("fit", "-f", c.jobFile("wrong", 1, 1, nvlink("yes")))
	c.refused(err, "required, preferred or any")
	_, err = user.tryGangline("fit", "-f", "manifests/examples/quota.yaml")
	c.refused(err, "nothing there makes pods")

	var fit struct {
		Gangs []struct {
			Pods []struct {
				Node string
				GPUs []int
			}
		}
	}
	c.must(json.Unmarshal([]byte(user.gangline("fit", "-f", file, "-o", "json")), &fit))
	c.kubectl("create", "-f", file)
	var foretold, landed []string
	for i, pod := range c.waitRunning("bert", 3) {
		foretold = append(foretold, fmt.Sprint(fit.Gangs[0].Pods[i].Node, fit.Gangs[0].Pods[i].GPUs))
		landed = append(landed, fmt.Sprint(pod.Spec.NodeName, c.assignedGPUs(pod)))
	}
	slices.Sort(foretold)
	if !slices.Equal(foretold, slices.Sorted(slices.Values(landed))) {
		t.Errorf("fit said %v, and the job landed on %v", foretold, landed)
	}
}

func TestFitAndNodesKnowOfShares(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("dgx1-v100", nodeNamed("dgx"))
	c.create(c.job("whole", 1, 7))
	c.waitRunning("whole", 1)
	c.create(c.pod("notebook", 0, sharing("20")))
	gpu := c.assignedGPUs(c.waitRunning("notebook", 1)[0])[0]
	user := c.asPodLister("reader")

	user.pluginSays("nodes", fmt.Sprint(gpu, " ", c.ns, "/notebook"), "20 GiB")
	user.pluginSays("fit -f "+c.jobFile("small", 1, 0, sharing("10")), fmt.Sprint("dgx 10 GiB of ", gpu))
	user.pluginSays("fit -f "+c.jobFile("large", 1, 0, sharing("16")), "Waiting for GPU memory", "start now: 1 pod x 12 GiB of a GPU")
}

func TestQuotaAdminManagesQuotasByCommand(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	admin, user := c.asQuotaAdmin("quota-admin"), c.asEditor("user-a")
	admin.pluginSays("quota set research --gpus 4 --memory 1Ti --gpu-hours 500/month --gpu-model H100=6", "research created", "covers nobody")
	admin.pluginSays("quota add-user research user-a user-b", "research configured")
	user.create(c.job("one", 1, 3))
	c.waitRunning("one", 1)
	user.create(c.job("two", 2, 1))
	c.waitReason("two", "Over quota")

	user.pluginSays("quota", "nvidia.com/gpu you 4 3 research")
	user.pluginSays("quota --all", "user-a 3/4 0 0/1Ti 2", "user-b 0/4")
	user.pluginSays("quota list", "research 3 2 user-a, user-b", "--gpu-hours 500/month", "--gpu-model H100=6", "--gpus 4")
	user.pluginSays("why two", "Over quota", "count against the quota: GANG OWNER SIZE AGE ENDS ON "+c.ns+"/one", "start now: 1 pod x 1 GPU")
	user.pluginSays("fit -f "+c.jobFile("three", 1, 2), "Over quota: user-a holds 3 of 4 GPUs")
	for command, want := range map[string]string{
		"set research --gpus lots":    `--gpus is "lots"`,
		"set research --gpus=":        "--gpus has no value",
		"set Research --gpus 1":       "is not a quota's name",
		"remove-user research user-c": `does not name the user "user-c"`,
		"add-user missing user-a":     `there is no quota "missing"`,
	} {
		_, err := admin.tryGangline(strings.Fields("quota " + command)...)
		c.refused(err, want)
	}
	_, err := user.tryGangline("quota", "set", "research", "--gpus", "8")
	c.refused(err, "forbidden", "gangline-quota-admin")

	admin.pluginSays("quota set research --gpus 8 --gpu-hours none", "research configured")
	c.waitRunning("two", 2)
	admin.pluginSays("quota remove-user research user-a")
	admin.pluginSays("quota list", "user-b --gpu-model H100=6 --memory 1Ti --gpus 8")
	admin.pluginSays("quota delete research", "research deleted")
	admin.pluginSays("quota list", "There are no quotas")
}
