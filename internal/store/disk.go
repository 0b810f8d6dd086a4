package store

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// These modes are permissive, so that the umask decides who else may read and write a warehouse.
	fileMode = 0o666
	dirMode  = 0o777

	maxRememberedDirs = 4096
)

type syncFile interface {
	io.WriteCloser
	Sync() error
}

// disk holds the system calls that durability depends on, which tests replace, and remembers which directories are
// synced.
type disk struct {
	create       func(path string) (syncFile, error)
	syncDir      func(path string) error
	setAttribute func(file int, name string, value []byte, flags int) error

	mu sync.Mutex
	// linked has the directories whose entry in their parent is synced. The value is the parent's state just before
	// that sync.
	linked map[string]fs.FileInfo
	// filling has the directories that have unconfirmed files.
	filling map[string]*directory
}

var hostDisk = &disk{create: createFile, syncDir: syncDir, setAttribute: unix.Fsetxattr}

func createFile(path string) (syncFile, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return nil, err
	}
	return file, nil
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// syncPath makes a directory's entries durable, and the whole path to it.
func (d *disk) syncPath(dir string) error {
	if err := d.syncDir(dir); err != nil {
		return err
	}
	return d.syncAncestors(dir)
}

// syncAncestors makes every entry on the path to dir durable. The process that created an existing directory may not
// have synced it, so only this process's own syncs count.
func (d *disk) syncAncestors(dir string) error {
	for parent := filepath.Dir(dir); parent != dir; dir, parent = parent, filepath.Dir(parent) {
		info, err := os.Stat(parent)
		if err != nil {
			return err
		}
		if d.isLinked(dir, info) {
			continue
		}
		if err := d.syncDir(parent); err != nil && !isOutOfReach(err) {
			return err
		}
		d.rememberLinked(dir, info)
	}
	return nil
}

// isOutOfReach recognises the errors of ancestors that icefence cannot have changed, such as another user's directory
// or a read-only root. They need no sync.
func isOutOfReach(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) ||
		errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported)
}

// isLinked is false if the parent has changed at all, since dir may have been removed and made again.
func (d *disk) isLinked(dir string, parent fs.FileInfo) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	synced, found := d.linked[dir]
	return found && os.SameFile(synced, parent) && synced.ModTime().Equal(parent.ModTime())
}

func (d *disk) rememberLinked(dir string, parent fs.FileInfo) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.linked == nil || len(d.linked) >= maxRememberedDirs {
		d.linked = map[string]fs.FileInfo{}
	}
	d.linked[dir] = parent
}
