package keyindex

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// An index tells which keys exist, so only its owner may read it.
const (
	dirMode  = 0o700
	fileMode = 0o600
)

// errTaken says that a directory is another process's or another user's.
var errTaken = errors.New("it is in use")

// directory is the folder of one index, locked against all other processes.
type directory struct {
	*os.Root
	lock *os.File
}

// lockDirectory locks a folder that exists. The kernel releases the lock if the process dies.
func lockDirectory(path string) (*directory, error) {
	root, err := os.OpenRoot(path)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %w", errTaken, err)
	} else if err != nil {
		return nil, err
	}
	d := &directory{Root: root}
	if d.lock, err = root.Open("."); err == nil {
		err = d.claim(path)
	}
	if err != nil {
		d.unlock()
		return nil, err
	}
	return d, nil
}

// Try makes, locks, writes to and removes a folder like an index's, in a folder that exists.
func Try(parent string) error {
	path, err := os.MkdirTemp(parent, "icefence-check-")
	if err != nil {
		return unusable(parent, err)
	}
	d, err := lockDirectory(path)
	if err == nil {
		err = d.WriteFile(stateName, []byte{0}, fileMode)
		d.unlock()
	}
	if err = errors.Join(err, os.RemoveAll(path)); err != nil {
		return unusable(parent, err)
	}
	return nil
}

func (d *directory) claim(path string) error {
	if err := unix.Flock(int(d.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return errTaken
	} else if err != nil {
		return fmt.Errorf("lock %s: %w", path, err)
	}
	locked, err := d.lock.Stat()
	if err != nil {
		return err
	}
	// The previous holder may have removed the folder. Another user could fill one with false entries.
	named, err := os.Lstat(path)
	owner, known := locked.Sys().(*syscall.Stat_t)
	if err != nil || !os.SameFile(locked, named) || !known || int(owner.Uid) != os.Geteuid() {
		return errTaken
	}
	return nil
}

func (d *directory) unlock() {
	_ = d.lock.Close() // Neither handle was written to.
	_ = d.Close()
}

// explain classifies the error of a file operation, which may be nil.
func (d *directory) explain(err error) error {
	_, ofFile := errors.AsType[*fs.PathError](err)
	_, ofRename := errors.AsType[*os.LinkError](err)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return damaged("%v", err)
	case ofFile || ofRename:
		return unusable(d.Name(), err)
	}
	return err
}

func unusable(path string, err error) error {
	return fmt.Errorf("cannot keep an index in %s: %w; set `index-dir` to a writable folder on a local disk with room",
		path, err)
}
