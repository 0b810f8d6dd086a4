package sim

import (
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

// This file is another engine that edits the keyed table.

// foreign reports whether a row is another engine's, which has no origin.
func (r *record) foreign() bool { return r.partition == nil }

// edit commits another engine's snapshot, if the table has rows under a key and do finds something to do.
func (c *catalog) edit(t *table, what string, do func(next *snapshot) bool) {
	next := t.draft()
	if next.key == nil || len(next.files) == 0 || !do(&next) {
		return
	}
	c.happen("another engine "+what, t.name)
	t.version++
	c.push(t, next)
}

func (c *catalog) foreignFile(t *table, rows []*record) *file {
	f := c.newFile(t, t.uuid, c.clock().UnixMilli(), rows)
	f.committed, f.field = true, t.field
	return f
}

// setForeignDeletes gives a data file of a new snapshot another delete file, in which one position is changed.
func (c *catalog) setForeignDeletes(t *table, next *snapshot, data *file, position int, deleted bool) {
	positions := roaring64.New()
	if earlier := next.deletedFrom(data); earlier != nil {
		positions = earlier.Clone()
	}
	positions.Remove(uint64(position))
	if deleted {
		positions.Add(uint64(position))
	}
	next.dropDeletes(data)
	if !positions.IsEmpty() {
		f := c.newDeleteFile(t, data, positions)
		f.foreign, next.deletes = true, append(next.deletes, f)
	}
}

func (c *catalog) compactAsForeigner(t *table) {
	c.edit(t, "compacts", func(next *snapshot) bool {
		var rows []*record
		for _, f := range slices.Clone(next.files[c.random.IntN(len(next.files)):]) {
			rows = appendKept(rows, f, next.deletedFrom(f))
			next.remove(f)
		}
		if len(rows) > 0 {
			next.files = append(next.files, c.foreignFile(t, rows))
		}
		return true
	})
}

func (c *catalog) repeatKey(t *table, key int) {
	c.edit(t, "repeats a key", func(next *snapshot) bool {
		next.files = append(next.files, c.foreignFile(t, []*record{{change: change{key: key}}}))
		return true
	})
}

// eraseRow deletes one of the group's rows, and returns a function that undoes that. The row comes back only if its key
// has not changed since, so that the right result is beyond doubt.
func (c *catalog) eraseRow(t *table, data *file, position int) (undo func()) {
	r := data.rows[position]
	c.edit(t, "deletes a row", func(next *snapshot) bool {
		deleted := next.deletedFrom(data)
		if r.foreign() || !slices.Contains(next.files, data) || (deleted != nil && deleted.Contains(uint64(position))) {
			return false
		}
		c.setForeignDeletes(t, next, data, position, true)
		next.erased = append(slices.Clip(next.erased), r)
		return true
	})
	return func() {
		c.edit(t, "undoes its delete", func(next *snapshot) bool {
			if !slices.Contains(next.files, data) || !slices.Contains(next.erased, r) ||
				len(rowsOfKey(next.visible(), r.key, false)) > 0 || c.expect(t, next)[r.key].row != r {
				return false
			}
			c.setForeignDeletes(t, next, data, position, false)
			next.erased = slices.DeleteFunc(slices.Clone(next.erased), func(other *record) bool { return other == r })
			return true
		})
	}
}

// eraseSomeRow may undo the delete within that time.
func (c *catalog) eraseSomeRow(t *table, within time.Duration) {
	if len(t.live()) == 0 {
		return
	}
	data := pick(c.world, t.live())
	undo := c.eraseRow(t, data, c.random.IntN(len(data.rows)))
	if c.chance(0.7) {
		c.after(c.between(0, within), undo)
	}
}

// upgradeFormat adds no snapshot. From then on the table takes only deletion vectors.
func (c *catalog) upgradeFormat(t *table) {
	c.happen("another engine upgrades the format", t.name)
	t.formatVersion = 3
	t.version++
}

// addEqualityDelete stops the table until an operator has it rewritten.
func (c *catalog) addEqualityDelete(t *table) {
	c.edit(t, "adds an equality delete", func(*snapshot) bool {
		t.hasEqualityDelete, t.mayStop = true, true
		return true
	})
}
