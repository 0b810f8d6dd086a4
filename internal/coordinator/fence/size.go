package fence

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/icefence/icefence/internal/protocol/metadata"
	"github.com/icefence/icefence/internal/protocol/order"
)

// A broker writes the offsets of one request as one batch of its offsets topic, which must fit that topic's
// max.message.bytes. So a transaction sends its offsets in several requests.

const (
	// usualRequestBytes is an eighth of a broker's default limit. leastRequestBytes holds the largest offset.
	usualRequestBytes, leastRequestBytes = 128 << 10, 4 << 10
	// offsetOverhead is the most that a broker adds to an offset's group, topic and metadata.
	offsetOverhead = 80
)

// sizeErrors are the answers to a request that is too large. Kafka 3 gives the first, and Kafka 4 the second.
var sizeErrors = []error{
	kerr.InvalidCommitOffsetSize, kerr.UnknownServerError, kerr.MessageTooLarge, kerr.RecordListTooLarge,
}

// RequestSize is how many bytes of offsets go into one request. Asking the broker for its limit would take a permission
// on the offsets topic, so the size shrinks when a request is refused. That ends the term, as any error does, so one
// RequestSize serves all the terms of a process. The zero value is the usual size.
type RequestSize struct{ shrunk atomic.Int64 }

func (s *RequestSize) bytes() int { return cmp.Or(int(s.shrunk.Load()), usualRequestBytes) }

// reset undoes the shrinking, which an error that only looked like a refusal may have caused.
func (s *RequestSize) reset() { s.shrunk.Store(0) }

// onError shrinks the size if err may say that a request of that many bytes was too large, and then explains err.
func (s *RequestSize) onError(sent int, err error) error {
	if !slices.ContainsFunc(sizeErrors, func(refusal error) bool { return errors.Is(err, refusal) }) {
		return err
	}
	// The cause is not wrapped, since it would get the control topic's remedy.
	if sent <= leastRequestBytes {
		return fmt.Errorf("%s; see the broker's log, and check max.message.bytes of its offsets topic", err.Error())
	}
	s.shrunk.Store(int64(max(sent/4, leastRequestBytes)))
	return fmt.Errorf("%s; %d bytes may be too many for max.message.bytes of the broker's offsets topic, "+
		"so the next requests will have at most %d", err.Error(), sent, s.bytes())
}

// part is the offsets of one request.
type part struct {
	topics            []kmsg.TxnOffsetCommitRequestTopic
	partitions, bytes int
}

// split divides a group's offsets into parts of at most limit bytes.
func split(group string, offsets map[string]map[int32]metadata.Committed, limit int) (parts []part) {
	for name, partitions := range order.Of(offsets) {
		for id, committed := range order.Of(partitions) {
			bytes := offsetOverhead + len(group) + len(name) + len(committed.Metadata)
			if len(parts) == 0 || parts[len(parts)-1].bytes+bytes > limit {
				parts = append(parts, part{})
			}
			p := &parts[len(parts)-1]
			if len(p.topics) == 0 || p.topics[len(p.topics)-1].Topic != name {
				p.topics = append(p.topics, kmsg.TxnOffsetCommitRequestTopic{Topic: name})
			}
			partition := kmsg.NewTxnOffsetCommitRequestTopicPartition()
			partition.Partition, partition.Offset, partition.Metadata = id, committed.Offset, &committed.Metadata
			topic := &p.topics[len(p.topics)-1]
			topic.Partitions = append(topic.Partitions, partition)
			p.partitions, p.bytes = p.partitions+1, p.bytes+bytes
		}
	}
	return parts
}
