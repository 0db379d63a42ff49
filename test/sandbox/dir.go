package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"gangline.dev/gangline/test/sandbox/control"
)

const (
	// lockFile is locked while a sandbox runs, and afterwards marks the directory as a sandbox's.
	lockFile = "sandbox.lock"
	// stateDir holds etcd's data, keys and the components' credentials.
	stateDir = "state"
)

// ours lists all else that a sandbox writes. Other files in its directory are left alone.
var ours = []string{
	control.KubeconfigFile, control.ContainersFile, control.StartsFile, control.SocketFile,
	control.LogsDir, control.NodesDir, stateDir,
}

// lockDir locks dir and clears out what an earlier sandbox left there.
func lockDir(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot use --dir: %w", err)
	}
	if _, err := os.Stat(filepath.Join(dir, lockFile)); errors.Is(err, fs.ErrNotExist) {
		for _, name := range ours {
			if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
				return nil, fmt.Errorf("%s holds %q, which no sandbox made and this one would replace; choose another --dir", dir, name)
			}
		}
	}
	lock, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot use --dir: %w", err)
	}
	err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = fmt.Errorf("%s is in use by another sandbox; stop that one or choose another --dir", dir)
	}
	if err == nil {
		err = layOut(dir)
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

func layOut(dir string) error {
	for _, name := range ours {
		if err := os.RemoveAll(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return errors.Join(
		os.Mkdir(filepath.Join(dir, stateDir), 0o700),
		os.Mkdir(filepath.Join(dir, control.NodesDir), 0o700),
		os.Mkdir(filepath.Join(dir, control.LogsDir), 0o755),
		os.WriteFile(filepath.Join(dir, control.ContainersFile), nil, 0o644),
		os.WriteFile(filepath.Join(dir, control.StartsFile), nil, 0o644),
	)
}
