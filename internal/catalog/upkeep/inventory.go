package upkeep

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/fileio"
	"github.com/icefence/icefence/internal/catalog/listing"
	"github.com/icefence/icefence/internal/catalog/progress"
	"github.com/icefence/icefence/internal/catalog/snapshot"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/filename"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// These choose the data files of an inventory: those that compaction takes, or those of any writer, size and spec.
const (
	compactedFiles = false
	allFiles       = true
)

// inventory is what compaction knows of a table's current snapshot.
type inventory struct {
	// files and reserve hold the data files that may be rewritten. Plans take none from reserve.
	files, reserve []dataFile
	// copies counts the known live data files by base name.
	copies map[string]int
	// untouched returns the manifests that are known to stay as they are in a draft.
	untouched func(snapshot.Draft) map[string]bool
	keyed     bool
	// listing and spread are set only if the table is keyed or has delete files.
	listing *listing.Listing
	spread  spreadDeletes
}

// Plan chooses files to rewrite. It reads only the manifests that it has not seen.
func (m *Maintainer) Plan(ctx context.Context, name string, request ledger.PlanRequest) ([]control.RewriteTask, error) {
	loaded, view, err := m.load(ctx, name)
	if err != nil {
		return nil, err
	}
	tasks, _, err := m.plan(ctx, name, loaded.Stores, view, request)
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", name, err)
	}
	return tasks, nil
}

// plan also returns the files that it chose from.
func (m *Maintainer) plan(
	ctx context.Context, name string, stores fileio.Stores, view table.Metadata, request ledger.PlanRequest,
) ([]control.RewriteTask, []dataFile, error) {
	policy, head := m.Policy(name, view), view.CurrentSnapshot()
	if !policy.Compact || head == nil {
		return nil, nil, nil
	}
	known, err := m.inventoryOf(ctx, name, stores, view, policy, compactedFiles)
	if err != nil {
		return nil, nil, err
	}
	p := m.plannerOf(policy, known, request)
	return p.describe(name, view, p.plan(known.files)), known.files, nil
}

func (m *Maintainer) plannerOf(policy Policy, known *inventory, request ledger.PlanRequest) planner {
	p := planner{targetBytes: policy.targetBytes, now: m.Now(), request: request}
	if known.keyed {
		p.targetRows = keyedTargetRows(known.files)
	}
	return p
}

// describe turns the groups of each task into a task on the current snapshot.
func (p planner) describe(name string, view table.Metadata, planned [][]control.RewriteGroup) []control.RewriteTask {
	var tasks []control.RewriteTask
	for _, groups := range planned {
		tasks = append(tasks, control.RewriteTask{
			Table: name, UUID: view.TableUUID().String(), SnapshotID: view.CurrentSnapshot().SnapshotID, Groups: groups,
			FileRows: p.targetRows,
		})
	}
	return tasks
}

// inventoryOf needs a current snapshot. Without a key or a delete file, only the group's own small files matter, and a
// bounded index of those is enough.
func (m *Maintainer) inventoryOf(
	ctx context.Context, name string, stores fileio.Stores, view table.Metadata, policy Policy, all bool,
) (*inventory, error) {
	position, err := progress.FindBrief(view, m.writer.Group)
	if err != nil {
		return nil, err
	}
	if state := position.Head(view); state.Key() != nil || all {
		known, err := m.listFiles(ctx, name, stores, view, allFiles)
		if err == nil {
			known.keyed = state.Key() != nil
		}
		return known, err
	}
	head := view.CurrentSnapshot()
	manifests, err := head.Manifests(stores.IO(ctx))
	if err != nil {
		return nil, fmt.Errorf("read the manifest list of snapshot %d: %w", head.SnapshotID, err)
	}
	if slices.ContainsFunc(manifests, func(manifest iceberg.ManifestFile) bool {
		return manifest.ManifestContent() == iceberg.ManifestContentDeletes
	}) {
		return m.listFiles(ctx, name, stores, view, compactedFiles)
	}
	index, err := m.indexFiles(ctx, name, stores, view, manifests, policy)
	if err != nil {
		return nil, err
	}
	return index.inventory(), nil
}

// listFiles takes the group's own files of the current spec, or else all. A keyed table needs all, since updates delete
// the rows of any file. It leaves out the files that an equality delete or an unreadable delete file may apply to: a
// commit could not count their deleted rows.
func (m *Maintainer) listFiles(
	ctx context.Context, name string, stores fileio.Stores, view table.Metadata, all bool,
) (*inventory, error) {
	listed, err := m.listings.List(ctx, stores, view, view.CurrentSnapshot().SnapshotID)
	if err != nil {
		return nil, err
	}
	live := listed.Files()
	known := &inventory{copies: map[string]int{}, untouched: listed.Untouched, listing: listed}
	if known.spread, err = m.state(name).countSpread(ctx, stores, live); err != nil {
		return nil, err
	}
	owner, spec := m.owner(view), view.PartitionSpec()
	for _, file := range live {
		known.copies[filename.Base(file.Path)]++
		createdMs, ours := owner.CreatedMs(file.Path)
		if file.HasEqualityDeletes || len(file.UnreadableDeletes) > 0 || !all && (!ours || file.SpecID != spec.ID()) {
			continue
		}
		values, _ := json.Marshal(file.Partition)
		found := dataFile{
			path: file.Path, partition: tablePartition{file.SpecID, string(values)}, rows: file.Rows, bytes: file.Bytes,
			deleted: known.spread.deletedRows(file), createdMs: createdMs, lineage: file.Lineage,
		}
		if found.deleted > 0 {
			found.deletes = digestOf(file)
		}
		known.files = append(known.files, found)
	}
	known.dropRepeated()
	return known, nil
}

func (v *inventory) byPath() map[string]dataFile {
	files := map[string]dataFile{}
	for _, file := range slices.Concat(v.files, v.reserve) {
		files[file.path] = file
	}
	return files
}

// dropRepeated leaves out the files that are live more than once.
func (v *inventory) dropRepeated() {
	isRepeated := func(file dataFile) bool { return v.copies[filename.Base(file.path)] > 1 }
	v.files, v.reserve = slices.DeleteFunc(v.files, isRepeated), slices.DeleteFunc(v.reserve, isRepeated)
}

func digestOf(file dest.DataFile) string {
	paths := make([]string, len(file.Deletes))
	for i, deletes := range file.Deletes {
		paths[i] = deletes.Path
	}
	return control.DigestOf(paths)
}
