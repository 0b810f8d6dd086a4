package rewrite

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	icebergio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/retype"
	"github.com/icefence/icefence/internal/tablefmt"
	"github.com/icefence/icefence/internal/typename"
)

func double(value float64) bits { return bits(math.Float64bits(value)) }

// numbered reads a type's name, and gives its fields the ids after *lastID.
func numbered(t tester, name string, lastID *int) iceberg.Type {
	typ, err := typename.Parse(name)
	must(t, err)
	schema, err := iceberg.AssignFreshSchemaIDs(iceberg.NewSchema(0, iceberg.NestedField{Name: "x", Type: typ}),
		func() int {
			*lastID++
			return *lastID
		})
	must(t, err)
	return schema.Field(0).Type
}

// rescuedMap returns the value of a map of rescued values, given paths and texts in turn.
func rescuedMap(field iceberg.NestedField, pathsAndTexts ...string) any {
	if len(pathsAndTexts) == 0 {
		return nil
	}
	var entries []any
	for pair := range slices.Chunk(pathsAndTexts, 2) {
		entries = append(entries, row{field.ID + 1: pair[0], field.ID + 2: pair[1]})
	}
	return entries
}

// filled returns a row without its NULLs.
func filled(values row) row {
	for id, value := range values {
		if value == nil {
			delete(values, id)
		}
	}
	return values
}

func (r *rig) columns() tablefmt.Columns {
	columns, err := tablefmt.ColumnsOf(r.table.Properties, r.table.LastFieldID)
	must(r.t, err)
	return columns
}

// rescued returns the table's map of rescued values, or a zero field.
func (r *rig) rescued() iceberg.NestedField {
	field, _ := r.columns().FindRescued(r.table.Schema)
	return field
}

// addSchema stores a schema under the next id.
func addSchema(to *dest.Table, schema *iceberg.Schema, isCurrent bool) {
	added := iceberg.NewSchema(7+len(to.Former)+1, schema.Fields()...)
	to.LastFieldID = max(to.LastFieldID, added.HighestFieldID())
	if isCurrent {
		to.Schema, added = added, to.Schema
	}
	to.Former = append(to.Former, added)
	slices.SortFunc(to.Former, func(a, b *iceberg.Schema) int { return a.ID - b.ID })
}

func (o oneTable) Evolve(
	_ context.Context, _ dest.Table, schema *iceberg.Schema, added *tablefmt.Columns,
) (_ dest.Table, err error) {
	o.table.Properties, err = added.AddTo(o.table.Properties, o.table.LastFieldID)
	addSchema(o.table, schema, true)
	return *o.table, err
}

// begun is a retype whose fields are reserved.
type begun struct {
	control.Retype
	swaps []retype.Swap
	// target is the schema that finishing makes current.
	target *iceberg.Schema
}

// begin reserves a successor for one field, and one for the map of rescued values. next takes the old field's name.
func (r *rig) begin(oldID int, next iceberg.NestedField, unit string) begun {
	old, _ := r.table.Schema.FindFieldByID(oldID)
	path, _ := r.table.Schema.FindColumnName(oldID)
	next.Name = old.Name
	var b begun
	b.Changes = []control.TypeChange{{Column: path, To: typename.Format(next.Type), Unit: unit}}
	b.swaps = []retype.Swap{{Old: old, New: next, Change: b.Changes[0]}}
	b.SchemaID, b.Replaces = r.table.Schema.ID, map[int]int{next.ID: oldID}
	if rescued := r.rescued(); rescued.ID != 0 {
		lastID := max(r.table.LastFieldID, iceberg.NewSchema(0, next).HighestFieldID())
		fresh := tablefmt.RescuedField(rescued.Name, lastID)
		b.swaps, b.Replaces[fresh.ID] = append(b.swaps, retype.Swap{Old: rescued, New: fresh}), rescued.ID
	}
	b.target = retype.Apply(r.table.Schema, b.swaps)
	addSchema(&r.table, b.target, false)
	return b
}

// beginAs is begin for a type's name.
func (r *rig) beginAs(oldID int, typ, unit string) begun {
	id := r.table.LastFieldID + 1
	lastID := id
	return r.begin(oldID, iceberg.NestedField{ID: id, Type: numbered(r.t, typ, &lastID)}, unit)
}

func (b begun) newID() int { return b.swaps[0].New.ID }

func (b begun) taskOf(inputs ...control.RewriteInput) control.RewriteTask {
	task := taskOf(inputs...)
	task.Retype = &b.Retype
	return task
}

func (r *rig) finish(b begun) {
	columns := r.columns()
	for i, swap := range b.swaps {
		columns.Replaces[swap.New.ID] = swap.Old.ID
		columns.Conversions[swap.New.ID] = tablefmt.Conversion{SchemaID: r.table.Schema.ID, Unit: swap.Change.Unit}
		if i > 0 {
			columns.Rescued = swap.New.ID
		}
	}
	r.table.Properties[tablefmt.ColumnsProperty] = columns.Encode()
	addSchema(&r.table, b.target, true)
}

func reportOf(inputs ...control.RewriteInput) control.RewriteTask {
	task := control.RewriteTask{ID: "task", Table: "db.t", UUID: tableUUID, Reported: &control.TableFiles{}}
	for _, input := range inputs {
		file := control.File{Path: input.Path, Content: control.ContentData, SchemaID: 7, Rows: input.Rows}
		task.Reported.Files = append(task.Reported.Files, file)
	}
	return task
}

// scanned reads files with iceberg-go's scan, as those of a table with that schema. It copies them into dir.
func (r *rig) scanned(dir string, schema *iceberg.Schema, files control.TableFiles) (rows []row) {
	r.t.Helper()
	spelled, err := json.Marshal(schema)
	must(r.t, err)
	meta, err := table.ParseMetadataString(fmt.Sprintf(`{"format-version": 3, "table-uuid": %q, "location": %q,
		"last-sequence-number": 0, "last-updated-ms": 1, "last-column-id": %d, "next-row-id": 0,
		"schemas": [%s], "current-schema-id": %d, "partition-specs": [{"spec-id": 0, "fields": []}],
		"default-spec-id": 0, "last-partition-id": 999, "sort-orders": [{"order-id": 0, "fields": []}],
		"default-sort-order-id": 0}`, tableUUID, dir, r.table.LastFieldID, spelled, schema.ID))
	must(r.t, err)
	local := func(context.Context) (icebergio.IO, error) { return icebergio.LocalFS{}, nil }
	for _, file := range files.Files {
		path := filepath.Join(dir, "scanned.parquet")
		must(r.t, os.WriteFile(path, r.files[file.Path], 0o600))
		entry, err := iceberg.NewDataFileBuilder(*iceberg.UnpartitionedSpec, iceberg.EntryContentData, path,
			iceberg.ParquetFile, nil, nil, nil, file.Rows, file.Bytes)
		must(r.t, err)
		_, batches, err := table.New([]string{"db", "t"}, meta, "", local, nil).Scan(table.WithArrowBatchSize(64)).
			ReadTasks(context.Background(), []table.FileScanTask{{File: entry.Build(), Length: file.Bytes}})
		must(r.t, err)
		for batch, err := range batches {
			must(r.t, err)
			structs := array.RecordToStructArray(batch)
			for i := range structs.Len() {
				rows = append(rows, valueAs(new(schema.AsStruct()), structs, i).(row))
			}
		}
	}
	return rows
}

// valueAs is [valueAt] for arrays whose fields carry no ids.
func valueAs(typ iceberg.Type, values arrow.Array, i int) any {
	nested, isNested := typ.(iceberg.NestedType)
	if !isNested || values.IsNull(i) {
		return valueAt(values, i)
	}
	if structs, isStruct := values.(*array.Struct); isStruct {
		fields := row{}
		for f, field := range nested.Fields() {
			fields[field.ID] = valueAs(field.Type, structs.Field(f), i)
		}
		return filled(fields)
	}
	var element iceberg.Type = &iceberg.StructType{FieldList: nested.Fields()}
	if list, isList := typ.(*iceberg.ListType); isList {
		element = list.Element
	}
	elements, lists := []any{}, values.(array.ListLike)
	for at, end := lists.ValueOffsets(i); at < end; at++ {
		elements = append(elements, valueAs(element, lists.ListValues(), int(at)))
	}
	return elements
}
