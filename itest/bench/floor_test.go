//go:build bench && linux

package bench

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"

	"github.com/icefence/icefence/internal/datafile"
	zstd "github.com/icefence/icefence/internal/datafile/frame"
	"github.com/icefence/icefence/internal/kafka"
)

// The floor is the work that no sink can avoid. Each part of it is timed alone, on input that is in memory.

func (s scenario) isFloor() bool { return strings.HasPrefix(s.name, "floor-") }

// timeAlone measures the CPU time of the thread that does the work.
func timeAlone(t *testing.T, source topic, work func()) result {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	now := func() time.Duration {
		var clock unix.Timespec
		must(t, unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &clock))
		return time.Duration(clock.Nano())
	}
	measured := result{topic: source}
	for range *repeats {
		began := now()
		work()
		spent := now() - began
		measured.samples = append(measured.samples, sample{rows: source.records, cpu: spent, wall: spent})
	}
	return measured
}

// batchKeeper keeps the compressed batches that a client fetches.
type batchKeeper struct {
	kgo.Decompressor
	batches [][]byte
}

func (k *batchKeeper) Decompress(batch []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	k.batches = append(k.batches, slices.Clone(batch))
	return k.Decompressor.Decompress(batch, codec)
}

func fetchBatches(t *testing.T, source topic) [][]byte {
	keeper := &batchKeeper{Decompressor: kgo.DefaultDecompressor()}
	client := stack.Kafka.Client(t, kgo.ConsumeTopics(source.name), kgo.WithDecompressor(keeper))
	for left := source.records; left > 0; {
		fetches := client.PollFetches(t.Context())
		must(t, fetches.Err())
		left -= int64(fetches.NumRecords())
	}
	client.Close()
	return keeper.batches
}

// oneBuffer lends the same memory for every batch.
type oneBuffer []byte

func (b oneBuffer) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte { return b }
func (oneBuffer) PutDecompressBytes([]byte)                                    {}

func decompressAlone(t *testing.T, source topic) result {
	batches := fetchBatches(t, source)
	codecs, err := kafka.NewDecompressor(&kafka.Options{}, make(oneBuffer, 2*batchBytes))
	must(t, err)
	return timeAlone(t, source, func() {
		for _, batch := range batches {
			_, err := codecs.Decompress(batch, kgo.CodecLz4)
			must(t, err)
		}
	})
}

// scanAlone counts quotes with the standard library's vector loop. It is what reading the bytes costs, without parsing.
func scanAlone(t *testing.T, source topic) result {
	batches := fetchBatches(t, source)
	for i, batch := range batches {
		var err error
		batches[i], err = kgo.DefaultDecompressor().Decompress(batch, kgo.CodecLz4)
		must(t, err)
	}
	return timeAlone(t, source, func() {
		for _, batch := range batches {
			if bytes.Count(batch, []byte(`"`)) == 0 {
				t.Fatal("a batch has no JSON")
			}
		}
	})
}

// compressAlone compresses the pages of a table that icefence has loaded. Each page goes to the encoder that icefence
// would choose: its own, unless the library's frame is over a sixteenth smaller.
func compressAlone(t *testing.T, source topic) result {
	tb := createTable(t, append(slices.Clip(source.events.columns), kafkaColumn), nil)
	must(t, startIcefence(t, source, tb, "run", "--once").Wait(timeLimit(source)))
	files, err := tb.load(t).Scan().PlanFiles(t.Context())
	must(t, err)
	library, err := compress.GetCodec(compress.Codecs.Zstd)
	must(t, err)
	var own zstd.Encoder
	var jobs []func() int
	out, rows := make([]byte, 0, 16<<20), int64(0)
	for _, task := range files {
		path := strings.TrimPrefix(task.File.FilePath(), "file:")
		rows += eachPage(t, path, func(body []byte, hint zstd.Hint) {
			byOwn := func() int { return len(own.Encode(body, hint)) }
			job := func() int { return len(library.EncodeLevel(out, body, 1)) }
			if size := job(); byOwn() <= size+size/16 {
				job = byOwn
			}
			jobs = append(jobs, job)
		})
	}
	if rows != source.records {
		t.Fatalf("the files have %d rows, want %d", rows, source.records)
	}
	return timeAlone(t, source, func() {
		for _, job := range jobs {
			job()
		}
	})
}

// eachPage yields the uncompressed pages of a file whose columns are all optional, and returns the number of its rows.
func eachPage(t *testing.T, path string, yield func([]byte, zstd.Hint)) int64 {
	reader, err := file.OpenParquetFile(path, false)
	must(t, err)
	defer reader.Close()
	for group := range reader.NumRowGroups() {
		for i, leaf := range reader.MetaData().Schema.Columns() {
			pages, err := reader.RowGroup(group).GetColumnPageReader(i)
			must(t, err)
			for pages.Next() {
				page := pages.Page()
				body, start := slices.Clone(page.Data()), 0
				for _, level := range []int16{leaf.MaxRepetitionLevel(), leaf.MaxDefinitionLevel()} {
					if level > 0 && page.Type() != file.PageTypeDictionaryPage {
						start += 4 + int(binary.LittleEndian.Uint32(body[start:]))
					}
				}
				hint := zstd.Hint{Start: start}
				if parquet.Encoding(page.Encoding()) == parquet.Encodings.Plain {
					hint = datafile.PlainHint(leaf.PhysicalType(), body, start)
				}
				yield(body, hint)
			}
			if err := pages.Err(); !errors.Is(err, io.EOF) {
				must(t, err)
			}
		}
	}
	return reader.NumRows()
}
