package pipeline

import (
	"fmt"
	"slices"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/tablefmt"
	"github.com/icefence/icefence/internal/writeprops"
)

// This file stages a keyed table's deletes and truncates, for its key file and for its deletes table.

// deleteColumns are the columns of [tablefmt.DeletesSchema] in a key file or a deletes table.
type deleteColumns struct {
	op, key, order, logPosition *column.Node
	// others has the columns that a user added.
	others []*column.Node
}

func bindDeletes(layout *column.Layout) (*deleteColumns, error) {
	var own []*column.Node
	for _, field := range tablefmt.DeletesSchema(nil).Fields() {
		node := layout.Root.Field(field.Name)
		if node == nil || node.Type.Type() != field.Type.Type() {
			return nil, fmt.Errorf("it has no column %s of type %s; rename the table so that icefence makes its own, "+
				"or set deletes-table", field.Name, field.Type.Type())
		}
		own = append(own, node)
	}
	others := slices.DeleteFunc(slices.Clone(layout.Root.Children), func(node *column.Node) bool {
		return slices.Contains(own, node)
	})
	field := layout.Root.Field
	return &deleteColumns{
		op: field(tablefmt.DeleteOp), key: field(tablefmt.DeleteKey), order: field(tablefmt.DeleteOrder),
		logPosition: field(tablefmt.DeleteLogPosition), others: others,
	}, nil
}

// stageRemoval opens the rows of the delete or truncate that the keyed table has just converted. Each of the two tables
// goes by its own ledger.
func (p *Pipeline) stageRemoval(d *destination, truncates bool, partition int32, record *Record) (*Need, error) {
	for _, table := range [...]*Table{d.deletes, d.main.keyFile} {
		switch {
		case record.Offset < table.ledger:
			continue
		case table.KeyFile:
		case table.state == unknown:
			return &Need{Action: Describe, Table: table}, nil
		case table.state == missing:
			return &Need{
				Action: Create, Table: table, Schema: d.main.key.deletesSchema(),
				Properties: deletesProperties(d.main.keyFile.deleteColumns),
			}, nil
		}
		p.staged = append(p.staged, table)
		if refused := table.appendRemoval(d.main, truncates, partition, record); refused != nil {
			return nil, fmt.Errorf("table %s cannot take the delete at offset %d of %s/%d: %s; if it is left from an "+
				"earlier %s, drop it and run `icefence offsets replay --table %[6]s --from earliest`, or else set "+
				"deletes-table",
				table.Name, record.Offset, p.topic, partition, refused.Within(nil).Message, d.main.Name)
		}
	}
	return nil, nil
}

// deletesProperties returns the properties of a new deletes table, which needs format version 3 only for nanoseconds.
// It gets no bounds of keys or order values, since the keyed table may keep those out of reports and manifests.
func deletesProperties(keyFile *deleteColumns) map[string]string {
	properties := map[string]string{writeprops.MetricsColumnKey + keyFile.order.Path: "counts"}
	for _, node := range keyFile.key.Children {
		properties[writeprops.MetricsColumnKey+node.Path] = "counts"
		if node.Kind == column.TimestampNs || node.Kind == column.TimestampTzNs {
			properties["format-version"] = "3"
		}
	}
	return properties
}

// appendRemoval opens a row for the latest removal of a keyed table. After a refusal, the caller rolls the row back.
func (t *Table) appendRemoval(of *Table, truncates bool, partition int32, record *Record) *column.RecordError {
	c, r, rows := t.deleteColumns, &of.removal, t.rows
	if !slices.EqualFunc(c.key.Children, of.keyFile.deleteColumns.key.Children, (*column.Node).StoresLike) {
		return column.RecordErrorf(WrongKey, "its column %s has other types than the key",
			column.Public(tablefmt.DeleteKey))
	}
	var refused *column.RecordError
	check := func(node *column.Node, reason column.Reason) {
		if reason != column.OK && refused == nil {
			refused = node.Refuse(reason, "a delete's value")
		}
	}
	if truncates {
		rows.AppendText(c.op, 0, []byte(tablefmt.OpTruncate))
		check(c.key, rows.AppendNull(c.key, 0))
	} else {
		rows.AppendText(c.op, 0, []byte(tablefmt.OpDelete))
		for i, node := range c.key.Children {
			check(node, rows.AppendStored(node, of.key.columns[i], r.key[i]))
		}
	}
	check(c.order, appendRaw(rows, c.order, 0, nilIfEmpty(r.order)))
	check(c.logPosition, appendRaw(rows, c.logPosition, 0, nilIfEmpty(r.logPosition)))
	for _, node := range c.others {
		check(node, rows.AppendMissing(node, 0))
	}
	if refused != nil {
		return refused
	}
	return t.finishRow(partition, record, 0)
}

func nilIfEmpty(data []byte) []byte {
	if len(data) == 0 {
		return nil
	}
	return data
}
