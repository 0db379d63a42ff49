package provision

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/preflight"
)

// world is an API server in memory, a clock, and the buyer that leads.
type world struct {
	t         *testing.T
	now       time.Time
	requests  map[types.NamespacedName]*unstructured.Unstructured
	templates map[types.NamespacedName]bool
	// listErr and createErr are the answers to those calls for requests.
	listErr, createErr error
	made               int
	event              string

	board *Board
	buyer *Buyer
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, now: time.Unix(1e9, 0), requests: map[types.NamespacedName]*unstructured.Unstructured{}, templates: map[types.NamespacedName]bool{}}
	w.newLeader()
	return w
}

func (w *world) newLeader() {
	w.board = NewBoard(func() {})
	w.buyer = NewBuyer(atomic, w.board, w, func(_ corev1.ObjectReference, _, reason, text string) { w.event = reason + ": " + text })
}

func (w *world) Requests(context.Context) (list []unstructured.Unstructured, _ error) {
	if w.listErr != nil {
		return nil, w.listErr
	}
	for _, r := range w.requests {
		list = append(list, *r)
	}
	return list, nil
}

func (w *world) CreateRequest(_ context.Context, r *unstructured.Unstructured) error {
	if !w.templates[types.NamespacedName{Namespace: r.GetNamespace(), Name: r.GetName() + "-0"}] {
		w.t.Errorf("%s comes before its template", r.GetName())
	}
	if w.createErr == nil {
		r.SetCreationTimestamp(metav1.NewTime(w.now))
		w.requests[idOf(r)] = r
		w.made++
	}
	return w.createErr
}

func (w *world) DeleteRequest(_ context.Context, id types.NamespacedName) error {
	delete(w.requests, id)
	return nil
}

func (w *world) Templates(context.Context) ([]types.NamespacedName, error) {
	return slices.Collect(maps.Keys(w.templates)), nil
}

func (w *world) CreateTemplate(_ context.Context, t *corev1.PodTemplate) error {
	w.templates[idOf(t)] = true
	return nil
}

func (w *world) DeleteTemplate(_ context.Context, id types.NamespacedName) error {
	delete(w.templates, id)
	return nil
}

func (w *world) ask(namespace, name string, pods int) (o *Order, requested bool) {
	g := gangOf(namespace, name, pods)
	g.Since = w.now
	o = atomic.NewOrder(g)
	return o, w.board.Ask(g.Key, o, w.now)
}

// after runs a round some time later.
func (w *world) after(d time.Duration) {
	w.t.Helper()
	w.now = w.now.Add(d)
	if _, err := w.buyer.round(w.t.Context(), w.now); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) answer(id types.NamespacedName, kind, status, reason string) {
	w.requests[id].Object["status"] = map[string]any{"conditions": []any{map[string]any{
		"type": kind, "status": status, "reason": reason, "message": "no luck", "lastTransitionTime": w.now.UTC().Format(time.RFC3339),
	}}}
}

// has checks that just these orders stand, each with its one template.
func (w *world) has(when string, orders ...*Order) {
	w.t.Helper()
	lacks := func(o *Order) bool { return w.requests[o.id] == nil }
	if len(w.requests) != len(orders) || len(w.templates) != len(orders) || slices.ContainsFunc(orders, lacks) {
		w.t.Fatalf("%s there are the requests %v and the templates %v, want %d of each", when, slices.Collect(maps.Keys(w.requests)), w.templates, len(orders))
	}
}

func (w *world) told(parts ...string) {
	w.t.Helper()
	for _, part := range parts {
		if !strings.Contains(w.event, part) {
			w.t.Errorf("the last event lacks %q: %s", part, w.event)
		}
	}
}

func TestARequestFollowsItsGang(t *testing.T) {
	w := newWorld(t)
	four, requested := w.ask("a", "train", 4)
	if !requested {
		t.Fatal("its pods must speak for themselves")
	}
	w.after(0)
	w.has("before the gang has settled")
	w.after(settleFor)
	w.has("then", four)
	w.told(requestedEvent, "4 pods")

	six, _ := w.ask("a", "train", 6)
	w.after(settleFor)
	w.has("once it has grown", six)
	w.answer(six.id, "Provisioned", "True", "")
	w.board.Pause("a/train", w.now)
	w.after(2 * pausedFor)
	w.has("while its nodes get ready", six)
	w.board.Withdraw("a/train")
	w.after(0)
	w.has("once it has started")
	if len(w.buyer.tries) > 0 {
		t.Error("the buyer remembers it")
	}
}

func TestAPausedGangGivesUpARequestThatBroughtNothing(t *testing.T) {
	w := newWorld(t)
	o, _ := w.ask("a", "train", 4)
	w.after(settleFor)
	w.board.Pause("a/train", w.now)
	w.after(pausedFor - time.Second)
	w.has("at first", o)
	w.after(time.Second)
	w.after(time.Hour)
	w.has("in the end")
}

func TestAnEndedRequestIsMadeAgainEverMoreSlowly(t *testing.T) {
	for _, end := range []string{"Failed", "BookingExpired", "CapacityRevoked", "deleted", "did not start"} {
		w := newWorld(t)
		o, _ := w.ask("a", "train", 4)
		w.after(settleFor)
		for _, minutes := range []int{1, 2, 4, 8, 16, 30, 30} {
			switch end {
			case "deleted":
				delete(w.requests, o.id)
			case "did not start":
				w.answer(o.id, "Provisioned", "True", "")
				w.now = w.now.Add(provisionedFor)
			default:
				w.answer(o.id, end, "True", "")
			}
			w.after(0)
			w.told(notProvidedEvent, end, "asks again in")
			w.after(time.Duration(minutes)*time.Minute - time.Second)
			w.has(end + ": during the back-off")
			if _, requested := w.ask("a", "train", 4); !requested {
				t.Fatalf("%s: the pods would be bought for one by one", end)
			}
			w.after(time.Second)
			w.has(end+": after it", o)
		}
	}
}

func TestARequestWithoutNodesStaysAndIsReported(t *testing.T) {
	w := newWorld(t)
	o, _ := w.ask("a", "train", 4)
	w.after(settleFor)
	w.after(unansweredFor)
	w.told(notProvidedEvent, "No autoscaler has answered")
	w.answer(o.id, "Provisioned", "False", "CapacityIsNotFound")
	w.after(24 * time.Hour)
	w.told(notProvidedEvent, "CapacityIsNotFound: no luck")
	w.has("a day later", o)
}

func TestANewLeaderKeepsWhatHoldsAndClearsTheRest(t *testing.T) {
	w := newWorld(t)
	kept, _ := w.ask("a", "train", 4)
	w.ask("a", "gone", 4)
	w.after(settleFor)
	w.templates[types.NamespacedName{Namespace: "a", Name: "half-made-0"}] = true
	w.newLeader()
	w.ask("a", "train", 4)
	w.after(0)
	w.after(time.Minute)
	w.has("under the new leader", kept)
	if w.made != 2 {
		t.Errorf("%d requests were made, want the first 2", w.made)
	}
}

func TestPodsSpeakForThemselvesWhileNoRequestCanBeMade(t *testing.T) {
	kind := preflight.ProvisioningRequests.GroupResource()
	for name, fail := range map[string]func(*world){
		"no kind":   func(w *world) { w.listErr = apierrors.NewNotFound(kind, "") },
		"no rights": func(w *world) { w.listErr = apierrors.NewForbidden(kind, "", errors.New("no")) },
		"refused":   func(w *world) { w.createErr = apierrors.NewForbidden(kind, "", errors.New("exceeded quota")) },
	} {
		w := newWorld(t)
		o, _ := w.ask("a", "train", 4)
		expect := func(want bool) {
			t.Helper()
			_, changed := w.board.Changed()["a/train"]
			if _, requested := w.ask("a", "train", 4); requested != want || !changed {
				t.Errorf("%s: requested is %t and changed %t, want %t and true", name, requested, changed, want)
			}
		}
		fail(w)
		for range mostErrors + 1 {
			w.after(settleFor)
		}
		w.has(name)
		expect(false)
		w.listErr, w.createErr = nil, nil
		w.after(firstRetry)
		w.has(name+" is over, and", o)
		expect(true)
	}
}

func TestALongLineMakesFewRequestsAndStarvesNobody(t *testing.T) {
	w := newWorld(t)
	for i := range 2000 {
		w.ask("sweep", fmt.Sprint("run-", i), 2)
	}
	fill := func() {
		for range mostStanding/mostPerRound + 1 {
			before := w.made
			w.after(settleFor)
			if w.made-before > mostPerRound || len(w.requests) > mostStanding {
				t.Fatalf("a round made %d requests, and %d stand", w.made-before, len(w.requests))
			}
		}
	}
	fill()
	late, _ := w.ask("other", "train", 4)
	stuck := slices.Collect(maps.Keys(w.requests))
	// The first has its place in a cloud's queue.
	w.answer(stuck[0], "Provisioned", "False", "Queued")
	for _, id := range stuck[1:] {
		w.answer(id, "Provisioned", "False", "CapacityIsNotFound")
	}
	fill()
	if w.made != mostStanding {
		t.Fatalf("%d requests were made at first, want %d", w.made, mostStanding)
	}
	w.after(givesWayAfter)
	if w.requests[late.id] == nil || w.requests[stuck[0]] == nil {
		t.Error("the other namespace's gang still waits, or the queued request has lost its place")
	}
	fill()
	if w.made != 2*mostStanding-1 || len(w.templates) != mostStanding {
		t.Errorf("%d requests were made in all and %d templates stand", w.made, len(w.templates))
	}
}
