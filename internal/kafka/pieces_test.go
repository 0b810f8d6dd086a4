package kafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/icefence/icefence/internal/kafkatest"
)

// numberedRecords begin with their number, and are padded to a size.
func numberedRecords(count, size, headers int) iter.Seq[kmsg.Record] {
	return func(yield func(kmsg.Record) bool) {
		record := kmsg.Record{Value: make([]byte, size), Headers: make([]kmsg.Header, headers)}
		for i := range count {
			binary.BigEndian.PutUint32(record.Value, uint32(i))
			if !yield(record) {
				return
			}
		}
	}
}

// readPieces returns the offsets of a batch's records, as far as it gets, and the offset that follows.
func readPieces(cfg *Options, answer *kmsg.FetchResponseTopicPartition) (offsets []int64, next int64, _ error) {
	for plain, err := range pieces(cfg, answer) {
		var found kgo.FetchPartition
		if err == nil {
			found, next, err = processPiece(kgo.ProcessFetchPartitionOpts{
				Offset: next, IsolationLevel: kgo.ReadCommitted(),
			}, plain)
		}
		if err != nil {
			return offsets, next, err
		}
		for _, record := range found.Records {
			offsets = append(offsets, record.Offset)
		}
	}
	return offsets, next, nil
}

func answerOf(batch kmsg.RecordBatch) *kmsg.FetchResponseTopicPartition {
	return &kmsg.FetchResponseTopicPartition{RecordBatches: kafkatest.Seal(batch)}
}

func TestALargeBatchIsRefusedWholeAndReadInPieces(t *testing.T) {
	type shape struct {
		codec                string
		count, size, headers int
	}
	roomy := kfake.BrokerConfigs(map[string]string{"message.max.bytes": "8388608"})
	shapes := map[string]shape{"tiny records": {"zstd", 200_000, 4, 0}, "many headers": {"zstd", 400, 4, 1000}}
	for codec := range kafkatest.Codecs {
		shapes[codec] = shape{codec, 60, 300_000, 1}
	}
	for name, s := range shapes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			brokers := kafkatest.Start(t, kfake.SeedTopics(1, "in"), roomy).ListenAddrs()
			cfg, producer := &Options{Brokers: brokers, Memory: 128 << 20}, kafkatest.Client(t, brokers)
			large := kafkatest.Batch(kafkatest.Codecs[s.codec], numberedRecords(s.count, s.size, s.headers))
			small := kafkatest.Batch(kafkatest.Codecs[s.codec], numberedRecords(2, s.size, s.headers))
			decompressor, err := NewDecompressor(cfg, nil)
			if err != nil {
				t.Fatal(err)
			}
			compression := kafkatest.Codecs[s.codec].Type
			if _, err := decompressor.Decompress(large.Records, compression); !errors.Is(err, ErrLargeBatch) {
				t.Fatalf("the large batch: %v", err)
			}
			if _, err := decompressor.Decompress(small.Records, kafkatest.Codecs[s.codec].Type); err != nil {
				t.Fatalf("the small batch: %v", err)
			}

			var want, got []uint32
			for _, batch := range []kmsg.RecordBatch{large, small, large, small} {
				kafkatest.ProduceBatch(t, producer, "in", 0, batch)
				for i := range uint32(batch.NumRecords) {
					want = append(want, i)
				}
			}
			const from = 7
			consumer, err := NewConsumer(cfg, zerolog.Nop(), map[string]map[int32]int64{"in": {0: from}})
			if err != nil {
				t.Fatal(err)
			}
			defer consumer.Close()
			for want = want[from:]; len(got) < len(want) && err == nil; {
				err = consumer.Poll(t.Context(), func(record *kgo.Record) bool {
					if record.Offset != int64(from+len(got)) ||
						len(record.Value) != s.size || len(record.Headers) != s.headers {
						t.Fatalf("offset %d came as number %d, with %d bytes",
							record.Offset, len(got), len(record.Value))
					}
					got = append(got, binary.BigEndian.Uint32(record.Value))
					return true
				})
			}
			if err != nil || !slices.Equal(got, want) {
				t.Fatalf("read %d records of %d, or others: %v", len(got), len(want), err)
			}
		})
	}
}

func TestPiecesCoverWhatABatchHides(t *testing.T) {
	cfg, batch := &Options{}, kafkatest.Batch(kafkatest.Codecs["lz4"], numberedRecords(50, 100_000, 0))
	batch.LastOffsetDelta = 59
	if offsets, next, err := readPieces(cfg, answerOf(batch)); len(offsets) != 50 || next != 60 || err != nil {
		t.Errorf("after compaction: %d records up to %d, %v", len(offsets), next, err)
	}
	const transactional = 0x10
	batch.Attributes, batch.ProducerID = batch.Attributes|transactional, 5
	answer := answerOf(batch)
	answer.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 5}}
	if offsets, next, err := readPieces(cfg, answer); len(offsets) != 0 || next != 60 || err != nil {
		t.Errorf("aborted: %d records up to %d, %v", len(offsets), next, err)
	}
	batch.NumRecords++
	if _, next, err := readPieces(cfg, answerOf(batch)); next != 50 || err == nil {
		t.Errorf("a record short: up to %d, %v", next, err)
	}
}

func TestWhatCannotBeDividedIsRefusedWithTheMemoryThatItNeeds(t *testing.T) {
	noise := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	// The last record repeats the first, from further back than a window of 8 MiB reaches.
	echo := slices.Values(slices.Concat(
		[]kmsg.Record{{Value: noise}}, slices.Repeat([]kmsg.Record{{Value: make([]byte, 1<<20)}},
			12), []kmsg.Record{{Value: noise}}))
	for name, batch := range map[string]kmsg.RecordBatch{
		"a record":          kafkatest.Batch(kafkatest.Codecs["zstd"], numberedRecords(1, 60<<20, 0)),
		"a block of snappy": kafkatest.Batch(kafkatest.Codecs["snappy"], numberedRecords(60, 1<<20, 0)),
		"a zstd window":     kafkatest.Batch(kafkatest.Zstd(16<<20, false), echo),
	} {
		var before, after runtime.MemStats
		answer := answerOf(batch)
		runtime.ReadMemStats(&before)
		_, _, err := readPieces(&Options{Memory: 64 << 20}, answer)
		runtime.ReadMemStats(&after)
		refusal, refused := errors.AsType[*TooLargeError](err)
		if !refused || refusal.What != name || after.TotalAlloc-before.TotalAlloc > 58<<20 {
			t.Fatalf("%s: %v, after allocating %d MiB", name, err, (after.TotalAlloc-before.TotalAlloc)>>20)
		}
		var advised int64
		_, advice, _ := bytes.Cut([]byte(err.Error()), []byte("raise `memory` to "))
		_, _ = fmt.Sscanf(string(advice), "%dMiB", &advised)
		offsets, _, err := readPieces(&Options{Memory: advised << 20}, answer)
		if len(offsets) != int(batch.NumRecords) || err != nil {
			t.Errorf("%s: with %d MiB, %d records: %v", name, advised, len(offsets), err)
		}
	}
}

func TestManySmallBatchesShareOneAllowance(t *testing.T) {
	brokers := kafkatest.Start(t, kfake.SeedTopics(1, "in")).ListenAddrs()
	producer := kafkatest.Client(t, brokers)
	batch := kafkatest.Batch(kafkatest.Codecs["zstd"], numberedRecords(4, 1<<20, 0))
	for range 24 {
		kafkatest.ProduceBatch(t, producer, "in", 0, batch)
	}
	consumer, err := NewConsumer(&Options{Brokers: brokers}, zerolog.Nop(), map[string]map[int32]int64{"in": {0: 0}})
	if err != nil {
		t.Fatal(err)
	}
	defer consumer.Close()
	for next := int64(0); next < 96; {
		first := next
		err := consumer.Poll(t.Context(), func(record *kgo.Record) bool {
			next++
			if record.Offset != next-1 {
				t.Fatalf("offset %d came for %d", record.Offset, next-1)
			}
			return true
		})
		if err != nil || next-first > 32 {
			t.Fatalf("a poll gave %d MiB: %v", next-first, err)
		}
	}
}

func FuzzPieces(f *testing.F) {
	for _, codec := range kafkatest.Codecs {
		batch := kafkatest.Batch(codec, numberedRecords(3, 200, 2))
		f.Add(batch.Records, uint8(codec.Type), batch.NumRecords)
	}
	f.Fuzz(func(t *testing.T, records []byte, codec uint8, count int32) {
		overheadOf(records)
		batch := kmsg.RecordBatch{
			Magic: 2, Attributes: int16(codec & codecBits), NumRecords: count,
			LastOffsetDelta: count - 1, Records: records,
		}
		if offsets, _, _ := readPieces(&Options{}, answerOf(batch)); len(offsets) > max(int(count), 0) {
			t.Fatalf("%d records came of %d", len(offsets), count)
		}
		_, _, _ = readPieces(&Options{}, &kmsg.FetchResponseTopicPartition{RecordBatches: records})
	})
}

// BenchmarkDecompress shows what measuring a batch adds to the client's own codecs.
func BenchmarkDecompress(b *testing.B) {
	batch := kafkatest.Batch(kafkatest.Codecs["lz4"], numberedRecords(2000, 500, 0))
	bounded, err := NewDecompressor(&Options{}, nil)
	if err != nil {
		b.Fatal(err)
	}
	plain, _ := bounded.Decompress(batch.Records, kgo.CodecLz4)
	b.Run("codec", func(b *testing.B) {
		for b.Loop() {
			_, _ = bounded.codecs.Decompress(batch.Records, kgo.CodecLz4)
		}
	})
	b.Run("measuring", func(b *testing.B) {
		for b.Loop() {
			overheadOf(plain)
		}
	})
}
