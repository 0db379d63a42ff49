package deliver

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/agent/kubelet"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// ledger has the GPUs that each pod holds. It is a copy of the kubelet's checkpoint. While that
// cannot be read, it carries on from what the agent hands out and what pod-resources lists.
type ledger struct {
	mu     sync.Mutex // guards the fields below; a Held in pods is replaced, never changed
	pods   map[types.UID]kubelet.Held
	warned bool
}

// trust takes in the result of reading the checkpoint.
func (l *ledger) trust(checkpoint map[types.UID]kubelet.Held, err error, log *slog.Logger) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		l.pods = maps.Clone(checkpoint)
	} else if !l.warned {
		log.Warn("Going on without the kubelet's checkpoint: GPUs that init containers got before the agent started are not seen", "error", err)
	}
	l.warned = err != nil
}

// learn adds what pod-resources lists, and drops the pods that it does not.
func (l *ledger) learn(bound []*corev1.Pod, listed map[types.NamespacedName]kubelet.Held) {
	l.mu.Lock()
	defer l.mu.Unlock()
	pods := map[types.UID]kubelet.Held{}
	for _, pod := range bound {
		if seen, ok := listed[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}]; ok {
			pods[kubelet.UID(pod)] = merge(l.pods[kubelet.UID(pod)], seen)
		}
	}
	l.pods = pods
}

func (l *ledger) add(uid types.UID, container string, uuids []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pods == nil {
		l.pods = map[types.UID]kubelet.Held{}
	}
	l.pods[uid] = merge(l.pods[uid], kubelet.Held{container: uuids})
}

func (l *ledger) all() map[types.UID]kubelet.Held {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.pods)
}

func merge(old, more kubelet.Held) kubelet.Held {
	held := kubelet.Held{}
	maps.Copy(held, old)
	maps.Copy(held, more)
	return held
}

// Held returns the devices that each pod has now. It never waits for the kubelet.
func (d *Deliverer) Held() map[types.UID]kubelet.Held {
	if checkpoint, err := d.Kubelet.Checkpoint(); err == nil {
		return checkpoint
	}
	return d.ledger.all()
}

// Holders returns those of the API server's pods that hold GPUs which Gangline did not assign. A
// part of a GPU that a pod has through DRA does not make it a holder.
func (d *Deliverer) Holders(ctx context.Context, pods []*corev1.Pod) []v1alpha1.GPUHolder {
	claims, heldBy, s := d.Claims(ctx, pods), d.Held(), d.Snapshot()
	var holders []v1alpha1.GPUHolder
	for _, pod := range pods {
		held := s.Set(heldBy[kubelet.UID(pod)].All()) | s.Set(claims[pod.UID].Whole())
		if !request.Ended(pod) && held != 0 && (s.Role.Observing || held&^s.Set(request.Assigned(pod)) != 0) {
			holders = append(holders, v1alpha1.GPUHolder{UID: pod.UID, GPUs: s.UUIDs(held)})
		}
	}
	slices.SortFunc(holders, func(a, b v1alpha1.GPUHolder) int { return cmp.Compare(a.UID, b.UID) })
	return holders
}
