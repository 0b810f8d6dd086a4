package pipeline

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/decode/json"
	"github.com/icefence/icefence/internal/record/partition"
	"github.com/icefence/icefence/internal/record/schema"
	"github.com/icefence/icefence/internal/record/shape"
	"github.com/icefence/icefence/internal/tablefmt"
)

// Shape is what a pipeline needs to know of a table.
type Shape = schema.Table

type state uint8

const (
	unknown state = iota
	missing
	present
)

// Table is one table of a [Pipeline], with the rows staged for it.
type Table struct {
	Name        string
	DeadLetters bool
	// KeyFile marks the deletes and truncates of the keyed table of that name. It raises no need, and has that table's
	// ledger.
	KeyFile bool
	// holdsDeletes marks a key file or a deletes table.
	holdsDeletes bool
	// planned marks a trial of the schema that a missing table would be created with.
	planned bool

	topic []byte
	readRules
	// ledger is set while the table is visited.
	ledger  int64
	visited bool
	state   state

	// bound and frozen are the inputs from which bind built the fields below.
	bound    Shape
	frozen   bool
	base     *schema.Base
	plan     *shape.Plan
	jsonPlan *json.Plan
	// jsonPlan is the fast path for JSON that needs no shaping, and bindings has all the others.
	bindings bindings
	early    earlyRow
	// favour is not negative while the table gets at least half of the records that its rule looks at.
	favour int
	// compatible has the writer schemas that need no change to the table. overflowing has those with fields that the
	// table has no room for.
	compatible, overflowing map[writers]bool
	// numbering is nil if fields are matched by name alone. aliases holds, by writer schema, the field renames that
	// numbering calls for.
	numbering *schema.Numbering
	aliases   map[writers]shape.Aliases

	origin origin
	keyer  *partition.Keyer
	letter []letterColumn

	// key is nil until a keyed table has identifier fields. keyFile is bound to that key.
	key           *tableKey
	keyFile       *Table
	removal       removal
	deleteColumns *deleteColumns
	// spare converts a Kafka key while rows has an open row. It is nil until it is needed.
	spare *column.Buffer

	rows        *column.Buffer
	groups      groups
	stagedBytes int
	// openKey is the table partition of the open row.
	openKey   []byte
	openCells int
	noted     notes
	cursor    column.Cursor
}

// Forget makes the next record for the table raise a need to describe it.
func (t *Table) Forget() { t.state = unknown }

// Unbind is [Table.Forget], and also frees all that was built from the table's shape. No row may be staged.
func (t *Table) Unbind() {
	*t = Table{
		Name: t.Name, DeadLetters: t.DeadLetters, KeyFile: t.KeyFile, holdsDeletes: t.holdsDeletes,
		topic: t.topic, readRules: t.readRules, keyFile: t.keyFile,
	}
	if t.keyFile != nil {
		t.keyFile.Unbind()
	}
}

// NotFound says that the table does not exist. The table must have no staged rows.
func (t *Table) NotFound() error {
	bare := iceberg.NewSchema(0, tablefmt.OriginField(1))
	if err := t.bind(Shape{Schema: bare, LastFieldID: bare.HighestFieldID()}, false); err != nil {
		return err
	}
	t.state = missing
	return nil
}

// Found gives the table its current shape. The table must have no staged rows. An error needs an operator.
func (t *Table) Found(found Shape) error {
	t.state = unknown
	if err := t.bind(found, !t.evolve); err != nil {
		return fmt.Errorf("table %s cannot be written: %w", t.Name, err)
	}
	var err error
	switch {
	case t.DeadLetters:
		if t.letter, err = bindLetter(t.base.Layout); err != nil {
			return fmt.Errorf("table %s cannot take dead letters: %w", t.Name, err)
		}
	case t.holdsDeletes:
		if t.deleteColumns, err = bindDeletes(t.base.Layout); err != nil {
			return fmt.Errorf("table %s cannot take a keyed table's deletes: %w", t.Name, err)
		}
	case t.key != nil:
		keys := t.key.deletesSchema()
		if err := t.keyFile.Found(Shape{Schema: keys, LastFieldID: keys.HighestFieldID()}); err != nil {
			return err
		}
	}
	t.state = present
	return nil
}

func (t *Table) bind(to Shape, frozen bool) error {
	if t.base != nil && frozen == t.frozen && sameShape(to, t.bound) {
		return nil
	}
	earlier := t.base
	t.base = nil
	base, err := schema.NewBase(to, t.growth)
	if err != nil {
		return err
	}
	layout := base.Layout
	if len(layout.Leaves) == 0 {
		return errors.New("it has no column of a type that icefence can write")
	}
	t.pin(base)
	base.RecallMaps(earlier)
	if t.keyer, err = partition.NewKeyer(layout, to.Spec); err != nil {
		return err
	}
	if t.origin, err = bindOrigin(layout, t.topic); err != nil {
		return err
	}
	if t.keyed != nil {
		if t.key, err = t.keyed.bind(layout, frozen); err != nil {
			return err
		}
	}
	options := decode.Options{
		Depth: t.limits.Depth, Reserved: tablefmt.OriginColumn, Frozen: frozen, KeepsEmpty: base.LacksVariant(),
		// A value takes at least two bytes of a record, so only implicit NULLs can exceed this limit.
		Cells: max(int(t.limits.RecordSize/2), 1<<16),
	}
	if t.shaping != nil {
		t.shaping.NoteTable(to.Schema, to.Former, frozen)
	}
	t.aliases, t.spare, t.overflowing = nil, nil, nil
	if t.byNumber {
		t.numbering = schema.NewNumbering(to, layout, frozen)
	}
	t.bound, t.frozen, t.base, t.compatible, t.bindings = to, frozen, base, nil, bindings{}
	t.rows, t.plan, t.jsonPlan = column.NewBuffer(layout), shape.NewPlan(base, options), json.NewPlan(layout, options)
	if t.Name != archiveTable {
		t.plan.Table = t.Name
	}
	if t.growth.Rescues {
		t.plan.Rescue, t.jsonPlan.Terse = shape.RescueGuessed, true
	}
	return nil
}

func sameShape(a, b Shape) bool {
	return a.LastFieldID == b.LastFieldID && a.Schema.ID == b.Schema.ID && a.Schema.Equals(b.Schema) &&
		a.Spec.Equals(b.Spec) && a.Created == b.Created && slices.Equal(a.Refused, b.Refused) &&
		slices.Equal(a.Pending, b.Pending) && reflect.DeepEqual(a.Columns, b.Columns)
}

// Layout returns the layout of the staged rows. The pointer changes only when the table's shape does.
func (t *Table) Layout() *column.Layout { return t.base.Layout }

// Source says who chose the type of one of the columns of [Table.Layout].
func (t *Table) Source(node *column.Node) control.TypeSource { return t.base.Source(node) }

// Dropped names the columns that were dropped from the table, whose values are left out of its rows.
func (t *Table) Dropped() []string { return t.base.Dropped }

// finishRow adds the record's origin to the open row, and finds the row's table partition.
func (t *Table) finishRow(partition int32, record *Record, cells int) *column.RecordError {
	recordErr := t.origin.append(t.rows, partition, record)
	if recordErr == nil && t.key != nil {
		recordErr = t.key.checkOrder(t.rows)
	}
	if recordErr == nil {
		t.openKey, recordErr = t.keyer.AppendKey(t.openKey[:0], t.rows)
	}
	t.openCells = cells + len(t.rows.Layout.Leaves)
	return recordErr
}

// commit closes the record's open row, and returns about how many bytes it takes.
func (t *Table) commit(record *Record) int {
	t.rows.Commit()
	t.groups.add(t.openKey)
	size := record.Size() + 2*t.openCells + t.noted.bytes
	t.stagedBytes += size
	return size
}

// StagedBytes is about how many bytes of rows await [Table.Drain].
func (t *Table) StagedBytes() int { return t.stagedBytes }

// Drain empties the stage. For each table partition, take must copy the given number of rows from the cursor.
// [partition.Values] reads the key, which is only valid during the call.
func (t *Table) Drain(take func(key []byte, from *column.Cursor, rows int)) {
	if len(t.groups.all) == 0 {
		return
	}
	t.cursor.Start(t.rows, t.groups.sorted())
	for i, group := range t.groups.all {
		take(t.groups.key(int32(i)), &t.cursor, group.rows)
	}
	t.rows.Reset()
	t.groups.reset()
	t.stagedBytes = 0
}

// StageSize is the memory that the drained stage keeps for the next rows.
func (t *Table) StageSize() int64 {
	if t.rows == nil {
		return 0
	}
	size := t.rows.Size() + t.groups.size() + t.cursor.Size() + int64(cap(t.openKey))
	if t.spare != nil {
		size += t.spare.Size()
	}
	return size
}

// ReleaseStage frees the memory that [Table.StageSize] reports.
func (t *Table) ReleaseStage() {
	if t.rows != nil {
		t.rows, t.groups, t.openKey, t.cursor = column.NewBuffer(t.rows.Layout), groups{}, nil, column.Cursor{}
		t.removal, t.spare = removal{}, nil
	}
}
