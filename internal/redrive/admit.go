package redrive

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/erasure"
	"github.com/icefence/icefence/internal/protocol/keyed"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/tablefmt"
)

// This file decides, from a table as it was pinned, whether a record may be offered to it.

// target is a table that may get rows. It is pinned once, so that all its look-ups are of the version whose progress
// the answer names. It is zero for a table that does not exist.
type target struct {
	pinned dest.Snapshot
	head   ledger.Head
	origin tablefmt.Origin
	// erased holds the rows that other engines have deleted, and not those that they have only changed.
	erased erasure.Record
	// refusal is set if the table takes no dead letter.
	refusal string
	// rows holds the timestamps of the table's rows at the window's offsets. It is nil until they are looked up.
	rows map[tablefmt.Position][]int64
}

func (j *job) pin(name string) (t *target, err error) {
	if known := j.targets[name]; known != nil {
		return known, nil
	}
	t = &target{}
	switch t.pinned, err = j.Tables.Pin(j.ctx, name); {
	case errors.Is(err, ledger.ErrNoTable):
		t.pinned = nil
	case err != nil:
		return nil, err
	default:
		if err := j.describe(t); err != nil {
			return nil, err
		}
	}
	j.targets[name] = t
	return t, nil
}

func (j *job) describe(t *target) (err error) {
	if t.origin, err = tablefmt.FindOrigin(t.pinned.Table().Schema); err != nil {
		t.refusal = NoOrigin
	}
	if t.head, err = t.pinned.Head(); err != nil {
		return err
	}
	t.erased, err = t.pinned.Erasures(j.ctx)
	t.erased.Changed = nil
	return err
}

// gate answers the pipeline's questions about one batch.
type gate struct {
	*job
	batchKey
	redaction redaction
	// routing is the hash of the topic's present rules.
	routing string
	// err is the first failure to read a table. Every record is refused from then on.
	err error
}

func (g *gate) admit(table *spec.Pipeline, record *pipeline.Record) (admission pipeline.Admission) {
	if g.err == nil {
		admission, g.err = g.judge(table, record)
	}
	if g.err != nil {
		return pipeline.Admission{Refusal: Stopped}
	}
	return admission
}

func (g *gate) judge(table *spec.Pipeline, record *pipeline.Record) (admission pipeline.Admission, _ error) {
	own, err := g.pin(table.Table)
	if err != nil || own.refusal != "" {
		return pipeline.Admission{Refusal: NoOrigin}, err
	}
	// A keyed table may take a record any number of times, since the resolver ranks it by its offset.
	appended, at := own, tablefmt.Position{Topic: g.topic, Partition: g.partition, Offset: record.Offset}
	if table.Keyed() {
		if appended, err = g.pin(table.DeletesTable); err != nil || appended.refusal != "" {
			return pipeline.Admission{Refusal: NoOrigin}, err
		}
	}
	if admission.HasRow, err = g.hasRow(appended, at, record.TimestampMs); err != nil {
		return admission, err
	}
	switch {
	case g.mayBeReadAgain(own, at):
		admission.Refusal = Uncommitted
	case !table.Keyed() && admission.HasRow:
	case !table.Keyed() && own.hadRow(at):
		admission.Refusal = Erased
	case table.Keyed() && (own.head.State.Topics[g.topic].Restarted || g.stored.Topics[g.topic].Restarted):
		admission.Refusal = Restarted
	case table.Keyed() && !g.sawLaterDeletes(own, at):
		admission.Refusal = BeforeStart
	case table.Keyed() && (own.erasedAfter(at) || appended.erasedAfter(at)):
		// What outranks the record may be among the rows or deletes that are gone.
		admission.Refusal = Erased
	case !g.redaction.canFill(table):
		admission.Refusal = Redacted
	}
	return admission, nil
}

// mayBeReadAgain reports whether a worker could still make a row of the record in the ordinary way.
func (g *gate) mayBeReadAgain(t *target, at tablefmt.Position) bool {
	letters, rows := g.stored.Topics[at.Topic], t.head.State.Topics[at.Topic]
	switch {
	case at.Offset < g.task.Redrive.Topics[at.Topic].Below[at.Partition]:
		return false
	case at.Offset >= letters.Ledger[at.Partition]:
		return !letters.Restarted // Only a restart leaves dead letters above their ledger, and their records are gone.
	}
	// A topic's deletion also deletes its offsets, and the frontier that tables store may lack their last report.
	return at.Offset >= rows.Ledger[at.Partition] || !ledger.SameTopic(rows.TopicID, letters.TopicID)
}

// sawLaterDeletes reports whether a keyed table has been offered the later records of the record's partition.
func (g *gate) sawLaterDeletes(t *target, at tablefmt.Position) bool {
	if rows, fed := t.head.State.Topics[at.Topic]; fed && rows.Start[at.Partition] <= at.Offset {
		return true
	}
	// A table begins with its first row or delete. So it has missed none, unless other rules applied before it began,
	// or it is the replacement of a dropped table, which needs a move.
	letters, moved := g.stored.Topics[at.Topic], g.task.Redrive.Topics[at.Topic].Generation > 0
	return !moved && !letters.RoutedOtherwise(g.routing, control.Offsets{at.Partition: at.Offset})
}

// hadRow reports whether another engine is known to have deleted a row of that very offset.
func (t *target) hadRow(at tablefmt.Position) bool {
	return slices.ContainsFunc(erasure.Of(t.erased.Deleted, at.Topic, at.Partition), func(span erasure.Span) bool {
		return span.Exact() && span.From <= at.Offset && at.Offset < span.To
	})
}

// erasedAfter reports whether another engine may have deleted a row of that offset or a later one.
func (t *target) erasedAfter(at tablefmt.Position) bool {
	return t.erased.End(at.Topic, at.Partition) > at.Offset
}

// hasRow compares timestamps too, since a restart gives old offsets to new records.
func (j *job) hasRow(t *target, at tablefmt.Position, timestampMs int64) (bool, error) {
	if t.pinned == nil || t.pinned.ID() == 0 {
		return false, nil
	}
	if t.rows == nil {
		if err := j.lookUp(t); err != nil {
			return false, fmt.Errorf("look for the dead letters' rows: %w", err)
		}
	}
	return slices.Contains(t.rows[at], timestampMs) || slices.Contains(t.rows[at], keyed.NoTimestamp), nil
}

// lookUp fills t.rows. It reads the origin column of the files whose bounds allow one of the window's offsets.
func (j *job) lookUp(t *target) error {
	scan := dest.Scan{Prune: j.window.bounds(t.origin)}
	for _, field := range []tablefmt.Field{t.origin.Topic, t.origin.Partition, t.origin.Offset, t.origin.Timestamp} {
		if field.Path != "" {
			scan.Columns = append(scan.Columns, field.Path)
		}
	}
	t.rows = map[tablefmt.Position][]int64{}
	for batch, err := range t.pinned.Rows(j.ctx, scan) {
		if err != nil {
			return err
		}
		positions, err := tablefmt.ReadPositions(batch)
		if err != nil {
			return err
		}
		for row := range int(batch.NumRows()) {
			at, _ := positions.At(row)
			if !j.window.offsets.has(source{at.Topic, at.Partition}, at.Offset) {
				continue
			}
			timestampMs, has := positions.TimestampMs(row)
			if !has {
				timestampMs = keyed.NoTimestamp
			}
			at.Topic = strings.Clone(at.Topic)
			t.rows[at] = append(t.rows[at], timestampMs)
		}
		if err := j.Yield(); err != nil {
			return err
		}
	}
	return nil
}

// bounds matches every row that has one of the window's offsets.
func (w *window) bounds(origin tablefmt.Origin) iceberg.BooleanExpression {
	var bounds iceberg.BooleanExpression = iceberg.AlwaysFalse{}
	offset := iceberg.Reference(origin.Offset.Path)
	for of, offsets := range w.offsets {
		bounds = iceberg.NewOr(bounds, iceberg.NewAnd(
			iceberg.EqualTo(iceberg.Reference(origin.Topic.Path), of.topic),
			iceberg.EqualTo(iceberg.Reference(origin.Partition.Path), of.partition),
			iceberg.GreaterThanEqual(offset, int64(offsets.Minimum())),
			iceberg.LessThanEqual(offset, int64(offsets.Maximum()))))
	}
	return bounds
}
