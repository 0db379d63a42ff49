package scheduler

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/apiclient"
	"gangline.dev/gangline/internal/scheduler/filters"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/lifecycle"
	"gangline.dev/gangline/pkg/quota"
)

// moveBytes bounds what a move takes of a record.
const moveBytes = 128 << 10

// storedMove returns a moved gang's new places as its record has them, or nil if there are none or too many. holdFrom
// is its inverse.
func storedMove(to *gang.Hold) *v1alpha1.GangMove {
	if to == nil {
		return nil
	}
	move := &v1alpha1.GangMove{
		Key: to.Gang, Name: to.Name, UID: to.UID, Priority: to.Priority, Owner: accounting.Stamp(to.Places[0].Member.Owner), Until: metav1.NewTime(to.End),
	}
	for _, p := range to.Places {
		m := p.Member
		move.Places = append(move.Places, v1alpha1.MovePlace{
			Role: m.Role, Rank: int32(m.Rank), Node: p.Node, GPUs: int32(m.Devices.GPUs()), UUIDs: p.UUIDs, Devices: p.Devices, Requests: requestsOf(filters.PodOf(m)),
		})
	}
	room := moveBytes
	if len(apiclient.KeepWithin(move.Places, &room)) < len(move.Places) {
		return nil
	}
	move.Awaited = apiclient.KeepWithin(to.Awaited, &room)
	return move
}

// holdFrom returns nil for a move that is nil or has no places. The members only take up their requests and GPUs.
func holdFrom(move *v1alpha1.GangMove) *gang.Hold {
	if move == nil || len(move.Places) == 0 {
		return nil
	}
	to := &gang.Hold{
		Kind: gang.Eviction, Moved: true, Gang: move.Key, Name: move.Name, UID: move.UID, Priority: move.Priority,
		Awaited: move.Awaited, End: move.Until.Time, Follows: map[string]bool{},
	}
	namespace, _, _ := strings.Cut(move.Name, "/")
	owned := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Annotations: move.Owner}}
	for i, p := range move.Places {
		pod := workload.Placeholder(podRequesting(p.Requests, &move.Priority), owned)
		m := workload.MemberOf(pod, workload.Member{Gang: workload.Gang{Key: move.Key}, Role: p.Role, Rank: int(p.Rank)})
		m.ID = lifecycle.PlaceholderID("moved-" + move.Key + "-" + strconv.Itoa(i))
		if m.Devices.GPUs() < int(p.GPUs) {
			// It claims them.
			m.Devices, m.Charge[quota.GPU] = gang.DevicesFor(int(p.GPUs), 0), int64(p.GPUs)*1000
		}
		to.Places = append(to.Places, gang.Place{Member: m, Node: p.Node, UUIDs: p.UUIDs, Devices: p.Devices})
	}
	return to
}
