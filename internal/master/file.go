package master

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// lockWait is how long a master waits for its predecessor to let go of the file.
const lockWait = 10 * time.Second

// The data set has a bucket to itself. In a page with other records, a long list of files would be
// written again with every commit.
var datasetBucket, progressBucket = []byte("dataset.v1"), []byte("progress.v1")

// openFile reads the ledger in a file, which it makes if need be. It writes nothing to a damaged one.
func openFile(path string) (*bbolt.DB, *ledger, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, nil, err
	}
	if err := checkFile(path); err != nil {
		return nil, nil, explainFile(path, err)
	}
	// The group may write, since Kubernetes hands a volume on by its group.
	db, err := bbolt.Open(path, 0o660, &bbolt.Options{Timeout: lockWait, NoFreelistSync: true})
	if err != nil {
		return nil, nil, explainFile(path, err)
	}
	var l *ledger
	err = db.Update(func(tx *bbolt.Tx) error {
		l, err = load(func(visit func(key, value []byte) error) error {
			for _, name := range [][]byte{datasetBucket, progressBucket} {
				b, err := tx.CreateBucketIfNotExists(name)
				if err == nil {
					err = b.ForEach(visit)
				}
				if err != nil {
					return err
				}
			}
			return nil
		}, time.Now())
		return err
	})
	if err == nil {
		err = syncFolder(filepath.Dir(path))
	}
	if err != nil {
		return nil, nil, errors.Join(explainFile(path, err), db.Close())
	}
	return db, l, nil
}

// explainFile takes any error that is not the system's to be about what the file holds.
func explainFile(path string, err error) error {
	if errors.Is(err, bolterrors.ErrTimeout) {
		return fmt.Errorf("%s is in use by another master", path)
	}
	if _, ok := errors.AsType[syscall.Errno](err); ok {
		return fmt.Errorf("opening %s: %w", path, err)
	}
	return fmt.Errorf("the state file %s is damaged, and was left as it is: %w. "+
		"Put a copy in its place, or move it away to start without it and have the trainers restore their last checkpoint", path, err)
}

// checkFile looks at the pages of a file that exists. Opened only for reading, bbolt reads nothing but
// the meta pages, which have a checksum, and keeps other masters from writing meanwhile.
func checkFile(path string) (err error) {
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return nil
	}
	db, err := bbolt.Open(path, 0, &bbolt.Options{Timeout: lockWait, ReadOnly: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return db.View(func(tx *bbolt.Tx) error {
		if info.Size() < tx.Size() {
			return fmt.Errorf("it is cut off after %d of %d bytes", info.Size(), tx.Size())
		}
		size, root := uint64(db.Info().PageSize), uint64(tx.Cursor().Bucket().Root())
		p := &pages{file: file, size: size, count: uint64(tx.Size()) / size, seen: map[uint64]bool{}}
		// A new file's two meta pages have the transactions 0 and 1.
		if tx.ID() <= 1 {
			return p.checkUnwritten(root)
		}
		return p.checkBuckets(root)
	})
}

// syncFolder makes a new file's name outlast a power cut.
func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	// Some network file systems cannot, and have no need to.
	_ = folder.Sync()
	return folder.Close()
}
