package kafka

import (
	"errors"
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A broker limits a fetch in compressed bytes, which may expand thousands of times. So every reader decompresses
// through a [Decompressor], and reads in pieces the batches that the Decompressor refuses.

const (
	// RecordBytes is the memory overhead of a fetched record, besides its key, value and headers.
	RecordBytes = 272
	// HeaderBytes is the memory overhead of each header.
	HeaderBytes = 88
	// A batch is decompressed whole if it takes at most `memory` / wholeDivisor.
	wholeDivisor = 16
	// growth allows for the buffers that a codec outgrows before it knows a batch's size.
	growth = 2
)

// After one of these errors the client keeps its position, and fetches the batch again.
var (
	ErrNoRoom = errors.New("the fetched records have used up their memory")
	// ErrLargeBatch replaces [kgo.ErrMaxDecompress]. On kgo's own error the client stops the partition, even if it then
	// discards the fetch that would have reported it.
	ErrLargeBatch = errors.New("the batch is too large to decompress whole")
)

func wholeBatchBytes(cfg *Options) int64 { return min(max(cfg.Memory/wholeDivisor, 16<<20), 1<<30) }

// Decompressor is a [kgo.Decompressor] that refuses a batch whose records would take too much memory, with
// [ErrLargeBatch]. It is safe for concurrent use.
type Decompressor struct {
	codecs kgo.Decompressor
	pool   kgo.PoolDecompressBytes
	limit  int64
	cfg    *Options
}

// NewDecompressor takes its buffers from the pool, which may be nil.
func NewDecompressor(cfg *Options, pool kgo.PoolDecompressBytes) (*Decompressor, error) {
	d := &Decompressor{cfg: cfg, pool: pool, limit: wholeBatchBytes(cfg)}
	var pools []kgo.Pool
	if pool != nil {
		pools = append(pools, pool)
	}
	// franz-go offers a size-limited decompressor only through a client. This client never connects.
	bound := kgo.MaxDecompressBatchBytes(int(d.limit / growth))
	client, err := kgo.NewClient(kgo.WithPools(pools...), bound, kgo.DisableClientMetrics())
	if err != nil {
		return nil, err
	}
	defer client.Close()
	d.codecs = client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	return d, nil
}

// Decompress implements [kgo.Decompressor].
func (d *Decompressor) Decompress(compressed []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	plain, _, err := d.Measure(compressed, codec)
	return plain, err
}

// Measure is Decompress, and also returns the memory that the records will take besides their bytes.
func (d *Decompressor) Measure(
	compressed []byte, codec kgo.CompressionCodecType,
) (plain []byte, overhead int64, err error) {
	var declared int64
	if codec == kgo.CodecZstd {
		compressed, declared = narrowWindow(compressed, d.limit/growth)
	}
	plain, err = d.decompress(compressed, codec)
	if err != nil &&
		(declared > 0 || errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, kgo.ErrMaxDecompress)) {
		err = ErrLargeBatch
	}
	if err != nil {
		return nil, 0, err
	}
	overhead = overheadOf(plain)
	if int64(len(plain))+overhead > d.limit {
		return nil, 0, ErrLargeBatch
	}
	return plain, overhead, nil
}

func (d *Decompressor) decompress(compressed []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if codec != kgo.CodecLz4 || d.pool == nil {
		return d.codecs.Decompress(compressed, codec)
	}
	plain, err := appendLZ4(d.pool.GetDecompressBytes(compressed, codec)[:0], compressed, int(d.limit/growth))
	if err == nil {
		return plain, nil
	}
	d.pool.PutDecompressBytes(plain)
	if errors.Is(err, errUnusualFrame) {
		return d.codecs.Decompress(compressed, codec)
	}
	return nil, err
}

// narrowWindow returns a copy of a zstd frame that declares a window of at most limit bytes, and the window that the
// original declared. A frame whose window fits is returned unchanged, with 0. Producers declare far more than most
// batches use. If a frame does refer past the narrowed window, the decoder fails and never returns wrong bytes.
func narrowWindow(frame []byte, limit int64) (_ []byte, declared int64) {
	const descriptorAt, singleSegment, leastWindowLog = 4, 0x20, 10
	var header zstd.Header
	if header.Decode(frame) != nil || header.Skippable {
		return frame, 0
	}
	// A single segment has no window descriptor, and its content is its window.
	window, restAt := header.WindowSize, descriptorAt+2
	if header.SingleSegment {
		window, restAt = header.FrameContentSize, descriptorAt+1
	}
	if window <= uint64(limit) {
		return frame, 0
	}
	exponent := byte(bits.Len64(uint64(limit)) - 1 - leastWindowLog)
	descriptors := []byte{frame[descriptorAt] &^ singleSegment, exponent << 3}
	return slices.Concat(frame[:descriptorAt], descriptors, frame[restAt:]), int64(min(window, 1<<42))
}

// overheadOf returns the memory overhead of a decompressed batch's records and headers. It stops at the first malformed
// record.
func overheadOf(plain []byte) (overhead int64) {
	for at := 0; at < len(plain); {
		length, start := varintAt(plain, at)
		if length <= 0 || length > len(plain)-start {
			break
		}
		at = start + length
		overhead += RecordBytes + HeaderBytes*int64(headersOf(plain[start:at]))
	}
	return overhead
}

// The functions below take a record without its length prefix: attributes, timestamp delta, offset delta, key and value
// (each after its length), and headers (after their count). They never read past the end of malformed input.

func offsetDeltaOf(record []byte) int {
	delta, _ := varintAt(record, skipVarint(record, 1))
	return delta
}

func headersOf(record []byte) int {
	key, at := varintAt(record, skipVarint(record, skipVarint(record, 1)))
	value, at := varintAt(record, at+min(max(key, 0), len(record)))
	count, _ := varintAt(record, at+min(max(value, 0), len(record)))
	return min(max(count, 0), len(record)/2)
}

func skipVarint(data []byte, at int) (next int) {
	for at < len(data) && data[at] >= 0x80 {
		at++
	}
	return at + 1
}

// varintAt is small enough to be inlined, unlike binary.Varint. Every record takes four calls.
func varintAt(data []byte, at int) (value, next int) {
	var zigzag uint
	for shift := uint(0); at < len(data); shift += 7 {
		b := data[at]
		zigzag |= uint(b&0x7f) << (shift & 63)
		at++
		if b < 0x80 {
			break
		}
	}
	return int(zigzag>>1) ^ -int(zigzag&1), at
}

// Allowance is a [Decompressor] that applies the size limit of one batch to the sum of many batches. Once the sum
// reaches the limit, it refuses further batches with [ErrNoRoom].
type Allowance struct {
	*Decompressor
	used atomic.Int64
}

// Decompress implements [kgo.Decompressor].
func (a *Allowance) Decompress(compressed []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if a.used.Load() >= a.limit {
		return nil, ErrNoRoom
	}
	plain, overhead, err := a.Measure(compressed, codec)
	a.used.Add(int64(len(plain)) + overhead)
	return plain, err
}

// Renew resets the sum.
func (a *Allowance) Renew() { a.used.Store(0) }
