//go:build itest

package itest

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/icefence/icefence/itest/internal/rig"
)

// A wide topic's offsets are in the headers of the manifest lists, which other engines must read past and leave alone.
func sparkCleansAWideTable(t *testing.T) {
	const partitions = 30
	g := stack.NewGroup(t, rig.GroupOptions{Partitions: partitions})
	ask := func(format string) []string { return stack.Spark(t).Ask(t, fmt.Sprintf(format, g.Table.Name)).Rows }
	load := func() {
		g.Send(partitions)
		g.Run("run", "--once")
	}
	load()
	load()
	table := g.Describe()
	if _, attached := table.Summary["icefence.ranges"]; attached {
		t.Fatalf("the summary has the offsets: %v", table.Summary)
	}

	// Spark takes only files that are a day old for orphans.
	folder, longAgo := strings.TrimPrefix(table.Location, "file:"), time.Now().Add(-100*time.Hour)
	must(t, os.WriteFile(filepath.Join(folder, "metadata", "stray"), nil, 0o600))
	must(t, filepath.WalkDir(folder, func(path string, _ fs.DirEntry, _ error) error {
		return os.Chtimes(path, longAgo, longAgo)
	}))
	if removed := ask("CALL system.remove_orphan_files(table => '%s')"); len(removed) != 1 {
		t.Errorf("Spark removed %q, want the one stray file", removed)
	}
	g.AssertExact()
	_, metadata, err := g.Table.Files()
	must(t, err)
	head := fmt.Sprint(table.Snapshots[len(table.Snapshots)-1])
	got := runPython(t, "duckdb", "duckdb_query.py", strings.TrimPrefix(metadata[0], "file:"), head, "1",
		"SELECT count(*) FROM events")
	if !strings.Contains(got, fmt.Sprintf(`["%d"]`, g.Sent())) {
		t.Errorf("DuckDB reads %s", got)
	}

	ask("CALL system.rewrite_manifests(table => '%s')")
	ask("CALL system.rewrite_data_files(table => '%s', options => map('rewrite-all', 'true'))")
	ask("CALL system.expire_snapshots(table => '%s', older_than => TIMESTAMP '2999-01-01 00:00:00')")
	if left := g.Describe().Snapshots; slices.Contains(left, table.Snapshots[1]) {
		t.Fatalf("Spark left the snapshots %d", left)
	}
	// The table's ledger is now all that says where to go on.
	for _, group := range []string{g.Name, g.CoordinatorID()} {
		_, err := stack.Kafka.Admin.DeleteGroup(t.Context(), group)
		must(t, err)
	}
	load()
	g.AssertExact()
}
