package round

import (
	"fmt"
	"slices"
	"time"

	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/metadata"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

// This file keeps the topics' metadata fresh, and follows new partitions, new topics and re-created topics.

const (
	// describeInterval is how soon new partitions and topics are noticed.
	describeInterval = 3 * time.Second
	// describePause spaces the requests that rounds and workers ask for.
	describePause = 200 * time.Millisecond
	// Beyond topicsPerPause topics, both waits grow with their number. So watching topics takes a bounded share of the
	// coordinator's time, and of the brokers'.
	topicsPerPause = 500
	// recheckInterval is how soon offsets that someone deleted or changed are written again.
	recheckInterval = 30 * time.Second
)

// describer has one [Describe] in flight at a time.
type describer struct {
	term             *term
	inFlight, wanted bool
	findFailed       bool
	startedAt        time.Time
	recheckAt        time.Time
	// offsetWrites holds, for each topic whose offsets the request in flight asks for, the value that
	// topic.offsetWrites had when the request was sent.
	offsetWrites map[string]int
}

func (d *describer) advance() {
	wait := describeInterval
	if d.wanted {
		wait = describePause
	}
	wait = wait * time.Duration(max(len(d.term.topics), topicsPerPause)) / topicsPerPause
	if !d.inFlight && d.term.now.Sub(d.startedAt) >= wait {
		d.start()
	}
}

func (d *describer) start() {
	now := d.term.now
	recheck := !now.Before(d.recheckAt)
	if recheck {
		d.recheckAt = now.Add(recheckInterval)
	}
	d.inFlight, d.wanted, d.startedAt, d.offsetWrites = true, false, now, map[string]int{}
	var request Describe
	for name, t := range order.Of(d.term.topics) {
		topic := DescribeTopic{
			Name: name, Committed: !t.ready || (recheck && !d.term.outbox.carries(name)),
			Retention: t.health.AskRetention() ||
				order.Any(t.keyed, func(to *destination) bool { return to.awaitsRetention(t) }),
		}
		if !t.ready {
			topic.AtMs = t.settings.StartAtMs
		}
		if topic.Committed {
			d.offsetWrites[name] = t.offsetWrites
		}
		request.Topics = append(request.Topics, topic)
	}
	d.term.emit(request)
}

func (d *describer) onDescribed(in Described) {
	term := d.term
	d.inFlight = false
	switch {
	case in.FindErr != nil && term.phase == describing:
		// A first start must know its topics, since `start` applies to no topic that is found later.
		term.fail(fmt.Errorf("finding the topics: %w", in.FindErr))
	case in.FindErr != nil && !d.findFailed:
		term.log(FindFailed, "error", status.Sentence("%v", in.FindErr))
	}
	d.findFailed = in.FindErr != nil
	if in.Found != nil {
		d.onFound(in.Found)
	}
	for name, meta := range order.Of(in.Topics) {
		if t := term.topics[name]; t != nil {
			// Offsets that we wrote while the request was in flight may be missing from its answer.
			writes, asked := d.offsetWrites[name]
			t.onMetadata(meta, d.startedAt, asked && writes == t.offsetWrites)
			t.wakeIfRestless()
		}
	}
	term.rounds.cutAtEnds(d.startedAt)
	if term.phase == describing && term.failure == nil {
		term.claimEpoch()
	}
}

// onFound configures exactly the topics that the settings name or match now.
func (d *describer) onFound(found map[string]TopicConfig) {
	term := d.term
	for name, settings := range order.Of(found) {
		if t := term.topics[name]; t != nil && t.configured {
			t.settings = settings
			continue
		}
		term.topic(name).configure(settings)
		if term.phase > describing {
			term.log(FoundTopic, "topic", name)
		}
	}
	for name, t := range term.topics {
		_, t.configured = found[name]
	}
	term.configured = len(found)
}

func (t *topic) onMetadata(meta metadata.Topic, askedAt time.Time, offsetsCurrent bool) {
	if meta.Missing && !t.meta.Missing && t.configured {
		t.term.log(TopicMissing, "topic", t.name)
	}
	if meta.Err != nil {
		if t.meta.Err == nil {
			t.term.log(DescribeFailed, "topic", t.name, "error", status.Sentence("%v", meta.Err))
		}
		t.meta.Err = meta.Err
		return
	}
	if t.ready && ledger.SameTopic(t.TopicID, meta.ID) {
		meta.ID = ledger.BestTopicID(meta.ID, t.TopicID)
	}
	before := t.meta
	t.meta, t.metaAt = meta, askedAt
	switch {
	case t.ready:
		if offsetsCurrent && meta.ID == t.TopicID {
			t.recheckOffsets()
		}
		t.followMetadata()
		t.followCatchUp()
	case meta.Missing && !t.configured && len(t.recalled) == 0 && t.move == nil:
		t.forget()
	default:
		t.firstStart = t.firstStart && !meta.Missing
		t.stored = map[int32]metadata.Committed{}
		for id, p := range meta.Partitions {
			if p.Committed != nil {
				t.stored[id] = *p.Committed
			}
		}
		marks, _ := t.marks() // An error stops the topic when it is restored.
		t.term.startedBefore = t.term.startedBefore || len(marks) > 0
	}
	t.health.Observe(before, askedAt)
	t.reviewDeletes()
}

// forget removes a topic that is not configured and does not exist.
func (t *topic) forget() {
	w := &t.term.worklist
	w.watchedTopics = slices.DeleteFunc(w.watchedTopics, func(other *topic) bool { return other == t })
	t.watched = true // Nothing may watch it again.
	delete(t.term.topics, t.name)
	delete(t.term.routers, t.name)
	t.term.health.Remove(t.name)
	for _, d := range t.destinations {
		delete(d.topics, t.name)
	}
}

// followMetadata starts new partitions at their beginning. It stops a topic that the group must no longer read.
func (t *topic) followMetadata() {
	t.adoptID()
	conflict, otherTopic := t.conflict(), t.Check(t.name, t.term.clusterID, t.meta.ID)
	switch {
	case t.meta.Missing:
	case otherTopic != nil:
		t.halt(status.Sentence("%v", otherTopic))
	case conflict != nil:
		t.halt(conflict.Error())
	case t.clashes():
		t.halt(t.settings.Clash)
	default:
		t.stop = ""
		for id, p := range t.meta.Partitions {
			if _, known := t.Frontier[id]; !known && p.Listed {
				t.Frontier[id], t.reach[id], t.origin[id] = p.Start, p.Start, p.Start
				t.term.outbox.settle = true
			}
			// If the frontier was set to the log's end, as by `start: latest`, no record has shown its leader epoch.
			// Use the epoch that the broker gives for the end.
			if t.Frontier[id] == p.End {
				t.positions.Add(id, p.EndPosition)
			}
		}
	}
}

// adoptID gives a topic that had no id the first id that a broker reports, as after a Kafka upgrade. While only some
// brokers report ids, the known id is kept.
func (t *topic) adoptID() {
	if t.TopicID == t.meta.ID || t.ClusterID != t.term.clusterID || !ledger.SameTopic(t.TopicID, t.meta.ID) {
		return
	}
	if t.meta.ID == ledger.NoTopicID {
		t.meta.ID = t.TopicID
		return
	}
	t.term.log(TopicGotID, "topic", t.name, "id", t.meta.ID)
	t.TopicID, t.term.outbox.settle = t.meta.ID, true
	clear(t.confirmed)
}

// recheckOffsets finds the offsets that someone else deleted or changed, and has them committed again.
func (t *topic) recheckOffsets() {
	var changed []int32
	for partition, offset := range order.Of(t.confirmed) {
		if stored := t.meta.Partitions[partition].Committed; stored != nil {
			if mark, err := ledger.DecodeMark(stored.Offset, stored.Metadata); err == nil && mark.Offset == offset {
				continue
			}
		}
		changed = append(changed, partition)
		delete(t.confirmed, partition)
	}
	if len(changed) > 0 {
		t.term.outbox.settle = true
		t.term.log(OffsetsChanged, "topic", t.name, "partitions", status.List(changed))
	}
}
