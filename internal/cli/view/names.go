package view

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// Names joins the UIDs in cluster-wide objects to the pods and records that the caller may read. The
// zero value knows no names.
type Names struct {
	// Pods has the unfinished pods that use Gangline or GPUs.
	Pods map[types.UID]*corev1.Pod
	// records is by the UID of the workload.
	records map[types.UID]*v1alpha1.Gang
	// byTag has the names of gangs, and byPod those that took reading a pod's owners.
	byTag map[string]string
	byPod map[types.UID]string
	// scopes are those that were read.
	scopes []scope
	// hasEnded is true once the records of the gangs that have ended were read too.
	hasEnded bool
}

func newNames(scopes []scope) *Names {
	return &Names{
		Pods: map[types.UID]*corev1.Pod{}, records: map[types.UID]*v1alpha1.Gang{},
		byTag: map[string]string{}, byPod: map[types.UID]string{}, scopes: scopes,
	}
}

// ReadNames lists the pods and the records that the caller may read within a reach.
func ReadNames(ctx context.Context, api client.Reader, reach Reach) (*Names, error) {
	n := newNames(reach.scopes(ctx, api))
	for _, s := range n.scopes {
		if err := s.each(ctx, api, s.unfinished(), n.take); err != nil {
			return nil, err
		}
	}
	return n, nil
}

// Lookup returns the name of the gang with a tag, or "" if the caller may not read it. If need be it
// reads the records of the gangs that have ended.
func (n *Names) Lookup(ctx context.Context, api client.Reader, tag string) (string, error) {
	if n.byTag[tag] != "" || n.hasEnded {
		return n.byTag[tag], nil
	}
	for _, s := range n.scopes {
		if s.source != records {
			continue
		}
		if err := s.each(ctx, api, "", n.take); err != nil {
			return "", err
		}
	}
	n.hasEnded = true
	return n.byTag[tag], nil
}

func (n *Names) take(object any) {
	switch o := object.(type) {
	case *corev1.Pod:
		if accounting.MayCount(&o.Spec) {
			n.Pods[o.UID] = o
		}
	case *v1alpha1.Gang:
		if w := o.Status.Workload; w.UID != "" {
			n.records[w.UID] = o
			n.byTag[explain.Tag(string(w.UID))] = o.Namespace + "/" + w.Name
		}
	}
}

// Sees reports whether the caller may tell which gangs are a namespace's. All namespaces are "".
func (n *Names) Sees(namespace string) bool {
	return slices.ContainsFunc(n.scopes, func(s scope) bool { return s.namespace == "" || s.namespace == namespace })
}

// Reveal names the gangs of other namespaces in a message, as far as the caller may read them.
func (n *Names) Reveal(message string) string {
	return explain.Reveal(message, func(tag string) string { return n.byTag[tag] })
}

// RevealEnded is Reveal for a message that may speak of gangs that have ended.
func (n *Names) RevealEnded(ctx context.Context, api client.Reader, message string) (string, error) {
	var failure error
	message = explain.Reveal(message, func(tag string) string {
		name, err := n.Lookup(ctx, api, tag)
		failure = cmp.Or(failure, err)
		return name
	})
	return message, failure
}

// Unnamed stands for a gang or a pod that the caller may not read: "other-3f2a1b9c".
func Unnamed(uid types.UID) string { return "other-" + cmp.Or(explain.Tag(string(uid)), "gang") }

// GangName names a gang as messages do, or gives its tag if the caller may not read it.
func GangName(g *v1alpha1.GangSummary) string {
	if g.Name == "" {
		return Unnamed(g.UID)
	}
	return g.Namespace + "/" + g.Name
}

// Join fills in the queue's names, and the owners and reasons that the GangQueue leaves out, for the
// gangs that the caller may read within a reach. Without Quotas it takes each service account for its namespace.
func (s *Snapshot) Join(ctx context.Context, api client.Reader, reach Reach) error {
	names, err := ReadNames(ctx, api, reach)
	if err == nil {
		s.join(names, NewOwners(ctx, api), nil)
	}
	return err
}

// join takes the byPod of an earlier join, whose pods' owners need not be read again.
func (s *Snapshot) join(n *Names, owners workload.Objects, earlier map[types.UID]string) {
	ledger := quota.NewLedger()
	s.setQuotas(ledger)
	fill := func(g *v1alpha1.GangSummary, foreign bool) {
		pod, record := n.Pods[g.PodUID], n.records[g.UID]
		switch {
		case pod != nil:
			g.Namespace, g.Owner = pod.Namespace, cmp.Or(g.Owner, ledger.Account(accounting.Owner(pod)))
			g.Name = pod.Name
			if !foreign {
				g.Name = n.gangOf(pod, g.UID, owners, earlier)
			}
		case record != nil:
			g.Namespace, g.Name, g.Owner = record.Namespace, record.Status.Workload.Name, cmp.Or(g.Owner, record.Status.Owner)
		default:
			return
		}
		n.byTag[explain.Tag(string(g.UID))] = GangName(g)
	}
	q := &s.Queue
	s.Names, q.Waiting, q.Running = n, slices.Clone(q.Waiting), slices.Clone(q.Running)
	s.dateEstimates()
	for i := range q.Running {
		fill(&q.Running[i].GangSummary, q.Running[i].Foreign)
	}
	for i := range q.Waiting {
		fill(&q.Waiting[i].GangSummary, false)
	}
	joinDefrag(q, func(g *v1alpha1.GangSummary) { fill(g, false) })
	for i := range q.Waiting {
		g := &q.Waiting[i]
		if pod := n.Pods[g.PodUID]; pod != nil {
			g.Message = n.Reveal(ReasonOf(pod))
		} else if record := n.records[g.UID]; record != nil {
			g.Message = n.Reveal(record.Status.Message)
		}
	}
}

// gangOf returns the name of a pod's gang, without the namespace. The first two cases spare most
// gangs the reading of their workloads.
func (n *Names) gangOf(pod *corev1.Pod, uid types.UID, owners workload.Objects, earlier map[types.UID]string) string {
	if parent := metav1.GetControllerOfNoCopy(pod); parent != nil && parent.UID == uid {
		return parent.Name
	}
	if record := n.records[uid]; record != nil {
		return record.Status.Workload.Name
	}
	name, known := earlier[pod.UID]
	if !known {
		m, err := workload.Identify(pod, owners)
		if err != nil {
			// The caller may not read the pod's owners.
			return append(NamesOf(pod), pod.Name)[0]
		}
		name = strings.TrimPrefix(m.Gang.Name, pod.Namespace+"/")
	}
	n.byPod[pod.UID] = name
	return name
}

// ReasonOf returns the reason that a waiting pod shows, or "".
func ReasonOf(pod *corev1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return c.Message
		}
	}
	return ""
}

// nameLabels are labels by which operators name a pod's group or workload, the widest first.
var nameLabels = []string{
	request.PodGroupLabel, request.PairNameLabel, "jobset.sigs.k8s.io/jobset-name",
	"training.kubeflow.org/job-name", "leaderworkerset.sigs.k8s.io/name", "ray.io/cluster",
}

// NamesOf lists what a pod belongs to, as far as the pod alone tells.
func NamesOf(pod *corev1.Pod) (names []string) {
	for _, label := range nameLabels {
		if name := pod.Labels[label]; name != "" {
			names = append(names, name)
		}
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		names = append(names, owner.Name)
	}
	if name := workload.DeploymentOf(pod); name != "" {
		names = append(names, name)
	}
	return names
}
