package master

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// bbolt's layout of a page: a header, an element of the same size for each entry, and then the
// entries' keys and values.
const (
	headerSize   = 16
	branchPage   = 0x01
	leafPage     = 0x02
	freelistPage = 0x10
	// bucketEntry is the flag of a leaf's entry whose value is a bucket.
	bucketEntry = 0x01
	// firstPage is the first after the two meta pages.
	firstPage = 2
)

// pages checks the trees in a bbolt file with plain reads. bbolt itself trusts them: on a damaged
// page it faults, loops, or panics in a goroutine of its own, where nothing can recover.
type pages struct {
	file io.ReaderAt
	// size is that of a page, and count how many the file uses.
	size, count uint64
	seen        map[uint64]bool
}

// entry has a child's page if it is in a branch, and flags and a value if it is in a leaf.
type entry struct {
	key, value []byte
	flags      uint32
	child      uint64
}

// read returns a page with those that it overflows into. No page may be asked for twice.
func (p *pages) read(id uint64) ([]byte, error) {
	if id < firstPage || id >= p.count {
		return nil, fmt.Errorf("it refers to page %d, which it does not have", id)
	}
	header := make([]byte, headerSize)
	if _, err := p.file.ReadAt(header, int64(id*p.size)); err != nil {
		return nil, err
	}
	length := 1 + uint64(binary.NativeEndian.Uint32(header[12:]))
	if binary.NativeEndian.Uint64(header) != id || id+length > p.count {
		return nil, fmt.Errorf("page %d has a wrong header", id)
	}
	for i := range length {
		if p.seen[id+i] {
			return nil, fmt.Errorf("page %d is used twice", id+i)
		}
		p.seen[id+i] = true
	}
	page := make([]byte, length*p.size)
	_, err := p.file.ReadAt(page, int64(id*p.size))
	return page, err
}

var errBadEntries = errors.New("its entries are out of bounds or out of order")

// entriesOf returns the entries of a branch or a leaf.
func entriesOf(page []byte) (entries []entry, branch bool, err error) {
	if len(page) < headerSize {
		return nil, false, errBadEntries
	}
	kind, count := binary.NativeEndian.Uint16(page[8:]), int(binary.NativeEndian.Uint16(page[10:]))
	branch = kind == branchPage
	if !branch && kind != leafPage || branch && count == 0 || (1+count)*headerSize > len(page) {
		return nil, false, errBadEntries
	}
	for i := range count {
		element := page[(1+i)*headerSize:]
		field := func(n int) uint64 { return uint64(binary.NativeEndian.Uint32(element[4*n:])) }
		e := entry{flags: uint32(field(0))}
		at, keySize, valueSize := field(1), field(2), field(3)
		if branch {
			e = entry{child: binary.NativeEndian.Uint64(element[8:])}
			at, keySize, valueSize = field(0), field(1), 0
		}
		if keySize == 0 || at+keySize+valueSize > uint64(len(element)) {
			return nil, false, errBadEntries
		}
		e.key, e.value = element[at:at+keySize], element[at+keySize:at+keySize+valueSize]
		if i > 0 && bytes.Compare(entries[i-1].key, e.key) >= 0 {
			return nil, false, errBadEntries
		}
		entries = append(entries, e)
	}
	return entries, branch, nil
}

// walk visits the leaves' entries below a page. Its keys must start with first and stay before end,
// unless those are nil.
func (p *pages) walk(id uint64, first, end []byte, visit func(entry) error) error {
	page, err := p.read(id)
	if err != nil {
		return err
	}
	entries, branch, err := entriesOf(page)
	if n := len(entries); n > 0 && (first != nil && !bytes.Equal(entries[0].key, first) || end != nil && bytes.Compare(entries[n-1].key, end) >= 0) {
		err = errBadEntries
	}
	if err != nil {
		return fmt.Errorf("page %d: %w", id, err)
	}
	for i, e := range entries {
		switch {
		case !branch:
			err = visit(e)
		case i+1 < len(entries):
			err = p.walk(e.child, e.key, entries[i+1].key, visit)
		default:
			err = p.walk(e.child, e.key, end, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var errNotOurs = errors.New("it does not have the parts that this version of gangline-master writes")

// checkBuckets checks that the root page has the master's two buckets, and that those have only records.
func (p *pages) checkBuckets(root uint64) error {
	var names [][]byte
	err := p.walk(root, nil, nil, func(e entry) error {
		names = append(names, e.key)
		if e.flags != bucketEntry || len(e.value) < headerSize {
			return errNotOurs
		}
		return p.checkBucket(e.value)
	})
	if err == nil && !slices.EqualFunc(names, [][]byte{datasetBucket, progressBucket}, bytes.Equal) {
		return errNotOurs
	}
	return err
}

// checkBucket takes a bucket's value: the number of its root page, or 0 and then the page itself.
func (p *pages) checkBucket(value []byte) error {
	isRecord := func(e entry) error {
		if e.flags != 0 {
			return errNotOurs
		}
		return nil
	}
	if root := binary.NativeEndian.Uint64(value); root != 0 {
		return p.walk(root, nil, nil, isRecord)
	}
	entries, branch, err := entriesOf(value[headerSize:])
	if branch || slices.ContainsFunc(entries, func(e entry) bool { return isRecord(e) != nil }) {
		return errNotOurs
	}
	return err
}

// checkUnwritten checks a file as bbolt makes it: an empty list of free pages, and an empty root.
func (p *pages) checkUnwritten(root uint64) error {
	free, err := p.read(firstPage)
	if err != nil {
		return err
	}
	if binary.NativeEndian.Uint16(free[8:]) != freelistPage || binary.NativeEndian.Uint16(free[10:]) != 0 {
		return errNotOurs
	}
	return p.walk(root, nil, nil, func(entry) error { return errNotOurs })
}
