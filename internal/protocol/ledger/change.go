package ledger

import (
	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/status"
)

// Head is a table as one load saw it.
type Head struct {
	UUID string
	// Branch is the branch that the group writes, and Number counts the group's commits to that branch. An archive has
	// neither.
	Branch string
	Number int64
	// State comes from the table property, so it survives snapshot expiry and rollback.
	State State
	// RolledBack is set when the group's last commit is no longer part of the table.
	RolledBack bool
	// Restored is set if State was reverted along with the rows, as by a restored backup. State then does not say what
	// the table had.
	Restored bool
	// Surviving is set after a rollback, if it is known. It is the state of the group's newest commit that is still in
	// the table.
	Surviving *State
	// Others holds the state of each other group that writes the branch.
	Others map[string]State
	// Connectors names the Kafka Connect sinks that have committed since this group last did, each as "<control
	// topic>.<consumer group>".
	Connectors []string
	Upkeep     Upkeep
	History    status.History
	// SnapshotID is the branch's current snapshot, or 0 if it has none. HasRows says that it has a live data file.
	// These and FormatVersion are as loaded: a commit does not update them.
	SnapshotID    int64
	HasRows       bool
	FormatVersion int
	// Version is the destination's own handle on the loaded metadata. Only the destination looks inside.
	Version any
}

// LastCommit names the group's last commit.
func (h *Head) LastCommit() control.TableCommit {
	return control.TableCommit{UUID: h.UUID, Branch: h.Branch, Number: h.Number, Epoch: h.State.Epoch}
}

// Predates reports whether the head is of the same table and branch as a commit, and older.
func (h *Head) Predates(c control.TableCommit) bool {
	return c.UUID == h.UUID && c.Branch == h.Branch && (h.Number < c.Number || h.State.Epoch < c.Epoch)
}

// Expect marks the head as rolled back if it predates a commit that is known to have landed. The table's metadata
// cannot show a rollback if all of it was reverted, as by restoring a catalog's backup. The next commit is numbered
// after the lost commits.
func (h *Head) Expect(landed control.TableCommit) {
	if !h.Predates(landed) {
		return
	}
	if !h.RolledBack && h.Number > 0 {
		h.Surviving = new(h.State)
	}
	h.RolledBack, h.Restored, h.Number = true, true, max(h.Number, landed.Number)
}

// Change is one commit: an ordered list of steps, and the state that holds after them.
type Change struct {
	// Round is a UUID. All tables that commit for one round share it.
	Round       string
	Coordinator string
	State       State
	Steps       []Step
	// MayDetach is set if every worker has announced [control.FeatureDetached].
	MayDetach bool
}

// Step is one part of a [Change], and comes from one operation. Exactly one field is set, apart from Filtered.
type Step struct {
	Append *Append
	// Publish is the only step that an archive takes.
	Publish *Publish
	// Resolution follows the appends of a keyed table, and is the last step of its change.
	Resolution *control.Resolution

	// Each of the following steps is alone in its change.

	// Move records an operator's move. A replay also removes the topic's rows at or above Move.To, with the help of
	// Filtered. Filtered holds the rewrites that workers have finished for the replay so far.
	Move     *control.Move
	Filtered []Rewrite
	// Gaps only stores the state, which names new gaps.
	Gaps bool
	// Job only stores the state, in which a job begins or ends, or a widening is refused.
	Job    bool
	Retype *RetypeStep
	// Rewrite replaces a task's inputs by its outputs. The table's rows stay as they are, except that a redrive's task
	// removes dead letters.
	Rewrite *Rewrite
	// Expire stores the state, and expires every snapshot that may go. Other commits expire snapshots in batches.
	Expire bool
}

// Append adds one report's files.
type Append struct {
	Topic string
	// Ranges are the offsets that the table had not seen before. They are empty only for redriven rows, which
	// are alone in their change, and may lie below the ranges.
	Ranges []control.Span
	Files  control.TableFiles
}

// Publish copies a report's staged objects to their final names. Objects leaves out the objects that are already
// published, so it may be empty.
type Publish struct {
	Topic   string
	Objects []control.Object
}
