package ledger

import (
	"cmp"
	"fmt"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/order"
)

// Key returns the table's key, or nil. A group that has stored no key goes by the key of another group, such as the one
// whose progress it has adopted.
func (h *Head) Key() *control.Key {
	key := h.State.Key
	for _, other := range order.Of(h.Others) {
		key = cmp.Or(key, other.Key)
	}
	return key
}

// KeyError says that a report has another key than a table with rows. Either key may be nil.
type KeyError struct{ Stored, Reported *control.Key }

func (e *KeyError) Error() string {
	const rebuild = "or drop the table and any deletes table of it, and replay it from earliest"
	switch stored, reported := e.Stored, e.Reported; {
	case stored == nil:
		return "the settings give it a key, but it has rows, and only an empty table can gain a key; " +
			"load a new table, remove `key` and `mirror`, " + rebuild
	case reported == nil:
		return "it is keyed, but the settings give it no key; set `key` or `mirror` again, load a new table, " + rebuild
	case stored.Order != reported.Order:
		return fmt.Sprintf("its rows were chosen by `order: %.100q`, but the settings have %.100q; "+
			"restore that setting, load a new table, %s", stored.Order, reported.Order, rebuild)
	case stored.Deletes != reported.Deletes:
		return fmt.Sprintf("its deletes are remembered in table %.200s, but the settings name %.200s; "+
			"set `deletes-table: %.200[1]s`", stored.Deletes, reported.Deletes)
	}
	return fmt.Sprintf("its key has the field ids %.100s, but the settings and records give %.100s; "+
		"restore `key`, load a new table, %s", fmt.Sprint(e.Stored.Fields), fmt.Sprint(e.Reported.Fields), rebuild)
}
