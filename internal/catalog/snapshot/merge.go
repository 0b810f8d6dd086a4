package snapshot

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// merge joins small manifests, by the same table properties and rule as Java.
// Merging only saves time later, so a failure leaves the manifests as they are.
func (w *writer) merge(ctx context.Context, manifests []iceberg.ManifestFile) []iceberg.ManifestFile {
	properties := w.Meta.Properties()
	if !properties.GetBool(table.ManifestMergeEnabledKey, w.Merge) {
		return manifests
	}
	targetBytes := w.targetBytes()
	minCount := properties.GetInt(table.ManifestMinMergeCountKey, table.ManifestMinMergeCountDefault)

	var merged []iceberg.ManifestFile
	for _, ofKind := range byKind(manifests) {
		for i, bin := range pack(ofKind, targetBytes) {
			// The newest bin still grows, so it is merged only once it has minCount manifests.
			if len(bin) > 1 && (i > 0 || len(bin) >= minCount) {
				bin = w.joinOlder(ctx, bin)
			}
			merged = append(merged, bin...)
		}
	}
	return merged
}

// byKind groups the manifests that can be merged with one another: those of one content and one spec. Data comes before
// deletes, and newer specs come first.
func byKind(manifests []iceberg.ManifestFile) (kinds [][]iceberg.ManifestFile) {
	compare := func(a, b iceberg.ManifestFile) int {
		return cmp.Or(cmp.Compare(a.ManifestContent(), b.ManifestContent()),
			cmp.Compare(b.PartitionSpecID(), a.PartitionSpecID()))
	}
	for _, manifest := range slices.SortedStableFunc(slices.Values(manifests), compare) {
		if last := len(kinds) - 1; last >= 0 && compare(kinds[last][0], manifest) == 0 {
			kinds[last] = append(kinds[last], manifest)
		} else {
			kinds = append(kinds, []iceberg.ManifestFile{manifest})
		}
	}
	return kinds
}

func (w *writer) targetBytes() int64 {
	return w.Meta.Properties().GetInt64(table.ManifestTargetSizeBytesKey, table.ManifestTargetSizeBytesDefault)
}

// pack cuts manifests, which are newest first, into runs of about targetBytes. It fills the oldest run first.
func pack(manifests []iceberg.ManifestFile, targetBytes int64) [][]iceberg.ManifestFile {
	var bins [][]iceberg.ManifestFile
	for end := len(manifests); end > 0; {
		start := end - 1
		for size := manifests[start].Length(); start > 0 && size+manifests[start-1].Length() <= targetBytes; start-- {
			size += manifests[start-1].Length()
		}
		bins = append(bins, manifests[start:end])
		end = start
	}
	slices.Reverse(bins)
	return bins
}

// joinOlder leaves alone the manifests that this snapshot has rewritten, since a merge would drop their
// deleted entries.
func (w *writer) joinOlder(ctx context.Context, bin []iceberg.ManifestFile) (result []iceberg.ManifestFile) {
	var older []iceberg.ManifestFile
	for _, manifest := range bin {
		if manifest.SnapshotID() == w.id {
			result = append(result, manifest)
		} else {
			older = append(older, manifest)
		}
	}
	if len(older) < 2 {
		return bin
	}
	return append(result, w.join(ctx, older)...)
}

func (w *writer) join(ctx context.Context, bin []iceberg.ManifestFile) []iceberg.ManifestFile {
	fill := func(out *iceberg.ManifestWriter) error {
		for _, manifest := range bin {
			for entry, err := range manifest.Entries(w.Stores.IO(ctx), true) {
				if err == nil {
					err = out.Existing(entry)
				}
				if err != nil {
					return err
				}
			}
		}
		return nil
	}
	joined, err := w.writeManifest(ctx, bin[0].PartitionSpecID(), bin[0].ManifestContent(), fill)
	switch {
	case errors.Is(err, iceberg.ErrEmptyManifest):
		return nil
	case err != nil:
		w.Log.Warn().Err(err).Int("manifests", len(bin)).
			Msg("manifests could not be merged; committing them as they are")
		return bin
	}
	return []iceberg.ManifestFile{joined}
}
