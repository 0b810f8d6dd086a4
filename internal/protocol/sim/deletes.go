package sim

import (
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/keyed"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// This file is the catalog's side of position deletes. It applies positions, and knows nothing of keys.

// deleteFile is the part of a [file] that only a delete file has.
type deleteFile struct {
	// of is the data file that the positions are of.
	of        *file
	positions *roaring64.Bitmap
	// formatVersion is the version of the table that the file was written for.
	formatVersion int
	// foreign is set if another engine wrote the file.
	foreign bool
}

func (c *catalog) newDeleteFile(t *table, of *file, positions *roaring64.Bitmap) *file {
	f := c.newFile(t, of.uuid, c.clock().UnixMilli(), nil)
	f.deleteFile = deleteFile{of: of, positions: positions, formatVersion: t.formatVersion}
	return f
}

// snapshot returns a snapshot that has not expired. The id 0 names the empty table.
func (t *table) snapshot(id int64) (_ snapshot, found bool) {
	for i := t.expired; i < len(t.history); i++ {
		if t.history[i].id == id {
			return t.history[i], true
		}
	}
	return snapshot{}, id == 0
}

// deleteFileOf returns nil if the data file has none.
func (s *snapshot) deleteFileOf(data *file) *file {
	for _, f := range s.deletes {
		if f.of == data {
			return f
		}
	}
	return nil
}

// deletedFrom returns nil if no row of the data file is deleted.
func (s *snapshot) deletedFrom(data *file) *roaring64.Bitmap {
	if f := s.deleteFileOf(data); f != nil {
		return f.positions
	}
	return nil
}

// visible returns the rows that a query reads.
func (s *snapshot) visible() (rows []*record) {
	for _, f := range s.files {
		rows = appendKept(rows, f, s.deletedFrom(f))
	}
	return rows
}

// appendKept appends the file's rows that are not deleted. deleted may be nil.
func appendKept(rows []*record, f *file, deleted *roaring64.Bitmap) []*record {
	for position, r := range f.rows {
		if deleted == nil || !deleted.Contains(uint64(position)) {
			rows = append(rows, r)
		}
	}
	return rows
}

// dropDeletes takes a data file's delete file out of a new snapshot.
func (s *snapshot) dropDeletes(data *file) {
	s.deletes = slices.DeleteFunc(s.deletes, func(f *file) bool { return f.of == data })
}

// remove takes a data file out of a new snapshot.
func (s *snapshot) remove(data *file) {
	s.files = slices.DeleteFunc(s.files, func(f *file) bool { return f == data })
	s.dropDeletes(data)
}

func (c *catalog) landResolution(t *table, next *snapshot, resolution *control.Resolution) {
	c.reached["a resolution lands"]++
	var added []*file
	for i, f := range c.filesOf(resolution.Files) {
		if resolution.Files.Files[i].Content == control.ContentRemoved {
			c.reached["a wholly dead file is removed"]++
			next.remove(f)
			continue
		}
		if f.formatVersion != t.formatVersion {
			c.failLast("untidy: table %s is of version %d, and took %s of version %d",
				t.name, t.formatVersion, f.path, f.formatVersion)
		}
		f.committed, added = true, append(added, f)
		next.dropDeletes(f.of)
	}
	next.deletes = append(next.deletes, added...)
}

// droppedBy returns the positions that a rewrite leaves out of an input. A plan names the delete file by its path.
func (c *catalog) droppedBy(input control.RewriteInput) *roaring64.Bitmap {
	if input.Deletes == "" {
		return roaring64.New()
	}
	return c.files[input.Deletes].positions
}

// landCompaction replaces a rewrite's inputs by its outputs, less the rows that have died meanwhile.
func (c *catalog) landCompaction(t *table, next *snapshot, rewrite *ledger.Rewrite, epoch int64) error {
	var inputs []keyed.Input
	for _, planned := range rewrite.Task.Groups[0].Inputs {
		f := c.files[planned.Path]
		if err := keyed.CheckLive(f.path, slices.Contains(next.files, f)); err != nil {
			c.reached["a rewrite has lost an input"]++
			return fmt.Errorf("%w: %w", ledger.ErrBadFiles, err)
		}
		input := keyed.Input{
			Path: f.path, Rows: int64(len(f.rows)), Dropped: c.droppedBy(planned), Deleted: next.deletedFrom(f),
		}
		if input.Deleted == nil {
			input.Deleted = roaring64.New()
		}
		inputs = append(inputs, input)
		next.remove(f)
	}
	var outputRows []int64
	for _, f := range c.filesOf(rewrite.Files) {
		outputRows = append(outputRows, int64(len(f.rows)))
	}
	carried, err := keyed.Carry(inputs, outputRows)
	if err != nil {
		c.reached["a rewrite's input has fewer deletes than before"]++
		return err
	}
	for i, f := range c.landRewrite(t, rewrite, epoch) {
		positions, gone := keyed.Supersede(nil, carried[i], outputRows[i])
		if !gone {
			next.files = append(next.files, f)
		}
		if !gone && !positions.IsEmpty() {
			c.reached["a rewrite carries deletes"]++
			next.deletes = append(next.deletes, c.newDeleteFile(t, f, positions))
		}
	}
	return nil
}
