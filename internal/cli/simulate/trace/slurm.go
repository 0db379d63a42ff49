package trace

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const sacctCommand = "sacct -a -P -S DATE -o JobID,User,Submit,Start,End,Elapsed,State,AllocTRES"

// resourceColumns are those in which Slurm lists a job's resources, the most telling first.
var resourceColumns = []column{allocTRESColumn, allocGRESColumn, reqTRESColumn, reqGRESColumn}

func (t *table) fromSlurm() bool { return t.has(resourceColumns...) }

// sacctRecords splits lines as sacct joins them. It quotes nothing, not even a job's name that has the
// separator in it.
func (t *table) sacctRecords(visit func(line int, cells []string) error) error {
	number := 0
	for line := range strings.Lines(t.text) {
		number++
		cells := strings.Split(line, "|")
		if extra := len(cells) - t.length; extra > 0 && t.has(nameColumn) {
			cells = slices.Delete(cells, t.at[nameColumn], t.at[nameColumn]+extra)
		}
		if err := visit(number, cells); err != nil {
			return err
		}
	}
	return nil
}

// isStep reports whether a row is a part of a job, such as 17.batch. A spreadsheet turns the step 17.0
// into 17, but a step also has no user and no partition.
func (t *table) isStep(r *row) bool {
	ownerless := t.has(userColumn, partitionColumn) && r.cells[userColumn] == "" && r.cells[partitionColumn] == ""
	return t.fromSlurm() && (ownerless || strings.Contains(r.cells[idColumn], "."))
}

var (
	// gpuTRES matches gres/gpu=2 and gres/gpu:a100=2, and not gres/gpumem.
	gpuTRES = regexp.MustCompile(`^gres/gpu(:[^=]+)?=(.*)$`)
	// gpuGRES matches gpu, gpu:2 and gpu:a100:2. Some versions write 7696487, the number of the resource gpu.
	gpuGRES = regexp.MustCompile(`^(?:(PER_[A-Z]+):)?(?:gres[:/])?(?:gpu|7696487)(?::[^:]+)??(?::(\d+))?$`)
	// gresIndexes matches what some versions add to a count, as in gpu:2(IDX:0,3).
	gresIndexes = regexp.MustCompile(`\([^)]*\)`)
	sliceOfGPU  = regexp.MustCompile(`(^|[,/:])(shard|mps)[:=]`)
)

// slurmCount reads a count such as 4 or 1.50K. It is -1 for anything else, and for one past the limit.
func slurmCount(text string) int {
	unit := 1.0
	if thousands, ok := strings.CutSuffix(text, "K"); ok {
		text, unit = thousands, 1024
	}
	if n, err := strconv.ParseFloat(text, 64); err == nil && n >= 0 && n*unit <= maxJobGPUs {
		return int(n * unit)
	}
	return -1
}

func hasSlices(r *row) bool {
	return slices.ContainsFunc(resourceColumns, func(c column) bool { return sliceOfGPU.MatchString(r.cells[c]) })
}

// slurmGPUs reads the first column that lists GPUs. A site that does not account for them has them
// only among the GRES.
func (t *table) slurmGPUs(r *row) (Job, error) {
	nodes := slurmCount(r.cells[nodesColumn])
	for _, c := range []column{allocTRESColumn, reqTRESColumn} {
		if _, rest, found := strings.Cut(","+r.cells[c], ",node="); found && nodes < 1 {
			count, _, _ := strings.Cut(rest, ",")
			nodes = slurmCount(count)
		}
	}
	for _, c := range resourceColumns {
		var gpus int
		var err error
		if c == allocTRESColumn || c == reqTRESColumn {
			gpus, err = gpusInTRES(r.cells[c])
		} else {
			gpus, err = gpusInGRES(r.cells[c], c == reqGRESColumn, nodes)
		}
		if gpus > maxJobGPUs {
			err = errGPUCount
		}
		if err != nil {
			return Job{}, t.bad(r, c, err)
		}
		if gpus > 0 {
			return overNodes(gpus, nodes), nil
		}
	}
	return Job{}, nil
}

var errGPUCount = fmt.Errorf("its GPUs must be a number from 0 to %d", maxJobGPUs)

// gpusInTRES counts once the GPUs that are listed both with and without their type.
func gpusInTRES(list string) (int, error) {
	all, typed := 0, 0
	for item := range strings.SplitSeq(list, ",") {
		parts := gpuTRES.FindStringSubmatch(strings.TrimSpace(item))
		if parts == nil {
			continue
		}
		switch n := slurmCount(parts[2]); {
		case n < 0:
			return 0, errGPUCount
		case parts[1] == "":
			all = n
		default:
			typed += n
		}
	}
	return max(all, typed), nil
}

// gpusInGRES adds up a list. What was allocated is for the whole job, and what was requested for each
// node, unless it says otherwise.
func gpusInGRES(list string, requested bool, nodes int) (gpus int, err error) {
	for item := range strings.SplitSeq(gresIndexes.ReplaceAllString(list, ""), ",") {
		parts := gpuGRES.FindStringSubmatch(strings.TrimSpace(item))
		if parts == nil {
			continue
		}
		n := 1
		if parts[2] != "" {
			n = slurmCount(parts[2])
		}
		switch per := parts[1]; {
		case n < 0:
			return 0, errGPUCount
		case !requested || per == "PER_JOB":
			gpus += n
		case per != "" && per != "PER_NODE":
			return 0, errors.New("that does not tell the job's GPUs: add the column AllocTRES")
		case nodes < 1:
			return 0, errors.New("that is for each node, and the row has no count of nodes: add the column NNodes or AllocTRES")
		default:
			gpus += n * nodes
		}
	}
	return gpus, nil
}
