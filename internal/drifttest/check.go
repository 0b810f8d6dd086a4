package drifttest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/fieldpath"
	"github.com/icefence/icefence/internal/tablefmt"
)

// Row is a table's row, as a reader would put it together from its columns and its rescued values.
type Row struct {
	root    *column.Node
	columns object
	rescued map[string]string
}

// NewRow reads a row in the form of `icefence show --json`.
func NewRow(layout *column.Layout, shown []byte) (Row, error) {
	decoded, err := decode(shown)
	columns, _ := decoded.(object)
	row := Row{root: layout.Root, columns: columns, rescued: map[string]string{}}
	for path, text := range entriesOf(columns[tablefmt.RescuedColumn]) {
		row.rescued[path] = fmt.Sprint(text)
	}
	return row, err
}

func decode(text []byte) (value any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return value, err
}

// entriesOf reads a map, which is shown as a list of keys and values.
func entriesOf(shown any) object {
	entries := object{}
	pairs, _ := shown.(list)
	for _, pair := range pairs {
		entry, _ := pair.(object)
		entries[fmt.Sprint(entry["key"])] = entry["value"]
	}
	return entries
}

// cell is a place in a row. node is nil where the table has no column, and inside a column's JSON text.
type cell struct {
	node  *column.Node
	value any
	path  []byte
}

func (c cell) step(node *column.Node, value any, step fieldpath.Step) cell {
	return cell{node, value, fieldpath.Append(slices.Clip(c.path), step)}
}

func (c cell) is(kind column.Kind) bool { return c.node != nil && c.node.Kind == kind }

// inner returns the column of a list's elements or a map's values.
func (c cell) inner() *column.Node {
	if c.node == nil {
		return nil
	}
	return c.node.Children[len(c.node.Children)-1]
}

// members returns the places that may have a key's value. A key fills a column that differs in case until it has one of
// its own, and is rescued under its own spelling until it has either.
// A map that was a struct has the columns' spellings.
func (c cell) members(key string) (places []cell) {
	if c.node == nil || c.is(column.Map) {
		entries, _ := c.value.(object)
		if c.node != nil {
			entries = entriesOf(c.value)
		}
		places = []cell{c.step(c.inner(), entries[key], fieldpath.Key(key))}
		for other, value := range entries {
			if _, exact := entries[key]; !exact && strings.EqualFold(other, key) {
				places = append(places, c.step(c.inner(), value, fieldpath.Key(other)))
			}
		}
		return places
	}
	if c.is(column.Struct) {
		fields, _ := c.value.(object)
		for _, child := range c.node.Children {
			if strings.EqualFold(child.Key, key) {
				places = append(places, c.step(child, fields[child.Name], fieldpath.Key(child.Key)))
			}
		}
	}
	if places == nil || !slices.ContainsFunc(c.node.Children, func(n *column.Node) bool { return n.Key == key }) {
		places = append(places, c.step(nil, nil, fieldpath.Key(key)))
	}
	return places
}

func (c cell) element(i int) cell {
	if elements, _ := c.value.(list); (c.node == nil || c.is(column.List)) && i < len(elements) {
		return c.step(c.inner(), elements[i], fieldpath.Step{Index: i})
	}
	return c.step(nil, nil, fieldpath.Step{Index: i})
}

// Holds returns an error that names each value of a record which neither its column nor `_rescued` gives back.
func (r Row) Holds(record string) error {
	sent, err := decode([]byte(record))
	if err != nil {
		return err
	}
	return r.holds(cell{node: r.root, value: r.columns}, sent)
}

func (r Row) holds(at cell, sent any) (lost error) {
	if text, isRescued := r.rescued[string(at.path)]; isRescued {
		if !isJSONOf(text, sent) || at.value != nil {
			return fmt.Errorf("%s was %v, and is rescued as %s beside %v", at.path, sent, text, at.value)
		}
		return nil
	}
	if text, isText := at.value.(string); isText && strings.IndexAny(text, "[{") == 0 && text != sent {
		at.value, lost = decode([]byte(text))
		at.node = nil
	}
	switch sent := sent.(type) {
	case nil:
	case object:
		for key, value := range sent {
			lost = errors.Join(lost, r.oneHolds(at.members(key), value))
		}
	case list:
		for i, value := range sent {
			lost = errors.Join(lost, r.holds(at.element(i), value))
		}
	default:
		if at.value == nil || !isSame(fmt.Sprint(at.value), fmt.Sprint(sent)) {
			return fmt.Errorf("%s was %#v, and reads as %v", at.path, sent, at.value)
		}
	}
	return lost
}

func (r Row) oneHolds(places []cell, sent any) (lost error) {
	for _, at := range places {
		err := r.holds(at, sent)
		if err == nil {
			return nil
		}
		lost = errors.Join(lost, err)
	}
	return lost
}

func isJSONOf(text string, sent any) bool {
	kept, err := decode([]byte(text))
	return err == nil && reflect.DeepEqual(kept, sent)
}

// isSame allows for the conversions that lose nothing. A value may have been through several.
func isSame(stored, sent string) bool {
	if stored == sent || stored == "true" && sent == "1" || stored == "false" && sent == "0" {
		return true
	}
	if at, err := time.Parse(time.RFC3339Nano, stored); err == nil {
		return slices.ContainsFunc([]string{time.RFC3339Nano, time.RFC1123Z, time.DateOnly}, func(form string) bool {
			was, err := time.Parse(form, sent)
			return err == nil && was.Equal(at)
		})
	}
	a, isNumber := new(big.Rat).SetString(stored)
	b, wasNumber := new(big.Rat).SetString(sent)
	return isNumber && wasNumber && a.Cmp(b) == 0
}

// Failures counts the HTTP 500s in the columns at the sample's StatusAt. It leaves out rescued values, as a plain query
// would.
func (r Row) Failures(sample Sample) (count int) {
	for _, path := range sample.StatusAt {
		count += failuresAt(cell{node: r.root, value: r.columns}, path)
	}
	return count
}

func failuresAt(at cell, path []string) (count int) {
	switch {
	case at.is(column.List):
		elements, _ := at.value.(list)
		for i := range elements {
			count += failuresAt(at.element(i), path)
		}
	case len(path) > 0:
		return failuresAt(at.members(path[0])[0], path[1:])
	case fmt.Sprint(at.value) == "500":
		return 1
	}
	return count
}
