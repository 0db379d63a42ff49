package watch

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"gangline.dev/gangline/internal/apiclient"
)

// standby returns watches whose informers have filled, before CatchUp.
func standby(t *testing.T, s *server) (*Watches, *Inbox) {
	in, client := NewInbox(), must(kubernetes.NewForConfig(s.config()))
	factory := informers.NewSharedInformerFactory(client, 0)
	w := must(New(factory, client, must(apiclient.New(s.config())).REST, in))
	factory.Start(t.Context().Done())
	settle()
	return w, in
}

func pod(uid, scheduler, node, phase string) string {
	return fmt.Sprintf(`{"metadata": {"namespace": "team", "uid": %q}, "spec": {"schedulerName": %q, "nodeName": %q, "containers": [{"name": "main"}]},
		"status": {"phase": %q}}`, uid, scheduler, node, phase)
}

func entries[K ~string, V any](what string, changed map[K]*V) (all []string) {
	for key, object := range changed {
		if object == nil {
			key += " gone"
		}
		all = append(all, what+" "+string(key))
	}
	return all
}

func summary(n *News) string {
	n = cmp.Or(n, &News{})
	all := slices.Concat(entries("pod", n.Pods), entries("finished", n.Finished), entries("node", n.Nodes),
		entries("topology", n.Topologies), entries("quota", n.Quotas), entries("usage", n.Usages))
	if n.OthersChanged {
		all = append(all, "others")
	}
	slices.Sort(all)
	return strings.Join(all, ", ")
}

func TestChangesBecomeNews(t *testing.T) {
	const gpuPod = `{"metadata": {"uid": "b"}, "spec": {"containers": [{"resources": {"limits": {"nvidia.com/gpu": "1"}}}]}}`
	type change struct{ resource, name, text string }
	for name, c := range map[string]struct {
		changes []change
		// missed is set if the watch is down while the changes happen.
		missed bool
		want   string
	}{
		"a pod is bound":                  {changes: []change{{"pods", "trainer", pod("a", "gangline", "n1", "Pending")}}, want: "pod a"},
		"a pod is deleted":                {changes: []change{{"pods", "trainer", ""}}, want: "pod a gone"},
		"a pod comes and goes":            {changes: []change{{"pods", "brief", pod("b", "gangline", "", "Pending")}, {"pods", "brief", ""}}, want: "pod b gone"},
		"a pod succeeds":                  {changes: []change{{"pods", "trainer", pod("a", "gangline", "n1", "Succeeded")}}, want: "finished a, pod a"},
		"another scheduler's pod fails":   {changes: []change{{"pods", "web", pod("b", "default-scheduler", "n1", "Failed")}}},
		"another scheduler's GPU pod":     {changes: []change{{"pods", "notebook", gpuPod}}, want: "pod b"},
		"a deletion is missed":            {changes: []change{{"pods", "trainer", ""}}, missed: true, want: "node n1, pod a gone"},
		"a pod is made again meanwhile":   {changes: []change{{"pods", "trainer", pod("b", "gangline", "", "Pending")}}, missed: true, want: "node n1, pod a gone, pod b"},
		"one node goes and another comes": {changes: []change{{"nodes", "n1", ""}, {"nodes", "n2", "{}"}}, want: "node n1 gone, node n2"},
		"a disruption budget":             {changes: []change{{"poddisruptionbudgets", "few", "{}"}}, want: "others"},
		"a UserUsage comes and goes":      {changes: []change{{"userusages", "user-a", "{}"}, {"userusages", "user-a", ""}}, want: "usage user-a"},
		"Gangline's kinds": {
			changes: []change{{"gputopologies", "n1", "{}"}, {"userquotas", "all", "{}"}, {"userusages", "user-a", "{}"}},
			want:    "quota all, topology n1, usage user-a",
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newServer(t)
			s.put("nodes", "n1", "{}")
			s.put("pods", "trainer", pod("a", "gangline", "", "Pending"))
			w, in := standby(t, s)
			if news := in.Take(); news != nil {
				t.Fatalf("a standby has news: %s", summary(news))
			}
			w.CatchUp(t.Context())
			if got := summary(in.Take()); got != "node n1, pod a" {
				t.Fatalf("a new leader starts with %q, want the whole cluster", got)
			}
			if c.missed {
				s.deafen()
			}
			for _, change := range c.changes {
				s.put(change.resource, change.name, change.text)
			}
			if c.missed {
				s.relist()
			}
			synctest.Wait()
			if got := summary(in.Take()); got != c.want {
				t.Errorf("%s: the news is %q, want %q", name, got, c.want)
			}
		})
	}
}

func TestNewLeaderWaitsUntilItSeesItsPredecessorsBinds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(t)
		s.put("pods", "trainer", pod("a", "gangline", "", "Pending"))
		s.put("pods", "earlier", pod("b", "gangline", "n1", "Failed"))
		w, in := standby(t, s)
		s.deafen()
		s.put("pods", "trainer", pod("a", "gangline", "n1", "Pending"))
		var first atomic.Pointer[News]
		go func() {
			w.CatchUp(t.Context())
			first.Store(in.Take())
		}()
		settle()
		if first.Load() != nil {
			t.Fatal("it has caught up while its watch shows a bound pod as waiting")
		}
		s.relist()
		news := first.Load()
		if news == nil || news.Pods["a"].Spec.NodeName != "n1" {
			t.Fatalf("it starts with %+v, want the pod on its node", news)
		}
		if p := news.Finished["b"]; p == nil || p.Status.Phase != corev1.PodFailed || p.Spec.NodeName != "n1" || len(p.Spec.Containers) > 0 {
			t.Errorf("the finished pod is %v, want its phase and node without its containers", p)
		}
	})
}

func TestLeaderWorksWithoutTheBookingsCRDAndHearsOfThemOnceItIsThere(t *testing.T) {
	for _, refusal := range []int{0, http.StatusNotFound, http.StatusForbidden} {
		synctest.Test(t, func(t *testing.T) {
			s := newServer(t)
			s.put("gpureservations", "power", "{}")
			s.refuse("gpureservations", refusal)
			w, in := standby(t, s)
			w.CatchUp(t.Context())
			if refusal != 0 {
				s.refuse("gpureservations", 0)
				settle()
			}
			if news := in.Take(); news == nil || news.Bookings["power"] == nil {
				t.Errorf("after the status %d, the news is %+v", refusal, news)
			}
		})
	}
}
