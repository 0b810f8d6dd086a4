package round

import (
	"slices"
	"time"

	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

// Config is what the core knows of the settings, and its source of randomness.
type Config struct {
	// Name must differ with each start of a process.
	Name         string
	Interval     time.Duration
	RoundTimeout time.Duration
	RoundSize    int64
	Topics       map[string]TopicConfig
	// ShortList is the number of entries up to which the list of known tables is written whole with each change.
	ShortList int
	// StandIn marks a coordinator that a command runs. Its Topics only say what the command concerns, and are not the
	// group's settings.
	StandIn bool
	// DeadLetters, if set, reports whether a table holds dead letters. Unrouted, if set, reports whether a table holds
	// the dead letters of records that were routed to no table.
	DeadLetters, Unrouted func(table string) bool
	// Keyed, if set, reports whether the settings give a table a key.
	Keyed func(table string) bool
	// NewID returns a new UUID.
	NewID func() string
	// Jitter returns a number in [0, 1).
	Jitter func() float64
}

// TopicConfig is one configured topic.
type TopicConfig struct {
	// Tables lists the destinations that the settings name for the topic.
	Tables []string
	// Feeds says which other tables the topic's records may name. It is nil if they name none.
	Feeds func(table string) bool
	// Clash, if set, is the message that says that the settings give the topic's table to another topic too, by
	// mistake.
	Clash string
	// Routing is the hash of the rules that choose among the topic's tables.
	Routing string
	// Hash is the hash of the settings of all the topic's pipelines.
	Hash   string
	Limits status.Limits
	// Deadline is the longest that the topic's archive keeps an object open, or 0.
	Deadline time.Duration
	// StartLatest and StartAtMs say where a topic with no progress is read from. With neither, the topic is read from
	// its beginning.
	StartLatest bool
	StartAtMs   int64
}

func (c TopicConfig) feeds(table string) bool {
	return slices.Contains(c.Tables, table) || c.mayRouteTo(table)
}

func (c TopicConfig) mayRouteTo(table string) bool { return c.Feeds != nil && c.Feeds(table) }

// configure gives the topic its settings. It runs at the start of a term if the settings name the topic, or else when a
// pattern first matches the topic.
func (t *topic) configure(settings TopicConfig) {
	t.configured, t.settings = true, settings
	for _, name := range settings.Tables {
		t.link(t.term.destination(name)).configured = true
	}
	if settings.Feeds != nil {
		t.term.routers[t.name] = t
		for _, d := range order.Of(t.term.destinations) {
			t.linkIfRoutable(d)
		}
	}
	t.reviewAbsences()
}

// linkIfRoutable links a table that the topic's records may name, so that the table's valid-through time waits for this
// topic too.
func (t *topic) linkIfRoutable(d *destination) {
	if t.destinations[d.name] == nil && t.settings.mayRouteTo(d.name) {
		t.link(d)
	}
}

// routesLike reports whether a worker with that routing hash sends the topic's records where this coordinator would. If
// reports under two sets of rules were decided, a table that only one set names would get only some records.
func (t *topic) routesLike(routing string) bool {
	if t.term.cfg.StandIn {
		last, known := t.term.routing[t.name]
		return !known || routing == last
	}
	return routing == t.settings.Routing
}

// clashes reports whether the topic must stay out of another topic's table. A topic that has already fed its tables is
// allowed to go on.
func (t *topic) clashes() bool {
	return t.settings.Clash != "" && !order.Any(t.destinations, func(d *destination) bool { return d.fedBy[t.name] })
}

func (d *destination) holdsDeadLetters() bool {
	return d.term.cfg.DeadLetters != nil && d.term.cfg.DeadLetters(d.name)
}
