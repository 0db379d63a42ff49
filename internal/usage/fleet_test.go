package usage

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

var periods = []quota.Period{quota.Day, quota.Week, quota.Month}

// server keeps UserUsages by account, and refuses a write that builds on another version, as the API server does.
type server struct {
	usages  map[string]*v1alpha1.UserUsage
	version int
	changed func(old, current *v1alpha1.UserUsage)
	// fails, if set, says whether a write is to fail.
	fails func(*v1alpha1.UserUsage) bool
}

func newServer() *server {
	return &server{usages: map[string]*v1alpha1.UserUsage{}, changed: func(_, _ *v1alpha1.UserUsage) {}}
}

func (s *server) check(u *v1alpha1.UserUsage) error {
	if s.fails != nil && s.fails(u) {
		return context.DeadlineExceeded
	}
	version := ""
	if old := s.usages[u.Spec.User]; old != nil {
		version = old.ResourceVersion
	}
	if version != u.ResourceVersion {
		return apierrors.NewConflict(schema.GroupResource{}, u.Name, nil)
	}
	return nil
}

func (s *server) save(_ context.Context, u *v1alpha1.UserUsage) error {
	if err := s.check(u); err != nil {
		return err
	}
	old, saved := s.usages[u.Spec.User], u.DeepCopy()
	s.version++
	saved.ResourceVersion = fmt.Sprint(s.version)
	s.usages[u.Spec.User] = saved
	s.changed(old, saved)
	return nil
}

func (s *server) remove(_ context.Context, u *v1alpha1.UserUsage) error {
	if err := s.check(u); err != nil {
		return err
	}
	old := s.usages[u.Spec.User]
	delete(s.usages, u.Spec.User)
	s.changed(old, nil)
	return nil
}

func (*server) saveStatus(context.Context, *v1alpha1.UserQuota) error { return nil }

// replica is one process of the controller or the scheduler.
type replica struct {
	*Writer
	started time.Time
	// stalled stops its watch of pods. missed has the changes that it has not been told of.
	stalled bool
	missed  [][2]*pod
}

// fleet is a cluster with replicas that come and go, in time that the test controls. It keeps the true sums.
type fleet struct {
	t        *testing.T
	now      time.Time
	api      *server
	replicas map[string]*replica
	pods     []*pod
	made     int
	quota    *v1alpha1.UserQuota
	// load gives the books of a replica that starts what else the cluster has.
	load func(*Books)
	// unsent has the changes of UserUsages in this second. The watches bring them once all replicas have
	// made their pass, so the passes of one second race.
	unsent [][2]*v1alpha1.UserUsage
	// truth has the GPU time of each family.
	truth map[string]accounting.GPUTime
}

// The replica with this name leads.
const leader = "leader"

var noon = time.Date(2026, 7, 15, 12, 0, 0, 0, time.UTC)

// newFleet starts replicas, and gives them time to settle.
func newFleet(t *testing.T, now time.Time, replicas ...string) *fleet {
	f := &fleet{t: t, now: now.Add(-10 * time.Second), api: newServer(), replicas: map[string]*replica{}, truth: map[string]accounting.GPUTime{}}
	f.api.changed = func(old, current *v1alpha1.UserUsage) {
		f.unsent = append(f.unsent, [2]*v1alpha1.UserUsage{old, current})
	}
	f.start(replicas...)
	f.wait(10)
	return f
}

func (f *fleet) start(names ...string) {
	for _, name := range names {
		b := newBooks()
		b.historian.clock = func() time.Time { return f.now }
		if f.load != nil {
			f.load(b)
		}
		if f.quota != nil {
			b.setQuota(nil, f.quota)
		}
		for _, u := range f.api.usages {
			b.setUsage(nil, u)
		}
		for _, p := range f.pods {
			b.setPod(nil, p, f.now)
		}
		f.replicas[name] = &replica{Writer: &Writer{books: b, store: f.api}, started: f.now}
		if name == leader {
			f.replicas[name].Lead()
		}
	}
}

func (f *fleet) kill(names ...string) {
	for _, name := range names {
		delete(f.replicas, name)
	}
}

// wait lets seconds pass, with a tick of every replica at the end of each.
func (f *fleet) wait(seconds int) {
	for range seconds {
		f.now = f.now.Add(time.Second)
		f.countSecond()
		for _, name := range slices.Sorted(maps.Keys(f.replicas)) {
			f.replicas[name].tick(klog.NewContext(f.t.Context(), klog.Logger{}), f.now)
		}
		f.sendUsages()
	}
}

func (f *fleet) countSecond() {
	for _, p := range f.pods {
		if p.ended || !p.countsUntil.IsZero() && f.now.After(p.countsUntil) {
			continue
		}
		name := family(p.owner.Name)
		if f.truth[name] == nil {
			f.truth[name] = accounting.GPUTime{}
		}
		for _, period := range periods {
			f.truth[name][period] += p.requests[quota.GPU]
		}
	}
	if f.now.Unix()%86400 != 0 {
		return
	}
	for _, spent := range f.truth {
		spent[quota.Day] = 0
		if f.now.Weekday() == time.Monday {
			spent[quota.Week] = 0
		}
		if f.now.Day() == 1 {
			spent[quota.Month] = 0
		}
	}
}

func (f *fleet) sendUsages() {
	for _, change := range f.unsent {
		for _, r := range f.replicas {
			r.books.setUsage(change[0], change[1])
		}
	}
	f.unsent = nil
}

func (f *fleet) setQuota(q *v1alpha1.UserQuota) {
	for _, r := range f.replicas {
		r.books.setQuota(f.quota, q)
	}
	f.quota = q
}

// put stores a UserUsage as an administrator would.
func (f *fleet) put(u *v1alpha1.UserUsage) {
	if err := f.api.save(f.t.Context(), u); err != nil {
		f.t.Fatal(err)
	}
	f.sendUsages()
}

func (f *fleet) deleteUsages(accounts ...string) {
	for _, account := range accounts {
		if u := f.api.usages[account]; u != nil {
			if err := f.api.remove(f.t.Context(), u); err != nil {
				f.t.Fatal(err)
			}
		}
	}
	f.sendUsages()
}

func (f *fleet) sendPod(old, current *pod) {
	for _, r := range f.replicas {
		if r.stalled {
			r.missed = append(r.missed, [2]*pod{old, current})
		} else {
			r.books.setPod(old, current, f.now)
		}
	}
}

func (f *fleet) catchUp(name string) {
	r := f.replicas[name]
	for _, change := range r.missed {
		r.books.setPod(change[0], change[1], f.now)
	}
	r.stalled, r.missed = false, nil
}

// bind starts a pod with so many thousandths of a GPU.
func (f *fleet) bind(owner string, gpus int64) {
	f.made++
	p := &pod{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(fmt.Sprint(f.made))},
		counts:     true, owner: quota.User{Name: owner}, requests: quota.Resources{quota.GPU: gpus}, node: "node", start: f.now,
	}
	f.pods = append(f.pods, p)
	f.sendPod(nil, p)
}

func (f *fleet) edit(i int, edit func(*pod)) {
	changed := *f.pods[i]
	edit(&changed)
	f.sendPod(f.pods[i], &changed)
	f.pods[i] = &changed
}

func (f *fleet) end(i int) {
	f.edit(i, func(p *pod) { p.ended, p.exact, p.end = true, true, f.now })
}

func (f *fleet) deletePod(i int) {
	f.sendPod(f.pods[i], nil)
	f.pods = slices.Delete(f.pods, i, i+1)
}

// stored returns the GPU time that the cluster's objects have for a family.
func (f *fleet) stored(name string, period quota.Period) (sum int64) {
	for account, u := range f.api.usages {
		if family(account) == name {
			sum += accounting.Recorded(u, f.now)[period]
		}
	}
	return sum
}
