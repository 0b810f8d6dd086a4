package upkeep

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/fileio"
	"github.com/icefence/icefence/internal/catalog/snapshot"
	"github.com/icefence/icefence/internal/filename"
)

// fileIndex lists the small files of one snapshot that has no delete files.
// Manifests are immutable, so the index of a later snapshot reuses the entries of this one.
type fileIndex struct {
	key indexKey
	// fields holds the types of the current spec's partition values.
	fields []iceberg.NestedField
	// manifests holds the manifests that fit in MaxIndexedFiles.
	manifests map[string][]dataFile
	// reserve marks the manifests in the last quarter of the index. Plans take no files from them, so that new files
	// cannot push a task's inputs out of the index before the task is committed.
	reserve map[string]bool
}

// indexKey is what a manifest's small files depend on besides the manifest. They are reused only under an equal key.
type indexKey struct {
	owner       filename.Owner
	specID      int
	types       string
	targetBytes int64
	// After an upgrade to format version 3, the same manifests gain row ids with the next snapshot.
	hasLineage, hasRowIDs bool
}

// indexFiles builds the index of the current snapshot, which must exist.
func (m *Maintainer) indexFiles(
	ctx context.Context, name string, stores fileio.Stores, view table.Metadata, manifests []iceberg.ManifestFile,
	policy Policy,
) (*fileIndex, error) {
	head, spec := view.CurrentSnapshot(), view.PartitionSpec()
	partitionType := iceberg.StructType{FieldList: snapshot.PartitionFields(view, spec.ID())}
	next := &fileIndex{
		key: indexKey{
			owner: m.owner(view), specID: spec.ID(), types: partitionType.String(), targetBytes: policy.targetBytes,
			hasLineage: view.Version() >= 3, hasRowIDs: head.FirstRowID != nil,
		},
		fields: partitionType.FieldList, manifests: map[string][]dataFile{}, reserve: map[string]bool{},
	}
	state := m.state(name)
	state.mu.Lock()
	last := state.index
	state.mu.Unlock()

	if last == nil || last.key != next.key {
		last = &fileIndex{}
	}
	if err := next.fill(ctx, stores, manifests, last, m.MaxIndexedFiles); err != nil {
		return nil, err
	}
	state.mu.Lock()
	defer state.mu.Unlock()
	state.index = next
	return next, nil
}

// fill indexes the manifests newest first, so that old files which can never be merged, such as the only file of a
// table partition, do not crowd out new ones.
func (s *fileIndex) fill(
	ctx context.Context, stores fileio.Stores, manifests []iceberg.ManifestFile, last *fileIndex, room int,
) error {
	held := 0
	for some := range slices.Chunk(manifests, callsAtOnce) {
		found := make([][]dataFile, len(some))
		var unread []int
		known := held
		for i, manifest := range some {
			if files, cached := last.manifests[manifest.FilePath()]; cached {
				found[i], known = files, known+len(files)
			} else if known < room {
				unread = append(unread, i)
			}
		}
		err := inParallel(ctx, slices.Values(unread), func(ctx context.Context, i int) (err error) {
			if found[i], err = s.read(ctx, stores, some[i]); err != nil {
				return fmt.Errorf("read manifest %.300q: %w", some[i].FilePath(), err)
			}
			return nil
		})
		if err != nil {
			return err
		}
		for i, manifest := range some {
			if held < room {
				s.manifests[manifest.FilePath()], s.reserve[manifest.FilePath()] = found[i], held >= room-room/4
				held += len(found[i])
			}
		}
	}
	return nil
}

// read indexes only the group's own data files, which are known to be Parquet with field ids and to have no sort order.
func (s *fileIndex) read(
	ctx context.Context, stores fileio.Stores, manifest iceberg.ManifestFile,
) (found []dataFile, _ error) {
	if int(manifest.PartitionSpecID()) != s.key.specID {
		return nil, nil
	}
	entries := iceberg.EntriesWithProjection(stores.IO(ctx), manifest, liveEntries, iceberg.ManifestEntryProjection{})
	for entry, err := range entries {
		if err != nil {
			return nil, err
		}
		file := entry.DataFile()
		values, known := snapshot.PartitionKey(file, s.fields)
		createdMs, ours := s.key.owner.CreatedMs(file.FilePath())
		if !ours || !known || file.FileFormat() != iceberg.ParquetFile ||
			!isSmall(file.FileSizeBytes(), s.key.targetBytes) {
			continue
		}
		small := dataFile{
			path: file.FilePath(), partition: tablePartition{s.key.specID, values}, rows: file.Count(),
			bytes: file.FileSizeBytes(), createdMs: createdMs,
		}
		if s.key.hasLineage {
			small.lineage = &control.Lineage{FirstRowID: file.FirstRowID(), Sequence: max(0, entry.SequenceNum())}
		}
		found = append(found, small)
	}
	return found, nil
}

func (s *fileIndex) inventory() *inventory {
	known := &inventory{copies: map[string]int{}, untouched: s.untouched}
	for location, files := range s.manifests {
		for _, file := range files {
			known.copies[filename.Base(file.path)]++
		}
		if s.reserve[location] {
			known.reserve = append(known.reserve, files...)
		} else {
			known.files = append(known.files, files...)
		}
	}
	known.dropRepeated()
	return known
}

func (s *fileIndex) untouched(draft snapshot.Draft) map[string]bool {
	untouched := map[string]bool{}
	for location, files := range s.manifests {
		untouched[location] = !slices.ContainsFunc(files, func(file dataFile) bool { return draft.Removed[file.path] })
	}
	return untouched
}
