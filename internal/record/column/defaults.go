package column

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
)

// AppendMissing appends what a record gets for a field that it leaves out: the write default, or else NULL.
func (b *Buffer) AppendMissing(node *Node, rep int16) Reason {
	if node.writeDefault == nil {
		return b.AppendNull(node, rep)
	}
	for i := range node.writeDefault {
		from, to := &node.writeDefault[i], &b.leaves[node.First+i]
		to.Nums = append(to.Nums, from.Nums...)
		to.Data = append(to.Data, from.Data...)
		to.Lens = append(to.Lens, from.Lens...)
		to.appendLevel(b.Layout.Leaves[node.First+i], b.rows, from.Defs[0], rep)
		if len(from.Defs) > 1 {
			to.Defs, to.Reps = append(to.Defs, from.Defs[1:]...), append(to.Reps, from.Reps[1:]...)
		}
	}
	return OK
}

// NullByDefault reports whether a row may leave the field out without a call to [Buffer.AppendMissing].
func (n *Node) NullByDefault() bool { return !n.Required && n.Def == 1 && n.writeDefault == nil }

// compileDefault turns a write default into ready-made leaves. The defaults of the node's children must be compiled
// already.
func (l *Layout) compileDefault(node *Node, value any) error {
	if value == nil || node.First == node.End || node.Kind == Variant {
		return nil
	}
	buffer := NewBuffer(l)
	if buffer.appendDefault(node, 0, value) != OK {
		return fmt.Errorf("the write default of column %q, %.60s, cannot be read exactly as %s",
			node.Path, fmt.Sprint(value), node.Type.Type())
	}
	buffer.Commit()
	for _, leaf := range l.Leaves[node.First:node.End] {
		node.writeDefault = append(node.writeDefault, *buffer.Leaf(leaf))
	}
	return nil
}

// appendDefault reads Iceberg's JSON single-value form, as encoding/json decodes it.
func (b *Buffer) appendDefault(node *Node, rep int16, value any) Reason {
	switch value := value.(type) {
	case nil:
		return b.AppendNull(node, rep)
	case bool:
		return b.AppendBool(node, rep, value)
	case int64:
		return b.AppendText(node, rep, strconv.AppendInt(nil, value, 10))
	case json.Number:
		return b.AppendText(node, rep, []byte(value))
	case float64:
		if node.Kind == Long && math.Abs(value) >= 1<<53 {
			return OutOfRange // The float may have been rounded. An exact value arrives as an int64.
		}
		return b.AppendText(node, rep, strconv.AppendFloat(nil, value, 'e', -1, 64))
	case string:
		if node.Kind != Fixed && node.Kind != Binary {
			return b.AppendText(node, rep, []byte(value))
		}
		if decoded, err := hex.DecodeString(value); err == nil {
			return b.AppendBytes(node, rep, decoded)
		}
	case []any:
		if node.Kind == List {
			return b.appendDefaultElements(node, rep, value)
		}
	case map[string]any:
		keys, _ := value["keys"].([]any)
		values, _ := value["values"].([]any)
		if node.Kind == Map && len(keys) == len(values) {
			return b.appendDefaultElements(node, rep, keys, values)
		}
		if node.Kind == Struct {
			return b.appendDefaultFields(node, rep, value)
		}
	}
	return WrongType
}

func (b *Buffer) appendDefaultFields(node *Node, rep int16, byID map[string]any) Reason {
	for _, child := range node.Children {
		var reason Reason
		if value, given := byID[strconv.Itoa(child.ID)]; given {
			reason = b.appendDefault(child, rep, value)
		} else {
			reason = b.AppendMissing(child, rep)
		}
		if reason != OK {
			return reason
		}
	}
	return OK
}

// appendDefaultElements takes one list of values for each child of a list or map.
func (b *Buffer) appendDefaultElements(node *Node, rep int16, perChild ...[]any) Reason {
	if len(perChild[0]) == 0 {
		b.AppendEmpty(node, rep)
	}
	for i := range perChild[0] {
		for c, child := range node.Children {
			if reason := b.appendDefault(child, rep, perChild[c][i]); reason != OK {
				return reason
			}
		}
		rep = node.Rep + 1
	}
	return OK
}
