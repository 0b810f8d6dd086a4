package sim

import (
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/metadata"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/protocol/round"
)

const transactionTimeout = 8 * time.Second

// broker is Kafka: the source topics, the control topic, both groups' offsets, and the one transactional id.
type broker struct {
	*world
	clusterID     string
	streams       map[string]*stream
	log           *controlLog
	controlOffset *metadata.Committed

	// producerEpoch belongs to the one client that may write. Each new client and each timeout raises it.
	producerEpoch int
	open          *transaction
	// offsetCommits counts the committed transactions that carried offsets of the workers' group.
	offsetCommits int
	// leaderless is the odds that a metadata request finds a partition without a leader.
	leaderless float64
	// elected and leading are from the last elected event, and heartbeat is the last heartbeat event.
	elected   int64
	heartbeat *control.Heartbeat
	leading   control.Tenure
	// pausedIn is the epoch in which a pause was last asked for.
	pausedIn int64
}

type transaction struct {
	round.Transact
	producerEpoch int
	// reading is the control topic that the transaction's author follows. writing is the control topic that received
	// its events.
	reading, writing  *controlLog
	closed, committed bool
	missing           []string
}

// initProducer fences every earlier client, and aborts what it left open.
func (b *broker) initProducer() int {
	if b.open != nil && !b.NoFence {
		b.reached["a takeover aborts an open transaction"]++
		b.close(b.open, false)
	}
	b.producerEpoch++
	return b.producerEpoch
}

func (b *broker) admit(txn *transaction) error {
	if txn.closed || (txn.producerEpoch != b.producerEpoch && !b.NoFence) {
		b.reached["the broker refuses a zombie"]++
		return round.ErrFenced
	}
	return nil
}

func (b *broker) begin(txn *transaction) error {
	if err := b.admit(txn); err != nil {
		return err
	}
	b.open, txn.writing = txn, b.log
	for _, event := range txn.Events {
		b.append(event, txn)
	}
	b.after(transactionTimeout, func() {
		if !txn.closed {
			b.happen("a transaction times out")
			b.producerEpoch++
			b.close(txn, false)
		}
	})
	return nil
}

func (b *broker) commit(txn *transaction) error {
	if err := b.admit(txn); err != nil {
		return err
	}
	b.close(txn, true)
	b.checkWithdrawals(txn)
	if txn.Control != nil {
		b.commitControlOffset(txn.Control)
	}
	if len(txn.Frontier) > 0 {
		b.offsetCommits++
	}
	for name, offsets := range order.Of(txn.Frontier) {
		if b.streams[name].deleted {
			b.reached["offsets of a deleted topic are left out"]++
			txn.missing = append(txn.missing, name)
			continue
		}
		for index, committed := range order.Of(offsets) {
			b.commitOffset(b.streams[name], index, committed)
		}
	}
	for _, event := range txn.Events {
		b.witness(event, txn)
	}
	return nil
}

func (b *broker) close(txn *transaction, committed bool) {
	txn.closed, txn.committed, b.open = true, committed, nil
	if b.Trace != nil {
		b.trace("broker", "ends the transaction of producer %d: committed=%t", txn.producerEpoch, committed)
	}
	b.append(nil, nil)
}

func (b *broker) metadata(questions round.Describe) round.Described {
	answer := round.Described{Topics: make(map[string]metadata.Topic, len(questions.Topics))}
	for _, question := range questions.Topics {
		s := b.streams[question.Name]
		if s == nil || s.deleted {
			answer.Topics[question.Name] = metadata.Topic{Missing: true}
			continue
		}
		facts := metadata.Topic{ID: s.topic.id, Partitions: make(map[int32]metadata.Partition, len(s.topic.partitions))}
		for _, p := range s.topic.partitions {
			listed := metadata.Partition{Listed: true, Extent: metadata.Extent{Start: p.start, End: p.end()}}
			if question.AtMs != 0 {
				listed.At = p.offsetAt(question.AtMs)
			}
			if b.chance(b.leaderless) {
				listed = metadata.Partition{}
			}
			if question.Committed {
				listed.Committed = p.committed
			}
			b.offerStart(p, listed)
			facts.Partitions[p.index] = listed
		}
		if question.Retention {
			facts.Retention = b.retentionOf(s.topic)
		}
		answer.Topics[s.name] = facts
	}
	return answer
}

// offsetAt returns the first offset at or after a time.
func (p *partition) offsetAt(ms int64) int64 {
	offset := p.start
	for offset < p.end() && p.records[offset].ms < ms {
		offset++
	}
	return offset
}

func (b *broker) retentionOf(t *topic) *metadata.Retention {
	if b.tombstoneTime == 0 {
		return &metadata.Retention{}
	}
	old := control.Offsets{}
	for _, p := range t.partitions {
		old[p.index] = p.offsetAt(b.clock().Add(-b.tombstoneTime).UnixMilli())
	}
	return &metadata.Retention{Compacted: true, TombstoneTime: b.tombstoneTime, OldTombstonesBelow: old}
}

// loseOffsets deletes the workers' group's offsets, or has another program overwrite them.
func (b *broker) loseOffsets(overwrite bool) {
	b.happen("the offsets are lost", overwrite)
	for _, s := range b.world.streams {
		s.doubt()
		s.excuseUndone()
	}
	b.eachPartition(func(p *partition) {
		old, ours := p.committed, p.mark != nil
		p.committed, p.mark, p.markLost = nil, nil, true
		switch offset := b.random.Int64N(p.end() + 1); {
		case !overwrite:
		case ours && offset != old.Offset:
			p.commitForeign(offset, old.Metadata) // Some tools keep the metadata.
		default:
			p.commitForeign(offset, "")
		}
	})
	for _, s := range b.world.streams {
		s.excuseLostOffsets()
	}
}

// lag counts the offsets of a topic that the group has not committed.
func (s *stream) lag() int64 {
	var lag int64
	for _, p := range s.topic.partitions {
		if p.mark == nil || p.mark.TopicID != p.id {
			lag += p.end() + 1
		} else {
			lag += p.end() - p.mark.Offset
		}
	}
	return lag
}
