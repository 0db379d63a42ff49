package report

import (
	"bytes"
	"context"
	"encoding/json"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/klog/v2"

	"gangline.dev/gangline/internal/apiclient"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	// The lists of the GangQueue share these many bytes. What one leaves is the next one's.
	waitingBytes, nodeBytes, runningBytes = 400 << 10, 350 << 10, 250 << 10
	// defragBytes is the most that the moves take of the running gangs' bytes.
	defragBytes = 48 << 10
	// estimateBytes is the most that an estimate takes.
	firstEstimates, estimateBytes = 200, 90
	republishEvery                = 5 * time.Second
)

// Publisher writes the GangQueue in the background.
type Publisher struct {
	client *apiclient.Client
	// names reaches the GangQueue without getting its content back, which may be a megabyte.
	names metadata.ResourceInterface
	// latest has the newest view that has not been taken up.
	latest  chan *v1alpha1.GangQueueStatus
	written []byte
}

// NewPublisher returns a publisher that writes nothing until it runs.
func NewPublisher(client *apiclient.Client, names metadata.Interface) *Publisher {
	return &Publisher{client: client, names: names.Resource(v1alpha1.GroupVersion.WithResource("gangqueues")), latest: make(chan *v1alpha1.GangQueueStatus, 1)}
}

// Offer replaces any view that still waits. Only the scheduling goroutine calls it.
func (p *Publisher) Offer(view *v1alpha1.GangQueueStatus) {
	select {
	case <-p.latest:
	default:
	}
	p.latest <- view
}

// Run writes the views that are offered, until ctx ends.
func (p *Publisher) Run(ctx context.Context) {
	var view *v1alpha1.GangQueueStatus
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case view = <-p.latest:
			cut(view)
		case <-retry:
		}
		retry = nil
		if err := p.write(ctx, *view); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "The GangQueue could not be written")
			retry = time.After(republishEvery)
		}
	}
}

// cut shortens a view's lists to their bytes. Only the first estimates may cost a gang its place in the list.
// The others get what is left in the end.
func cut(view *v1alpha1.GangQueueStatus) {
	var further []*v1alpha1.StartEstimate
	for i := firstEstimates; i < len(view.Waiting); i++ {
		further, view.Waiting[i].Estimate = append(further, view.Waiting[i].Estimate), nil
	}
	left := waitingBytes
	view.Shares.Teams = apiclient.KeepWithin(view.Shares.Teams, &left)
	view.Waiting = apiclient.KeepWithin(view.Waiting, &left)
	left += nodeBytes
	view.Nodes = apiclient.KeepWithin(view.Nodes, &left)
	left += runningBytes - cutDefrag(view.Defrag)
	view.Running = apiclient.KeepWithin(view.Running, &left)
	for i := firstEstimates; i < min(len(view.Waiting), firstEstimates+left/estimateBytes); i++ {
		view.Waiting[i].Estimate = further[i-firstEstimates]
	}
}

// cutDefrag shortens the lists of a Defrag, which may be nil, and returns their bytes.
func cutDefrag(d *v1alpha1.Defrag) int {
	if d == nil {
		return 0
	}
	left, all := defragBytes, d.Gangs
	d.Gangs, d.Pools = apiclient.KeepWithin(all, &left), apiclient.KeepWithin(d.Pools, &left)
	for i := len(d.Gangs); i < len(all); i++ {
		d.Unexamined += 1 + all[i].Alike
	}
	return defragBytes - left
}

func (p *Publisher) write(ctx context.Context, view v1alpha1.GangQueueStatus) error {
	content, err := json.Marshal(view)
	if err != nil || bytes.Equal(content, p.written) {
		return err
	}
	p.written, view.Updated = nil, metav1.Now()
	patch, err := apiclient.StatusPatch(view)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	_, err = p.names.Patch(ctx, v1alpha1.GangQueueName, types.JSONPatchType, patch, metav1.PatchOptions{})
	if apierrors.IsNotFound(err) {
		_, err = p.client.GangQueues().Create(ctx, &v1alpha1.GangQueue{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.GangQueueName}, Status: view}, metav1.CreateOptions{})
	}
	if err == nil {
		p.written = content
	}
	return err
}
