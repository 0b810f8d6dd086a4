package datafile

import (
	"slices"

	"github.com/apache/arrow-go/v18/parquet/compress"

	"github.com/icefence/icefence/internal/datafile/frame"
)

const (
	// trialBytes is how much of a column chunk is compressed both ways.
	trialBytes     = 8 << 10
	minFramedBytes = 2 << 10
)

// compressionMethod says which encoder compresses a chunk's pages. At zstd's fastest level, package frame is chosen if
// it makes a sample at most a sixteenth larger than the library does. A small chunk needs no choice.
type compressionMethod uint8

const (
	undecided compressionMethod = iota
	withFrame
	withLibrary
)

// compressor compresses pages.
type compressor struct {
	out    []byte
	framer frame.Encoder
}

// compress returns bytes that are valid until the next call.
func (c *compressor) compress(of *chunk, page []byte, hint frame.Hint) []byte {
	format := of.format
	fastest := format.Compression == compress.Codecs.Zstd && format.Level <= 1
	if fastest && max(of.chunkBytes, len(page)) < frame.SmallBytes {
		kind := 2 * of.node.First
		if of.dictionary != nil {
			kind++ // The page has indices, and not values.
		}
		return c.framer.EncodeSmall(page, hint, kind)
	}
	if fastest && of.method == undecided && len(page)-hint.Start >= minFramedBytes {
		sample := page[hint.Start:min(hint.Start+trialBytes, len(page))]
		byLibrary := len(c.withCodec(format, sample))
		byFrame := len(c.framer.Encode(sample, frame.Hint{Stride: hint.Stride, Doubles: hint.Doubles}))
		of.method = withLibrary
		if byFrame <= byLibrary+byLibrary/16 {
			of.method = withFrame
		}
	}
	if of.method == withFrame && len(page) >= minFramedBytes {
		return c.framer.Encode(page, hint)
	}
	return c.withCodec(format, page)
}

func (c *compressor) withCodec(format *Format, page []byte) []byte {
	if format.Compression == compress.Codecs.Uncompressed {
		return page
	}
	codec := format.codec
	c.out = slices.Grow(c.out[:0], int(codec.CompressBound(int64(len(page)))))
	return codec.EncodeLevel(c.out, page, format.Level)
}

func (c *compressor) size() int64 { return int64(cap(c.out) + c.framer.Size()) }
