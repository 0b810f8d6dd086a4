package source

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/protocol/claim"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/record/pipeline"
)

const (
	concurrentFetches = 3
	// A fetch asks for between minFetchBytes and maxFetchBytes of compressed data, and at most maxPartitionBytes from
	// one partition.
	minFetchBytes, maxFetchBytes = 64 << 10, 32 << 20
	maxPartitionBytes            = 1 << 20
)

// Reader reads committed records from chosen offsets. One goroutine owns it, so a record that was fetched before a halt
// cannot be delivered after the halt.
type Reader struct {
	cfg *kafka.Options
	// client fetches. admin sends the other requests, which would otherwise queue behind a waiting fetch.
	client, admin *kgo.Client
	cursors       map[topicPartition]*cursor
	// topicIDs holds the id that each topic had when the client was first told to read it.
	topicIDs map[string]string
	// halts and reads are the changes that have not been passed to the client yet. Halts are applied first.
	halts map[string][]int32
	reads map[string]map[int32]kgo.Offset

	buffers    *buffers
	fetchBytes int64
	// polled is the last poll until it is recycled. records and headers refer to its memory.
	polled  []fetched
	records []pipeline.Record
	headers []pipeline.Header
	// pending has the cursors with something that the sink has yet to take.
	pending    []*cursor
	asideLimit int64
	probes     probes
	large      []*largeBatch
	// logs holds the answers that explain the last poll's errors, by topic.
	logs map[string]topicLog
}

type topicPartition struct {
	topic     string
	partition int32
}

// cursor is the state of reading one partition, from a Read until the next Halt.
type cursor struct {
	topicPartition
	next int64
	epochs
	// settled is set once it is known that the client will deliver everything between next and the log's end.
	settled  bool
	activeAt time.Time

	// While isPending, the sink has yet to take records, which end below next. asideBytes is set once they have been
	// copied.
	isPending  bool
	records    []pipeline.Record
	asideBytes int64
}

// Sink takes what a [Reader] reads. It may call Read and Halt.
type Sink interface {
	// Take gets the next records of some partitions; a batch may be empty. Together with the partition's earlier
	// batches, batches[i] covers every offset below next[i]. The batches are only valid during the call. Take returns
	// how many records it took from each batch. The remaining records are offered again, unless Take halts their
	// partition.
	Take(batches []pipeline.Batch, next []int64) (taken []int)
	// Full says that no more should be fetched for now.
	Full() bool
	// Fail must halt the partition.
	Fail(claim.Faulted)
}

// NewReader returns a reader whose fetched records take about budget bytes at most.
func NewReader(cfg *kafka.Options, log zerolog.Logger, budget int64) (*Reader, error) {
	// One poll is being written while the client fetches the next, and the rest of the budget is for records that are
	// set aside.
	r := &Reader{
		cfg: cfg, cursors: map[topicPartition]*cursor{}, topicIDs: map[string]string{},
		buffers: &buffers{unpolled: map[topicPartition]usage{}}, logs: map[string]topicLog{},
	}
	r.buffers.limit, r.asideLimit = budget/8*3, budget/4
	r.halts, r.reads, r.fetchBytes = map[string][]int32{}, map[string]map[int32]kgo.Offset{}, r.fetchBytesFor(16, 1)
	var err error
	if r.buffers.codecs, err = kafka.NewDecompressor(cfg, r.buffers); err != nil {
		return nil, err
	}
	if r.admin, err = kafka.NewClient(cfg, log, kgo.BrokerMaxReadBytes(kafka.MaxAnswerBytes)); err != nil {
		return nil, err
	}
	r.client, err = kafka.NewClient(cfg, log,
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		// Markers take offsets too: without them, a transactional topic would never reach lag 0.
		kgo.KeepControlRecords(),
		kgo.ConsumeResetOffset(kgo.NoResetOffset().AtStart()),
		kgo.Rack(cfg.Rack),
		kgo.MaxConcurrentFetches(concurrentFetches),
		kgo.FetchMaxBytes(int32(r.fetchBytes)),
		kgo.FetchMaxPartitionBytes(int32(min(r.fetchBytes, maxPartitionBytes))),
		kgo.FetchMaxWait(250*time.Millisecond),
		kgo.BrokerMaxReadBytes(kafka.MaxAnswerBytes),
		kgo.WithPools(r.buffers), kgo.WithDecompressor(r.buffers), kgo.WithHooks(r.buffers),
	)
	if err != nil {
		r.admin.Close()
		return nil, err
	}
	return r, nil
}

// fetchBytesFor returns the fetch size at which all fetches in flight fit their memory, given that wire bytes expand to
// used bytes. The second bound is for uncompressed records that suddenly become tiny, since no decompression step can
// refuse those.
func (r *Reader) fetchBytesFor(used, wire int64) int64 {
	fitting := float64(r.buffers.limit/concurrentFetches) * float64(wire) / float64(used)
	return min(max(min(int64(fitting), r.buffers.limit/12), minFetchBytes), maxFetchBytes)
}

// resize adjusts the fetch size to how well the last poll compressed.
func (r *Reader) resize(poll usage) {
	if poll.memory < r.buffers.limit/64 || poll.wire == 0 {
		return
	}
	// The fetch size grows step by step, since the next topic may compress better.
	bytes := min(r.fetchBytesFor(poll.memory, poll.wire), 2*r.fetchBytes)
	if bytes < r.fetchBytes*7/8 || bytes > r.fetchBytes*9/8 {
		r.fetchBytes = bytes
	}
	ofPartition := wholeBatches(min(r.fetchBytes, maxPartitionBytes), poll.largest)
	r.client.UpdateFetchMaxBytes(int32(wholeBatches(r.fetchBytes, poll.largest)), int32(ofPartition))
}

// wholeBatches rounds limit down to a whole number of batches of about the given size. A broker fills a fetch up with
// part of a batch, which is useless and is sent again.
func wholeBatches(limit, batch int64) int64 {
	const headerBytes = 61
	batch += batch/64 + headerBytes
	if batch < limit {
		return limit / batch * batch
	}
	return limit
}

// Close ends all reading.
func (r *Reader) Close() {
	r.dropLarge(func(*largeBatch) bool { return true })
	r.client.Close()
	r.admin.Close()
	r.probes.running.Wait()
}

// Read starts partitions that are not being read.
func (r *Reader) Read(read claim.Read) {
	if known, ok := r.topicIDs[read.Topic]; ok && !ledger.SameTopic(known, read.TopicID) {
		// The client never follows a topic that was re-created until it is told to forget the old one.
		r.client.PurgeTopicsFromClient(read.Topic)
	}
	r.topicIDs[read.Topic] = read.TopicID
	for partition, offset := range read.From {
		at, position := topicPartition{read.Topic, partition}, read.Positions[partition]
		r.cursors[at] = &cursor{topicPartition: at, next: offset, epochs: epochs{given: position}, activeAt: time.Now()}
		r.startAt(r.cursors[at], position)
	}
}

// startAt tells the client to read from the cursor's next offset. If position is at that offset, the client first
// checks the position's leader epoch for truncation.
func (r *Reader) startAt(c *cursor, position control.Position) {
	start := kgo.NewOffset().At(c.next)
	if position.Offset == c.next && c.next > 0 {
		start = start.WithEpoch(position.LeaderEpoch)
	}
	if r.reads[c.topic] == nil {
		r.reads[c.topic] = map[int32]kgo.Offset{}
	}
	r.reads[c.topic][c.partition] = start
}

// Halt stops partitions, and drops what was fetched of them.
func (r *Reader) Halt(halt claim.Halt) {
	for _, partition := range halt.Partitions {
		delete(r.cursors, topicPartition{halt.Topic, partition})
		delete(r.reads[halt.Topic], partition)
	}
	r.halts[halt.Topic] = append(r.halts[halt.Topic], halt.Partitions...)
}

// applyChanges passes all halts and reads to the client at once, since each such call restarts all its fetches. It must
// run before every poll.
func (r *Reader) applyChanges() {
	if len(r.halts) > 0 {
		r.client.RemoveConsumePartitions(r.halts)
		r.client.ResumeFetchPartitions(r.halts)
		r.buffers.forget()
		r.halts = map[string][]int32{}
	}
	if len(r.reads) > 0 {
		r.client.AddConsumePartitions(r.reads)
		r.reads = map[string]map[int32]kgo.Offset{}
	}
}

// fetched is one partition's part of a poll, with the cursor that was current when it arrived.
type fetched struct {
	*kgo.FetchPartition
	cursor  *cursor
	topicID [16]byte
}

// Poll waits for records until ctx ends, and gives them to sink. While there is no room for more, it only waits.
func (r *Reader) Poll(ctx context.Context, sink Sink) {
	r.applyProbes()
	r.offer(sink)
	r.applyChanges()
	if sink.Full() || !r.setAside() {
		<-ctx.Done()
		return
	}
	if ctx.Err() != nil {
		return
	}
	if r.hasPiece() {
		r.readPiece(sink)
		// Poll the other partitions too, but without waiting for their records.
		r.applyChanges()
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Millisecond)
		defer cancel()
	}
	for _, fetch := range r.client.PollFetches(ctx) {
		for _, topic := range fetch.Topics {
			for i := range topic.Partitions {
				partition := &topic.Partitions[i]
				c := r.cursors[topicPartition{topic.Topic, partition.Partition}]
				r.polled = append(r.polled, fetched{partition, c, topic.TopicID})
			}
		}
	}
	r.resize(r.buffers.polled(r.polled))
	results := r.polled
	for _, result := range results {
		// The client has already resumed after a truncation, so the sink must hear of the truncation before any record.
		if _, truncated := errors.AsType[*kgo.ErrDataLoss](result.Err); truncated && r.current(result.cursor) {
			r.fail(result.cursor, result.Err, sink)
		}
	}
	for _, result := range results {
		if r.current(result.cursor) && len(result.Records) > 0 {
			r.receive(result, sink)
		}
	}
	r.offer(sink)
	for _, result := range results {
		if r.current(result.cursor) && result.Err != nil && !errors.Is(result.Err, kafka.ErrNoRoom) {
			r.fail(result.cursor, result.Err, sink)
		}
	}
	clear(r.logs)
	r.startProbe()
}

func (r *Reader) current(c *cursor) bool { return c != nil && r.cursors[c.topicPartition] == c }

// receive makes the result's records pending.
func (r *Reader) receive(result fetched, sink Sink) {
	c := result.cursor
	if !ledger.SameTopic(kafka.FormatID(result.topicID), r.topicIDs[c.topic]) {
		r.fail(c, errRecreated, sink)
		return
	}
	records, headers := r.records, r.headers
	for _, record := range result.Records {
		if record.Offset < c.next {
			continue
		}
		if !c.follow(record.Offset, record.LeaderEpoch) {
			r.fail(c, errDiverged, sink)
			return
		}
		c.next = record.Offset + 1
		if record.Attrs.IsControl() {
			continue
		}
		first := len(headers)
		for _, header := range record.Headers {
			headers = append(headers, pipeline.Header(header))
		}
		records = append(records, pipeline.Record{
			Offset: record.Offset, TimestampMs: record.Timestamp.UnixMilli(), Key: record.Key, Value: record.Value,
			Headers: headers[first:],
		})
	}
	c.settled, c.activeAt = c.next >= result.HighWatermark, time.Now()
	r.hold(c, records[len(r.records):])
	r.records, r.headers = records, headers
}

// hold adds records to a cursor, and marks it as pending.
func (r *Reader) hold(c *cursor, records []pipeline.Record) {
	if !c.isPending {
		c.isPending, c.records, r.pending = true, records, append(r.pending, c)
		return
	}
	// The client delivers nothing from a paused partition. If it ever did, no record would be lost or out of order.
	c.records, _ = copyOf(slices.Concat(c.records, records))
}
