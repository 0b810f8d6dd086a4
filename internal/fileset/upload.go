package fileset

import (
	"context"
	"fmt"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/filename"
	"github.com/icefence/icefence/internal/store"
)

// UploadBytes is how much of an open file a store may hold in memory: one part on its way, and one filling.
const UploadBytes = 10 << 20

// Upload is a file of a set that is being written. It is a [store.Writer].
type Upload struct {
	Location string
	// Written counts the bytes that were passed to the store.
	Written int64

	writer store.Writer
	around func(location string) (ended func(), err error)
}

// Create begins a file at a location of the caller's choice.
func (s *Set) Create(ctx context.Context, location string) (*Upload, error) {
	return s.create(ctx, s.table.Store, location, s.options.Now().UnixMilli())
}

// createIn begins a file among a table's data, under a name that tells a sweep its owner and its age.
func (s *Set) createIn(ctx context.Context, table *dest.Table, extension string) (*Upload, error) {
	createdMs := s.options.Now().UnixMilli()
	owner := s.owner
	if table.UUID != s.table.UUID {
		owner = filename.OwnerOf(s.options.Group, table.UUID)
	}
	return s.create(ctx, table.Store, table.DataLocation+"/"+owner.New(createdMs)+extension, createdMs)
}

// Put writes a whole file among a table's data, and makes it durable. It does not list the file.
func (s *Set) Put(ctx context.Context, table *dest.Table, extension string, content []byte) (location string, _ error) {
	upload, err := s.createIn(ctx, table, extension)
	if err != nil {
		return "", err
	}
	defer upload.Abort()
	if _, err = upload.Write(content); err == nil {
		err = upload.Confirm()
	}
	return upload.Location, upload.Explain(err)
}

func (s *Set) create(ctx context.Context, in store.Store, location string, createdMs int64) (*Upload, error) {
	u := &Upload{Location: location, around: s.options.Around}
	err := u.call(func() (err error) {
		u.writer, err = in.Create(ctx, location)
		return err
	})
	if err != nil {
		return nil, u.Explain(err)
	}
	s.NoteAge(createdMs)
	s.creating.Lock()
	defer s.creating.Unlock()
	s.created = append(s.created, location)
	return u, nil
}

// NoteAge counts a file's time of creation towards the summary's oldest. Only a file that the set lists and has not
// created needs the call.
func (s *Set) NoteAge(createdMs int64) {
	s.creating.Lock()
	defer s.creating.Unlock()
	if !s.hasAge || createdMs < s.Summary.OldestFileMs {
		s.Summary.OldestFileMs, s.hasAge = createdMs, true
	}
}

func (u *Upload) call(do func() error) error {
	ended, err := u.around(u.Location)
	if err != nil {
		return err
	}
	defer ended()
	return do()
}

func (u *Upload) Write(data []byte) (n int, err error) {
	err = u.call(func() error {
		n, err = u.writer.Write(data)
		return err
	})
	u.Written += int64(n)
	return n, err
}

func (u *Upload) Confirm() error { return u.call(u.writer.Confirm) }

func (u *Upload) Abort() { u.writer.Abort() }

// Explain adds the file's location to an error, which may be nil.
func (u *Upload) Explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("write %s: %w", u.Location, err)
}

// DataFile is a Parquet file that is being encoded and uploaded.
type DataFile struct {
	*datafile.File
	*Upload
}

// CreateDataFile begins a data file. table may be a newer description of the set's table.
func (s *Set) CreateDataFile(ctx context.Context, table *dest.Table, format *datafile.Format) (*DataFile, error) {
	upload, err := s.createIn(ctx, table, ".parquet")
	if err != nil {
		return nil, err
	}
	return &DataFile{format.NewFile(upload), upload}, nil
}

// Finish makes the file durable, and returns its description without the table partition.
func (f *DataFile) Finish() (control.File, error) {
	file, err := f.File.Finish()
	if err == nil {
		err = f.Confirm()
	}
	file.Path = f.Location
	return file, f.Explain(err)
}
