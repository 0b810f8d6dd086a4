//go:build itest

package itest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/icefence/icefence/itest/internal/wait"
)

// sqlType is a type of column. Its two expressions spell a value as Go prints what PyIceberg has read.
type sqlType struct {
	name            string
	literal         func(*rand.Rand) string
	postgres, spark string
	// A large value is stored outside its row, so PostgreSQL leaves it out of an update that does not change it.
	large bool
}

const asPostgresText, asSparkText = "%s::text", "string(%s)"

var (
	smallTypes = []sqlType{
		{name: "boolean", literal: func(r *rand.Rand) string { return fmt.Sprint(r.IntN(2) == 0) }},
		{name: "bigint", literal: func(r *rand.Rand) string { return fmt.Sprint(int64(r.Uint64())) }},
		{name: "text", literal: func(r *rand.Rand) string { return fmt.Sprintf("'Zoë 東 %d'", r.IntN(1000)) }},
		{name: "numeric(12,2)", literal: func(r *rand.Rand) string { return fmt.Sprint(r.IntN(2e6)-1e6, "/100.0") }},
		{
			name: "timestamptz", literal: func(r *rand.Rand) string {
				return time.UnixMicro(r.Int64N(4e15) - 1e15).UTC().Format("'2006-01-02 15:04:05.000000Z'")
			},
			postgres: `to_char(%s AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"+00:00"')`,
			spark:    `date_format(%s, "yyyy-MM-dd'T'HH:mm:ss.SSSSSSxxx")`,
		},
	}
	largeTypes = []sqlType{
		{name: "text", large: true, literal: longText},
		{
			name: "bytea", large: true,
			literal:  func(r *rand.Rand) string { return longText(r) + `::bytea || '\x00ff'` },
			postgres: `translate(encode(%s, 'base64'), E'\n', '')`, spark: `regexp_replace(base64(%s), '\\s', '')`,
		},
		{
			name: "text[]", large: true,
			literal:  func(r *rand.Rand) string { return "ARRAY[" + longText(r) + ", 'b']" },
			postgres: "'[' || array_to_string(%s, ' ') || ']'", spark: "'[' || array_join(%s, ' ') || ']'",
		},
	}
)

// longText is just above the size from which PostgreSQL moves a value out of its row.
func longText(r *rand.Rand) string { return fmt.Sprintf("repeat('%016x', 130)", r.Uint64()) }

type sourceColumn struct {
	name string
	sqlType
}

// sourceTable has its key's columns, a column called revision that each write changes, and its other columns.
type sourceTable struct {
	name       string
	key        []string
	definition string
	// keyOf returns the values of the key's columns for a number below keysPerTable.
	keyOf   func(n int) string
	columns []sourceColumn
	// sendsAll is set for REPLICA IDENTITY FULL.
	sendsAll bool
}

const keysPerTable = 200

// sourceTables has a table whose name is that of another's deletes, were they kept in the same namespace.
func sourceTables() []*sourceTable {
	return []*sourceTable{{
		name: "orders", key: []string{"id"}, definition: "id bigint", sendsAll: true,
		keyOf:   func(n int) string { return fmt.Sprint(n - keysPerTable/2) },
		columns: []sourceColumn{{"paid", smallTypes[0]}, {"total", smallTypes[3]}, {"notes", largeTypes[0]}},
	}, {
		name: "orders_deletes", key: []string{"id", "line"}, definition: "id int, line text",
		keyOf:   func(n int) string { return fmt.Sprintf("%d, 'é%d'", n/10, n%10) },
		columns: []sourceColumn{{"reason", smallTypes[2]}, {"made", smallTypes[4]}},
	}, {
		name: "documents", key: []string{"id"}, definition: "id uuid",
		keyOf: func(n int) string { return fmt.Sprintf("'%02x000000-0000-4000-8000-000000000000'", n) },
		columns: []sourceColumn{
			{"title", smallTypes[2]}, {"body", largeTypes[0]}, {"photo", largeTypes[1]}, {"tags", largeTypes[2]},
		},
	}}
}

// workload changes a database at random. Its seed decides the statements, but not when they come.
type workload struct {
	db     *source
	tables []*sourceTable

	mu     sync.Mutex
	conn   *pgx.Conn
	random *rand.Rand
	paused bool
	// revision counts the statements that wrote values.
	revision int
	// done counts the statements that had an effect, by kind.
	done map[string]int
}

// newWorkload creates and fills the tables. The workload is paused.
func newWorkload(db *source, seed uint64) *workload {
	w := &workload{
		db: db, tables: sourceTables(), conn: db.connect(), random: rand.New(rand.NewPCG(seed, 0)),
		paused: true, done: map[string]int{},
	}
	for _, table := range w.tables {
		w.exec("", "CREATE TABLE %s (%s, revision bigint NOT NULL, PRIMARY KEY (%s))",
			table.name, table.definition, table.keyList())
		if table.sendsAll {
			w.exec("", "ALTER TABLE %s REPLICA IDENTITY FULL", table.name)
		}
		for _, column := range table.columns {
			w.define("", table, column)
		}
		w.fill(table)
	}
	var flow sync.WaitGroup
	flow.Go(w.flow)
	db.t.Cleanup(flow.Wait)
	return w
}

func (t *sourceTable) keyList() string { return strings.Join(t.key, ", ") }

// exec does not end the test, since flow is not the test's goroutine.
func (w *workload) exec(kind, format string, args ...any) {
	ctx, sql := w.db.t.Context(), fmt.Sprintf(format, args...)
	result, err := w.conn.Exec(ctx, sql)
	switch {
	case err != nil && ctx.Err() == nil:
		w.paused = true
		w.db.t.Errorf("%.500s: %v", sql, err)
	case kind != "" && (result.RowsAffected() > 0 || !result.Insert() && !result.Update() && !result.Delete()):
		w.done[kind]++
	}
}

func (w *workload) define(kind string, table *sourceTable, column sourceColumn) {
	w.exec(kind, "ALTER TABLE %s ADD %s %s", table.name, column.name, column.sqlType.name)
	if column.large {
		w.exec("", "ALTER TABLE %s ALTER %s SET STORAGE EXTERNAL", table.name, column.name)
	}
}

func (w *workload) flow() {
	const perSecond = 60
	ticks := time.Tick(time.Second / perSecond)
	for ; w.db.t.Context().Err() == nil; <-ticks {
		w.mu.Lock()
		if !w.paused {
			w.change(w.tables[w.random.IntN(len(w.tables))])
		}
		w.mu.Unlock()
	}
}

func (w *workload) setPaused(paused bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.paused = paused
}

func (w *workload) change(table *sourceTable) {
	key := table.keyOf(w.random.IntN(keysPerTable))
	where := fmt.Sprintf("(%s) = (%s)", table.keyList(), key)
	switch draw := w.random.IntN(100); {
	case draw < 25:
		w.insert(table, key)
	case draw < 40:
		w.exec("deletes", "DELETE FROM %s WHERE %s", table.name, where)
	case draw < 60:
		// Under its new key a row has no previous values, so the change must carry them all.
		const sql = "UPDATE %s SET (%s) = ROW(%s), %s WHERE %s " +
			"AND NOT EXISTS (SELECT FROM %[1]s WHERE (%[2]s) = (%[3]s))"
		newKey := table.keyOf(w.random.IntN(keysPerTable))
		w.exec("key changes", sql, table.name, table.keyList(), newKey, w.assignments(table, !table.sendsAll), where)
	default:
		w.exec("updates", "UPDATE %s SET %s WHERE %s", table.name, w.assignments(table, false), where)
	}
}

func (w *workload) value(column sourceColumn) string {
	if w.random.IntN(8) == 0 {
		return "NULL"
	}
	return column.literal(w.random)
}

// assignments changes the revision and a third of the other columns.
func (w *workload) assignments(table *sourceTable, everyLargeOne bool) string {
	w.revision++
	sql := fmt.Sprint("revision = ", w.revision)
	for _, column := range table.columns {
		if w.random.IntN(3) == 0 || column.large && everyLargeOne {
			sql += fmt.Sprintf(", %s = %s", column.name, w.value(column))
		}
	}
	return sql
}

func (w *workload) insert(table *sourceTable, key string) {
	w.revision++
	values := fmt.Sprint(key, ", ", w.revision)
	for _, column := range table.columns {
		values += ", " + w.value(column)
	}
	w.exec("inserts", "INSERT INTO %s VALUES (%s) ON CONFLICT DO NOTHING", table.name, values)
}

// fill gives half of the keys a row.
func (w *workload) fill(table *sourceTable) {
	for _, n := range w.random.Perm(keysPerTable)[:keysPerTable/2] {
		w.insert(table, table.keyOf(n))
	}
}

// truncateAndAlter takes the tables in turn. It truncates and refills one, and adds a column to the next.
func (w *workload) truncateAndAlter() {
	const maxColumns = 12
	w.mu.Lock()
	defer w.mu.Unlock()
	turn := w.done["truncates"]
	truncated, altered := w.tables[turn%len(w.tables)], w.tables[(turn+1)%len(w.tables)]
	w.exec("truncates", "TRUNCATE %s", truncated.name)
	w.fill(truncated)
	if len(altered.columns) < maxColumns {
		types := slices.Concat(smallTypes, largeTypes)
		column := sourceColumn{fmt.Sprint("added_", turn), types[w.random.IntN(len(types))]}
		w.define("added columns", altered, column)
		altered.columns = append(altered.columns, column)
		w.updateSome(altered.name, "+", fmt.Sprintf(", %s = %s", column.name, column.literal(w.random)))
	}
}

// updateSome updates a third of a table's rows in one transaction, and leaves their other columns alone.
func (w *workload) updateSome(table, sign, more string) {
	w.revision++
	w.exec("bulk updates", "UPDATE %s SET revision = %s%d%s WHERE hashtext(revision || '/%[3]d/' || id) %% 3 = 0",
		table, sign, w.revision, more)
}

// markForSpark gives some rows a negative revision, for Spark to delete. A row's next change takes the mark away.
func (w *workload) markForSpark(table string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.updateSome(table, "-", "")
}

// touch makes some updates that leave each large value out.
func (w *workload) touch(table string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.updateSome(table, "+", "")
}

func (w *workload) touchAll() {
	for _, table := range w.tables {
		w.touch(table.name)
	}
}

// awaitChanges waits for some more statements.
func (w *workload) awaitChanges() {
	w.db.t.Helper()
	revision := func() int {
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.revision
	}
	want := revision() + 30
	wait.For(w.db.t, "the workload", func() error {
		if got := revision(); got < want {
			return fmt.Errorf("it is at revision %d of %d", got, want)
		}
		return nil
	})
}
