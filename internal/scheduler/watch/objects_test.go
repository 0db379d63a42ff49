package watch

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"

	"gangline.dev/gangline/internal/workload"
)

var trainJob = workload.Ref{APIVersion: "batch/v1", Kind: "Job", Namespace: "team", Name: "train"}

// job has its extra fields of metadata, and then a count in its status.
func job(metadata string, active int) string {
	return fmt.Sprintf(`{"metadata": {"namespace": "team", "managedFields": [{"manager": "kubectl"}]%s}, "status": {"active": %d}}`, metadata, active)
}

func newObjects(t *testing.T) (*server, *Objects, *Inbox) {
	s, in := newServer(t), NewInbox()
	s.put("jobs", "train", job("", 0))
	return s, NewObjects(t.Context(), must(dynamic.NewForConfig(s.config())), must(discovery.NewDiscoveryClientForConfig(s.config())), in), in
}

func TestKindsMayComeAndGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, objects, in := newObjects(t)
		if _, err := objects.Get(trainJob); !errors.Is(err, workload.ErrLoading) {
			t.Fatalf("the first answer is %v", err)
		}
		for _, step := range []struct {
			name                string
			discovery, resource int
			found               bool
			err                 string
		}{
			{name: "served", found: true},
			{name: "removed", discovery: http.StatusNotFound, resource: http.StatusNotFound},
			{name: "discovery fails", discovery: http.StatusInternalServerError, err: "looking up the kind Job"},
			{name: "forbidden", resource: http.StatusForbidden, err: "does not let it list and watch jobs.batch"},
			{name: "served again", found: true},
		} {
			s.refuse("v1", step.discovery)
			s.refuse("jobs", step.resource)
			s.relist()
			got, err := objects.Get(trainJob)
			if (got != nil) != step.found || (err != nil) != (step.err != "") || !strings.Contains(fmt.Sprint(err), step.err) {
				t.Errorf("%s: got %v and the error %v", step.name, got, err)
			}
			if got != nil && got.GetManagedFields() != nil {
				t.Errorf("%s: managed fields are kept", step.name)
			}
			if news := in.Take(); news == nil || !news.Objects[KindOf(trainJob)] {
				t.Errorf("%s: no news of the kind", step.name)
			}
			settle()
			if news := in.Take(); news != nil {
				t.Errorf("%s: news without a change: %v", step.name, news.Objects)
			}
		}
	})
}

func TestNewsTellsAChangeOfStatusFromAnyOther(t *testing.T) {
	for name, c := range map[string]struct {
		states []string
		want   bool
	}{
		"status":            {[]string{job("", 1)}, false},
		"spec":              {[]string{job(`, "generation": 2`, 0)}, true},
		"spec, then status": {[]string{job(`, "generation": 2`, 0), job(`, "generation": 2`, 1)}, true},
		"labels":            {[]string{job(`, "labels": {"a": "b"}`, 0)}, true},
		"annotations":       {[]string{job(`, "annotations": {"a": "b"}`, 0)}, true},
		"owners":            {[]string{job(`, "ownerReferences": [{"name": "set"}]`, 0)}, true},
		"made again":        {[]string{job(`, "uid": "new"`, 0)}, true},
		"being deleted":     {[]string{job(`, "deletionTimestamp": "2026-01-01T00:00:00Z"`, 0)}, true},
		"deleted":           {[]string{""}, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, objects, in := newObjects(t)
			_, _ = objects.Get(trainJob) // This starts the watch.
			settle()
			in.Take()
			for _, state := range c.states {
				s.put("jobs", "train", state)
			}
			synctest.Wait()
			if news := in.Take(); news == nil || !maps.Equal(news.Objects, map[workload.Ref]bool{trainJob: c.want}) {
				t.Errorf("%s: the news is %+v, want %v for the Job alone", name, news, c.want)
			}
		})
	}
}

func TestManyReadersShareOneWatchAndNeverGoBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const last = 50
		s, objects, _ := newObjects(t)
		var readers sync.WaitGroup
		for range 8 {
			readers.Go(func() {
				var seen int64
				for range 2 * last {
					got, err := objects.Get(trainJob)
					switch {
					case err == nil && got.GetGeneration() >= seen && objects.Asked() == 1:
						seen = got.GetGeneration()
					case seen > 0 || !errors.Is(err, workload.ErrLoading):
						t.Errorf("after generation %d: %v and the error %v, of %d kinds", seen, got, err, objects.Asked())
					}
					time.Sleep(time.Millisecond)
				}
				if seen != last {
					t.Errorf("saw generation %d last, want %d", seen, last)
				}
			})
		}
		for generation := 1; generation <= last; generation++ {
			time.Sleep(time.Millisecond)
			s.put("jobs", "train", job(fmt.Sprintf(`, "generation": %d`, generation), 0))
		}
		readers.Wait()
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(s.streams) != 1 {
			t.Errorf("%d watches are open, want 1", len(s.streams))
		}
	})
}
