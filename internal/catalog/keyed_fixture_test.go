package catalog

import (
	"encoding/binary"
	"maps"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/fileset"
	"github.com/icefence/icefence/internal/posdelete"
	"github.com/icefence/icefence/internal/protocol/keyed"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/tablefmt"
)

var idKey = &control.Key{Fields: []int{1}, Deletes: tableName + "_deletes"}

// keyedLake is a lake whose table is keyed by id. It stands in for the resolver, so its rows must stay in the files
// that it wrote them to.
type keyedLake struct {
	*lake
	// next is the next record's offset, and rows says where each key's row is.
	next int64
	rows map[int64]placedRow
	// staged is what rows becomes once the last change that was made is committed.
	staged map[int64]placedRow
}

type placedRow struct {
	path             string
	position, offset int64
}

// onEachKeyedTable runs a test on both format versions that can delete rows. If partitioned is set, odd and even ids
// are in different table partitions.
func onEachKeyedTable(t *testing.T, partitioned bool, test func(k *keyedLake, version string)) {
	for _, version := range []string{"2", "3"} {
		t.Run("v"+version, func(t *testing.T) {
			t.Parallel()
			test(newLake(t, false).createKeyed(partitioned, "format-version", version), version)
		})
	}
}

func (l *lake) createKeyed(partitioned bool, properties ...string) *keyedLake {
	fields, spec := eventSchema(types.Int32).Fields(), *iceberg.UnpartitionedSpec
	fields[0].Required = true
	if partitioned {
		spec = specOf(3, "key", iceberg.IdentityTransform{})
	}
	l.createWith(iceberg.NewSchemaWithIdentifiers(0, idKey.Fields, fields...), spec, properties...)
	return &keyedLake{lake: l, rows: map[int64]placedRow{}}
}

func (k *keyedLake) files() []dest.DataFile {
	pinned := get(k.Tables().Pin(k.Context(), tableName))
	return get(pinned.Files(k.Context(), pinned.ID()))
}

// updateOf reports a record for each id, in order. A negative id deletes that key. The change has its resolution.
func (k *keyedLake) updateOf(ids ...int64) ledger.Change {
	var counts control.KeyCounts
	reported, placed := k.writeRows(ids)
	dead := map[string]*roaring64.Bitmap{}
	k.staged = maps.Clone(k.rows)
	for i, id := range ids {
		was, existed := k.staged[max(id, -id)]
		if existed {
			if dead[was.path] == nil {
				dead[was.path] = roaring64.New()
			}
			dead[was.path].Add(uint64(was.position))
		}
		switch {
		case id < 0 && existed:
			delete(k.staged, -id)
			counts.Deleted++
		case id >= 0 && existed:
			k.staged[id] = placed[i]
			counts.Updated++
		case id >= 0:
			k.staged[id] = placed[i]
			counts.Inserted++
		}
	}
	files := k.files()
	for _, file := range reported {
		files = append(files, dest.DataFile{File: file})
	}
	change := k.changeOf(k.next, k.next+int64(len(ids)), reported...)
	change.State.Key = idKey
	change.Steps = append(change.Steps,
		ledger.Step{Resolution: &control.Resolution{Files: k.writeDeletes(files, dead), Counts: counts}})
	return change
}

// writeRows writes a file for each table partition, and returns where each record's row is.
func (k *keyedLake) writeRows(ids []int64) (files []control.File, placed []placedRow) {
	placed = make([]placedRow, len(ids))
	partitions := int64(1 + k.table.Spec.NumFields())
	for partition := range partitions {
		var rows []row
		var records []int
		for i, id := range ids {
			if id >= 0 && id%partitions == partition {
				r := event(id, "t", 0, k.next+int64(i))
				r["key"] = partition
				rows, records = append(rows, r), append(records, i)
			}
		}
		if len(rows) == 0 {
			continue
		}
		values := [][]byte{binary.LittleEndian.AppendUint32(nil, uint32(partition))}
		file := k.write(rows, values[:partitions-1]...)
		files = append(files, file)
		for position, i := range records {
			placed[i] = placedRow{file.Path, int64(position), k.next + int64(i)}
		}
	}
	return files, placed
}

func (k *keyedLake) writeDeletes(files []dest.DataFile, dead map[string]*roaring64.Bitmap) control.TableFiles {
	set := fileset.New(&k.table, fileset.Options{Group: k.cfg.Group, Now: k.maintainer.Now})
	defer set.Close()
	writer := posdelete.NewWriter(k.Context(), set, &k.table)
	for i, earlier := range get(posdelete.Read(k.Context(), k.table.StoreOf, files)) {
		file := files[i].File
		if dead[file.Path] == nil {
			continue
		}
		all, gone := keyed.Supersede(earlier, dead[file.Path], file.Rows)
		if gone {
			must(set.Add(k.Context(), control.File{Path: file.Path, Content: control.ContentRemoved}, 0))
		} else {
			must(writer.Add(file, all))
		}
	}
	get(writer.Finish())
	return set.Summary
}

// update commits [keyedLake.updateOf], and returns the new snapshot's id.
func (k *keyedLake) update(ids ...int64) int64 {
	id := k.commit(k.updateOf(ids...))
	k.rows, k.next = k.staged, k.next+int64(len(ids))
	return id
}

// expectMirror requires that the other engine reads exactly the latest row of each key.
func (k *keyedLake) expectMirror() {
	k.Helper()
	var want []int64
	for _, placed := range k.rows {
		want = append(want, placed.offset)
	}
	slices.Sort(want)
	expect(k, "the offsets of the rows", k.offsets(), want)
}

func (k *keyedLake) offsets() (offsets []int64) {
	_, batches, err := k.theirs().Scan().ToArrowRecords(k.Context())
	for batch, err := range get(batches, err) {
		positions := get(tablefmt.ReadPositions(get(batch, err)))
		for i := range int(batch.NumRows()) {
			if at, found := positions.At(i); found {
				offsets = append(offsets, at.Offset)
			}
		}
	}
	slices.Sort(offsets)
	return offsets
}
