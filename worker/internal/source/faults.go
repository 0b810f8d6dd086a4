package source

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/protocol/claim"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/metadata"
)

var errRecreated = errors.New("the topic was deleted, or deleted and created again")

// fail classifies a partition's error, adds the remedy, and reports it to the sink.
func (r *Reader) fail(c *cursor, err error, sink Sink) {
	fault := claim.Passing
	truncation, truncated := errors.AsType[*kgo.ErrDataLoss](err)
	_, isTooLarge := errors.AsType[*kafka.TooLargeError](err)
	switch {
	case errors.Is(err, errRecreated), errors.Is(err, kerr.UnknownTopicID):
		r.failTopic(c.topic, sink)
		return
	case errors.Is(err, kerr.OffsetOutOfRange):
		fault, err = r.explainOutOfRange(c)
	case errors.Is(err, errDiverged):
		fault, err = r.explainTruncation(c, c.next)
	case truncated:
		fault, err = claim.Diverged, truncatedError(c, truncation.ResetTo)
	case isTooLarge:
		fault = claim.Blocked
	case errors.Is(err, kafka.ErrLargeBatch):
		r.queueLarge(c)
		return
	default:
		err = kafka.Explain(r.cfg, err)
		if kafka.IsLasting(err) {
			fault = claim.Blocked
		}
	}
	sink.Fail(claim.Faulted{Topic: c.topic, Partition: c.partition, Fault: fault, Err: err})
}

// failTopic halts a topic that is gone. The coordinator also notices that the topic is gone, and names the remedy.
func (r *Reader) failTopic(topic string, sink Sink) {
	var cursors []*cursor
	for _, c := range r.cursors {
		if c.topic == topic {
			cursors = append(cursors, c)
		}
	}
	for _, c := range cursors {
		if r.current(c) {
			sink.Fail(claim.Faulted{Topic: topic, Partition: c.partition, Fault: claim.Passing, Err: errRecreated})
		}
	}
}

// topicLog is what the brokers say that a topic holds.
type topicLog struct {
	id      string
	extents map[int32]metadata.Extent
	err     error
}

// logOf asks the brokers once in a poll, since all of a topic's partitions may be out of range together.
func (r *Reader) logOf(topic string) topicLog {
	if log, asked := r.logs[topic]; asked {
		return log
	}
	ctx, cancel := context.WithTimeout(context.Background(), kafka.CallTimeout)
	defer cancel()
	cluster, err := kafka.Describe(ctx, r.admin, topic)
	r.logs[topic] = topicLog{cluster.Topics[topic].ID, kafka.Extents(ctx, r.admin, cluster)[topic], err}
	return r.logs[topic]
}

func (r *Reader) explainOutOfRange(c *cursor) (claim.Fault, error) {
	log := r.logOf(c.topic)
	extent, listed := log.extents[c.partition]
	switch {
	case log.err != nil:
		return claim.Passing, log.err
	case listed && !ledger.SameTopic(log.id, r.topicIDs[c.topic]):
		return claim.Passing, errRecreated
	case listed && c.next < extent.Start:
		return claim.Blocked, fmt.Errorf("offsets %d to %d were deleted from Kafka before they were read; "+
			"to accept that loss, run `icefence offsets skip --topic %s --to earliest`",
			c.next, extent.Start-1, c.topic)
	case listed && c.next > extent.End:
		return r.explainTruncation(c, extent.End)
	}
	return claim.Passing, kerr.OffsetOutOfRange
}

// explainTruncation finds where a log was truncated. That offset is at or below limit. The log may have grown again
// since.
func (r *Reader) explainTruncation(c *cursor, limit int64) (claim.Fault, error) {
	cut, found, err := r.truncation(c)
	if err != nil {
		return claim.Passing, err
	}
	if found {
		limit = min(limit, cut)
	}
	return claim.Diverged, truncatedError(c, limit)
}

// truncation asks the broker whether the log was cut below the furthest position that was read, and where.
func (r *Reader) truncation(c *cursor) (cut int64, found bool, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), kafka.CallTimeout)
	defer cancel()
	cuts, err := kafka.Truncations(ctx, r.admin, c.topic, ledger.Positions{c.partition: c.furthest()})
	cut, found = cuts[c.partition]
	return cut, found, err
}

func truncatedError(c *cursor, end int64) error {
	return fmt.Errorf("the log was truncated to offset %d, so later offsets will name other records; "+
		"to keep the rows and go on, run `icefence offsets restart --topic %s --from %d:%d`",
		end, c.topic, c.partition, end)
}
