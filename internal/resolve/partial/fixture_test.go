package partial

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/fileset"
	"github.com/icefence/icefence/internal/protocol/keyed"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	jsondecode "github.com/icefence/icefence/internal/record/decode/json"
	"github.com/icefence/icefence/internal/record/schema"
	"github.com/icefence/icefence/internal/record/shape"
	"github.com/icefence/icefence/internal/store"
	"github.com/icefence/icefence/internal/tablefmt"
)

type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// object is a row, as JSON has it.
type object = map[string]any

// lake is a mirror whose files are in memory. Its columns are id, text, tags and attrs.
type lake struct {
	store.Store // Nil: completion needs only the methods below.
	t           tester
	table       dest.Table
	files       map[string][]byte
	// bytesRead counts what was read of the files.
	bytesRead int
}

func newLake(t tester) *lake {
	text := iceberg.StringType{}
	fresh, err := iceberg.AssignFreshSchemaIDs(iceberg.NewSchema(0,
		iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.Int64Type{}, Required: true},
		iceberg.NestedField{ID: 2, Name: "text", Type: text},
		iceberg.NestedField{ID: 3, Name: "tags", Type: &iceberg.ListType{ElementID: 10, Element: text}},
		iceberg.NestedField{ID: 4, Name: "attrs",
			Type: &iceberg.MapType{KeyID: 11, KeyType: text, ValueID: 12, ValueType: iceberg.Int64Type{}}},
		iceberg.NestedField{ID: 5, Name: "_cdc", Type: &iceberg.StructType{FieldList: []iceberg.NestedField{
			{ID: 13, Name: tablefmt.ChangeOp, Type: text},
			{ID: 14, Name: tablefmt.ChangeUnchanged, Type: &iceberg.ListType{ElementID: 16, Element: text}},
			{ID: 15, Name: tablefmt.ChangeInherited, Type: tablefmt.InheritedType()},
		}}},
		tablefmt.OriginField(20)), nil)
	must(t, err)
	l := &lake{t: t, files: map[string][]byte{}}
	l.table = dest.Table{
		Name: "db.t", UUID: "6f1c1b0e-3c55-4d0a-9d55-0d6a1f4b7a01", FormatVersion: 2, DataLocation: "mem://lake/data",
		Schema: iceberg.NewSchemaWithIdentifiers(0, []int{1}, fresh.Fields()...), LastFieldID: fresh.HighestFieldID(),
		Spec: *iceberg.UnpartitionedSpec, Specs: []iceberg.PartitionSpec{*iceberg.UnpartitionedSpec},
		Store: l, StoreOf: func(string) (store.Store, error) { return l, nil },
	}
	return l
}

// evolve gives the table a schema with the fields that change returns.
func (l *lake) evolve(change func([]iceberg.NestedField) []iceberg.NestedField) {
	was := l.table.Schema
	l.table.Former = append(l.table.Former, was)
	l.table.Schema = iceberg.NewSchemaWithIdentifiers(was.ID+1, []int{1}, change(slices.Clone(was.Fields()))...)
	l.table.LastFieldID = max(l.table.LastFieldID, l.table.Schema.HighestFieldID())
}

func (l *lake) rename(from, to string) {
	l.evolve(func(fields []iceberg.NestedField) []iceberg.NestedField {
		fields[slices.IndexFunc(fields, func(field iceberg.NestedField) bool { return field.Name == from })].Name = to
		return fields
	})
}

// retype gives a column a new field of the same type, and rewrites no file.
func (l *lake) retype(name string) {
	l.evolve(func(fields []iceberg.NestedField) []iceberg.NestedField {
		old := &fields[slices.IndexFunc(fields, func(field iceberg.NestedField) bool { return field.Name == name })]
		columns := tablefmt.Columns{Replaces: map[int]int{l.table.LastFieldID + 1: old.ID}}
		l.table.Properties = map[string]string{tablefmt.ColumnsProperty: columns.Encode()}
		old.ID = l.table.LastFieldID + 1
		return fields
	})
}

func (l *lake) addColumn(name string) {
	l.evolve(func(fields []iceberg.NestedField) []iceberg.NestedField {
		return append(fields, iceberg.NestedField{ID: l.table.LastFieldID + 1, Name: name, Type: iceberg.StringType{}})
	})
}

// partitionByText changes the table's spec. Files that [lake.write] makes keep the unpartitioned one.
func (l *lake) partitionByText() {
	l.table.Spec = iceberg.NewPartitionSpecID(1, iceberg.PartitionField{
		SourceIDs: []int{2}, FieldID: 1000, Name: "text", Transform: iceberg.IdentityTransform{},
	})
	l.table.Specs = append(l.table.Specs, l.table.Spec)
}

// record is a change of the source, with the place that Kafka gave it.
type record struct {
	id     int
	op     string
	sent   object
	left   []string
	rank   keyed.Rank
	offset int64
}

// at returns a record's rank: the nth change of the database, in a Kafka partition.
func at(n int, partition int32) keyed.Rank {
	return keyed.Rank{Topic: "t", Partition: partition, TimestampMs: int64(n / 3), LogPosition: []byte{byte(n)}}
}

// write writes a data file as a worker does, with row groups of that many rows.
func (l *lake) write(groupRows int, records ...record) (rows []Row) {
	l.t.Helper()
	base, err := schema.NewBase(schema.Table{Schema: l.table.Schema, Former: l.table.Former}, schema.Rules{})
	must(l.t, err)
	format, err := datafile.NewFormat(base.Layout, nil, tablefmt.OriginColumn)
	must(l.t, err)
	plan := shape.NewPlan(base, decode.Options{Depth: 10, Cells: 1000, Frozen: true, Reserved: "none"})
	var out bytes.Buffer
	file, described := format.NewFile(&out), &control.File{}
	for group := range slices.Chunk(records, groupRows) {
		buffer := column.NewBuffer(base.Layout)
		for _, record := range group {
			row := object{
				"id": record.id, "_cdc": object{"op": record.op, "unchanged": record.left},
				"_kafka": object{"topic": "t", "partition": record.rank.Partition, "offset": record.offset},
			}
			for name, value := range record.sent {
				row[name] = value
			}
			text, err := json.Marshal(row)
			must(l.t, err)
			tree := decode.NewTree(10, 1<<20)
			value := tree.New()
			_, refused := (&jsondecode.Decoder{}).Decode(tree, value, text, nil)
			if refused == nil {
				_, _, refused = plan.Append(buffer, value)
			}
			if refused != nil {
				l.t.Fatalf("%s: %s", text, refused.Message)
			}
			buffer.Commit()
			rows = append(rows, Row{File: described, Position: int64(len(rows)), Rank: record.rank})
		}
		must(l.t, file.WriteGroup([]*column.Buffer{buffer}))
	}
	*described, err = file.Finish()
	must(l.t, err)
	described.Path = fmt.Sprintf("%s/input-%d.parquet", l.table.DataLocation, len(l.files))
	l.files[described.Path] = out.Bytes()
	return rows
}

// complete returns the files that [Complete] wrote.
func (l *lake) complete(options Options, jobs ...Job) (replaced []bool, files []control.File, err error) {
	set := fileset.New(&l.table, fileset.Options{Group: "g"})
	defer set.Close()
	replaced, err = Complete(context.Background(), &l.table, jobs, set, options)
	return replaced, set.Summary.Files, err
}

// read returns a file's rows as Arrow's reader has them.
func (l *lake) read(path string) (rows []object) {
	l.t.Helper()
	table, err := pqarrow.ReadTable(context.Background(), bytes.NewReader(l.files[path]), nil,
		pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
	must(l.t, err)
	defer table.Release()
	batches := array.NewTableReader(table, -1)
	defer batches.Release()
	for batches.Next() {
		text, err := batches.RecordBatch().MarshalJSON()
		must(l.t, err)
		var more []object
		must(l.t, json.Unmarshal(text, &more))
		rows = append(rows, more...)
	}
	return rows
}

func (l *lake) Create(_ context.Context, location string) (store.Writer, error) {
	return &memoryFile{lake: l, location: location}, nil
}

func (l *lake) Open(_ context.Context, location string) (store.Reader, error) {
	data, found := l.files[location]
	if !found {
		return nil, fs.ErrNotExist
	}
	return memoryReader{bytes.NewReader(data), l}, nil
}

type memoryReader struct {
	*bytes.Reader
	lake *lake
}

func (m memoryReader) ReadAt(into []byte, offset int64) (int, error) {
	m.lake.bytesRead += len(into)
	return m.Reader.ReadAt(into, offset)
}

func (memoryReader) Close() error { return nil }

type memoryFile struct {
	bytes.Buffer
	lake     *lake
	location string
}

func (f *memoryFile) Confirm() error {
	f.lake.files[f.location] = f.Bytes()
	return nil
}

func (*memoryFile) Abort() {}
