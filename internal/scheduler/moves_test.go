package scheduler

import (
	"reflect"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"gangline.dev/gangline/internal/scheduler/filters"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/lifecycle"
)

// reviewingMovable has a Job of two pods that have started as movable.
func reviewingMovable(t *testing.T, edit func(*corev1.PodSpec)) *reviewer {
	terms := formatPromise(lifecycle.Promise{Gang: string(big.UID), Minimum: 2, Movable: true})
	template := gpuTemplate(map[string]string{v1alpha1.AnnotationMovable: "true", v1alpha1.AnnotationTerms: terms})
	edit(&template.Spec)
	r := newReviewer(t, &batchv1.Job{ObjectMeta: big, Spec: batchv1.JobSpec{Parallelism: new(int32(2)), Template: template}}, "batch/v1", "Job", template)
	r.moves.pods = corelisters.NewPodLister(cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil))
	r.bind(2)
	r.turn(0)
	return r
}

func (r *reviewer) offer() *gang.Movable {
	terms, _ := r.cluster.Terms.Of(string(big.UID))
	return terms.Movable
}

// move does what the queue and the stopper would, and returns the new places once the old pods have gone.
func (r *reviewer) move() *gang.Hold {
	g := r.gang()
	to := &gang.Hold{Kind: gang.Eviction, Moved: true, Gang: g.key, Name: g.name, UID: g.key, End: r.now.Add(time.Hour).Truncate(time.Second)}
	for _, m := range r.offer().Gang.Waiting() {
		to.Places = append(to.Places, gang.Place{Member: m, Node: r.node(8)})
	}
	r.queue.Moves.Hold(to)
	why := newStop(report.Moved, "", r.now)
	why.To, g.news.Stopped = to, &why
	for _, p := range g.pods {
		r.stops.setLeaving(p, why.Reason, r.now)
	}
	r.markStale(g)
	r.turn(0)
	for _, p := range g.pods {
		r.pods.remove(p)
	}
	r.turn(0)
	return to
}

func (r *reviewer) holds() (n int) {
	for range r.cluster.Holds() {
		n++
	}
	return n
}

func TestAGangIsOfferedForAMoveOnlyIfItsNextPodsCanBePlanned(t *testing.T) {
	mounting := func(source corev1.VolumeSource) func(*corev1.PodSpec) {
		return func(s *corev1.PodSpec) { s.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}} }
	}
	r := reviewingMovable(t, mounting(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}))
	offer := r.offer()
	if offer == nil || offer.Gang.Need() != 2 {
		t.Fatalf("the offer is %+v", offer)
	}
	if m := offer.Gang.Waiting()[1]; m.Devices.GPUs() != 1 || !m.Entangled || filters.PodOf(m).Spec.NodeName != "" || len(filters.PodOf(m).Spec.Volumes) != 1 {
		t.Errorf("a pod would come back as %+v", m)
	}
	r.markStale(r.gang())
	r.turn(0)
	if r.offer().Gang.Waiting()[0] != offer.Gang.Waiting()[0] {
		t.Error("a review has made a placeholder anew")
	}

	pod := r.gang().oldestPod().pod.DeepCopy()
	delete(pod.Annotations, v1alpha1.AnnotationMovable)
	r.put(pod)
	r.turn(0)
	if r.offer() != nil {
		t.Error("it is offered although one of its pods does not say so")
	}

	for name, edit := range map[string]func(*corev1.PodSpec){
		"an ephemeral volume": mounting(corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}),
		"a claim by name": func(s *corev1.PodSpec) {
			s.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: new("gpu")}}
		},
	} {
		if reviewingMovable(t, edit).offer() != nil {
			t.Errorf("it is offered with %s", name)
		}
	}
}

func TestNewPlacesWaitForAGangOnlyAWhile(t *testing.T) {
	r := reviewingMovable(t, func(*corev1.PodSpec) {})
	r.move()
	r.turn(returnsWithin - time.Second)
	if r.holds() != 1 {
		t.Fatalf("there are %d holds", r.holds())
	}
	r.turn(time.Second)
	if r.holds() != 0 {
		t.Errorf("there are %d holds for a gang that has not come back", r.holds())
	}
}

func TestNewPlacesOutlastPodsThatAreReplacedOnceMore(t *testing.T) {
	r := reviewingMovable(t, func(*corev1.PodSpec) {})
	to := r.move()
	r.put(r.pod(2))
	r.put(r.pod(3))
	r.turn(0)
	if r.queue.Moves.Of(to.Gang) != nil || r.holds() != 1 || len(r.queued()) != 2 {
		t.Fatalf("the new pods have not taken over the places: %d holds", r.holds())
	}
	r.pods.remove(r.pods.byUID[r.pod(3).UID])
	r.turn(0)
	if r.queue.Moves.Of(to.Gang) != to || r.holds() != 1 {
		t.Errorf("the places do not wait for the next pod: %d holds", r.holds())
	}
}

func TestAMoveIsReadAsItWasStored(t *testing.T) {
	stored := storedMove(reviewingMovable(t, func(*corev1.PodSpec) {}).move())
	stored.Awaited = []string{"pod"}
	// This pod claims its GPUs.
	stored.Places = append(stored.Places, v1alpha1.MovePlace{Role: "worker", Rank: 2, Node: "n", GPUs: 2, UUIDs: []string{"a", "b"}, Requests: corev1.ResourceList{}})
	if again := storedMove(holdFrom(stored)); !reflect.DeepEqual(again, stored) {
		t.Errorf("%+v came back as %+v", stored, again)
	}
	if holdFrom(&v1alpha1.GangMove{Until: metav1.Now()}) != nil {
		t.Error("a move without places has a hold")
	}
}

func TestAHostKeepsItsUIDWhileItHasGuests(t *testing.T) {
	r := reviewingMovable(t, func(*corev1.PodSpec) {})
	r.records.started = true
	terms, _ := r.cluster.Terms.Of(string(big.UID))
	host := &gangState{pods: r.gang().pods, moving: moving{uid: "replaced pod"}}
	for _, want := range []string{"replaced pod", string(host.uid())} {
		terms.Hosts = nil
		if want == "replaced pod" {
			terms.Hosts = []string{want}
		}
		r.cluster.SetTerms(string(big.UID), terms)
		var request gang.Gang
		r.moves.enter(host, &request)
		if request.UID != want {
			t.Errorf("with the guests of %q it is in line as %q, want %q", terms.Hosts, request.UID, want)
		}
	}
}

func TestANewLeaderLearnsOfAMoveFromThePodsAlone(t *testing.T) {
	r := reviewingMovable(t, func(*corev1.PodSpec) {})
	at := metav1.NewTime(r.now.Add(-time.Second))
	for _, p := range r.gang().pods {
		pod := p.pod.DeepCopy()
		pod.DeletionTimestamp = new(metav1.NewTime(r.now.Add(time.Hour)))
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: report.Moved, LastTransitionTime: at}}
		r.put(pod)
		r.stops.inherit(p)
	}
	r.stops.finishInherited(r.now)
	if listed := r.comebacks.of(r.gang().series); len(listed) != 1 || !listed[0].comeback.Moved.Equal(at.Time) {
		t.Errorf("a gang that follows it would find %+v", listed)
	}
	r.turn(0)
	if c := r.gang().life.Comeback; !c.Due || !c.Moved.Equal(at.Time) {
		t.Errorf("its comeback is %+v", c)
	}
}
