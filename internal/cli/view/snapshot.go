// Package view is the read model behind kubectl gangline and its console. It reads Gangline's
// cluster-wide kinds, which every user may, and joins their UIDs to the pods and records that the caller
// may read. It writes nothing, and leaves every decision to pkg.
package view

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
)

// Source is a kind that a Snapshot is made from, by the name of its resource.
type Source string

// The sources.
const (
	Queue      Source = "gangqueues"
	Topologies Source = "gputopologies"
	Quotas     Source = "userquotas"
	Usages     Source = "userusages"

	// These two give names, and a caller may lack the right to them.
	pods    Source = "pods"
	records Source = "gangs"
)

// Everything lists the cluster-wide sources.
var Everything = []Source{Queue, Topologies, Quotas, Usages}

func (s Source) empty() (client.Object, client.ObjectList) {
	switch s {
	case Queue:
		return &v1alpha1.GangQueue{}, &v1alpha1.GangQueueList{}
	case Topologies:
		return &v1alpha1.GPUTopology{}, &v1alpha1.GPUTopologyList{}
	case pods:
		return &corev1.Pod{}, &corev1.PodList{}
	case records:
		return &v1alpha1.Gang{}, &v1alpha1.GangList{}
	case Bookings:
		return &v1alpha1.GPUReservation{}, &v1alpha1.GPUReservationList{}
	case Quotas:
		return &v1alpha1.UserQuota{}, &v1alpha1.UserQuotaList{}
	}
	return &v1alpha1.UserUsage{}, &v1alpha1.UserUsageList{}
}

// Snapshot is the cluster at one moment. Its objects are shared, and must not be changed.
type Snapshot struct {
	// Now is by the clock of the API server.
	Now        time.Time
	Queue      v1alpha1.GangQueueStatus
	Topologies map[string]*v1alpha1.GPUTopology
	// Quotas is in the order of names, and Usages is by account.
	Quotas []*v1alpha1.UserQuota
	Usages map[string]*v1alpha1.UserUsage
	// Calendar is empty without the source Bookings.
	Calendar Calendar
	// Names is empty until Join.
	Names *Names
	// Problems says which sources are missing or out of date.
	Problems []Problem
	// Unread has those of them of which nothing is known. The others are as they were last seen.
	Unread []Source

	wirings *topology.Wirings
	// namespaces has the names of those that FindNamespace or FindNamespaces found.
	namespaces map[types.UID]string
}

// Problem says why a source cannot be read.
type Problem struct {
	Source  Source `json:"source"`
	Cause   string `json:"cause"`
	Message string `json:"message"`
}

// The causes of a Problem.
const (
	Forbidden    = "Forbidden"
	SignedOut    = "SignedOut"
	NotInstalled = "NotInstalled"
	Unpublished  = "Unpublished"
	Disconnected = "Disconnected"
)

func problemOf(source Source, err error) Problem {
	switch {
	case apierrors.IsForbidden(err):
		return Problem{source, Forbidden, fmt.Sprintf("you may not read %s: ask an administrator for the ClusterRole gangline-quota-reader", source)}
	case apierrors.IsUnauthorized(err):
		return Problem{source, SignedOut, "the cluster no longer accepts your credentials: sign in again"}
	case meta.IsNoMatchError(err), apierrors.IsNotFound(err):
		return Problem{source, NotInstalled, fmt.Sprintf("this cluster has no %s: is Gangline installed?", source)}
	}
	// The rest of such an error is a long URL, which differs at each try.
	if network, ok := errors.AsType[*net.OpError](err); ok {
		err = network
	}
	return Problem{source, Disconnected, "the cluster does not answer: " + err.Error()}
}

// Err returns the first problem, if there is one.
func (s *Snapshot) Err() error {
	if len(s.Problems) == 0 {
		return nil
	}
	return errors.New(s.Problems[0].Message)
}

// Disconnected reports whether the cluster is out of reach.
func (s *Snapshot) Disconnected() bool {
	return slices.ContainsFunc(s.Problems, func(p Problem) bool { return p.Cause == Disconnected })
}

// KeepNamespaces takes over what FindNamespace or FindNamespaces found for an earlier snapshot.
func (s *Snapshot) KeepNamespaces(earlier *Snapshot) { s.namespaces = earlier.namespaces }

// Outdated returns a sentence that says so if the scheduler has let its queue expire, and else "". It
// is also "" while the queue cannot be read, since nothing is then known about the scheduler.
func (s *Snapshot) Outdated() string {
	unread := slices.ContainsFunc(s.Problems, func(p Problem) bool { return p.Source == Queue })
	if unread || s.Queue.Expires.IsZero() || !s.Now.After(s.Queue.Expires.Time) {
		return ""
	}
	return fmt.Sprintf("The scheduler last reported %s ago and seems to be down or stuck. This is how things stood then, and no job starts until it is back.",
		duration.HumanDuration(s.Now.Sub(s.Queue.Updated.Time)))
}

func newSnapshot(wirings *topology.Wirings) *Snapshot {
	return &Snapshot{
		Topologies: map[string]*v1alpha1.GPUTopology{}, Usages: map[string]*v1alpha1.UserUsage{}, Names: &Names{}, wirings: wirings,
	}
}

// take adds the objects of one source. With an error, they are the last that were seen.
func (s *Snapshot) take(source Source, objects []any, err error) {
	published := false
	for _, object := range objects {
		switch o := object.(type) {
		case *v1alpha1.GangQueue:
			if o.Name == v1alpha1.GangQueueName {
				s.Queue, published = o.Status, true
			}
		case *v1alpha1.GPUTopology:
			s.Topologies[o.Name] = o
		case *v1alpha1.GPUReservation:
			s.Calendar.all = append(s.Calendar.all, o)
		case *v1alpha1.UserQuota:
			s.Quotas = append(s.Quotas, o)
		case *v1alpha1.UserUsage:
			// A copy under another name must not hide the one that counts.
			if s.Usages[o.Spec.User] == nil || accounting.IsUsageOfItsUser(o) {
				s.Usages[o.Spec.User] = o
			}
		}
	}
	slices.SortFunc(s.Quotas, func(a, b *v1alpha1.UserQuota) int { return strings.Compare(a.Name, b.Name) })
	if err != nil && !s.Calendar.excuses(source, err) {
		s.Problems = append(s.Problems, problemOf(source, err))
	} else if source == Queue && !published {
		s.Problems = append(s.Problems, Problem{source, Unpublished, "the scheduler has not published its queue: check that gangline-scheduler runs"})
	}
}

// Read lists the sources once.
func Read(ctx context.Context, api client.Reader, sources ...Source) (*Snapshot, error) {
	s := newSnapshot(&topology.Wirings{})
	for _, source := range sources {
		_, list := source.empty()
		var objects []any
		err := api.List(ctx, list)
		if err == nil {
			err = meta.EachListItem(list, func(o runtime.Object) error {
				objects = append(objects, o)
				return nil
			})
		}
		s.take(source, objects, err)
		if s.Err() != nil {
			return nil, s.Err()
		}
	}
	s.Now = Now(api)
	return s, nil
}

// WhoAmI asks the API server, since a kubeconfig's name for a user need not be the server's.
func WhoAmI(ctx context.Context, api client.Writer) (quota.User, error) {
	var review authenticationv1.SelfSubjectReview
	if err := api.Create(ctx, &review); err != nil {
		return quota.User{}, fmt.Errorf("asking the cluster who you are: %w", err)
	}
	return quota.User{Name: review.Status.UserInfo.Username, Groups: review.Status.UserInfo.Groups}, nil
}
