package drifttest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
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

// cell is a place in a row. node is nil where the table has no column.
type cell struct {
	node  *column.Node
	value any
	path  []byte
}

func (c cell) step(node *column.Node, value any, step fieldpath.Step) cell {
	return cell{node, value, fieldpath.Append(slices.Clip(c.path), step)}
}

func (c cell) is(kind column.Kind) bool { return c.node != nil && c.node.Kind == kind }

// members returns the places that may have a key's value. A key fills a column that differs in case until it has one of
// its own, and is rescued under its own spelling until it has either.
// A map that was a struct has the columns' spellings.
func (c cell) members(key string) (places []cell) {
	if c.is(column.Map) {
		entries := entriesOf(c.value)
		places = []cell{c.step(c.node.Children[1], entries[key], fieldpath.Key(key))}
		for other, value := range entries {
			if _, exact := entries[key]; !exact && strings.EqualFold(other, key) {
				places = append(places, c.step(c.node.Children[1], value, fieldpath.Key(other)))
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
	if elements, _ := c.value.(list); c.is(column.List) && i < len(elements) {
		return c.step(c.node.Children[0], elements[i], fieldpath.Step{Index: i})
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
	if text, isText := at.value.(string); isText && at.is(column.String) && isJSONOf(text, sent) {
		return nil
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
		if at.value == nil || !isSame(at.node.Kind, fmt.Sprint(at.value), fmt.Sprint(sent)) {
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

// isSame allows for the conversions that lose nothing.
func isSame(kind column.Kind, stored, sent string) bool {
	switch {
	case stored == sent:
		return true
	case kind == column.Boolean:
		return stored == "true" && sent == "1" || stored == "false" && sent == "0"
	case kind == column.TimestampTz:
		at, _ := time.Parse(time.RFC3339Nano, stored)
		return slices.ContainsFunc([]string{time.RFC3339Nano, time.RFC1123Z, time.DateOnly}, func(form string) bool {
			was, err := time.Parse(form, sent)
			return err == nil && was.Equal(at)
		})
	case kind == column.Double:
		number, err := strconv.ParseFloat(sent, 64)
		return err == nil && stored == strconv.FormatFloat(number, 'f', -1, 64) && len(sent) <= exactDigits
	}
	return kind != column.String && stored+".0" == sent
}

// exactDigits is how many decimal digits any double keeps.
const exactDigits = 15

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
