//go:build itest

package itest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// textRow holds a row's values in the order of [sourceTable.allColumns]. NULL is nil, and any other value a string.
type textRow []any

func (t *sourceTable) allColumns() (columns []sourceColumn) {
	for _, name := range append(slices.Clone(t.key), "revision") {
		columns = append(columns, sourceColumn{name: name})
	}
	return append(columns, t.columns...)
}

func (t *sourceTable) list(spell func(sourceColumn) string) (expressions []string) {
	for _, column := range t.allColumns() {
		expressions = append(expressions, fmt.Sprintf(spell(column), column.name))
	}
	return expressions
}

// rowReader is an engine that reads the mirror of a table.
type rowReader func(mirror string, table *sourceTable) []textRow

// inPostgres leaves out the rows that Spark was told to delete.
func (m *mirrors) inPostgres(table *sourceTable) []textRow {
	values := table.list(func(c sourceColumn) string { return cmp.Or(c.postgres, asPostgresText) })
	found, err := m.db.Query(m.t.Context(),
		fmt.Sprintf("SELECT %s FROM %s WHERE revision > 0", strings.Join(values, ", "), table.name))
	m.db.check(err)
	rows, err := pgx.CollectRows(found, func(row pgx.CollectableRow) (textRow, error) { return row.Values() })
	m.db.check(err)
	return rows
}

func (m *mirrors) inSpark(mirror string, table *sourceTable) (rows []textRow) {
	values := table.list(func(c sourceColumn) string { return cmp.Or(c.spark, asSparkText) })
	for _, line := range m.ask("SELECT to_json(array(%s)) FROM %s", strings.Join(values, ", "), mirror) {
		var row textRow
		m.db.check(json.Unmarshal([]byte(line), &row))
		rows = append(rows, row)
	}
	return rows
}

func (m *mirrors) inPyIceberg(mirror string, table *sourceTable) (rows []textRow) {
	names := table.list(func(sourceColumn) string { return "%s" })
	var columns map[string][]json.RawMessage
	_, err := stack.Table(mirror).Scan("", &columns, names...)
	m.db.check(err)
	for i := range columns["revision"] {
		row := make(textRow, len(names))
		for c, name := range names {
			decoder := json.NewDecoder(bytes.NewReader(columns[name][i]))
			decoder.UseNumber()
			m.db.check(decoder.Decode(&row[c]))
			if row[c] != nil {
				row[c] = fmt.Sprint(row[c])
			}
		}
		rows = append(rows, row)
	}
	return rows
}

// assertEqual compares each mirror with the database, value by value. The workload must be paused, and have landed.
func (m *mirrors) assertEqual(engine string, read rowReader) {
	m.t.Helper()
	for _, table := range m.workload.tables {
		want := m.inPostgres(table)
		if len(want) == 0 {
			m.t.Fatalf("%s is empty, so a comparison would prove little", table.name)
		}
		for _, mirror := range mirrorsOf(table.name) {
			if found := table.differences(read(mirror, table), want); len(found) > 0 {
				m.t.Errorf("%s in %s has %d differences from the database's %d rows:\n%s",
					mirror, engine, len(found), len(want), strings.Join(found[:min(len(found), 10)], "\n"))
			}
		}
	}
	if m.t.Failed() {
		m.t.FailNow()
	}
}

// assertRevisionsInDuckDB shows that a third reader of delete files finds the same rows.
func (m *mirrors) assertRevisionsInDuckDB(table string) {
	const sql = "SELECT concat(count(*), ' ', sum(revision)) FROM "
	var want string
	m.db.check(m.db.QueryRow(m.t.Context(), sql+table+" WHERE revision > 0").Scan(&want))
	for _, mirror := range mirrorsOf(table) {
		_, metadata, err := stack.Table(mirror).Files()
		m.db.check(err)
		head := m.ask("SELECT snapshot_id FROM %s.refs WHERE name = 'main'", mirror)[0]
		path := strings.TrimPrefix(metadata[0], "file:")
		got := runPython(m.t, "duckdb", "duckdb_query.py", path, head, "1", sql+"events")
		if !strings.Contains(got, fmt.Sprintf("[%q]", want)) {
			m.t.Errorf("DuckDB counts and sums the revisions of %s as %s, want %s", mirror, got, want)
		}
	}
}

func (t *sourceTable) differences(got, want []textRow) (found []string) {
	keyOf := func(row textRow) string { return fmt.Sprint(row[:len(t.key)]) }
	unseen := map[string]textRow{}
	for _, row := range want {
		unseen[keyOf(row)] = row
	}
	for _, row := range got {
		key := keyOf(row)
		truth, expected := unseen[key]
		if !expected {
			found = append(found, fmt.Sprintf("%s has a row too many, of revision %v", key, row[len(t.key)]))
			continue
		}
		delete(unseen, key)
		for i, column := range t.allColumns() {
			if row[i] != truth[i] {
				found = append(found, fmt.Sprintf("%s has %s %.40v, want %.40v", key, column.name, row[i], truth[i]))
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(unseen)) {
		found = append(found, key+" is missing")
	}
	return found
}
