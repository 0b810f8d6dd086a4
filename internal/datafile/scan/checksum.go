package scan

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/thrift/lib/go/thrift"
)

const maxHeaderBytes = 4 << 20

// verifyChecksums checks a column chunk's page checksums, which the Parquet library ignores.
// Otherwise damaged values would be written with a valid checksum, and the original file deleted.
func verifyChecksums(ctx context.Context, stored io.ReaderAt, chunk *metadata.ColumnChunkMetaData) error {
	start, size := chunk.DataPageOffset(), chunk.TotalCompressedSize()
	if chunk.HasDictionaryPage() && chunk.DictionaryPageOffset() > 0 {
		start = min(start, chunk.DictionaryPageOffset())
	}
	pages := bufio.NewReaderSize(io.NewSectionReader(stored, start, size), int(min(size, 64<<10)))
	headers := thrift.NewTCompactProtocolConf(&thrift.StreamTransport{Reader: pages},
		&thrift.TConfiguration{MaxMessageSize: maxHeaderBytes})
	for page := 0; ctx.Err() == nil; page++ {
		if _, err := pages.Peek(1); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		length, want, err := readPageHeader(ctx, headers)
		if err != nil {
			return fmt.Errorf("the header of page %d: %w", page, err)
		}
		if want == nil {
			return nil // A writer gives checksums to all pages or to none.
		}
		sum := crc32.NewIEEE()
		for length > 0 {
			data, err := pages.Peek(min(length, pages.Size()))
			if err != nil {
				return fmt.Errorf("page %d: %w", page, err)
			}
			_, _ = sum.Write(data)          // A hash cannot fail,
			_, _ = pages.Discard(len(data)) // nor can discarding what was peeked at.
			length -= len(data)
		}
		if int32(sum.Sum32()) != *want {
			return fmt.Errorf("page %d does not match its checksum, so the file is damaged", page)
		}
	}
	return ctx.Err()
}

// readPageHeader reads a PageHeader of parquet.thrift.
func readPageHeader(ctx context.Context, in *thrift.TCompactProtocol) (length int, checksum *int32, err error) {
	const lengthField, checksumField = 3, 4
	if _, err := in.ReadStructBegin(ctx); err != nil {
		return 0, nil, err
	}
	for {
		_, typ, id, err := in.ReadFieldBegin(ctx)
		var value int32
		switch {
		case err != nil:
		case typ == thrift.STOP:
			return length, checksum, in.ReadStructEnd(ctx)
		case typ == thrift.I32:
			value, err = in.ReadI32(ctx)
		default:
			err = in.Skip(ctx, typ)
		}
		switch {
		case err != nil:
			return 0, nil, err
		case id == lengthField:
			length = int(value)
		case id == checksumField:
			checksum = &value
		}
	}
}
