package round

import (
	"maps"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/guard"
	"github.com/icefence/icefence/internal/protocol/order"
)

// This file keeps the list of known tables: what the group must remember of each table outside the table. Each leader
// writes the list to the control topic, and its successor reads it there.

// known is one destination's entry in the list.
type known struct {
	// uuid is the UUID of the table that the group's rows went to. It is empty until a report for this name is decided.
	uuid string
	// fedBy holds the topics that have had a report decided for the table.
	fedBy map[string]bool
	// unreplayed holds the topics that still need a move because the table lost their rows, in cases where the table's
	// own state cannot record the loss.
	unreplayed map[string]bool
	// lastCommit is the group's latest commit that is known to have landed.
	lastCommit control.TableCommit
	// namedFor holds the topics whose settings have ever named the table outright.
	namedFor map[string]bool
	// absences holds, by topic, the offsets that the table has missed and has not yet recorded in its own metadata.
	// Events refer to the values, so a value is replaced as a whole and never modified in place.
	absences map[string]control.Absence
}

func newKnown() known {
	return known{
		fedBy: map[string]bool{}, unreplayed: map[string]bool{}, namedFor: map[string]bool{},
		absences: map[string]control.Absence{},
	}
}

// noteFed puts a report's destinations on the list.
func (t *topic) noteFed(r *report) {
	for _, files := range r.Tables {
		t.link(t.term.destination(files.Table)).noteFed(t.name, files.UUID)
	}
}

func (d *destination) noteFed(topic, uuid string) {
	// While a dropped table still awaits a replay, a report may have been written for the dropped table, so its UUID is
	// not adopted.
	if d.uuid == "" && len(d.unreplayed) == 0 {
		d.uuid, d.term.outbox.knownChanged = uuid, true
	}
	if !d.fedBy[topic] {
		d.fedBy[topic], d.term.outbox.knownChanged = true, true
	}
}

// linkKnown links each topic to the destinations that it has fed.
func (t *term) linkKnown() {
	for _, d := range order.Of(t.destinations) {
		for name := range order.Of(d.fedBy) {
			if topic := t.topics[name]; topic != nil {
				topic.link(d)
			}
		}
	}
}

// linkKnown links a topic that is new to the term to the destinations that it has fed.
func (t *topic) linkKnown() {
	var fed []*destination
	for _, d := range t.term.destinations {
		if d.fedBy[t.name] {
			fed = append(fed, d)
		}
	}
	slices.SortFunc(fed, byName)
	for _, d := range fed {
		t.link(d)
	}
}

// addKnownTables writes the list if it has changed. The committed control offset cannot pass the latest list, so the
// list is also written again once as many records have followed it as it has entries. The list thus makes up a bounded
// part of the control topic, and a successor has a bounded amount to read.
func (o *outbox) addKnownTables() {
	t := o.term
	event := &control.KnownTables{Tenure: t.author(), Tables: []control.KnownTable{}, Routing: t.routing}
	for name, d := range order.Of(t.destinations) {
		if d.uuid != "" || len(d.unreplayed) > 0 {
			event.Tables = append(event.Tables, control.KnownTable{
				Name: name, UUID: d.uuid, Topics: order.Keys(d.fedBy), Unreplayed: order.Keys(d.unreplayed),
				LastCommit: d.lastCommit, NamedFor: order.Keys(d.namedFor), Absences: maps.Clone(d.absences),
				Resolver: d.resolver.last,
			})
		}
	}
	if !o.knownChanged && t.control.position-t.control.knownAt < int64(len(event.Tables)) {
		return
	}
	routing := map[string]string{}
	for name, topic := range order.Of(t.topics) {
		if topic.firstStart {
			event.Unstarted = append(event.Unstarted, name)
		} else if topic.configured {
			routing[name] = topic.settings.Routing
		}
	}
	if !t.cfg.StandIn {
		event.Routing = routing
	}
	event.Pauses = control.PauseRecord{
		Paused: t.pauses.Paused, Below: t.control.position, ControlTopicID: t.control.topicID,
	}
	o.knownChanged, t.control.knownAt = false, t.control.position
	o.add(event)
}

func (t *term) recallKnown(event *control.KnownTables) {
	t.startedBefore, t.routing = true, event.Routing
	if guard.RecoverPauses.On() {
		t.pauses.Recall(event.Pauses, t.control.topicID)
	}
	for _, d := range t.destinations {
		d.uuid, d.lastCommit = "", control.TableCommit{}
		clear(d.unreplayed)
		clear(d.absences)
	}
	for _, entry := range event.Tables {
		d := t.destination(entry.Name)
		d.uuid, d.lastCommit, d.resolver.last = entry.UUID, entry.LastCommit, entry.Resolver
		addAll(d.fedBy, entry.Topics)
		addAll(d.namedFor, entry.NamedFor)
		addAll(d.unreplayed, entry.Unreplayed)
		maps.Copy(d.absences, entry.Absences)
		d.queueGaps()
		d.reindex()
	}
	for name, topic := range t.topics {
		topic.firstStart = slices.Contains(event.Unstarted, name)
	}
}

func addAll(set map[string]bool, names []string) {
	for _, name := range names {
		set[name] = true
	}
}
