package commit

import (
	"errors"
	"fmt"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/posdelete"
)

// vectorID is where a deletion vector starts.
type vectorID struct {
	path   string
	offset int64
}

// deleteFile checks the description of a position delete file or a deletion vector by itself, and returns its entry.
func (r *validator) deleteFile(file control.File) (iceberg.DataFile, error) {
	if err := r.claimDeletes(file); err != nil {
		return nil, err
	}
	found, err := r.layoutOf(file)
	if err != nil {
		return nil, err
	}
	entry, err := found.deleteFile(file)
	if err != nil {
		return nil, badFiles("%.300q: %w", file.Path, err)
	}
	return entry, nil
}

// claimDeletes is [validator.claim], except that many vectors may be in one Puffin file.
func (r *validator) claimDeletes(file control.File) error {
	if file.ContentBytes == 0 {
		return r.claim(file.Path)
	}
	size, claimed := r.puffinBytes[file.Path]
	id := vectorID{file.Path, file.ContentOffset}
	switch {
	case r.vectors[id]:
		return badFiles("the vector at offset %d of %.300q is named twice", file.ContentOffset, file.Path)
	case claimed && size != file.Bytes:
		return badFiles("%.300q is said to have both %d and %d bytes", file.Path, size, file.Bytes)
	}
	r.puffinBytes[file.Path], r.vectors[id] = file.Bytes, true
	if claimed {
		return nil
	}
	return r.claim(file.Path)
}

func (l *layout) deleteFile(file control.File) (iceberg.DataFile, error) {
	format := iceberg.ParquetFile
	if file.ContentBytes != 0 {
		format = iceberg.PuffinFile
	}
	switch {
	case file.ReferencedDataFile == "":
		return nil, errors.New("it refers to no data file")
	case file.Rows <= 0:
		return nil, errors.New("it deletes no row")
	case file.ContentOffset < 0 || file.ContentBytes < 0 || file.ContentBytes > file.Bytes-file.ContentOffset:
		return nil, fmt.Errorf("its %d bytes cannot hold %d at offset %d",
			file.Bytes, file.ContentBytes, file.ContentOffset)
	}
	builder, err := l.builder(file, iceberg.EntryContentPosDeletes, format)
	if err != nil {
		return nil, err
	}
	builder.ReferencedDataFile(file.ReferencedDataFile)
	if format == iceberg.PuffinFile {
		return builder.ContentOffset(file.ContentOffset).ContentSizeInBytes(file.ContentBytes).Build(), nil
	}
	// iceberg-go writes no referenced_data_file on format version 2. Equal bounds in full say the same to readers.
	bounds := map[int][]byte{posdelete.FilePathFieldID: []byte(file.ReferencedDataFile)}
	return builder.LowerBoundValues(bounds).UpperBoundValues(bounds).Build(), nil
}
