package record

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/internal/apiclient"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

// The lists of a record may take these many bytes. The placement stays once the gang has ended, and
// the progress does not.
const placementBytes, progressBytes = 8 << 10, 160 << 10

// render returns the status to write now.
func (s *story) render(now time.Time) v1alpha1.GangStatus {
	if len(s.parts) > 0 {
		s.count(now)
	}
	t := s.status
	t.Updated, t.Members, t.HeldGPUs, t.GPUHours = metav1.NewTime(now), s.most, rounded(t.HeldGPUs), rounded(t.GPUHours)
	t.Owner = explain.Clip(t.Owner)
	t.Workload.APIVersion, t.Workload.Kind, t.Workload.Name = explain.Clip(t.Workload.APIVersion), explain.Clip(t.Workload.Kind), explain.Clip(t.Workload.Name)
	t.Progress = slices.Clone(s.stopped)
	if len(s.parts) > 0 {
		s.renderParts(&t)
	} else if s.lastPlaces != nil {
		t.Placement, t.Nodes = byNode(s.lastPlaces)
	}
	t.Size = explain.Size(&v1alpha1.GangSummary{Pods: t.Members.Pods, GPUs: t.Members.GPUs, MemoryGiB: t.Members.MemoryGiB})
	return t
}

// renderParts fills in what the gangs have now. In a shared record the oldest pods come first.
func (s *story) renderParts(t *v1alpha1.GangStatus) {
	keys := slices.SortedFunc(maps.Keys(s.parts), func(a, b string) int {
		return cmp.Or(s.parts[a].Submitted.Compare(s.parts[b].Submitted), strings.Compare(a, b))
	})
	t.Members = s.members
	var places []Place
	progress := t.Progress
	for _, key := range keys {
		p := s.parts[key]
		places = append(places, p.Places...)
		if t.Reason == "" {
			t.Reason, t.Message = p.Reason, explain.Clip(p.Message)
		}
		if g := p.Progress; g.Wait != (v1alpha1.GangWait{}) || g.Shortfall != "" || len(g.Kept) > 0 || g.Stop.Reason != "" ||
			!g.Warned.IsZero() || g.Comeback != (v1alpha1.GangComeback{}) {
			room := progressBytes - 16<<10
			g.Key, g.Phase, g.Kept, g.Stop.Message = key, p.Phase, apiclient.KeepWithin(g.Kept, &room), explain.Clip(g.Stop.Message)
			progress = append(progress, g)
		}
	}
	t.Placement, t.Nodes = byNode(places)
	t.Progress = apiclient.KeepWithin(progress, new(progressBytes))
}

// byNode returns as much of a placement as fits into a record, and the number of its nodes.
func byNode(places []Place) ([]v1alpha1.GangPlace, int32) {
	pods, gpus := map[string]int32{}, map[string]topology.Set{}
	for _, p := range places {
		pods[p.Node]++
		gpus[p.Node] |= p.GPUs
	}
	var all []v1alpha1.GangPlace
	for _, node := range slices.Sorted(maps.Keys(pods)) {
		all = append(all, v1alpha1.GangPlace{Node: node, Pods: pods[node], GPUs: gpus[node].String()})
	}
	return apiclient.KeepWithin(all, new(placementBytes)), int32(len(all))
}

// foundOn describes a start whose plan is not known.
func foundOn(places []Place) string {
	nodes := make([]string, len(places))
	for i, p := range places {
		nodes[i] = p.Node
	}
	slices.Sort(nodes)
	return "Started on " + cmp.Or(explain.Nodes(slices.Compact(nodes)), "no node") + "."
}

func rounded(x float64) float64 { return max(0, math.Round(x*1e4)/1e4) }
