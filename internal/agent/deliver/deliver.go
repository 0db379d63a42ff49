// Package deliver decides which GPUs each container gets.
//
// The kubelet does not tell a device plugin which pod it is asking for. But it admits one pod at a
// time, so while it waits for an answer exactly one of its pods wants GPUs and has none. This
// package finds that pod, settles a set for the whole of it, deals the set out to its containers,
// and checks that the kubelet took what was dealt. It knows nothing of gRPC or NVML.
package deliver

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/agent/claimed"
	"gangline.dev/gangline/internal/agent/inventory"
	"gangline.dev/gangline/internal/agent/kubelet"
	"gangline.dev/gangline/pkg/topology"
)

// Kubelet is what kubelet.Dir can be asked.
type Kubelet interface {
	Pods(context.Context) ([]*corev1.Pod, error)
	Resources(context.Context) (map[types.NamespacedName]kubelet.Held, error)
	Checkpoint() (map[types.UID]kubelet.Held, error)
}

// Cluster is the API server.
type Cluster interface {
	// Pods returns the unfinished pods that are bound to this node, as fresh as they can be had.
	Pods(context.Context) ([]*corev1.Pod, error)
	// Assign replaces the GPUs and the placement that a pod records.
	Assign(ctx context.Context, pod *corev1.Pod, uuids []string, placement string) error
	// Warn shows a warning among a pod's events.
	Warn(pod *corev1.Pod, reason, message string)
}

// Deliverer answers the kubelet. Its methods may be called from any goroutine.
type Deliverer struct {
	Kubelet Kubelet
	Cluster Cluster
	// Claims returns what each of the node's pods has through DRA. Only Holders calls it.
	Claims func(context.Context, []*corev1.Pod) map[types.UID]claimed.Holding
	// Snapshot returns the machine as it is now.
	Snapshot func() *inventory.Snapshot
	// PodsAPI is set to try the kubelet's Pods API before its pod-resources service.
	PodsAPI bool
	Log     *slog.Logger

	// corrected has the pods whose annotation is corrected, until the watch shows it. Only Observe uses it.
	corrected map[types.UID]bool

	mu      sync.Mutex // guards current and sharing, and keeps the kubelet's questions in order
	current *admission
	sharing *shareAdmission
	ledger  ledger
}

// admission is the pod that the kubelet asked about last.
type admission struct {
	pod *corev1.Pod
	// order has the pod's GPUs in the order in which containers take them.
	order []int
	// waiting has the containers that are still without their GPUs.
	waiting []container
	// reusable has the GPUs that init containers leave to later containers.
	reusable topology.Set
	// dealt is what the first waiting container must get, or empty if the kubelet has not asked.
	dealt topology.Set
	via   string
}

// Prefer returns the GPUs for the container that the kubelet is admitting: size of the available
// ones, among them all in reused. An error makes the kubelet refuse the pod.
func (d *Deliverer) Prefer(ctx context.Context, available, reused []string, size int) ([]string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	last := d.current
	d.current = nil
	v, p, err := d.identify(ctx, size, reused, false)
	if err != nil {
		return nil, err
	}
	s := d.Snapshot()
	// The kubelet's list of available GPUs includes shared ones, and is wrong when it has lost count.
	// So the GPUs that its other pods hold, and those that this pod's containers keep, are taken out.
	free := s.Set(available) & s.Usable() &^ s.Set(v.heldByOthers(p)) &^ s.Set(p.kept())
	a := &admission{pod: p.Pod, waiting: p.waiting(), reusable: s.Set(reused), via: v.via}
	own := s.Set(p.held.All()) | a.reusable
	if last != nil && own != 0 && last.pod.UID == p.UID {
		a.order = last.order
	} else {
		set, err := d.settle(ctx, s, v, p, free&^own, own)
		if err != nil {
			return nil, err
		}
		a.order = dealingOrder(s.Machine, set, containers(p.Pod))
	}
	a.dealt = a.reusable
	for _, i := range a.order {
		if a.dealt.Len() < size && free.Has(i) {
			a.dealt |= topology.SetOf(i)
		}
	}
	if a.dealt.Len() != size {
		return nil, fmt.Errorf("container %s of pod %s needs %d GPUs, and only %d of the pod's GPUs %v are still usable",
			a.waiting[0].name, name(p.Pod), size, a.dealt.Len(), topology.SetOf(a.order...))
	}
	d.current = a
	return s.UUIDs(a.dealt), nil
}

// Confirm checks the GPUs that the kubelet is about to give a container, and returns them in the
// order of their indexes. The kubelet is free to ignore a preference, and asks for none when a
// container can take all its GPUs over from init containers.
func (d *Deliverer) Confirm(uuids []string) ([]string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s, a := d.Snapshot(), d.current
	got := s.Set(uuids)
	d.current = nil
	if a == nil || len(a.waiting) == 0 {
		return nil, fmt.Errorf("the kubelet chose GPUs %v without asking which ones the pod was assigned", got)
	}
	c, allowed := a.waiting[0], a.dealt
	if allowed == 0 {
		allowed = a.reusable
	}
	if got&^allowed != 0 || got.Len() != c.gpus || len(uuids) != c.gpus {
		// The kubelet may have gone on to another namespace's pod, which would be shown any name here.
		return nil, fmt.Errorf("the kubelet chose GPUs %v for a container which must get %d of GPUs %v", got, c.gpus, allowed)
	}
	if c.stays {
		a.reusable &^= got
	} else {
		a.reusable |= got
	}
	a.waiting, a.dealt, d.current = a.waiting[1:], 0, a
	d.ledger.add(kubelet.UID(a.pod), c.name, uuids)
	d.Log.Info("Gave GPUs to a container", "pod", name(a.pod), "container", c.name, "gpus", got.String(), "via", a.via)
	return s.UUIDs(got), nil
}

func name(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }
