// Package fileset keeps track of the files that a process writes for one report or one rewrite. It names and lists
// them, and removes them if they will never be reported.
package fileset

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/budget"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/filelist"
	"github.com/icefence/icefence/internal/filename"
)

const (
	// InlineListBytes is the most that one event spends on listing files, well below a broker's limit on a message.
	InlineListBytes = 200 << 10
	// RemoveTimeout bounds [Set.Remove]. Files that are left behind are unreferenced orphans, which a sweep deletes
	// later.
	RemoveTimeout = 5 * time.Second

	parallelRemovals = 8
	// listingFactor is the memory that a file's description takes for each byte of its JSON, rounded up.
	listingFactor = 2
)

// Options configures a [Set]. Only Group is required, and only for a table.
type Options struct {
	Group string
	// Now stands in for [time.Now].
	Now func() time.Time
	// Meter is charged with the memory of the files' descriptions.
	Meter *budget.Meter
	// Around runs before each call that creates, writes or confirms a file, and ended runs after it.
	// An error prevents the call.
	Around func(location string) (ended func(), err error)
}

// Set is one destination's new files. Goroutines may create and add files side by side.
type Set struct {
	// Summary may be used while no other goroutine writes files.
	Summary control.TableFiles

	options Options
	table   *dest.Table
	owner   filename.Owner

	// creating guards created, which has every file that was begun, and Summary.OldestFileMs, if hasAge.
	creating sync.Mutex
	created  []string
	hasAge   bool

	// mu guards the rest of Summary, and the fields below.
	mu sync.Mutex
	// ranks has the rank of each of Summary.Files. listBytes is the size of Summary.Files as JSON.
	ranks     []int
	listBytes int64
	// list, which writes to listUpload, takes the place of Summary.Files.
	list       *filelist.Writer
	listUpload *Upload
}

// New returns an empty set. For an archive, table needs only its name, UUID and store.
func New(table *dest.Table, options Options) *Set {
	if options.Now == nil {
		options.Now = time.Now
	}
	if options.Meter == nil {
		options.Meter = &budget.Meter{}
	}
	if options.Around == nil {
		options.Around = func(string) (func(), error) { return func() {}, nil }
	}
	return &Set{
		Summary: control.TableFiles{Table: table.Name, UUID: table.UUID}, options: options, table: table,
		owner: filename.OwnerOf(options.Group, table.UUID),
	}
}

// Add lists a finished data file. Until the set overflows, files are ordered by rank, and then by the order of the
// calls to Add.
func (s *Set) Add(ctx context.Context, file control.File, rank int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if file.Content != control.ContentKeys {
		s.Summary.Rows += file.Rows
	}
	s.Summary.Bytes += file.Bytes
	s.Summary.FileCount++
	if s.list != nil {
		return s.listUpload.Explain(s.list.Add(file))
	}
	at, _ := slices.BinarySearch(s.ranks, rank+1)
	s.Summary.Files, s.ranks = slices.Insert(s.Summary.Files, at, file), slices.Insert(s.ranks, at, rank)
	size := int64(len(control.Encode(&control.FileList{Files: []control.File{file}})))
	s.options.Meter.Fixed.Add(listingFactor * size)
	s.listBytes += size
	if s.Overflows() {
		return s.startList(ctx)
	}
	return nil
}

// ListBytes is the size of the files' descriptions in an event. It stops growing once the set overflows.
func (s *Set) ListBytes() int64 { return s.listBytes }

// Overflows reports whether the files are too many for an event, so that the caller must call [Set.FinishList].
func (s *Set) Overflows() bool { return s.listBytes > InlineListBytes }

// startList moves the descriptions to a file of their own, so that memory does not grow with the number of files.
func (s *Set) startList(ctx context.Context) (err error) {
	s.listUpload, err = s.createIn(ctx, s.table, ".files.json")
	if err != nil {
		return err
	}
	s.list, s.Summary.FilesAt = filelist.NewWriter(s.listUpload), s.listUpload.Location
	for _, file := range s.Summary.Files {
		if err := s.list.Add(file); err != nil {
			return s.listUpload.Explain(err)
		}
	}
	s.Summary.Files, s.ranks = nil, nil
	return nil
}

// FinishList makes the list of files durable in the store, and makes the summary point to it.
func (s *Set) FinishList(ctx context.Context) error {
	if s.list == nil {
		if err := s.startList(ctx); err != nil {
			return err
		}
	}
	err := s.list.Finish()
	if err == nil {
		err = s.listUpload.Confirm()
	}
	return s.listUpload.Explain(err)
}

// Close frees the set's memory, and aborts its list unless the list is finished. Close must be called once.
func (s *Set) Close() {
	if s.listUpload != nil {
		s.listUpload.Abort()
	}
	s.options.Meter.Fixed.Add(-listingFactor * s.listBytes)
}

// Remove deletes every file that was begun, and returns the first failure. No file may be open.
func (s *Set) Remove() error {
	ctx, cancel := context.WithTimeout(context.Background(), RemoveTimeout)
	defer cancel()
	var removals errgroup.Group
	removals.SetLimit(parallelRemovals)
	for _, location := range s.created {
		removals.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return s.table.Store.Remove(ctx, location)
		})
	}
	s.created = nil
	return removals.Wait()
}
