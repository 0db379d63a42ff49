package admit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// checkTerms refuses a priority class that the owner may not name, and warns of a grace period that a
// preemption would cut short. It leaves alone the templates that are none of Gangline's business.
func (h *handler) checkTerms(ctx context.Context, s *submission, owner quota.User, limited bool) (warnings []string, err error) {
	ours := slices.DeleteFunc(slices.Clone(s.object.templates), func(t corev1.PodTemplateSpec) bool {
		return t.Spec.SchedulerName != v1alpha1.SchedulerName && (!limited || !s.usesGPUs(&t.Spec))
	})
	warnings, err = h.classes.checkClasses(ctx, s, owner, ours)
	if err != nil {
		return nil, err
	}
	for i := range ours {
		spec := &ours[i].Spec
		if grace := workload.Grace(spec); spec.TerminationGracePeriodSeconds != nil && grace > h.maxGrace {
			warnings = append(warnings, explain.GraceTooLong(grace, h.maxGrace))
		}
	}
	slices.Sort(warnings)
	return slices.Compact(warnings), nil
}

// classCheck judges the names of priority classes.
type classCheck struct {
	books Books
	live  client.Reader
	// last is the list that was read last.
	last atomic.Pointer[classesRead]
}

// keepClasses is how long a list of the classes may let pods pass, so that they do not each read it.
const keepClasses = 2 * time.Second

type classesRead struct {
	all priorityClasses
	at  time.Time
}

// latelyAllowed reports whether a class exists and may be named, by a list that was just read. A refusal
// always goes by a fresh one.
func (cc *classCheck) latelyAllowed(rights quota.Classes, name string) bool {
	last := cc.last.Load()
	return last != nil && time.Since(last.at) < keepClasses && last.all.named(name) != nil && !last.all.refuses(rights, name)
}

// checkClasses refuses the priority classes in some of an object's templates that a user may not name.
func (cc *classCheck) checkClasses(ctx context.Context, s *submission, user quota.User, templates []corev1.PodTemplateSpec) (warnings []string, err error) {
	rights := cc.books.PriorityClasses(user)
	classes := sync.OnceValue(func() priorityClasses { return cc.listPriorityClasses(ctx) })
	for i := range templates {
		class := templates[i].Spec.PriorityClassName
		if class == "" || cc.latelyAllowed(rights, class) || !classes().refuses(rights, class) {
			continue
		}
		refusal := explain.PriorityRefused(s.subject(), user.Name, class, rights, classes().usable(rights))
		if !s.alreadyNames(class) {
			return nil, errors.New(refusal)
		}
		// A job from before the right was withdrawn may still be edited.
		warnings = append(warnings, refusal)
	}
	return warnings, nil
}

func (s *submission) alreadyNames(class string) bool {
	return s.old != nil && slices.ContainsFunc(s.old.templates, func(t corev1.PodTemplateSpec) bool { return t.Spec.PriorityClassName == class })
}

// reviewPriorityClasses warns of the names in a quota that are no class of the cluster.
func (cc *classCheck) reviewPriorityClasses(ctx context.Context, names []string) (warnings []string) {
	if len(names) == 0 {
		return nil
	}
	classes := cc.listPriorityClasses(ctx)
	for _, name := range names {
		if len(classes) > 0 && classes.named(name) == nil {
			warnings = append(warnings, fmt.Sprintf("spec.priorityClasses: there is no PriorityClass %.64q. See kubectl get priorityclasses.", name))
		}
	}
	return warnings
}

// priorityClasses are those of the cluster. There are none if they cannot be read: the scheduler then judges alone.
type priorityClasses []*schedulingv1.PriorityClass

func (cc *classCheck) listPriorityClasses(ctx context.Context) (all priorityClasses) {
	var list schedulingv1.PriorityClassList
	if err := cc.live.List(ctx, &list, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "The priority classes cannot be read, so they are not checked at submit")
		return nil
	}
	for i := range list.Items {
		all = append(all, &list.Items[i])
	}
	cc.last.Store(&classesRead{all, time.Now()})
	return all
}

func (all priorityClasses) named(name string) *schedulingv1.PriorityClass {
	if i := slices.IndexFunc(all, func(c *schedulingv1.PriorityClass) bool { return c.Name == name }); i >= 0 {
		return all[i]
	}
	return nil
}

// refuses is false for a class that does not exist. Kubernetes itself refuses the pods that name one.
func (all priorityClasses) refuses(rights quota.Classes, name string) bool {
	c := all.named(name)
	return c != nil && accounting.Priority(rights, name, c.Value, func() int32 { return accounting.DefaultPriority(all) }) < c.Value
}

func (all priorityClasses) usable(rights quota.Classes) (names []string) {
	for _, c := range all {
		if !all.refuses(rights, c.Name) {
			names = append(names, c.Name)
		}
	}
	slices.Sort(names)
	return names
}
