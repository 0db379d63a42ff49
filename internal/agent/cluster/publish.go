package cluster

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"gangline.dev/gangline/internal/agent/inventory"
	"gangline.dev/gangline/internal/agent/role"
	"gangline.dev/gangline/internal/gputopology"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

const (
	// recheckEvery catches holders that no event announces, and paces retries.
	recheckEvery = 2 * time.Second
	// settleTime gathers a burst of changes into one write.
	settleTime = 50 * time.Millisecond
)

// Source is the machine that a GPUTopology describes.
type Source struct {
	// Watch returns the machine as it is now, and a channel that is closed when it changes.
	Watch func() (*inventory.Snapshot, <-chan struct{})
	// Holders returns those of the pods that hold GPUs which they do not record.
	Holders func(context.Context, []*corev1.Pod) []v1alpha1.GPUHolder
	// Clear forgets the faults of the named GPUs.
	Clear func(names string) (topology.Set, error)
	// Observe corrects the records of pods that got their GPUs from another device plugin.
	Observe func(context.Context, []*corev1.Pod)
}

// describeRole adds to a GPUTopology how its node's GPUs are handed out.
func describeRole(t *v1alpha1.GPUTopology, r role.Role) {
	t.Status.Mode = v1alpha1.AgentModeManage
	if r.Observing {
		t.Status.Mode = v1alpha1.AgentModeObserve
	}
	if r.Leaving {
		t.Status.Sharing = nil
	}
	conflict := metav1.Condition{Type: v1alpha1.ConditionPluginConflict, Status: metav1.ConditionFalse, Reason: cmp.Or(r.Reason, "NoConflict"), Message: r.Message}
	if r.Conflict {
		conflict.Status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&t.Status.Conditions, conflict)
}

func describeHandover(t *v1alpha1.GPUTopology, s *inventory.Snapshot) {
	ready := metav1.Condition{Type: v1alpha1.ConditionHandoverReady, Status: metav1.ConditionTrue}
	switch h := s.Handover; {
	case s.NoDriver != "":
		ready.Status, ready.Reason = metav1.ConditionUnknown, s.NoDriverReason()
	case len(h.Obstacles) > 0:
		var messages []string
		for _, o := range h.Obstacles {
			messages = append(messages, o.Message)
		}
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, h.Obstacles[0].Reason, strings.Join(messages, " ")
	case s.Role.DRA:
		ready.Reason = v1alpha1.ReasonDRADriver
	case h.Observing:
		ready.Reason = "OtherPlugin"
	case h.CDI:
		ready.Reason = "CDI"
	default:
		ready.Reason = "EnvVar"
	}
	meta.SetStatusCondition(&t.Status.Conditions, ready)
}

// PublishedMode returns the mode that the node's GPUTopology shows, or "" if none is known, and whether
// the agent was in it for the sake of a DRA driver.
func (c *Cluster) PublishedMode() (mode v1alpha1.AgentMode, forDRA bool) {
	status := &c.published().Status
	why := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionPluginConflict)
	return status.Mode, why != nil && slices.Contains([]string{v1alpha1.ReasonDRADriver, v1alpha1.ReasonWaitingForDRADriver, v1alpha1.ReasonPluginAndDRA}, why.Reason)
}

// published returns the node's GPUTopology as the watch has it, or an empty one. It must not be changed.
func (c *Cluster) published() *v1alpha1.GPUTopology {
	if object, ok, _ := c.topology.GetStore().GetByKey(c.node); ok {
		return object.(*v1alpha1.GPUTopology)
	}
	return &v1alpha1.GPUTopology{ObjectMeta: metav1.ObjectMeta{Name: c.node}}
}

// Describe returns the GPUTopology of a snapshot, without holders and owner.
func Describe(node string, s *inventory.Snapshot) *v1alpha1.GPUTopology {
	t := gputopology.New(node, s.Machine)
	t.Spec.Clique = s.Clique
	t.Status.Healthy = int32(s.Usable().Len())
	t.Status.Unavailable, t.Status.Degraded, t.Status.Sharing = s.Unavailable, s.Degraded, s.Sharing
	driver := metav1.Condition{Type: v1alpha1.ConditionDriverReady, Status: metav1.ConditionTrue, Reason: "Running"}
	if s.NoDriver != "" {
		driver.Status, driver.Reason, driver.Message = metav1.ConditionFalse, s.NoDriverReason(), s.NoDriver
	}
	meta.SetStatusCondition(&t.Status.Conditions, driver)
	return t
}

// Publish keeps the node's GPUTopology current until ctx ends, and writes it only when it differs.
func (c *Cluster) Publish(ctx context.Context, source Source) {
	var lastErr string
	for {
		snapshot, changed := source.Watch()
		pause := recheckEvery
		// Before the pods are known, a write would drop the holders that an earlier run reported.
		if !c.synced() {
			pause = settleTime
		} else if err := c.publish(ctx, source, snapshot); err == nil || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
			// After a conflict the watch brings the newer object.
			lastErr = ""
		} else if err.Error() != lastErr && ctx.Err() == nil {
			lastErr = err.Error()
			c.log.Warn("Could not write the GPUTopology; trying again", "error", err)
		}
		if snapshot.Role != (role.Role{}) {
			source.Observe(ctx, c.watchedPods())
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-c.changed:
			time.Sleep(settleTime)
		case <-time.After(pause):
		}
	}
}

func (c *Cluster) publish(ctx context.Context, source Source, snapshot *inventory.Snapshot) error {
	ctx, cancel := context.WithTimeout(ctx, 3*requestTimeout)
	defer cancel()
	have := c.published()
	now, want := Describe(c.node, snapshot), have.DeepCopy()
	describeRole(now, snapshot.Role)
	describeHandover(now, snapshot)
	conditions := want.Status.Conditions
	for _, condition := range now.Status.Conditions {
		meta.SetStatusCondition(&conditions, condition)
	}
	want.Spec, want.Status = now.Spec, now.Status
	want.Status.Conditions, want.Status.Holders = conditions, source.Holders(ctx, c.watchedPods())
	toClear, asked := want.Annotations[v1alpha1.AnnotationClearFaults]
	delete(want.Annotations, v1alpha1.AnnotationClearFaults)
	if len(have.OwnerReferences) > 0 && equality.Semantic.DeepEqual(have, want) {
		return nil
	}
	if err := c.write(ctx, want); err != nil {
		return err
	}
	c.announce(want, slices.Concat(have.Status.Unavailable, have.Status.Degraded))
	if conflict := meta.FindStatusCondition(conditions, v1alpha1.ConditionPluginConflict); conflict.Status == metav1.ConditionTrue &&
		!meta.IsStatusConditionTrue(have.Status.Conditions, conflict.Type) {
		c.recorder.Event(want, corev1.EventTypeWarning, conflict.Type, conflict.Message)
	}
	// Faults are cleared only after the annotation is removed. Obeyed twice, it could clear a newer fault.
	if asked {
		if cleared, err := source.Clear(toClear); err != nil {
			c.recorder.Event(want, corev1.EventTypeWarning, "FaultsNotCleared", err.Error())
		} else {
			c.recorder.Eventf(want, corev1.EventTypeNormal, "FaultsCleared", "Cleared the faults of GPUs %v.", cleared)
		}
	}
	return nil
}

// write creates or updates t, owned by the Node so that it goes when the Node does.
func (c *Cluster) write(ctx context.Context, t *v1alpha1.GPUTopology) error {
	owners, err := c.ownedByNode(ctx)
	if err != nil {
		return err
	}
	t.OwnerReferences = owners
	written := &v1alpha1.GPUTopology{}
	err = c.save(ctx, topologies, t).Into(written)
	t.ObjectMeta = written.ObjectMeta
	return err
}

// save creates one of Gangline's objects, or updates it if it has a version.
func (c *Cluster) save(ctx context.Context, resource string, object metav1.Object) rest.Result {
	request := c.gangline.Post()
	if object.GetResourceVersion() != "" {
		request = c.gangline.Put().Name(object.GetName())
	}
	return request.Resource(resource).Body(object).Do(ctx)
}

// announce records an event for each fault that is new.
func (c *Cluster) announce(t *v1alpha1.GPUTopology, known []v1alpha1.GPUFault) {
	for _, f := range slices.Concat(t.Status.Unavailable, t.Status.Degraded) {
		if !gputopology.SetAside(f.Reason) && !slices.Contains(known, f) {
			c.recorder.Event(t, corev1.EventTypeWarning, f.Reason, f.Message)
		}
	}
}
