package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// whyCase is all that the caller can read of the job that they have named.
type whyCase struct {
	// gang has only a name if the job has no pods. In a sweep it is the first pod that waits, or else one that runs.
	gang  foundGang
	sweep *sweep
	// over is true if the job neither waits nor runs. LastPod is then set if no record tells of its end.
	over    bool
	lastPod *corev1.Pod
	// podless is the workload, if it exists and has neither pods nor a record.
	podless *unstructured.Unstructured
	// record is nil if none can be read. Namesakes has those of other jobs of the same name.
	record    *v1alpha1.Gang
	namesakes []v1alpha1.Gang

	// pods are those of the namespace, unless they are hidden from the caller.
	pods       []corev1.Pod
	podsHidden bool
	owners     workload.Objects
}

func gatherCase(ctx context.Context, api client.Reader, s *view.Snapshot, t whyTarget) (*whyCase, error) {
	var pods corev1.PodList
	hidden := api.List(ctx, &pods, client.InNamespace(t.namespace))
	if hidden != nil && !apierrors.IsForbidden(hidden) {
		return nil, fmt.Errorf("looking for %s: %w", t.name, hidden)
	}
	c := &whyCase{pods: pods.Items, podsHidden: hidden != nil, owners: view.NewOwners(ctx, api), gang: foundGang{name: t.namespace + "/" + t.name}}
	gangs, outsider := findGangs(t, c.pods, c.owners, s)
	if named := recordsWith(ctx, api, t.namespace, "metadata.name", t.name); len(gangs) == 0 && outsider == nil && len(named) > 0 {
		c.record, t = &named[0], whyTarget{namespace: t.namespace, name: named[0].Status.Workload.Name}
		c.gang.name = t.namespace + "/" + t.name
		if c.record.Status.Phase.Ended() {
			// A job of that name may run, but it is another.
			c.over = true
			return c, nil
		}
		gangs, outsider = findGangs(t, c.pods, c.owners, s)
	}
	if len(gangs) == 0 && outsider != nil && !isOver(outsider) {
		return nil, notAGang(t, outsider)
	}
	if len(gangs) > 0 {
		c.sweep, c.gang = sweepOf(t, gangs, s)
	}
	if c.record == nil {
		c.findRecord(ctx, api, s, t, outsider)
	}
	if len(gangs) == 0 && c.podsHidden && c.record != nil {
		c.sweep = sweepInQueue(c.record, s)
	}
	if len(gangs) == 0 && outsider == nil && !c.podsHidden {
		c.podless = findPodless(ctx, api, t, c.record)
	}
	switch {
	case c.podless != nil, c.sweep != nil, len(c.gang.census.Active) > 0:
	case c.record != nil && !c.record.Status.Phase.Ended() && len(gangs) == 0 && outsider != nil && outsider.Name == t.name && c.record.Status.Workload.Name != t.name:
		c.over, c.lastPod = true, outsider
	case c.record != nil:
		// The queue may still list a gang whose record has ended.
		c.over = c.record.Status.Phase.Ended() || len(gangs) == 0 && c.trouble() == nil
	case len(gangs) > 0:
	case outsider != nil && outsider.Spec.SchedulerName == v1alpha1.SchedulerName:
		c.over, c.lastPod = true, outsider
	case hidden != nil:
		return nil, fmt.Errorf("looking for %s: %w", t.name, hidden)
	default:
		return nil, notAGang(t, outsider)
	}
	return c, nil
}

// findRecord looks under the gang's name and then under those of its workload. Of several records it
// takes the latest, and for a gang that waits or runs, none that is another's.
func (c *whyCase) findRecord(ctx context.Context, api client.Reader, s *view.Snapshot, t whyTarget, endedPod *corev1.Pod) {
	names := []string{strings.TrimPrefix(c.gang.name, t.namespace+"/")}
	if t.kind != "pod" {
		names = append(names, t.name)
	}
	live := len(c.gang.census.Active) > 0
	if endedPod != nil && !live {
		names = append(names, view.NamesOf(endedPod)...)
	}
	var records []v1alpha1.Gang
	for _, name := range slices.Compact(names) {
		if len(records) == 0 {
			records = recordsWith(ctx, api, t.namespace, "status.workload.name", name)
		}
	}
	listed := listedUIDs(s, c.gang.name)
	records = slices.DeleteFunc(records, func(r v1alpha1.Gang) bool {
		return r.Status.Phase.Ended() && (live || len(listed) > 0 && !slices.Contains(listed, r.Status.Workload.UID))
	})
	ofKind := func(r v1alpha1.Gang) bool { return strings.EqualFold(r.Status.Workload.Kind, t.kind) }
	if slices.ContainsFunc(records, ofKind) {
		records = slices.DeleteFunc(records, func(r v1alpha1.Gang) bool { return !ofKind(r) })
	}
	slices.SortFunc(records, func(a, b v1alpha1.Gang) int { return b.Status.Submitted.Compare(a.Status.Submitted.Time) })
	if len(records) > 0 {
		c.record, c.namesakes = &records[0], records[1:]
	}
}

// listedUIDs returns those of the queue's gangs with some name.
func listedUIDs(s *view.Snapshot, name string) (uids []types.UID) {
	for i := range s.Queue.Waiting {
		if g := &s.Queue.Waiting[i].GangSummary; view.GangName(g) == name {
			uids = append(uids, g.UID)
		}
	}
	for i := range s.Queue.Running {
		if g := &s.Queue.Running[i].GangSummary; view.GangName(g) == name {
			uids = append(uids, g.UID)
		}
	}
	return uids
}

// recordsWith returns the records with some value of a field. The answer does without records that cannot be read.
func recordsWith(ctx context.Context, api client.Reader, namespace, field, value string) []v1alpha1.Gang {
	var records v1alpha1.GangList
	if api.List(ctx, &records, client.InNamespace(namespace), client.MatchingFields{field: value}) != nil {
		return nil
	}
	return records.Items
}

// trouble returns the record's status if it is in one of the troubledPhases, or nil.
func (c *whyCase) trouble() *v1alpha1.GangStatus {
	if c.record == nil || troubledPhases[c.record.Status.Phase] == "" {
		return nil
	}
	return &c.record.Status
}
