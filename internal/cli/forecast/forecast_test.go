package forecast

import (
	"context"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/gputopology"
	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// published is what the scheduler and the controller have written. All its nodes are DGX-1s.
type published struct {
	client.Reader
	queue  v1alpha1.GangQueueStatus
	quotas []v1alpha1.UserQuota
}

func (p *published) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	switch l := list.(type) {
	case *v1alpha1.GangQueueList:
		l.Items = []v1alpha1.GangQueue{{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.GangQueueName}, Status: p.queue}}
	case *v1alpha1.UserQuotaList:
		l.Items = p.quotas
	case *v1alpha1.GPUTopologyList:
		m, _ := machines.BuiltIn("dgx1-v100")
		for _, n := range p.queue.Nodes {
			l.Items = append(l.Items, *gputopology.New(n.Name, m))
		}
	}
	return nil
}

func gpuList(n int64) corev1.ResourceList {
	return corev1.ResourceList{v1alpha1.ResourceGPU: *resource.NewQuantity(n, resource.DecimalSI)}
}

// twoNodes has node a free, and on node b the gangs small, on GPU 0, and large, on GPUs 4 to 7.
func twoNodes() *published {
	running := func(name string, gpus ...int32) v1alpha1.RunningGang {
		return v1alpha1.RunningGang{
			GangSummary: v1alpha1.GangSummary{Namespace: "ns", Name: name, Owner: "other", Pods: 1, GPUs: int32(len(gpus))},
			Places:      []v1alpha1.Place{{Node: "b", GPUs: gpus}},
		}
	}
	return &published{queue: v1alpha1.GangQueueStatus{
		FreeGPUs: 11, Running: []v1alpha1.RunningGang{running("large", 4, 5, 6, 7), running("small", 0)},
		Nodes: []v1alpha1.NodeUse{{Name: "a", GPUs: 8, FreeGPUs: 8, Free: []int32{0, 1, 2, 3, 4, 5, 6, 7}}, {Name: "b", GPUs: 8, FreeGPUs: 3, Free: []int32{1, 2, 3}}},
	}}
}

func (p *published) forecast(t testing.TB, pods int, gpus int64) (*Forecast, *Job) {
	t.Helper()
	s, err := view.Read(t.Context(), p, view.Everything...)
	if err != nil {
		t.Fatal(err)
	}
	f := New(s, Sight{})
	return f, draft(t, f, pods, pods, gpus)
}

func draft(t testing.TB, f *Forecast, pods, needed int, gpus int64) *Job {
	t.Helper()
	template := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Limits: gpuList(gpus)}}}}}
	job, err := f.Job(&workload.Draft{Gang: "ns/mine", Batches: []workload.Batch{{Pod: workload.PodOf(template), Pods: pods}}, Spec: workload.Spec{Min: needed}}, quota.User{Name: "me"})
	if err != nil {
		t.Fatal(err)
	}
	return job
}

func TestAJobKeepsOffWhatItMayNotHave(t *testing.T) {
	reserve := func(p *published) {
		p.queue.Waiting = []v1alpha1.WaitingGang{{GangSummary: v1alpha1.GangSummary{Namespace: "ns", Name: "first"}, Reservation: &v1alpha1.Reservation{Nodes: []string{"a"}}}}
	}
	for name, tc := range map[string]struct {
		given func(*published)
		gpus  int64
		want  string
	}{
		"nothing":                     {func(*published) {}, 4, "on a"},
		"a reserved node":             {reserve, 4, "ns/first"},
		"a reserved node and another": {reserve, 2, "on b"},
		"a cordoned node":             {func(p *published) { p.queue.Nodes[0].Closed = "Cordoned" }, 4, "cordoned (1 node)"},
		"gangs that are not listed":   {func(p *published) { p.queue.Running, p.queue.Nodes = nil, p.queue.Nodes[1:] }, 4, "3 of those 4 are free"},
		"a reservation that is far off": {func(p *published) {
			reserve(p)
			p.queue.Waiting[0].Reservation.From = new(metav1.Now())
		}, 4, "on a"},
		"a teammate's reserved quota": {func(p *published) {
			p.quotas = []v1alpha1.UserQuota{{Spec: v1alpha1.UserQuotaSpec{Users: []string{"me", "mate"}, Total: gpuList(8)}, Status: v1alpha1.UserQuotaStatus{Used: gpuList(1)}}}
			p.queue.Waiting = []v1alpha1.WaitingGang{{GangSummary: v1alpha1.GangSummary{Name: "first", Owner: "mate", GPUs: 8}, Reservation: &v1alpha1.Reservation{}}}
		}, 1, "have reserved 8"},
		"others' use of a total": {func(p *published) {
			p.quotas = []v1alpha1.UserQuota{{Spec: v1alpha1.UserQuotaSpec{Default: true, Total: gpuList(8)}, Status: v1alpha1.UserQuotaStatus{Used: gpuList(5)}}}
		}, 4, "together hold 5 of 8 GPUs"},
	} {
		p := twoNodes()
		tc.given(p)
		f, job := p.forecast(t, 1, tc.gpus)
		outcome := f.Try(job)
		if outcome.Plan != nil {
			outcome.Message = "on " + outcome.Plan.Assignments[0].Node
		}
		if !strings.Contains(outcome.Message, tc.want) {
			t.Errorf("%s: got %q, want %q", name, outcome.Message, tc.want)
		}
	}
}

func TestAHeldPlanTakesItsGPUs(t *testing.T) {
	f, job := twoNodes().forecast(t, 1, 8)
	f.Hold(f.Try(job).Plan)
	if again := f.Try(job); again.Plan != nil {
		t.Errorf("the same GPUs were given twice: %+v", again.Plan)
	}
}

func TestOnlyGangsThatMustEndAreObstacles(t *testing.T) {
	for _, tc := range []struct {
		pods int
		gpus int64
		want string
	}{{2, 4, ""}, {3, 4, "small"}, {2, 7, "large"}, {2, 8, "small large"}, {3, 8, ""}} {
		f, job := twoNodes().forecast(t, tc.pods, tc.gpus)
		var names []string
		for _, g := range f.Obstacles(job) {
			names = append(names, g.Name)
		}
		if got := strings.Join(names, " "); got != tc.want {
			t.Errorf("%d x %d: got %q, want %q", tc.pods, tc.gpus, got, tc.want)
		}
	}
}
