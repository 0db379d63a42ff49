package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/topology"
)

// picked is the output of pick -o json.
type picked struct {
	GPUs  []int   `json:"gpus"`
	Rings int     `json:"rings"`
	Trees float64 `json:"trees"`
	// Linkage is "ring", "connected" or "unlinked".
	Linkage       string  `json:"linkage"`
	Switched      bool    `json:"switched"`
	PCIePath      string  `json:"pciePath"`
	EstimatedGBps float64 `json:"estimatedGBps"`
	Exact         bool    `json:"exact"`
	Free          []int   `json:"free"`
	// Schedule is there only on request.
	Schedule *topology.Schedule `json:"schedule,omitempty"`
}

var linkageNames = [...]string{topology.Unlinked: "unlinked", topology.Connected: "connected", topology.Ring: "ring"}

func newPickCommand(c *cluster) *cobra.Command {
	src := source{cluster: c}
	var (
		gpus     int
		freeList string
		schedule bool
	)
	cmd := &cobra.Command{
		Use:   "pick (NODE | -f FILE) --gpus K",
		Short: "Say which GPUs a pod would get on a machine, and why",
		Example: `  kubectl gangline topology pick node-3 --gpus 4
  kubectl gangline topology pick -f dgx1-v100 --gpus 2 --free 0,2,5 -o json
  kubectl gangline topology pick -f dgx1-v100 --gpus 8 --schedule`,
		ValidArgsFunction: completeNodes(c),
	}
	src.addFlags(cmd)
	cmd.Flags().IntVar(&gpus, "gpus", 0, "how many GPUs the pod asks for")
	cmd.Flags().StringVar(&freeList, "free", "", "the indexes to choose from, such as 0,2,4-7 (default: all that are neither unavailable nor held)")
	cmd.Flags().BoolVar(&schedule, "schedule", false, "also print the rings and the weighted spanning trees that reach the stated figures")
	return answerWith(cmd, func(cmd *cobra.Command, args []string) (*answer, error) {
		if gpus < 1 {
			return nil, errors.New("--gpus must give the number of GPUs to pick, 1 or more")
		}
		sub, err := src.load(cmd, args)
		if err != nil {
			return nil, err
		}
		var free topology.Set
		if cmd.Flags().Changed("free") {
			free, err = parseFree(freeList, len(sub.machine.GPUs))
		} else {
			free, err = sub.free(cmd.Context())
		}
		if err != nil {
			return nil, err
		}
		return sub.pick(free, gpus, schedule)
	})
}

var indexRange = regexp.MustCompile(`(?i)^(?:GPU)?(\d{1,9})(?:-(?:GPU)?(\d{1,9}))?$`)

func parseFree(list string, gpus int) (free topology.Set, err error) {
	for _, word := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' }) {
		m := indexRange.FindStringSubmatch(word)
		if m == nil {
			return 0, fmt.Errorf("--free has %q; expected GPU indexes such as 0,2,4-7", word)
		}
		// The pattern lets through only what Atoi can read.
		first, _ := strconv.Atoi(m[1])
		last, _ := strconv.Atoi(cmp.Or(m[2], m[1]))
		if last < first {
			return 0, fmt.Errorf("--free has the range %q, which runs backwards", word)
		}
		if last >= gpus {
			return 0, fmt.Errorf("--free names GPU %d, but the machine has %s", last, explain.GPUs(topology.FirstN(gpus)))
		}
		free |= topology.FirstN(last+1) &^ topology.FirstN(first)
	}
	return free, nil
}

// free returns the GPUs that are neither unavailable nor held, as far as the caller may see.
func (sub *subject) free(ctx context.Context) (topology.Set, error) {
	var uuids []string
	for _, holder := range sub.object.Status.Holders {
		uuids = append(uuids, holder.GPUs...)
	}
	if sub.client != nil {
		var pods corev1.PodList
		err := sub.client.List(ctx, &pods, client.MatchingFields{"spec.nodeName": sub.object.Name})
		if apierrors.IsForbidden(err) {
			sub.notes = append(sub.notes, "You may not list the pods of all namespaces, so GPUs that Gangline has assigned count as free; --free overrides that.")
		} else if err != nil {
			return 0, fmt.Errorf("listing the pods of %s: %w", sub.object.Name, err)
		}
		for i := range pods.Items {
			if pod := &pods.Items[i]; !request.Ended(pod) {
				uuids = append(uuids, request.Assigned(pod)...)
			}
		}
	}
	var held topology.Set
	for i, g := range sub.machine.GPUs {
		if slices.Contains(uuids, g.UUID) {
			held |= topology.SetOf(i)
		}
	}
	if held != 0 {
		sub.notes = append(sub.notes, "Held by pods: "+explain.GPUs(held)+".")
	}
	if sub.unavailable() != 0 {
		sub.notes = append(sub.notes, "Unavailable: "+explain.GPUs(sub.unavailable())+".")
	}
	return topology.FirstN(len(sub.machine.GPUs)) &^ held &^ sub.unavailable(), nil
}

func (sub *subject) pick(free topology.Set, gpus int, schedule bool) (*answer, error) {
	w := topology.NewWiring(sub.machine)
	s, ok := w.Pick(free, topology.Ask{GPUs: gpus})
	if !ok {
		has := fmt.Sprintf("%s has %s", sub.object.Name, explain.Counted(len(sub.machine.GPUs), "GPU"))
		if free.Len() < len(sub.machine.GPUs) {
			has += fmt.Sprintf(", with %d free", free.Len())
		}
		return nil, fmt.Errorf("cannot pick %s: %s", explain.Counted(gpus, "GPU"), has)
	}
	q := w.Rate(s)
	result := &picked{
		GPUs: slices.Collect(s.All()), Rings: q.Rings, Trees: q.Trees, Linkage: linkageNames[q.Linkage], Switched: q.Switched,
		PCIePath: q.Path.String(), EstimatedGBps: q.GBps, Exact: q.Exact, Free: slices.Collect(free.All()),
	}
	a := &answer{value: result, notes: sub.notes}
	a.add(inkPlain, explainPick(w, sub.object.Name, free, s)...)
	if schedule {
		result.Schedule = new(w.Schedule(s))
		a.add(inkPlain, scheduleLines(result.Schedule)...)
	}
	return a, nil
}

func explainPick(w *topology.Wiring, node string, free, s topology.Set) []string {
	q := w.Rate(s)
	rows := [][]string{{"Free", explain.GPUs(free)}}
	if q.GPUs > 1 {
		rows = append(rows,
			[]string{"Rings", strconv.Itoa(q.Rings)},
			[]string{"Trees", fmt.Sprintf("%.4g", q.Trees)},
			[]string{"PCIe", "at worst " + explain.PCIePath(q.Path)})
	}
	rows = append(rows, []string{"Why", whyPicked(w, free, s)})

	lowest := topology.SetOf(slices.Collect(free.All())[:q.GPUs]...)
	if naive := w.Rate(lowest); naive.Rings != q.Rings || naive.Linkage != q.Linkage {
		rows = append(rows, []string{"Compare", "the first free, " + explain.Rated(lowest, naive)})
	}
	if left := free &^ s; left != 0 {
		leaves := explain.GPUs(left)
		if ring := w.Largest(left, topology.Ring); ring > 1 {
			leaves += fmt.Sprintf(", with an NVLink ring of %d", ring)
		}
		rows = append(rows, []string{"Leaves", leaves})
	}
	return append([]string{node + " " + explain.Rated(s, q) + ".", ""}, aligned("  ", rows)...)
}

// whyPicked names the step of the ranking at which s beats the next best set.
func whyPicked(w *topology.Wiring, free, s topology.Set) string {
	q := w.Rate(s)
	// Every other set lacks one of the GPUs of s, so leaving out each in turn finds the next best.
	step, rival := -1, topology.Set(0)
	for i := range s.All() {
		other, ok := w.Pick(free&^topology.SetOf(i), topology.Ask{GPUs: q.GPUs})
		if !ok {
			return "no other set is free"
		}
		o := w.Rate(other)
		differs := []bool{q.Rings != o.Rings, q.Trees != o.Trees, q.Path != o.Path, q.NUMANodes != o.NUMANodes, w.Harm(free, s) != w.Harm(free, other), true}
		if at := slices.Index(differs, true); at > step {
			step, rival = at, other
		}
	}
	o, name := w.Rate(rival), explain.GPUs(rival)
	return []string{
		fmt.Sprintf("the most rings; the next best, %s, has %d", name, o.Rings),
		fmt.Sprintf("the most trees among sets with as many rings; the next best, %s, has %.4g", name, o.Trees),
		fmt.Sprintf("the shortest PCIe path among sets with equal links; the next best, %s, has %s", name, o.Path),
		fmt.Sprintf("the fewest NUMA nodes among equal sets; the next best, %s, is on %d", name, o.NUMANodes),
		fmt.Sprintf("the least harm to what stays free; the next best, %s, would leave worse sets", name),
		fmt.Sprintf("%s would do as well, and the lower indexes break the tie", name),
	}[step]
}
