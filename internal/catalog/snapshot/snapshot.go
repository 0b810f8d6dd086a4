// Package snapshot writes the manifests and the manifest list of one new snapshot on a table's branch.
//
// It replaces iceberg-go's transaction, which percent-encodes locations, fails on partition names that are not Avro
// names, and on format version 3 either repeats row ids or never merges manifests.
package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/rs/zerolog"

	"github.com/icefence/icefence/internal/catalog/branch"
	"github.com/icefence/icefence/internal/catalog/fileio"
	"github.com/icefence/icefence/internal/filename"
)

// Draft is how a new snapshot differs from the current one. The zero Draft gives an empty snapshot.
type Draft struct {
	Added []iceberg.DataFile
	// Later yields more files to add, so that they need not all be in memory. Each sequence may be ranged over once.
	Later []iter.Seq2[iceberg.DataFile, error]
	// Deletes holds new delete files.
	// Each refers to one data file, and takes the place of every delete file that refers to exactly that data file.
	Deletes []iceberg.DataFile
	// Removed holds the paths of live data files. The delete files that refer to exactly one of them go too.
	Removed map[string]bool
	// RemovedDeletes holds further delete files that go.
	RemovedDeletes map[DeleteID]bool
	// Untouched holds the locations of manifests that are known to lose no entry.
	Untouched map[string]bool
	// SameRows says that the table has the same rows afterwards.
	SameRows bool
	// Header holds further entries for the header of the manifest list.
	Header map[string]string
}

// files yields all that the draft adds, with the delete files last. The caller must stop at an error.
func (d Draft) files() iter.Seq2[iceberg.DataFile, error] {
	return func(yield func(iceberg.DataFile, error) bool) {
		for _, file := range d.Added {
			if !yield(file, nil) {
				return
			}
		}
		for _, files := range d.Later {
			for file, err := range files {
				if !yield(file, err) {
					return
				}
			}
		}
		bySpec := func(a, b iceberg.DataFile) int { return cmp.Compare(a.SpecID(), b.SpecID()) }
		for _, file := range slices.SortedStableFunc(slices.Values(d.Deletes), bySpec) {
			if !yield(file, nil) {
				return
			}
		}
	}
}

// Base is the version of a table that a new snapshot builds on.
type Base struct {
	Stores fileio.Stores
	Log    zerolog.Logger
	Meta   table.Metadata
	Owner  filename.Owner
	// NotBeforeMs is the group's cut-off. No new file's name carries an earlier time, whatever the clock says, since
	// such a file could be deleted as an orphan.
	NotBeforeMs int64
	// Merge says whether to merge manifests if the table's properties do not say.
	Merge bool
}

// newName returns a file name without an extension.
func (s Base) newName() string { return s.Owner.New(max(time.Now().UnixMilli(), s.NotBeforeMs)) }

type writer struct {
	Base
	id int64
	// name is the unique prefix of this attempt's files.
	name      string
	manifests int
	counts    counters
}

// Write writes a snapshot's manifests and manifest list durably.
// The snapshot exists once a catalog has applied [Updates].
func Write(ctx context.Context, base Base, draft Draft, summary map[string]string) (*table.Snapshot, error) {
	w := &writer{Base: base, id: 1 + rand.Int64N(math.MaxInt64), name: base.newName(), counts: counters{}}
	meta := base.Meta
	parent := meta.CurrentSnapshot()
	if err := draft.checkDeletes(meta.Version()); err != nil {
		return nil, err
	}
	added, err := w.add(ctx, draft.files())
	if err != nil {
		return nil, err
	}
	inherited, err := w.inherit(ctx, parent, draft)
	if err != nil {
		return nil, err
	}
	snapshot := &table.Snapshot{
		SnapshotID: w.id,
		// Catalogs refuse a snapshot that is much older than the table's last update. Without the max, another writer
		// with a fast clock would block our commits.
		TimestampMs:  max(time.Now().UnixMilli(), meta.LastUpdatedMillis()),
		ManifestList: fmt.Sprintf("%s/%s-snap-%d.avro", fileio.MetadataLocation(meta), w.name, w.id),
		SchemaID:     new(meta.CurrentSchema().ID),
		Summary:      w.counts.summary(parent),
	}
	if draft.SameRows {
		snapshot.Summary.Operation = table.OpReplace
	}
	maps.Copy(snapshot.Summary.Properties, summary)
	if parent != nil {
		snapshot.ParentSnapshotID = &parent.SnapshotID
	}
	if meta.Version() > 1 {
		snapshot.SequenceNumber = meta.LastSequenceNumber() + 1
	}
	_, err = w.Stores.Write(ctx, snapshot.ManifestList, func(out io.Writer) error {
		var list bytes.Buffer
		if err := w.encodeList(&list, snapshot, append(added, inherited...)); err != nil {
			return err
		}
		_, err := out.Write(withHeader(list.Bytes(), draft.Header))
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("write the manifest list: %w", err)
	}
	return snapshot, nil
}

// encodeList writes the manifest list, and records in snapshot the row ids that the list assigns.
func (w *writer) encodeList(out io.Writer, snapshot *table.Snapshot, manifests []iceberg.ManifestFile) error {
	if w.Meta.Version() < 3 {
		return iceberg.WriteManifestList(w.Meta.Version(), out, w.id, snapshot.ParentSnapshotID,
			&snapshot.SequenceNumber, 0, manifests)
	}
	first := w.Meta.NextRowID()
	list, err := iceberg.NewManifestListWriterV3(out, w.id, snapshot.SequenceNumber, first, snapshot.ParentSnapshotID)
	if err != nil {
		return err
	}
	if err := list.AddManifests(manifests); err != nil {
		return err
	}
	snapshot.FirstRowID, snapshot.AddedRows = &first, new(*list.NextRowID()-first)
	return list.Close()
}

// Updates returns the updates that make snapshot the head of the branch that meta shows, and the requirement that the
// branch is still at its parent.
func Updates(meta table.Metadata, snapshot *table.Snapshot) ([]table.Requirement, []table.Update) {
	name, pin := branch.Name(meta), snapshot.ParentSnapshotID
	ref, exists := branch.Ref(meta)
	if !exists && name != table.MainBranch {
		pin = nil
	}
	ref.SnapshotRefType = table.BranchRef
	return []table.Requirement{table.AssertRefSnapshotID(name, pin)}, []table.Update{
		table.NewAddSnapshotUpdate(snapshot),
		branch.Set(name, ref, snapshot.SnapshotID),
	}
}
