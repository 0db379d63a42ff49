package e2e

import (
	"context"
	"errors"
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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	schedv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

const systemNamespace = "gangline-system"

// sharedSandbox is the one sandbox behind every cluster.
type sharedSandbox struct {
	process *sandboxProcess
	dir     string
	config  *rest.Config
	sweeper *sweeper
	tests   int
}

// shared is nil until a test asks for a cluster.
var shared *sharedSandbox

var startSharedSandbox = sync.OnceValue(func() (err error) {
	s := &sharedSandbox{dir: os.Getenv(envDir)}
	if s.dir == "" {
		s.dir, err = os.MkdirTemp("", "gangline-e2e-")
	} else {
		s.dir, err = filepath.Abs(s.dir)
	}
	if err != nil {
		return err
	}
	shared = s
	s.process, err = startSandbox(s.dir, "--no-nodes")
	if err != nil {
		return err
	}
	s.config, err = clientcmd.BuildConfigFromFlags("", filepath.Join(s.dir, control.KubeconfigFile))
	if err != nil {
		return err
	}
	s.config.QPS = -1
	s.config.WarningHandler = rest.NoWarnings{}
	s.sweeper, err = newSweeper(context.Background(), s.config)
	return err
})

func stopSharedSandbox() (err error) {
	if shared == nil {
		return nil
	}
	if shared.process != nil {
		err = shared.process.stop(syscall.SIGTERM)
	}
	if os.Getenv(envDir) == "" {
		err = errors.Join(err, os.RemoveAll(shared.dir))
	}
	return err
}

// cluster is one test's view of the shared sandbox. Its methods end the test on an error, so a
// goroutine uses kube and client instead.
type cluster struct {
	t   *testing.T
	ctx context.Context
	// ns is the test's own namespace.
	ns string
	// dir is the sandbox's directory.
	dir     string
	sandbox control.Client

	// config, kube and client act as an administrator, or as the user given to as. The client
	// knows Gangline's kinds and PodGroups.
	config *rest.Config
	kube   kubernetes.Interface
	client client.Client
	// identity holds kubectl's flags for that user.
	identity []string

	*testState
}

// testState is shared by a cluster and the views made from it.
type testState struct {
	number, nodes, namespaces int
	watcher                   *podWatcher
	// offsets has the size of each log and record when the test began.
	offsets map[string]int64
	// configMaps has the first content of those that the test edited.
	configMaps map[string]map[string]string
	// uncheckedGPUs turns off the check of GPU owners.
	uncheckedGPUs bool
}

// newCluster returns a cluster with no nodes and a fresh namespace. When the test ends, the cluster
// checks who held which GPU, explains a failure, and undoes all that the test did.
func newCluster(t *testing.T) *cluster {
	t.Helper()
	if err := startSharedSandbox(); err != nil {
		t.Fatal(err)
	}
	shared.tests++
	// The test's own context ends before its clean-up runs.
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	c := &cluster{
		t: t, ctx: ctx, dir: shared.dir, sandbox: control.Client{Dir: shared.dir},
		testState: &testState{number: shared.tests, offsets: fileSizes(shared.dir), configMaps: map[string]map[string]string{}},
	}
	c.connect(shared.config)
	c.watcher = watchPods(c)
	t.Cleanup(c.cleanUp)
	c.ns = c.newNamespace()
	return c
}

var testScheme = sync.OnceValues(func() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	return scheme, errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme), schedv1alpha1.AddToScheme(scheme))
})

func (c *cluster) connect(config *rest.Config) {
	c.t.Helper()
	scheme, err := testScheme()
	c.must(err)
	c.config = config
	binaryConfig := rest.CopyConfig(config)
	binaryConfig.ContentType = runtime.ContentTypeProtobuf
	c.kube, err = kubernetes.NewForConfig(binaryConfig)
	c.must(err)
	c.client, err = client.New(config, client.Options{Scheme: scheme})
	c.must(err)
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// newNamespace makes one more namespace, in which pods can be created at once.
func (c *cluster) newNamespace() string {
	c.t.Helper()
	c.namespaces++
	name := fmt.Sprintf("t%d-ns%d", c.number, c.namespaces)
	c.create(&v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	c.must(client.IgnoreAlreadyExists(c.client.Create(c.ctx, &v1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "default"}})))
	return name
}

// in returns a view of the cluster in another namespace.
func (c *cluster) in(namespace string) *cluster {
	view := *c
	view.ns = namespace
	return &view
}

// with returns a view of the cluster that reports to a subtest.
func (c *cluster) with(t *testing.T) *cluster {
	view := *c
	view.t = t
	return &view
}

// as returns a view of the cluster whose clients and kubectl impersonate a user. The user has only
// the rights that grant gives.
func (c *cluster) as(user string, groups ...string) *cluster {
	c.t.Helper()
	view := *c
	view.identity = []string{"--as=" + user}
	for _, group := range groups {
		view.identity = append(view.identity, "--as-group="+group)
	}
	config := rest.CopyConfig(shared.config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: groups}
	view.connect(config)
	return &view
}

// asEditor is as, for a user who has been granted the edit role in every namespace.
func (c *cluster) asEditor(user string, groups ...string) *cluster {
	c.t.Helper()
	c.grant("edit", user)
	view := c.as(user, groups...)
	c.eventually(user+" may list pods", func() error {
		_, err := view.kube.CoreV1().Pods(c.ns).List(c.ctx, metav1.ListOptions{Limit: 1})
		return err
	})
	return view
}

// run runs a binary from bin/ against the cluster, and returns its output and errors together.
func (c *cluster) run(stdin, name string, args ...string) (string, error) {
	return runAgainst(c.ctx, c.dir, stdin, name, args...)
}

func runAgainst(ctx context.Context, dir, stdin, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*waitLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, binary(name), args...)
	// HOME keeps kubectl's cache and preferences apart from the user's own.
	cmd.Env = []string{
		"KUBECONFIG=" + filepath.Join(dir, control.KubeconfigFile), "HOME=" + filepath.Join(dir, "state"),
		"PATH=" + binary("") + string(os.PathListSeparator) + os.Getenv("PATH"),
	}
	cmd.Dir, cmd.Stdin = repoRoot, strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", name, strings.Join(args, " "), err, out)
	}
	return string(out), err
}

func (c *cluster) clientFlags(args []string) []string {
	return append(append([]string{"--namespace=" + c.ns}, c.identity...), args...)
}

// tryKubectl runs the real kubectl in the test's namespace, from the repository's root.
func (c *cluster) tryKubectl(args ...string) (string, error) {
	return c.run("", "kubectl", c.clientFlags(args)...)
}

func (c *cluster) kubectl(args ...string) string {
	c.t.Helper()
	out, err := c.tryKubectl(args...)
	c.must(err)
	return out
}

// tryApply gives YAML to kubectl apply.
func (c *cluster) tryApply(yaml string) (string, error) {
	return c.run(yaml, "kubectl", c.clientFlags([]string{"apply", "-f", "-"})...)
}

func (c *cluster) apply(yaml string) string {
	c.t.Helper()
	out, err := c.tryApply(yaml)
	c.must(err)
	return out
}

// tryGangline runs the real kubectl-gangline.
func (c *cluster) tryGangline(args ...string) (string, error) {
	return c.run("", "kubectl-gangline", c.clientFlags(args)...)
}

func (c *cluster) gangline(args ...string) string {
	c.t.Helper()
	out, err := c.tryGangline(args...)
	c.must(err)
	return out
}

// do stops, kills, starts, restarts, pauses or resumes a component, as in
// c.do(control.Restart, control.Scheduler, "--v=4"). A start waits until the component is ready.
func (c *cluster) do(verb, component string, args ...string) {
	c.t.Helper()
	c.doOn("", verb, component, args...)
}

// doOn is do for a node's kubelet or agent.
func (c *cluster) doOn(node, verb, component string, args ...string) {
	c.t.Helper()
	if component == control.APIServer {
		c.watcher.mayMissEvents.Store(true)
	}
	c.must(c.sandbox.Do(c.ctx, control.Action{Verb: verb, Component: component, Node: node, Args: args}))
}

// inject makes a GPU fault happen, as in c.inject(control.Fault{Node: n, Kind: "lost", GPU: 3}).
func (c *cluster) inject(f control.Fault) {
	c.t.Helper()
	c.must(c.sandbox.Inject(c.ctx, f))
}

// configure replaces text in the ConfigMap of control.Scheduler or control.Controller, and
// restarts that component. It takes pairs of an old text and its replacement.
func (c *cluster) configure(component string, pairs ...string) {
	c.t.Helper()
	configMaps := c.kube.CoreV1().ConfigMaps(systemNamespace)
	configMap, err := configMaps.Get(c.ctx, "gangline-"+component, metav1.GetOptions{})
	c.must(err)
	if c.configMaps[component] == nil {
		c.configMaps[component] = configMap.DeepCopy().Data
	}
	for pair := range slices.Chunk(pairs, 2) {
		old, replacement, found := pair[0], pair[1], false
		for file, text := range configMap.Data {
			found = found || strings.Contains(text, old)
			configMap.Data[file] = strings.ReplaceAll(text, old, replacement)
		}
		if !found {
			c.t.Fatalf("ConfigMap %s does not contain %q", configMap.Name, old)
		}
	}
	_, err = configMaps.Update(c.ctx, configMap, metav1.UpdateOptions{})
	c.must(err)
	c.do(control.Restart, component)
}

// logOf returns the end of what a process has logged during this test. A node's processes are
// named like "agent." + node.
func (c *cluster) logOf(process string) string { return c.logTail(process, 1000) }

func (c *cluster) logTail(process string, lines int) string {
	path := filepath.Join(c.dir, control.LogsDir, process+".log")
	return control.LogTail(path, c.offsets[path], lines)
}
