package partial

import (
	"hash/crc64"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/protocol/keyed"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/tablefmt"
)

// This file reads and writes the lists _cdc.unchanged and _cdc.inherited.

var listNames = []string{tablefmt.ChangeUnchanged, tablefmt.ChangeInherited}

// FieldIDs returns the ids of the lists. It is empty if the table can have no open row.
func FieldIDs(schema *iceberg.Schema) (ids []int) {
	for _, name := range listNames {
		field, found := schema.FindFieldByNameCaseInsensitive(tablefmt.ChangePath(name))
		if found && tablefmt.IsListOfChange(name, field.Type) {
			ids = append(ids, field.ID)
		}
	}
	return ids
}

// OpenFieldIDs returns the fields that [OpenRows] needs in a batch. It is nil if the table can have no open row.
func OpenFieldIDs(schema *iceberg.Schema) []int {
	ids := FieldIDs(schema)
	op, hasOp := schema.FindFieldByNameCaseInsensitive(tablefmt.ChangePath(tablefmt.ChangeOp))
	if ids != nil && hasOp && column.KindOf(op.Type) == column.String {
		ids = append(ids, op.ID)
	}
	return ids
}

var openTable = crc64.MakeTable(crc64.ECMA)

// OpenRows appends 0 for each row of a batch that is not open. For an open row it appends a hash of its operation and
// of the columns in its lists, so two records with the same hash have sent the same columns. ids are the table's
// [OpenFieldIDs].
func OpenRows(open []uint64, b *scan.Batch, ids []int) []uint64 {
	first := len(open)
	open = append(open, make([]uint64, b.Rows)...)
	for i, id := range ids {
		field, leaf, row := b.Layout.Node(id), *b.Leaf(id), first-1
		node, isList := b.Layout.Leaves[field.First], field.Kind == column.List
		for at, def := range leaf.Defs {
			if !isList || leaf.Reps[at] == 0 {
				row++
			}
			var value []byte
			if def == node.Def && node.InBytes {
				value, leaf.Data, leaf.Lens = leaf.Data[:leaf.Lens[0]], leaf.Data[leaf.Lens[0]:], leaf.Lens[1:]
			}
			if isList && def > field.Def || !isList && open[row] != 0 {
				open[row] = crc64.Update(open[row]+uint64(i), openTable, value)<<1 | 1
			}
		}
	}
	return open
}

// lists has the lists' nodes in one layout. A list that the table lacks is nil.
type lists struct {
	unchanged, inherited *column.Node
}

func findLists(layout *column.Layout) (found lists) {
	for _, id := range FieldIDs(layout.Schema) {
		if node := layout.Node(id); strings.EqualFold(node.Name, tablefmt.ChangeUnchanged) {
			found.unchanged = node
		} else {
			found.inherited = node
		}
	}
	return found
}

// elements returns a leaf's value in each element of a list of one row. A NULL is the zero value.
func elements(row []column.Leaf, list, node *column.Node) (values []column.Value) {
	leaf := row[node.First]
	for _, def := range leaf.Defs {
		var value column.Value
		switch {
		case def <= list.Def:
			continue
		case def < node.Def:
		case node.InBytes:
			value.Bytes = slices.Clone(leaf.Data[:leaf.Lens[0]])
			leaf.Data, leaf.Lens = leaf.Data[leaf.Lens[0]:], leaf.Lens[1:]
		default:
			value.Num, leaf.Nums = leaf.Nums[0], leaf.Nums[1:]
		}
		values = append(values, value)
	}
	return values
}

// read returns the cells of a row's open columns. refer finds a column by the name that a list has for it.
func (l lists) read(row []column.Leaf, refer func(name string) (columnRef, bool)) (open []cell) {
	if list := l.inherited; list != nil {
		of := func(name string) []column.Value { return elements(row, list, list.Children[0].Field(name)) }
		topics, partitions := of(tablefmt.InheritedTopic), of(tablefmt.InheritedPartition)
		offsets, timestamps := of(tablefmt.InheritedOffset), of(tablefmt.InheritedTimestampMs)
		orders, positions := of(tablefmt.InheritedOrder), of(tablefmt.InheritedLogPosition)
		for i, name := range of(tablefmt.InheritedColumn) {
			if ref, kept := refer(string(name.Bytes)); kept {
				open = append(open, cell{columnRef: ref, available: true, sender: &sender{keyed.Rank{
					Order: orders[i].Bytes, Topic: string(topics[i].Bytes), Partition: int32(partitions[i].Num),
					TimestampMs: timestamps[i].Num, LogPosition: positions[i].Bytes, Offset: offsets[i].Num,
				}}})
			}
		}
	}
	if l.unchanged == nil {
		return open
	}
	for _, name := range elements(row, l.unchanged, l.unchanged.Children[0]) {
		ref, kept := refer(string(name.Bytes))
		switch at := slices.IndexFunc(open, func(known cell) bool { return known.columnRef == ref }); {
		case !kept:
		case at >= 0:
			open[at].available = false
		default:
			open = append(open, cell{columnRef: ref})
		}
	}
	return open
}

// write replaces a row's lists with those of the cells. The row then shares the memory of scratch, which has the row's
// layout.
func (l lists) write(row []column.Leaf, cells []cell, scratch *column.Buffer) {
	scratch.Reset()
	var unchanged, inherited int16
	for _, cell := range cells {
		if l.unchanged != nil && !cell.available {
			scratch.AppendText(l.unchanged.Children[0], unchanged, []byte(cell.name))
			unchanged = 1
		}
		if l.inherited != nil && cell.sender != nil {
			appendSender(scratch, l.inherited.Children[0], inherited, cell)
			inherited = 1
		}
	}
	if l.unchanged != nil && unchanged == 0 {
		appendNoList(scratch, l.unchanged)
	}
	if l.inherited != nil && inherited == 0 {
		appendNoList(scratch, l.inherited)
	}
	scratch.Commit()
	for _, list := range []*column.Node{l.unchanged, l.inherited} {
		for i := 0; list != nil && i < list.End-list.First; i++ {
			row[list.First+i] = *scratch.Leaf(scratch.Layout.Leaves[list.First+i])
		}
	}
}

func appendNoList(to *column.Buffer, list *column.Node) {
	if list.Required {
		to.AppendEmpty(list, 0)
	} else {
		to.AppendNull(list, 0)
	}
}

// appendSender cannot fail, since [tablefmt.IsListOfChange] has checked the element's types.
func appendSender(to *column.Buffer, element *column.Node, rep int16, cell cell) {
	from := cell.sender
	to.AppendText(element.Field(tablefmt.InheritedColumn), rep, []byte(cell.name))
	to.AppendText(element.Field(tablefmt.InheritedTopic), rep, []byte(from.Topic))
	to.AppendInt(element.Field(tablefmt.InheritedPartition), rep, int64(from.Partition))
	to.AppendInt(element.Field(tablefmt.InheritedOffset), rep, from.Offset)
	to.AppendInt(element.Field(tablefmt.InheritedTimestampMs), rep, from.TimestampMs)
	appendOptional(to, element.Field(tablefmt.InheritedOrder), rep, from.Order)
	appendOptional(to, element.Field(tablefmt.InheritedLogPosition), rep, from.LogPosition)
}

func appendOptional(to *column.Buffer, node *column.Node, rep int16, value []byte) {
	if len(value) > 0 || node.Required {
		to.AppendBytes(node, rep, value)
	} else {
		to.AppendNull(node, rep)
	}
}

// columnRef is a top-level column under its current name. id is 0 if the table has never had the column: no record has
// had a value for it yet.
type columnRef struct {
	id   int
	name string
}

// findColumn finds the column that had a name when a file with that schema was written, or else the last one that had
// the name. kept is false if the column was dropped.
func findColumn(table *dest.Table, schemaID int, name string) (ref columnRef, kept bool) {
	schemas := append(slices.Clone(table.Former), table.Schema)
	if at := slices.IndexFunc(schemas, func(schema *iceberg.Schema) bool { return schema.ID == schemaID }); at >= 0 {
		schemas = append(schemas, schemas[at])
	}
	// No row can be read, and so none is asked about, if the record is damaged.
	columns, _ := tablefmt.ColumnsOf(table.Properties, table.LastFieldID)
	ref, kept = columnRef{name: column.Fold(name)}, true
	for _, schema := range slices.Backward(schemas) {
		fields := schema.Fields()
		at := slices.IndexFunc(fields, func(field iceberg.NestedField) bool { return field.Name == name })
		if at < 0 {
			at = slices.IndexFunc(fields, func(f iceberg.NestedField) bool { return column.Fold(f.Name) == ref.name })
		}
		if at < 0 {
			continue
		}
		if now, found := table.Schema.FindFieldByID(columns.Successor(fields[at].ID)); found {
			return columnRef{now.ID, now.Name}, true
		}
		kept = false
	}
	return ref, kept
}
