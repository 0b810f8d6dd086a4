package shape

import (
	"encoding/hex"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
)

// documentID is the key of a MongoDB document. The key of its Kafka record calls it keyID.
const documentID, keyID = "_id", "id"

// isDocumentEvent reports whether an envelope is MongoDB's, whose rows are extended JSON in strings.
func isDocumentEvent(envelope *decode.Value) bool {
	source := envelope.Field("source")
	if connector := source.Field("connector"); connector != nil {
		return string(connector.Bytes) == "mongodb"
	}
	return source.Field("collection") != nil
}

// readDocuments parses the key and the documents of an envelope.
func (r *Rules) readDocuments(tree *decode.Tree, e *event, envelope *decode.Value) (recordErr *column.RecordError) {
	e.isDocument = true
	if id := soleID(e.key); id != nil {
		if id.Kind == decode.Text {
			id, recordErr = r.parseExtended(tree, "the key's id", id.Bytes)
			if recordErr != nil {
				return recordErr
			}
		}
		e.key = documentKey(tree, e.key, id)
	}
	// An old document is only there to be parsed if the settings can look at it.
	if r.key != nil || r.copies != nil {
		e.before, recordErr = r.parseDocument(tree, envelope, "before", e.key)
		if recordErr != nil {
			return recordErr
		}
	}
	if e.op.image != "after" {
		return nil
	}
	e.after, recordErr = r.parseDocument(tree, envelope, "after", e.key)
	if e.after == nil && recordErr == nil {
		return column.RecordErrorf(column.NotAChange, "the change lacks the full document; set the connector's "+
			"capture.mode to change_streams_update_full, and its capture.mode.full.update.type to post_image, since a "+
			"look-up finds no document that was deleted meanwhile")
	}
	return recordErr
}

// parseDocument returns nil if the envelope has no such document.
func (r *Rules) parseDocument(
	tree *decode.Tree, envelope *decode.Value, name string, key *decode.Value,
) (*decode.Value, *column.RecordError) {
	text := envelope.Field(name)
	if text == nil || text.Kind != decode.Text || len(text.Bytes) == 0 {
		return nil, nil
	}
	document, recordErr := r.parseExtended(tree, name, text.Bytes)
	if recordErr != nil {
		return nil, recordErr
	}
	if document.Kind != decode.Object {
		return nil, column.RecordErrorf(column.NotAChange, "the change's %s is no document", column.Public(name))
	}
	// The key is spelled in another form of extended JSON, and a delete has only the key.
	if id, own := key.Field(documentID), document.Field(documentID); id != nil && own != nil && own.Name == id.Name {
		own.Become(id)
	}
	return document, nil
}

// soleID returns the field of a key that has the form of a document's key, or nil.
func soleID(key *decode.Value) (id *decode.Value) {
	if !isObject(key) {
		return nil
	}
	for member := key.First; member != nil; member = member.Next {
		switch {
		case member.Name == keyID:
			id = member
		case !strings.HasPrefix(member.Name, routerPrefix):
			return nil
		}
	}
	return id
}

// documentKey returns a key with id as its _id.
func documentKey(tree *decode.Tree, key, id *decode.Value) *decode.Value {
	renamed := newObject(tree)
	for member := key.First; member != nil; member = member.Next {
		if member.Name == keyID {
			adopt(tree, renamed, documentID, asKey(tree, id))
		} else {
			adopt(tree, renamed, member.Name, member)
		}
	}
	return renamed
}

// asKey returns an _id as a key column can hold it: a document becomes its JSON text, and text is never a timestamp.
func asKey(tree *decode.Tree, id *decode.Value) *decode.Value {
	key := tree.New()
	key.Become(id)
	if id.IsContainer() {
		key.Become(&decode.Value{})
		setText(key, tree.Keep(id.AppendJSON(nil)))
	} else if id.Kind == decode.Text {
		key.Type = iceberg.StringType{}
	}
	return key
}

// keyedByDocumentID reports whether the key's columns are known, and hold what a document's _id becomes.
func (r *Rules) keyedByDocumentID() bool {
	name := r.shapedName(documentID)
	return r.isKeyColumn(name) && (name != documentID || !strings.EqualFold(r.shapedName(keyID), name))
}

// readFlattenedKey gives a flattened document's key the name that its row has for it.
func (r *Rules) readFlattenedKey(tree *decode.Tree, e *event, value *decode.Value) {
	id := soleID(e.key)
	if id == nil {
		return
	}
	own, other := value.Field(documentID), value.Field(keyID)
	switch {
	case own == nil:
		// A delete's row may have nothing but its marker.
		e.isDocument = other == nil && e.op.image == "before" && (r.keyedByDocumentID() || len(r.knownKey) == 0)
	case other != nil && sameValue(other, id):
		e.isDocument = sameValue(own, id) && (r.keyedByDocumentID() || len(r.knownKey) == 0)
	default:
		e.isDocument = sameValue(own, id)
	}
	if e.isDocument {
		e.key = documentKey(tree, e.key, id)
	}
}

// readTombstoneKey recognises the key of a document. A tombstone does not name its connector, so the table's key
// decides, or else the form of the value.
func (r *Rules) readTombstoneKey(tree *decode.Tree, e *event) {
	id := soleID(e.key)
	if id == nil || len(r.knownKey) > 0 && !r.keyedByDocumentID() {
		return
	}
	// An id that is no JSON is a row's, or the flattening transform has parsed it.
	parsed := id
	if id.Kind == decode.Text {
		value, recordErr := r.parseExtended(tree, keyID, id.Bytes)
		if recordErr == nil && value.Kind != decode.Null {
			parsed = value
		}
	}
	switch {
	case len(r.knownKey) > 0, parsed != id && (id.Bytes[0] == '{' || id.Bytes[0] == '"'):
		e.key, e.isDocument = documentKey(tree, e.key, parsed), true
	case parsed != id, id.Kind == decode.Text && isObjectID(id.Bytes):
		// The key may be a row's or a document's. The table has no row yet, and a guess could give it the wrong key.
		e.key = nil
	}
}

func isObjectID(text []byte) bool {
	var id [12]byte
	if len(text) != hex.EncodedLen(len(id)) {
		return false
	}
	_, err := hex.Decode(id[:], text)
	return err == nil
}
