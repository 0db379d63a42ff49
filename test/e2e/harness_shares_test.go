package e2e

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

// sharing makes the first container ask for a share of a GPU.
func sharing(gib string) podOption {
	return func(p *v1.Pod) { askForShare(&p.Spec.Containers[0], gib) }
}

func askForShare(c *v1.Container, gib string) {
	if c.Resources.Limits == nil {
		c.Resources.Limits = v1.ResourceList{}
	}
	c.Resources.Limits[v1alpha1.ResourceGPUMemory] = resource.MustParse(gib)
}

func hasShare(pod *v1.Pod) bool { return request.MemoryGiB(&pod.Spec) > 0 }

// shareLoad is the most that was ever assigned of one GPU at a time.
type shareLoad struct{ gib, pods int }

// own adds an owner to a GPU. It needs l.mu held.
func (l *ledger) own(key string, pod *v1.Pod) {
	gib := request.MemoryGiB(&pod.Spec)
	for _, other := range l.owners[key] {
		gib += request.MemoryGiB(&other.Spec)
		if !hasShare(pod) || !hasShare(other) {
			l.clashes = append(l.clashes, fmt.Errorf("GPU %s was assigned to both %s and %s", key, other.Name, pod.Name))
		}
	}
	l.owners[key] = append(l.owners[key], pod)
	if hasShare(pod) {
		l.peaks[key] = shareLoad{max(l.peaks[key].gib, gib), max(l.peaks[key].pods, len(l.owners[key]))}
	}
}

// amongShares reports whether a container and all that it started beside have shares. It needs l.mu held.
func (l *ledger) amongShares(s control.Started) bool {
	shares := map[string]bool{}
	for _, pod := range l.pods {
		if hasShare(pod) {
			shares[pod.Namespace+"/"+pod.Name] = true
		}
	}
	return shares[s.Namespace+"/"+s.Pod] && !slices.ContainsFunc(s.SharedWith, func(container string) bool {
		return !shares[container[:max(0, strings.LastIndex(container, "/"))]]
	})
}

// checkShareLoads fails a test in which a GPU had more shares than its memory or its cap allows.
func (c *cluster) checkShareLoads() {
	l := &c.watcher.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	for key, load := range l.peaks {
		node, uuid, _ := strings.Cut(key, "/")
		var t v1alpha1.GPUTopology
		if c.client.Get(c.ctx, client.ObjectKey{Name: node}, &t) != nil || t.Status.Sharing == nil {
			continue
		}
		for _, g := range t.Spec.GPUs {
			if g.UUID == uuid && (int64(load.gib)<<10 > g.MemoryMiB || load.pods > int(t.Status.Sharing.MaxShares)) {
				c.t.Errorf("GPU %s of %d MiB was oversold: %d GiB, to %d pods", key, g.MemoryMiB, load.gib, load.pods)
			}
		}
	}
}
