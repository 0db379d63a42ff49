package report

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"gangline.dev/gangline/internal/apiclient"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// queueServer holds the GangQueue in memory, and takes a second for each request.
type queueServer struct {
	mu     sync.Mutex
	stored *v1alpha1.GangQueueStatus
	away   bool
	// written has the GPUs of each view that was stored.
	written []int32
}

func (s *queueServer) RoundTrip(r *http.Request) (*http.Response, error) {
	time.Sleep(time.Second)
	s.mu.Lock()
	defer s.mu.Unlock()
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	var created v1alpha1.GangQueue
	var patch []struct{ Value json.RawMessage }
	var err error
	switch {
	case s.away:
		return nil, errAway
	case s.stored == nil && r.Method != http.MethodPost:
		w.WriteHeader(http.StatusNotFound)
		return w.Result(), nil
	case r.Method == http.MethodPost:
		err = json.NewDecoder(r.Body).Decode(&created)
		s.stored, s.written = &created.Status, append(s.written, created.Status.GPUs)
	case r.Method == http.MethodPatch:
		err = json.NewDecoder(r.Body).Decode(&patch)
		if err == nil {
			err = json.Unmarshal(patch[0].Value, &created.Status)
		}
		s.stored, s.written = &created.Status, append(s.written, created.Status.GPUs)
	}
	_, _ = w.WriteString(`{"apiVersion": "gangline.dev/v1alpha1", "kind": "GangQueue", "metadata": {"name": "gangline"}}`)
	return w.Result(), err
}

// with runs f between two requests.
func (s *queueServer) with(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func newPublisher(t *testing.T) (*queueServer, *Publisher) {
	s := &queueServer{}
	config := &rest.Config{Host: "http://in-memory.invalid", Transport: s, QPS: -1}
	client, err := apiclient.New(config)
	if err != nil {
		t.Fatal(err)
	}
	p := NewPublisher(client, metadata.NewForConfigOrDie(config))
	go p.Run(t.Context())
	// A request that is under way ends after the test's context.
	t.Cleanup(func() { time.Sleep(time.Minute) })
	return s, p
}

func TestWhichViewsArePublished(t *testing.T) {
	offer := func(p *Publisher, gpus int32) { p.Offer(&v1alpha1.GangQueueStatus{GPUs: gpus}) }
	// Each case acts once view 1 is stored.
	for name, c := range map[string]struct {
		act  func(*queueServer, *Publisher)
		want []int32
	}{
		"the same view again": {func(_ *queueServer, p *Publisher) { offer(p, 1) }, []int32{1}},
		"views faster than the server": {func(_ *queueServer, p *Publisher) {
			for gpus := int32(2); gpus <= 50; gpus++ {
				offer(p, gpus)
				pass(time.Millisecond)
			}
		}, []int32{1, 2, 50}},
		"somebody deletes it": {func(s *queueServer, p *Publisher) {
			s.with(func() { s.stored = nil })
			offer(p, 2)
		}, []int32{1, 2}},
		"an outage": {func(s *queueServer, p *Publisher) {
			s.with(func() { s.away = true })
			offer(p, 2)
			pass(time.Minute)
			s.with(func() { s.away = false })
		}, []int32{1, 2}},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, p := newPublisher(t)
			offer(p, 1)
			pass(3 * time.Second)
			c.act(s, p)
			pass(4 * republishEvery)
			s.with(func() {
				if !slices.Equal(s.written, c.want) {
					t.Errorf("%s: views %v were written, want %v", name, s.written, c.want)
				}
			})
		})
	}
}

func TestLongListsAreCutToFitOneObject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const each = 1000
		s, p := newPublisher(t)
		long := strings.Repeat("x", 1000)
		p.Offer(&v1alpha1.GangQueueStatus{
			Waiting: slices.Repeat([]v1alpha1.WaitingGang{{Message: long}}, each),
			Nodes:   []v1alpha1.NodeUse{{Name: "node-1"}},
			Running: slices.Repeat([]v1alpha1.RunningGang{{Places: []v1alpha1.Place{{Node: long}}}}, each),
		})
		pass(3 * time.Second)
		s.with(func() {
			text, _ := json.Marshal(s.stored)
			running, _ := json.Marshal(s.stored.Running)
			if len(text) > 1<<20 || len(s.stored.Waiting) < 300 || len(s.stored.Nodes) != 1 || len(running) <= nodeBytes {
				t.Errorf("%d bytes with %d waiting gangs, %d nodes and %d bytes of running gangs, which should get the bytes that the nodes leave",
					len(text), len(s.stored.Waiting), len(s.stored.Nodes), len(running))
			}
		})
	})
}

func TestEstimatesTakeFewGangsOffTheListAndNoBytesPastItsBounds(t *testing.T) {
	listed := func(e *v1alpha1.StartEstimate, nodes int) (gangs, estimates, bytes int) {
		view := &v1alpha1.GangQueueStatus{
			Waiting: slices.Repeat([]v1alpha1.WaitingGang{{Message: strings.Repeat("x", 180), Estimate: e}}, 3000),
			Nodes:   slices.Repeat([]v1alpha1.NodeUse{{Name: strings.Repeat("x", 100)}}, nodes),
			Running: slices.Repeat([]v1alpha1.RunningGang{{Places: []v1alpha1.Place{{Node: strings.Repeat("x", 100)}}}}, nodes),
		}
		cut(view)
		text, _ := json.Marshal(view)
		return len(view.Waiting), strings.Count(string(text), `"estimate"`), len(text)
	}
	longest := &v1alpha1.StartEstimate{Start: new(metav1.Now()), Bound: "Earliest", Cause: "OthersUnknown"}
	without, _, _ := listed(nil, 10)
	if gangs, estimates, _ := listed(longest, 10); gangs < without-100 || estimates != gangs {
		t.Errorf("beside few nodes, %d gangs are listed with %d estimates, and %d without any", gangs, estimates, without)
	}
	for _, nodes := range []int{2000, 5000} {
		if _, estimates, bytes := listed(longest, nodes); estimates < firstEstimates || bytes > waitingBytes+nodeBytes+runningBytes+1000 {
			t.Errorf("beside %d nodes, %d estimates make %d bytes", nodes, estimates, bytes)
		}
	}
}

func TestMovesTakeNoBytesPastTheBoundsAndCountWhatIsCut(t *testing.T) {
	long := []v1alpha1.Place{{Node: strings.Repeat("x", 1000)}}
	view := &v1alpha1.GangQueueStatus{
		Running: slices.Repeat([]v1alpha1.RunningGang{{Places: long}}, 2000),
		Defrag:  &v1alpha1.Defrag{Gangs: slices.Repeat([]v1alpha1.DefragGang{{Alike: 1, DefragOutcome: v1alpha1.DefragOutcome{Opens: long}}}, 100)},
	}
	cut(view)
	text, _ := json.Marshal(view)
	if d := view.Defrag; len(text) > waitingBytes+nodeBytes+runningBytes+1000 || len(d.Gangs) < 10 || 2*len(d.Gangs)+int(d.Unexamined) != 200 {
		t.Errorf("%d bytes with %d gangs, and %d left out", len(text), len(d.Gangs), d.Unexamined)
	}
}
