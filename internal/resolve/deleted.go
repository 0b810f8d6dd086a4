package resolve

import (
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/posdelete"
)

// cachedBytes is the memory that a cache's entry takes besides its positions.
const cachedBytes = 1 << 10

// deletedCache holds the deleted positions of a table's data files, by path, from one task to the next.
type deletedCache struct {
	byPath map[string]cached
	bytes  int64
}

// cached is the positions that some delete files delete from one data file.
type cached struct {
	deletes   []control.File
	positions *roaring64.Bitmap
}

// get returns nil unless it has the positions of exactly the file's delete files, which never change.
func (c *deletedCache) get(f *file) *roaring64.Bitmap {
	entry := c.byPath[f.Path]
	same := func(a, b control.File) bool { return a.Path == b.Path && a.ContentOffset == b.ContentOffset }
	if !slices.EqualFunc(entry.deletes, f.Deletes, same) {
		return nil
	}
	return entry.positions
}

// replace keeps the positions of some files, as far as there is room.
func (c *deletedCache) replace(m *memory, files []*file) {
	c.clear(m)
	c.byPath = map[string]cached{}
	for _, f := range files {
		if f.deleted == nil {
			continue
		}
		if bytes := cachedBytes + sizeOf(f.deleted); m.cache(bytes) {
			c.byPath[f.Path] = cached{f.Deletes, f.deleted}
			c.bytes += bytes
		}
	}
}

func (c *deletedCache) clear(m *memory) {
	m.cache(-c.bytes)
	*c = deletedCache{}
}

func sizeOf(positions *roaring64.Bitmap) int64 { return int64(positions.GetSizeInBytes()) }

func (f *file) lacksDeleted() bool { return f.deleted == nil && len(f.Deletes) > 0 }

// readDeleted reads the deleted positions of some files side by side.
func (j *job) readDeleted(files ...*file) error {
	for _, c := range distinctColumns(files) {
		var own []*file
		var described []dest.DataFile
		for _, f := range files {
			if f.columns == c {
				own, described = append(own, f), append(described, f.DataFile)
			}
		}
		read, err := posdelete.Read(j.ctx, c.table.StoreOf, described)
		if err != nil {
			return j.classify(err)
		}
		for i, f := range own {
			f.deleted = read[i]
			j.charge(sizeOf(f.deleted))
		}
	}
	return nil
}

// distinctColumns tells the tables of some files apart, since each table has its own credentials.
func distinctColumns(files []*file) (all []*columns) {
	for _, f := range files {
		if !slices.Contains(all, f.columns) {
			all = append(all, f.columns)
		}
	}
	return all
}

func (j *job) charge(bytes int64) {
	j.memory.charge(bytes)
	j.charged += bytes
}
