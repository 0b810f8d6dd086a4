package shape

import (
	"bytes"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/expr"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/spec"
)

// This file applies columns.copy and columns.set.

// destination is a field of the row, with the objects on the way to it.
type destination struct {
	parents []string
	name    string
}

func destinationOf(path string) destination {
	parts := strings.Split(path, ".")
	return destination{parents: parts[:len(parts)-1], name: parts[len(parts)-1]}
}

// top returns the name of the row's field that is the destination, or holds it.
func (d destination) top() string {
	if len(d.parents) > 0 {
		return d.parents[0]
	}
	return d.name
}

// parentIn returns the object that gets the field, and creates the object if the row lacks it. An existing object is
// copied, since it may share its members with the record.
func (d destination) parentIn(tree *decode.Tree, row *decode.Value) *decode.Value {
	for _, name := range d.parents {
		inner := row.Field(name)
		if inner == nil || inner.Kind != decode.Object && inner.Kind != decode.Null {
			inner = tree.Add(row, name)
		}
		shared := *inner
		inner.Open(decode.Object)
		for member := shared.First; member != nil && shared.Kind == decode.Object; member = member.Next {
			tree.Add(inner, member.Name).Become(member)
		}
		row = inner
	}
	return row
}

type copyRule struct {
	// source is a part of the record, and path leads from that part to the field.
	source         string
	path           []string
	to             destination
	ofKey, ofValue bool
}

func newCopyRule(from, to string) copyRule {
	source, path, nested := strings.Cut(from, ".")
	rule := copyRule{source: source, to: destinationOf(to), ofKey: source == expr.Key, ofValue: source == expr.Value}
	if nested && source == expr.Headers {
		rule.path = []string{path}
	} else if nested {
		rule.path = strings.Split(path, ".")
	}
	return rule
}

// fieldIn returns a source that lies in the key or the value, or nil.
func (c *copyRule) fieldIn(record *Record) *decode.Value {
	if c.ofKey {
		return record.Key.At(c.path...)
	}
	return record.Value.At(c.path...)
}

func (c *copyRule) apply(tree *decode.Tree, row *decode.Value, record *Record) {
	if c.ofKey || c.ofValue {
		if from := c.fieldIn(record); from != nil {
			tree.Add(c.to.parentIn(tree, row), c.to.name).Become(from)
		}
		return
	}
	field := tree.Add(c.to.parentIn(tree, row), c.to.name)
	switch {
	case c.source == expr.Topic:
		setText(field, record.Topic)
	case c.source == spec.CopyPartition:
		field.Kind, field.Num, field.Type = decode.Int, int64(record.Partition), iceberg.Int32Type{}
	case c.source == spec.CopyOffset:
		field.Kind, field.Num, field.Type = decode.Int, record.Offset, iceberg.Int64Type{}
	case c.source == spec.CopyTimestamp:
		field.Type = (iceberg.TimestampTzType{})
		if record.TimestampMs >= 0 {
			field.SetTime(decode.TimestampTz, record.TimestampMs, column.Millis)
		}
	case len(c.path) == 0:
		addHeaders(tree, field, record.Headers)
	default:
		field.Type = iceberg.StringType{}
		// Of several headers with the same name, the last one counts, as in Kafka's own clients.
		for _, candidate := range record.Headers {
			if candidate.Key == c.path[0] {
				setRaw(field, candidate.Value)
			}
		}
	}
}

type setRule struct {
	to   destination
	text []byte
	// namesSource says that the text has placeholders for a change event's database and table.
	namesSource bool
}

func (s *setRule) apply(tree *decode.Tree, row *decode.Value, record *Record) {
	text := s.text
	if s.namesSource {
		db, table := sourceNames(record.Value.Field("source"))
		text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("{db}"), db), []byte("{table}"), table)
	}
	parent := s.to.parentIn(tree, row)
	field := parent.Field(s.to.name)
	if field == nil {
		field = tree.Add(parent, s.to.name)
	}
	field.Become(&decode.Value{})
	setText(field, text)
}

func setText(v *decode.Value, text []byte) {
	v.Kind, v.Bytes, v.Type = decode.Text, text, iceberg.StringType{}
}

func addText(tree *decode.Tree, parent *decode.Value, name string, text []byte) {
	setText(tree.Add(parent, name), text)
}

func setRaw(v *decode.Value, data []byte) {
	v.SetBytes(decode.Bytes, data)
	if data == nil {
		v.Kind = decode.Null
	}
}

func addHeaders(tree *decode.Tree, list *decode.Value, headers []decode.Header) {
	list.Open(decode.List)
	for _, header := range headers {
		entry := tree.Add(list, "")
		entry.Open(decode.Object)
		addText(tree, entry, "key", tree.Keep([]byte(strings.ToValidUTF8(header.Key, "\ufffd"))))
		value := tree.Add(entry, "value")
		value.Type = iceberg.BinaryType{}
		setRaw(value, header.Value)
	}
}
