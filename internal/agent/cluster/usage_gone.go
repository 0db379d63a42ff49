package cluster

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// ReportIsGone reports whether someone has deleted the node's GPUUsage. Only the goroutine that
// calls Report may call it.
func (c *Cluster) ReportIsGone(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// Version 0 lets the API server answer from its cache.
	err := c.gangline.Get().Resource(usages).Name(c.node).Param("resourceVersion", "0").Do(ctx).Error()
	if !apierrors.IsNotFound(err) {
		return false
	}
	c.reported = nil
	return true
}
