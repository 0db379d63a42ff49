package record

import (
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	workersPerLane = 2
	requestTimeout = 15 * time.Second
	// tidyEvery is how often old records are looked for, and a list that failed is tried again.
	tidyEvery = time.Minute
	pageSize  = 500
)

// These select the stored records by their phase.
const (
	succeededRecords = "status.phase=" + string(v1alpha1.GangSucceeded)
	failedRecords    = "status.phase=" + string(v1alpha1.GangFailed)
	liveRecords      = "status.phase!=" + string(v1alpha1.GangSucceeded) + ",status.phase!=" + string(v1alpha1.GangFailed)
)

// Settings say how long and how many of the records that have ended are kept.
type Settings struct {
	KeepFor   time.Duration
	MostEnded int
}

// Client is the typed client for the records of one namespace, or of all.
type Client interface {
	Get(context.Context, string, metav1.GetOptions) (*v1alpha1.Gang, error)
	List(context.Context, metav1.ListOptions) (*v1alpha1.GangList, error)
	Create(context.Context, *v1alpha1.Gang, metav1.CreateOptions) (*v1alpha1.Gang, error)
	Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (*v1alpha1.Gang, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

// Outcome says how a workload without pods has ended, given how its last pods did. It must answer
// from a cache, and is called on the recorder's own goroutines.
type Outcome func(namespace string, workload v1alpha1.GangWorkload, pods Ending) Ending

// Recorder keeps the records. A new leader calls Load, leaves a note for each gang that it finds, and
// then calls Run. Set, Shrunk, Leave and Bound never wait, and may be called from any goroutine.
type Recorder struct {
	client  func(namespace string) Client
	outcome Outcome
	lanes   *lanes
	// loaded is true if Load got the records that have not ended.
	loaded bool

	// inboxMu guards inbox, which has the notes that are still to be folded into the book.
	inboxMu sync.Mutex
	inbox   []func()
	posted  chan struct{}

	// mu guards the book and its entries. It is never held during a request.
	mu   sync.Mutex
	book book
}

// New returns a recorder that has written nothing yet.
func New(client func(namespace string) Client, outcome Outcome, settings Settings) *Recorder {
	lanes := newLanes()
	return &Recorder{
		client: client, outcome: outcome, lanes: lanes, posted: make(chan struct{}, 1),
		book: book{settings: settings, lanes: lanes, entries: map[types.NamespacedName]*entry{}, gangs: map[string]*entry{}},
	}
}

// Set says how things stand with the gang that has this key.
func (r *Recorder) Set(key string, n Note, now time.Time) {
	r.post(func() { r.book.set(key, n, now) })
}

// Shrunk says that members above the gang's minimum were evicted.
func (r *Recorder) Shrunk(key, reason, message string, now time.Time) {
	r.post(func() { r.book.shrunk(key, reason, message, now) })
}

// Leave says that a gang has no pod that waits or runs, and how the last ones ended.
func (r *Recorder) Leave(key string, subject Subject, how Ending, now time.Time) {
	r.post(func() { r.book.leave(key, subject, how, now) })
}

// Bound says that a pod has just been bound. Records give way while binds follow each other closely.
func (r *Recorder) Bound() { r.lanes.lastBind.Store(new(time.Now())) }

func (r *Recorder) post(note func()) {
	r.inboxMu.Lock()
	r.inbox = append(r.inbox, note)
	r.inboxMu.Unlock()
	select {
	case r.posted <- struct{}{}:
	default:
	}
}

// edit calls f with the book locked and up to date with all notes.
func (r *Recorder) edit(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inboxMu.Lock()
	notes := r.inbox
	r.inbox = nil
	r.inboxMu.Unlock()
	for _, note := range notes {
		note()
	}
	f()
}

// Load reads the records that have not ended, and returns the progress in them by the key of its gang.
// After an error the leader must do without; Run then reads the records later.
func (r *Recorder) Load(ctx context.Context) (map[string]v1alpha1.GangProgress, error) {
	records, err := r.list(ctx, liveRecords)
	if err != nil {
		return nil, err
	}
	progress := map[string]v1alpha1.GangProgress{}
	for _, record := range records {
		for _, p := range record.Status.Progress {
			progress[p.Key] = p
		}
	}
	r.edit(func() { r.book.inherit(records, time.Now()) })
	r.loaded = true
	return progress, nil
}

// list returns the records that the selectors match, and of those that have ended only what the book needs.
func (r *Recorder) list(ctx context.Context, selectors ...string) (records []v1alpha1.Gang, err error) {
	for _, selector := range selectors {
		options := metav1.ListOptions{FieldSelector: selector, Limit: pageSize}
		for more := true; more; more = options.Continue != "" {
			pageCtx, cancel := context.WithTimeout(ctx, requestTimeout)
			page, err := r.client(metav1.NamespaceAll).List(pageCtx, options)
			cancel()
			if err != nil {
				return nil, fmt.Errorf("listing the records of gangs: %w", err)
			}
			for _, g := range page.Items {
				if g.Status.Phase.Ended() {
					g.Status = v1alpha1.GangStatus{Phase: g.Status.Phase, Since: g.Status.Since}
				}
				records = append(records, v1alpha1.Gang{ObjectMeta: metav1.ObjectMeta{Namespace: g.Namespace, Name: g.Name}, Status: g.Status})
			}
			options.Continue = page.Continue
		}
	}
	return records, nil
}

// Run writes and deletes records until the context ends. A loaded record whose gang has had no note
// by then is taken to have no pods.
func (r *Recorder) Run(ctx context.Context) {
	var all sync.WaitGroup
	defer all.Wait()
	for l := range laneCount {
		defer r.lanes.queues[l].ShutDown()
		for range workersPerLane {
			all.Go(func() { r.work(ctx, l) })
		}
	}
	all.Go(func() { r.tidy(ctx) })
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.posted:
			r.edit(func() {})
		}
	}
}

// tidy reads the records that Load has left, and from then on has them deleted when they are old.
func (r *Recorder) tidy(ctx context.Context) {
	unread := []string{succeededRecords, failedRecords}
	if !r.loaded {
		unread = append(unread, liveRecords)
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		records, err := r.list(ctx, unread...)
		if err == nil {
			unread = nil
		} else if ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Old records are not deleted until they can be read")
		}
		r.edit(func() { r.book.inherit(records, time.Now()) })
	}, tidyEvery)
}
