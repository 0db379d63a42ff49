package usage

import (
	"maps"

	"gangline.dev/gangline/internal/gputopology"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// LargestGPU returns the GiB of the cluster's largest GPU, or 0 if none is known.
func (b *Books) LargestGPU() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.largest
}

// priced returns a copy of a pod whose requests count its share as a fraction of the GPU that it is
// on. While that GPU is not known, the fraction is of the cluster's largest GPU.
func (b *Books) priced(p *pod) *pod {
	if p == nil || p.memoryGiB == 0 {
		return p
	}
	size := b.sizes[p.node][p.gpu]
	if size == 0 {
		// A pod outlasts the GPUTopology of a node that is removed.
		if known := b.pods[p.UID]; known != nil && p.node != "" && known.node == p.node {
			return countingAs(p, known.requests[quota.GPU])
		}
		size = b.largest
	}
	return countingAs(p, quota.Share(p.memoryGiB, size)+p.claims.sum())
}

func countingAs(p *pod, thousandths int64) *pod {
	priced := *p
	priced.requests = quota.Resources{}
	maps.Copy(priced.requests, p.requests)
	priced.requests[quota.GPU] = thousandths
	return &priced
}

// setSizes takes in the sizes of a node's GPUs, and prices the shares that depend on them again.
func (b *Books) setSizes(node string, t *v1alpha1.GPUTopology) {
	sizes := map[string]int{}
	if t != nil {
		for _, gpu := range t.Spec.GPUs {
			sizes[gpu.UUID] = gputopology.WholeGiB(gpu.MemoryMiB)
		}
	}
	if maps.Equal(sizes, b.sizes[node]) {
		return
	}
	b.changed = true
	before, nodes := b.largest, map[string]map[string]int{node: sizes}
	if len(b.sizes[node]) > 0 {
		// The largest GPU may have been this node's.
		b.largest, nodes = 0, b.sizes
	}
	b.sizes[node] = sizes
	if len(sizes) == 0 {
		delete(b.sizes, node)
	}
	for _, sizes := range nodes {
		for _, gib := range sizes {
			b.largest = max(b.largest, gib)
		}
	}
	affected := b.podsOn(node)
	if b.largest != before {
		affected = append(affected, b.podsOn("")...)
	}
	for _, p := range affected {
		if p.memoryGiB > 0 {
			priced := b.priced(p)
			b.leave(p)
			b.enter(priced)
			b.changed = true
		}
	}
	// After a restart, a pod that has ended may be read before its node's GPUTopology is.
	for i, r := range b.runs {
		if r.share != nil && r.share.node == node && sizes[r.share.gpu] > 0 {
			b.runs[i].gpus = quota.Share(r.share.memoryGiB, sizes[r.share.gpu])
		}
	}
}
