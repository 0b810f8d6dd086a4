package posdelete

import (
	"context"
	"errors"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/store"
)

// The columns of a position delete file.
const (
	FilePathFieldID = 2147483546
	posFieldID      = 2147483545
)

// pageBytes is the most memory that the pages of one file may take. Engines write pages of about 1 MiB.
const pageBytes = 256 << 20

// fileSchema has optional columns, since some engines write them so.
var fileSchema = iceberg.NewSchema(0,
	iceberg.NestedField{ID: FilePathFieldID, Name: "file_path", Type: iceberg.PrimitiveTypes.String},
	iceberg.NestedField{ID: posFieldID, Name: "pos", Type: iceberg.PrimitiveTypes.Int64},
)

// readParquet returns the positions of each use, by data file. It skips the column of paths if the whole file is known
// to refer to one data file.
func readParquet(
	ctx context.Context, storeOf func(string) (store.Store, error), uses []use,
) (map[string]*roaring64.Bitmap, error) {
	deletes, found := uses[0].deletes, map[string]*roaring64.Bitmap{}
	for _, u := range uses {
		found[u.dataFile] = roaring64.New()
	}
	columns := []int{posFieldID}
	if deletes.ReferencedDataFile == "" {
		columns = append(columns, FilePathFieldID)
	}
	specs := []iceberg.PartitionSpec{*iceberg.UnpartitionedSpec}
	projection, err := scan.Project(dest.Table{Schema: fileSchema, Specs: specs, StoreOf: storeOf}, columns...)
	if err != nil {
		return nil, err
	}
	var positions []uint64
	input := scan.Input{File: control.File{Path: deletes.Path, Rows: deletes.Rows}, Limit: pageBytes}
	return found, projection.Read(ctx, input, func(batch *scan.Batch) error {
		if slices.ContainsFunc(columns, func(id int) bool { return batch.Leaf(id).Values() != batch.Rows }) {
			return &scan.Error{Path: deletes.Path, Lasting: true, Err: errors.New("a row lacks file_path or pos")}
		}
		positions = positions[:0]
		for _, position := range batch.Leaf(posFieldID).Nums {
			positions = append(positions, uint64(position))
		}
		if deletes.ReferencedDataFile != "" {
			found[deletes.ReferencedDataFile].AddMany(positions)
			return nil
		}
		paths := batch.Cursor(FilePathFieldID)
		for _, position := range positions {
			path, _ := paths.Next()
			if deleted := found[string(path.Bytes)]; deleted != nil {
				deleted.Add(position)
			}
		}
		return nil
	})
}
