package master

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"go.etcd.io/bbolt"
)

// expireEvery is how often leases are looked at while no request comes.
const expireEvery = time.Second

// Master keeps a ledger in a file. Requests change the ledger in memory, one at a time, and are
// answered when a commit has made all changes so far safe. One commit serves all the requests that
// arrived during the one before, which is why many clients get far more than one report per fsync.
type Master struct {
	db  *bbolt.DB
	log *slog.Logger
	// wake tells run that next has a waiter.
	wake chan struct{}
	// largeBodies has a place for each large request that may be read at one time.
	largeBodies chan struct{}
	keeping     Keeping
	// noteStored closes stored, when the keeper has the final snapshot.
	noteStored func()
	stored     chan struct{}

	mu     sync.Mutex // guards the fields below
	ledger *ledger
	next   *commit
	// stopping is true once the progress is final.
	stopping bool
}

// commit is one write to the file. Its err may be read once done is closed.
type commit struct {
	done chan struct{}
	err  error
}

// Open reads the state in a file, which it makes if need be.
func Open(path string, keeping Keeping, log *slog.Logger) (*Master, error) {
	db, l, err := openFile(path)
	if err != nil {
		return nil, err
	}
	m := &Master{db: db, ledger: l, log: log, wake: make(chan struct{}, 1), largeBodies: make(chan struct{}, 2), next: &commit{done: make(chan struct{})}}
	m.keeping, m.stored = keeping, make(chan struct{})
	m.noteStored = sync.OnceFunc(func() { close(m.stored) })
	if l.data != nil {
		log.Info("state read", "epoch", l.Epoch, "finished", l.finished, "leased", len(l.leases))
	} else if keeping.Snapshot != "" {
		// To exit would stop the job for good, since every later master would get the same snapshot.
		if l.inherited, err = readSnapshot(keeping.Snapshot); err != nil {
			log.Error("starting afresh", "error", err)
		}
	}
	return m, nil
}

// do runs f on the ledger, and returns once all that f can have seen is safe.
func (m *Master) do(f func(*ledger) (any, error)) (any, error) {
	result, c, err := m.apply(f)
	select {
	case m.wake <- struct{}{}:
	default:
	}
	<-c.done
	if c.err != nil {
		return nil, c.err
	}
	return result, err
}

func (m *Master) apply(f func(*ledger) (any, error)) (any, *commit, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopping {
		return nil, m.next, errStopping
	}
	m.ledger.advance(time.Now())
	result, err := f(m.ledger)
	return result, m.next, err
}

// run commits until ctx ends or a write fails, and closes the file. After a failed write memory is
// ahead of the file, and the only safe way on is to start again from the file.
func (m *Master) run(ctx context.Context) (err error) {
	tick := time.NewTicker(expireEvery)
	defer tick.Stop()
	for err == nil && ctx.Err() == nil {
		select {
		case <-m.wake:
		case <-tick.C:
		case <-ctx.Done():
		}
		err = m.flush()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.next.err = errStopping
	close(m.next.done)
	return errors.Join(err, m.db.Close())
}

func (m *Master) flush() error {
	m.mu.Lock()
	if !m.stopping {
		m.ledger.advance(time.Now())
	}
	records, steps := m.ledger.drain()
	c := m.next
	m.next = &commit{done: make(chan struct{})}
	m.mu.Unlock()

	defer close(c.done)
	if err := m.write(records); err != nil {
		c.err = fmt.Errorf("writing %s: %w", m.db.Path(), err)
		return c.err
	}
	for _, s := range steps {
		m.log.Log(context.Background(), s.level, s.message, s.fields...)
	}
	return nil
}

func (m *Master) write(records []record) error {
	if len(records) == 0 {
		return nil
	}
	// bbolt takes quadratic time over a large write that is out of order.
	slices.SortFunc(records, func(a, b record) int { return bytes.Compare(a.key, b.key) })
	return m.db.Update(func(tx *bbolt.Tx) (err error) {
		for _, r := range records {
			b := tx.Bucket(progressBucket)
			if r.key[0] == keyDataset {
				b = tx.Bucket(datasetBucket)
			}
			if r.value == nil {
				err = b.Delete(r.key)
			} else {
				err = b.Put(r.key, r.value)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
