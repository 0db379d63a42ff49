package scheduler

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	resourcehelper "k8s.io/component-helpers/resource"

	"gangline.dev/gangline/internal/scheduler/filters"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/lifecycle"
)

// progressOf returns what a new leader would need of a gang's state. stateFrom is its inverse.
func (all *gangs) progressOf(g *gangState) v1alpha1.GangProgress {
	life := &g.life
	p := v1alpha1.GangProgress{Wait: all.waitOf(g), Shortfall: string(life.Shortfall.Why()), ShortSince: metav1.NewTime(life.Shortfall.Since)}
	p.Comeback, p.Warned = g.comeback(), metav1.NewTime(life.Expiry.Warned)
	lost := sets.New(life.Shortfall.Lost...)
	p.Kept = slices.Grow(p.Kept, len(life.Holds))
	var requests corev1.ResourceList
	for i, h := range life.Holds {
		place := h.Places[0]
		m := place.Member
		if i == 0 || m.Pod != life.Holds[i-1].Places[0].Member.Pod {
			requests = requestsOf(filters.PodOf(m))
		}
		p.Kept = append(p.Kept, v1alpha1.KeptPlace{
			ID: m.ID, Lost: lost.Has(m.ID), Role: m.Role, Rank: int32(m.Rank), Node: place.Node, UUIDs: place.UUIDs,
			Requests: requests, Until: metav1.NewTime(h.End),
		})
	}
	if life.Stop != nil && life.Phase == lifecycle.Stopping {
		p.Stop.At = metav1.NewTime(life.Stop.At)
		p.Stop.Reason, p.Stop.Message = g.whyStopping()
	}
	return p
}

func (all *gangs) waitOf(g *gangState) v1alpha1.GangWait {
	clocks, _ := all.queue.Wait(g.key)
	// The age of a pod that stands alone is that of the pod, and a shared record has room for few waits.
	if g.life.WaitingSince.IsZero() || g.recorded.note.Subject.Shared && clocks == (gang.Wait{}) {
		return v1alpha1.GangWait{}
	}
	return v1alpha1.GangWait{
		Since: formatAge(g.life.WaitingSince), CrowdedOut: clocks.CrowdedOut, NVLinkSince: metav1.NewTime(clocks.NVLinkSince),
		Lapses: int32(clocks.Lapses), RestsUntil: metav1.NewTime(clocks.RestsUntil), Host: g.moving.formerUID,
	}
}

func (g *gangState) comeback() v1alpha1.GangComeback {
	c := g.life.Comeback
	stored := v1alpha1.GangComeback{Age: formatAge(c.Age), First: c.First, Cause: string(c.Cause), Pod: c.Pod, Moved: metav1.NewTime(c.Moved)}
	if c.Due && g.series != "" {
		stored.Series, stored.Move = g.series, storedMove(c.To)
	}
	return stored
}

func comebackFrom(c v1alpha1.GangComeback) lifecycle.Comeback {
	return lifecycle.Comeback{
		Age: parseAge(c.Age), Due: c.Series != "", First: c.First, Cause: gang.Cause(c.Cause), Pod: c.Pod,
		Moved: c.Moved.Time, To: holdFrom(c.Move),
	}
}

func formatAge(age time.Time) string {
	if age.IsZero() {
		return ""
	}
	return age.UTC().Format(time.RFC3339Nano)
}

// parseAge returns zero for a missing age. The life cycle then takes that of the pods.
func parseAge(text string) time.Time {
	age, _ := time.Parse(time.RFC3339Nano, text)
	return age
}

func requestsOf(pod *corev1.Pod) corev1.ResourceList {
	return resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
}

// stateFrom returns the state in which an earlier leader left a gang that has pods.
func (all *gangs) stateFrom(p v1alpha1.GangProgress, g *gangState, now time.Time) lifecycle.State {
	w := p.Wait
	life := lifecycle.State{
		Phase: lifecycle.Phase(p.Phase), Since: now, WaitingSince: parseAge(w.Since), Comeback: comebackFrom(p.Comeback),
		Wait:      gang.Wait{CrowdedOut: w.CrowdedOut, NVLinkSince: w.NVLinkSince.Time, Lapses: int(w.Lapses), RestsUntil: w.RestsUntil.Time},
		Shortfall: lifecycle.Shortfall{Cause: lifecycle.ShortfallCause(p.Shortfall), Since: p.ShortSince.Time},
		Expiry:    lifecycle.Expiry{Warned: p.Warned.Time},
	}
	for reason, recorded := range report.EvictionEvents {
		if recorded == p.Stop.Reason {
			life.Stop = new(newStop(reason, p.Stop.Message, p.Stop.At.Time))
		}
	}
	siblings := map[string]*podState{}
	for _, sibling := range g.pods {
		siblings[sibling.part.Role] = sibling
	}
	// A holdFor that has been lowered since applies to the old places too.
	latest, oldest := now.Add(all.settings.HoldFor), g.oldestPod()
	for _, kept := range p.Kept {
		place := gang.Place{Member: all.keptMember(kept, siblings[kept.Role], oldest), Node: kept.Node, UUIDs: kept.UUIDs}
		if !all.isVacant(place) {
			continue
		}
		end := slices.MinFunc([]time.Time{kept.Until.Time, latest}, time.Time.Compare)
		life.Holds = append(life.Holds, gang.Hold{Kind: gang.Kept, Gang: g.key, Places: []gang.Place{place}, End: end})
		if kept.Lost {
			life.Shortfall.Lost = append(life.Shortfall.Lost, kept.ID)
		}
	}
	return life
}

// keptMember makes the placeholder of a kept place again. A sibling of its role that asks for the same
// gives it labels, ports and rules. Without one it only takes up its requests.
func (all *gangs) keptMember(kept v1alpha1.KeptPlace, sibling, owned *podState) *gang.Member {
	like := podRequesting(kept.Requests, owned.pod.Spec.Priority)
	if sibling != nil && equality.Semantic.DeepEqual(requestsOf(sibling.pod), kept.Requests) {
		like = sibling.pod
	}
	pod := workload.Placeholder(like, owned.pod)
	pod.Name, pod.UID = kept.ID, types.UID(kept.ID)
	return all.claims.placeholderOf(pod, workload.Member{Gang: owned.part.Gang, Role: kept.Role, Rank: int(kept.Rank)})
}

func podRequesting(requests corev1.ResourceList, priority *int32) *corev1.Pod {
	return &corev1.Pod{Spec: corev1.PodSpec{
		Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}},
		Priority:   priority, SchedulerName: v1alpha1.SchedulerName,
	}}
}

// isVacant reports whether a place can still be kept. A record may be behind, and its GPUs in use by now.
func (all *gangs) isVacant(place gang.Place) bool {
	all.cluster.Put(cluster.Occupant{Place: place})
	defer all.cluster.Remove(place.Member.ID)
	return all.cluster.Intact(place.Member.ID)
}
