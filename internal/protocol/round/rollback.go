package round

import (
	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
)

// This file remembers each table's last commit outside the table. Restoring a catalog from a backup reverts the ledger
// along with the rows, so nothing in the table would show that the rows are gone.

// maxMarkedCommits keeps an offset's metadata well below a broker's default limit of 4 KiB.
const maxMarkedCommits = 8

// noteLastCommit runs after each load and commit. The table's last commit is written in the same transaction as the
// next offsets, so a successor knows of every commit that the frontier relies on.
func (d *destination) noteLastCommit() {
	commit := d.head.LastCommit()
	if commit.Number == 0 || d.head.RolledBack || d.replaced() || commit == d.lastCommit {
		return
	}
	// A command may have been given another branch than the group's. The group goes on with its own branch, so a
	// stand-in does not record a commit to a different one.
	if !d.term.cfg.StandIn || !d.changedBranch() {
		d.setLastCommit(commit)
	}
}

func (d *destination) changedBranch() bool {
	return d.lastCommit.UUID == d.head.UUID && d.lastCommit.Branch != d.head.Branch
}

func (d *destination) setLastCommit(commit control.TableCommit) {
	o := &d.term.outbox
	if o.lastCommits == nil {
		o.lastCommits = map[string]control.TableCommit{}
	}
	d.lastCommit, o.lastCommits[d.name] = commit, commit
	d.reindex()
}

// lastCommits returns the commits that the topic's offsets name, in case the control topic is lost.
func (t *topic) lastCommits() (commits []control.TableCommit) {
	for _, d := range t.marked {
		if d.lastCommit.Number > 0 {
			commits = append(commits, d.lastCommit)
		}
	}
	return commits
}

// expectMarkedCommits checks the topic's tables against the commits that its offsets name.
func (t *topic) expectMarkedCommits(marks ledger.Marks) {
	byUUID := map[string][]*destination{}
	for _, d := range order.Of(t.destinations) {
		byUUID[d.head.UUID] = append(byUUID[d.head.UUID], d)
	}
	for _, mark := range order.Of(marks) {
		for _, commit := range mark.Commits {
			for _, d := range byUUID[commit.UUID] {
				if d.head.Predates(commit) && !d.replaced() {
					d.markLost(t, commit)
				}
			}
		}
	}
}

// expectLanded checks a report that the frontier stored in one table has passed, although no Kafka transaction says so.
// Every table had the report when that frontier was stored. A table that lacks the report now has lost a commit, which
// no predecessor had time to note.
func (t *topic) expectLanded(r *report) {
	for name, files := range order.Of(r.owed) {
		d := t.destinations[name]
		progress := t.progressIn(d.head.State)
		if d.kind.hasSnapshots() && d.head.UUID == files.UUID && !d.head.RolledBack && !progress.Has(r.spans) {
			lost := d.head.LastCommit()
			lost.Number++
			d.markLost(t, lost)
		}
	}
}

// markLost stops a table that lacks a commit.
func (d *destination) markLost(t *topic, lost control.TableCommit) {
	d.noteFed(t.name, lost.UUID)
	if known := d.lastCommit; known.UUID == lost.UUID && known.Branch == lost.Branch {
		lost.Number, lost.Epoch = max(lost.Number, known.Number), max(lost.Epoch, known.Epoch)
	}
	d.setLastCommit(lost)
	d.head.Expect(lost)
	d.reload()
}
