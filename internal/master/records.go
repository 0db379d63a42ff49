package master

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// The kinds of record in the file. The data set sorts first, since the others need it to be read.
const (
	keyDataset  = 'd'
	keyFinished = 'f'
	keyHead     = 'h'
	keyLease    = 'l'
	keyTrouble  = 't'
)

// tasksPerChunk is how many tasks share a keyFinished record. Several such records fit a page.
const tasksPerChunk = 64

// key names a record: a task's lease or trouble, a chunk of finishedBy, or one of a kind.
type key struct {
	kind  byte
	index int
}

func (k key) bytes() []byte { return binary.BigEndian.AppendUint32([]byte{k.kind}, uint32(k.index)) }

// record is a change to the file. A nil value deletes.
type record struct{ key, value []byte }

// drain returns the changes and the log lines since the last call.
func (l *ledger) drain() ([]record, []step) {
	records := make([]record, 0, len(l.changed))
	for k := range l.changed {
		records = append(records, record{k.bytes(), l.encode(k)})
	}
	steps := l.steps
	l.changed, l.steps = map[key]struct{}{}, nil
	return records, steps
}

func (l *ledger) chunk(index int) []uint64 {
	return l.finishedBy[index*tasksPerChunk : min((index+1)*tasksPerChunk, len(l.finishedBy))]
}

func (l *ledger) encode(k key) []byte {
	var value any
	switch {
	case k.kind == keyFinished:
		data, _ := binary.Append(nil, binary.BigEndian, l.chunk(k.index)) // Numbers have a fixed size.
		return data
	case k.kind == keyDataset:
		value = l.data
	case k.kind == keyHead:
		value = &l.head
	case k.kind == keyLease && l.leases[k.index] != nil:
		value = l.leases[k.index]
	case k.kind == keyTrouble && l.troubles[k.index].Failures > 0:
		value = l.troubles[k.index]
	default:
		return nil
	}
	data, _ := json.Marshal(value) // Nothing in these types can fail to marshal.
	return data
}

// load makes a ledger of the records that forEach visits in the order of their keys.
func load(forEach func(visit func(key, value []byte) error) error, now time.Time) (*ledger, error) {
	l := newLedger()
	l.now = now
	err := forEach(func(name, value []byte) error {
		if err := l.decode(name, value); err != nil {
			return fmt.Errorf("record %.20q: %w", name, err)
		}
		return nil
	})
	if err != nil || l.data == nil {
		return l, err
	}
	if l.Saver != nil {
		l.Saver.expires = now.Add(l.data.leaseTime())
	}
	if !l.fits(l.data) {
		return nil, errors.New("its record of the epoch is missing, or does not fit its data set")
	}
	l.rebuild()
	return l, l.checkTasks()
}

// fits reports whether a master with some data set can have written the head.
func (h *head) fits(d *dataset) bool {
	return h.Epoch >= 1 && h.Epoch <= d.Epochs+1 && h.EpochBegan >= 1 && h.EpochBegan <= h.NextLease && h.NextLease <= math.MaxInt64 &&
		areTotals(h.TotalFinished, h.TotalSetAside) && areTasksOf(d, h.RecentlySetAside)
}

func areTasksOf(d *dataset, reports []SetAside) bool {
	return !slices.ContainsFunc(reports, func(s SetAside) bool { return s.Task < 0 || s.Task >= d.tasks() })
}

// checkTasks looks for records that contradict each other, as those in a damaged file may.
func (l *ledger) checkTasks() error {
	if id := slices.IndexFunc(l.finishedBy, func(by uint64) bool { return by >= l.NextLease }); id >= 0 {
		return fmt.Errorf("task %d was finished under a lease that was never given", id)
	}
	for id, held := range l.leases {
		if held.Number < l.EpochBegan || held.Number >= l.NextLease || l.done() || l.isFinished(id) || l.isSetAside(id) {
			return fmt.Errorf("task %d has a lease that cannot be", id)
		}
	}
	if !l.done() && len(l.queue)+len(l.leases) == 0 {
		return fmt.Errorf("epoch %d has no task left, and has not ended", l.Epoch)
	}
	return nil
}

func (l *ledger) decode(name, value []byte) error {
	unknown := errors.New("this version of gangline-master did not write it")
	if len(name) != len(key{}.bytes()) {
		return unknown
	}
	switch kind, index := name[0], int(binary.BigEndian.Uint32(name[1:])); {
	case kind == keyDataset && index == 0 && l.data == nil:
		var d dataset
		if err := errors.Join(json.Unmarshal(value, &d), d.normalize()); err != nil {
			return err
		}
		l.adopt(&d)
		return nil
	case index >= len(l.finishedBy):
		return unknown
	case kind == keyHead && index == 0:
		return json.Unmarshal(value, &l.head)
	case kind == keyFinished && index*tasksPerChunk < len(l.finishedBy):
		_, err := binary.Decode(value, binary.BigEndian, l.chunk(index))
		return err
	case kind == keyLease:
		held := &lease{expires: l.now.Add(l.data.leaseTime())}
		err := json.Unmarshal(value, held)
		l.hold(index, held)
		return err
	case kind == keyTrouble:
		var t trouble
		err := json.Unmarshal(value, &t)
		if err == nil && (t.Failures < 1 || t.Failures > l.data.MaxFailures) {
			return unknown
		}
		l.troubles[index] = t
		return err
	}
	return unknown
}
