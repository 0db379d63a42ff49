package cli

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// whyTarget is what the user has named.
type whyTarget struct {
	namespace, name string
	// kind is in lower case, and empty if it was not given.
	kind string
}

var targetKinds = []string{
	"pod", "job", "jobset", "deployment", "statefulset", "podgroup", "trainingjob", "trainjob", "pytorchjob", "tfjob", "paddlejob", "jaxjob",
	"xgboostjob", "mpijob", "raycluster", "rayjob", "rayservice", "leaderworkerset", "gang",
}

var shortKinds = map[string]string{
	"po": "pod", "deploy": "deployment", "sts": "statefulset", "lws": "leaderworkerset", "pg": "podgroup", "tj": "trainingjob", "js": "jobset",
}

// kindNamed returns the one of targetKinds that a word names as kubectl would read it, or "".
func kindNamed(word string) string {
	kind, _, _ := strings.Cut(strings.ToLower(word), ".")
	kind = cmp.Or(shortKinds[kind], strings.TrimSuffix(kind, "s"))
	if !slices.Contains(targetKinds, kind) {
		return ""
	}
	return kind
}

var tagged = regexp.MustCompile(`^other-([0-9a-f]{8})$`)

// untag turns a name like other-3f2a1b9c into that of the gang, if the caller may read it. Any other
// text stays as it is.
func untag(ctx context.Context, api client.Reader, names *view.Names, text string) (string, error) {
	found := tagged.FindStringSubmatch(text)
	if found == nil {
		return text, nil
	}
	name, err := names.Lookup(ctx, api, found[1])
	return cmp.Or(name, text), err
}

// parseTarget reads NAME, KIND/NAME or NAMESPACE/NAME. A gang's own name may have a slash, so the
// names in the queue come first.
func parseTarget(text, namespace string, s *view.Snapshot) whyTarget {
	first, rest, cut := strings.Cut(text, "/")
	kind := kindNamed(first)
	switch listed := listedGangs(s); {
	case !cut || listed[namespace+"/"+text]:
		return whyTarget{namespace: namespace, name: text}
	case !listed[text] && kind != "":
		return whyTarget{namespace, rest, kind}
	}
	return whyTarget{namespace: first, name: rest}
}

func listedGangs(s *view.Snapshot) map[string]bool {
	listed := map[string]bool{}
	for i := range s.Queue.Waiting {
		listed[view.GangName(&s.Queue.Waiting[i].GangSummary)] = true
	}
	for i := range s.Queue.Running {
		listed[view.GangName(&s.Queue.Running[i].GangSummary)] = true
	}
	return listed
}

// foundGang is a gang's name, and those of its pods that the caller can see.
type foundGang struct {
	name   string
	census workload.Census
}

// placed reports whether any of its pods has a node.
func (g foundGang) placed() bool {
	return slices.ContainsFunc(g.census.Active, func(p workload.Pod) bool { return p.Spec.NodeName != "" })
}

// findGangs returns the gangs that a target means, those that wait first. If there is none, it may
// return a pod that the target means, and that has ended or is not Gangline's.
func findGangs(t whyTarget, pods []corev1.Pod, owners workload.Objects, s *view.Snapshot) (found []foundGang, outsider *corev1.Pod) {
	listed, full := listedGangs(s), t.namespace+"/"+t.name
	members, succeeded := map[string][]workload.Pod{}, map[string][]workload.Pod{}
	var own, waiting, running []string
	for i := range pods {
		pod := &pods[i]
		named := pod.Name == t.name && (t.kind == "" || t.kind == "pod")
		belongs := t.kind != "pod" && slices.Contains(view.NamesOf(pod), t.name)
		if pod.Spec.SchedulerName == v1alpha1.SchedulerName && pod.Status.Phase == corev1.PodSucceeded {
			// With an error the pod stands alone, and counts for no gang.
			m, _ := workload.Identify(pod, owners)
			succeeded[m.Gang.Name] = append(succeeded[m.Gang.Name], workload.Pod{Pod: pod, Member: m})
		}
		if pod.Spec.SchedulerName != v1alpha1.SchedulerName || isOver(pod) {
			if (named || belongs) && (outsider == nil || isOver(outsider) || !isOver(pod) && !request.AtGate(&outsider.Spec)) {
				outsider = pod
			}
			continue
		}
		m, err := workload.Identify(pod, owners)
		if err != nil && !listed[m.Gang.Name] {
			// The caller may not read the pod's owners.
			if at := slices.IndexFunc(view.NamesOf(pod), func(name string) bool { return listed[t.namespace+"/"+name] }); at >= 0 {
				m.Gang.Name = t.namespace + "/" + view.NamesOf(pod)[at]
			}
		}
		// A wrong annotation is the reason that the scheduler gives.
		options, _ := workload.OptionsOf(pod, nil)
		members[m.Gang.Name] = append(members[m.Gang.Name], workload.Pod{Pod: pod, Member: m, Options: options})
		// A RayService's name is on none of its pods, but it begins the names of its gangs.
		belongs = belongs || t.kind != "pod" && strings.HasPrefix(m.Gang.Name, full+"/")
		if named {
			own = append(own, m.Gang.Name)
		} else if belongs && pod.Spec.NodeName == "" {
			waiting = append(waiting, m.Gang.Name)
		} else if belongs {
			running = append(running, m.Gang.Name)
		}
	}
	if t.kind != "pod" && (listed[full] || members[full] != nil) {
		own = []string{full}
	}
	if len(own) == 0 {
		own = slices.Concat(waiting, running)
	}
	seen := map[string]bool{}
	for _, name := range own {
		if !seen[name] {
			slices.SortStableFunc(members[name], func(a, b workload.Pod) int { return cmp.Compare(a.Rank, b.Rank) })
			found, seen[name] = append(found, foundGang{name, workload.Census{Active: members[name], Succeeded: succeeded[name]}}), true
		}
	}
	return found, outsider
}

func isOver(pod *corev1.Pod) bool { return request.Ended(pod) || pod.DeletionTimestamp != nil }

// notAGang says why there is nothing to tell of a target. The pod is nil, or is not Gangline's.
func notAGang(t whyTarget, pod *corev1.Pod) error {
	switch {
	case pod == nil:
		return fmt.Errorf("no gang or pod %q waits or runs in namespace %s, and no record of one can be read. Check the name and the namespace: "+
			"kubectl gangline queue -A lists the waiting gangs", t.name, t.namespace)
	case isOver(pod):
		return fmt.Errorf("%s waits for nothing: pod %s was left to %s, and has ended or is being deleted", t.name, pod.Name, pod.Spec.SchedulerName)
	case request.PassedGate(pod):
		return fmt.Errorf("pod %s is not in Gangline's queue. %s", pod.Name, explain.PassedGate(pod.Spec.SchedulerName))
	case request.AtGate(&pod.Spec):
		return fmt.Errorf("pod %s is not in Gangline's queue, but waits for quota before %s gets it. %s", pod.Name, pod.Spec.SchedulerName, view.ReasonOf(pod))
	}
	return fmt.Errorf("pod %s is left to %s: for Gangline to place it, set schedulerName: %s", pod.Name, pod.Spec.SchedulerName, v1alpha1.SchedulerName)
}
