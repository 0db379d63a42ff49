package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/topology"
)

func newShowCommand(c *cluster) *cobra.Command {
	src := source{cluster: c}
	cmd := &cobra.Command{
		Use:   "show (NODE | -f FILE)",
		Short: "Draw a machine's GPUs and their links",
		Example: `  kubectl gangline topology show node-3
  nvidia-smi topo -m | kubectl gangline topology show -f -
  kubectl gangline topology show -f topo.txt --node node-3 -o yaml`,
		ValidArgsFunction: completeNodes(c),
	}
	src.addFlags(cmd)
	cmd.Flags().StringVar(&src.node, "node", "", "with -f, the node to name the GPUTopology after (default: the file's name)")
	return answerWith(cmd, func(cmd *cobra.Command, args []string) (*answer, error) {
		sub, err := src.load(cmd, args)
		if err != nil {
			return nil, err
		}
		a := &answer{value: sub.object, notes: sub.notes}
		sub.draw(&a.page)
		return a, nil
	})
}

func (sub *subject) draw(p *page) {
	p.add(inkPlain, sub.headline())
	if len(sub.machine.GPUs) > 0 {
		w := topology.NewWiring(sub.machine)
		p.section(sub.drawMatrix())
		p.section(sub.drawIslands(w))
		p.section(sub.drawBestSets(w))
	}
	p.section(sub.drawFaults())
}

func (sub *subject) headline() string {
	m := sub.machine
	if len(m.GPUs) == 0 {
		return sub.object.Name + ": no GPUs"
	}
	var models []string
	for _, g := range m.GPUs {
		var facts []string
		if g.Model != "" {
			facts = append(facts, g.Model)
		}
		if g.MemoryMiB > 0 {
			facts = append(facts, fmt.Sprintf("%.0f GiB", float64(g.MemoryMiB)/1024))
		}
		if model := strings.Join(facts, ", "); model != "" && !slices.Contains(models, model) {
			models = append(models, model)
		}
	}
	line := sub.object.Name + ": " + explain.Counted(len(m.GPUs), "GPU")
	if len(models) > 0 {
		line += " (" + strings.Join(models, "; ") + ")"
	}
	line += ", fabric " + m.Fabric()
	if m.Fabric() != "PCIe" && m.LinkGBps > 0 {
		line += fmt.Sprintf(", %d GB/s a link", m.LinkGBps)
	}
	if clique := sub.object.Spec.Clique; clique != "" {
		line += ", clique " + clique
	}
	return line
}

// drawMatrix prints PCIe paths in lower case, so that the NVLinks stand out.
func (sub *subject) drawMatrix() []string {
	m := sub.machine
	header := []string{""}
	for i := range m.GPUs {
		header = append(header, "GPU"+strconv.Itoa(i))
	}
	rows := [][]string{append(header, "NUMA", "NEAREST NIC")}
	for i, g := range m.GPUs {
		row := []string{"GPU" + strconv.Itoa(i)}
		for j, word := range strings.Fields(strings.ToUpper(sub.object.Spec.GPUs[i].Links)) {
			if i == j {
				word = "."
			} else if !strings.HasPrefix(word, "NV") {
				word = strings.ToLower(word)
			}
			row = append(row, word)
		}
		numa, nic := "-", "-"
		if g.NUMA != topology.UnknownNUMA {
			numa = strconv.Itoa(g.NUMA)
		}
		if len(g.NICPaths) > 0 {
			nearest := slices.Min(g.NICPaths)
			nic = fmt.Sprintf("%s (%s)", m.NICs[slices.Index(g.NICPaths, nearest)], strings.ToLower(nearest.String()))
		}
		row = append(row, numa, nic)
		if sub.unavailable().Has(i) {
			row = append(row, "unavailable")
		}
		rows = append(rows, row)
	}
	return append(aligned("", rows), "NVn: n NVLinks. PCIe paths, nearest first: pix, pxb, phb, node, sys.")
}

func (sub *subject) drawIslands(w *topology.Wiring) []string {
	lines := []string{"NVLink islands:"}
	var alone topology.Set
	for _, s := range w.Islands(topology.FirstN(len(sub.machine.GPUs))) {
		switch {
		case s.Len() == 1:
			alone |= s
		case w.Rate(s).Switched:
			lines = append(lines, sub.drawSwitch(s)...)
		case s.Len() == 2:
			pair := slices.Collect(s.All())
			lines = append(lines, fmt.Sprintf("  [%d]==%s==[%d]", pair[0], explain.Counted(sub.machine.GPUs[pair[0]].Links[pair[1]], "link"), pair[1]))
		default:
			lines = append(lines, "  "+explain.GPUs(s)+", linked directly as in the table")
		}
	}
	if len(lines) == 1 {
		return nil
	}
	if alone != 0 {
		lines = append(lines, "  "+explain.GPUs(alone)+": no NVLink to another GPU")
	}
	return lines
}

func (sub *subject) drawSwitch(s topology.Set) []string {
	gpus, links, bar := "  ", "  ", "  "
	for i := range s.All() {
		gpus += fmt.Sprintf("%-6s", fmt.Sprintf("[%d]", i))
		links += fmt.Sprintf(" |%-4d", sub.machine.GPUs[i].SwitchLinks)
		bar += "=+===="
	}
	return []string{gpus, links, bar + " NVSwitch"}
}

func (sub *subject) drawBestSets(w *topology.Wiring) []string {
	usable := topology.FirstN(len(sub.machine.GPUs)) &^ sub.unavailable()
	var rows [][]string
	for k := 2; k <= usable.Len(); k++ {
		if k <= 8 || k&(k-1) == 0 || k == usable.Len() {
			s, _ := w.Pick(usable, topology.Ask{GPUs: k})
			rows = append(rows, []string{explain.Counted(k, "GPU"), s.String(), explain.Links(w.Rate(s))})
		}
	}
	if len(rows) == 0 {
		return nil
	}
	return append([]string{"Best sets on the idle machine:"}, aligned("  ", rows)...)
}

func (sub *subject) drawFaults() (lines []string) {
	status := &sub.object.Status
	because := func(what, reason, message string) {
		lines = append(lines, strings.TrimSuffix(fmt.Sprintf("%s (%s): %s", what, reason, message), ": "))
	}
	for _, f := range status.Unavailable {
		because(fmt.Sprintf("GPU %d is unavailable", f.Index), f.Reason, f.Message)
	}
	for _, f := range status.Degraded {
		because(fmt.Sprintf("GPU %d is degraded", f.Index), f.Reason, f.Message)
	}
	for _, c := range status.Conditions {
		if c.Status != metav1.ConditionTrue {
			because(fmt.Sprintf("%s is %s", c.Type, c.Status), c.Reason, c.Message)
		}
	}
	return lines
}

func (sub *subject) unavailable() (s topology.Set) {
	for _, f := range sub.object.Status.Unavailable {
		if f.Index >= 0 && int(f.Index) < len(sub.machine.GPUs) {
			s |= topology.SetOf(int(f.Index))
		}
	}
	return s
}
