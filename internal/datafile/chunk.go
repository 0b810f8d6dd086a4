package datafile

import (
	"bytes"
	"slices"

	pq "github.com/apache/arrow-go/v18/parquet"

	"github.com/icefence/icefence/internal/budget"
	"github.com/icefence/icefence/internal/record/column"
)

// chunk is one column of the open row group. Its pages are held in memory, since a column's pages must be contiguous in
// the file.
type chunk struct {
	format   *Format
	node     *column.Node
	physical pq.Type
	// unordered is set if the values have no bounds.
	unordered bool

	// dictionary is nil once the chunk has fallen back to plain pages, or is complete.
	dictionary *dictionary
	// method compresses the pages of the current encoding, and chunkBytes is a forecast of their total size.
	method     compressionMethod
	chunkBytes int

	// pages include their headers. dictionaryBytes is the length of the first, if that is a dictionary page.
	pages                                [][]byte
	dictionaryBytes                      int64
	indexedPages, plainPages, deltaPages int32
	compressed, uncompressed             int64
	stats                                statistics
}

// smallPages pools the memory of pages below pooledPageBytes. For longer ones, its sizes would waste too much.
var smallPages budget.Pool[byte]

const pooledPageBytes = 16 << 10

func joinPage(header, body []byte) []byte {
	if size := len(header) + len(body); size < pooledPageBytes {
		return append(append(smallPages.Get(size), header...), body...)
	}
	return bytes.Join([][]byte{header, body}, nil)
}

func (c *chunk) keep(p page, encoded []byte, uncompressed int) {
	c.compressed, c.uncompressed = c.compressed+int64(len(encoded)), c.uncompressed+int64(uncompressed)
	switch {
	case p.dictionary:
		c.pages, c.dictionaryBytes = slices.Insert(c.pages, 0, encoded), int64(len(encoded))
	case p.encoding == pq.Encodings.Plain:
		c.pages, c.plainPages = append(c.pages, encoded), c.plainPages+1
	case p.encoding == pq.Encodings.DeltaBinaryPacked:
		c.pages, c.deltaPages = append(c.pages, encoded), c.deltaPages+1
	default:
		c.pages, c.indexedPages = append(c.pages, encoded), c.indexedPages+1
	}
}

// size is the memory that the chunk holds.
func (c *chunk) size() int64 {
	if c.dictionary != nil {
		return c.compressed + c.dictionary.size()
	}
	return c.compressed
}

// write writes a complete chunk, and releases its pages.
func (c *chunk) write(out *sink) error {
	for i, page := range c.pages {
		if _, err := out.Write(page); err != nil {
			return err
		}
		if len(page) < pooledPageBytes {
			smallPages.Put(page)
		}
		c.pages[i] = nil
	}
	return nil
}
