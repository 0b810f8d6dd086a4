package posdelete

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go/puffin"
	"github.com/apache/iceberg-go/table/dv"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/store"
)

// rowPositionFieldID is the metadata column _pos. Iceberg's Java library names it as the field of a vector.
const rowPositionFieldID = 2147483645

// addVector appends a deletion vector to the open Puffin file, and records its place in file.
func (w *Writer) addVector(file *control.File, positions *roaring64.Bitmap) error {
	// Both libraries have Roaring's portable format, which converts faster than the positions one by one.
	portable, err := positions.ToBytes()
	if err != nil {
		return err
	}
	vector, err := dv.DeserializeRoaringPositionBitmap(portable)
	if err != nil {
		return err
	}
	blob, err := dv.SerializeDV(vector)
	if err != nil {
		return err
	}
	if w.vectors == nil {
		if w.vectors, err = puffin.NewWriter(w.content); err != nil {
			return err
		}
		if err := w.vectors.SetCreatedBy("icefence"); err != nil {
			return err
		}
	}
	const inherited = -1
	place, err := w.vectors.AddBlob(puffin.BlobMetadataInput{
		Type: puffin.BlobTypeDeletionVector, SnapshotID: inherited, SequenceNumber: inherited,
		Fields: []int32{rowPositionFieldID},
		Properties: map[string]string{
			"referenced-data-file": file.ReferencedDataFile, "cardinality": strconv.FormatInt(file.Rows, 10),
		},
	}, blob)
	file.ContentOffset, file.ContentBytes = place.Offset, place.Length
	return err
}

// readVectors returns the positions of each use of one Puffin file, by data file.
func readVectors(
	ctx context.Context, storeOf func(string) (store.Store, error), uses []use,
) (map[string]*roaring64.Bitmap, error) {
	location := uses[0].deletes.Path
	source, err := storeOf(location)
	if err != nil {
		return nil, err
	}
	reader, err := source.Open(ctx, location)
	if err != nil {
		return nil, err
	}
	defer func() { _ = reader.Close() }()
	// A store reads ahead, so vectors that are read in order take few requests.
	slices.SortFunc(uses, func(a, b use) int { return cmp.Compare(a.deletes.ContentOffset, b.deletes.ContentOffset) })
	found := map[string]*roaring64.Bitmap{}
	for _, u := range uses {
		if found[u.dataFile], err = readVector(reader, u.deletes); err != nil {
			return nil, fmt.Errorf("read %.300s at offset %d: %w", location, u.deletes.ContentOffset, err)
		}
	}
	return found, nil
}

// readVector reads a deletion vector from its Puffin file, and checks its checksum and its number of positions.
func readVector(from io.ReaderAt, file control.File) (*roaring64.Bitmap, error) {
	if file.ContentOffset < 0 || file.ContentBytes > min(file.Bytes-file.ContentOffset, puffin.DefaultMaxBlobSize) {
		return nil, fmt.Errorf("it cannot have a vector of %d bytes there", file.ContentBytes)
	}
	blob := make([]byte, file.ContentBytes)
	if _, err := io.ReadFull(io.NewSectionReader(from, file.ContentOffset, file.ContentBytes), blob); err != nil {
		return nil, err
	}
	vector, err := dv.DeserializeDV(blob, file.Rows)
	if err != nil {
		return nil, err
	}
	var portable bytes.Buffer
	if err := vector.Serialize(&portable); err != nil {
		return nil, err
	}
	positions := roaring64.New()
	_, err = positions.ReadFrom(&portable)
	return positions, err
}
