package watches

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// leader has what Custom asks of a manager.
type leader struct {
	manager.Manager
	api   *httptest.Server
	added manager.Runnable
}

func (l *leader) GetConfig() *rest.Config     { return &rest.Config{Host: l.api.URL} }
func (l *leader) GetHTTPClient() *http.Client { return l.api.Client() }

func (l *leader) Add(r manager.Runnable) error {
	l.added = r
	return nil
}

func TestCustomWaitsForItsCRD(t *testing.T) {
	const list = `{"apiVersion": "example.com/v1", "kind": "ThingList", "metadata": {"resourceVersion": "1"}, "items": [
		{"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"namespace": "team", "name": "a", "managedFields": [{"manager": "kubectl"}]}}]}`
	var lists atomic.Int32
	mgr := &leader{api: httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Query().Has("watch") {
			http.NotFound(w, r)
			return
		}
		// The CRD is installed after the first list.
		if n := lists.Add(1); n == 1 {
			http.NotFound(w, r)
			return
		}
		_, _ = io.WriteString(w, list)
	}))}
	defer mgr.api.Close()
	informer, err := Custom(mgr, schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "things"})
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	running.Go(func() {
		if err := mgr.added.Start(ctx); err != nil || ctx.Err() == nil {
			t.Errorf("the informer ended before it was stopped, or with an error: %v", err)
		}
	})
	if !toolscache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		t.Fatalf("the informer has not synced after %d lists", lists.Load())
	}
	thing, ok, _ := informer.GetStore().GetByKey("team/a")
	if !ok || len(thing.(metav1.Object).GetManagedFields()) > 0 {
		t.Errorf("the store has %v, want the object without its managed fields", thing)
	}
}
