//go:build itest

package itest

import (
	"fmt"

	"github.com/icefence/icefence/itest/internal/wait"
)

// Each statement takes a catalog and a table.
const (
	deleteMarked = "DELETE FROM %s.%s WHERE revision < 0"
	rewriteData  = "CALL %s.system.rewrite_data_files('%s', options => map('rewrite-all', 'true'))"
	// Spark leaves deletion vectors as they are.
	rewriteDeletes = "CALL %s.system.rewrite_position_delete_files('%s', options => map('rewrite-all', 'true'))"
)

// changeInSpark has Spark change the mirrors of a table while updates of the same rows are on their way. A proxy
// decides whose commit comes first. The random workload is paused, or it could take all marks away before a slow Spark
// has seen them.
func (m *mirrors) changeInSpark() {
	const table = "orders"
	m.workload.setPaused(true)
	stack.Spark(m.t).AddCatalog(m.t, "held", m.sparkCatalog.URL)
	both := mirrorsOf(table)
	set := func(property, value string) {
		for _, mirror := range both {
			m.db.check(stack.Catalog.SetProperty(mirror, property, value))
		}
	}

	for _, mode := range []string{"copy-on-write", "merge-on-read"} {
		set("write.delete.mode", mode)
		m.workload.markForSpark(table)
		m.awaitLanding()
		m.overtakeTheMirrors(table, deleteMarked, both...)
		m.checkpoint()
	}

	// One of Spark's delete files then covers several data files.
	set("write.delete.granularity", "partition")
	m.overtakeTheMirrors(table, rewriteDeletes, both[0])
	m.checkpoint()
	set("write.delete.granularity", "file")

	for _, mirror := range both {
		m.overtakeSpark(table, rewriteData, mirror)
	}
	m.overtakeTheMirrors(table, rewriteData, both...)
}

// overtakeTheMirrors runs a statement on each mirror while a commit to it is held, which the catalog must then refuse.
func (m *mirrors) overtakeTheMirrors(table, statement string, mirrors ...string) {
	m.t.Helper()
	for _, mirror := range mirrors {
		// Spark commits nothing if it finds nothing to do, as when a compaction has just taken the delete files.
		wait.Within(m.t, 4*wait.Timeout, "Spark to commit first", func() error {
			trap := m.catalog.HoldCommitsTo(mirror)
			m.workload.touch(table)
			wait.For(m.t, "a commit to "+mirror, trap.Sprung)
			m.ask(statement, "lake", mirror)
			if answer := m.release(trap); answer != "409" {
				return fmt.Errorf("icefence's commit to %s was answered %s", mirror, answer)
			}
			return nil
		})
	}
}

// overtakeSpark holds Spark's commit until icefence has deleted rows of the files that it replaces. Spark must notice,
// or those rows would come back.
func (m *mirrors) overtakeSpark(table, statement, mirror string) {
	m.t.Helper()
	// Spark sends no commit if a compaction takes its files first, so it then tries again.
	wait.Within(m.t, 4*wait.Timeout, "Spark's commit", func() error {
		trap, held := m.sparkCatalog.HoldCommitTo(mirror), false
		answer := stack.Spark(m.t).Try(m.t, fmt.Sprintf(statement, "held", mirror), func(ended func() bool) {
			defer trap.Release()
			wait.Within(m.t, 2*wait.Timeout, "Spark's commit or its answer", func() error {
				held = trap.Sprung() == nil
				return unless(held || ended(), "neither has come")
			})
			if held {
				m.workload.touch(table)
				m.awaitLanding()
			}
		})
		if !answer.IsConflict() {
			m.t.Fatalf("Spark did not give up its stale change of %s: %q %.2000s", mirror, answer.Rows, answer.Error)
		}
		return unless(held, "Spark gave up before its commit")
	})
}
