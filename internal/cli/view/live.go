package view

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/topology"
)

const (
	joinTimeout = 5 * time.Second
	// probeEvery is how often the API server is asked for a sign of life.
	probeEvery = time.Second
	// longestSilence is how long it may send nothing before it counts as out of reach.
	longestSilence = 5 * time.Second
)

var errSilent = errors.New("the connection timed out")

// Live follows some sources. It is safe for concurrent use.
type Live struct {
	api     *connection
	sources []*follower
	// named follow the scopes that give names.
	named   []*follower
	wirings topology.Wirings

	// mu guards the fields below.
	mu      sync.Mutex
	version uint64
	// changed is closed and replaced when the version rises.
	changed chan struct{}
	// session is the context of all requests. It is ended and replaced when the API server falls silent.
	session    context.Context
	endSession context.CancelCauseFunc
	// byPod is that of the last join. It is replaced, never changed.
	byPod map[types.UID]string
}

// Watch follows one or more sources until the context ends, and joins the Queue to the names within a
// reach. It returns once each has been read or has failed; those that fail are tried again. The client
// must come from NewClient.
func Watch(ctx context.Context, api client.WithWatch, reach Reach, sources ...Source) (*Live, error) {
	connected, ok := api.(*connection)
	if !ok {
		return nil, errors.New("watching needs a client from NewClient")
	}
	// Failures are shown as Problems, and not also logged over the user's screen.
	ctx = logr.NewContext(ctx, logr.Discard())
	l := &Live{api: connected, version: 1, changed: make(chan struct{})}
	l.session, l.endSession = context.WithCancelCause(ctx)
	follow := func(s scope) *follower {
		f := &follower{scope: s, api: connected, changed: l.raiseVersion}
		go f.run(ctx, l.currentSession)
		return f
	}
	if slices.Contains(sources, Queue) {
		for _, s := range reach.scopes(ctx, api) {
			l.named = append(l.named, follow(s))
		}
	}
	for _, source := range sources {
		l.sources = append(l.sources, follow(scope{source: source}))
	}
	err := wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		return !slices.ContainsFunc(slices.Concat(l.sources, l.named), func(f *follower) bool {
			_, read, err := f.state()
			return !read && err == nil
		}), nil
	})
	// These begin only now, since the first request may have waited for the user to sign in.
	go l.probe(ctx, sources[0])
	go l.noticeSilence(ctx)
	return l, err
}

// probe makes a healthy API server send something, however quiet the cluster is. It lists a name that
// no object can have, which is cheap and yet needs the server's storage.
func (l *Live) probe(ctx context.Context, source Source) {
	for ; ctx.Err() == nil; sleep(ctx, probeEvery) {
		_, list := source.empty()
		// A refusal is a sign of life too.
		_ = l.api.List(l.currentSession(), list, client.MatchingFields{"metadata.name": "-"})
	}
}

// noticeSilence ends all requests when the API server hangs or the network is cut, since neither closes
// a socket. It goes by bytes and not by answers, so that a large list on a slow line is left alone.
func (l *Live) noticeSilence(ctx context.Context) {
	reads, heard := l.api.reads.Load(), time.Now()
	for ; ctx.Err() == nil; sleep(ctx, probeEvery/4) {
		if now := l.api.reads.Load(); now != reads {
			reads, heard = now, time.Now()
		} else if time.Since(heard) > longestSilence {
			l.mu.Lock()
			l.endSession(errSilent)
			l.api.sockets.CloseAll()
			l.session, l.endSession = context.WithCancelCause(ctx)
			l.mu.Unlock()
			heard = time.Now()
		}
	}
}

func (l *Live) currentSession() context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.session
}

func (l *Live) raiseVersion() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.version++
	close(l.changed)
	l.changed = make(chan struct{})
}

// After waits until the version is not the given one, or the context ends, and then returns the
// latest snapshot with its version. Versions start at 1, so 0 never waits. The mere passing of time,
// which makes a snapshot Outdated, raises no version: give the context a few seconds.
func (l *Live) After(ctx context.Context, version uint64) (*Snapshot, uint64) {
	l.mu.Lock()
	same, changed := l.version == version, l.changed
	l.mu.Unlock()
	if same {
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	l.mu.Lock()
	version, earlier, session := l.version, l.byPod, l.session
	l.mu.Unlock()

	s := newSnapshot(&l.wirings)
	s.Now = Now(l.api)
	for _, f := range l.sources {
		objects, read, err := f.state()
		s.take(f.source, objects, err)
		if !read {
			s.Unread = append(s.Unread, f.source)
		}
	}
	names := l.names(s)
	// The join may read workloads, also after a wait that has used up its context.
	reading, cancel := context.WithTimeout(session, joinTimeout)
	defer cancel()
	if s.Disconnected() {
		cancel()
	}
	s.join(names, NewOwners(reading, l.api), earlier)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.byPod = names.byPod
	return s, version
}

// names gathers the names that can be read, and adds a problem to the snapshot if they are out of date.
func (l *Live) names(s *Snapshot) *Names {
	names := newNames(nil)
	for _, f := range l.named {
		objects, read, err := f.state()
		if read {
			names.scopes = append(names.scopes, f.scope)
		}
		if err != nil && !isRefusal(err) && !s.Disconnected() {
			s.Problems = append(s.Problems, problemOf(f.source, err))
		}
		for _, object := range objects {
			names.take(object)
		}
	}
	return names
}
