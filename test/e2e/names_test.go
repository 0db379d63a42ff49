package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
	"gangline.dev/gangline/test/sandbox/control"
)

// private begins the name of every workload, pod and container that the reader must not learn of.
const private = "private-"

func privateContainer(p *v1.Pod) { p.Spec.Containers[0].Name = private + "container" }

// asLocalEditor is as, for a user who is given the edit role in this view's namespace alone.
func (c *cluster) asLocalEditor(user string) *cluster {
	c.t.Helper()
	c.create(&rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, GenerateName: "edit-"},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "edit"},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: user}},
	})
	editor := c.as(user)
	c.eventually(user+" may list gangs", func() error { return editor.client.List(c.ctx, &v1alpha1.GangList{}, client.InNamespace(c.ns)) })
	return editor
}

// readEverything lists each resource that discovery knows, in the whole cluster and in some namespaces.
// It returns the JSON of the lists that the user may read, by resource.
func (c *cluster) readEverything(namespaces ...string) map[string]string {
	c.t.Helper()
	groups, err := c.kube.Discovery().ServerPreferredResources()
	c.must(err)
	config := rest.CopyConfig(c.config)
	config.WarningHandler = rest.NoWarnings{}
	api, err := dynamic.NewForConfig(config)
	c.must(err)
	read := map[string]string{}
	for _, group := range groups {
		version, err := schema.ParseGroupVersion(group.GroupVersion)
		c.must(err)
		for _, r := range group.APIResources {
			if !slices.Contains(r.Verbs, "list") {
				continue
			}
			scopes := []string{metav1.NamespaceAll}
			if r.Namespaced {
				scopes = append(scopes, namespaces...)
			}
			for _, namespace := range scopes {
				list, err := api.Resource(version.WithResource(r.Name)).Namespace(namespace).List(c.ctx, metav1.ListOptions{})
				if apierrors.IsForbidden(err) {
					continue
				}
				c.must(err)
				text, err := list.MarshalJSON()
				c.must(err)
				read[r.Name] += string(text)
			}
		}
	}
	return read
}

var (
	helpCommands = regexp.MustCompile(`Available Commands:\n(  .*\n)+`)
	helpCommand  = regexp.MustCompile(`(?m)^  (\S+)`)
	helpOutput   = regexp.MustCompile(`-o, --output .*`)
)

// runReadingCommands runs every command that the plugin's help lists, in each of its formats, and returns
// the outputs by command line. Uses has the arguments of each command's runs, and none for one that is left out.
func (c *cluster) runReadingCommands(uses map[string][]string) map[string]string {
	c.t.Helper()
	var lines []string
	for paths := []string{""}; len(paths) > 0; paths = paths[1:] {
		path := paths[0]
		runs, known := uses[path]
		if !known {
			c.t.Errorf("the test does not say how to run kubectl gangline %s", path)
		}
		help := c.gangline(append(strings.Fields(path), "--help")...)
		for _, command := range helpCommand.FindAllStringSubmatch(helpCommands.FindString(help), -1) {
			if name := command[1]; name != "help" && name != "completion" {
				paths = append(paths, strings.TrimSpace(path+" "+name))
			}
		}
		for _, args := range runs {
			line := strings.TrimSpace(path + " " + args)
			lines = append(lines, line)
			for _, format := range []string{"json", "yaml", "wide"} {
				if strings.Contains(strings.ToLower(helpOutput.FindString(help)), format) {
					lines = append(lines, line+" -o "+format)
				}
			}
		}
	}
	outputs := make([]string, len(lines))
	c.must(inParallel(len(lines), func(i int) (err error) {
		outputs[i], err = c.tryGangline(strings.Fields(lines[i])...)
		return err
	}))
	byLine := map[string]string{}
	for i, line := range lines {
		byLine[line] = outputs[i]
	}
	return byLine
}

// consoleState returns the parts of what the console's page is sent, and its search for users.
func (c *cluster) consoleState() map[string]string {
	c.t.Helper()
	console := c.startPlugin("console")
	defer console.stop()
	c.eventually("the console's link", func() error { return hasParts(console.output(), "Ctrl-C") })
	origin, token, _ := strings.Cut(consoleLink.FindString(console.output()), "/#token=")
	parts := map[string]string{}
	for _, path := range []string{"state", "subjects"} {
		request, err := http.NewRequestWithContext(c.ctx, http.MethodGet, origin+"/api/"+path, nil)
		c.must(err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		c.must(err)
		body, err := io.ReadAll(response.Body)
		c.must(errors.Join(err, response.Body.Close()))
		var fields map[string]json.RawMessage
		if err := json.Unmarshal(body, &fields); err != nil || response.StatusCode != http.StatusOK {
			c.t.Fatalf("/api/%s answers %s: %s", path, response.Status, body)
		}
		for name, value := range fields {
			parts["console "+name] = string(value)
		}
	}
	return parts
}

// lacksNames fails with the surroundings of the first name that a text has.
func lacksNames(text string, names ...string) error {
	for _, name := range names {
		if at := strings.Index(text, name); at >= 0 {
			return fmt.Errorf("it has %s: ...%s", name, text[max(0, at-200):min(len(text), at+200)])
		}
	}
	return nil
}

func TestAUserOfOneNamespaceFindsNoOtherNamespacesNames(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "reserveAfter: 5m", "reserveAfter: 0s")
	node := c.addNode("hgx-h100", agentArgs("--usage-interval=100ms"))
	spare := c.addBareNode("hgx-h100")
	onNode, onSpare := selecting(v1.LabelHostname, node), selecting(v1.LabelHostname, spare)
	priority := func(value int32) podOption { return c.withPriority(value, v1.PreemptLowerPriority) }
	safe := priority(100)
	me := c.asLocalEditor("names-me")
	theirs := c.in(c.newNamespace()).asLocalEditor("names-them")
	// The user names of this one's jobs name a namespace too.
	robots := c.in(c.newNamespace())
	robot := robots.asLocalEditor("system:serviceaccount:" + robots.ns + ":robot")

	theirs.create(theirs.pod(private+"foreign", 1, onNode, safe, defaultScheduler(), privateContainer))
	theirs.waitRunning(private+"foreign", 1)
	robot.create(robot.job(private+"running", 1, 2, onNode, safe, maxRuntime("100h"), privateContainer))
	theirs.create(theirs.pod(private+"share", 0, sharing("10"), onNode, safe, privateContainer), theirs.job(private+"victim", 1, 4, onNode))
	robot.waitRunning("", 1)
	theirs.waitRunning("", 3)
	me.create(me.pod("my-share", 0, sharing("10"), onNode, safe), me.job("my-job", 1, 4, onNode, priority(10)))
	me.waitRunning("", 2)
	urgent := theirs.job(private+"urgent", 1, 4, onNode, priority(20))
	theirs.create(urgent)
	theirs.waitRunning(urgent.Name, 1)
	robot.create(robot.pod(private+"early", 4, onSpare))
	robot.waitRunning(private+"early", 1)
	theirs.create(theirs.job(private+"large", 2, 4, onSpare))
	theirs.waitReason(private+"large", "It has reserved")
	me.create(me.job("my-small", 1, 1, onSpare))

	me.waitReason("my-small", "is reserved for a gang of another namespace")
	me.waitEvent("my-job", "Evicted 1 pod", "Preempted for a gang of another namespace")
	me.waitStory("my-job", "Queued/TooFewGPUs: Started Stopped/Preempted")
	me.waitStory("my-small", "Queued/Reserved:")
	c.pluginSays("queue -A", "4 waiting, 6 running", "Behind a reservation")
	c.in(theirs.ns).waitHolders(node, map[string]topology.Set{private + "foreign": theirs.receivedSet(private+"foreign", private+"container")})
	// The harness always gives --namespace, which for top is a filter.
	topOfAll := "top --namespace= --names-from=" + c.ns
	c.pluginSays(topOfAll, private+"urgent", private+"running", "my-share")
	c.pluginSays("quota --all", "namespace:"+robots.ns)
	c.pluginSays("defrag", "This command moves nothing")

	uses := map[string][]string{
		"queue": {"", "-A --running"}, "why": {"my-job", "my-small", "my-share"}, "fit": {"-f " + c.jobFile("my-next", 1, 1, onSpare)},
		"nodes": {""}, "top": {"", strings.TrimPrefix(topOfAll, "top ")}, "quota": {"", "--all"}, "quota list": {""},
		"topology show": {node}, "topology pick": {spare + " --gpus 1"}, "doctor": {""},
		"defrag": {""}, "quota teams": {""}, "history": {""}, "report": {"--by team,namespace,model", "--by user"},
		// These write, read no cluster, or are run apart.
		"": nil, "topology": nil, "quota set": nil, "quota add-user": nil, "quota remove-user": nil, "quota delete": nil, "simulate": nil, "console": nil,
	}
	seen := me.readEverything(c.ns, theirs.ns, metav1.NamespaceDefault)
	for _, resource := range []string{"pods", "events", "gangs", "jobs", "gangqueues", "gpuusages", "gputopologies", "userusages"} {
		if !strings.Contains(seen[resource], `"uid"`) {
			t.Errorf("the user read no %s", resource)
		}
	}
	maps.Copy(seen, me.runReadingCommands(uses))
	maps.Copy(seen, me.consoleState())
	// Events on cluster-wide objects land here, and the users of this namespace may read them.
	seen["events in default"] = c.kubectl("get", "events", "-n", metav1.NamespaceDefault, "-o", "json")
	// Each user's totals are public, and so are the names of their accounts.
	totals := []string{"userusages", "quota --all", "report --by user", "console accounts", "console matches"}
	for what, text := range seen {
		hidden := []string{private, theirs.ns}
		if !slices.ContainsFunc(totals, func(prefix string) bool { return strings.HasPrefix(what, prefix) }) {
			hidden = append(hidden, robots.ns)
		}
		if err := lacksNames(text, hidden...); err != nil {
			t.Errorf("%s: %v", what, err)
		}
	}

	shows := func(who string, seen map[string]string, want map[string][]string) {
		for what, parts := range want {
			for _, line := range []string{what, what + " -o json", what + " -o yaml", what + " -o wide"} {
				if text, ran := seen[line]; ran || line == what {
					if err := hasParts(oneLine(text), parts...); err != nil {
						t.Errorf("%s, to %s: %v", line, who, err)
					}
				}
			}
		}
	}
	shows("the user", seen, map[string][]string{
		"queue": {"my-job", "my-small"}, "nodes": {c.ns + "/my-share", view.Unnamed(urgent.UID)}, topOfAll: {"my-share", "other-"},
		"why my-job": {"Preempted for a gang of another namespace"}, "console waiting": {c.ns + "/my-small", "Waiting behind a reservation"},
	})
	c.must(hasParts(oneLine(seen["queue -A --running"]), "- 1 pod, 2 GPUs", "in 4 days "+node))
	t.Log(seen["queue -A --running"], seen["nodes"], seen[topOfAll], seen["why my-job"])

	for _, same := range []string{"quota", "quota list", "topology show", "topology pick", "doctor"} {
		uses[same] = nil
	}
	all := c.runReadingCommands(uses)
	maps.Copy(all, c.consoleState())
	running := []string{private + "foreign", private + "share", private + "urgent", private + "running", theirs.ns, robots.ns}
	reserver := "reserved for gang " + theirs.ns + "/" + private + "large"
	shows("an administrator", all, map[string][]string{
		"queue -A --running": append([]string{private + "victim", private + "large", "namespace:" + robots.ns}, running...),
		"nodes":              running, topOfAll: running, "console running": running, "console nodes": running,
		"why my-job":            {"Preempted for gang " + theirs.ns + "/" + urgent.Name},
		"why my-small":          {reserver},
		"queue -o wide":         {reserver},
		"console waiting":       {reserver, private + "victim"},
		"fit " + uses["fit"][0]: {reserver},
	})

	t.Run("a user of two namespaces sees both by name", func(t *testing.T) {
		both := c.with(t).in(robots.ns).asLocalEditor("names-me").in(c.ns)
		out := both.pluginSays("queue -A --running --names-from "+robots.ns, c.ns+"/my-job", robots.ns+"/"+private+"running namespace:"+robots.ns)
		both.must(lacksNames(out, theirs.ns))

		kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
		config, err := clientcmd.LoadFromFile(filepath.Join(c.dir, control.KubeconfigFile))
		both.must(err)
		both.must(clientcmd.ResolveLocalPaths(config))
		config.Contexts["robots"] = config.Contexts[config.CurrentContext].DeepCopy()
		config.Contexts["robots"].Namespace = robots.ns
		both.must(clientcmd.WriteToFile(*config, kubeconfig))
		both.pluginSays("nodes --kubeconfig "+kubeconfig, c.ns+"/my-share", robots.ns+"/"+private+"running")
	})
	t.Run("an administrator learns who preempted, after that job has gone", func(t *testing.T) {
		c := c.with(t)
		c.delete(urgent)
		c.in(theirs.ns).waitRecord(urgent.Name, "has ended", func(s *v1alpha1.GangStatus) bool { return s.Phase.Ended() })
		c.waitRunning("my-job", 1)
		c.pluginSays("why my-job", "Preempted for gang "+theirs.ns+"/"+urgent.Name)
		victim := view.Unnamed(c.in(theirs.ns).recordsOf(private + "victim")[0].Status.Workload.UID)
		c.pluginSays("why "+victim, theirs.ns+"/"+private+"victim", "Preempted for gang "+c.ns+"/my-job")
	})
}

// earlierObjects are as the first release wrote them, with names.
const earlierObjects = `
- kind: GangQueue
  metadata: {name: gangline}
  status:
    waitingGangs: 1
    runningGangs: 1
    waiting:
      - {namespace: private-space, name: private-job, owner: "namespace:private-space", pods: 2, position: 1, message: gang private-space/private-job waits}
    running:
      - {namespace: private-space, name: private-pod, owner: ann, pods: 1, gpus: 1, places: [{node: earlier, gpus: [0]}]}
- kind: GPUUsage
  metadata: {name: earlier}
  status:
    containers:
      - {namespace: private-space, pod: private-pod, container: private-container, user: ann, gpu: 0, requestedMiB: 1024, usedMiB: 512}
- kind: GPUTopology
  metadata: {name: earlier}
  spec: {gpus: [{index: 0, uuid: GPU-0, links: X}]}
  status:
    holders: [{namespace: private-space, pod: private-pod, uid: 3f2a1b9c, gpus: [GPU-0]}]
`

func TestObjectsOfTheFirstReleaseOpenAndLoseTheirNames(t *testing.T) {
	c := newCluster(t)
	c.do(control.Kill, control.Scheduler)
	c.kubectl("delete", "gangqueue", v1alpha1.GangQueueName, "--ignore-not-found")
	var objects []map[string]any
	c.must(yaml.Unmarshal([]byte(earlierObjects), &objects))
	for _, content := range objects {
		object := &unstructured.Unstructured{Object: content}
		object.SetAPIVersion(v1alpha1.GroupVersion.String())
		c.must(c.client.Create(c.ctx, object, client.FieldValidation(metav1.FieldValidationIgnore)))
	}
	t.Cleanup(func() { c.kubectl("delete", "gpuusage,gputopology", "earlier", "--ignore-not-found") })

	c.pluginSays("queue -A --running", "1 waiting, 1 running", "2 pods", "ann 1 pod, 1 GPU")
	c.pluginSays("top", "Left out: earlier")
	if holders := c.gpuTopology("earlier").Status.Holders; len(holders) != 1 || holders[0].UID != "3f2a1b9c" || holders[0].GPUs[0] != "GPU-0" {
		t.Errorf("the holders are %v", holders)
	}

	c.do(control.Start, control.Scheduler)
	c.eventually("the names have gone", func() error {
		return lacksNames(c.kubectl("get", "gangqueues,gpuusages,gputopologies", "-o", "json", "--show-managed-fields"), private)
	})
}
