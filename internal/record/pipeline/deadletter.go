package pipeline

import (
	"fmt"
	"strings"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/tablefmt"
)

// letterColumn is a top-level column of a dead-letter table. role is its standard name, or empty for a column that a
// user added.
type letterColumn struct {
	node *column.Node
	role string
}

func bindLetter(layout *column.Layout) ([]letterColumn, error) {
	roles := map[*column.Node]string{}
	for _, field := range tablefmt.DeadLetterSchema().Fields() {
		node := layout.Root.Field(field.Name)
		if node == nil || node.Type.Type() != field.Type.Type() ||
			field.Name == tablefmt.LetterHeaders && !IsHeader(node.Children[0]) {
			return nil, fmt.Errorf(
				"it has no column %s of type %s; add it, or rename the table so that icefence makes its own",
				field.Name, field.Type.Type())
		}
		roles[node] = field.Name
	}
	if node := layout.Root.Field(tablefmt.LetterRedacted); node != nil && node.Kind == column.Boolean {
		roles[node] = tablefmt.LetterRedacted
	}
	if node := layout.Root.Field(tablefmt.LetterLeftOut); node != nil && node.Kind == column.String {
		roles[node] = tablefmt.LetterLeftOut
	}
	var columns []letterColumn
	for _, node := range layout.Root.Children {
		if roles[node] != tablefmt.OriginColumn {
			columns = append(columns, letterColumn{node, roles[node]})
		}
	}
	return columns, nil
}

// IsHeader reports whether a list's element can hold a header.
func IsHeader(node *column.Node) bool {
	return node.Kind == column.Struct && len(node.Children) == 2 &&
		node.Children[0].Kind == column.String && node.Children[1].Kind == column.Binary
}

// appendDeadLetter opens a row for a dead letter, or returns why the dead-letter table cannot take it.
func (t *Table) appendDeadLetter(partition int32, letter letter, target string) (refused *column.RecordError) {
	record, why := letter.record, letter.why
	defer func() {
		if refused != nil {
			t.rows.Rollback()
		}
	}()
	for _, c := range t.letter {
		var reason column.Reason
		switch c.role {
		case tablefmt.LetterTarget:
			if target == "" {
				reason = t.rows.AppendNull(c.node, 0)
			} else {
				reason = t.rows.AppendText(c.node, 0, []byte(target))
			}
		case tablefmt.LetterReason:
			reason = t.rows.AppendText(c.node, 0, []byte(why.Reason))
		case tablefmt.LetterMessage:
			reason = t.rows.AppendText(c.node, 0, []byte(why.Message))
		case tablefmt.LetterKey:
			reason = appendRaw(t.rows, c.node, 0, record.Key)
		case tablefmt.LetterValue:
			reason = appendRaw(t.rows, c.node, 0, record.Value)
		case tablefmt.LetterHeaders:
			reason = appendHeaders(t.rows, c.node, record.Headers)
		case tablefmt.LetterRedacted:
			reason = t.rows.AppendBool(c.node, 0, letter.redacted)
		case tablefmt.LetterLeftOut:
			if letter.leftOut == nil {
				reason = t.rows.AppendNull(c.node, 0)
			} else {
				reason = t.rows.AppendText(c.node, 0, letter.leftOut.Encode())
			}
		default:
			reason = t.rows.AppendMissing(c.node, 0)
		}
		if reason != column.OK {
			return c.node.Refuse(reason, "a dead letter's "+c.role)
		}
	}
	return t.finishRow(partition, record, 2*len(record.Headers))
}

func appendRaw(rows *column.Buffer, node *column.Node, rep int16, value []byte) column.Reason {
	if value == nil {
		return rows.AppendNull(node, rep)
	}
	return rows.AppendBytes(node, rep, value)
}

func appendHeaders(rows *column.Buffer, list *column.Node, headers []Header) column.Reason {
	if len(headers) == 0 {
		rows.AppendEmpty(list, 0)
	}
	var rep int16
	key, value := list.Children[0].Children[0], list.Children[0].Children[1]
	for _, header := range headers {
		rows.AppendText(key, rep, []byte(strings.ToValidUTF8(header.Key, "\ufffd")))
		if reason := appendRaw(rows, value, rep, header.Value); reason != column.OK {
			return reason
		}
		rep = key.Rep
	}
	return column.OK
}
