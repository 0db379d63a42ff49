package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang/defrag"
)

var errNoDefrag = errors.New("the scheduler has not published what moves would open: try again in a minute. " +
	"If it stays so, check with kubectl gangline doctor that the scheduler and the CRDs are up to date")

// defragListing is the output of defrag -o json.
type defragListing struct {
	Gangs      []v1alpha1.DefragGang `json:"gangs"`
	Unexamined int32                 `json:"unexamined"`
	Pools      []v1alpha1.DefragPool `json:"pools"`
	AsOf       *metav1.Time          `json:"asOf,omitempty"`
	expiry
}

func newDefragCommand(c *cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "defrag",
		Short: "Show which moves would open room, and which jobs would help if they were movable",
		Example: `  kubectl gangline defrag
  kubectl gangline defrag -o json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		PreRunE:           c.connect,
	}
	acceptAllNamespaces(cmd)
	return answerWith(cmd, func(cmd *cobra.Command, _ []string) (*answer, error) {
		s, err := view.Read(cmd.Context(), c.api, view.Queue, view.Quotas)
		if err == nil {
			err = s.Join(cmd.Context(), c.api, c.reach())
		}
		if err != nil {
			return nil, err
		}
		return describeDefrag(s)
	})
}

func describeDefrag(s *view.Snapshot) (*answer, error) {
	d := s.Queue.Defrag
	if d == nil {
		return nil, errNoDefrag
	}
	listed := &defragListing{Gangs: append([]v1alpha1.DefragGang{}, d.Gangs...), Unexamined: d.Unexamined, Pools: append([]v1alpha1.DefragPool{}, d.Pools...), AsOf: d.AsOf}
	a := &answer{value: listed}
	listed.expiry = warnIfOutdated(&a.page, s)
	if len(d.Gangs) == 0 && d.Unexamined == 0 {
		a.add(inkPlain, "No gang waits for scattered or unlinked GPUs.", "")
	}
	for i := range d.Gangs {
		addDefragGang(&a.page, s, &d.Gangs[i])
	}
	for i := range d.Pools {
		addDefragPool(&a.page, &d.Pools[i])
	}
	if d.Unexamined > 0 {
		a.paragraph(inkAmber, "", "The scheduler has no answer yet for "+explain.Counted(int(d.Unexamined), "gang")+
			" waiting for scattered or unlinked GPUs. It answers for the head of the line first.")
		a.add(inkPlain, "")
	}
	addDefragNotes(&a.page, s)
	return a, nil
}

func addDefragGang(p *page, s *view.Snapshot, g *v1alpha1.DefragGang) {
	title := fmt.Sprintf("%s (%s)", view.GangName(&g.GangSummary), explain.Size(&g.GangSummary))
	if g.Alike > 0 {
		title += fmt.Sprintf(" and %d more like it", g.Alike)
	}
	p.add(inkBold, title+": "+explain.Headline(g.Cause))
	addMoves(p, explain.MovesForGang(&g.DefragOutcome, view.PlacesText(g.Opens), s.Now), &g.DefragOutcome)
}

func addDefragPool(p *page, pool *v1alpha1.DefragPool) {
	title := fmt.Sprintf("%s with %d x %s: %d wholly free", explain.Counted(int(pool.Nodes), "node"), pool.NodeGPUs, cmp.Or(pool.Model, "GPU"), pool.FreeNodes)
	if pool.FreeNodes == 0 && pool.LargestLinked > 0 {
		title += fmt.Sprintf(", and the largest free linked set has %d GPUs", pool.LargestLinked)
	}
	p.add(inkBold, title)
	for i := range pool.Openings {
		o := &pool.Openings[i]
		room := "a linked set on " + view.PlacesText(o.Opens)
		if len(o.Opens) == 1 && int32(len(o.Opens[0].GPUs))+o.Opens[0].Unnamed == pool.NodeGPUs {
			room = "the whole of " + o.Opens[0].Node
		}
		addMoves(p, explain.MovesInPool(o, room), o)
	}
	if len(pool.Openings) > 0 {
		return
	}
	if pool.FreeNodes < pool.Nodes {
		p.paragraph(inkPlain, "  ", explain.NoMovesInPool)
	}
	p.add(inkPlain, "")
}

// addMoves adds the sentence on an outcome, and the table of its moves.
func addMoves(p *page, sentence string, o *v1alpha1.DefragOutcome) {
	ink := inkPlain
	if o.Outcome == string(defrag.Moves) {
		ink = inkGreen
	}
	p.paragraph(ink, "  ", sentence)
	if len(o.Moves) > 0 {
		rows := [][]string{{"JOB", "OWNER", "SIZE", "MOVABLE", "FROM", "TO"}}
		for i := range o.Moves {
			m := &o.Moves[i]
			rows = append(rows, []string{
				view.GangName(&m.GangSummary), cmp.Or(m.Owner, "-"), explain.Size(&m.GangSummary), map[bool]string{true: "yes", false: "no"}[m.Movable],
				view.PlacesText(m.From), cmp.Or(view.PlacesText(m.To), "the queue, since it is a guest"),
			})
		}
		addFirstRows(p, rows)
	}
	if o.MoreMoves > 0 {
		p.add(inkFaint, fmt.Sprintf("  and %d more, which the scheduler has no room to list", o.MoreMoves))
	}
	if o.Unchecked {
		p.paragraph(inkAmber, "  Not checked: ", "the pod affinity, spread, host ports, claims or local volumes of these jobs, which may rule this out.")
	}
	p.add(inkPlain, "")
}

func addDefragNotes(p *page, s *view.Snapshot) {
	d, unmarked := s.Queue.Defrag, false
	unnamed := slices.ContainsFunc(d.Gangs, func(g v1alpha1.DefragGang) bool { return g.Name == "" })
	for _, o := range view.Outcomes(d) {
		for i := range o.Moves {
			unnamed, unmarked = unnamed || o.Moves[i].Name == "", unmarked || !o.Moves[i].Movable
		}
	}
	if d.AsOf != nil {
		p.add(inkAmber, "This was worked out "+explain.EstimateAge(d.AsOf.Time, s.Now))
	}
	p.add(inkFaint, "This command moves nothing. Its answer holds until a job starts or ends.")
	if len(d.Pools) > 0 {
		p.add(inkFaint, "Gangline moves jobs only for a gang that waits.")
	}
	if unmarked {
		p.add(inkFaint, "A job is movable if its pods have had the annotation "+v1alpha1.AnnotationMovable+`: "true" from their start.`)
	}
	if unnamed && !s.Names.Sees("") {
		p.paragraph(inkFaint, "", unnamedNote)
	}
}
