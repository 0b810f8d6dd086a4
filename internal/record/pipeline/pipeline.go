package pipeline

import (
	"errors"
	"fmt"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/route"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/tablefmt"
)

// Pipeline turns the records of one topic into rows of its tables. One goroutine owns it.
type Pipeline struct {
	// OnVisit, if set, is called as a table joins [Pipeline.Visited]. It may call [Table.Forget].
	OnVisit func(*Table)

	topic  []byte
	router *route.Router
	// sources has an entry for each of the router's rules, and destinations has one for each of the router's targets.
	sources      []*source
	destinations []*destination
	tables       []*Table
	letters      map[string]*Table
	// redactors has all the topic's settings that leave out fields, and scratch is where records are redacted.
	redactors []redactor
	scratch   *decode.Tree
	// unwraps says that some settings read Debezium's changes.
	unwraps bool
	// archive is nil if the topic feeds tables.
	archive *archiveRules
	// conflict is set if the rules can never be followed.
	conflict error
	counts   Counts
	// unknown has the fields that decoders have skipped in the current record.
	unknown decode.UnknownFields

	// ledgers holds the ledgers of the current Take, and record is the record being routed.
	ledgers map[string]int64
	record  *Record
	// visited has the tables that the latest records have concerned, and room is how many bytes they may stage.
	visited []*Table
	room    int
	// staging says that the record being routed will be offered to its tables next, so that they may convert it early.
	// partition is then its partition, and early lists the tables that have tried.
	staging   bool
	partition int32
	early     []*Table
	// ahead is by partition.
	ahead map[int32]*routedAhead
	// redrive is the current batch's.
	redrive *Redrive
	// staged has the tables with an open row for the current record, and rejected says why other tables refused the
	// record.
	staged   []*Table
	rejected []rejection
	// ignored counts the keyed tables that the current record does not change.
	ignored int
	observe func(Change)
}

// Need is what a record waits for.
type Need struct {
	Action Action
	// Table is set for Describe, Create and Evolve. The caller meets these needs by calling [Table.Found] or
	// [Table.NotFound].
	Table *Table
	// Schema is for Create and Evolve; Spec and Properties are for Create.
	Schema     *iceberg.Schema
	Spec       iceberg.PartitionSpec
	Properties map[string]string
	// Columns says who chose the types of the fields that Schema adds. It is nil for dead letters and deletes.
	Columns *tablefmt.Columns
	// Listing is for List, and Fetch for Fetch.
	Listing *route.Listing
	Fetch   decode.Need
}

// Action is a call to the catalog or, for Fetch, to a schema registry.
type Action uint8

// The actions.
const (
	Describe Action = iota
	Create
	Evolve
	List
	Fetch
)

// Formats returns the decoders of one rule for one topic.
type Formats func(rule spec.Pipeline) (decode.Format, error)

// New makes the pipeline of a topic from the rules that read it. If several rules name the same table, the first rule's
// settings apply.
func New(topic string, rules []spec.Pipeline, formats Formats) *Pipeline {
	p := &Pipeline{topic: []byte(topic), letters: map[string]*Table{}, scratch: decode.NewTree(decode.DepthCeiling, 0)}
	p.ahead = map[int32]*routedAhead{}
	p.router, p.conflict = route.New(topic, rules)
	if p.conflict != nil {
		return p
	}
	for _, rule := range p.router.Rules() {
		format, err := formats(rule.Settings)
		if err != nil {
			p.conflict = fmt.Errorf("pipeline %s cannot read topic %s: %w", rule.Settings.Name, topic, err)
			return p
		}
		from := newSource(format, rule.Settings.Limits)
		from.tree.Unknown, from.scratch.Unknown = &p.unknown, &p.unknown
		from.watch(rule.Fields)
		p.sources = append(p.sources, from)
		for _, settings := range rule.Settings.WithOverrides() {
			p.redactors = addRedactor(p.redactors, from, settings)
			p.unwraps = p.unwraps || unwraps(&settings)
		}
	}
	p.conflict = p.addDestinations()
	return p
}

// Tables lists the tables that the topic has been found to feed. Take may append to it.
func (p *Pipeline) Tables() []*Table { return p.tables }

// Forget drops the cached list of tables, so that the pipeline lists them again before it rejects a record as having no
// table.
func (p *Pipeline) Forget() {
	if p.router != nil {
		p.router.Forget()
	}
}

func (p *Pipeline) route(record *Record) (route.Decision, error) {
	p.record = record
	seen := route.Record{Key: record.Key, Headers: record.Headers, Tombstone: record.Value == nil}
	if !p.unwraps {
		return p.router.Route(seen, p.peek)
	}
	decision, err := p.router.Route(seen, p.peek)
	if err != nil {
		return decision, err
	}
	return p.dropMarkers(record, decision)
}

// fetchError carries a decoder's need through the router.
type fetchError struct{ need decode.Need }

func (fetchError) Error() string { return "the record's schema is not known yet" }

// explain turns the router's error into a need, or into a message for an operator.
func (p *Pipeline) explain(err error, partition int32, record *Record) (*Need, error) {
	var listing *route.Listing
	var wait fetchError
	switch {
	case errors.As(err, &listing):
		return &Need{Action: List, Listing: listing}, nil
	case errors.As(err, &wait):
		return &Need{Action: Fetch, Fetch: wait.need}, nil
	}
	return nil, fmt.Errorf("offset %d of %s/%d: %w; set tombstones to skip or keep, or run %s",
		record.Offset, p.topic, partition, err, p.skipCommand(partition, record))
}

func (p *Pipeline) skipCommand(partition int32, record *Record) string {
	return fmt.Sprintf("`icefence offsets skip --topic %s --record %d:%d`", p.topic, partition, record.Offset)
}
