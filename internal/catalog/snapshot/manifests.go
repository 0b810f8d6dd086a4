package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/internal/catalog/fileio"
)

// add writes one manifest for each run of files with the same partition spec and kind of content.
func (w *writer) add(
	ctx context.Context, files iter.Seq2[iceberg.DataFile, error],
) (manifests []iceberg.ManifestFile, err error) {
	next, stop := iter.Pull2(files)
	defer stop()
	file, refused, more := next()
	for more && refused == nil {
		specID, content := file.SpecID(), contentOf(file)
		fill := func(out *iceberg.ManifestWriter) error {
			for more && refused == nil && file.SpecID() == specID && contentOf(file) == content {
				w.counts.add(file)
				entry := iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &w.id, nil, nil, file)
				if err := out.Add(entry); err != nil {
					return err
				}
				file, refused, more = next()
			}
			return refused
		}
		manifest, err := w.writeManifest(ctx, specID, content, fill)
		if err != nil {
			return nil, cmp.Or(refused, err)
		}
		manifests = append(manifests, manifest)
	}
	return manifests, refused
}

func contentOf(file iceberg.DataFile) iceberg.ManifestContent {
	if file.ContentType() == iceberg.EntryContentData {
		return iceberg.ManifestContentData
	}
	return iceberg.ManifestContentDeletes
}

// inherit returns the parent's manifests, less the removed files.
func (w *writer) inherit(ctx context.Context, parent *table.Snapshot, draft Draft) ([]iceberg.ManifestFile, error) {
	if parent == nil {
		return nil, nil
	}
	manifests, err := parent.Manifests(w.Stores.IO(ctx))
	if err != nil {
		return nil, fmt.Errorf("read the manifest list of snapshot %d: %w", parent.SnapshotID, err)
	}
	manifests = slices.DeleteFunc(manifests, w.isSpent)
	if len(draft.Removed)+len(draft.Deletes)+len(draft.RemovedDeletes) > 0 {
		if manifests, err = w.without(ctx, manifests, draft); err != nil {
			return nil, err
		}
	}
	if found := w.counts[deletedDataFiles]; found != int64(len(draft.Removed)) {
		return nil, fmt.Errorf("snapshot %d names the %d files to remove %d times",
			parent.SnapshotID, len(draft.Removed), found)
	}
	return w.merge(ctx, manifests), nil
}

// isSpent reports whether a manifest holds only deleted entries.
// It trusts only the group's own manifests, since some engines write zero counts for live files.
func (w *writer) isSpent(manifest iceberg.ManifestFile) bool {
	_, ours := w.Owner.CreatedMs(manifest.FilePath())
	return ours && manifest.DeletedDataFiles() > 0 && manifest.AddedDataFiles() == 0 &&
		manifest.ExistingDataFiles() == 0
}

// without marks the entries that the draft removes as deleted. It merges the manifests that it changes, where they have
// the same spec and content.
func (w *writer) without(
	ctx context.Context, manifests []iceberg.ManifestFile, draft Draft,
) ([]iceberg.ManifestFile, error) {
	outdated := draft.Outdated()
	goes := func(entry iceberg.ManifestEntry) bool {
		file := entry.DataFile()
		if file.ContentType() == iceberg.EntryContentData {
			return draft.Removed[file.FilePath()]
		}
		referenced := Referenced(file)
		return outdated[referenced] || draft.RemovedDeletes[DeleteID{file.FilePath(), referenced}]
	}
	var result []iceberg.ManifestFile
	for _, ofKind := range byKind(manifests) {
		// pending holds the entries of a run of changed manifests. result[at] is the first manifest of the run.
		var pending []iceberg.ManifestEntry
		var at int
		var pendingBytes int64
		flush := func() (err error) {
			if len(pending) > 0 {
				result[at], err = w.rewrite(ctx, result[at], pending, goes)
			}
			pending, pendingBytes = nil, 0
			return err
		}
		for _, manifest := range ofKind {
			entries, err := w.entriesAtRisk(ctx, manifest, draft)
			if err != nil {
				return nil, err
			}
			if !slices.ContainsFunc(entries, goes) {
				result = append(result, manifest)
				continue
			}
			if len(pending) == 0 || pendingBytes+manifest.Length() > w.targetBytes() {
				if err := flush(); err != nil {
					return nil, err
				}
				at, result = len(result), append(result, manifest)
			}
			pending, pendingBytes = append(pending, entries...), pendingBytes+manifest.Length()
		}
		if err := flush(); err != nil {
			return nil, err
		}
	}
	return result, nil
}

// entriesAtRisk returns a manifest's live entries, or none if the draft cannot remove any of them.
func (w *writer) entriesAtRisk(
	ctx context.Context, manifest iceberg.ManifestFile, draft Draft,
) (entries []iceberg.ManifestEntry, _ error) {
	isData := manifest.ManifestContent() == iceberg.ManifestContentData
	if draft.Untouched[manifest.FilePath()] || isData && len(draft.Removed) == 0 {
		return nil, nil
	}
	for entry, err := range manifest.Entries(w.Stores.IO(ctx), true) {
		if err != nil {
			return nil, fmt.Errorf("read manifest %s: %w", manifest.FilePath(), err)
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

func (w *writer) rewrite(
	ctx context.Context, like iceberg.ManifestFile, entries []iceberg.ManifestEntry,
	goes func(iceberg.ManifestEntry) bool,
) (iceberg.ManifestFile, error) {
	fill := func(out *iceberg.ManifestWriter) error {
		for _, entry := range entries {
			write := out.Existing
			if goes(entry) {
				write = out.Delete
				w.counts.remove(entry.DataFile())
			}
			if err := write(entry); err != nil {
				return err
			}
		}
		return nil
	}
	return w.writeManifest(ctx, like.PartitionSpecID(), like.ManifestContent(), fill)
}

func (w *writer) writeManifest(
	ctx context.Context, specID int32, content iceberg.ManifestContent, fill func(*iceberg.ManifestWriter) error,
) (iceberg.ManifestFile, error) {
	spec := w.Meta.PartitionSpecByID(int(specID))
	if spec == nil {
		return nil, fmt.Errorf("a manifest has partition spec %d, which the table does not have", specID)
	}
	location := fmt.Sprintf("%s/%s-m%d.avro", fileio.MetadataLocation(w.Meta), w.name, w.manifests)
	w.manifests++
	var manifest *iceberg.ManifestWriter
	size, err := w.Stores.Write(ctx, location, func(out io.Writer) (err error) {
		manifest, err = iceberg.NewManifestWriter(w.Meta.Version(), out, withAvroNames(spec),
			SchemaFor(w.Meta, spec), w.id, iceberg.WithManifestWriterContent(content))
		if err != nil {
			return err
		}
		if err := fill(manifest); err != nil {
			return err
		}
		return manifest.Close()
	})
	if err != nil {
		return nil, fmt.Errorf("write a manifest: %w", err)
	}
	written, err := manifest.ToManifestFile(location, size)
	if err != nil {
		return nil, err
	}
	return withEmptyBounds(written), nil
}

// withEmptyBounds corrects a new manifest's partition summaries. iceberg-go would store the bound "" as null, which
// readers take to mean that all values are NULL, so every filtered read would skip the manifest.
func withEmptyBounds(m iceberg.ManifestFile) iceberg.ManifestFile {
	summaries := m.Partitions()
	for _, summary := range summaries {
		for _, bound := range []*[]byte{summary.LowerBound, summary.UpperBound} {
			if bound != nil && *bound == nil {
				*bound = []byte{}
			}
		}
	}
	return iceberg.NewManifestFile(m.Version(), m.FilePath(), m.Length(), m.PartitionSpecID(), m.SnapshotID()).
		Content(m.ManifestContent()).SequenceNum(m.SequenceNum(), m.MinSequenceNum()).Partitions(summaries).
		AddedFiles(m.AddedDataFiles()).ExistingFiles(m.ExistingDataFiles()).DeletedFiles(m.DeletedDataFiles()).
		AddedRows(m.AddedRows()).ExistingRows(m.ExistingRows()).DeletedRows(m.DeletedRows()).Build()
}
