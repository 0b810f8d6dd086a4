package store

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Local is the file system. It takes file:///x, file:/x and /x. The zero value is ready to use.
type Local struct {
	fake *disk
}

func (l Local) disk() *disk { return cmp.Or(l.fake, hostDisk) }

// Durable is true: a file is confirmed only once it and the whole path to it are synced.
func (Local) Durable() bool { return true }

// Create starts a new file, and makes the directories above it.
func (l Local) Create(ctx context.Context, location string) (Writer, error) {
	path, err := checkedPath(ctx, location)
	if err != nil {
		return nil, err
	}
	disk := l.disk()
	file, err := disk.create(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = os.MkdirAll(filepath.Dir(path), dirMode)
		if err == nil {
			file, err = disk.create(path)
		}
	}
	if err != nil {
		return nil, err
	}
	return &localWriter{entry: disk.entered(filepath.Dir(path)), path: path, file: file}, nil
}

// MakeDir makes a directory and those above it, durably.
func (l Local) MakeDir(ctx context.Context, location string) error {
	path, err := checkedPath(ctx, location)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(path, dirMode); err != nil {
		return err
	}
	return l.disk().syncAncestors(path)
}

// Open opens a file for reading.
func (Local) Open(ctx context.Context, location string) (Reader, error) {
	path, err := checkedPath(ctx, location)
	if err != nil {
		return nil, err
	}
	// A path that cannot name a regular file counts as missing, since no retry would help.
	info, err := os.Stat(path)
	irregular := err == nil && !info.Mode().IsRegular()
	if irregular || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENAMETOOLONG) {
		return nil, &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return file, nil
}

// Remove deletes a file. A crash may bring the file back.
func (Local) Remove(ctx context.Context, location string) error {
	path, err := checkedPath(ctx, location)
	if err != nil {
		return err
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	_ = os.Remove(sidecar(path)) // Most files have no sidecar.
	return nil
}

func checkedPath(ctx context.Context, location string) (string, error) {
	if err := context.Cause(ctx); err != nil {
		return "", err
	}
	return localPath(location)
}

var errAborted = errors.New("the file was given up")

type localWriter struct {
	entry entry
	path  string
	// file is nil once closed.
	file syncFile
	// err is the first failure. It is final: a second sync may succeed although the kernel dropped the pages.
	err error
}

func (w *localWriter) Write(data []byte) (int, error) {
	if w.err != nil {
		return 0, w.err
	}
	if w.file == nil {
		return 0, &fs.PathError{Op: "write", Path: w.path, Err: fs.ErrClosed}
	}
	n, err := w.file.Write(data)
	if err == nil && n < len(data) {
		err = io.ErrShortWrite
	}
	w.err = err
	return n, err
}

func (w *localWriter) Confirm() error {
	if w.file == nil {
		return w.err
	}
	if w.err == nil {
		w.err = w.file.Sync()
	}
	w.err = cmp.Or(w.err, w.file.Close())
	w.file = nil
	if w.err == nil {
		w.err = w.entry.sync()
	}
	w.entry.leave()
	return w.err
}

func (w *localWriter) Abort() {
	confirmed := w.file == nil && w.err == nil
	if confirmed || w.path == "" {
		return
	}
	if w.file != nil {
		_ = w.file.Close()
		w.entry.leave()
	}
	// No metadata refers to the file, so a failure to remove it only wastes space.
	_ = os.Remove(w.path)
	w.file, w.path = nil, ""
	w.err = cmp.Or(w.err, errAborted)
}
