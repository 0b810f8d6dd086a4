//go:build itest

package itest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/icefence/icefence/itest/internal/rig"
)

// The rewritten files hold the column twice, under two field ids, and Java's catalog chooses the schema's id.
func threeEnginesReadARetypedTable(t *testing.T) {
	const events, sum = 20, "190"
	g := stack.NewGroup(t, rig.GroupOptions{})
	ask := func(format string, args ...any) string {
		return strings.Join(stack.Spark(t).Ask(t, fmt.Sprintf(format, args...)).Rows, ", ")
	}
	head := func() string { return ask("SELECT snapshot_id FROM %s.refs WHERE name = 'main'", g.Table.Name) }
	g.Send(events)
	g.Run("run", "--once")
	before := head()
	g.Run("retype", "--column", "seq", "--to", "string", "--yes")

	const query = "SELECT concat(min(typeof(seq)), ' ', sum(CAST(seq AS int))) FROM "
	for from, want := range map[string]string{
		"": "string ", "WHERE seq >= '0'": "string ", "VERSION AS OF " + head(): "string ",
		"VERSION AS OF " + before: "bigint ",
	} {
		if got := ask("%s", query+g.Table.Name+" "+from); got != want+sum {
			t.Errorf("with %q, Spark reads %q", from, got)
		}
	}
	_, metadata, err := g.Table.Files()
	if err != nil {
		t.Fatal(err)
	}
	path := strings.TrimPrefix(metadata[0], "file:")
	got := runPython(t, "duckdb", "duckdb_query.py", path, head(), "1", query+"events")
	if !strings.Contains(got, `["VARCHAR `+sum+`"]`) {
		t.Errorf("DuckDB reads %s", got)
	}
	var read struct{ Seq []string }
	if _, err := g.Table.Scan("seq = '19'", &read, "seq"); err != nil || !slices.Equal(read.Seq, []string{"19"}) {
		t.Errorf("PyIceberg reads %q: %v", read.Seq, err)
	}
}
