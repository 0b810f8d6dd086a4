package datafile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"

	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// footerTemplate has the parts of a FileMetaData that follow from the schema, already in Thrift's compact protocol.
// Building and serialising the whole footer for each file would cost more than encoding a small file's rows.
type footerTemplate struct {
	// head ends before num_rows, and tail begins after row_groups.
	head, tail []byte
	columns    []footerColumn
}

type footerColumn struct {
	physical pq.Type
	signed   bool
	// path is the list path_in_schema.
	path thrift
}

// newFooterTemplate cuts up arrow-go's footer of a file with no rows.
func newFooterTemplate(of *schema.Schema) (*footerTemplate, error) {
	empty, err := metadata.NewFileMetadataBuilder(of, pq.NewWriterProperties(pq.WithCreatedBy(createdBy)), nil).Finish()
	if err != nil {
		return nil, err
	}
	var whole bytes.Buffer
	if _, err := empty.WriteTo(&whole, nil); err != nil {
		return nil, err
	}
	text, noRows := bytes.Clone(whole.Bytes()), appendRowGroups(nil, 0, 0)
	at := bytes.LastIndex(text, noRows)
	if at < 0 {
		return nil, errors.New("the footer of an empty file has an unknown form")
	}
	t := &footerTemplate{head: text[:at], tail: text[at+len(noRows):], columns: make([]footerColumn, of.NumColumns())}
	for i := range t.columns {
		stored := of.Column(i)
		names := schema.ColumnPathFromNode(stored.SchemaNode())
		path := thrift(nil).listOf(len(names), thriftBinary)
		for _, name := range names {
			path = append(binary.AppendUvarint(path, uint64(len(name))), name...)
		}
		t.columns[i] = footerColumn{stored.PhysicalType(), stored.SortOrder() == schema.SortSIGNED, path}
	}
	return t, nil
}

// thrift is a message in Thrift's compact protocol. A field starts with the step from the previous field's id.
type thrift []byte

// The protocol's types.
const thriftI16, thriftI32, thriftI64, thriftBinary, thriftList, thriftStruct = 4, 5, 6, 8, 9, 12

func (t thrift) field(step, typ byte) thrift { return append(t, step<<4|typ) }

func (t thrift) number(step, typ byte, n int64) thrift {
	return binary.AppendVarint(t.field(step, typ), n)
}

func (t thrift) binary(step byte, data []byte) thrift {
	return append(binary.AppendUvarint(t.field(step, thriftBinary), uint64(len(data))), data...)
}

func (t thrift) listOf(count int, typ byte) thrift {
	if count < 15 {
		return append(t, byte(count)<<4|typ)
	}
	return binary.AppendUvarint(append(t, 15<<4|typ), uint64(count))
}

func (t thrift) stop() thrift { return append(t, 0) }

// appendRowGroups appends num_rows, and the start of row_groups.
func appendRowGroups(t thrift, rows int64, groups int) thrift {
	return t.number(1, thriftI64, rows).field(1, thriftList).listOf(groups, thriftStruct)
}

// appendRowGroup appends the RowGroup of complete chunks, which lie in the file from the offset start on.
func (f *File) appendRowGroup(t thrift, start int64) thrift {
	t = t.field(1, thriftList).listOf(len(f.open), thriftStruct)
	at, uncompressed := start, int64(0)
	for i := range f.open {
		c := &f.open[i]
		t = c.appendColumnChunk(t, &f.footer.columns[i], f.Format.Compression, at)
		at, uncompressed = at+c.compressed, uncompressed+c.uncompressed
	}
	return t.number(1, thriftI64, uncompressed).number(1, thriftI64, int64(f.openRows)).
		number(2, thriftI64, start).number(1, thriftI64, at-start).
		number(1, thriftI16, int64(min(len(f.splits), math.MaxInt16))).stop()
}

func (c *chunk) appendColumnChunk(t thrift, of *footerColumn, codec compress.Compression, start int64) thrift {
	type pageCount struct {
		dictionary bool
		encoding   pq.Encoding
		pages      int32
	}
	// Readers skip a row group by its dictionary only if these counts say that no page is plain.
	counts, encodings := make([]pageCount, 0, 4), make([]pq.Encoding, 0, 4)
	if c.dictionaryBytes > 0 {
		counts = append(counts, pageCount{true, pq.Encodings.Plain, 1},
			pageCount{false, pq.Encodings.RLEDict, c.indexedPages})
		encodings = append(encodings, pq.Encodings.RLEDict)
	}
	if c.plainPages > 0 {
		counts = append(counts, pageCount{false, pq.Encodings.Plain, c.plainPages})
	}
	if c.plainPages > 0 || c.dictionaryBytes > 0 {
		encodings = append(encodings, pq.Encodings.Plain)
	}
	if c.deltaPages > 0 {
		counts = append(counts, pageCount{false, pq.Encodings.DeltaBinaryPacked, c.deltaPages})
		encodings = append(encodings, pq.Encodings.DeltaBinaryPacked)
	}

	t = t.number(2, thriftI64, start).field(1, thriftStruct).number(1, thriftI32, int64(of.physical))
	t = t.field(1, thriftList).listOf(len(encodings)+1, thriftI32)
	for _, encoding := range append(encodings, pq.Encodings.RLE) {
		t = binary.AppendVarint(t, int64(encoding))
	}
	t = append(t.field(1, thriftList), of.path...)
	t = t.number(1, thriftI32, int64(codec)).number(1, thriftI64, c.stats.values).
		number(1, thriftI64, c.uncompressed).number(1, thriftI64, c.compressed).
		number(2, thriftI64, start+c.dictionaryBytes)
	if c.dictionaryBytes > 0 {
		t = t.number(2, thriftI64, start).field(1, thriftStruct)
	} else {
		t = t.field(3, thriftStruct)
	}
	t = c.appendStatistics(t, of).field(1, thriftList).listOf(len(counts), thriftStruct)
	for _, count := range counts {
		pageType := int64(dataPage)
		if count.dictionary {
			pageType = dictionaryPage
		}
		t = t.number(1, thriftI32, pageType).number(1, thriftI32, int64(count.encoding)).
			number(1, thriftI32, int64(count.pages)).stop()
	}
	return t.stop().stop()
}

func (c *chunk) appendStatistics(t thrift, of *footerColumn) thrift {
	var room [16]byte
	lower, upper, bounded := c.stats.footerBounds(c.node, of.physical, room[:0])
	if bounded && of.signed && !c.node.InBytes {
		// Older readers know only these two fields, which they compare as signed.
		t = t.binary(1, upper).binary(1, lower).number(1, thriftI64, c.stats.nulls)
	} else {
		t = t.number(3, thriftI64, c.stats.nulls)
	}
	if bounded {
		t = t.binary(2, upper).binary(1, lower)
	}
	return t.stop()
}
