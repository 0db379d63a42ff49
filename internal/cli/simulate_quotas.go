package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/cli/simulate"
	"gangline.dev/gangline/internal/cli/simulate/trace"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/textfile"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

const maxQuotaMiB = 16

// readQuotas reads UserQuota objects, as they are written or as kubectl get -o yaml lists them.
func readQuotas(name string) (quotas []quota.Quota, err error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer func() { _ = file.Close() }()
	text, err := textfile.Read(file, maxQuotaMiB)
	if err != nil {
		return nil, err
	}
	for documents := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		objects, err := quotasIn(document)
		if err != nil {
			return nil, err
		}
		for i := range objects {
			q := accounting.Quota(&objects[i])
			switch {
			case q.Name == "" || slices.ContainsFunc(quotas, func(other quota.Quota) bool { return other.Name == q.Name }):
				return nil, fmt.Errorf("each UserQuota needs a name of its own, and one has %q", q.Name)
			case q.Hours != nil || q.Reject:
				return nil, fmt.Errorf("UserQuota %s: gpuHours and whenExceeded: Reject are not simulated, so leave them out", q.Name)
			}
			if err := checkPolicy(&objects[i].Spec, &q); err != nil {
				return nil, fmt.Errorf("UserQuota %s: %w", q.Name, err)
			}
			quotas = append(quotas, q)
		}
	}
	if len(quotas) == 0 {
		return nil, errors.New("it has no UserQuota")
	}
	flaws := quota.Flaws(quotas)
	for _, q := range quotas {
		if flaw := flaws[q.Name]; flaw != "" {
			return nil, errors.New(explain.Flaw(flaw, q.Name, q.Parent))
		}
	}
	return quotas, nil
}

// checkPolicy refuses what on a cluster the API server would.
func checkPolicy(spec *v1alpha1.UserQuotaSpec, q *quota.Quota) error {
	switch {
	case q.TotalGuaranteed != nil && *q.TotalGuaranteed < 0:
		return errors.New("totalGuaranteedGPUs must be zero or more")
	case spec.MaxRuntime != "" && q.MaxRuntime == nil:
		return fmt.Errorf("maxRuntime is %q: use a duration in h, m or s, such as 168h for 7 days", spec.MaxRuntime)
	}
	return nil
}

// quotasIn passes over other kinds, which often share a file with a quota.
func quotasIn(document []byte) ([]v1alpha1.UserQuota, error) {
	var head struct{ Kind string }
	if err := yaml.Unmarshal(document, &head); err != nil {
		return nil, fmt.Errorf("it is not YAML of Kubernetes objects: %w", err)
	}
	var list v1alpha1.UserQuotaList
	var err error
	if head.Kind == "UserQuota" {
		list.Items = make([]v1alpha1.UserQuota, 1)
		err = yaml.UnmarshalStrict(document, &list.Items[0])
	} else if strings.HasSuffix(head.Kind, "List") {
		err = yaml.UnmarshalStrict(document, &list)
	} else if strings.Contains(strings.ToLower(head.Kind), "userquota") {
		err = fmt.Errorf("the kind is %q: write UserQuota", head.Kind)
	}
	if err == nil && len(list.Items) > 0 && hasWeightless(document) {
		err = errors.New("a UserQuota's weight must be above zero")
	}
	return list.Items, err
}

// hasWeightless looks at the text of some quotas, since in the objects a weight of zero reads as none.
func hasWeightless(document []byte) bool {
	type object struct {
		Spec  struct{ Weight *float64 }
		Items []object
	}
	var all object
	// The document has been read as quotas already.
	_ = yaml.Unmarshal(document, &all)
	return slices.ContainsFunc(append(all.Items, all), func(o object) bool { return o.Spec.Weight != nil && *o.Spec.Weight <= 0 })
}

// idleQuotas has a note for each quota that covers nobody in the trace, or that has a part which is not simulated.
func idleQuotas(quotas []quota.Quota, jobs []trace.Job) (notes []string) {
	ledger := quota.NewLedger()
	ledger.SetQuotas(quotas)
	seen, covering := map[[2]string]bool{}, map[string]bool{}
	for i := range jobs {
		if owner := [2]string{jobs[i].User, jobs[i].Group}; !seen[owner] {
			seen[owner] = true
			for _, name := range ledger.Enclosing(jobs[i].Owner()) {
				covering[name] = true
			}
		}
	}
	for _, q := range quotas {
		if !covering[q.Name] {
			notes = append(notes, fmt.Sprintf("UserQuota %s covers none of the trace's users. Name them under users, or their accounts under groups.", q.Name))
		}
		if q.ReclaimIdleAfter != nil {
			notes = append(notes, fmt.Sprintf("UserQuota %s: reclaimIdleAfter is left out, since a trace does not tell when GPUs were idle.", q.Name))
		}
	}
	return notes
}

func addSimulatedTeams(p *page, teams []simulate.Team) {
	if len(teams) == 0 {
		return
	}
	rows := [][]string{{"TEAM", "WEIGHT", "JOBS", "GPU-HOURS", "MEAN WAIT", "P95 WAIT", "GOT", "DUE"}}
	for _, t := range teams {
		figures := figuresRow(strings.Repeat("  ", t.Depth)+t.Team, t.Figures)
		row := append(slices.Insert(figures[:5], 1, fmt.Sprint(t.Weight)), "-", "-")
		if t.Jobs == 0 {
			row[4], row[5] = "-", "-"
		}
		if c := t.Contested; c != nil {
			row[6], row[7] = fmt.Sprintf("%.1f%%", 100*c.Got), fmt.Sprintf("%.1f%%", 100*c.Due)
		}
		rows = append(rows, row)
	}
	p.add(inkPlain, "", "By team:")
	p.table("  ", rows)
	p.add(inkFaint, "  GOT is its part of the GPU time while it and other teams of its parent waited, and DUE its part by weight.",
		"  Those times differ from team to team, so neither column need add up to 100%.")
}
