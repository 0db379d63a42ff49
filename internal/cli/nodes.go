package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/topology"
)

// nodeListing is the form of the nodes command's JSON.
type nodeListing struct {
	Nodes []view.Node `json:"nodes"`
	expiry
}

func newNodesCommand(c *cluster) *cobra.Command {
	var flags listing
	cmd := &cobra.Command{
		Use:     "nodes [NODE...]",
		Aliases: []string{"node"},
		Short:   "List every GPU, who holds it, and the most free GPUs that NVLink connects",
		Example: `  kubectl gangline nodes
  kubectl gangline nodes node-3 -o wide`,
		ValidArgsFunction: completeNodes(c),
		PreRunE:           c.connect,
		RunE: func(cmd *cobra.Command, names []string) error {
			return flags.run(cmd, c, func(s *view.Snapshot) (*answer, error) { return describeNodes(s, names, flags.wide) }, view.Queue, view.Topologies, view.Quotas, view.Bookings)
		},
	}
	flags.addFlags(cmd)
	acceptAllNamespaces(cmd)
	return cmd
}

func describeNodes(s *view.Snapshot, names []string, wide bool) (*answer, error) {
	nodes := s.Nodes()
	for _, name := range names {
		switch {
		case view.ByName(nodes)[name] != nil:
		case len(nodes) < int(s.Queue.GPUNodes):
			return nil, fmt.Errorf("node %q is not among the %d of %d nodes that the scheduler has room to publish", name, len(nodes), s.Queue.GPUNodes)
		default:
			return nil, fmt.Errorf("the scheduler knows no node %q with GPUs; kubectl gangline nodes lists them", name)
		}
	}
	nodes = slices.DeleteFunc(nodes, func(n view.Node) bool { return len(names) > 0 && !slices.Contains(names, n.Name) })
	a := &answer{}
	a.value = nodeListing{nodes, warnIfOutdated(&a.page, s)}
	if len(nodes) == 0 {
		a.add(inkPlain, "No node has GPUs. If some should, check that Gangline's agent runs on them.")
		return a, nil
	}
	rows := [][]string{{"NODE", "MODEL", "FREE", "LARGEST CONNECTED", "GPUS", "HELD BY"}}
	if wide {
		rows[0] = []string{"NODE", "MODEL", "FABRIC", "NETWORK", "FREE", "LARGEST CONNECTED", "GPU", "MEMORY", "HELD BY"}
	}
	var inks []string
	for i := range nodes {
		n := &nodes[i]
		about := nodeCells(n, s.Queue.Levels, wide)
		for _, group := range groupGPUs(n, wide, s.Now) {
			row := append(slices.Clone(about), cmp.Or(group.set.String(), "unknown"))
			if wide {
				row = append(row, group.memory)
			} else {
				clear(about)
			}
			rows, inks = append(rows, append(row, group.use)), append(inks, group.ink)
		}
	}
	a.table("", rows, inks...)
	if len(names) == 0 {
		a.add(inkFaint, "", nodeTotals(s, nodes))
	}
	addBookings(&a.page, s, names)
	a.add(inkFaint, s.Omissions()...)
	if !s.Names.Sees("") && slices.ContainsFunc(rows, func(row []string) bool { return strings.Contains(row[len(row)-1], "other-") }) {
		a.paragraph(inkFaint, "", unnamedNote)
	}
	return a, nil
}

// nodeTotals adds up the table's own figures, unless the table lacks some nodes.
func nodeTotals(s *view.Snapshot, nodes []view.Node) string {
	if len(nodes) < int(s.Queue.GPUNodes) {
		return fmt.Sprintf("%d of %d GPUs free, on %d nodes.", s.Queue.FreeGPUs, s.Queue.GPUs, s.Queue.GPUNodes)
	}
	var all, free, idle, split, kept, unavailable, booked int
	for i := range nodes {
		all, free, idle = all+nodes[i].TotalGPUs, free+nodes[i].FreeGPUs, idle+nodes[i].IdleGPUs
		for _, gpu := range nodes[i].GPUs {
			if gpu.State == view.Free && nodes[i].BookedNow(gpu.Index) != "" {
				booked++
			}
			if gpu.State == view.Unavailable {
				unavailable++
			} else if gpu.Split {
				split++
			} else if len(gpu.Holders) > 0 && !slices.ContainsFunc(gpu.Holders, func(h view.Holder) bool { return !h.Kept }) {
				kept++
			}
		}
	}
	totals := fmt.Sprintf("%s on %s: %d free, %d held", explain.Counted(all, "GPU"), explain.Counted(len(nodes), "node"), free, all-free-idle-split-kept-unavailable)
	if kept > 0 {
		totals += fmt.Sprintf(", %d kept", kept)
	}
	if split > 0 {
		totals += fmt.Sprintf(", %d split", split)
	}
	if idle > 0 {
		totals += fmt.Sprintf(", %d idle", idle)
	}
	if unavailable > 0 {
		totals += fmt.Sprintf(", %d unavailable", unavailable)
	}
	if booked > 0 {
		totals += fmt.Sprintf(". Bookings have %d of the free ones", booked)
	}
	return totals + "."
}

func nodeCells(n *view.Node, levels []string, wide bool) []string {
	var marks []string
	if n.Closed != "" {
		marks = append(marks, n.Closed)
	} else if n.Tainted {
		marks = append(marks, "Tainted")
	}
	if slices.ContainsFunc(n.Bookings, func(b view.Booking) bool { return b.Active && len(b.GPUs) == 0 }) {
		marks = append(marks, "Booked")
	}
	if n.Delivery != "" {
		marks = append(marks, "DRA")
	}
	name, connected := marked(n.Name, marks...), "-"
	if set := view.SetOf(n.LargestLinked); set.Len() > 1 {
		connected = fmt.Sprintf("%d (%s)", set.Len(), set)
		if n.Wiring.Rate(set).Linkage < topology.Ring {
			connected += ", no ring"
		}
	} else if n.Wiring == nil && n.FreeGPUs > 0 {
		connected = "unknown"
	} else if set != 0 {
		connected = "1"
	}
	cells := []string{name, cmp.Or(strings.TrimPrefix(n.Model, "NVIDIA "), "-")}
	if wide {
		var network []string
		if n.Clique != "" {
			network = append(network, "clique="+n.Clique)
		}
		for _, level := range levels {
			if domain := n.Domains[level]; domain != "" {
				network = append(network, level+"="+domain)
			}
		}
		cells = append(cells, cmp.Or(n.Fabric, "-"), cmp.Or(strings.Join(network, ","), "-"))
	}
	return append(cells, fmt.Sprintf("%d/%d", n.FreeGPUs, n.TotalGPUs), connected)
}

// gpuGroup is the GPUs of a node that are in the same use.
type gpuGroup struct {
	set              topology.Set
	memory, use, ink string
}

func groupGPUs(n *view.Node, apart bool, now time.Time) (groups []gpuGroup) {
	for _, gpu := range n.GPUs {
		use, ink := gpuUse(gpu, now)
		if name := n.BookedNow(gpu.Index); name != "" {
			use += "; booked by " + name
			if gpu.State == view.Free {
				ink = inkPlain
			}
		}
		at := slices.IndexFunc(groups, func(g gpuGroup) bool { return g.use == use })
		if at < 0 || apart {
			groups, at = append(groups, gpuGroup{use: use, ink: ink, memory: strconv.Itoa(gpu.MemoryGiB) + " GiB"}), len(groups)
		}
		groups[at].set |= topology.SetOf(gpu.Index)
	}
	if len(n.Unplaced) > 0 || len(groups) == 0 {
		groups = append(groups, gpuGroup{memory: "-", use: cmp.Or(holderText(n.Unplaced, now), "-")})
	}
	return groups
}

func gpuUse(gpu view.GPU, now time.Time) (use, ink string) {
	use = holderText(gpu.Holders, now)
	switch {
	case gpu.State == view.Unavailable:
		return strings.TrimPrefix(use+"; unavailable, "+explain.Clip(gpu.Fault), "; "), inkRed
	case gpu.State == view.Free:
		use, ink = "free", inkGreen
	case gpu.State == view.Idle:
		use, ink = "idle, "+gpu.Note, inkAmber
	case gpu.Split:
		use = strings.TrimSuffix("MIG instances: "+use, ": ")
	case use == "":
		use = gpu.Note
	}
	if len(gpu.ReservedFor) > 0 {
		use, ink = use+"; reserved for "+explain.First(3, gpu.ReservedFor), inkPlain
	}
	if gpu.Fault != "" {
		return use + "; degraded, " + explain.Clip(gpu.Fault), inkAmber
	}
	return use, ink
}

func holderText(holders []view.Holder, now time.Time) string {
	parts := make([]string, len(holders))
	for i, h := range holders {
		parts[i] = h.Gang
		if h.Kept {
			parts[i] = "kept for " + h.Gang
		}
		var about []string
		if h.Owner != "" {
			about = append(about, h.Owner)
		}
		if g := h.Running; g != nil && g.Name == "" {
			about = append(about, view.SizeOf(g), "ends: "+endsAt(now, g))
		}
		if h.Running != nil && h.Running.Degraded {
			about = append(about, "degraded")
		}
		if len(about) > 0 {
			parts[i] += " (" + strings.Join(about, "; ") + ")"
		}
		if h.MemoryGiB > 0 {
			parts[i] += fmt.Sprintf(" %d GiB", h.MemoryGiB)
		}
	}
	return strings.Join(parts, ", ")
}
