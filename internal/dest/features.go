package dest

import (
	"fmt"
	"strings"

	"github.com/icefence/icefence/internal/protocol/ledger"
)

// ErrUnsupportedTable says that icefence cannot write a table as its properties demand.
// Only the table's owner can change that.
var ErrUnsupportedTable error = unsupportedTableError{}

// ErrRowsWithoutKey says that a table cannot gain identifier fields. It wraps [ErrUnsupportedTable].
var ErrRowsWithoutKey = fmt.Errorf("it has rows and no key, and %w with a key: only an empty table gains one; "+
	"load a new table from the start of the topic, or leave out key and mirror", ErrUnsupportedTable)

type unsupportedTableError struct{}

func (unsupportedTableError) Error() string { return "icefence does not write such a table" }

// Unwrap makes a coordinator report the table as stopped, and not as unavailable.
func (unsupportedTableError) Unwrap() error { return ledger.ErrUnreadable }

// CheckProperties refuses the table properties that icefence can neither honour nor safely ignore. keyed says
// that the table keeps one row for each key.
func CheckProperties(properties map[string]string, keyed bool) error {
	refuse := func(key, harm, remedy string) error {
		return fmt.Errorf("it has %s=%.80q, and %w: %s; %s", key, properties[key], ErrUnsupportedTable, harm, remedy)
	}
	if _, set := properties["encryption.key-id"]; set {
		return refuse("encryption.key-id", "its files would not be encrypted",
			"load a table without that property, in a bucket that encrypts by default")
	}
	for _, key := range []string{"write.upsert.enabled", "identifier-fields.rely"} {
		if strings.EqualFold(properties[key], "true") && !keyed {
			return refuse(key, "appending can give a key several rows",
				"set key, unset the property if several rows are acceptable, or load another table")
		}
	}
	if key := "write.location-provider.impl"; properties[key] != "" && properties["write.data.path"] == "" {
		return refuse(key, "only Java can ask that class where files belong",
			"set the table's write.data.path to where icefence may put them")
	}
	return nil
}

// CheckMode refuses a table that cannot be written as its settings say: with a key if keyed is set, or else by appends.
// A catalog does not know the settings, and takes any table with identifier fields for keyed.
func (t *Table) CheckMode(keyed bool) error {
	if keyed && t.FormatVersion == 1 {
		return fmt.Errorf("table %s has format version 1, and %w with a key: that version cannot delete rows; "+
			"upgrade the table to version 2", t.Name, ErrUnsupportedTable)
	}
	if err := CheckProperties(t.Properties, keyed); err != nil {
		return fmt.Errorf("table %s: %w", t.Name, err)
	}
	return nil
}
