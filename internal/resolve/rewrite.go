package resolve

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/rewrite"
)

const (
	// rewriteFactor bounds the rows of the files that a task rewrites, as a multiple of its reports' rows.
	rewriteFactor = 2
	// leastDeletedRows is the fewest rows that a file's rewrite must drop. Fewer cost a query less than the calls to
	// the store would cost the commit.
	leastDeletedRows = 10_000
)

// rewriteMostlyDeleted replaces some of the files that have lost rows by copies of their live rows, and returns the
// others. A file that cannot be copied is among those, since a delete file always serves.
func (j *job) rewriteMostlyDeleted(changed []*file, memory int64) ([]*file, error) {
	// The copier charges what it holds of the step's memory.
	j.charge(-memory)
	defer j.charge(memory)
	copier := rewrite.Copier{
		Table: j.table, Files: j.out, Memory: memory, ReadLimit: j.memory.readLimit, Meter: j.options.Meter,
	}
	for _, files := range byTablePartition(j.worthRewriting(changed)) {
		group, dropped := rewriteGroupOf(files)
		copies, err := copier.Copy(j.ctx, group, dropped)
		if j.ctx.Err() != nil {
			return nil, j.ctx.Err()
		} else if err != nil {
			j.noteFailedRewrite(err)
			continue
		}
		for _, copied := range copies {
			if err := j.out.Add(j.ctx, copied, 0); err != nil {
				return nil, err
			}
		}
		for _, f := range files {
			if err := j.remove(f); err != nil {
				return nil, err
			}
		}
	}
	return slices.DeleteFunc(changed, func(f *file) bool { return f.deleted == nil }), nil
}

// worthRewriting chooses among the files that are at least half deleted, the most deleted first. Their rows are bounded
// by the task's, so that a commit takes time in proportion to its records.
func (j *job) worthRewriting(changed []*file) (chosen []*file) {
	least := cmp.Or(j.options.leastDeletedRows, leastDeletedRows)
	part := map[*file]float64{}
	for _, f := range changed {
		deleted := int64(f.deleted.GetCardinality())
		if deleted >= least && 2*deleted >= f.Rows && (f.isReported || j.task.Compact) &&
			!j.kept.uncopyable[f.Path] && j.keepsPartitionTypes(f) {
			chosen, part[f] = append(chosen, f), float64(deleted)/float64(f.Rows)
		}
	}
	slices.SortStableFunc(chosen, func(a, b *file) int { return cmp.Compare(part[b], part[a]) })
	room := rewriteFactor * rowsOf(j.reported)
	for _, f := range chosen {
		if f.Rows <= room {
			room -= f.Rows
		} else {
			delete(part, f)
		}
	}
	// The copies keep the files' order, so that rows of about the same age stay together.
	return slices.DeleteFunc(slices.Clone(changed), func(f *file) bool { return part[f] == 0 })
}

// keepsPartitionTypes reports whether a file's partition values mean the same under the current schema, which its copy
// would have. A source column may have been promoted or dropped.
func (j *job) keepsPartitionTypes(f *file) bool {
	specAt := slices.IndexFunc(j.table.Specs, func(spec iceberg.PartitionSpec) bool { return spec.ID() == f.SpecID })
	schemas := append([]*iceberg.Schema{j.table.Schema}, j.table.Former...)
	schemaAt := slices.IndexFunc(schemas, func(schema *iceberg.Schema) bool { return schema.ID == f.SchemaID })
	if specAt < 0 || schemaAt < 0 {
		return false
	}
	spec := &j.table.Specs[specAt]
	for i := range spec.NumFields() {
		then, had := schemas[schemaAt].FindTypeByID(spec.Field(i).SourceID())
		now, has := j.table.Schema.FindTypeByID(spec.Field(i).SourceID())
		if !had || !has || !then.Equals(now) {
			return false
		}
	}
	return true
}

func byTablePartition(files []*file) (groups [][]*file) {
	numbers := map[string]int{}
	for _, f := range files {
		key := fmt.Sprintf("%d %#v", f.SpecID, f.Partition) // This form tells NULL from an empty value.
		if _, found := numbers[key]; !found {
			numbers[key], groups = len(groups), append(groups, nil)
		}
		groups[numbers[key]] = append(groups[numbers[key]], f)
	}
	return groups
}

func rewriteGroupOf(files []*file) (control.RewriteGroup, map[string]*roaring64.Bitmap) {
	group := control.RewriteGroup{SpecID: files[0].SpecID, Partition: files[0].Partition}
	dropped := make(map[string]*roaring64.Bitmap, len(files))
	for _, f := range files {
		input := control.RewriteInput{Path: f.Path, Rows: f.Rows, Bytes: f.Bytes, Lineage: f.Lineage}
		if f.isReported {
			input.Lineage = &control.Lineage{} // New rows inherit their ids and sequence numbers from the copy.
		}
		group.Inputs, dropped[f.Path] = append(group.Inputs, input), f.deleted
	}
	return group, dropped
}

// noteFailedRewrite keeps a file that is itself at fault from failing its table partition's rewrite in every task.
func (j *job) noteFailedRewrite(err error) {
	if unread, ok := errors.AsType[*scan.Error](err); ok && unread.Lasting {
		live := map[string]bool{}
		for _, f := range j.live {
			live[f.Path] = true
		}
		maps.DeleteFunc(j.kept.uncopyable, func(path string, _ bool) bool { return !live[path] })
		j.kept.uncopyable[unread.Path] = true
	}
	if now := j.options.Now(); now.Sub(j.kept.warnedAt) >= tidyInterval {
		j.kept.warnedAt = now
		j.options.Log.Warn().Err(err).Str("table", j.task.Table).
			Msg("cannot rewrite mostly deleted files; they get delete files instead, which slows queries")
	}
}
