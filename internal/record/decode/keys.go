package decode

import (
	"bytes"
	"slices"

	"github.com/icefence/icefence/internal/record/column"
)

// Keys finds duplicates among the keys that no column tracks: map keys and the keys of unknown fields. It is a stack,
// in which each open object owns the keys from its mark on.
type Keys struct {
	arena []byte
	spans []span
}

type span struct{ start, end int32 }

// Reset empties the stack, and frees what an unusually large record made it take.
func (k *Keys) Reset() {
	k.arena, k.spans = k.arena[:0], k.spans[:0]
	if cap(k.arena)+cap(k.spans) > keptBytes {
		*k = Keys{}
	}
}

// Mark returns the stack's height.
func (k *Keys) Mark() int { return len(k.spans) }

// PushName adds an object's key.
func (k *Keys) PushName(name []byte) { k.push(append(k.arena, name...)) }

// PushStored adds the map key that was last appended, if the key is a primitive. It uses the stored form, in which "1"
// and "1.0" are the same int.
func (k *Keys) PushStored(rows *column.Buffer, key *column.Node) {
	if len(key.Children) == 0 {
		stored, _ := rows.Last(key)
		k.push(key.AppendSingleValue(k.arena, stored))
	}
}

// push takes the arena with one more key appended.
func (k *Keys) push(arena []byte) {
	k.spans = append(k.spans, span{int32(len(k.arena)), int32(len(arena))})
	k.arena = arena
}

func (k *Keys) at(s span) []byte { return k.arena[s.start:s.end] }

// PopNames removes an object's keys, which must differ.
func (k *Keys) PopNames(mark int) *column.RecordError {
	if name, repeated := k.pop(mark); repeated {
		return DuplicateKey(string(name))
	}
	return nil
}

// PopStored removes a map's keys, which must differ.
func (k *Keys) PopStored(mark int, node *column.Node) *column.RecordError {
	if _, repeated := k.pop(mark); repeated {
		return column.RecordErrorf(column.DuplicateKey, "the map %.200q has a key twice, so its value is ambiguous",
			column.Public(node.Path))
	}
	return nil
}

func (k *Keys) pop(mark int) (repeated []byte, found bool) {
	spans := k.spans[mark:]
	if len(spans) == 0 {
		return nil, false
	}
	start := spans[0].start
	slices.SortFunc(spans, func(a, b span) int { return bytes.Compare(k.at(a), k.at(b)) })
	for i := 1; i < len(spans) && !found; i++ {
		repeated, found = k.at(spans[i]), bytes.Equal(k.at(spans[i-1]), k.at(spans[i]))
	}
	k.arena, k.spans = k.arena[:start], k.spans[:mark]
	return repeated, found
}

// DuplicateKey is the record error of an object that names a column twice.
func DuplicateKey(name string) *column.RecordError {
	return column.RecordErrorf(column.DuplicateKey, "an object has the key %.60q twice, so its value is ambiguous",
		name)
}
