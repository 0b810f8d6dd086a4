package health

import (
	"fmt"
	"time"

	"github.com/icefence/icefence/internal/protocol/metadata"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

// This file foresees that Kafka will delete records which are not committed.

// retentionInterval is the least time between requests about retention, which make a broker search its log.
const retentionInterval = 30 * time.Second

type retention struct {
	metadata.Retention
	// heard is set once the broker has answered.
	heard bool
	// askAt is the earliest time for the next request.
	askAt time.Time
	// trimmedAt is when the start of a partition was last seen to move.
	trimmedAt time.Time
}

func (t *Topic) observeRetention(before metadata.Topic) {
	meta := t.source.Metadata()
	for id, p := range meta.Partitions {
		if was := before.Partitions[id]; p.Listed && was.Listed && p.Start > was.Start {
			t.retention.trimmedAt = t.group.Now()
		}
	}
	if answer := meta.Retention; answer != nil {
		if answer.Err != nil && t.retention.Err == nil {
			t.group.Log(RetentionUnknown, "topic", t.name, "error", status.Sentence("%v", answer.Err))
		}
		t.retention.Retention, t.retention.heard = *answer, true
	}
}

// Retention returns the broker's last answer, or nil if there has been none.
func (t *Topic) Retention() *metadata.Retention {
	if !t.retention.heard {
		return nil
	}
	return &t.retention.Retention
}

// AskRetention reports whether to ask the broker about retention now. A topic that keeps up costs no request.
func (t *Topic) AskRetention() bool {
	if t.group.Now().Before(t.retention.askAt) || t.overdueSince().IsZero() {
		return false
	}
	t.retention.askAt = t.group.Now().Add(retentionInterval)
	return true
}

// overdueSince is when the oldest uncommitted record was first seen, if it has waited longer than a round. Records in
// open objects count too, since retention does not spare them.
func (t *Topic) overdueSince() time.Time {
	since := t.waitingSince()
	for partition, object := range t.open {
		if object.first == t.source.Position(partition) && (since.IsZero() || object.since.Before(since)) {
			since = object.since
		}
	}
	if t.group.since(since) <= t.group.roundSpan() {
		return time.Time{}
	}
	return since
}

// expiring says how retention is closing in on the frontier, or is empty.
func (t *Topic) expiring() string {
	since := t.overdueSince()
	if since.IsZero() {
		return ""
	}
	for id, p := range order.Of(t.source.Metadata().Partitions) {
		switch position := t.source.Position(id); {
		case !p.Listed || position >= p.End:
		case position < t.retention.ExpiringBelow[id]:
			return fmt.Sprintf("those at offset %d of partition %d are near the end of its retention of %.4g hours",
				position, id, t.retention.Time.Hours())
		// A retention limit on size can be seen only by its effect: the start of the log moves.
		case t.retention.trimmedAt.After(since) && position-p.Start < (p.End-p.Start)/5:
			return fmt.Sprintf("the start of partition %d has moved up to offset %d, and the frontier is at %d",
				id, p.Start, position)
		}
	}
	return ""
}
