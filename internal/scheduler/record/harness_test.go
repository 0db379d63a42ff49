package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

var gangs = schema.GroupResource{Group: "gangline.dev", Resource: "gangs"}

// server stands for the API server. It keeps each status as JSON, which rounds times as the real one does.
type server struct {
	mu       sync.Mutex
	stored   map[types.NamespacedName][]byte
	requests map[string]int
	// fail may refuse a request, and lose may replace the answer to one that took effect.
	fail, lose func(verb, namespace string) error
	// endings has the workloads that have ended, by name. Those in goesOn have not, and any other ends as its pods do.
	endings map[string]Ending
	goesOn  map[string]bool
}

type namespaced struct {
	*server
	namespace string
}

// request runs f on a stored record, which must exist unless the verb is "create".
func (n namespaced) request(verb, name string, f func(types.NamespacedName)) error {
	time.Sleep(5 * time.Millisecond)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.requests[verb]++
	id := types.NamespacedName{Namespace: n.namespace, Name: name}
	if err := n.fail(verb, n.namespace); err != nil {
		return err
	}
	switch exists := n.stored[id] != nil; {
	case verb == "create" && exists:
		return apierrors.NewAlreadyExists(gangs, name)
	case verb != "create" && verb != "list" && !exists:
		return apierrors.NewNotFound(gangs, name)
	}
	f(id)
	return n.lose(verb, n.namespace)
}

func (s *server) decode(id types.NamespacedName) *v1alpha1.Gang {
	g := &v1alpha1.Gang{ObjectMeta: metav1.ObjectMeta{Namespace: id.Namespace, Name: id.Name}}
	if err := json.Unmarshal(s.stored[id], &g.Status); err != nil {
		panic(err)
	}
	return g
}

func (n namespaced) Get(_ context.Context, name string, _ metav1.GetOptions) (g *v1alpha1.Gang, err error) {
	err = n.request("get", name, func(id types.NamespacedName) { g = n.decode(id) })
	return g, err
}

func (n namespaced) List(_ context.Context, o metav1.ListOptions) (*v1alpha1.GangList, error) {
	list := &v1alpha1.GangList{}
	err := n.request("list", "", func(types.NamespacedName) {
		for _, id := range slices.SortedFunc(maps.Keys(n.stored), func(a, b types.NamespacedName) int { return strings.Compare(a.String(), b.String()) }) {
			if id.String() <= o.Continue {
				continue
			}
			if g := n.decode(id); fields.ParseSelectorOrDie(o.FieldSelector).Matches(fields.Set{"status.phase": string(g.Status.Phase)}) {
				list.Items = append(list.Items, *g)
			}
			if len(list.Items) == int(o.Limit) {
				list.Continue = id.String()
				return
			}
		}
	})
	return list, err
}

func (n namespaced) Create(_ context.Context, g *v1alpha1.Gang, _ metav1.CreateOptions) (*v1alpha1.Gang, error) {
	text, err := json.Marshal(g.Status)
	if err != nil {
		return nil, err
	}
	return g, n.request("create", g.Name, func(id types.NamespacedName) { n.stored[id] = text })
}

func (n namespaced) Patch(_ context.Context, name string, _ types.PatchType, patch []byte, _ metav1.PatchOptions, _ ...string) (*v1alpha1.Gang, error) {
	var steps []struct{ Value json.RawMessage }
	if err := json.Unmarshal(patch, &steps); err != nil {
		return nil, err
	}
	return nil, n.request("patch", name, func(id types.NamespacedName) { n.stored[id] = steps[0].Value })
}

func (n namespaced) Delete(_ context.Context, name string, _ metav1.DeleteOptions) error {
	return n.request("delete", name, func(id types.NamespacedName) { delete(n.stored, id) })
}

// world is a server and its leading scheduler, on synctest's clock.
type world struct {
	*testing.T
	*server
	settings Settings
	recorder *Recorder
	stop     func()
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		never := func(string, string) error { return nil }
		w := &world{T: t, settings: Settings{KeepFor: 30 * 24 * time.Hour, MostEnded: 20000}, stop: func() {}, server: &server{
			stored: map[types.NamespacedName][]byte{}, requests: map[string]int{}, fail: never, lose: never,
			endings: map[string]Ending{}, goesOn: map[string]bool{},
		}}
		defer func() { w.stop() }()
		w.lead(nil)
		test(w)
	})
}

// lead replaces the leader. Found gives the new one the gangs that it finds.
func (w *world) lead(found func(map[string]v1alpha1.GangProgress)) {
	w.stop()
	w.recorder = New(func(namespace string) Client { return namespaced{w.server, namespace} }, w.outcome, w.settings)
	ctx, cancel := context.WithCancel(w.Context())
	// A leader goes on without the records that it cannot read.
	progress, _ := w.recorder.Load(ctx)
	if found != nil {
		found(progress)
	}
	var running sync.WaitGroup
	running.Go(func() { w.recorder.Run(ctx) })
	w.stop = func() {
		cancel()
		running.Wait()
	}
}

func (w *world) outcome(_ string, workload v1alpha1.GangWorkload, pods Ending) Ending {
	w.mu.Lock()
	defer w.mu.Unlock()
	if how, ended := w.endings[workload.Name]; ended || w.goesOn[workload.Name] {
		return how
	}
	return pods
}

func (w *world) change(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

// pass lets time go by.
func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) set(g testGang)               { w.recorder.Set(g.key, g.Note, time.Now()) }
func (w *world) leave(g testGang, how Ending) { w.recorder.Leave(g.key, g.Subject, how, time.Now()) }

func (w *world) has(g testGang) (found bool) {
	w.change(func() { found = w.stored[g.Subject.id()] != nil })
	return found
}

func (w *world) status(g testGang) (status v1alpha1.GangStatus) {
	w.Helper()
	if !w.has(g) {
		w.Fatalf("%s has no record", g.key)
	}
	w.change(func() { status = w.decode(g.Subject.id()).Status })
	return status
}

func (w *world) writes() (n int) {
	w.change(func() { n = w.requests["create"] + w.requests["patch"] })
	return n
}

// expect compares a record with a line such as "Queued/TooFewGPUs 2 pods, 8 GPUs 4h: Started Stopped/Preempted".
func (w *world) expect(g testGang, want string) {
	w.Helper()
	s := w.status(g)
	got := fmt.Sprintf("%s %s %.3gh:", strings.TrimSuffix(string(s.Phase)+"/"+s.Reason, "/"), s.Size, float64(int(s.GPUHours*10+0.5))/10)
	for _, e := range s.History {
		got += " " + strings.TrimSuffix(string(e.Event)+"/"+e.Reason, "/")
	}
	if got != want {
		w.Errorf("the record of %s is\n%s, want\n%s", g.key, got, want)
	}
}

// testGang builds notes. Each pod has 4 GPUs.
type testGang struct {
	key string
	Note
}

func job(name string, pods int) testGang {
	return testGang{name, Note{
		Subject: Subject{Namespace: "team", Name: name, Key: name, Workload: v1alpha1.GangWorkload{Kind: "Job", Name: name}},
		Phase:   v1alpha1.GangQueued, Owner: "ann", Minimum: int32(pods), Submitted: time.Now(),
		Members: v1alpha1.GangMembers{Pods: int32(pods), GPUs: int32(4 * pods)},
	}}
}

func lonePod(workload string, index int) testGang {
	g := job(workload, 1)
	g.key, g.Subject.Shared = workload+"-"+strconv.Itoa(index), true
	return g
}

func (g testGang) in(phase v1alpha1.GangPhase, reason string) testGang {
	g.Phase, g.Reason, g.Message = phase, reason, reason
	return g
}

func (g testGang) queued(reason string) testGang { return g.in(v1alpha1.GangQueued, reason) }

// running binds all the pods now.
func (g testGang) running() testGang {
	g.Started = time.Now()
	return g.in(v1alpha1.GangRunning, "").on(int(g.Members.Pods))
}

func (g testGang) on(nodes int) testGang {
	g.Places, g.HeldGPUs = nil, float64(4*nodes)
	for i := range nodes {
		g.Places = append(g.Places, Place{Node: "node-" + strconv.Itoa(i), GPUs: topology.FirstN(4)})
	}
	return g
}

var (
	succeeded = Ending{Phase: v1alpha1.GangSucceeded}
	podFailed = Ending{Phase: v1alpha1.GangFailed, Reason: "PodFailed"}
	errDown   = errors.New("the server is down")
)
