package pyiceberg

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
)

// Catalog holds the arguments of PyIceberg's load_catalog.
type Catalog map[string]string

// REST is the catalog at a URL.
func REST(url string) Catalog { return Catalog{"name": "rest", "type": "rest", "uri": url} }

// Embedded is the catalog that icefence keeps in its --dir, opened as a SqlCatalog.
func Embedded(dir string) Catalog {
	return Catalog{"name": "icefence", "type": "sql", "uri": "sqlite:///" + filepath.Join(dir, "catalog.db")}
}

// Table names a table. Each call loads it afresh.
type Table struct {
	Checker *Checker
	Catalog Catalog
	Name    string
}

func (t Table) call(op string, args arguments, result any) error {
	return t.Checker.call(arguments{"catalog": t.Catalog, "table": t.Name, "op": op, "args": args}, result)
}

// Description is what PyIceberg makes of a table's metadata.
type Description struct {
	UUID          string
	Location      string
	FormatVersion int `json:"format_version"`
	// Columns maps the dotted name of each leaf to its Iceberg type.
	Columns map[string]string
	// PartitionBy has entries such as "bucket[4](user_id)".
	PartitionBy []string `json:"partition_by"`
	Snapshots   []int64
	// Summary is that of the current snapshot.
	Summary map[string]string
}

// Describe reads the table's metadata.
func (t Table) Describe() (description Description, err error) {
	err = t.call("describe", arguments{}, &description)
	return description, err
}

// Files returns the locations of the head's data files, and of the metadata files that lead to them.
func (t Table) Files() (data, metadata []string, err error) {
	var files struct{ Data, Metadata []string }
	err = t.call("files", arguments{}, &files)
	return files.Data, files.Metadata, err
}

// Scan reads columns of the rows that pass a filter in PyIceberg's syntax, or of all rows if it is empty.
// It decodes them into a struct with one slice per leaf, and returns how many files it had to open.
func (t Table) Scan(where string, into any, columns ...string) (files int, err error) {
	result := struct {
		Files   int
		Columns any
	}{Columns: into}
	err = t.call("scan", arguments{"where": where, "columns": columns}, &result)
	return result.Files, err
}

// Seqs is [Table.Scan] for the column that numbers click events.
func (t Table) Seqs(where string) (seqs []int64, files int, err error) {
	var columns struct{ Seq []int64 }
	files, err = t.Scan(where, &columns, "seq")
	return columns.Seq, files, err
}

// HoldsOnce returns nil if the table has the events 0 to count-1 once each, and no others. It suits millions of rows.
func (t Table) HoldsOnce(count int64) error {
	var seqs struct{ Rows, Distinct, Min, Max int64 }
	if err := t.call("count", arguments{"column": "seq"}, &seqs); err != nil {
		return err
	}
	if seqs.Rows != count || seqs.Distinct != count || seqs.Min != 0 || seqs.Max != count-1 {
		return fmt.Errorf("%s has %+v, want the events 0 to %d once each", t.Name, seqs, count-1)
	}
	return nil
}

// ReadAll scans every column, and returns the number of rows.
func (t Table) ReadAll() (rows int64, err error) {
	err = t.call("read_all", arguments{}, &rows)
	return rows, err
}

// Equals returns nil if the table's rows are exactly the lines of a JSON Lines file, in every leaf
// column but the ignored.
func (t Table) Equals(path string, ignore ...string) error {
	return t.EqualsWhere("", path, ignore...)
}

// EqualsWhere is [Table.Equals] for the rows that pass a filter.
func (t Table) EqualsWhere(where, path string, ignore ...string) error {
	var differences []string
	args := arguments{"path": path, "key": "seq", "ignore": append([]string{}, ignore...), "where": where}
	if err := t.call("compare", args, &differences); err != nil {
		return err
	}
	if len(differences) > 0 {
		return errors.New(t.Name + ": " + strings.Join(differences, "; "))
	}
	return nil
}

// Create makes the table, with optional columns of these names and primitive types, and _kafka.offset.
func (t Table) Create(columns [][2]string) error {
	return t.call("create", arguments{"columns": columns}, nil)
}

// Printout is a table without _kafka, as Python prints it. Rows are in offset order, with | between their values.
type Printout struct {
	Columns string
	Rows    []string
	Files   int
}

// Print reads the rows that pass a filter, or all if it is empty.
func (t Table) Print(where string) (printout Printout, err error) {
	err = t.call("print", arguments{"where": where}, &printout)
	return printout, err
}
