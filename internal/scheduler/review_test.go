package scheduler

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	discoveryfake "k8s.io/client-go/discovery/fake"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/klog/v2"
	kubecache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	kubemetrics "k8s.io/kubernetes/pkg/scheduler/metrics"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/scheduler/dra"
	"gangline.dev/gangline/internal/scheduler/drain"
	"gangline.dev/gangline/internal/scheduler/nodes"
	"gangline.dev/gangline/internal/scheduler/record"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/internal/scheduler/watch"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/lifecycle"
	"gangline.dev/gangline/pkg/gang/queue"
)

// reviewer is the part of the loop that sorts pods into gangs and reviews those, with one workload and
// a clock of its own. It plans nothing and writes nothing.
type reviewer struct {
	*gangs
	pods  *pods
	inbox *watch.Inbox
	owner metav1.OwnerReference
	like  corev1.PodTemplateSpec
	now   time.Time
}

func gpuTemplate(annotations map[string]string) corev1.PodTemplateSpec {
	asks := corev1.ResourceList{v1alpha1.ResourceGPU: resource.MustParse("1"), corev1.ResourceCPU: resource.MustParse("4")}
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "big"}, Annotations: annotations},
		Spec: corev1.PodSpec{SchedulerName: v1alpha1.SchedulerName, Containers: []corev1.Container{
			{Name: "main", Resources: corev1.ResourceRequirements{Requests: asks, Limits: asks}},
		}},
	}
}

var big = metav1.ObjectMeta{Namespace: "ns", Name: "big", UID: "8c5f2d0e-6a4b-4c1d-9e7f-3b2a1c0d9e8f"}

func reviewingJob(tb testing.TB, pods int) *reviewer {
	job := &batchv1.Job{ObjectMeta: big, Spec: batchv1.JobSpec{Parallelism: new(int32(pods)), Template: gpuTemplate(nil)}}
	return newReviewer(tb, job, "batch/v1", "Job", job.Spec.Template)
}

// reviewingOrderedSet has a StatefulSet whose first pod stands for all.
func reviewingOrderedSet(tb testing.TB, pods, gangSize int) *reviewer {
	template := gpuTemplate(map[string]string{v1alpha1.AnnotationGangSize: strconv.Itoa(gangSize)})
	set := &appsv1.StatefulSet{ObjectMeta: big, Spec: appsv1.StatefulSetSpec{Replicas: new(int32(pods)), Template: template}}
	return newReviewer(tb, set, "apps/v1", "StatefulSet", template)
}

func newReviewer(tb testing.TB, object runtime.Object, apiVersion, kind string, like corev1.PodTemplateSpec) *reviewer {
	ctx, log, state := tb.Context(), klog.Background(), cluster.New(nil)
	served := &discoveryfake.FakeDiscovery{Fake: &clienttesting.Fake{Resources: []*metav1.APIResourceList{
		{GroupVersion: "batch/v1", APIResources: []metav1.APIResource{{Name: "jobs", Kind: "Job"}}},
		{GroupVersion: "apps/v1", APIResources: []metav1.APIResource{{Name: "statefulsets", Kind: "StatefulSet"}}},
	}}}
	r := &reviewer{inbox: watch.NewInbox(), like: like, now: time.Now()}
	r.owner = metav1.OwnerReference{APIVersion: apiVersion, Kind: kind, Name: big.Name, UID: big.UID, Controller: new(true)}
	reporter := report.NewReporter(nil, nil)
	r.gangs = &gangs{
		ctx: ctx, settings: lifecycle.Settings{HoldFor: time.Hour}, cluster: state, queue: queue.New(state, queue.Settings{}), alarms: &alarms{},
		nodes:        nodes.NewSet(log, nodes.Settings{}, state, reporter.Tell),
		readers:      newReaders(watch.NewObjects(ctx, dynamicfake.NewSimpleDynamicClient(scheme.Scheme, object), served, r.inbox)),
		placeholders: newPlaceholders(log, state), reporter: reporter, reasons: report.NewReasons(reporter),
		byKey: map[string]*gangState{}, inGroup: map[string]int{}, stale: map[*gangState]struct{}{}, comebacks: newComebacks(), overdue: overdue{},
	}
	kubemetrics.Register()
	r.placeholders.cache = kubecache.New(ctx, nil, false, false)
	r.priorities, r.stops = priorities{ledger: state.Ledger()}, stops{gangs: r.gangs}
	r.limits, r.moves = timeLimits{gangs: r.gangs}, moves{gangs: r.gangs}
	r.scaling = &scaling{gangs: r.gangs, explained: map[*gangState]bool{}}
	r.records = newRecords(nil, record.Settings{}, r.gangs)
	r.pods = newPods(r.gangs, &binder{}, dra.NewCatalog(), nil)
	r.pods.protector = drain.NewProtector(nil, nil)
	r.pods.cache = r.placeholders.cache
	// The workload's kind and the dry run of its pods are read in the background.
	r.put(r.pod(0))
	for r.turn(time.Minute); r.gang() == nil || r.gang().life.Phase == ""; r.turn(time.Minute) {
		r.inbox.Wait(ctx)
	}
	return r
}

func (r *reviewer) gang() *gangState { return r.byKey[string(big.UID)] }

func (r *reviewer) pod(i int) *corev1.Pod {
	t := r.like.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: t.ObjectMeta, Spec: t.Spec}
	pod.Namespace, pod.Name, pod.UID = big.Namespace, fmt.Sprint("big-", i), types.UID(fmt.Sprintf("%036d", i))
	pod.OwnerReferences = []metav1.OwnerReference{r.owner}
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, strconv.Itoa(i))
	return pod
}

func (r *reviewer) put(pod *corev1.Pod) { r.pods.set(pod, r.now) }

// turn lets time pass, and goes once round the loop.
func (r *reviewer) turn(after time.Duration) {
	r.now = r.now.Add(after)
	if n := r.inbox.Take(); n != nil {
		r.pods.absorbObjects(n.Objects)
	}
	r.alarms.ring(r.now)
	r.reviewStale(r.now)
}

// node adds the node of pod number i, if that is its first.
func (r *reviewer) node(i int) string {
	name := fmt.Sprint("node-", i/8)
	if i%8 == 0 {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
		node.Status.Allocatable = corev1.ResourceList{v1alpha1.ResourceGPU: resource.MustParse("8")}
		r.nodes.Absorb(map[string]*corev1.Node{name: node}, nil, r.now)
	}
	return name
}

// bind shows the first pods as bound.
func (r *reviewer) bind(pods int) {
	for i := range pods {
		pod := r.pod(i)
		pod.Spec.NodeName = r.node(i)
		r.put(pod)
	}
}

// start carries out a plan for a gang whose first pod stands for all.
func (r *reviewer) start() {
	plan := &gang.Plan{Gang: r.queue.Line()[0]}
	r.bind(1)
	for i, m := range plan.Gang.Waiting() {
		plan.Assignments = append(plan.Assignments, gang.Assignment{Place: gang.Place{Member: m, Node: r.node(i)}})
	}
	r.gang().news.Began = plan
}

// queued returns the members of the gang's request.
func (r *reviewer) queued() []*gang.Member {
	if line := r.queue.Line(); len(line) > 0 {
		return line[0].Waiting()
	}
	return nil
}

func TestAGangPastTheLargestIsToldSoAndAsksForNothing(t *testing.T) {
	r := reviewingJob(t, request.MaxGangSize+1)
	if why := r.gang().why; why.cause != lifecycle.Blocked || !strings.Contains(why.message, "needs 32769 pods to start together, and a gang may have at most 32768") {
		t.Errorf("its reason is %+v", why)
	}
	if len(r.queued()) > 0 {
		t.Errorf("it has %d members in the queue", len(r.queued()))
	}
}

func TestOnlyTheLaterPodsThatTheMinimumCanNeedGetPlaceholders(t *testing.T) {
	r := reviewingOrderedSet(t, 100_000, 4)
	if made, queued := len(r.gang().later[""]), len(r.queued()); made > 4 || queued != 4 {
		t.Errorf("%d placeholders were made and %d members are queued, want at most 4 and 4", made, queued)
	}
}

func TestPlaceholdersShareAPodAndLastWhileThatIsTheSame(t *testing.T) {
	r := reviewingOrderedSet(t, 4, 4)
	before := r.queued()
	if before[1].Pod != before[3].Pod || before[1].ID == before[3].ID {
		t.Errorf("%s and %s should differ in their IDs and share a pod", before[1].ID, before[3].ID)
	}

	r.put(r.pod(2))
	r.turn(0)
	if after := r.queued(); len(after) != 4 || after[1] != before[1] || lifecycle.IsPlaceholder(after[2]) || after[3] != before[3] {
		t.Errorf("pod 2 has come, and the members went from %v to %v", before, after)
	}

	first := r.pod(0)
	first.Annotations[v1alpha1.AnnotationOwner] = "ann"
	r.put(first)
	r.turn(0)
	if last := r.queued()[3]; last.Owner.Name != "ann" || last.ID != before[3].ID {
		t.Errorf("the gang has a new owner, and its last member is %s of %s", last.ID, last.Owner.Name)
	}
}

func TestALargeJobIsNotReviewedForEachPodThatArrives(t *testing.T) {
	const pods = 2000
	r := reviewingJob(t, pods)
	reviews := 0
	for i := 1; i < pods; i++ {
		r.put(r.pod(i))
		r.turn(time.Millisecond)
		if len(r.gang().waiting) == i+1 {
			reviews++
		}
	}
	if reviews < restsFrom-1 || reviews > restsFrom+100 {
		t.Errorf("%d reviews, want one for each of the first %d pods and few after them", reviews, restsFrom)
	}
	r.turn(pods * restPerMember)
	if len(r.queued()) != pods {
		t.Errorf("%d members are queued after its rest, want all %d", len(r.queued()), pods)
	}
}

func TestALargeGangDoesNotRestWhileTheQueueCouldActOnWhatIsGone(t *testing.T) {
	const pods = 2 * restsFrom
	remove := func(r *reviewer) {
		r.pods.remove(r.pods.byUID[r.pod(7).UID])
		r.turn(0)
	}

	waiting := reviewingJob(t, pods)
	for i := range pods {
		waiting.put(waiting.pod(i))
	}
	waiting.turn(time.Second)
	had := len(waiting.queued())
	remove(waiting)
	if had != pods || len(waiting.queued()) > 0 {
		t.Errorf("%d members were queued, and %d after one was deleted; want %d and none", had, len(waiting.queued()), pods)
	}

	running := reviewingJob(t, pods)
	running.bind(pods)
	running.turn(time.Second)
	remove(running)
	if !slices.ContainsFunc(running.gang().life.Holds, func(h gang.Hold) bool { return h.Places[0].Member.Rank == 7 }) {
		t.Error("no place is kept for the pod that was lost")
	}
}

func BenchmarkReviewOfTheLargestGang(b *testing.B) {
	const pods = request.MaxGangSize
	for name, given := range map[string]func(*testing.B) *reviewer{
		"still to be made": func(b *testing.B) *reviewer { return reviewingOrderedSet(b, pods, pods) },
		"with kept places": func(b *testing.B) *reviewer {
			r := reviewingOrderedSet(b, pods, pods)
			r.start()
			return r
		},
		"waiting": func(b *testing.B) *reviewer {
			r := reviewingJob(b, pods)
			for i := range pods {
				r.put(r.pod(i))
			}
			return r
		},
		"running": func(b *testing.B) *reviewer {
			r := reviewingJob(b, pods)
			r.bind(pods)
			return r
		},
	} {
		b.Run(name, func(b *testing.B) {
			r := given(b)
			r.turn(time.Second)
			b.ReportAllocs()
			for b.Loop() {
				r.markStale(r.gang())
				r.turn(10 * time.Second)
			}
		})
	}
}

// BenchmarkArrivalOfAJob is all that the loop does while a Job's pods come, 500 a second.
func BenchmarkArrivalOfAJob(b *testing.B) {
	for _, pods := range []int{2048, request.MaxGangSize} {
		b.Run(fmt.Sprint(pods, " pods"), func(b *testing.B) {
			for b.Loop() {
				r := reviewingJob(b, pods)
				for i := range pods {
					r.put(r.pod(i))
					r.turn(2 * time.Millisecond)
				}
			}
		})
	}
}
