package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

// staleAfter is well past the time in which a live agent renews its GPUUsage.
const staleAfter = 15 * time.Minute

// topReport is what the top command shows, and the form of its JSON.
type topReport struct {
	Pods  []topPod  `json:"pods"`
	Users []topUser `json:"users"`
	// StaleNodes are left out, since their agents have stopped reporting.
	StaleNodes []string `json:"staleNodes"`
}

type topPod struct {
	// Namespace is empty, and Name is like "other-3f2a1b9c", for a pod that the caller may not read. Its
	// User is empty too, unless that is a person.
	Namespace    string `json:"namespace"`
	Name         string `json:"name"`
	User         string `json:"user"`
	Node         string `json:"node"`
	GPUs         []int  `json:"gpus"`
	Shared       bool   `json:"shared"`
	RequestedMiB int64  `json:"requestedMiB"`
	UsedMiB      int64  `json:"usedMiB"`
	// UtilizationPercent is the mean over its GPUs, or nil if the driver does not tell.
	UtilizationPercent *int `json:"utilizationPercent"`
	// IdleGPUs have all been idle for IdleSeconds at least.
	IdleGPUs    []int `json:"idleGPUs"`
	IdleSeconds int64 `json:"idleSeconds"`
}

type topUser struct {
	User         string `json:"user"`
	WholeGPUs    int    `json:"wholeGPUs"`
	Shares       int    `json:"shares"`
	RequestedMiB int64  `json:"requestedMiB"`
	UsedMiB      int64  `json:"usedMiB"`
	// Idle counts whole GPUs and shares alike.
	Idle int `json:"idle"`
}

func newTopCommand(c *cluster) *cobra.Command {
	var (
		flags     listing
		all       bool
		idleAfter time.Duration
	)
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Show how pods and users use their GPUs, and which GPUs are held but idle",
		Long: "Show how pods and users use their GPUs, and which GPUs are held but idle.\n\n" +
			"It covers every namespace, unless --namespace names one, and names the pods that you may read. The figures may be half a minute old.",
		Example: `  kubectl gangline top
  kubectl gangline top -n train --idle-after 1h`,
		Args:    cobra.NoArgs,
		PreRunE: c.connect,
		RunE: func(cmd *cobra.Command, _ []string) error {
			namespace := *c.flags.Namespace
			if all {
				namespace = ""
			}
			a, err := readTop(cmd.Context(), c, namespace, idleAfter)
			if err != nil {
				return err
			}
			return a.print(cmd, flags.format)
		},
	}
	flags.addOutputFlag(cmd)
	cmd.Flags().BoolVarP(&all, "all-namespaces", "A", false, "cover every namespace, also if --namespace names one")
	cmd.Flags().DurationVar(&idleAfter, "idle-after", 10*time.Minute, "mark a GPU that has run no kernel for this long")
	return cmd
}

// readTop covers all namespaces for "".
func readTop(ctx context.Context, c *cluster, namespace string, idleAfter time.Duration) (*answer, error) {
	if idleAfter < 0 {
		return nil, fmt.Errorf("--idle-after is %v: use a duration of 0s or more, such as 10m", idleAfter)
	}
	var list v1alpha1.GPUUsageList
	if err := c.api.List(ctx, &list); meta.IsNoMatchError(err) {
		return nil, errors.New("this cluster has no GPUUsage kind: is Gangline installed?")
	} else if err != nil {
		return nil, fmt.Errorf("reading the use of GPUs, which the ClusterRole gangline-quota-reader allows: %w", err)
	}
	reach := c.reach()
	if namespace != "" {
		reach = view.Reach{Namespaces: []string{namespace}, Only: true}
	}
	names, err := view.ReadNames(ctx, c.api, reach)
	if err != nil {
		return nil, err
	}
	report := sumUsage(list.Items, names.Pods, namespace, idleAfter, view.Now(c.api))
	switch {
	case namespace == "":
		a := report.describe("No pod is reported to hold a GPU.")
		if !names.Sees("") && slices.ContainsFunc(report.Pods, func(p topPod) bool { return p.Namespace == "" }) {
			a.add(inkPlain, "")
			a.paragraph(inkFaint, "", unnamedNote)
		}
		return a, nil
	case len(report.Pods) == 0 && apierrors.IsForbidden(c.api.List(ctx, &corev1.PodList{}, client.InNamespace(namespace), client.Limit(1))):
		return nil, fmt.Errorf("you may not list the pods of namespace %s, so they cannot be told from others; -A shows all pods, without their names", namespace)
	}
	return report.describe("No pod of namespace " + namespace + " is reported to hold a GPU."), nil
}

func sumUsage(nodes []v1alpha1.GPUUsage, readable map[types.UID]*corev1.Pod, namespace string, idleAfter time.Duration, now time.Time) *topReport {
	r := &topReport{Pods: []topPod{}, Users: []topUser{}, StaleNodes: []string{}}
	for _, node := range nodes {
		measured := node.Status.MeasuredAt.Time
		// An agent that has not been upgraded gives no UIDs, so its pods cannot be told apart.
		if all := node.Status.Containers; len(all) > 0 && (now.Sub(measured) > staleAfter || all[0].PodUID == "") {
			r.StaleNodes = append(r.StaleNodes, node.Name)
			continue
		}
		pods := map[types.UID][]v1alpha1.ContainerGPUUsage{}
		for _, c := range node.Status.Containers {
			c.Namespace, c.Pod = "", view.Unnamed(c.PodUID)
			if pod := readable[c.PodUID]; pod != nil {
				c.Namespace, c.Pod, c.User = pod.Namespace, pod.Name, accounting.Owner(pod).Name
			}
			if (namespace == "" || namespace == c.Namespace) && c.GPU >= 0 && c.GPU < topology.MaxGPUs {
				pods[c.PodUID] = append(pods[c.PodUID], c)
			}
		}
		for _, containers := range pods {
			r.Pods = append(r.Pods, sumPod(node.Name, containers, idleAfter, now))
		}
	}
	slices.SortFunc(r.Pods, func(a, b topPod) int {
		return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Node, b.Node))
	})
	for _, p := range r.Pods {
		if len(r.Users) == 0 || r.Users[len(r.Users)-1].User != p.User {
			r.Users = append(r.Users, topUser{User: p.User})
		}
		u := &r.Users[len(r.Users)-1]
		if p.Shared {
			u.Shares++
		} else {
			u.WholeGPUs += len(p.GPUs)
		}
		u.RequestedMiB, u.UsedMiB, u.Idle = u.RequestedMiB+p.RequestedMiB, u.UsedMiB+p.UsedMiB, u.Idle+len(p.IdleGPUs)
	}
	return r
}

// sumPod takes a GPU for idle only if all the pod's containers on it are.
func sumPod(node string, containers []v1alpha1.ContainerGPUUsage, idleAfter time.Duration, now time.Time) topPod {
	first := containers[0]
	p := topPod{Namespace: first.Namespace, Name: first.Pod, User: first.User, Node: node, Shared: first.Shared, IdleGPUs: []int{}}
	idleFor, percent, known := map[int]time.Duration{}, 0, true
	for _, c := range containers {
		p.RequestedMiB, p.UsedMiB = p.RequestedMiB+c.RequestedMiB, p.UsedMiB+c.UsedMiB
		known = known && c.UtilizationPercent != nil
		if known {
			percent += int(*c.UtilizationPercent)
		}
		d := time.Duration(-1)
		if c.IdleSince != nil {
			d = max(0, now.Sub(c.IdleSince.Time))
		}
		if before, ok := idleFor[int(c.GPU)]; !ok || d < before {
			idleFor[int(c.GPU)] = d
		}
	}
	p.GPUs = slices.Sorted(maps.Keys(idleFor))
	if known {
		p.UtilizationPercent = new(min(100, percent/len(p.GPUs)))
	}
	for _, gpu := range p.GPUs {
		if seconds := int64(idleFor[gpu].Seconds()); idleFor[gpu] >= idleAfter {
			if len(p.IdleGPUs) == 0 || seconds < p.IdleSeconds {
				p.IdleSeconds = seconds
			}
			p.IdleGPUs = append(p.IdleGPUs, gpu)
		}
	}
	return p
}

// describe is given what to say if there are no pods.
func (r *topReport) describe(none string) *answer {
	memory := func(used, requested int64) string {
		return fmt.Sprintf("%.1f / %.1f", float64(used)/1024, float64(requested)/1024)
	}
	pods := [][]string{{"NAMESPACE", "POD", "USER", "NODE", "GPUS", "MEMORY (GiB)", "UTIL", "IDLE"}}
	for _, p := range r.Pods {
		gpus, busy, idle := topology.SetOf(p.GPUs...).String(), "?", ""
		if p.Shared {
			gpus += " (share)"
		}
		if p.UtilizationPercent != nil {
			busy = strconv.Itoa(*p.UtilizationPercent) + "%"
		}
		if len(p.IdleGPUs) > 0 {
			idle = fmt.Sprintf("%s for %s", explain.GPUs(topology.SetOf(p.IdleGPUs...)), duration.HumanDuration(time.Duration(p.IdleSeconds)*time.Second))
		}
		pods = append(pods, []string{cmp.Or(p.Namespace, "-"), p.Name, cmp.Or(p.User, "-"), p.Node, gpus, memory(p.UsedMiB, p.RequestedMiB), busy, idle})
	}
	users := [][]string{{"USER", "WHOLE GPUS", "SHARES", "MEMORY (GiB)", "IDLE"}}
	for _, u := range r.Users {
		users = append(users, []string{cmp.Or(u.User, "-"), strconv.Itoa(u.WholeGPUs), strconv.Itoa(u.Shares), memory(u.UsedMiB, u.RequestedMiB), strconv.Itoa(u.Idle)})
	}
	a := &answer{value: r}
	if len(r.Pods) == 0 {
		a.add(inkPlain, none)
	} else {
		a.table("", pods)
		a.section(aligned("", users))
	}
	for _, node := range r.StaleNodes {
		a.add(inkPlain, fmt.Sprintf("Left out: %s, whose agent has not reported for over %s, or has not been upgraded.", node, duration.HumanDuration(staleAfter)))
	}
	return a
}
