package watch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

// kinds has the API version and kind of each resource.
var kinds = map[string][2]string{
	"pods": {"v1", "Pod"}, "nodes": {"v1", "Node"}, "poddisruptionbudgets": {"policy/v1", "PodDisruptionBudget"},
	"gputopologies": {"gangline.dev/v1alpha1", "GPUTopology"}, "userquotas": {"gangline.dev/v1alpha1", "UserQuota"},
	"userusages": {"gangline.dev/v1alpha1", "UserUsage"}, "jobs": {"batch/v1", "Job"},
	"rolebindings": {"rbac.authorization.k8s.io/v1", "RoleBinding"}, "roles": {"rbac.authorization.k8s.io/v1", "Role"},
	"gpureservations": {"gangline.dev/v1alpha1", "GPUReservation"}, "clusterroles": {"rbac.authorization.k8s.io/v1", "ClusterRole"},
}

type object = map[string]any

// server answers lists and watches in memory, with field selectors, so that the real clients and
// informers run on synctest's clock.
type server struct {
	t *testing.T

	mu      sync.Mutex
	version int
	objects map[string]map[string]object
	// refusals has the status with which a path that ends in the key is refused.
	refusals map[string]int
	streams  []*stream
	// deaf keeps changes from the open watches.
	deaf bool
}

type stream struct {
	resource string
	selector fields.Selector
	// events is closed to end the watch.
	events chan object
}

func newServer(t *testing.T) *server {
	// The informers end with the test's context, some of them after a back-off.
	t.Cleanup(func() { time.Sleep(time.Minute) })
	return &server{t: t, objects: map[string]map[string]object{}, refusals: map[string]int{}}
}

func (s *server) config() *rest.Config {
	return &rest.Config{Host: "http://in-memory.invalid", Transport: s, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON}}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func selects(selector fields.Selector, o object) bool {
	values := fields.Set{}
	for _, r := range selector.Requirements() {
		values[r.Field], _, _ = unstructured.NestedString(o, strings.Split(r.Field, ".")...)
	}
	return o != nil && selector.Matches(values)
}

// put stores an object, given as JSON without its kind and name. An empty text deletes it.
func (s *server) put(resource, name, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version++
	if s.objects[resource] == nil {
		s.objects[resource] = map[string]object{}
	}
	old := s.objects[resource][name]
	delete(s.objects[resource], name)
	var u unstructured.Unstructured
	if text != "" {
		if err := json.Unmarshal([]byte(text), &u.Object); err != nil {
			s.t.Errorf("%s: %v", text, err)
		}
		u.SetAPIVersion(kinds[resource][0])
		u.SetKind(kinds[resource][1])
		u.SetName(name)
		u.SetResourceVersion(fmt.Sprint(s.version))
		s.objects[resource][name] = u.Object
	}
	for _, w := range s.streams {
		switch was, is := selects(w.selector, old), selects(w.selector, u.Object); {
		case w.resource != resource || s.deaf:
		case was && is:
			w.events <- object{"type": "MODIFIED", "object": u.Object}
		case is:
			w.events <- object{"type": "ADDED", "object": u.Object}
		case was:
			w.events <- object{"type": "DELETED", "object": old}
		}
	}
}

// deafen has the open watches miss all changes until relist.
func (s *server) deafen() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deaf = true
}

// relist ends every watch as too old, and returns when the informers have had the time to list again.
func (s *server) relist() {
	s.mu.Lock()
	for _, w := range s.streams {
		w.events <- object{"type": "ERROR", "object": status(http.StatusGone)}
		close(w.events)
	}
	s.streams, s.deaf = nil, false
	s.mu.Unlock()
	settle()
}

// refuse answers the paths that end in a name with a status, or serves them again if it is 0.
func (s *server) refuse(name string, code int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusals[name] = code
}

// settle moves synctest's clock past every back-off, and returns when all goroutines are idle.
func settle() {
	time.Sleep(time.Minute)
	synctest.Wait()
}

func status(code int) object {
	return object{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": http.StatusText(code)}
}

func (s *server) RoundTrip(r *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	resource, query := path.Base(r.URL.Path), r.URL.Query()
	response := &http.Response{StatusCode: cmp.Or(s.refusals[resource], http.StatusOK), Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}}
	selector := fields.ParseSelectorOrDie(query.Get("fieldSelector"))
	items := slices.DeleteFunc(slices.Collect(maps.Values(s.objects[resource])), func(o object) bool { return !selects(selector, o) })
	meta := object{"resourceVersion": fmt.Sprint(s.version + 1)}
	answer := object{"apiVersion": kinds[resource][0], "kind": kinds[resource][1] + "List", "metadata": meta, "items": items}
	switch {
	case response.StatusCode != http.StatusOK:
		answer = status(response.StatusCode)
	case r.URL.Path == "/apis/batch/v1":
		answer = object{"resources": []object{{"name": "jobs/status", "kind": "Job"}, {"name": "jobs", "kind": "Job"}}}
	case query.Has("watch"):
		w := &stream{resource, selector, make(chan object, 10000)}
		s.streams = append(s.streams, w)
		if query.Has("sendInitialEvents") {
			for _, item := range items {
				w.events <- object{"type": "ADDED", "object": item}
			}
			meta["annotations"] = object{"k8s.io/initial-events-end": "true"}
			w.events <- object{"type": "BOOKMARK", "object": object{"apiVersion": kinds[resource][0], "kind": kinds[resource][1], "metadata": meta}}
		}
		response.Body = w.body(r)
		return response, nil
	}
	response.Body = io.NopCloser(strings.NewReader(string(must(json.Marshal(answer)))))
	return response, nil
}

func (w *stream) body(r *http.Request) io.ReadCloser {
	body, out := io.Pipe()
	go func() {
		defer func() { _ = out.Close() }()
		for {
			select {
			case <-r.Context().Done():
				return
			case event, open := <-w.events:
				if !open {
					return
				}
				_ = json.NewEncoder(out).Encode(event) // The client may have hung up.
			}
		}
	}()
	return body
}
