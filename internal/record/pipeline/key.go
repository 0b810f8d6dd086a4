package pipeline

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/expr"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/status"
	"github.com/icefence/icefence/internal/tablefmt"
)

// This file binds the settings of a keyed table to its schema.

// maxOrderBytes bounds a value of the order column, which the key index stores for each row.
const maxOrderBytes = 256

// path names a column through the structs around it.
type path []string

func (p path) String() string { return strings.Join(p, ".") }

// find returns the column under root, or nil. field looks up one name.
func (p path) find(root *column.Node, field func(*column.Node, string) *column.Node) *column.Node {
	return root.Find(p, field)
}

// keyRules is what the settings say of a keyed table.
type keyRules struct {
	// columns is nil for a mirror that takes them from each record's key. order is nil if arrival decides.
	columns []path
	order   path
	// table and deletes name the keyed table and its deletes table.
	table, deletes string
	mirror         bool
	// textKey says that a tombstone's key is raw text, whose type only its column knows. copiesKey says that a column
	// holds the record's whole key.
	textKey, copiesKey bool
	// rawKey says that key-format decodes nothing, and jsonKey that a Kafka key may be a plain JSON object.
	rawKey, jsonKey bool
	// checksKafkaKey says that tombstones delete by a Kafka key which nothing else ties to the rows.
	checksKafkaKey bool
	// filtered is the record at hand, if `when` or `drop-if` keeps it out of the table.
	filtered *Record
}

func newKeyRules(settings spec.Pipeline) *keyRules {
	if !settings.Keyed() {
		return nil
	}
	k := &keyRules{table: settings.Table, deletes: settings.DeletesTable, mirror: settings.Mirror != ""}
	for _, name := range settings.Key {
		k.columns = append(k.columns, strings.Split(name, "."))
	}
	if settings.Order != "" {
		k.order = strings.Split(settings.Order, ".")
	}
	_, k.copiesKey = settings.Columns.Copy[expr.Key]
	k.rawKey = settings.KeyFormat == "" || settings.KeyFormat == spec.FormatRaw
	k.textKey, k.jsonKey = k.rawKey && len(k.columns) == 1, k.rawKey || settings.KeyFormat == spec.FormatJSON
	k.checksKafkaKey = !k.mirror && settings.DeletesByTombstone()
	return k
}

// tableKey is the key of a table that has identifier fields.
type tableKey struct {
	control.Key
	// columns and paths follow the order of Fields.
	columns []*column.Node
	paths   []path
	// members has the text that comes before each column's value in a compact JSON object.
	members [][]byte
	// order and logPosition are nil if the table has no such column.
	order, logPosition *column.Node
	// named has the latest names that isNamed accepted, which most records repeat.
	named []string
	// lacksOrigin and lacksOrder say that the table must gain that column before it takes a row.
	lacksOrigin, lacksOrder bool
}

// Key returns a keyed table's key, or nil while the table has no identifier fields.
func (t *Table) Key() *control.Key {
	if t.key == nil {
		return nil
	}
	return &t.key.Key
}

// Keyed reports whether the settings give the table a key.
func (t *Table) Keyed() bool { return t.keyed != nil }

// KeyFileLayout returns the layout of the key files of a table that has a [Table.Key].
func (t *Table) KeyFileLayout() *column.Layout { return t.keyFile.Layout() }

// bind returns the key in a table's layout, or nil if the table has yet to gain one. A frozen table gains nothing.
func (k *keyRules) bind(layout *column.Layout, frozen bool) (*tableKey, error) {
	key := &tableKey{Key: control.Key{Order: k.order.String(), Deletes: k.deletes}}
	key.Fields = slices.Compact(slices.Sorted(slices.Values(layout.Schema.IdentifierFieldIDs)))
	separator := '{'
	for _, id := range key.Fields {
		node := layout.Node(id)
		if err := checkKeyColumn(node); err != nil {
			return nil, err
		}
		key.columns, key.paths = append(key.columns, node), append(key.paths, pathTo(node))
		key.members, separator = append(key.members, fmt.Appendf(nil, "%c%q:", separator, node.Path)), ','
	}
	if len(key.Fields) > 0 && k.columns != nil && !key.is(layout, k.columns) {
		return nil, fmt.Errorf("its identifier fields are %s, and key is %s; a table's key cannot change, "+
			"even while it is empty; set key to those columns, load a new table, or drop both it and its deletes "+
			"table %s and run `icefence offsets replay --table %s --from earliest`",
			listed(key.paths), listed(k.columns), k.deletes, k.table)
	}
	if err := k.bindRank(key, layout); err != nil {
		return nil, err
	}
	var lacking string
	switch {
	case len(key.Fields) == 0:
		lacking = "identifier fields"
	case key.lacksOrigin:
		lacking = "the column " + tablefmt.OriginColumn
	case key.lacksOrder:
		lacking = fmt.Sprintf("the order column %q", k.order)
	}
	if frozen && lacking != "" {
		return nil, fmt.Errorf("as a keyed table it needs %s, and columns.evolve is false; "+
			"change the table, or set columns.evolve to true", lacking)
	}
	if len(key.Fields) == 0 {
		return nil, nil //nolint:nilnil // The first record gives the table its key.
	}
	return key, nil
}

// bindRank finds the columns that decide between a key's records.
func (k *keyRules) bindRank(key *tableKey, layout *column.Layout) error {
	key.lacksOrigin = layout.Root.Follow(tablefmt.OriginColumn) == nil
	if _, err := tablefmt.FindOrigin(layout.Schema); err != nil && !key.lacksOrigin {
		return fmt.Errorf("a keyed table must know each row's record, and this one %w; "+
			"give that column its usual name and fields", err)
	}
	key.logPosition = path{tablefmt.ChangeColumn, tablefmt.ChangeLogPosition}.find(layout.Root, (*column.Node).Field)
	if key.logPosition != nil && key.logPosition.Kind != column.Binary {
		key.logPosition = nil
	}
	if k.order == nil {
		return nil
	}
	key.order = k.order.find(layout.Root, (*column.Node).Field)
	key.lacksOrder = key.order == nil
	switch {
	case key.lacksOrder:
	case key.order.Kind == column.Boolean || !key.order.IsComparable():
		return fmt.Errorf("order names column %q, whose type %s has no order; name a number, a time or text",
			key.order.Path, key.order.Type.Type())
	case slices.Contains(key.columns, key.order):
		return fmt.Errorf("order names column %q, which is part of the key; name a version or a time", key.order.Path)
	}
	return nil
}

// checkKeyColumn applies Iceberg's rules for an identifier field.
func checkKeyColumn(node *column.Node) error {
	switch {
	case node == nil:
		return errors.New("one of its identifier fields is not in its schema; set them again")
	case node.Kind == column.Float || node.Kind == column.Double || !node.IsComparable() || node.Rep > 0:
		return fmt.Errorf("column %q has type %s, and a key column holds one value that is not floating-point; "+
			"choose another key, or for a new table another type in columns.types", node.Path, node.Type.Type())
	}
	for up := node; up != nil; up = up.Parent {
		if !up.Required {
			return fmt.Errorf("column %q holds an identifier field, but is optional; make it required", up.Path)
		}
	}
	return nil
}

// is reports whether paths name exactly the key's columns.
func (k *tableKey) is(layout *column.Layout, paths []path) bool {
	named := make([]*column.Node, len(paths))
	for i, p := range paths {
		named[i] = p.find(layout.Root, (*column.Node).Follow)
	}
	return len(named) == len(k.columns) &&
		!slices.ContainsFunc(k.columns, func(node *column.Node) bool { return !slices.Contains(named, node) })
}

// isNamed is [tableKey.is] for the names in a record's key.
func (k *tableKey) isNamed(layout *column.Layout, names []string) bool {
	if slices.Equal(names, k.named) {
		return true
	}
	if !k.is(layout, topLevel(names)) {
		return false
	}
	k.named = slices.Clone(names)
	return true
}

// checkOrder refuses the open row if its order value is too long.
func (k *tableKey) checkOrder(rows *column.Buffer) *column.RecordError {
	if k.order == nil || !k.order.InBytes {
		return nil
	}
	if value, _ := rows.Last(k.order); len(value.Bytes) > maxOrderBytes {
		return column.RecordErrorf(column.TooLarge, "the order column %.200q has a value of %d bytes, and takes %d",
			column.Public(k.order.Path), len(value.Bytes), maxOrderBytes)
	}
	return nil
}

// deletesSchema returns the schema of the table's key files and of its deletes table.
func (k *tableKey) deletesSchema() *iceberg.Schema {
	fields, taken := make([]iceberg.NestedField, len(k.columns)), map[string]bool{}
	for i, node := range k.columns {
		name := strings.ReplaceAll(node.Path, ".", "_")
		for taken[column.Fold(name)] {
			name += "_"
		}
		fields[i], taken[column.Fold(name)] = iceberg.NestedField{Name: name, Type: node.Type}, true
	}
	return tablefmt.DeletesSchema(fields)
}

func pathTo(node *column.Node) path {
	if node.Parent == nil {
		return nil
	}
	return append(pathTo(node.Parent), node.Name)
}

func topLevel(names []string) []path {
	paths := make([]path, len(names))
	for i, name := range names {
		paths[i] = path{name}
	}
	return paths
}

func listed(paths []path) string {
	names := make([]string, len(paths))
	for i, p := range paths {
		names[i] = fmt.Sprintf("%.100q", p)
	}
	return status.List(names)
}
