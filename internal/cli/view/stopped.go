package view

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// StoppedGang is a gang that has not ended, but that is not in line either: it is being stopped, or
// it has no pods for now, as when it is suspended. Only its record tells of it.
type StoppedGang struct {
	// Since is when the gang entered its phase.
	v1alpha1.GangSummary
	// Phase is Stopping or Incomplete.
	Phase   v1alpha1.GangPhase `json:"phase"`
	Reason  string             `json:"reason,omitempty"`
	Message string             `json:"message,omitempty"`
}

// Stopped lists those that the caller may read, oldest first. It needs Join.
func (s *Snapshot) Stopped() (all []StoppedGang) {
	// A gang that is only a part of its workload is not listed under the UID in its record, but by the same name.
	waiting, running := sets.New[string](), sets.New[string]()
	for i := range s.Queue.Waiting {
		g := &s.Queue.Waiting[i].GangSummary
		waiting.Insert(string(g.UID), string(g.ArrayUID), GangName(g))
	}
	for i := range s.Queue.Running {
		g := &s.Queue.Running[i].GangSummary
		running.Insert(string(g.UID), string(g.ArrayUID), GangName(g))
	}
	for uid, record := range s.Names.records {
		g := stoppedGang(uid, record)
		among := func(gangs sets.Set[string]) bool { return gangs.HasAny(string(uid), GangName(&g.GangSummary)) }
		// A record may lag behind the queue. A gang that is being stopped keeps its places until its pods end.
		if !among(waiting) && (g.Phase == v1alpha1.GangStopping || g.Phase == v1alpha1.GangIncomplete && !among(running)) {
			g.Message = s.Names.Reveal(record.Status.Message)
			all = append(all, g)
		}
	}
	slices.SortFunc(all, func(a, b StoppedGang) int { return cmp.Or(a.Since.Compare(b.Since.Time), cmp.Compare(a.UID, b.UID)) })
	return all
}

func stoppedGang(uid types.UID, record *v1alpha1.Gang) StoppedGang {
	status := &record.Status
	g := StoppedGang{Phase: status.Phase, Reason: status.Reason, GangSummary: v1alpha1.GangSummary{
		UID: uid, Namespace: record.Namespace, Name: status.Workload.Name, Kind: status.Workload.Kind, Owner: status.Owner, Priority: status.Priority, Since: status.Since,
	}}
	// The record of a gang without pods counts those that it once had.
	if status.Reason != "NoPods" {
		g.Pods, g.GPUs, g.MemoryGiB = status.Members.Pods, status.Members.GPUs, status.Members.MemoryGiB
	}
	return g
}
