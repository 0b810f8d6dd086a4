package posdelete

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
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

const (
	puffinMagic = "PFA1"
	// rowPositionFieldID is the metadata column _pos. Iceberg's Java library names it as the field of a vector.
	rowPositionFieldID = 2147483645
)

// vector is an encoded deletion vector, and its description.
type vector struct {
	file *control.File
	blob []byte
}

func encodeVector(positions *roaring64.Bitmap) ([]byte, error) {
	// Both libraries have Roaring's portable format, which converts faster than the positions one by one.
	portable, err := positions.ToBytes()
	if err != nil {
		return nil, err
	}
	bitmap, err := dv.DeserializeRoaringPositionBitmap(portable)
	if err != nil {
		return nil, err
	}
	return dv.SerializeDV(bitmap)
}

// encodePuffin returns a Puffin file of some vectors, and records the place of each in its description.
//
// The layout avoids a fault of DuckDB 1.5. Its cache extends a read over the bytes up to the next cached range, unless
// they outnumber the read's own, and then takes the first vector of that range for any other in it. So the vectors are
// in order of size, with a spare byte between two of equal size. The library's writer cannot leave that byte.
func encodePuffin(vectors []vector) ([]byte, error) {
	slices.SortStableFunc(vectors, func(a, b vector) int { return len(a.blob) - len(b.blob) })
	content, footer := []byte(puffinMagic), puffin.Footer{Properties: map[string]string{puffin.CreatedBy: "icefence"}}
	for i, v := range vectors {
		if i > 0 && len(v.blob) == len(vectors[i-1].blob) {
			content = append(content, 0)
		}
		v.file.ContentOffset, v.file.ContentBytes = int64(len(content)), int64(len(v.blob))
		content = append(content, v.blob...)
		const inherited = -1
		footer.Blobs = append(footer.Blobs, puffin.BlobMetadata{
			Type: puffin.BlobTypeDeletionVector, Fields: []int32{rowPositionFieldID}, SnapshotID: inherited,
			SequenceNumber: inherited, Offset: v.file.ContentOffset, Length: v.file.ContentBytes,
			Properties: map[string]string{
				"referenced-data-file": v.file.ReferencedDataFile, "cardinality": strconv.FormatInt(v.file.Rows, 10),
			},
		})
	}
	payload, err := json.Marshal(footer)
	if err != nil {
		return nil, err
	}
	content = append(append(content, puffinMagic...), payload...)
	content = binary.LittleEndian.AppendUint32(content, uint32(len(payload)))
	const noFlags = 0
	return append(binary.LittleEndian.AppendUint32(content, noFlags), puffinMagic...), nil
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
	bitmap, err := dv.DeserializeDV(blob, file.Rows)
	if err != nil {
		return nil, err
	}
	var portable bytes.Buffer
	if err := bitmap.Serialize(&portable); err != nil {
		return nil, err
	}
	positions := roaring64.New()
	_, err = positions.ReadFrom(&portable)
	return positions, err
}
