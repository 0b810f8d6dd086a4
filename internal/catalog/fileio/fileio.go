// Package fileio gives the catalog packages access to storage. iceberg-go only reads through it, because its own
// writers sync nothing, and its location provider percent-encodes paths that no reader decodes.
package fileio

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/store"
)

// Stores finds the store that serves a location.
type Stores func(location string) (store.Store, error)

// DataLocation is where a table's data files go, with no trailing slash. It also honours the two properties that older
// releases of Iceberg used for that location.
func DataLocation(meta table.Metadata) string {
	properties, former := meta.Properties(), ""
	if strings.EqualFold(properties["write.object-storage.enabled"], "true") {
		former = properties["write.object-storage.path"]
	}
	chosen := cmp.Or(properties[table.WriteDataPathKey], former, properties["write.folder-storage.path"])
	return folder(meta, chosen, "data")
}

// MetadataLocation is where a table's manifests and metadata files go, with no trailing slash.
func MetadataLocation(meta table.Metadata) string {
	return folder(meta, meta.Properties()[table.WriteMetadataPathKey], "metadata")
}

func folder(meta table.Metadata, chosen, name string) string {
	return strings.TrimRight(cmp.Or(chosen, strings.TrimRight(meta.Location(), "/")+"/"+name), "/")
}

// Durable returns the store of a location, or an error if that store is not durable.
func (s Stores) Durable(location string) (store.Store, error) {
	found, err := s(location)
	if err != nil {
		return nil, err
	}
	if !found.Durable() {
		return nil, fmt.Errorf("the store of %.200q is not durable, so a crash could lose committed rows; "+
			"use one that is", location)
	}
	return found, nil
}

// CheckWritable refuses a table whose data or metadata cannot be written durably, or as its properties demand.
func (s Stores) CheckWritable(meta table.Metadata) error {
	if err := dest.CheckProperties(meta.Properties(), len(meta.CurrentSchema().IdentifierFieldIDs) > 0); err != nil {
		return err
	}
	for range meta.EncryptionKeys() {
		return fmt.Errorf("it has encryption-keys, and %w: its files would not be encrypted; load another table",
			dest.ErrUnsupportedTable)
	}
	if _, err := s.Durable(DataLocation(meta)); err != nil {
		return err
	}
	_, err := s.Durable(MetadataLocation(meta))
	return err
}

// Write creates a file, fills it and confirms it. It returns the file's size.
func (s Stores) Write(ctx context.Context, location string, fill func(io.Writer) error) (int64, error) {
	target, err := s.Durable(location)
	if err != nil {
		return 0, err
	}
	file, err := target.Create(ctx, location)
	if err != nil {
		return 0, err
	}
	defer file.Abort()
	counter := &countingWriter{Writer: file}
	buffer := bufio.NewWriterSize(counter, 64<<10)
	if err := fill(buffer); err != nil {
		return 0, err
	}
	if err := buffer.Flush(); err != nil {
		return 0, err
	}
	return counter.size, file.Confirm()
}

type countingWriter struct {
	io.Writer
	size int64
}

func (w *countingWriter) Write(data []byte) (int, error) {
	n, err := w.Writer.Write(data)
	w.size += int64(n)
	return n, err
}

// Open opens a file for reading.
func (s Stores) Open(ctx context.Context, location string) (store.Reader, error) {
	source, err := s(location)
	if err != nil {
		return nil, err
	}
	return source.Open(ctx, location)
}

// Remove deletes a file.
func (s Stores) Remove(ctx context.Context, location string) error {
	target, err := s(location)
	if err != nil {
		return err
	}
	return target.Remove(ctx, location)
}

// IO is the view that iceberg-go gets. It cannot write or delete.
func (s Stores) IO(ctx context.Context) iceio.IO { return readOnly{ctx, s} }

// LoadIO is [Stores.IO] as a [table.FSysF].
func (s Stores) LoadIO(ctx context.Context) (iceio.IO, error) { return s.IO(ctx), nil }

// Readable returns a handle that scans the table and cannot commit to it.
func (s Stores) Readable(meta table.Metadata) *table.Table {
	return table.New(nil, meta, "", s.LoadIO, nil)
}

type readOnly struct {
	ctx    context.Context
	stores Stores
}

func (r readOnly) Open(location string) (iceio.File, error) {
	reader, err := r.stores.Open(r.ctx, location)
	if err != nil {
		return nil, err
	}
	return file{reader, location}, nil
}

func (readOnly) Remove(location string) error {
	return &fs.PathError{Op: "remove", Path: location, Err: errors.ErrUnsupported}
}

type file struct {
	store.Reader
	location string
}

func (f file) Stat() (fs.FileInfo, error) {
	position, err := f.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, err
	}
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	_, err = f.Seek(position, io.SeekStart)
	return fileInfo{path.Base(f.location), size}, err
}

type fileInfo struct {
	name string
	size int64
}

func (i fileInfo) Name() string     { return i.name }
func (i fileInfo) Size() int64      { return i.size }
func (fileInfo) Mode() fs.FileMode  { return 0 }
func (fileInfo) ModTime() time.Time { return time.Time{} }
func (fileInfo) IsDir() bool        { return false }
func (fileInfo) Sys() any           { return nil }
