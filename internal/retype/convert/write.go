package convert

import (
	"bytes"
	"cmp"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/decode/json"
	"github.com/icefence/icefence/internal/record/fieldpath"
	"github.com/icefence/icefence/internal/record/shape"
)

// maxTextBytes is as limits.record-size for the JSON text of one row. It bounds the values that the text may have.
const maxTextBytes = 32 << 20

// null is never changed.
var null = &decode.Value{}

// target is a node of a new field.
type target struct {
	*column.Node
	children []*target
	index    column.Index[target]
	// member is the value at hand of a struct's field.
	member *decode.Value
}

func newTarget(node *column.Node, guessed bool) *target {
	t := &target{Node: node}
	t.RefusesPairs = guessed
	for _, child := range node.Children {
		t.children = append(t.children, newTarget(child, guessed))
	}
	if node.Kind == column.Struct {
		t.index = column.NewIndex(node, t.children, nil)
	}
	return t
}

// leftover is a value that has no place in the new field.
type leftover struct {
	shape.Rescued
	// stored says that the old field held some of it, and whole that it is all of a value that was rescued before.
	stored, whole bool
}

// writer appends values to the new fields. Unlike ingestion it never fails a row, adds a column or drops an empty
// container: whatever has no place is left over.
//
// The argument stored of its methods says that the value comes from the old field, and must read back equal.
type writer struct {
	rows *column.Buffer
	tree *decode.Tree
	// restored has the JSON text of the rescued values that were put among the row's stored ones.
	restored  map[*decode.Value][]byte
	leftovers []leftover
	// steps leads to the value at hand.
	steps []step

	plan shape.Plan
	json json.Decoder
	keys decode.Keys
}

func newWriter() writer {
	return writer{tree: decode.NewTree(decode.DepthCeiling, maxTextBytes), restored: map[*decode.Value][]byte{}}
}

// reset starts a row.
func (w *writer) reset() {
	w.tree.Reset()
	w.leftovers = w.leftovers[:0]
	if len(w.restored) > 0 {
		w.restored = map[*decode.Value][]byte{}
	}
}

// enter adds a step, and returns the mark for [writer.backTo].
func (w *writer) enter(to step) int {
	w.steps = append(w.steps, to)
	return len(w.steps) - 1
}

func (w *writer) backTo(mark int) { w.steps = w.steps[:mark] }

func (w *writer) path() (path []byte) {
	for _, step := range w.steps {
		path = fieldpath.Append(path, step.spelled())
	}
	return path
}

func (w *writer) isRestored(v *decode.Value) bool { return len(w.restored) > 0 && w.restored[v] != nil }

// leave notes that the value at hand is left over.
func (w *writer) leave(v *decode.Value, stored bool) {
	text, whole := w.restored[v]
	if !whole {
		text = v.AppendJSON(nil)
	}
	w.leftovers = append(w.leftovers, leftover{shape.Rescued{Path: w.path(), JSON: text}, stored && !whole, whole})
}

// parse returns nil unless the text is JSON.
func (w *writer) parse(text []byte) *decode.Value {
	v := w.tree.New()
	if _, recordErr := w.json.Decode(w.tree, v, text, nil); recordErr != nil {
		return nil
	}
	return v
}

// containerIn returns the value if it is a container, or the container whose JSON text a string column holds, or nil.
func (w *writer) containerIn(v *decode.Value) *decode.Value {
	if v.Kind == decode.Text && v.Declared && bytes.ContainsAny(v.Bytes, "{[") {
		v = w.parse(v.Bytes)
	}
	if v == nil || !v.IsContainer() {
		return nil
	}
	return v
}

// put appends a value, or else a NULL and leaves the value over. If the column is required it appends a placeholder
// instead and reports false, and the caller must retract the enclosing value.
func (w *writer) put(to *target, rep int16, v *decode.Value, stored bool) bool {
	if v.Kind != decode.Null && w.try(to, rep, v, stored && !w.isRestored(v)) {
		return true
	}
	if w.rows.AppendNull(to.Node, rep) != column.OK {
		w.rows.AppendPlaceholder(to.Node, rep)
		return false
	}
	if v.Kind != decode.Null {
		w.leave(v, stored)
	}
	return true
}

// putAt is put for a part of the value at hand.
func (w *writer) putAt(at step, to *target, rep int16, v *decode.Value, stored bool) bool {
	defer w.backTo(w.enter(at))
	return w.put(to, rep, v, stored)
}

// try appends a value that is not NULL. If it reports false, it has appended nothing and left nothing over.
func (w *writer) try(to *target, rep int16, v *decode.Value, stored bool) (ok bool) {
	if len(to.children) == 0 {
		return w.primitive(to.Node, rep, v, stored)
	}
	v = w.containerIn(v)
	before := len(w.leftovers)
	switch {
	case v == nil:
		return false
	case to.Kind == column.List && v.Kind == decode.List:
		ok = w.list(to, rep, v, stored)
	case to.Kind == column.Struct && v.Kind != decode.List:
		ok = w.object(to, rep, v, stored)
	case to.Kind == column.Map && (v.Kind != decode.List || v.First == nil),
		to.Kind == column.Map && !to.RefusesPairs && shape.HoldsPairs(v):
		ok = w.entries(to, rep, v, stored)
	default:
		return false
	}
	if !ok {
		w.rows.Retract(to.Node)
		w.leftovers = w.leftovers[:before]
	}
	return ok
}

func (w *writer) primitive(to *column.Node, rep int16, v *decode.Value, stored bool) bool {
	if !w.plan.AppendLeaf(w.rows, to, rep, v) {
		return false
	}
	if stored && !w.readsBack(to, v) {
		w.rows.Retract(to)
		return false
	}
	return true
}

func (w *writer) list(to *target, rep int16, v *decode.Value, stored bool) bool {
	if v.First == nil {
		w.rows.AppendEmpty(to.Node, rep)
	}
	for index, element := 0, v.First; element != nil; index, element = index+1, element.Next {
		if !w.putAt(step{index: index, inList: true}, to.children[0], rep, element, stored) {
			return false
		}
		rep = to.Rep + 1
	}
	return true
}

// object appends an Object, or a Map whose keys then serve as field names.
func (w *writer) object(to *target, rep int16, v *decode.Value, stored bool) bool {
	ok, unplaced := true, map[string]bool{}
	for member := v.First; member != nil; member = member.Next {
		name := member.Name
		if v.Kind == decode.Map {
			name, member = string(member.AppendText(nil)), member.Next
		}
		switch child, _ := to.index.Find(name); {
		case child != nil && child.member == nil:
			child.member = member
		case child != nil && !w.isRestored(member):
			ok = false
		case member.Kind != decode.Null || v.Kind == decode.Map:
			ok = w.leaveMember(name, member, stored, unplaced) && ok
		}
	}
	for _, child := range to.children {
		ok = w.putAt(step{key: child.Key}, child, rep, cmp.Or(child.member, null), stored) && ok
		child.member = nil
	}
	return ok
}

// leaveMember leaves over a member whose key has no place. It reports false for a key that is in unplaced already,
// since a path names one value.
func (w *writer) leaveMember(key string, v *decode.Value, stored bool, unplaced map[string]bool) bool {
	defer w.backTo(w.enter(step{key: key}))
	w.leave(v, stored)
	isFirst := !unplaced[key]
	unplaced[key] = true
	return isFirst
}

// entries appends a Map, an Object or a List of pairs. Keys must always read back equal, so that paths stay right.
func (w *writer) entries(to *target, rep int16, v *decode.Value, stored bool) bool {
	ok, isEmpty, mark, unplaced := true, true, w.keys.Mark(), map[string]bool{}
	for member := v.First; member != nil && ok; member = member.Next {
		key, value := member, member
		switch v.Kind {
		case decode.Object:
			key = w.tree.New()
			key.SetBytes(decode.Text, w.tree.Keep([]byte(member.Name)))
		case decode.Map:
			value, member = member.Next, member.Next
		default:
			key, value = member.First, member.First.Next
		}
		before := len(w.leftovers)
		if key.Kind == decode.Null || !w.try(to.children[0], rep, key, true) {
			ok = w.leaveMember(string(key.AppendText(nil)), value, stored, unplaced)
			continue
		}
		isWhole := len(w.leftovers) == before
		w.keys.PushStored(w.rows, to.Children[0])
		ok = w.putAt(step{mapKey: key}, to.children[1], rep, value, stored) && isWhole
		rep, isEmpty = to.Rep+1, false
	}
	if isEmpty {
		w.rows.AppendEmpty(to.Node, rep)
	}
	return w.keys.PopStored(mark, to.Node) == nil && ok
}
