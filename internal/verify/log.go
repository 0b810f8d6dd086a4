package verify

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

const retryInterval = 200 * time.Millisecond

// Visitor is told of every offset of a range once, in order.
type Visitor interface {
	// Record takes the next offset, which holds a committed record.
	Record(*kgo.Record)
	// Absent takes the next offsets up to to. They are [Deleted] or [Compacted], or one [Marker] or [Aborted] record.
	Absent(to int64, why Class)
}

// partitionLog reads one partition with bare fetches. The client's consumer would hide which gaps are aborted records,
// and would never say that a compacted log ends in a gap.
type partitionLog struct {
	// Source is a copy, since the topic's leaders may change during the read.
	Source
	decompressor *kafka.Decompressor
	visitor      Visitor
	partition    int32
	// next is the first offset that the visitor has not been told of, and to is the end of the range.
	next, to int64
}

var errRecreated = errors.New("the topic was deleted, or deleted and created again")

// Read visits some offsets of a partition, and calls advanced with each number of offsets that it has visited.
// It fails after MaxWait without progress. Several goroutines may read at once.
func (s *Source) Read(ctx context.Context, span control.Span, visitor Visitor, advanced func(offsets int64)) error {
	l := &partitionLog{Source: *s, visitor: visitor, partition: span.Partition, next: span.From, to: span.To}
	l.absent(s.scopes[span.Partition].log.Start, Deleted)
	advanced(l.next - span.From)
	for movedAt := time.Now(); l.next < l.to; {
		from := l.next
		err := l.fetch(ctx)
		if l.next > from {
			movedAt = time.Now()
			advanced(l.next - from)
			continue
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err == nil {
			err = errors.New("the broker sends nothing from there; a producer's transaction may be open")
		}
		_, tooLarge := errors.AsType[*kafka.TooLargeError](err)
		if time.Since(movedAt) >= s.job.MaxWait || tooLarge || errors.Is(err, errRecreated) ||
			errors.Is(err, kerr.TopicAuthorizationFailed) {
			return fmt.Errorf("cannot read offset %d of partition %d: %w", from, l.partition, err)
		}
		kafka.Pause(ctx, retryInterval)
	}
	return nil
}

// fetch makes one fetch and visits its offsets. After a failure it refreshes the topic's metadata.
func (l *partitionLog) fetch(ctx context.Context) error {
	answer, err := kafka.Fetch(ctx, l.client, l.name, l.described, l.partition, l.next)
	if err == nil {
		return l.unpack(answer)
	}
	ctx, cancel := context.WithTimeout(ctx, kafka.CallTimeout)
	defer cancel()
	cluster, describeErr := kafka.Describe(ctx, l.client, l.name)
	described := cluster.Topics[l.name]
	switch {
	case describeErr != nil || described.Err != nil:
		return err
	case !ledger.SameTopic(described.ID, l.described.ID):
		return errRecreated
	}
	l.described = described
	if errors.Is(err, kerr.OffsetOutOfRange) {
		l.absent(kafka.Extents(ctx, l.client, cluster)[l.name][l.partition].Start, Deleted)
	}
	return err
}

// unpack visits as much of a fetch response as the limits allow to be decompressed.
func (l *partitionLog) unpack(answer *kmsg.FetchResponseTopicPartition) (err error) {
	if l.decompressor == nil {
		if l.decompressor, err = kafka.NewDecompressor(l.job.Config.KafkaOptions(), nil); err != nil {
			return err
		}
	}
	opts := kgo.ProcessFetchPartitionOpts{
		Partition: l.partition, Offset: l.next, IsolationLevel: kgo.ReadCommitted(), KeepControlRecords: true,
	}
	withAborted := opts
	withAborted.IsolationLevel = kgo.ReadUncommitted()
	nextWithAborted, stop := iter.Pull2(l.decompressor.Unpack(withAborted, answer))
	defer stop()
	for committed, err := range l.decompressor.Unpack(opts, answer) {
		all := committed
		if len(answer.AbortedTransactions) > 0 && err == nil {
			all, err, _ = nextWithAborted()
		}
		if err != nil {
			return err
		}
		l.visit(committed, all)
		if l.next == l.to {
			break
		}
	}
	return nil
}

// visit takes two reads of the same offsets: committed with read_committed, and all with the aborted records included.
func (l *partitionLog) visit(committed, all kafka.Piece) {
	visible := committed.Records
	for _, record := range all.Records {
		if record.Offset >= l.to {
			break
		}
		l.absent(record.Offset, Compacted)
		switch {
		case len(visible) == 0 || visible[0].Offset != record.Offset:
			l.absent(record.Offset+1, Aborted)
			continue
		case record.Attrs.IsControl():
			l.absent(record.Offset+1, Marker)
		default:
			record.Topic, l.next = l.name, record.Offset+1
			l.visitor.Record(record)
		}
		visible = visible[1:]
	}
	l.absent(committed.Next, Compacted)
}

// absent tells the visitor that the range's remaining offsets below to hold no record.
func (l *partitionLog) absent(to int64, why Class) {
	to = min(to, l.to)
	if to > l.next {
		l.next = to
		l.visitor.Absent(to, why)
	}
}
