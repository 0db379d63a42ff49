package report

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	corefake "k8s.io/client-go/kubernetes/typed/core/v1/fake"
	corelisters "k8s.io/client-go/listers/core/v1"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
)

var (
	podResource   = corev1.SchemeGroupVersion.WithResource("pods")
	eventResource = corev1.SchemeGroupVersion.WithResource("events")
)

// cluster is client-go's fake of the core group alone, since the whole fake clientset takes long to
// compile. Its cache of pods shows each write at once.
type cluster struct {
	kubernetes.Interface
	t       *testing.T
	fake    clienttesting.Fake
	tracker clienttesting.ObjectTracker
	cache   cache.Indexer

	mu sync.Mutex
	// refuse returns the error for a write such as "patch pods", or nil.
	refuse func(write string) error
	// writes has the times at which each kind of write succeeded.
	writes map[string][]time.Duration
}

func (c *cluster) CoreV1() coreclient.CoreV1Interface { return &corefake.FakeCoreV1{Fake: &c.fake} }

// newCluster returns a cluster and a reporter that has started.
func newCluster(t *testing.T) (*cluster, *Reporter) {
	c := &cluster{
		t: t, tracker: clienttesting.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder()),
		cache: cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil), writes: map[string][]time.Duration{},
	}
	began := time.Now()
	c.fake.AddReactor("*", "*", func(a clienttesting.Action) (bool, runtime.Object, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		write := a.GetVerb() + " " + a.GetResource().Resource
		if c.refuse != nil {
			if err := c.refuse(write); err != nil {
				return true, nil, err
			}
		}
		_, object, err := clienttesting.ObjectReaction(c.tracker)(a)
		if err != nil {
			return true, nil, err
		}
		c.writes[write] = append(c.writes[write], time.Since(began))
		if pod, ok := object.(*corev1.Pod); ok {
			pod.ResourceVersion = fmt.Sprint(len(c.writes[write]))
			err = c.cache.Update(pod)
		}
		return true, object, err
	})
	r := NewReporter(c, corelisters.NewPodLister(c.cache))
	r.Start(t.Context())
	// A worker that gives way to binds ends a little after the test's context.
	t.Cleanup(func() { time.Sleep(time.Minute) })
	return c, r
}

func (c *cluster) setRefusal(refuse func(write string) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refuse = refuse
}

// failing refuses the first n writes of one kind.
func failing(kind string, n int, err error) func(string) error {
	return func(write string) error {
		if write != kind || n == 0 {
			return nil
		}
		n--
		return err
	}
}

// addGang creates the pods of a Job, and returns a message for them.
func (c *cluster) addGang(name string, pods int) Message {
	m := Message{Workload: corev1.ObjectReference{Kind: "Job", Namespace: "team", Name: name, UID: types.UID(name)}}
	for i := range pods {
		id := fmt.Sprintf("%s-%d", name, i)
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: id, UID: types.UID(id)}}
		c.check(c.tracker.Add(pod))
		c.check(c.cache.Add(pod))
		m.Pods = append(m.Pods, pod)
	}
	return m
}

func (m Message) saying(cause, text string) Message {
	m.Cause, m.Text = cause, text
	return m
}

func (c *cluster) check(err error) {
	if err != nil {
		c.t.Fatal(err)
	}
}

// condition returns the message of a stored pod's condition, or "".
func (c *cluster) condition(pod *corev1.Pod, kind corev1.PodConditionType) string {
	stored, err := c.tracker.Get(podResource, pod.Namespace, pod.Name)
	c.check(err)
	if condition := Condition(stored.(*corev1.Pod), kind); condition != nil {
		return condition.Message
	}
	return ""
}

// events returns the events in order, each as "object reason: message".
func (c *cluster) events() (all []string) {
	list, err := c.tracker.List(eventResource, corev1.SchemeGroupVersion.WithKind("Event"), "team")
	c.check(err)
	for _, e := range list.(*corev1.EventList).Items {
		all = append(all, fmt.Sprintf("%s %s: %s", e.InvolvedObject.Name, e.Reason, e.Message))
	}
	slices.Sort(all)
	return all
}

// times returns when a kind of write succeeded, counted from the start.
func (c *cluster) times(write string) []time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.writes[write])
}

// pass moves synctest's clock on, and returns when all goroutines are idle.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
