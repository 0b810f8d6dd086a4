package health

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

// This file counts committed records: how many did not fit their table, and how many had fields that
// their schema lacks.

const (
	// maxReasons is well above the number of reasons that workers give.
	maxReasons = 32
	// buckets is how many parts the window of recent records has.
	buckets = 10
	// unknownMemory is how long unknown fields are remembered. It is long enough for an operator to hear of a single
	// record.
	unknownMemory    = 24 * time.Hour
	maxUnknownFields = 8
)

// Anyone may write a report, and its reasons and field names end up on pages and in labels. So they must have the form
// that workers give them, which holds nothing from a record.
var (
	reasonForm = regexp.MustCompile(`^[a-z_]{1,32}$`)
	fieldForm  = regexp.MustCompile(`^field \d{1,9} of [\w.]{1,200}$`)
)

type records struct {
	recent []bucket
	// unknown sums up the skipped fields. unknownAt is when such a field was last seen.
	unknown   control.UnknownFields
	unknownAt time.Time
}

// bucket counts the records that the frontier passed in one part of the window.
type bucket struct {
	from    time.Time
	records int64
	errors  map[string]int64
	rescues rescues
}

// window is the time over which the ratio of record errors is taken. It outlasts a round, so that the group does not
// look healthy between two rounds.
func (g *Group) window() time.Duration { return max(5*time.Minute, 2*g.roundSpan()) }

// Count counts a report that the frontier has passed, and returns how many values it rescued.
func (t *Topic) Count(report *control.Report) (rescued int64) {
	g, r := t.group, &t.records
	if report.Dropped > 0 {
		status.Increase(g.Counts.DroppedByTopic, t.name, status.MaxNames, report.Dropped)
	}
	t.countUnknownFields(report.Unknown)
	if n := len(r.recent); n == 0 || g.since(r.recent[n-1].from) >= g.window()/buckets {
		r.recent = append(t.recentBuckets(), bucket{from: g.Now(), errors: map[string]int64{}})
	}
	latest := &r.recent[len(r.recent)-1]
	latest.records += max(0, report.Records)
	for reason, count := range order.Of(report.Misfits) {
		if !reasonForm.MatchString(reason) {
			reason = status.Other
		}
		reason = status.Increase(g.Counts.RecordErrors, reason, maxReasons, max(0, count))
		latest.errors[reason] += max(0, count)
	}
	return latest.rescues.add(report, g.Counts)
}

// recentBuckets returns the buckets that are still within the window.
func (t *Topic) recentBuckets() []bucket {
	recent := t.records.recent
	for len(recent) > 0 && t.group.since(recent[0].from) > t.group.window() {
		recent = recent[1:]
	}
	return recent
}

func (t *Topic) recentRecords() (count int64, errors map[string]int64) {
	errors = map[string]int64{}
	for _, b := range t.recentBuckets() {
		count += b.records
		for reason, n := range order.Of(b.errors) {
			errors[reason] += n
		}
	}
	return count, errors
}

func (t *Topic) countUnknownFields(reported control.UnknownFields) {
	if reported.Records <= 0 {
		return
	}
	status.Increase(t.group.Counts.UnknownFields, t.name, status.MaxNames, reported.Records)
	sum := t.unknownFields()
	sum.Records += reported.Records
	for _, field := range reported.Fields {
		if fieldForm.MatchString(field) && !slices.Contains(sum.Fields, field) {
			sum.Fields = slices.Concat(sum.Fields[max(0, len(sum.Fields)+1-maxUnknownFields):], []string{field})
		}
	}
	t.records.unknown, t.records.unknownAt = sum, t.group.Now()
}

func (t *Topic) unknownFields() control.UnknownFields {
	if t.group.since(t.records.unknownAt) > unknownMemory {
		return control.UnknownFields{}
	}
	return t.records.unknown
}

// WithUnknownFields adds a benign problem for each topic whose records have lately had fields that their schema lacks.
func (g *Group) WithUnknownFields(problems []control.Problem) []control.Problem {
	for name, t := range order.Of(g.topics) {
		if unknown := t.unknownFields(); unknown.Records > 0 && len(problems) < MaxProblems {
			problems = append(problems, control.Problem{Topic: name, Benign: true, Message: status.Sentence(
				"fields that the schema lacks were skipped in %d of its records, last at %s; update schema.file or "+
					"the producer's registered schema, and replay them (%s)",
				unknown.Records, t.records.unknownAt.UTC().Format(time.RFC3339), strings.Join(unknown.Fields, ", "))})
		}
	}
	return problems
}
