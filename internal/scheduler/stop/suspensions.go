package stop

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/internal/workload"
)

// suspensions lets the stops of one workload share a suspension, which the last of them ends.
type suspensions struct {
	client dynamic.Interface
	events Events

	// mu guards byWorkload, and the count of stops in each of its values.
	mu         sync.Mutex
	byWorkload map[types.UID]*suspension
}

// suspension is one workload, for as long as some stop needs it suspended.
type suspension struct {
	all      *suspensions
	workload corev1.ObjectReference
	stops    int

	// writing keeps a resume from overtaking a stop that has just found the workload suspended. It
	// guards labelled, the objects that may carry our label.
	writing  sync.Mutex
	labelled []target
}

// enter counts one more stop of a workload. It must leave again.
func (all *suspensions) enter(w corev1.ObjectReference) *suspension {
	all.mu.Lock()
	defer all.mu.Unlock()
	s := all.byWorkload[w.UID]
	if s == nil {
		s = &suspension{all: all, workload: w}
		all.byWorkload[w.UID] = s
	}
	s.stops++
	return s
}

// suspend reports whether the workload is now suspended, by Gangline or by its user. An error says
// why it could not be. While the API server is away it keeps trying: the pods could not be deleted either.
// With forGood the workload is ended, and leave does not undo that.
func (s *suspension) suspend(ctx context.Context, forGood bool) (suspended bool, err error) {
	var refusedSince time.Time
	repeat(ctx, "Suspending "+s.name(), func(ctx context.Context) error {
		suspended, err = s.trySuspend(ctx, forGood)
		var status apierrors.APIStatus
		switch {
		case err == nil, apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
			return nil
		case !errors.As(err, &status), apierrors.IsTooManyRequests(err), apierrors.IsServiceUnavailable(err):
			refusedSince = time.Time{}
		case refusedSince.IsZero():
			refusedSince = time.Now()
		case time.Since(refusedSince) > patience:
			return nil
		}
		return err
	})
	return suspended, err
}

func (s *suspension) trySuspend(ctx context.Context, forGood bool) (bool, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	t, object, err := targetOf(ctx, s.all.client, s.workload)
	if object == nil || workload.Over(object) {
		return false, err
	}
	if t.field.IsSet(object.Object) && !isLabelled(object) {
		return true, nil
	}
	if forGood {
		err = t.end(ctx, object)
		return err == nil, err
	}
	// A write whose answer is lost may still have been made.
	s.remember(t)
	if t.field.IsSet(object.Object) {
		return true, nil
	}
	err = t.suspend(ctx, object)
	return err == nil, err
}

func (s *suspension) remember(t target) {
	if !slices.ContainsFunc(s.labelled, func(other target) bool { return other.uid == t.uid }) {
		s.labelled = append(s.labelled, t)
	}
}

// leave resumes the workload, unless another stop still needs it suspended.
func (s *suspension) leave(ctx context.Context) {
	began, told := time.Now(), false
	repeat(ctx, "Resuming "+s.name(), func(ctx context.Context) error {
		s.writing.Lock()
		defer s.writing.Unlock()
		for !s.tryLeave() {
			if err := s.labelled[0].resume(ctx); err != nil {
				if !told && time.Since(began) > patience {
					told = true
					s.all.events.Tell(s.workload, corev1.EventTypeWarning, reasonNotResumed, explain.NotResumed(err.Error()))
				}
				return err
			}
			s.labelled = s.labelled[1:]
		}
		return nil
	})
}

// tryLeave counts one stop less, unless that is the last and has something to resume first.
func (s *suspension) tryLeave() bool {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	if s.stops == 1 && len(s.labelled) > 0 {
		return false
	}
	s.stops--
	if s.stops == 0 {
		delete(s.all.byWorkload, s.workload.UID)
	}
	return true
}

func (s *suspension) name() string {
	return s.workload.Kind + " " + s.workload.Namespace + "/" + s.workload.Name
}

// unattended enters the suspension of each workload that carries our label, unless a stop sees to it.
func (all *suspensions) unattended(ctx context.Context) (found []*suspension, failure error) {
	for _, field := range slices.Concat(workload.Switches, workload.KueueSwitches) {
		bounded, cancel := context.WithTimeout(ctx, report.RequestTimeout)
		list, err := all.client.Resource(field.GroupVersionResource()).List(bounded, metav1.ListOptions{LabelSelector: Label})
		cancel()
		if err != nil {
			// A kind that may not be listed may not be suspended either.
			if !apierrors.IsForbidden(err) {
				failure = errors.Join(failure, ignoreNotFound(err))
			}
			continue
		}
		for i := range list.Items {
			object := &list.Items[i]
			w := field.Controls(object)
			if all.attends(w) {
				continue
			}
			s := all.enter(w)
			s.writing.Lock()
			s.remember(newTarget(all.client, field, object))
			s.writing.Unlock()
			found = append(found, s)
		}
	}
	return found, failure
}

func (all *suspensions) attends(w corev1.ObjectReference) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.byWorkload[w.UID] != nil
}
