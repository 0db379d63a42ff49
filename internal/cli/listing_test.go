package cli

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

func listedAt() time.Time { return time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC) }

func snapshotOf(queue v1alpha1.GangQueueStatus) *view.Snapshot {
	queue.WaitingGangs, queue.RunningGangs, queue.GPUNodes = int32(len(queue.Waiting)), int32(len(queue.Running)), int32(len(queue.Nodes))
	return &view.Snapshot{Now: listedAt(), Queue: queue, Names: &view.Names{}}
}

// expectPrinted looks for parts in one form of an answer, with each run of spaces and line ends as one space.
func expectPrinted(t *testing.T, a *answer, output format, parts ...string) {
	t.Helper()
	text, err := a.render(output, false)
	if err != nil {
		t.Fatal(err)
	}
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func TestQueueShowsASweepAsOneRow(t *testing.T) {
	ago := func(d time.Duration) metav1.Time { return metav1.NewTime(listedAt().Add(-d)) }
	gang := func(name string) v1alpha1.GangSummary {
		return v1alpha1.GangSummary{UID: types.UID(name), PodUID: types.UID(name), Namespace: "ns", Name: name, Owner: "ann", Pods: 1, GPUs: 1, Since: ago(5 * time.Hour)}
	}
	reservation := &v1alpha1.Reservation{Nodes: []string{"a"}, Start: new(ago(-72 * time.Hour))}
	queue := v1alpha1.GangQueueStatus{
		Waiting: []v1alpha1.WaitingGang{{GangSummary: gang("bert"), Position: 1, Cause: "TooFewGPUs", Reservation: reservation}},
		Running: []v1alpha1.RunningGang{{GangSummary: gang("hurt"), Degraded: true, Ends: new(ago(20 * time.Minute)), Places: []v1alpha1.Place{{Node: "b"}}}},
	}
	pods := map[types.UID]*corev1.Pod{}
	for i := range 200 {
		g := gang(fmt.Sprint("sweep-", i))
		g.ArrayUID = "sweep"
		pods[g.UID] = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{Kind: "Job", Name: "sweep", Controller: new(true)}}}}
		if i < 25 {
			queue.Running = append(queue.Running, v1alpha1.RunningGang{GangSummary: g, Degraded: i < 2, Places: []v1alpha1.Place{{Node: "a"}}})
		} else {
			queue.Waiting = append(queue.Waiting, v1alpha1.WaitingGang{GangSummary: g, Position: int32(i - 23), Cause: "Reserved", Message: "It waits."})
		}
	}
	s := snapshotOf(queue)
	s.Names.Pods = pods
	q := &queueListing{namespace: "ns", running: true}
	expectPrinted(t, q.describe(s), "",
		"free by Jan 4 12:00 UTC (in 3 days) 2-176 sweep (array) ann 175 pods, 175 GPUs 5h Behind a reservation RUNNING",
		"ON sweep (array, 2 degraded) ann 25 pods, 25 GPUs 5h unknown a hurt (degraded) ann 1 pod, 1 GPU 5h 20m overdue b In the cluster")
	if len(q.Waiting) != 176 || len(q.Running) != 26 {
		t.Errorf("JSON has %d waiting and %d running gangs", len(q.Waiting), len(q.Running))
	}

	// Now bert stands among the sweep's pods.
	w := s.Queue.Waiting
	w[0], w[1] = w[1], w[0]
	w[0].Position, w[1].Position, w[0].Cause = 1, 2, "TooFewGPUs"
	expectPrinted(t, (&queueListing{wide: true}).describe(s), "",
		"REASON 1,3,...,176 ns/sweep (array) ann 175 pods, 175 GPUs 5h Job 0 - Too few GPUs free (1), Behind a reservation (174). Its first pod: It waits. 2 ns/bert")
}

func TestNodesMarksAClosedNode(t *testing.T) {
	s := snapshotOf(v1alpha1.GangQueueStatus{Nodes: []v1alpha1.NodeUse{
		{Name: "a", GPUs: 8, FreeGPUs: 8, Closed: "Cordoned", Tainted: true}, {Name: "b", GPUs: 4, FreeGPUs: 4, Tainted: true},
	}})
	for wide, row := range map[bool]string{false: "a (Cordoned) - 0/8 -", true: "a (Cordoned) - - - 0/8 -"} {
		a, err := describeNodes(s, nil, wide)
		if err != nil {
			t.Fatal(err)
		}
		expectPrinted(t, a, "", row, "b (Tainted)", "12 GPUs on 2 nodes: 4 free, 0 held, 8 idle.")
		expectPrinted(t, a, "json", `"closed": "Cordoned", "totalGPUs": 8, "freeGPUs": 0, "idleGPUs": 8`)
		expectPrinted(t, a, "yaml", "closed: Cordoned")
	}
}

func TestAWatchPrintsAgainWhenTheViewExpiresAndNotWhenItIsRenewed(t *testing.T) {
	queue := func(s *view.Snapshot) (*answer, error) { return (&queueListing{}).describe(s), nil }
	nodes := func(s *view.Snapshot) (*answer, error) { return describeNodes(s, nil, false) }
	for name, tc := range map[string]struct {
		describe     func(*view.Snapshot) (*answer, error)
		output       format
		each, notice string
	}{
		"queue":         {queue, "", "No gang is waiting.", "Out of date: The scheduler last reported"},
		"queue in JSON": {queue, "json", `"waiting"`, `"outdated": true`},
		"nodes":         {nodes, "", "No node has GPUs.", "Out of date: The scheduler last reported"},
		"nodes in JSON": {nodes, "json", `"nodes"`, `"lastReport": "2030-01-01T12:01:00Z"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			var out strings.Builder
			cmd := &cobra.Command{}
			cmd.SetContext(ctx)
			cmd.SetOut(&out)
			// A minute passes between looks. The scheduler renews its view once, and then no more.
			after := func(_ context.Context, look uint64) (*view.Snapshot, uint64) {
				updated := listedAt().Add(time.Duration(min(look, 1)) * time.Minute)
				s := snapshotOf(v1alpha1.GangQueueStatus{Updated: metav1.NewTime(updated), Expires: metav1.NewTime(updated.Add(15 * time.Second))})
				s.Now = s.Now.Add(time.Duration(look) * time.Minute)
				if look == 3 {
					stop()
				}
				return s, look + 1
			}
			err := (&listing{format: tc.output}).follow(cmd, after, tc.describe)
			if err != nil || strings.Count(out.String(), tc.each) != 2 || strings.Count(out.String(), tc.notice) != 1 {
				t.Errorf("got %v and:\n%s", err, &out)
			}
		})
	}
}

func TestQuotaTellsOverFromAtAndKnownFromUnknown(t *testing.T) {
	amounts := func(gpus, memory string) corev1.ResourceList {
		return corev1.ResourceList{quota.GPU: resource.MustParse(gpus), "memory": resource.MustParse(memory), "cpu": resource.MustParse("2")}
	}
	s := snapshotOf(v1alpha1.GangQueueStatus{})
	s.Quotas = []*v1alpha1.UserQuota{
		{ObjectMeta: metav1.ObjectMeta{Name: "default"}, Spec: v1alpha1.UserQuotaSpec{Default: true}},
		{ObjectMeta: metav1.ObjectMeta{Name: "ml"}, Spec: v1alpha1.UserQuotaSpec{Groups: []string{"ml"}, PerUser: amounts("1", "500G")}},
	}
	inML := &v1alpha1.KnownGroups{Digests: []string{quota.GroupDigest("ml")}}
	s.Usages = map[string]*v1alpha1.UserUsage{
		"ann": {Spec: v1alpha1.UserUsageSpec{User: "ann"}, Status: v1alpha1.UserUsageStatus{Used: amounts("4", "17679869184"), Groups: inML}},
		"bob": {Spec: v1alpha1.UserUsageSpec{User: "bob"}},
	}
	ann, _ := withLastGroups(s, "ann")
	expectPrinted(t, describeStanding(s.Standing(ann), false), "",
		"16.47Gi memory", "nvidia.com/gpu you 1 4 ml Queue over the limit", "cpu you 2 2 ml Queue at the limit", "memory you 500G 17.68G ml Queue")
	expectPrinted(t, describeAccounts(s, false), "", "ann 4/1 (over) 2/2 17.68G/500G 0 0 ml", "bob 0 0 0 0 0 unknown")
	if _, notes := withLastGroups(s, "bob"); !strings.Contains(fmt.Sprint(notes), "The groups of bob are not known") {
		t.Errorf("for --as bob: got the notes %q", notes)
	}
}

func TestCommandsTakeTheUsualFlagsOrSayWhyNot(t *testing.T) {
	parse := func(line string) error {
		cmd, flags, err := New().Find(strings.Fields(line))
		if err == nil {
			err = cmd.ParseFlags(flags)
		}
		if err != nil {
			return cmd.FlagErrorFunc()(cmd, err)
		}
		return nil
	}
	for _, command := range []string{"queue", "nodes", "top", "quota", "quota list"} {
		for _, flags := range []string{"-A", "--all-namespaces", "-n train", "-o wide", "-o json", "-o yaml"} {
			if err := parse(command + " " + flags); err != nil {
				t.Errorf("%s %s: %v", command, flags, err)
			}
		}
	}
	for line, want := range map[string]string{
		"doctor -A": "doctor takes no -A, since", "quota delete x -o json": "delete takes no -o, since", "queue -o name": "expected json, yaml or wide",
	} {
		if err := parse(line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}
