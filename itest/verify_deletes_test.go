//go:build itest

package itest

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/icefence/icefence/itest/internal/installed"
	"github.com/icefence/icefence/itest/internal/proc"
	"github.com/icefence/icefence/itest/internal/rig"
	"github.com/icefence/icefence/itest/internal/wait"
)

// withPyIceberg runs statements on the group's table, and returns what they print.
func withPyIceberg(t *testing.T, g *rig.Group, statements string) string {
	t.Helper()
	venv, err := installed.Part("python")
	if err != nil {
		t.Fatal(err)
	}
	const opening = "import json, sys\nfrom pyiceberg.catalog import load_catalog\n" +
		"table = load_catalog(**json.loads(sys.argv[1])).load_table(sys.argv[2])\n"
	address, _ := json.Marshal(g.Table.Catalog)
	python := exec.Command(filepath.Join(venv, "bin", "python"),
		"-c", opening+statements, string(address), g.Table.Name)
	printed, err := proc.Run("PyIceberg", python, wait.Timeout)
	if err != nil {
		t.Fatal(err)
	}
	return printed
}

// erasing is a running group of one partition, so that an event's seq is its offset.
type erasing struct {
	*rig.Group
	t *testing.T
}

func newErasing(t *testing.T) erasing {
	e := erasing{stack.NewGroup(t, rig.GroupOptions{Flags: flags("--interval", "300ms")}), t}
	e.Send(100)
	e.Start("run")
	e.AwaitFrontier()
	return e
}

func (e erasing) land(events int) {
	e.Send(events)
	e.AwaitFrontier()
}

// expectErased asserts that verify passes with exactly these events erased, and reports whether it relied on the
// snapshots' totals.
func (e erasing) expectErased(byTotals bool, seqs ...int64) {
	e.t.Helper()
	slices.Sort(seqs)
	if census := e.Census(e.Table); !slices.Equal(census.Lost, seqs) || len(census.Repeated) > 0 {
		e.t.Fatalf("PyIceberg finds %v, want %v gone", census, seqs)
	}
	out := e.Run("verify", "--json")
	if !strings.Contains(out, fmt.Sprintf(`"erased": %d,`, len(seqs))) ||
		strings.Contains(out, "table's totals") != byTotals {
		e.t.Fatalf("want %d erased, by totals: %t\n%s", len(seqs), byTotals, out)
	}
}

func (e erasing) expectRefusedReplay(from int, why string) {
	e.t.Helper()
	replay := e.Start("offsets", "replay", "--from", fmt.Sprint("0:", from), "--force", "--yes")
	if err := replay.Wait(wait.Timeout); err == nil || !strings.Contains(replay.Tail(), why) {
		e.t.Fatalf("a replay from %d ended with %v, want a refusal that says %q\n%s", from, err, why, replay.Tail())
	}
}

func (e erasing) replay(from int, more ...string) {
	e.Run(append([]string{"offsets", "replay", "--from", fmt.Sprint("0:", from), "--yes"}, more...)...)
	e.AwaitFrontier()
}

func TestPyIcebergsDeletesAreNoLossAndStayDeleted(t *testing.T) {
	t.Parallel()
	e := newErasing(t)
	expire := func() {
		if _, err := e.Table.Expire(); err != nil {
			t.Fatal(err)
		}
	}
	e.land(2)
	withPyIceberg(t, e.Group, `table.delete("seq == 10 or seq >= 100")`)
	e.expectErased(false, 10, 100, 101)
	e.land(20)
	expire()
	e.expectErased(false, 10, 100, 101)
	e.expectRefusedReplay(0, "would bring back rows that another engine deleted")
	e.replay(102)
	e.expectErased(false, 10, 100, 101)

	// These expire before the sink commits again.
	withPyIceberg(t, e.Group, "table.delete('seq == 20')\ntable.delete('seq == 110')")
	expire()
	e.expectErased(true, 10, 20, 100, 101, 110)
	e.land(5)
	expire()
	e.expectErased(true, 10, 20, 100, 101, 110)
	e.expectRefusedReplay(105, "may bring back")
	e.replay(0, "--restore-deleted")
	e.expectErased(false)
}

func sparkDeletesAndUpdates(t *testing.T) {
	e := newErasing(t)
	do := func(statements ...string) {
		for _, sql := range statements {
			stack.Spark(t).Ask(t, strings.ReplaceAll(sql, "$T", e.Table.Name))
		}
	}
	const (
		onRead = "ALTER TABLE $T SET TBLPROPERTIES ('write.delete.mode'='merge-on-read', " +
			"'write.merge.mode'='merge-on-read')"
		expire = "CALL system.expire_snapshots(table => '$T', older_than => TIMESTAMP '2200-01-01 00:00:00')"
	)
	do("DELETE FROM $T WHERE seq = 10", "UPDATE $T SET user_id = NULL WHERE seq = 50")
	e.expectErased(false, 10)
	e.expectRefusedReplay(50, "old values")
	e.replay(51)

	do(onRead, "DELETE FROM $T WHERE seq = 20",
		"MERGE INTO $T t USING (SELECT 30 AS seq) s ON t.seq = s.seq WHEN MATCHED THEN DELETE")
	e.land(10)
	do(expire)
	e.expectErased(false, 10, 20, 30)

	// A deletion vector whose parent has expired, and its files with it.
	do("ALTER TABLE $T SET TBLPROPERTIES ('format-version'='3')", "DELETE FROM $T WHERE seq = 105", expire)
	e.expectErased(false, 10, 20, 30, 105)
	e.land(10)

	// A delete followed by compaction and expiry leaves no evidence but the snapshots' totals.
	do("DELETE FROM $T WHERE seq = 115",
		"CALL system.rewrite_data_files(table => '$T', options => map('rewrite-all', 'true'))", expire)
	e.expectErased(true, 10, 20, 30, 105, 115)
	e.expectRefusedReplay(0, "would bring back")
}
