package retyped

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/parquet/file"
	parquetschema "github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/icefence/icefence/internal/catalog/fileio"
	"github.com/icefence/icefence/internal/retype"
	"github.com/icefence/icefence/internal/tablefmt"
)

const readsAtOnce = 8

// Unconverted is a live data file that has values in a replaced field, and lacks the field in its place.
type Unconverted struct {
	Path    string
	Parquet bool
}

// Finder finds the files that some swaps need rewritten. It reads each manifest and each footer once.
// It is safe for concurrent use.
type Finder struct {
	fields []swapped

	mu        sync.Mutex
	manifests map[string][]Unconverted
	// footers says, of each file that only its footer could tell about, whether it is unconverted.
	footers map[string]bool
}

// swapped is one swap, as the ids that a file may name.
type swapped struct {
	// next holds the ids of and inside the new field, and old those of the replaced field and of its predecessors.
	next, old []int
	// nullable is the leaf whose being NULL in every row means that the old field holds nothing, or 0.
	nullable int
}

func idsOf(field iceberg.NestedField) (ids []int) {
	for _, inner := range retype.Within(field) {
		ids = append(ids, inner.ID)
	}
	return ids
}

// NewFinder returns a finder for swaps that have been made in the current schema, or are to be.
func NewFinder(current *iceberg.Schema, columns tablefmt.Columns, swaps []retype.Swap) *Finder {
	f := &Finder{footers: map[string]bool{}}
	rescued, _ := columns.FindRescued(current)
	for _, swap := range swaps {
		s := swapped{next: idsOf(swap.New), old: append(idsOf(swap.Old), columns.Predecessors(swap.Old.ID)...)}
		isSwapped := func(field iceberg.NestedField) bool { return field.ID == swap.Old.ID || field.ID == swap.New.ID }
		// A NULL leaf does not tell a NULL container from an empty one, and may be all that a file has of its struct.
		switch old := swap.Old.Type.(type) {
		case *iceberg.MapType:
			if isSwapped(rescued) {
				s.nullable = old.KeyID
			}
		case iceberg.PrimitiveType:
			if slices.ContainsFunc(current.Fields(), isSwapped) {
				s.nullable = swap.Old.ID
			}
		}
		f.fields = append(f.fields, s)
	}
	return f
}

// SameAs reports whether two finders give the same answers.
func (f *Finder) SameAs(other *Finder) bool {
	return other != nil && slices.EqualFunc(f.fields, other.fields, func(a, b swapped) bool {
		return slices.Equal(a.next, b.next) && slices.Equal(a.old, b.old) && a.nullable == b.nullable
	})
}

// Find returns the current snapshot's unconverted files.
func (f *Finder) Find(ctx context.Context, stores fileio.Stores, view table.Metadata) ([]Unconverted, error) {
	head := view.CurrentSnapshot()
	if head == nil || len(f.fields) == 0 {
		return nil, nil
	}
	manifests, err := head.Manifests(stores.IO(ctx))
	if err != nil {
		return nil, fmt.Errorf("read the manifest list of snapshot %d: %w", head.SnapshotID, err)
	}
	f.mu.Lock()
	known := f.manifests
	f.mu.Unlock()
	read := map[string][]Unconverted{}
	for _, manifest := range manifests {
		found, cached := known[manifest.FilePath()]
		if !cached && manifest.ManifestContent() == iceberg.ManifestContentData {
			if found, err = f.inManifest(ctx, stores, manifest); err != nil {
				return nil, err
			}
		}
		read[manifest.FilePath()] = found
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.manifests = read
	return slices.Concat(slices.Collect(maps.Values(read))...), nil
}

func (f *Finder) inManifest(
	ctx context.Context, stores fileio.Stores, manifest iceberg.ManifestFile,
) (found []Unconverted, _ error) {
	var mu sync.Mutex
	reads, inner := errgroup.WithContext(ctx)
	reads.SetLimit(readsAtOnce)
	for entry, err := range manifest.Entries(stores.IO(inner), true) {
		if err != nil {
			reads.Go(func() error { return fmt.Errorf("read manifest %.300q: %w", manifest.FilePath(), err) })
			break
		}
		reads.Go(func() error {
			data := entry.DataFile()
			lacks, err := f.lacks(inner, stores, data)
			mu.Lock()
			defer mu.Unlock()
			if lacks {
				found = append(found, Unconverted{data.FilePath(), data.FileFormat() == iceberg.ParquetFile})
			}
			return err
		})
	}
	err := reads.Wait()
	return found, err
}

// lacks reports whether a file needs a new field that it does not have. A manifest entry that says nothing of a
// field proves nothing, since a column may have no metrics. The file's footer then decides.
func (f *Finder) lacks(ctx context.Context, stores fileio.Stores, data iceberg.DataFile) (bool, error) {
	sizes, values, nulls := data.ColumnSizes(), data.ValueCounts(), data.NullValueCounts()
	var unsure []swapped
	for _, s := range f.fields {
		switch {
		case hasAny(sizes, s.next), values[s.nullable] > 0 && values[s.nullable] == nulls[s.nullable]:
		case hasAny(sizes, s.old), data.FileFormat() != iceberg.ParquetFile:
			return true, nil
		default:
			unsure = append(unsure, s)
		}
	}
	f.mu.Lock()
	lacks, known := f.footers[data.FilePath()]
	f.mu.Unlock()
	if known || len(unsure) == 0 {
		return lacks, nil
	}
	held, err := fieldsOf(ctx, stores, data.FilePath())
	if err != nil {
		return false, fmt.Errorf("read the footer of %.300q: %w", data.FilePath(), err)
	}
	// A file with no field ids is read by name, and so may hold any field.
	lacks = len(held) == 0 ||
		slices.ContainsFunc(unsure, func(s swapped) bool { return hasAny(held, s.old) && !hasAny(held, s.next) })
	f.mu.Lock()
	defer f.mu.Unlock()
	f.footers[data.FilePath()] = lacks
	return lacks, nil
}

func hasAny[V any](held map[int]V, ids []int) bool {
	return slices.ContainsFunc(ids, func(id int) bool {
		_, found := held[id]
		return found
	})
}

// fieldsOf returns the field ids in a Parquet file's schema.
func fieldsOf(ctx context.Context, stores fileio.Stores, path string) (map[int]bool, error) {
	stored, err := stores.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = stored.Close() }()
	reader, err := file.NewParquetReader(stored)
	if err != nil {
		return nil, err
	}
	ids := map[int]bool{}
	var visit func(parquetschema.Node)
	visit = func(node parquetschema.Node) {
		if node.FieldID() > 0 {
			ids[int(node.FieldID())] = true
		}
		if group, nests := node.(*parquetschema.GroupNode); nests {
			for i := range group.NumFields() {
				visit(group.Field(i))
			}
		}
	}
	visit(reader.MetaData().Schema.Root())
	return ids, nil
}
