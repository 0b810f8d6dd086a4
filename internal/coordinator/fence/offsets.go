package fence

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/protocol/metadata"
)

// commitOffsets adds offsets to the open transaction, without being a member of the group. franz-go has no call for
// that, so it sends raw requests.
func (f *Fence) commitOffsets(
	ctx context.Context, group string, offsets map[string]map[int32]metadata.Committed,
) (missing []string, err error) {
	wrap := func(err error) error { return fmt.Errorf("committing offsets of group %s: %w", group, err) }
	if err := whileConcurrent(ctx, func() error { return f.addGroup(ctx, group) }); err != nil {
		return nil, wrap(err)
	}
	for _, p := range split(group, offsets, f.size.bytes()) {
		err := whileConcurrent(ctx, func() error {
			gone, err := f.sendOffsets(ctx, group, p)
			missing = append(missing, gone...)
			return err
		})
		if err != nil {
			return nil, wrap(f.size.onError(p.bytes, err))
		}
	}
	slices.Sort(missing)
	return slices.Compact(missing), nil
}

// whileConcurrent repeats a request for as long as the broker is still completing the previous transaction.
func whileConcurrent(ctx context.Context, request func() error) error {
	for wait := 2 * time.Millisecond; ; wait = min(2*wait, 100*time.Millisecond) {
		if err := request(); !errors.Is(err, kerr.ConcurrentTransactions) || ctx.Err() != nil {
			return err
		}
		kafka.Pause(ctx, wait)
	}
}

func (f *Fence) addGroup(ctx context.Context, group string) error {
	request := kmsg.NewPtrAddOffsetsToTxnRequest()
	request.TransactionalID, request.Group = kafka.CoordinatorID(f.cfg.Group), group
	request.ProducerID, request.ProducerEpoch = f.producerID, f.producerEpoch
	response, err := request.RequestWith(ctx, f.client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.ErrorCode)
}

func (f *Fence) sendOffsets(ctx context.Context, group string, p part) (missing []string, err error) {
	request := kmsg.NewPtrTxnOffsetCommitRequest()
	request.TransactionalID, request.Group, request.Generation = kafka.CoordinatorID(f.cfg.Group), group, -1
	request.ProducerID, request.ProducerEpoch, request.Topics = f.producerID, f.producerEpoch, p.topics
	response, err := request.RequestWith(ctx, f.client)
	if err != nil {
		return nil, err
	}
	unanswered := p.partitions
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			unanswered--
			switch err := kerr.ErrorForCode(partition.ErrorCode); {
			case errors.Is(err, kerr.UnknownTopicOrPartition):
				missing = append(missing, topic.Topic)
			case err != nil:
				return nil, fmt.Errorf("topic %s: %w", topic.Topic, err)
			}
		}
	}
	if unanswered > 0 {
		return nil, fmt.Errorf("the broker did not answer for %d partitions", unanswered)
	}
	return missing, nil
}
