package master

import (
	"log/slog"
	"net/http"
	"slices"
)

// maxReported is how many of the tasks that were set aside are listed. The log has them all.
const maxReported = 20

// maxTotal is where the totals stop. Only those of a checkpoint that was edited can get there.
const maxTotal = maxTasks * maxEpochs

// Progress is the answer to GET /v1/progress.
type Progress struct {
	// Epoch counts from 1. It stays at the last one when Done.
	Epoch  int  `json:"epoch"`
	Epochs int  `json:"epochs"`
	Done   bool `json:"done"`
	// Tasks is the number of tasks in an epoch. Waiting, Leased, Finished and SetAside add up to it
	// until Done, and are then 0.
	Tasks    int `json:"tasks"`
	Waiting  int `json:"waiting"`
	Leased   int `json:"leased"`
	Finished int `json:"finished"`
	SetAside int `json:"setAside"`
	// The rest is over all epochs.
	TotalFinished    int64      `json:"totalFinished"`
	TotalSetAside    int64      `json:"totalSetAside"`
	RecentlySetAside []SetAside `json:"recentlySetAside"`
}

// SetAside is a task that failed too often in an epoch.
type SetAside struct {
	Task      int    `json:"task"`
	Epoch     int    `json:"epoch"`
	Start     int64  `json:"start"`
	End       int64  `json:"end"`
	FirstFile string `json:"firstFile,omitempty"`
	Error     string `json:"error"`
}

func (l *ledger) progress() Progress {
	return Progress{
		Epoch: min(l.Epoch, l.data.Epochs), Epochs: l.data.Epochs, Done: l.done(), Tasks: len(l.finishedBy),
		Waiting: len(l.queue), Leased: len(l.leases), Finished: l.finished, SetAside: l.setAside,
		TotalFinished: l.TotalFinished, TotalSetAside: l.TotalSetAside, RecentlySetAside: append([]SetAside{}, l.RecentlySetAside...),
	}
}

// checkpoint is the progress that a trainer keeps beside the model. Leased tasks count as waiting.
type checkpoint struct {
	Dataset string `json:"dataset"`
	Epoch   int    `json:"epoch"`
	// Finished and SetAside have a bit for each task.
	Finished      bits  `json:"finished"`
	SetAside      bits  `json:"setAside"`
	TotalFinished int64 `json:"totalFinished"`
	TotalSetAside int64 `json:"totalSetAside"`
}

// areTotals reports whether two counts of tasks are within what the largest data set can reach.
func areTotals(a, b int64) bool { return min(a, b) >= 0 && max(a, b) <= maxTotal }

type bits []byte

func (b bits) set(i int)      { b[i/8] |= 1 << (i % 8) }
func (b bits) has(i int) bool { return b[i/8]&(1<<(i%8)) != 0 }

func (l *ledger) bitsLength() int { return (len(l.finishedBy) + 7) / 8 }

func (l *ledger) checkpoint() *checkpoint {
	c := &checkpoint{
		Dataset: l.digest, Epoch: l.Epoch, Finished: make(bits, l.bitsLength()), SetAside: make(bits, l.bitsLength()),
		TotalFinished: l.TotalFinished, TotalSetAside: l.TotalSetAside,
	}
	for id := range l.finishedBy {
		if l.isFinished(id) {
			c.Finished.set(id)
		}
	}
	for id := range l.troubles {
		if l.isSetAside(id) {
			c.SetAside.set(id)
		}
	}
	return c
}

// restore goes back, or forward, to a checkpoint, and voids every lease. A restore with the id of
// the last one does nothing, so that a slow trainer cannot undo the work of those that have begun.
func (l *ledger) restore(c *checkpoint, restoreID string) error {
	switch {
	case c.Dataset != l.digest:
		return refuse(http.StatusConflict, "datasetDiffers", "the checkpoint is of a data set with other files, records or shardSize")
	case len(c.Finished) != l.bitsLength() || len(c.SetAside) != l.bitsLength() || c.Epoch < 1 || !areTotals(c.TotalFinished, c.TotalSetAside):
		return invalid("the checkpoint is damaged: pass it back as it was given")
	case c.Epoch > l.data.Epochs+1:
		return invalid("the checkpoint is from after epoch %d, and only %d are declared", c.Epoch-1, l.data.Epochs)
	case restoreID != "" && restoreID == l.LastRestore:
		return nil
	}
	l.note(slog.LevelInfo, "checkpoint restored", "epoch", c.Epoch, "finished", c.TotalFinished)
	l.LastRestore, l.Saver = restoreID, nil
	l.TotalFinished, l.TotalSetAside = c.TotalFinished, c.TotalSetAside
	l.RecentlySetAside = slices.DeleteFunc(l.RecentlySetAside, func(s SetAside) bool {
		return s.Epoch > c.Epoch || s.Epoch == c.Epoch && !c.SetAside.has(s.Task)
	})
	l.beginEpoch(c.Epoch)
	// No trainer holds this lease, so none is told that its report finished a restored task.
	restored := l.newLease("", "").Number
	for id := range l.finishedBy {
		switch {
		case l.done():
		case c.Finished.has(id):
			l.markFinished(id, restored)
		case c.SetAside.has(id):
			l.troubles[id] = trouble{Failures: l.data.MaxFailures}
			l.touch(keyTrouble, id)
		}
		if by := l.finishedBy[id]; by != 0 && by != restored {
			// Otherwise a repeated report of undone work would be told that it counts.
			l.markFinished(id, 0)
		}
	}
	l.rebuild()
	l.endEpochIfSpent()
	return nil
}

type election struct {
	Elected bool `json:"elected"`
	// Saver is the trainer that saves now.
	Saver        string      `json:"saver"`
	Lease        uint64      `json:"lease,omitempty"`
	LeaseSeconds float64     `json:"leaseSeconds,omitempty"`
	Checkpoint   *checkpoint `json:"checkpoint,omitempty"`
}

// elect makes a trainer the one that saves the model, unless another still is.
func (l *ledger) elect(trainer string) election {
	if l.Saver != nil && l.now.Before(l.Saver.expires) && l.Saver.Trainer != trainer {
		return election{Saver: l.Saver.Trainer}
	}
	l.Saver = l.newLease(trainer, "")
	l.touch(keyHead, 0)
	l.note(slog.LevelInfo, "saver elected", "lease", l.Saver.Number, "trainer", trainer)
	return election{Elected: true, Saver: trainer, Lease: l.Saver.Number, LeaseSeconds: l.data.LeaseSeconds, Checkpoint: l.checkpoint()}
}

func (l *ledger) fenceSaver(number uint64) error {
	if l.Saver == nil || l.Saver.Number != number || !l.now.Before(l.Saver.expires) {
		return leaseLost("lease %d is no longer the saver's: it has expired or ended", number)
	}
	return nil
}

func (l *ledger) renewSaver(number uint64) error {
	if err := l.fenceSaver(number); err != nil {
		return err
	}
	l.Saver.expires = l.now.Add(l.data.leaseTime())
	return nil
}

func (l *ledger) releaseSaver(number uint64) error {
	if err := l.fenceSaver(number); err != nil {
		return err
	}
	l.note(slog.LevelInfo, "saver released", "lease", number, "trainer", l.Saver.Trainer)
	l.Saver = nil
	l.touch(keyHead, 0)
	return nil
}
