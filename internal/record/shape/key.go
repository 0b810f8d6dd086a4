package shape

import (
	"bytes"
	"strings"

	"github.com/icefence/icefence/internal/record/decode"
)

// This file removes from a record's key the fields that include and exclude leave out of its row.

// changeKey returns a change's key without the columns that are left out. image is the changed row, or nil.
func (r *Rules) changeKey(tree *decode.Tree, key, image *decode.Value) *decode.Value {
	if !r.leavesOut || key.Kind == decode.Null || r.namedKey.excluded {
		return key
	}
	fields := r.fieldsOfKey(tree, key)
	if fields.Kind != decode.Object {
		// Nothing names the key's column, so the key is kept only if the row shows it anyway.
		if !r.hidesColumns || r.namedKey.included ||
			image != nil && image.Kind == decode.Object && r.showsColumn(image, fields) {
			return key
		}
		none := tree.New()
		none.Type = key.Type
		return none
	}
	kept, changed := r.keyColumns(tree, fields)
	if !changed {
		return key
	}
	if key.Kind == decode.Bytes {
		text := tree.Keep(kept.AppendJSON(nil))
		kept.Become(key)
		kept.Bytes = text
	}
	return kept
}

// fieldsOfKey looks into a raw key that is a JSON object. It returns any other key as it is.
func (r *Rules) fieldsOfKey(tree *decode.Tree, key *decode.Value) *decode.Value {
	if key.Kind == decode.Bytes && bytes.HasPrefix(bytes.TrimSpace(key.Bytes), []byte("{")) {
		fields := tree.New()
		if _, recordErr := r.keyParser.Decode(tree, fields, key.Bytes, nil); recordErr == nil {
			return fields
		}
	}
	return key
}

// payloadOf unwraps the envelope of Kafka Connect's JSON, if the key has one.
func payloadOf(key *decode.Value) *decode.Value {
	if payload := key.Field("payload"); payload != nil && key.Type == nil && key.Field("schema") != nil {
		return payload
	}
	return key
}

// keyColumns returns the members of a key that the rules keep, and whether anything may have been removed.
func (r *Rules) keyColumns(tree *decode.Tree, key *decode.Value) (kept *decode.Value, changed bool) {
	kept = tree.New()
	kept.Become(key)
	kept.Open(decode.Object)
	if payload := payloadOf(key); payload != key {
		if payload.Kind != decode.Object {
			return kept, true
		}
		rest, changed := r.keyColumns(tree, payload)
		adopt(tree, kept, "payload", rest)
		return kept, changed
	}
	for member := key.First; member != nil; member = member.Next {
		// Debezium's own field is no column: it tells apart the tables that share a topic.
		whole := r.namedKey.included || strings.HasPrefix(member.Name, routerPrefix)
		inner := r.paths.field(member.Name).with(r.namedKey.field(member.Name))
		var rest *decode.Value
		if r.paths.keeps(inner, whole) {
			rest = inner.prune(tree, member, whole)
		}
		adopt(tree, kept, member.Name, rest)
		changed = changed || rest != member
	}
	return kept, changed
}

// showsColumn reports whether the image has a column that is kept whole and whose text equals that of primitive.
func (r *Rules) showsColumn(image, primitive *decode.Value) bool {
	var wanted, found [64]byte
	text := appendPlain(wanted[:0], primitive)
	for member := image.First; member != nil; member = member.Next {
		if inner := r.paths.field(member.Name); !member.IsContainer() && r.paths.keeps(inner, false) &&
			(inner == nil || inner.fields == nil) && bytes.Equal(appendPlain(found[:0], member), text) {
			return true
		}
	}
	return false
}

// appendPlain spells a raw key as the text that it is.
func appendPlain(dst []byte, v *decode.Value) []byte {
	if v.Kind == decode.Bytes {
		return append(dst, v.Bytes...)
	}
	return v.AppendText(dst)
}

// RedactKey returns a dead letter's key, or nil. kept is the redacted value. A key may repeat any field under any name,
// so RedactKey keeps only the values that also appear in kept. It returns a primitive key as text, and an object's
// fields as JSON.
func (r *Rules) RedactKey(tree *decode.Tree, key, kept *decode.Value) []byte {
	shown := map[string]bool{}
	gatherPrimitives(shown, kept)
	isShown := func(v *decode.Value) bool { return !v.IsContainer() && shown[string(appendPlain(nil, v))] }
	key = payloadOf(r.fieldsOfKey(tree, key))
	if isShown(key) {
		return appendPlain([]byte{}, key)
	}
	rest := tree.New()
	rest.Open(decode.Object)
	for member := key.First; member != nil && key.Kind == decode.Object; member = member.Next {
		if isShown(member) && r.paths.keeps(r.paths.field(member.Name), false) {
			adopt(tree, rest, member.Name, member)
		}
	}
	if rest.First == nil {
		return nil
	}
	return rest.AppendJSON(nil)
}

func gatherPrimitives(texts map[string]bool, v *decode.Value) {
	if !v.IsContainer() {
		texts[string(appendPlain(nil, v))] = true
		return
	}
	for member := v.First; member != nil; member = member.Next {
		gatherPrimitives(texts, member)
	}
}
