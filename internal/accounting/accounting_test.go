package accounting

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	var v T
	if err := yaml.UnmarshalStrict([]byte(text), &v); err != nil {
		t.Fatal(err)
	}
	return &v
}

func TestRequestsCountAsKubernetesDoes(t *testing.T) {
	for name, tc := range map[string]struct {
		spec string
		want quota.Resources
	}{
		"containers add up": {
			`{containers: [{resources: {requests: {cpu: 500m, memory: 1Gi, nvidia.com/gpu: 2}}}, {resources: {requests: {cpu: 1}}}]}`,
			quota.Resources{"cpu": 1500, "memory": 1 << 30, quota.GPU: 2000}},
		"a larger init container counts instead": {
			`{initContainers: [{resources: {requests: {nvidia.com/gpu: 4}}}], containers: [{resources: {requests: {nvidia.com/gpu: 1}}}]}`,
			quota.Resources{quota.GPU: 4000}},
		"a sidecar counts as well": {
			`{initContainers: [{restartPolicy: Always, resources: {requests: {nvidia.com/gpu: 4}}}], containers: [{resources: {requests: {nvidia.com/gpu: 1}}}]}`,
			quota.Resources{quota.GPU: 5000}},
		"pod-level requests and overhead": {
			`{overhead: {cpu: 250m}, resources: {requests: {cpu: 8}}, containers: [{resources: {requests: {cpu: 1}}}]}`,
			quota.Resources{"cpu": 8250}},
		"GPUs as a limit alone": {`{containers: [{resources: {limits: {nvidia.com/gpu: 3}}}]}`, quota.Resources{quota.GPU: 3000}},
		"absurd requests do not wrap round": {
			`{containers: [{resources: {requests: {memory: 7Ei, cpu: "1e40"}}}, {resources: {requests: {memory: 7Ei}}}]}`,
			quota.Resources{"memory": maxRequest, "cpu": maxRequest}},
	} {
		if diff := cmp.Diff(tc.want, Requests(&corev1.Pod{Spec: *parse[corev1.PodSpec](t, tc.spec)})); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestCounts(t *testing.T) {
	for spec, want := range map[string]bool{
		`{schedulerName: gangline}`:                                  true,
		`{containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}`: true,
		`{containers: [{resources: {requests: {cpu: 1}}}]}`:          false,
	} {
		if got := Counts(parse[corev1.PodSpec](t, spec)); got != want {
			t.Errorf("Counts(%s) = %v", spec, got)
		}
	}
}

func TestADeletedPodCountsUntilJustAfterItsGracePeriod(t *testing.T) {
	if got := CountsUntil(&corev1.Pod{}); !got.IsZero() {
		t.Errorf("a pod that is not being deleted counts until %s", got)
	}
	pod := parse[corev1.Pod](t, `{metadata: {deletionTimestamp: "2026-01-01T00:10:00Z", deletionGracePeriodSeconds: 600}}`)
	if got, want := CountsUntil(pod), time.Date(2026, 1, 1, 0, 10, 5, 0, time.UTC); !got.Equal(want) {
		t.Errorf("CountsUntil = %s, want %s", got, want)
	}
}

func TestOwner(t *testing.T) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team"}}
	if diff := cmp.Diff(quota.NamespaceUser("team"), Owner(pod)); diff != "" {
		t.Errorf("without a stamp: %s", diff)
	}
	want := quota.User{Name: "User A", Groups: []string{"cn=ml,ou=groups", "100%2C", "plain"}}
	pod.Annotations = Stamp(want)
	if diff := cmp.Diff(want, Owner(pod)); diff != "" {
		t.Errorf("with a stamp: %s", diff)
	}
}

func TestQuota(t *testing.T) {
	got := Quota(parse[v1alpha1.UserQuota](t, `{metadata: {name: q}, spec: {users: [" user-a "], groups: [ml], perUser: {nvidia.com/gpu: 8, memory: 1Ti},
  total: {memory: 100Pi, cpu: 9E}, gpuModels: {H100: 4}, gpuHours: {limit: 0.5, per: Day}, whenExceeded: Reject}}`))
	want := quota.Quota{
		Name: "q", Users: []string{"user-a"}, Groups: []string{"ml"},
		PerUser: quota.Resources{quota.GPU: 8000, "memory": 1 << 40}, Total: quota.Resources{"memory": 100 << 50, "cpu": math.MaxInt64},
		Models: map[string]int64{"H100": 4000}, Hours: &quota.HoursLimit{Limit: 500, Per: quota.Day}, Reject: true,
	}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(quota.Quota{})); diff != "" {
		t.Error(diff)
	}
}

func TestTurnedPeriodsAreUnspent(t *testing.T) {
	// A Thursday.
	usage := parse[v1alpha1.UserUsage](t, `{status: {accountedUntil: "2026-07-30T23:00:00Z", gpuSeconds: {day: 3600, week: 7200, month: 10800}}}`)
	for at, want := range map[string]quota.Spent{
		"2026-07-30T23:59:59Z":      {quota.Day: 1000, quota.Week: 2000, quota.Month: 3000},
		"2026-07-31T01:00:00+02:00": {quota.Day: 1000, quota.Week: 2000, quota.Month: 3000},
		"2026-07-31T00:00:00Z":      {quota.Week: 2000, quota.Month: 3000},
		"2026-08-02T23:59:59Z":      {quota.Week: 2000},
		"2026-08-03T00:00:00Z":      {},
	} {
		now, err := time.Parse(time.RFC3339, at)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, Recorded(usage, now).Spent()); diff != "" {
			t.Errorf("at %s: %s", at, diff)
		}
		if turn := NextTurn(now); !turn.After(now) || turn.Sub(now) > 24*time.Hour || turn.Unix()%86400 != 0 {
			t.Errorf("NextTurn(%s) = %s", at, turn)
		}
	}
}

func TestUsageNamesAreValidAndDistinct(t *testing.T) {
	seen := map[string]bool{}
	for _, account := range []string{"user-a", "User-A", "user.a", "oidc:a@example.com", "namespace:team", "研究", "--", strings.Repeat("a:", 400)} {
		name := UsageName(account)
		if problems := validation.IsDNS1123Label(name); len(problems) > 0 || seen[name] {
			t.Errorf("UsageName(%q) = %q: %v", account, name, problems)
		}
		seen[name] = true
	}
}

func TestGPUTimeDoesNotWrapRound(t *testing.T) {
	now := time.Date(2026, 1, 31, 23, 0, 0, 0, time.UTC)
	spent := GPUTime{}
	for range 3 {
		spent.Add(maxRequest, now.AddDate(0, 0, -30), now, now)
		if spent[quota.Month] != math.MaxInt64 {
			t.Fatalf("a month of an absurd pod comes to %d", spent[quota.Month])
		}
	}
}
