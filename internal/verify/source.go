package verify

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
)

// Source is a topic below the group's frontier: what a table or an archive is compared with.
type Source struct {
	job       Job
	client    *kgo.Client
	name      string
	described kafka.Topic
	progress  ledger.Progress
	// scopes holds the offsets that the job's period chooses, in each partition that has a frontier.
	scopes map[int32]*scope
}

var errNoTopic = errors.New("it does not exist; check `topic` and `brokers`")

// newSource takes the frontier from the offsets that a coordinator committed in this topic.
// It returns a source even with an error.
func (j Job) newSource(
	client *kgo.Client, name string, described kafka.Topic, offsets kafka.GroupOffsets,
) (*Source, error) {
	marks, unmet := ledger.DecodeMarks(offsets.Partitions)
	maps.DeleteFunc(marks, func(_ int32, mark ledger.Mark) bool {
		return !ledger.SameTopic(mark.TopicID, described.ID)
	})
	s := &Source{job: j, client: client, name: name, described: described, progress: marks.Progress("")}
	if !s.progress.Found() {
		s.progress.Frontier = control.Offsets{}
	}
	switch {
	case described.Missing:
		return s, errNoTopic
	case unmet != nil:
		return s, fmt.Errorf("its committed offsets cannot be read: %w", unmet)
	}
	return s, described.Err
}

// OpenSource reads the group's frontier in one topic. For a partition with no offset from a coordinator, it calls
// fallback, which returns the destination's own end or 0.
func (j Job) OpenSource(
	ctx context.Context, client *kgo.Client, name string, fallback func(partition int32) (int64, error),
) (*Source, error) {
	call, cancel := context.WithTimeout(ctx, 3*kafka.CallTimeout)
	defer cancel()
	cluster, offsets, err := kafka.DescribeWithOffsets(call, client, j.Config.Group, name)
	if err != nil {
		return nil, err
	}
	s, err := j.newSource(client, name, cluster.Topics[name], offsets[name])
	if err != nil {
		return nil, err
	}
	for partition := range order.Of(s.described.Leaders) {
		if _, known := s.progress.Frontier[partition]; !known {
			if s.progress.Frontier[partition], err = fallback(partition); err != nil {
				return nil, err
			}
		}
	}
	return s, s.setScopes(ctx)
}

// Ranges returns the offsets that are to be checked, by ascending partition.
func (s *Source) Ranges() (ranges []control.Span) {
	for partition, scope := range order.Of(s.scopes) {
		ranges = append(ranges, control.Span{Partition: partition, From: min(scope.from, scope.to), To: scope.to})
	}
	return ranges
}

// LogEnd returns where a partition of [Source.Ranges] ended after the frontier was read.
func (s *Source) LogEnd(partition int32) int64 { return s.scopes[partition].log.End }
