package round

import (
	"maps"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/guard"
	"github.com/icefence/icefence/internal/protocol/order"
)

// This file keeps the list of known tables: what the group must remember of each table outside the table. Each leader
// writes the list and its changes to the control topic, and its successor reads them there.

// A list stays in one event for as long as the control topic takes that, since the previous release reads no parts.
const maxListBytes, listPartBytes = control.MaxEventBytes - 4<<10, 1 << 20

// knownList is what the term has written of the list, and what it has yet to write.
type knownList struct {
	// rewrite asks for the whole list. tables and topics hold the entries that have changed since it was last written.
	rewrite bool
	tables  map[string]*destination
	topics  map[string]*topic
	// entries counts the tables and topics of the last whole list, and amended counts those of the changes since.
	entries, amended int
}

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
	// inList is set while the control topic has an entry for the destination.
	inList bool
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
		d.uuid = uuid
		d.knownChanged()
	}
	if !d.fedBy[topic] {
		d.fedBy[topic] = true
		d.knownChanged()
	}
}

func (d *destination) belongsInList() bool { return d.uuid != "" || len(d.unreplayed) > 0 }

// knownChanged must follow each change of the destination's entry, other than of its last commit.
func (d *destination) knownChanged() {
	switch list := &d.term.known; {
	case d.belongsInList():
		list.tables[d.name] = d
	case d.inList || list.tables[d.name] != nil:
		list.rewrite = true // A change cannot remove an entry.
	}
}

// noteStarted has the list say that the topic has a frontier, unless it says so already.
func (t *topic) noteStarted() {
	switch list := &t.term.known; {
	case t.inList:
	case t.configured:
		list.topics[t.name] = t
	default:
		list.rewrite = true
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

func (list *knownList) changed() bool { return list.rewrite || len(list.tables)+len(list.topics) > 0 }

// addKnownTables writes what has changed. The committed control offset cannot pass the latest whole list, so the list
// is written again once as many records and changes have followed it as it has entries. The list thus makes up a
// bounded part of the control topic, and a successor has a bounded amount to read.
func (o *outbox) addKnownTables() {
	t, list := o.term, &o.term.known
	list.amended += len(list.tables) + len(list.topics)
	outgrown := t.control.position-t.control.knownAt+int64(list.amended) >= int64(list.entries)
	switch {
	case list.rewrite || outgrown || (list.changed() && !t.mayAmend()):
		whole := t.wholeList()
		o.events = append(o.events, t.inParts(whole, &whole.Tables)...)
	case list.changed():
		changes := t.listChanges()
		o.events = append(o.events, t.inParts(changes, &changes.Tables)...)
	default:
		return
	}
	list.rewrite, list.tables, list.topics = false, map[string]*destination{}, map[string]*topic{}
}

// mayAmend reports whether the list is long, and a successor would read its changes. The previous release skips them.
func (t *term) mayAmend() bool {
	return t.known.entries > t.cfg.ShortList && !t.cfg.StandIn && !t.stopping() &&
		t.upgradedTo(control.FeatureKnownChanges)
}

// inParts returns the event, with changes after it that take over its tables if those are too large for one event. All
// go into one transaction, so a reader sees all of them or none.
func (t *term) inParts(event control.Event, tables *[]control.KnownTable) []control.Event {
	parts := []control.Event{event}
	if len(control.Encode(event)) <= maxListBytes {
		return parts
	}
	var last *control.KnownChanges
	size := 0
	for _, table := range *tables {
		bytes := len(control.Encode(&control.KnownChanges{Tables: []control.KnownTable{table}}))
		if last == nil || size+bytes > listPartBytes {
			last, size = &control.KnownChanges{Tenure: t.author()}, 0
			parts = append(parts, last)
		}
		last.Tables, size = append(last.Tables, table), size+bytes
	}
	*tables = []control.KnownTable{}
	return parts
}

func (t *term) wholeList() *control.KnownTables {
	event := &control.KnownTables{Tenure: t.author(), Tables: []control.KnownTable{}, Routing: t.routing}
	for _, d := range order.Of(t.destinations) {
		d.inList = d.belongsInList()
		if d.inList {
			event.Tables = append(event.Tables, d.entry())
		}
	}
	routing := map[string]string{}
	for name, topic := range order.Of(t.topics) {
		topic.inList = !topic.firstStart && topic.configured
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
	t.known.entries, t.known.amended = len(event.Tables)+len(event.Unstarted)+len(routing), 0
	t.control.knownAt = t.control.position
	return event
}

func (t *term) listChanges() *control.KnownChanges {
	event := &control.KnownChanges{Tenure: t.author(), Routing: map[string]string{}}
	for _, d := range order.Of(t.known.tables) {
		d.inList, event.Tables = true, append(event.Tables, d.entry())
	}
	for name, topic := range t.known.topics {
		topic.inList, event.Routing[name] = true, topic.settings.Routing
	}
	return event
}

func (d *destination) entry() control.KnownTable {
	return control.KnownTable{
		Name: d.name, UUID: d.uuid, Topics: order.Keys(d.fedBy), Unreplayed: order.Keys(d.unreplayed),
		LastCommit: d.lastCommit, NamedFor: order.Keys(d.namedFor), Absences: maps.Clone(d.absences),
		Resolver: d.resolver.last,
	}
}

func (t *term) recallKnown(event *control.KnownTables) {
	t.startedBefore, t.routing = true, maps.Clone(event.Routing)
	if guard.RecoverPauses.On() {
		t.pauses.Recall(event.Pauses, t.control.topicID)
	}
	for _, d := range t.destinations {
		d.recallEntry(control.KnownTable{Resolver: d.resolver.last})
	}
	for _, entry := range event.Tables {
		t.destination(entry.Name).recallEntry(entry)
	}
	unstarted := map[string]bool{}
	addAll(unstarted, event.Unstarted)
	for name, topic := range t.topics {
		topic.firstStart = unstarted[name]
	}
}

func (t *term) recallChanges(event *control.KnownChanges) {
	t.startedBefore = true
	for _, entry := range event.Tables {
		t.destination(entry.Name).recallEntry(entry)
	}
	for name, routing := range event.Routing {
		if t.routing != nil {
			t.routing[name] = routing
		}
		if topic := t.topics[name]; topic != nil {
			topic.firstStart = false
		}
	}
}

func (d *destination) recallEntry(entry control.KnownTable) {
	d.uuid, d.lastCommit, d.resolver.last = entry.UUID, entry.LastCommit, entry.Resolver
	clear(d.unreplayed)
	clear(d.absences)
	addAll(d.fedBy, entry.Topics)
	addAll(d.namedFor, entry.NamedFor)
	addAll(d.unreplayed, entry.Unreplayed)
	maps.Copy(d.absences, entry.Absences)
	d.queueGaps()
	d.reindex()
}

func addAll(set map[string]bool, names []string) {
	for _, name := range names {
		set[name] = true
	}
}
