//go:build itest

package itest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/icefence/icefence/itest/internal/fault"
	"github.com/icefence/icefence/itest/internal/rig"
	"github.com/icefence/icefence/itest/internal/spark"
	"github.com/icefence/icefence/itest/internal/wait"
)

// sparkWriter is a Spark session that changes a group's table.
type sparkWriter struct {
	*rig.Group
	t *testing.T
	// deleted has the events that Spark was told to delete, in order.
	deleted []int64
	// race runs beside Spark's first attempt at a change. It ends, so that a slow Spark cannot lose for ever.
	race func()
}

// Each kind of change comes twice: while a rewrite of the very files that it changes is on its way to the catalog,
// which must then bring no row back and double none, and while the sink commits and compacts freely.
func sparkChangesATableBesideTheSink(t *testing.T) {
	proxy := fault.NewCatalog(t, stack.Catalog.URL)
	m := &sparkWriter{
		t: t, Group: stack.NewGroup(t, rig.GroupOptions{
			Partitions: 2, CatalogURL: proxy.URL, Flags: flags("--interval", "200ms"),
		}),
	}
	sink := m.Start("run")
	m.awaitRows()
	stack.Spark(t).Ask(t, "ALTER TABLE "+m.Table.Name+" SET TBLPROPERTIES ('commit.retry.num-retries'='100', "+
		"'commit.retry.min-wait-ms'='10', 'commit.retry.max-wait-ms'='100')")

	changes := []func(below int64){
		func(below int64) { m.delete("copy-on-write", below) },
		func(below int64) { m.delete("merge-on-read", below) },
		func(int64) { m.rewrite() },
	}
	m.race = func() {}
	for _, change := range changes {
		m.awaitRows()
		below, trap := m.awaitRows(), proxy.HoldRewrites()
		command := m.Start("upkeep")
		wait.For(t, "a rewrite", trap.Sprung)
		change(below)
		trap.Release()
		wait.For(t, "the catalog's answer", func() error {
			answer, err := trap.Answer()
			if err == nil && answer != "409" {
				t.Fatalf("the overtaken rewrite was answered %s", answer)
			}
			return err
		})
		if err := command.Wait(wait.Timeout); err != nil {
			t.Fatalf("%v\n%s", err, command.Tail())
		}
	}
	m.race = func() {
		for range 2 {
			m.Send(50)
			m.AwaitFrontier()
		}
		m.Run("upkeep")
	}
	for _, change := range changes {
		change(m.awaitRows())
	}
	before := proxy.Rewrites.Load()
	m.race()
	if proxy.Rewrites.Load() == before {
		t.Error("the sink compacts no more")
	}
	m.Stop(sink)

	census := m.Census(m.Table)
	if !slices.Equal(census.Lost, m.deleted) || len(census.Repeated)+len(census.Foreign) > 0 {
		t.Errorf("Spark deleted %d of %d events, and PyIceberg finds %v", len(m.deleted), m.Sent(), census)
	}
	want := fmt.Sprintf("%d %[1]d", m.Sent()-int64(len(m.deleted)))
	got := stack.Spark(t).Ask(t, "SELECT concat(count(*), ' ', count(DISTINCT seq)) FROM "+m.Table.Name).Rows
	if !slices.Equal(got, []string{want}) {
		t.Errorf("Spark counts %q rows and events, want %q", got, want)
	}
	m.Run("audit")
}

// awaitRows waits until the table has the events sent so far, once each and but for the deleted ones, and returns how
// many were sent.
func (m *sparkWriter) awaitRows() (sent int64) {
	m.t.Helper()
	m.Send(50)
	sent = m.Sent()
	wait.For(m.t, "the events so far", func() error {
		seqs, _, err := m.Table.Seqs(fmt.Sprint("seq < ", sent))
		census := rig.Count(seqs, sent)
		if err == nil && (!slices.Equal(census.Lost, m.deleted) || len(census.Repeated) > 0) {
			return fmt.Errorf("%d were deleted, and there are %v", len(m.deleted), census)
		}
		return err
	})
	return sent
}

// delete takes some rows from each file.
func (m *sparkWriter) delete(mode string, below int64) {
	const every = 11
	rest := int64(0)
	for slices.Contains(m.deleted, rest) {
		rest++
	}
	if err := stack.Catalog.SetProperty(m.Table.Name, "write.delete.mode", mode); err != nil {
		m.t.Fatal(err)
	}
	m.commit(fmt.Sprintf("DELETE FROM %s WHERE seq < %d AND seq %% %d = %d", m.Table.Name, below, every, rest))
	for seq := rest; seq < below; seq += every {
		m.deleted = append(m.deleted, seq)
	}
	slices.Sort(m.deleted)
	// A compaction may have removed them from the current snapshot already.
	positionDeletes := "SELECT file_path FROM " + m.Table.Name + ".all_delete_files WHERE content = 1"
	if mode == "merge-on-read" && len(stack.Spark(m.t).Ask(m.t, positionDeletes).Rows) == 0 {
		m.t.Fatal("Spark wrote no position deletes")
	}
}

func (m *sparkWriter) rewrite() {
	sql := fmt.Sprintf("CALL system.rewrite_data_files(table => '%s', options => map('rewrite-all', 'true'))",
		m.Table.Name)
	if rewritten := m.commit(sql).Rows; len(rewritten) != 1 || strings.HasPrefix(rewritten[0], "0 ") {
		m.t.Fatalf("Spark rewrote %q files", rewritten)
	}
}

func (m *sparkWriter) commit(sql string) spark.Answer {
	m.t.Helper()
	return stack.Spark(m.t).Commit(m.t, sql, m.race)
}
