package spec

import (
	"slices"
	"strings"

	"github.com/icefence/icefence/internal/tablefmt"
)

// Columns says how a record's fields become columns. Its parts apply in this order. Paths have dots between their
// parts.
type Columns struct {
	// Include is empty, or ["*"], for every field.
	Include, Exclude []string
	// Rename and Copy map a source to a destination. Copy's sources start with value, key, headers or topic, or are
	// among the Copy constants.
	Rename, Copy map[string]string
	// Set maps a column to its text.
	Set map[string]string
	// Mapping is one of the Mapping constants.
	Mapping   string
	Lowercase bool
	// LowercaseByDefault is derived, and is not hashed. It says that the catalog's vendor needs such names.
	LowercaseByDefault bool `json:"-"`
	// Types gives columns an Iceberg type, and Units the unit of their bare numbers: s, ms, us or ns.
	Types, Units map[string]string
	Evolve       bool
	// NoRescue makes a record error of a value that does not fit a guessed column. It is hashed only if it is set, so
	// that workers of all releases agree.
	NoRescue bool `json:",omitempty"`
}

// The sources of columns.copy that no expression can read.
const (
	CopyPartition = "partition"
	CopyOffset    = "offset"
	CopyTimestamp = "timestamp"
)

// The values of [Columns.Mapping]. Empty means MappingIcefence.
const (
	MappingIcefence = "icefence"
	MappingConnect  = "connect"
)

// Lowercases reports whether new columns get lower-case names.
func (c Columns) Lowercases() bool { return c.Lowercase || c.LowercaseByDefault }

// Picks reports whether include names the fields to keep.
func (c Columns) Picks() bool { return len(c.Include) > 0 && !slices.Contains(c.Include, "*") }

// LeavesOut reports whether include or exclude keeps any field out of the table.
func (c Columns) LeavesOut() bool { return c.Picks() || len(c.Exclude) > 0 }

// LeavesOutOfImages reports whether include or exclude removes a column of a change's row, and not just parts of _cdc.
func (c Columns) LeavesOutOfImages() bool {
	return c.Picks() || !AllWithin(c.Exclude, []string{tablefmt.ChangeColumn})
}

// LeavesOutAllOf reports whether the paths prove that c leaves out every field that other leaves out.
func (c Columns) LeavesOutAllOf(other Columns) bool {
	return AllWithin(other.Exclude, c.Exclude) && (!other.Picks() || c.Picks() && AllWithin(c.Include, other.Include))
}

// AllWithin reports whether each path is one of outer, or leads into one.
func AllWithin(paths, outer []string) bool {
	return !slices.ContainsFunc(paths, func(path string) bool {
		return !slices.ContainsFunc(outer, func(one string) bool {
			return strings.HasPrefix(strings.ToLower(path)+".", strings.ToLower(one)+".")
		})
	})
}
