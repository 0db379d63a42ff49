package master

import (
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"time"
)

// What a request for a task is answered with.
const (
	stateTask      = "task"
	stateWait      = "wait"
	stateEpochOver = "epochOver"
	stateDone      = "done"
)

// ledger is the state of one data set. It does no I/O and reads no clock: it notes what has changed
// and what to log, for Master to write. It is not safe for concurrent use.
type ledger struct {
	head
	data   *dataset
	digest string
	// finishedBy has, for each task, the lease that last finished it. Leases only count up, so those
	// from EpochBegan on are this epoch's, and a new epoch has nothing to clear.
	finishedBy []uint64
	leases     map[int]*lease
	troubles   map[int]trouble
	// inherited is a predecessor's progress, which waits for the data set to be declared.
	inherited *snapshot

	// The fields below follow from those above.
	// order has all of the epoch's tasks. It is replaced and never changed.
	order, queue       []int32
	finished, setAside int
	byRequest          map[string]int
	// quietUntil is a time before which no lease expires.
	quietUntil time.Time

	now     time.Time
	changed map[key]struct{}
	steps   []step
}

// head is the part of the state that has a fixed size.
type head struct {
	// Epoch counts from 1, and is past the last one when all is done.
	Epoch      int
	EpochBegan uint64
	NextLease  uint64
	// TotalFinished and TotalSetAside count over all epochs.
	TotalFinished, TotalSetAside int64
	// RecentlySetAside has the latest of them.
	RecentlySetAside []SetAside
	Saver            *lease
	// LastRestore is the id of the last restore.
	LastRestore string
}

type lease struct {
	Number  uint64
	Trainer string
	// Request lets a trainer that missed the answer ask again without taking a second task.
	Request string
	// expires is not stored: after a restart every lease has its full time, since the master's
	// absence was no trainer's fault.
	expires time.Time
}

// trouble is a task's failures in this epoch.
type trouble struct{ Failures int }

// step is a line for the log, to be written once the change is safe.
type step struct {
	level   slog.Level
	message string
	fields  []any
}

func newLedger() *ledger {
	return &ledger{leases: map[int]*lease{}, troubles: map[int]trouble{}, byRequest: map[string]int{}, changed: map[key]struct{}{}}
}

func (l *ledger) note(level slog.Level, message string, fields ...any) {
	l.steps = append(l.steps, step{level, message, fields})
}

func (l *ledger) noteTask(level slog.Level, message string, id int, held *lease, fields ...any) {
	l.note(level, message, append([]any{"task", id, "epoch", l.Epoch, "lease", held.Number, "trainer", held.Trainer}, fields...)...)
}

func (l *ledger) touch(kind byte, index int) {
	l.changed[key{kind, index}], l.changed[key{kind: keyHead}] = struct{}{}, struct{}{}
}

// declare accepts the first declaration, and any that equals it. Only the first one's epoch counts.
func (l *ledger) declare(d *dataset, epoch int) error {
	if l.data != nil {
		if difference := l.data.difference(d); difference != "" {
			return refuse(http.StatusConflict, "datasetDiffers", "a different data set is declared already: %s", difference)
		}
		return nil
	}
	if epoch < 1 || epoch > d.Epochs+1 {
		return invalid("startEpoch is %d: use 1 to %d", epoch, d.Epochs+1)
	}
	if l.inherited != nil {
		return l.resume(d, epoch)
	}
	l.begin(d, epoch)
	return nil
}

// begin starts on a data set as if the epochs before this one had been finished.
func (l *ledger) begin(d *dataset, epoch int) {
	l.adopt(d)
	// Starting from the time fences off the leases of a master whose file was lost.
	l.NextLease = uint64(l.now.UnixMicro())
	l.touch(keyDataset, 0)
	l.note(slog.LevelInfo, "data set declared", "tasks", d.tasks(), "epochs", d.Epochs)
	l.TotalFinished = int64(epoch-1) * int64(d.tasks())
	l.beginEpoch(epoch)
	l.rebuild()
}

func (l *ledger) adopt(d *dataset) {
	l.data, l.digest, l.finishedBy = d, d.digest(), make([]uint64, d.tasks())
}

func (l *ledger) done() bool { return l.Epoch > l.data.Epochs }

func (l *ledger) isFinished(id int) bool { return l.finishedBy[id] >= l.EpochBegan }

func (l *ledger) isSetAside(id int) bool { return l.troubles[id].Failures >= l.data.MaxFailures }

// beginEpoch voids every lease and forgets every failure. The caller then calls rebuild.
func (l *ledger) beginEpoch(epoch int) {
	for id := range l.leases {
		l.endLease(id)
	}
	for id := range l.troubles {
		delete(l.troubles, id)
		l.touch(keyTrouble, id)
	}
	l.Epoch, l.EpochBegan = epoch, l.NextLease
	l.touch(keyHead, 0)
	if l.done() {
		l.note(slog.LevelInfo, "all epochs done", "finished", l.TotalFinished, "setAside", l.TotalSetAside)
	} else {
		l.note(slog.LevelInfo, "epoch began", "epoch", epoch)
	}
}

// rebuild works out the queue and the counts.
func (l *ledger) rebuild() {
	l.order, l.queue, l.finished, l.setAside = nil, nil, 0, 0
	if l.done() {
		return
	}
	l.order = l.data.order(l.Epoch)
	for _, i := range l.order {
		switch id := int(i); {
		case l.isFinished(id):
			l.finished++
		case l.isSetAside(id):
			l.setAside++
		case l.leases[id] == nil:
			l.queue = append(l.queue, i)
		}
	}
}

func (l *ledger) endEpochIfSpent() {
	if l.done() || len(l.queue)+len(l.leases) > 0 {
		return
	}
	l.note(slog.LevelInfo, "epoch ended", "epoch", l.Epoch, "finished", l.finished, "setAside", l.setAside)
	l.beginEpoch(l.Epoch + 1)
	l.rebuild()
}

// advance moves the ledger's clock on, and takes back the tasks whose leases have expired.
func (l *ledger) advance(now time.Time) {
	l.now = now
	if l.data == nil || now.Before(l.quietUntil) {
		return
	}
	l.quietUntil = now.Add(l.data.leaseTime())
	for _, id := range slices.Sorted(maps.Keys(l.leases)) {
		if expires := l.leases[id].expires; !now.Before(expires) {
			l.setBack(id, "task expired", "the lease expired")
		} else if expires.Before(l.quietUntil) {
			l.quietUntil = expires
		}
	}
}

func (l *ledger) newLease(trainer, request string) *lease {
	l.NextLease++
	return &lease{Number: l.NextLease - 1, Trainer: trainer, Request: request, expires: l.now.Add(l.data.leaseTime())}
}

func (l *ledger) hold(id int, held *lease) {
	l.leases[id] = held
	if held.Request != "" {
		l.byRequest[held.Trainer+"\x00"+held.Request] = id
	}
}

func (l *ledger) endLease(id int) *lease {
	held := l.leases[id]
	delete(l.leases, id)
	delete(l.byRequest, held.Trainer+"\x00"+held.Request)
	l.touch(keyLease, id)
	return held
}

type leaseAnswer struct {
	State string `json:"state"`
	Epoch int    `json:"epoch"`
	Task  *task  `json:"task,omitempty"`
}

// take leases the next task. An epoch other than 0 asks for a task of that epoch alone.
func (l *ledger) take(trainer, request string, epoch int) leaseAnswer {
	answer := leaseAnswer{Epoch: l.Epoch}
	id, again := l.byRequest[trainer+"\x00"+request]
	switch {
	case l.done():
		answer.State = stateDone
		return answer
	case again:
		l.leases[id].expires = l.now.Add(l.data.leaseTime())
	case epoch != 0 && epoch != l.Epoch:
		answer.State = stateEpochOver
		return answer
	case len(l.queue) == 0:
		answer.State = stateWait
		return answer
	default:
		id, l.queue = int(l.queue[0]), l.queue[1:]
		l.hold(id, l.newLease(trainer, request))
		l.touch(keyLease, id)
		l.noteTask(slog.LevelInfo, "task leased", id, l.leases[id])
	}
	answer.State, answer.Task = stateTask, l.data.task(id, l.Epoch, l.leases[id].Number)
	return answer
}

// fence refuses all but the lease that holds a task now.
func (l *ledger) fence(id int, number uint64) error {
	if id < 0 || id >= len(l.finishedBy) {
		return refuse(http.StatusNotFound, "notFound", "there is no task %d: the ids go from 0 to %d", id, len(l.finishedBy)-1)
	}
	if held := l.leases[id]; held == nil || held.Number != number {
		l.note(slog.LevelWarn, "late report ignored", "task", id, "lease", number)
		return leaseLost("lease %d no longer holds task %d: it has expired or ended", number, id)
	}
	return nil
}

func (l *ledger) renew(id int, number uint64) error {
	if err := l.fence(id, number); err != nil {
		return err
	}
	l.leases[id].expires = l.now.Add(l.data.leaseTime())
	l.noteTask(slog.LevelInfo, "task renewed", id, l.leases[id])
	return nil
}

func (l *ledger) finish(id int, number uint64) error {
	if id >= 0 && id < len(l.finishedBy) && l.finishedBy[id] == number {
		// The trainer missed the first answer.
		return nil
	}
	if err := l.fence(id, number); err != nil {
		return err
	}
	l.noteTask(slog.LevelInfo, "task finished", id, l.endLease(id))
	l.markFinished(id, number)
	l.finished++
	l.TotalFinished = min(l.TotalFinished+1, maxTotal)
	l.endEpochIfSpent()
	return nil
}

func (l *ledger) markFinished(id int, number uint64) {
	l.finishedBy[id] = number
	l.touch(keyFinished, id/tasksPerChunk)
}

func (l *ledger) fail(id int, number uint64, cause string) error {
	if err := l.fence(id, number); err != nil {
		return err
	}
	l.setBack(id, "task failed", clip(cause))
	return nil
}

// release takes a task back without holding it against the task.
func (l *ledger) release(id int, number uint64) error {
	if err := l.fence(id, number); err != nil {
		return err
	}
	l.noteTask(slog.LevelInfo, "task released", id, l.endLease(id))
	l.queue = append(l.queue, int32(id))
	return nil
}

// setBack counts a failure. An expiry counts too, or a task that kills its trainers would go round
// for ever.
func (l *ledger) setBack(id int, message, cause string) {
	held := l.endLease(id)
	l.troubles[id] = trouble{Failures: l.troubles[id].Failures + 1}
	l.touch(keyTrouble, id)
	l.noteTask(slog.LevelWarn, message, id, held, "failures", l.troubles[id].Failures, "error", cause)
	if !l.isSetAside(id) {
		l.queue = append(l.queue, int32(id))
		return
	}
	t := l.data.task(id, l.Epoch, 0)
	report := SetAside{Task: id, Epoch: l.Epoch, Start: t.Start, End: t.End, Error: cause}
	if len(t.Files) > 0 {
		report.FirstFile = clip(t.Files[0])
	}
	l.noteTask(slog.LevelError, "task set aside", id, held, "start", t.Start, "end", t.End, "firstFile", report.FirstFile)
	l.setAside++
	l.TotalSetAside = min(l.TotalSetAside+1, maxTotal)
	l.RecentlySetAside = append(l.RecentlySetAside[max(0, len(l.RecentlySetAside)+1-maxReported):], report)
	l.endEpochIfSpent()
}
