package deliver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/internal/agent/inventory"
	"gangline.dev/gangline/internal/agent/kubelet"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

// To the kubelet a share is one device for each GiB, so its own books keep a GPU from being
// oversold, through every restart. It does not know that those devices and a whole GPU are the same
// hardware, so roomOf leaves out the GPUs that other pods hold whole.

const partSeparator = "::"

// PartID names one GiB of a GPU.
func PartID(uuid string, gib int) string { return uuid + partSeparator + strconv.Itoa(gib) }

func isPart(id string) bool { return strings.Contains(id, partSeparator) }

// Share is what one container gets of a GPU.
type Share struct {
	Pod             *corev1.Pod
	Container, UUID string
	GiB             int
}

// shareAdmission is the pod with a share that the kubelet asked about last.
type shareAdmission struct {
	pod     *corev1.Pod
	gpu     topology.Set
	waiting []container
	// own has the parts that were dealt to the pod.
	own sets.Set[string]
}

// PreferShare is Prefer for the parts of a GPU.
func (d *Deliverer) PreferShare(ctx context.Context, available, reused []string, size int) ([]string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sharing = nil
	v, p, err := d.identify(ctx, size, reused, true)
	if err != nil {
		return nil, err
	}
	if p.Spec.SchedulerName != v1alpha1.SchedulerName {
		return nil, errors.New(explain.ShareNeedsGangline)
	}
	s := d.Snapshot()
	own := slices.Concat(p.held.All(), reused)
	room := roomOf(s, available, slices.Concat(v.heldByOthers(p), own))
	gpu := s.Set(own)
	if gpu == 0 {
		gpu, err = d.settleShare(ctx, s, v, p, room)
		if err != nil {
			return nil, err
		}
	}
	more := size - len(reused)
	if more < 0 || len(room[gpu]) < more {
		return nil, fmt.Errorf("container %s of pod %s needs %d GiB of %s, which has %d left", p.waiting()[0].name, name(p.Pod), size, explain.GPUs(gpu), len(room[gpu]))
	}
	dealt := slices.Concat(reused, room[gpu][:more])
	d.sharing = &shareAdmission{pod: p.Pod, gpu: gpu, waiting: p.waiting(), own: sets.New(own...).Insert(dealt...)}
	return dealt, nil
}

// roomOf returns the free parts of each usable GPU that no pod holds whole.
func roomOf(s *inventory.Snapshot, available, held []string) map[topology.Set][]string {
	taken, open := map[string]bool{}, s.Usable()
	for _, id := range held {
		taken[id] = true
		if !isPart(id) {
			open &^= s.Set([]string{id})
		}
	}
	room := map[topology.Set][]string{}
	for _, id := range slices.Sorted(slices.Values(available)) {
		if gpu := s.Set([]string{id}) & open; gpu != 0 && !taken[id] {
			room[gpu] = append(room[gpu], id)
		}
	}
	return room
}

// settleShare returns the GPU for a pod's share. If the assigned one has no room, it picks a GPU that
// nobody holds or was assigned, since only the scheduler knows which pods are on their way to the shared ones.
func (d *Deliverer) settleShare(ctx context.Context, s *inventory.Snapshot, v *view, p activePod, room map[topology.Set][]string) (topology.Set, error) {
	need, assigned := request.MemoryGiB(&p.Spec), s.Set(request.Assigned(p.Pod))
	if len(room[assigned]) >= need {
		return assigned, nil
	}
	why := "no GPU of this node was assigned to it"
	if assigned.Len() == 1 {
		why = obstacle(s, v, p, assigned, 0)
	}
	var roomy topology.Set
	for gpu, parts := range room {
		if len(parts) >= need {
			roomy |= gpu
		}
	}
	gpu, ok := topology.NewWiring(s.Machine).Pick(roomy&^s.Set(v.heldByOthers(p))&^d.promised(ctx, s, v, p), topology.Ask{GPUs: 1})
	if !ok {
		return 0, fmt.Errorf("pod %s cannot start: %s, and no unassigned GPU has %d GiB", name(p.Pod), why, need)
	}
	options, _ := request.Parse(p.Annotations, nil)
	placement := explain.Noting(explain.Share(p.Spec.NodeName, gpu, need)+"; chosen on the node, because "+why+".", explain.Enforced(s.Sharing, options.ComputePercent))
	if err := d.Cluster.Assign(ctx, p.Pod, s.UUIDs(gpu), placement); err != nil {
		return 0, fmt.Errorf("pod %s cannot start: %s, and another GPU could not be recorded: %w", name(p.Pod), why, err)
	}
	d.Cluster.Warn(p.Pod, "GPUsReassigned", placement)
	return gpu, nil
}

// ConfirmShare is Confirm for the parts of a GPU.
func (d *Deliverer) ConfirmShare(parts []string) (Share, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s, a := d.Snapshot(), d.sharing
	d.sharing = nil
	if a == nil || len(a.waiting) == 0 {
		return Share{}, fmt.Errorf("the kubelet chose memory of GPUs %v without asking which GPU the pod was assigned", s.Set(parts))
	}
	c := a.waiting[0]
	if len(parts) != c.gpus || !a.own.HasAll(parts...) {
		return Share{}, fmt.Errorf("the kubelet chose %d GiB of GPUs %v for a container which must get the %d GiB of GPU %v that were dealt to it",
			len(parts), s.Set(parts), c.gpus, a.gpu)
	}
	a.waiting, d.sharing = a.waiting[1:], a
	d.ledger.add(kubelet.UID(a.pod), c.name, parts)
	d.Log.Info("Gave a share of a GPU to a container", "pod", name(a.pod), "container", c.name, "gpu", a.gpu.String(), "gib", c.gpus)
	return Share{Pod: a.pod, Container: c.name, UUID: s.UUIDs(a.gpu)[0], GiB: c.gpus}, nil
}

// ShareOf returns the pod that holds some parts, their GPU, and the GiB that all the pod's containers
// have of it. It needs neither the API server nor this agent's memory of the admission.
func (d *Deliverer) ShareOf(parts []string) (pod types.UID, uuid string, gib int, err error) {
	holders := 0
	for uid, held := range d.Held() {
		if all := sets.New(held.All()...); len(parts) > 0 && all.HasAll(parts...) {
			pod, gib = uid, all.Len()
			holders++
		}
	}
	if holders != 1 {
		return "", "", 0, fmt.Errorf("%d pods are known to hold the share that is starting", holders)
	}
	uuid, _, _ = strings.Cut(parts[0], partSeparator)
	return pod, uuid, gib, nil
}
