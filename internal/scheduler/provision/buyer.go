package provision

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"gangline.dev/gangline/internal/explain"
)

const (
	// lookEvery is the time between rounds while a gang needs nodes or a request stands, and lookIdlyEvery otherwise.
	lookEvery, lookIdlyEvery = time.Second, time.Minute
	// settleFor lets a gang that is about to start, or is still changing, go without a request.
	settleFor = time.Second
	// mostStanding bounds the requests in the cluster. cluster-autoscaler scales up for one in each of its loops.
	mostStanding = 200
	// mostPerRound bounds the requests that are made in one round.
	mostPerRound = 20
	// pausedFor is how long a paused gang keeps a request that has brought it no nodes.
	pausedFor = time.Minute
	// unansweredFor is how long an autoscaler may be silent before the gang is told.
	unansweredFor = 5 * time.Minute
	// givesWayAfter is how long a request that finds no capacity keeps others out, once mostStanding stand.
	givesWayAfter = 10 * time.Minute
	// provisionedFor ends a request whose class never says that its booking has expired.
	provisionedFor = 30 * time.Minute
	// A gang asks again ever more slowly, from and up to these waits.
	firstRetry, slowestRetry = time.Minute, 30 * time.Minute
	// mostErrors is how often in a row a request is refused before its pods speak for themselves.
	mostErrors = 3

	requestedEvent, notProvidedEvent = "NodesRequested", "NodesNotProvided"
)

// Buyer makes, follows and withdraws the requests of the gangs on a board. Each round begins with a fresh
// list of the few requests that stand, so it needs no watch, and no memory of an earlier leader.
type Buyer struct {
	settings Settings
	board    *Board
	api      API
	tell     func(object corev1.ObjectReference, kind, reason, text string)

	// tries has an entry for each request on the board that has been made or tried.
	tries map[types.NamespacedName]*try
	// tidy is false while there may be templates without a request.
	tidy bool
	// unserved is true if the last list of requests found no such kind, or no right to it.
	unserved bool
}

// try is what has become of one order.
type try struct {
	// stands is true if its request was there in the last round.
	stands bool
	// pause is the wait after its last failure, which is over at retryAt.
	pause   time.Duration
	retryAt time.Time
	// errors counts the refusals since it last stood.
	errors int
	told   string
}

// NewBuyer returns a buyer that does nothing until it runs. Tell records an event.
func NewBuyer(s Settings, board *Board, api API, tell func(object corev1.ObjectReference, kind, reason, text string)) *Buyer {
	return &Buyer{settings: s, board: board, api: api, tell: tell, tries: map[types.NamespacedName]*try{}}
}

// Run works until ctx ends. Every gang that needs nodes must be on the board first: any other request is withdrawn.
func (b *Buyer) Run(ctx context.Context) {
	for ctx.Err() == nil {
		busy, err := b.round(ctx, time.Now())
		if err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "ProvisioningRequests could not be brought up to date")
		}
		time.Sleep(lookEvery)
		if !busy && err == nil {
			select {
			case <-b.board.bell:
			case <-time.After(lookIdlyEvery):
			case <-ctx.Done():
			}
		}
	}
}

// round brings the requests up to date, and reports whether the next round has anything to look at.
func (b *Buyer) round(ctx context.Context, now time.Time) (busy bool, err error) {
	requests, err := b.api.Requests(ctx)
	unserved := apierrors.IsNotFound(err) || apierrors.IsForbidden(err)
	if err != nil && !unserved {
		return true, err
	}
	if unserved && !b.unserved {
		klog.FromContext(ctx).Info("The cluster takes no ProvisioningRequests, so the pods of gangs that need nodes are marked Unschedulable", "cause", err)
		// The kind has taken its objects with it, but not their templates. Without rights, nothing can be done.
		b.tidy = apierrors.IsForbidden(err)
	} else if !unserved && b.unserved {
		b.tidy = false
	}
	b.unserved, err = unserved, nil
	wishes := b.board.read()
	maps.DeleteFunc(b.tries, func(id types.NamespacedName, _ *try) bool { return unserved || wishes[id].order == nil })
	standing := map[types.NamespacedName]bool{}
	for i := range requests {
		standing[idOf(&requests[i])] = true
	}
	var line []*Order
	if !unserved {
		b.noteDeleted(wishes, standing, now)
		line = b.line(wishes, standing, now)
		err = b.review(ctx, requests, wishes, standing, len(line), now)
	}
	// This goes before any new request, since one that gets no answer may exist all the same.
	err = errors.Join(err, b.clearTemplates(ctx, standing))
	for _, o := range line[:max(min(len(line), mostPerRound, mostStanding-len(standing)), 0)] {
		b.ask(ctx, o, now)
	}
	b.board.report(unserved, func(id types.NamespacedName) bool { return b.tries[id] != nil && b.tries[id].errors >= mostErrors })
	return len(standing)+len(wishes) > 0, err
}

func idOf(o metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: o.GetNamespace(), Name: o.GetName()}
}

func (b *Buyer) tryOf(o *Order) *try {
	if b.tries[o.id] == nil {
		b.tries[o.id] = &try{}
	}
	return b.tries[o.id]
}

// noteDeleted backs off from the requests that someone else has deleted.
func (b *Buyer) noteDeleted(wishes map[types.NamespacedName]wish, standing map[types.NamespacedName]bool, now time.Time) {
	for id, t := range b.tries {
		if t.stands && !standing[id] {
			b.backOff(wishes[id].order, "it was deleted", now)
		}
	}
}

// line returns the orders that are due for a request. Namespaces take turns, each with its oldest first.
func (b *Buyer) line(wishes map[types.NamespacedName]wish, standing map[types.NamespacedName]bool, now time.Time) (line []*Order) {
	due := map[*Order]time.Time{}
	for id, w := range wishes {
		retryAt := cmp.Or(b.tries[id], &try{}).retryAt
		if !w.paused && !standing[id] && now.Sub(w.since) >= settleFor && !now.Before(retryAt) {
			line, due[w.order] = append(line, w.order), cmp.Or(retryAt, w.order.since)
		}
	}
	slices.SortFunc(line, func(x, y *Order) int { return cmp.Or(due[x].Compare(due[y]), cmp.Compare(x.id.Name, y.id.Name)) })
	taken, turn := map[string]int{}, map[*Order]int{}
	for id := range standing {
		taken[id.Namespace]++
	}
	for _, o := range line {
		turn[o] = taken[o.id.Namespace]
		taken[o.id.Namespace]++
	}
	slices.SortStableFunc(line, func(x, y *Order) int { return cmp.Compare(turn[x], turn[y]) })
	return line
}

// review withdraws the requests that have served their purpose or failed, and takes them out of standing.
func (b *Buyer) review(ctx context.Context, requests []unstructured.Unstructured, wishes map[types.NamespacedName]wish, standing map[types.NamespacedName]bool, inLine int, now time.Time) (err error) {
	for i := range requests {
		r := &requests[i]
		id := idOf(r)
		if r.GetDeletionTimestamp() != nil {
			continue
		}
		crowded := inLine > 0 && len(standing)+inLine > mostStanding
		keep, failure := false, ""
		if w, wanted := wishes[id]; wanted {
			keep, failure = b.follow(w, r, crowded, now)
		}
		if keep {
			continue
		}
		if failed := b.api.DeleteRequest(ctx, id); failed != nil {
			err = cmp.Or(err, failed)
			continue
		}
		if failure != "" {
			b.backOff(wishes[id].order, failure, now)
		} else {
			delete(b.tries, id)
		}
		delete(standing, id)
		b.tidy = false
	}
	return err
}

// follow tells a gang of the answer to its request. If the request is not to be kept, failure says
// what went wrong, or is empty if the gang no longer needs it.
func (b *Buyer) follow(w wish, r *unstructured.Unstructured, crowded bool, now time.Time) (keep bool, failure string) {
	o, a, age := w.order, answerTo(r), now.Sub(r.GetCreationTimestamp().Time)
	t := b.tryOf(o)
	t.stands, t.errors = true, 0
	switch {
	case a.ended != nil:
		return false, explain.AutoscalerSays(a.ended.Type, a.ended.Message)
	case !a.provisioned.IsZero() && now.Sub(a.provisioned) >= provisionedFor:
		return false, "its nodes did not start the gang"
	case !a.provisioned.IsZero():
		b.say(o, corev1.EventTypeNormal, requestedEvent, explain.NodesProvisioned(o.id.Name))
	case w.paused && now.Sub(w.since) >= pausedFor:
		return false, ""
	case a.foundNoCapacity() && crowded && age >= givesWayAfter:
		return false, "it found no capacity, and other gangs wait to ask"
	case a.foundNoCapacity():
		b.say(o, corev1.EventTypeWarning, notProvidedEvent, explain.NoNodesYet(o.id.Name, explain.AutoscalerSays(a.notYet.Reason, a.notYet.Message)))
	case a.notYet != nil:
		b.say(o, corev1.EventTypeNormal, requestedEvent, explain.NoNodesYet(o.id.Name, explain.AutoscalerSays(a.notYet.Reason, a.notYet.Message)))
	case !a.given && age >= unansweredFor:
		b.say(o, corev1.EventTypeWarning, notProvidedEvent, explain.RequestUnanswered(o.id.Name, b.settings.Class))
	}
	return true, ""
}

// ask makes a request. Its templates go first, since the autoscaler may read it at once.
func (b *Buyer) ask(ctx context.Context, o *Order, now time.Time) {
	var err error
	for i := 0; i < len(o.sets) && err == nil; i++ {
		err = b.api.CreateTemplate(ctx, o.template(i))
	}
	if err == nil {
		err = b.api.CreateRequest(ctx, o.request(b.settings))
	}
	t := b.tryOf(o)
	if err == nil {
		t.stands, t.errors = true, 0
		b.say(o, corev1.EventTypeNormal, requestedEvent, explain.NodesRequested(o.id.Name, o.pods()))
		return
	}
	t.errors++
	b.tidy = false
	if t.errors >= mostErrors {
		t.wait(now)
		b.say(o, corev1.EventTypeWarning, notProvidedEvent, explain.RequestRefused(o.id.Name, err.Error()))
	}
}

func (b *Buyer) backOff(o *Order, failure string, now time.Time) {
	t := b.tryOf(o)
	t.stands, b.tidy = false, false
	t.wait(now)
	b.say(o, corev1.EventTypeWarning, notProvidedEvent, explain.RequestEnded(o.id.Name, failure, t.pause))
}

func (t *try) wait(now time.Time) {
	t.pause = min(max(2*t.pause, firstRetry), slowestRetry)
	t.retryAt = now.Add(t.pause)
}

func (b *Buyer) say(o *Order, kind, reason, text string) {
	if t := b.tryOf(o); t.told != text {
		t.told = text
		b.tell(o.owner, kind, reason, text)
	}
}

// clearTemplates deletes the templates whose requests do not stand.
func (b *Buyer) clearTemplates(ctx context.Context, standing map[types.NamespacedName]bool) error {
	if b.tidy {
		return nil
	}
	templates, err := b.api.Templates(ctx)
	for _, id := range templates {
		if !standing[types.NamespacedName{Namespace: id.Namespace, Name: requestOf(id.Name)}] {
			err = cmp.Or(b.api.DeleteTemplate(ctx, id), err)
		}
	}
	b.tidy = err == nil || apierrors.IsForbidden(err)
	return err
}
