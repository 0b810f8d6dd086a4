package store

import (
	"sync"
	"sync/atomic"
)

// directory lets the files that are open in it at the same time share one sync of their entries.
type directory struct {
	disk *disk
	path string
	// open counts the files that use this value. The disk's mutex guards it.
	open int
	// created numbers the files, each once its entry exists.
	created atomic.Int64

	// syncing guards the fields below. synced is the number of the last file whose entry is durable.
	syncing sync.Mutex
	synced  int64
	// failure is final for the files up to the number failed: another sync may succeed although the kernel dropped
	// their entries.
	failure error
	failed  int64
}

// entry is a new file's entry in its directory.
type entry struct {
	*directory
	number int64
}

// entered must be called after the file has been created, and [entry.leave] once it is closed.
func (d *disk) entered(dir string) entry {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.filling == nil {
		d.filling = map[string]*directory{}
	}
	in := d.filling[dir]
	if in == nil {
		in = &directory{disk: d, path: dir}
		d.filling[dir] = in
	}
	in.open++
	return entry{in, in.created.Add(1)}
}

// sync makes the entry durable, and the whole path to it. A sync that began after the file was created has done that.
func (e entry) sync() error {
	e.syncing.Lock()
	defer e.syncing.Unlock()
	switch {
	case e.number <= e.failed:
		return e.failure
	case e.number <= e.synced:
		return nil
	}
	covered := e.created.Load()
	if err := e.disk.syncPath(e.path); err != nil {
		e.failure, e.failed = err, e.created.Load()
		return err
	}
	e.synced = covered
	return nil
}

func (e entry) leave() {
	e.disk.mu.Lock()
	defer e.disk.mu.Unlock()
	e.open--
	if e.open == 0 {
		delete(e.disk.filling, e.path)
	}
}
