// Package guard names the checks that the protocol's safety rests on. The simulator switches each one off in turn, and
// must then find a failure. That shows both that the check is needed and that the simulator can see its absence.
package guard

// Guard is one check.
type Guard string

// The guards of the six rules in docs/architecture.md.
const (
	Reach           Guard = "rule 1: a report continues the reach"
	Generation      Guard = "rule 1: a report is of the current generation"
	DecideReports   Guard = "rule 2: tables wait for the decision"
	FinishDecisions Guard = "rule 2: a successor finishes decided reports"
	Order           Guard = "rule 3: a table takes its reports in order"
	Overlap         Guard = "rule 4: a table refuses a report that overlaps its ledger"
	ArchiveOverlap  Guard = "rule 4: an archive refuses an object that overlaps its ledger"
	Pin             Guard = "rule 5: each attempt is checked against the head that it replaces"
	TableUUID       Guard = "rule 5: the table's UUID is checked"
	TableEpoch      Guard = "rule 5: the table's epoch is checked"
	TableGeneration Guard = "rule 5: the table's generation is checked"
	Rollback        Guard = "rule 5: a rollback stops the table"
	Restore         Guard = "rule 5: metadata from a backup counts as a rollback"
	LastCommits     Guard = "rule 5: a successor learns each table's last commit"
	Frontier        Guard = "rule 6: the frontier waits for the tables"
	StoredFrontier  Guard = "rule 6: the frontier in one table waits for the other tables"
)

// The guards of the rules for keyed tables.
const (
	Rank               Guard = "keyed rule 1: across partitions, the later record wins"
	RememberDeletes    Guard = "keyed rule 1: a row must beat the remembered deletes"
	CurrentTask        Guard = "keyed rule 2: only the answer to the current task counts"
	ExactBase          Guard = "keyed rule 3: a resolution commits only onto its own snapshot"
	ExactReports       Guard = "keyed rule 3: a resolution commits only with its own reports"
	SnapshotDecides    Guard = "keyed rule 4: only the snapshot says whether a row is live"
	IndexLiveFiles     Guard = "keyed rule 4: every live file is indexed before an answer"
	KeepEarlierDeletes Guard = "keyed rule 5: a new delete file contains the earlier deletes"
	RemoveDeadFiles    Guard = "keyed rule 5: a wholly dead file leaves the table"
	DeletesFirst       Guard = "keyed rule 6: the deletes table takes a report first"
	HeedBelowLedger    Guard = "keyed rule 6: only remembered deletes below the ledger count"
	Carry              Guard = "keyed rule 7: a rewrite carries the positions that died meanwhile"
	CarryShrunk        Guard = "keyed rule 7: a rewrite is given up if an input's deletes have shrunk"
	LiveInputs         Guard = "keyed rule 7: a rewrite is given up if an input has gone"
	OneAtATime         Guard = "keyed rule 8: upkeep waits for the resolution in flight"
	OneKey             Guard = "keyed rule 9: a report with another key stops the table"
)

// The guards of the rules for jobs.
const (
	RedriveBelowFrontier Guard = "job rule 4: a redrive takes only records below the frontier"
	RedriveBase          Guard = "job rule 5: a table takes redriven rows only as their worker found it"
	RedriveLedger        Guard = "job rule 5: the ledger passes redriven rows"
	RedriveRank          Guard = "job rule 5: a redriven record ranks by its offset"
	RowsFirst            Guard = "job rule 6: dead letters leave after their rows have landed"
)

// The other guards.
const (
	Pause          Guard = "a paused topic's reports are rejected"
	RecoverPauses  Guard = "a successor learns what is paused"
	OpenObject     Guard = "a range ends at the open object"
	Cutoff         Guard = "a table refuses files from before its cut-off"
	DecideRewrites Guard = "a rewrite waits for its decision"
	FailedFlush    Guard = "a failed flush is not reported"
	AwaitBroker    Guard = "an offset counts only once the broker has confirmed it"
	ConfirmSent    Guard = "the broker's reply confirms only the offsets that were sent"
)

var off Guard

// On reports whether the check is to be made. It is always true outside the simulator's tests.
func (g Guard) On() bool { return g != off }

// SwitchOff takes the check out of every core in this process until the test ends. No core may be running.
func (g Guard) SwitchOff(test interface{ Cleanup(func()) }) {
	off = g
	test.Cleanup(func() { off = "" })
}
