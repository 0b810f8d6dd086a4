//go:build bench && linux

package bench

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	icebergtable "github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/itest/internal/installed"
	"github.com/icefence/icefence/itest/internal/proc"
)

const duckDBLimit = 10 * time.Minute

// A snapshot is one that DuckDB can query, with the path of a metadata file that has it.
type snapshot struct {
	*icebergtable.Snapshot
	metadata string
}

func (tb table) current(t *testing.T) snapshot {
	loaded := tb.load(t)
	if loaded.CurrentSnapshot() == nil {
		t.Fatalf("%s has no snapshot", tb.name())
	}
	return snapshot{loaded.CurrentSnapshot(), strings.TrimPrefix(loaded.MetadataLocation(), "file:")}
}

// lastLoaded returns the snapshot that took the last records, whatever upkeep has done since.
func (tb table) lastLoaded(t *testing.T) snapshot {
	s, loaded := tb.current(t), tb.load(t)
	for s.Summary.Operation == icebergtable.OpReplace || s.Summary.Properties.GetInt("added-records", 0) == 0 {
		if s.ParentSnapshotID == nil || loaded.SnapshotByID(*s.ParentSnapshotID) == nil {
			t.Fatalf("%s has no snapshot that added records", tb.name())
		}
		s.Snapshot = loaded.SnapshotByID(*s.ParentSnapshotID)
	}
	return s
}

func (s snapshot) String() string {
	total := func(what string) string { return whole(int64(s.Summary.Properties.GetInt("total-"+what, 0))) }
	return fmt.Sprintf("%s rows in %s data files, %s position and %s equality deletes in %s delete files",
		total("records"), total("data-files"),
		total("position-deletes"), total("equality-deletes"), total("delete-files"))
}

type answer struct {
	Seconds float64
	Rows    []string
}

// ask returns the rows of a query of the table "events", with " | " between their values.
func (s snapshot) ask(t *testing.T, sql string) []string {
	answers := s.askRepeatedly(t, sql, 1, duckDBLimit)
	if len(answers) == 0 {
		t.Fatalf("DuckDB did not answer %q within %s", sql, duckDBLimit)
	}
	return answers[0].Rows
}

// askRepeatedly returns the answers that came within the limit.
func (s snapshot) askRepeatedly(t *testing.T, sql string, runs int, limit time.Duration) (answers []answer) {
	venv, err := installed.Part("duckdb")
	must(t, err)
	cmd := exec.Command(filepath.Join(venv, "bin", "python"), "-B",
		filepath.Join(installed.Root(), "itest", "python", "duckdb_query.py"),
		s.metadata, strconv.FormatInt(s.SnapshotID, 10), strconv.Itoa(runs), sql)
	cmd.Dir = t.TempDir() // DuckDB spills into its working folder.
	duckDB, err := proc.Start("duckdb", cmd)
	must(t, err)
	err = duckDB.Wait(limit)
	if err != nil && !duckDB.Running() {
		t.Fatalf("%v\n%s", err, duckDB.Tail())
	}
	duckDB.Kill()
	for text := range strings.Lines(duckDB.Stdout.String()) {
		var a answer
		must(t, json.Unmarshal([]byte(text), &a))
		answers = append(answers, a)
	}
	return answers
}
