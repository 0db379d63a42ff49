package filters

import (
	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/scheduler/volumes"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
)

// storageOf returns the round's ledger of volumes, or nil for a waiting member that has no claims.
func (f *Round) storageOf(m *gang.Member) *volumes.Ledger {
	if !m.Entangled || !workload.HasVolumeClaims(&PodOf(m).Spec) {
		return nil
	}
	if f.storage == nil {
		infos, _ := f.profile.Snapshot.List()
		nodes := make([]*corev1.Node, len(infos))
		for i, info := range infos {
			nodes[i] = info.Node()
		}
		f.storage, f.mounted = volumes.NewLedger(f.profile.Storage, nodes, f.binding), map[string]volumes.Mounted{}
	}
	return f.storage
}

// tied returns the node that a member must share with the placed members of its gang, if any, and
// what other nodes answer.
func (f *Round) tied(m *gang.Member) (node, refusal string) {
	// No waiting member with a claim is tried on a node before this has been asked about it.
	if f.mounted[m.Gang] == nil {
		f.mounted[m.Gang] = f.profile.mountedBeside(m.Gang)
	}
	return f.storage.Tied(PodOf(m), f.mounted[m.Gang])
}

// mountedBeside returns the claims of the pods that a gang's waiting members must go along with. A gang that
// is moved gives up its own places, but cannot take a disk away from another pod.
func (p *Profile) mountedBeside(key string) volumes.Mounted {
	mounted := volumes.Mounted{}
	others, movable := p.LeftBehind(key)
	for _, pod := range others {
		mounted.Add(pod, pod.Spec.NodeName)
	}
	if !movable {
		for _, place := range p.Placed(key) {
			mounted.Add(PodOf(place.Member), place.Node)
		}
	}
	return mounted
}

// volumesFit returns why a member cannot have its volumes on a node, or "".
func (f *Round) volumesFit(m *gang.Member, node *corev1.Node) string {
	storage := f.storageOf(m)
	if storage == nil {
		return ""
	}
	if only, refusal := f.tied(m); only != "" && only != node.Name {
		return refusal
	}
	return storage.Fits(PodOf(m), node)
}

func (f *Round) binding(yield func(*corev1.Pod, *corev1.Node) bool) {
	for pod, node := range f.profile.Binding {
		if info, err := f.profile.Snapshot.Get(node); err == nil && workload.HasVolumeClaims(&pod.Spec) && !yield(pod, info.Node()) {
			return
		}
	}
}

// Unready implements gang.Filters.
func (f *Round) Unready(m *gang.Member) (why string) {
	if storage := f.storageOf(m); storage != nil {
		why = storage.Unready(PodOf(m))
	}
	f.partial = f.partial || why != ""
	return why
}

// Confined implements gang.Filters.
func (f *Round) Confined(m *gang.Member) map[string]bool {
	if only := allocatedOn(f.profile.Claims, PodOf(m)); only != "" {
		return map[string]bool{only: true}
	}
	storage := f.storageOf(m)
	if storage == nil {
		return nil
	}
	if only, _ := f.tied(m); only != "" {
		return map[string]bool{only: true}
	}
	return storage.Confined(PodOf(m))
}
