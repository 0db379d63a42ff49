package master

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/flate"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"log/slog"
	"net/http"
	"strings"
)

// MaxSnapshot is the most bytes that a snapshot's text has. At worst the finished tasks take a bit
// each, which for maxTasks comes to less than this.
const MaxSnapshot = 880_000

const snapshotPrefix = "snapshot.v1:"

var errDamagedSnapshot = errors.New("the snapshot is damaged, or this version of gangline-master did not write it")

// snapshot is the progress in a form that is small enough to be kept elsewhere, for a master whose
// file does not outlast it. It has no leases, no counts of failures and no names of files.
type snapshot struct {
	// Terms is the declaration without its files, for which Digest stands.
	Terms                        dataset
	Digest                       string
	Epoch                        int
	TotalFinished, TotalSetAside int64
	LastSetAside                 []SetAside
	LastRestore                  string

	// finished and setAside are written by runsOf.
	finished, setAside []byte
}

// capture copies what a snapshot needs. The function that it returns does the slow part, for which
// the ledger need not be held.
func (l *ledger) capture() func() string {
	c, order, setAside := l.checkpoint(), l.order, l.setAside
	s := snapshot{
		Terms: l.data.withoutFiles(), Digest: l.digest, Epoch: l.Epoch, TotalFinished: l.TotalFinished, TotalSetAside: l.TotalSetAside,
		LastSetAside: append([]SetAside{}, l.RecentlySetAside[max(0, len(l.RecentlySetAside)-1):]...), LastRestore: l.LastRestore,
	}
	return func() string {
		s.finished, s.setAside = runsOf(c.Finished, order), runsOf(c.SetAside, order)
		if text := s.text(); len(text) <= MaxSnapshot {
			return text
		}
		// The tasks that were set aside will be tried again.
		s.setAside, s.LastSetAside, s.TotalSetAside = nil, nil, max(0, s.TotalSetAside-int64(setAside))
		return s.text()
	}
}

// runsOf walks the tasks in the order in which they are handed out, and gives the lengths of the runs
// that are out of a set and in it, by turns. In that order the finished tasks are one long run with a
// gap for each task that is open, however many tasks there are.
func runsOf(set bits, order []int32) (runs []byte) {
	inside, length := false, uint64(0)
	for _, id := range order {
		if set.has(int(id)) != inside {
			runs = binary.AppendUvarint(runs, length)
			inside, length = !inside, 0
		}
		length++
	}
	return binary.AppendUvarint(runs, length)
}

// setOf undoes runsOf.
func setOf(runs []byte, order []int32) (bits, error) {
	set := make(bits, (len(order)+7)/8)
	for inside := false; len(runs) > 0; inside = !inside {
		length, size := binary.Uvarint(runs)
		if size <= 0 || length > uint64(len(order)) {
			return nil, errDamagedSnapshot
		}
		for i := 0; inside && i < int(length); i++ {
			set.set(int(order[i]))
		}
		runs, order = runs[size:], order[length:]
	}
	return set, nil
}

// text is the prefix and then, in base64, the deflated parts and their checksum. Each part comes
// after its length.
func (s *snapshot) text() string {
	header, _ := json.Marshal(s) // Nothing in this type can fail to marshal.
	var packed bytes.Buffer
	// Runs do not repeat, and a search for repeats makes the worst case larger. The level is valid, and
	// a buffer takes any write.
	w, _ := flate.NewWriter(&packed, flate.HuffmanOnly)
	for _, part := range [][]byte{header, s.finished, s.setAside} {
		_, _ = w.Write(binary.AppendUvarint(nil, uint64(len(part))))
		_, _ = w.Write(part)
		_ = w.Flush()
	}
	_ = w.Close()
	return snapshotPrefix + base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(packed.Bytes(), crc32.ChecksumIEEE(packed.Bytes())))
}

// FindSnapshot returns the whole snapshot with which a text ends, or "".
func FindSnapshot(text string) string {
	if start := strings.LastIndex(text, snapshotPrefix); start >= 0 && unwrap(text[start:]) != nil {
		return text[start:]
	}
	return ""
}

// unwrap returns a snapshot's deflated parts, or nil if the text is not a whole snapshot.
func unwrap(text string) []byte {
	encoded, ok := strings.CutPrefix(text, snapshotPrefix)
	if !ok || len(text) > MaxSnapshot {
		return nil
	}
	data, err := base64.StdEncoding.DecodeString(encoded)
	end := len(data) - crc32.Size
	if err != nil || end < 1 || crc32.ChecksumIEEE(data[:end]) != binary.BigEndian.Uint32(data[end:]) {
		return nil
	}
	return data[:end]
}

func readSnapshot(text string) (*snapshot, error) {
	r := bufio.NewReader(flate.NewReader(bytes.NewReader(unwrap(text))))
	var s snapshot
	var header []byte
	for _, part := range []*[]byte{&header, &s.finished, &s.setAside} {
		length, err := binary.ReadUvarint(r)
		// No run takes more bytes than it has tasks, but the first may be empty.
		if err != nil || length > maxTasks+1 {
			return nil, errDamagedSnapshot
		}
		*part = make([]byte, length)
		if _, err := io.ReadFull(r, *part); err != nil {
			return nil, errDamagedSnapshot
		}
	}
	if err := json.Unmarshal(header, &s); err != nil || s.Epoch < 1 || s.Epoch > s.Terms.Epochs+1 || !areTotals(s.TotalFinished, s.TotalSetAside) {
		return nil, errDamagedSnapshot
	}
	return &s, nil
}

// checkpointFor returns the snapshot's progress through a data set, which must be the one it was taken of.
func (s *snapshot) checkpointFor(d *dataset) (*checkpoint, error) {
	terms := d.withoutFiles()
	difference := s.Terms.difference(&terms)
	if difference == "" && s.Digest != d.digest() {
		difference = "its files are not these"
	}
	if difference != "" {
		return nil, refuse(http.StatusConflict, "datasetDiffers",
			"a different data set was declared before the master moved: %s. Declare that one, or submit the job anew", difference)
	}
	if !areTasksOf(d, s.LastSetAside) {
		return nil, errDamagedSnapshot
	}
	order := d.order(s.Epoch)
	finished, finishedErr := setOf(s.finished, order)
	setAside, setAsideErr := setOf(s.setAside, order)
	if err := cmp.Or(finishedErr, setAsideErr); err != nil {
		return nil, err
	}
	return &checkpoint{
		Dataset: s.Digest, Epoch: s.Epoch, Finished: finished, SetAside: setAside, TotalFinished: s.TotalFinished, TotalSetAside: s.TotalSetAside,
	}, nil
}

// resume is the first declaration to a master that has inherited a snapshot. A trainer that has been
// in a later epoch than the snapshot's knows better, as after a crash.
func (l *ledger) resume(d *dataset, epoch int) error {
	s := l.inherited
	c, err := s.checkpointFor(d)
	if err != nil {
		return err
	}
	l.begin(d, max(epoch, s.Epoch))
	if epoch > s.Epoch {
		return nil
	}
	if err := l.restore(c, s.LastRestore); err != nil {
		return err
	}
	l.RecentlySetAside = s.LastSetAside
	l.note(slog.LevelInfo, "resumed from a snapshot", "epoch", l.Epoch, "finished", l.finished)
	return nil
}
