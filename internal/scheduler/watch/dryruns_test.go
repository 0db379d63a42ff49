package watch

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"gangline.dev/gangline/internal/workload"
)

// admission gives every pod its priority, and a volume with a new name. With a priority below zero
// it refuses, and with zero it never answers.
type admission struct{ priority, requests atomic.Int32 }

func (a *admission) RoundTrip(r *http.Request) (*http.Response, error) {
	n, priority := a.requests.Add(1), a.priority.Load()
	if priority == 0 {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	status := http.StatusCreated
	if priority < 0 || r.URL.Query().Get("dryRun") != metav1.DryRunAll {
		status = http.StatusForbidden
	}
	body := fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p-%[1]d"}, "spec": {"priority": %[2]d, "volumes": [{"name": "token-%[1]d"}]}}`, n, priority)
	return &http.Response{StatusCode: status, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func startDryRuns(t *testing.T, priority int32) (*DryRuns, *admission, *Inbox) {
	a, in := &admission{}, NewInbox()
	a.priority.Store(priority)
	client := must(dynamic.NewForConfig(&rest.Config{Host: "http://in-memory.invalid", Transport: a, QPS: -1}))
	return NewObjects(t.Context(), client, nil, in).NewDryRuns(), a, in
}

func TestADryRunIsRenewedUntilItIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runs, server, in := startDryRuns(t, 1)
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns"}}
		ref := DryRunOf("gang", pod)
		if _, err := runs.Get(ref, pod); !errors.Is(err, workload.ErrLoading) {
			t.Fatalf("at first: got %v", err)
		}
		for i, step := range []struct {
			want int32
			news bool
			next int32
		}{{1, true, 1}, {1, false, -1}, {1, false, 2}, {2, true, 2}} {
			synctest.Wait()
			got, err := runs.Get(ref, pod)
			if news := in.Take() != nil; err != nil || got == nil || *got.Spec.Priority != step.want || news != step.news || int(server.requests.Load()) != i+1 {
				t.Fatalf("step %d: got %v, %v, news %t, after %d requests", i, got, err, news, server.requests.Load())
			}
			server.priority.Store(step.next)
			time.Sleep(dryRunEvery)
		}
		synctest.Wait()
		runs.Forget(ref)
		before := server.requests.Load()
		time.Sleep(time.Hour)
		if more := server.requests.Load() - before; more > 0 {
			t.Errorf("%d requests were made for nobody", more)
		}
	})
}

func TestDryRunsThatHangAreFewAndCountAsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runs, server, in := startDryRuns(t, 0)
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns"}}
		const gangs = 3 * dryRunsAtOnce
		answered := func() (n int) {
			for i := range gangs {
				if admitted, err := runs.Get(DryRunOf(fmt.Sprint(i), pod), pod); admitted == nil && err == nil {
					n++
				}
			}
			return n
		}
		early := answered()
		synctest.Wait()
		if inFlight := server.requests.Load(); early > 0 || inFlight != dryRunsAtOnce {
			t.Errorf("%d were answered at once, with %d in flight", early, inFlight)
		}
		time.Sleep(dryRunWithin)
		synctest.Wait()
		if n := answered(); n != gangs || len(in.Take().Objects) != gangs {
			t.Errorf("%d of %d were answered in time", n, gangs)
		}
	})
}
