package stop

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/managedfields"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/scheme"
	corefake "k8s.io/client-go/kubernetes/typed/core/v1/fake"
	corelisters "k8s.io/client-go/listers/core/v1"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	namespace = "team"
	maxGrace  = 15 * time.Minute
)

var podResource = corev1.SchemeGroupVersion.WithResource("pods")

// cluster is client-go's fakes, without operators or kubelets: the tests play those. A deleted pod
// stays until its test ends it.
type cluster struct {
	t               *testing.T
	stopper         *Stopper
	kinds           *runtime.Scheme
	pods, workloads clienttesting.ObjectTracker
	cache, nodes    cache.Indexer

	mu sync.Mutex
	// refuse returns the error for a request such as "patch jobs", or nil.
	refuse         func(request string) error
	writes, events []string
	// graces has the grace periods that deletions have stated.
	graces []int64
	// outdated, if set, is the answer to each patch of a pod that states a resource version.
	outdated error
}

func newCluster(t *testing.T) *cluster {
	kinds, lists := runtime.NewScheme(), map[schema.GroupVersionResource]string{}
	for _, s := range slices.Concat(workload.Switches, workload.KueueSwitches) {
		kinds.AddKnownTypeWithName(schema.FromAPIVersionAndKind(s.APIVersion, s.Kind+"List"), &unstructured.UnstructuredList{})
		lists[s.GroupVersionResource()] = s.Kind + "List"
	}
	c := &cluster{
		t: t, kinds: kinds, pods: clienttesting.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder()),
		workloads: clienttesting.NewFieldManagedObjectTracker(kinds, unstructured.UnstructuredJSONScheme, managedfields.NewDeducedTypeConverter()),
		cache:     cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}),
		nodes:     cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil),
	}
	core, dynamic := &clienttesting.Fake{}, dynamicfake.NewSimpleDynamicClientWithCustomListKinds(kinds, lists)
	core.AddReactor("*", "*", c.serving(c.servePods))
	dynamic.PrependReactor("*", "*", c.serving(func(a clienttesting.Action) (bool, runtime.Object, error) {
		if patch, ok := a.(clienttesting.PatchActionImpl); ok {
			// The fake client drops the options of an apply.
			patch.PatchOptions = metav1.PatchOptions{FieldManager: manager, Force: new(true)}
			a = patch
		}
		return clienttesting.ObjectReaction(c.workloads)(a)
	}))
	c.stopper = New(Cluster{
		Client: &corefake.FakeCoreV1{Fake: core}, Workloads: dynamic, Objects: c, Events: c,
		Pods: corelisters.NewPodLister(c.cache), Nodes: corelisters.NewNodeLister(c.nodes),
	}, maxGrace)
	c.check(c.nodes.Add(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "sound"}}))
	c.check(c.nodes.Add(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "dead"}, Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: corev1.TaintNodeUnreachable}}}}))
	return c
}

func (c *cluster) serving(serve clienttesting.ReactionFunc) clienttesting.ReactionFunc {
	return func(a clienttesting.Action) (bool, runtime.Object, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		request := a.GetVerb() + " " + a.GetResource().Resource
		if c.refuse != nil {
			if err := c.refuse(request); err != nil {
				return true, nil, err
			}
		}
		if a.GetVerb() != "get" && a.GetVerb() != "list" {
			c.writes = append(c.writes, request)
		}
		return serve(a)
	}
}

func (c *cluster) servePods(a clienttesting.Action) (bool, runtime.Object, error) {
	if p, ok := a.(clienttesting.PatchAction); ok && c.outdated != nil && strings.Contains(string(p.GetPatch()), "resourceVersion") {
		return true, nil, c.outdated
	}
	if d, ok := a.(clienttesting.DeleteAction); ok {
		grace := d.GetDeleteOptions().GracePeriodSeconds
		if grace != nil {
			c.graces = append(c.graces, *grace)
		}
		if grace != nil && *grace == 0 {
			c.remove(d.GetName())
		} else {
			c.terminate(d.GetName())
		}
		return true, nil, nil
	}
	_, object, err := clienttesting.ObjectReaction(c.pods)(a)
	if pod, ok := object.(*corev1.Pod); ok && err == nil {
		err = c.cache.Update(pod)
	}
	return true, object, err
}

func (c *cluster) setRefusal(refuse func(request string) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refuse = refuse
}

// failing refuses the first n requests of one kind, or with a negative n all.
func failing(kind string, n int, err error) func(string) error {
	return func(request string) error {
		if request != kind || n == 0 {
			return nil
		}
		n--
		return err
	}
}

// Get implements workload.Objects.
func (c *cluster) Get(ref workload.Ref) (*unstructured.Unstructured, error) {
	field, _ := workload.SwitchOf(corev1.ObjectReference{APIVersion: ref.APIVersion, Kind: ref.Kind})
	object, _ := c.workloads.Get(field.GroupVersionResource(), ref.Namespace, ref.Name)
	found, _ := object.(*unstructured.Unstructured)
	return found, nil
}

func (c *cluster) Tell(object corev1.ObjectReference, _, reason, text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.events = append(c.events, fmt.Sprintf("%s %s: %s", object.Name, reason, text))
}

func (c *cluster) Announce(m report.Message, kind, reason string) {
	c.Tell(m.Workload, kind, reason, m.Text)
}

// job is a workload and its pods.
type job struct {
	report.Message
	field workload.Switch
}

// addJob makes a workload named x, with a pod on each of some nodes. These are named x-0 and so on.
func (c *cluster) addJob(kind string, spec map[string]any, nodes ...string) job {
	field := workload.Switches[slices.IndexFunc(workload.Switches, func(s workload.Switch) bool { return s.Kind == kind })]
	object := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": field.APIVersion, "kind": kind, "metadata": map[string]any{"namespace": namespace, "name": "x", "uid": kind}, "spec": map[string]any{"other": "field"},
	}}
	for key, value := range spec {
		object.Object["spec"].(map[string]any)[key] = value
	}
	// The fake cannot tell two unstructured kinds apart, so it learns of this one only.
	c.kinds.AddKnownTypeWithName(object.GroupVersionKind(), &unstructured.Unstructured{})
	c.check(c.workloads.Create(field.GroupVersionResource(), object, namespace, metav1.CreateOptions{FieldManager: "user"}))
	j := job{field: field}
	j.Text, j.Workload = "for another gang", field.Controls(object)
	for i, node := range nodes {
		name := fmt.Sprint("x-", i)
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: namespace, Name: name, UID: types.UID(name), Labels: map[string]string{"training.kubeflow.org/job-name": "x"},
				OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(object, object.GroupVersionKind())},
				Finalizers:      []string{"example.com/other", batchv1.JobTrackingFinalizer},
			},
			Spec: corev1.PodSpec{NodeName: node, SchedulerName: v1alpha1.SchedulerName, RestartPolicy: corev1.RestartPolicyNever},
		}
		c.check(c.pods.Add(pod))
		c.check(c.cache.Add(pod))
		j.Pods = append(j.Pods, pod)
	}
	return j
}

func (j job) whole() Request {
	return Request{Victims: j.Message, Reason: report.Preempted, Whole: true}
}

// begin starts a stop, and returns when it has done all that it can at once.
func (c *cluster) begin(r Request) {
	go c.stopper.Stop(c.t.Context(), r)
	synctest.Wait()
}

// pod returns nil if the pod has gone.
func (c *cluster) pod(name string) *corev1.Pod {
	object, _ := c.pods.Get(podResource, namespace, name)
	pod, _ := object.(*corev1.Pod)
	return pod
}

// terminate deletes pods with a grace period of a minute.
func (c *cluster) terminate(names ...string) {
	for _, name := range names {
		pod := c.pod(name)
		pod.DeletionTimestamp = &metav1.Time{Time: time.Now().Add(time.Minute)}
		c.check(c.pods.Update(podResource, pod, namespace))
		c.check(c.cache.Update(pod))
	}
}

// finish takes a pod out of the watch's sight, as its end does.
func (c *cluster) finish(name string) { c.check(c.cache.Delete(c.pod(name))) }

func (c *cluster) remove(names ...string) {
	for _, name := range names {
		c.finish(name)
		c.check(c.pods.Delete(podResource, namespace, name))
	}
}

// want checks a job's state some seconds from now. Each pod reads r for running, t for terminating or - for gone.
func (c *cluster) want(j job, state string) {
	c.t.Helper()
	pass(6 * time.Second)
	object, _ := c.Get(workload.Ref{APIVersion: j.field.APIVersion, Kind: j.field.Kind, Namespace: namespace, Name: "x"})
	got := map[[2]bool]string{
		{false, false}: "active ", {true, true}: "suspended ", {true, false}: "suspended by its user ", {false, true}: "only labelled ",
	}[[2]bool{j.field.IsSet(object.Object), isLabelled(object)}]
	for _, seen := range j.Pods {
		switch pod := c.pod(seen.Name); {
		case pod == nil:
			got += "-"
		case pod.DeletionTimestamp != nil:
			got += "t"
		default:
			got += "r"
		}
	}
	if got != state {
		c.t.Fatalf("the job is %q, want %q", got, state)
	}
}

func (c *cluster) wantEvents(count int, parts ...string) {
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	matching := slices.DeleteFunc(slices.Clone(c.events), func(e string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(e, part) })
	})
	if len(matching) != count {
		c.t.Errorf("want %d events with %q among %q", count, parts, c.events)
	}
}

func (c *cluster) check(err error) {
	if err != nil {
		c.t.Error(err)
	}
}

// pass moves synctest's clock on, and returns when all goroutines are idle.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
