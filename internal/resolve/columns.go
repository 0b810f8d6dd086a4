package resolve

import (
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/resolve/keyindex"
	"github.com/icefence/icefence/internal/resolve/partial"
	"github.com/icefence/icefence/internal/tablefmt"
)

// columns says where one kind of file has the parts of an index entry. A field id is 0 if there is no such column.
type columns struct {
	table      dest.Table
	projection *scan.Projection
	key        []iceberg.NestedField
	origin     tablefmt.Origin
	// order is the order column or, in a file of deletes, the column with a rank's bytes.
	order, logPosition int
	// op is set for a file of deletes.
	op int
	// open holds the fields that tell whether a row is open. It is nil if no row can be.
	open []int
	// meaning describes all that the entries of a keyed table's rows depend on, besides its files.
	meaning string
}

// rowColumns reads a keyed table's data files.
func rowColumns(table dest.Table, key control.Key) (*columns, error) {
	layout, err := column.NewLayout(table.Schema)
	if err != nil {
		return nil, err
	}
	layout.Recall(table.Former)
	c := &columns{table: table, open: partial.OpenFieldIDs(table.Schema)}
	var compared []*column.Node
	for _, id := range key.Fields {
		node := layout.Node(id)
		if node == nil {
			return nil, fmt.Errorf("the key's column with the field id %d has been dropped; restore the schema, "+
				"or load another table", id)
		}
		c.key, compared = append(c.key, iceberg.NestedField{ID: id, Type: node.Type}), append(compared, node)
	}
	if order := layout.Named(key.Order); order != nil && key.Order != "" {
		c.order, compared = order.ID, append(compared, order)
	}
	logPosition := layout.Named(tablefmt.ChangePath(tablefmt.ChangeLogPosition))
	if logPosition != nil && logPosition.Kind == column.Binary {
		c.logPosition = logPosition.ID
	}
	for _, node := range compared {
		if node.Rep > 0 || !node.IsComparable() {
			return nil, fmt.Errorf("column %q of type %.100s cannot be a key or an order; choose a primitive column "+
				"outside lists and maps", node.Path, node.Type)
		}
		c.meaning += fmt.Sprintf("%d %s, ", node.ID, tablefmt.Widest(node.Type))
	}
	if err := c.project(); err != nil {
		return nil, err
	}
	names := keyindex.HashOf([]byte(table.Properties[scan.NameMappingKey]))
	c.meaning += fmt.Sprintf("order %d, origin %d %d %d %d, log position %d, name mapping %x", c.order,
		c.origin.Topic.ID, c.origin.Partition.ID, c.origin.Offset.ID, c.origin.Timestamp.ID, c.logPosition, names)
	return c, nil
}

// keyFileColumns reads the key files of a keyed table's reports.
func keyFileColumns(rows *columns) (*columns, error) {
	key := slices.Clone(rows.key)
	for i := range key {
		key[i].Name = fmt.Sprint("column", i)
	}
	return deleteColumns(dest.Table{
		Name: rows.table.Name, Schema: tablefmt.DeletesSchema(key), StoreOf: rows.table.StoreOf,
		Specs: []iceberg.PartitionSpec{*iceberg.UnpartitionedSpec},
	}, rows)
}

// deleteColumns reads the files of a deletes table. It reads their keys in the types that the keyed table has now.
func deleteColumns(table dest.Table, rows *columns) (*columns, error) {
	c := &columns{}
	fields := slices.Clone(table.Schema.Fields())
	for i, field := range fields {
		key, isStruct := field.Type.(*iceberg.StructType)
		switch name := column.Fold(field.Name); {
		case name == tablefmt.DeleteOp && field.Type == iceberg.StringType{}:
			c.op = field.ID
		case name == tablefmt.DeleteOrder && field.Type == iceberg.BinaryType{}:
			c.order = field.ID
		case name == tablefmt.DeleteLogPosition && field.Type == iceberg.BinaryType{}:
			c.logPosition = field.ID
		case name == tablefmt.DeleteKey && isStruct && len(key.FieldList) == len(rows.key):
			c.key = slices.Clone(key.FieldList)
			for k := range c.key {
				c.key[k].Type = tablefmt.Widest(rows.key[k].Type)
			}
			fields[i].Type = &iceberg.StructType{FieldList: c.key}
		}
	}
	if c.op == 0 || c.key == nil {
		return nil, fmt.Errorf("it lacks a string %q, or a struct %q of %d fields",
			tablefmt.DeleteOp, tablefmt.DeleteKey, len(rows.key))
	}
	c.table = table
	c.table.Schema = iceberg.NewSchema(table.Schema.ID, fields...)
	return c, c.project()
}

func (c *columns) project() (err error) {
	if c.origin, err = tablefmt.FindOrigin(c.table.Schema); err != nil {
		return fmt.Errorf("table %s %w", c.table.Name, err)
	}
	ids := append([]int{
		c.origin.Topic.ID, c.origin.Partition.ID, c.origin.Offset.ID, c.origin.Timestamp.ID,
		c.order, c.logPosition, c.op,
	}, c.open...)
	for _, field := range c.key {
		ids = append(ids, field.ID)
	}
	// Another engine's row may have a NULL key.
	table := c.table
	table.Schema = scan.Optional(table.Schema)
	c.projection, err = scan.Project(table, slices.DeleteFunc(ids, func(id int) bool { return id == 0 })...)
	return err
}
