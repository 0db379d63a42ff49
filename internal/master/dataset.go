// Package master hands a data set out to trainers in tasks, so that they can come, go and die. It
// serves HTTP and JSON, and keeps its state in one bbolt file. It knows nothing of Kubernetes, and
// never reads the data itself.
package master

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	maxTasks  = 5_000_000
	maxEpochs = 1_000_000
	// maxRecords is the largest whole number that every JSON reader holds exactly.
	maxRecords      = 1 << 53
	maxLeaseSeconds = 24 * 60 * 60
	minLeaseSeconds = 0.1

	defaultLeaseSeconds = 60
	defaultMaxFailures  = 5
)

// dataset is a trainer's declaration. It has files or records.
type dataset struct {
	Files   []string `json:"files,omitempty"`
	Records int64    `json:"records,omitempty"`
	// ShardSize is the number of files or records in a task.
	ShardSize int64 `json:"shardSize"`
	Epochs    int   `json:"epochs"`
	// Seed shuffles the tasks anew for each epoch. Without one they go out in order.
	Seed         *int64  `json:"seed,omitempty"`
	LeaseSeconds float64 `json:"leaseSeconds"`
	MaxFailures  int     `json:"maxFailures"`
}

// normalize fills in the defaults and checks the result. Files are sorted, because two machines
// may list one folder in different orders.
func (d *dataset) normalize() error {
	slices.Sort(d.Files)
	d.Files = slices.Compact(d.Files)
	if len(d.Files) > 0 {
		d.ShardSize = cmp.Or(d.ShardSize, 1)
	}
	d.Epochs, d.MaxFailures = cmp.Or(d.Epochs, 1), cmp.Or(d.MaxFailures, defaultMaxFailures)
	d.LeaseSeconds = cmp.Or(d.LeaseSeconds, defaultLeaseSeconds)
	switch {
	case (len(d.Files) > 0) == (d.Records != 0):
		return invalid("give either files or records, and not an empty list or 0")
	case d.Records < 0 || d.Records > maxRecords:
		return invalid("records is %d: use 1 to %d", d.Records, int64(maxRecords))
	case len(d.Files) > 0 && d.Files[0] == "":
		return invalid("one of the files has an empty name")
	case d.ShardSize < 1 || d.ShardSize > maxRecords:
		return invalid("shardSize is %d: use 1 to %d", d.ShardSize, int64(maxRecords))
	case d.Epochs < 1 || d.Epochs > maxEpochs:
		return invalid("epochs is %d: use 1 to %d", d.Epochs, maxEpochs)
	case d.LeaseSeconds < minLeaseSeconds || d.LeaseSeconds > maxLeaseSeconds:
		return invalid("leaseSeconds is %v: use %v to %d", d.LeaseSeconds, minLeaseSeconds, maxLeaseSeconds)
	case d.MaxFailures < 1:
		return invalid("maxFailures is %d: use 1 or more", d.MaxFailures)
	case d.tasks() > maxTasks:
		return invalid("that makes %d tasks, and the most is %d: use a shardSize of %d or more", d.tasks(), maxTasks, (d.size()-1)/maxTasks+1)
	}
	return nil
}

func (d *dataset) withoutFiles() dataset {
	terms := *d
	terms.Files = nil
	return terms
}

func (d *dataset) size() int64 { return d.Records + int64(len(d.Files)) }

func (d *dataset) tasks() int { return int((d.size()-1)/d.ShardSize + 1) }

func (d *dataset) leaseTime() time.Duration {
	return time.Duration(d.LeaseSeconds * float64(time.Second))
}

// digest sums up what a task's id means. A checkpoint fits any declaration with the same digest,
// so a job can be continued for more epochs.
func (d *dataset) digest() string {
	sum := sha256.New()
	_, _ = fmt.Fprintf(sum, "%d %d %q", d.Records, d.ShardSize, d.Files) // A hash takes any write.
	return hex.EncodeToString(sum.Sum(nil)[:16])
}

// difference names the first way in which another declaration differs, or returns "".
func (d *dataset) difference(other *dataset) string {
	seed := func(d *dataset) any {
		if d.Seed == nil {
			return "none"
		}
		return *d.Seed
	}
	for _, field := range []struct {
		name      string
		was, goes any
	}{
		{"records", d.Records, other.Records}, {"the number of files", len(d.Files), len(other.Files)},
		{"shardSize", d.ShardSize, other.ShardSize}, {"epochs", d.Epochs, other.Epochs}, {"seed", seed(d), seed(other)},
		{"leaseSeconds", d.LeaseSeconds, other.LeaseSeconds}, {"maxFailures", d.MaxFailures, other.MaxFailures},
	} {
		if field.was != field.goes {
			return fmt.Sprintf("%s is %v, not %v", field.name, field.was, field.goes)
		}
	}
	for i, file := range d.Files {
		if file != other.Files[i] {
			return fmt.Sprintf("file %d is %q, not %q", i, clip(file), clip(other.Files[i]))
		}
	}
	return ""
}

// order returns the ids of all tasks, in the order in which an epoch hands them out.
func (d *dataset) order(epoch int) []int32 {
	ids := make([]int32, d.tasks())
	for i := range ids {
		ids[i] = int32(i)
	}
	if d.Seed != nil {
		rand.New(rand.NewPCG(uint64(*d.Seed), uint64(epoch))).Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	}
	return ids
}

// task is a leased shard, as a trainer sees it.
type task struct {
	ID    int    `json:"id"`
	Epoch int    `json:"epoch"`
	Lease uint64 `json:"lease"`
	// Start and End bound the shard's records, or its files in the sorted list. End is left out.
	Start        int64    `json:"start"`
	End          int64    `json:"end"`
	Files        []string `json:"files,omitempty"`
	LeaseSeconds float64  `json:"leaseSeconds"`
}

func (d *dataset) task(id, epoch int, lease uint64) *task {
	t := &task{ID: id, Epoch: epoch, Lease: lease, Start: int64(id) * d.ShardSize, LeaseSeconds: d.LeaseSeconds}
	t.End = min(t.Start+d.ShardSize, d.size())
	if len(d.Files) > 0 {
		t.Files = d.Files[t.Start:t.End]
	}
	return t
}
