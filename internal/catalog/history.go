package catalog

import (
	"errors"
	"iter"
	"slices"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/icefence/icefence/internal/catalog/progress"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// readAhead is how many commits are read at once. Each may take a request to the storage, and a megabyte.
const readAhead = 32

// historyEntry is a snapshot. If icefence made it, either commit or unreadable is set.
type historyEntry struct {
	*table.Snapshot
	commit     *progress.Commit
	unreadable error
}

// readHistory yields the snapshots in their order. An error is the storage's, and comes last.
func readHistory(files iceio.IO, history []*table.Snapshot) iter.Seq2[historyEntry, error] {
	return func(yield func(historyEntry, error) bool) {
		for some := range slices.Chunk(history, readAhead) {
			entries := make([]historyEntry, len(some))
			var reads errgroup.Group
			for i, snapshot := range some {
				reads.Go(func() (err error) {
					entries[i], err = readEntry(files, snapshot)
					return err
				})
			}
			err := reads.Wait()
			for _, entry := range entries {
				if !yield(entry, err) || err != nil {
					return
				}
			}
		}
	}
}

func readEntry(files iceio.IO, snapshot *table.Snapshot) (historyEntry, error) {
	if _, ours := progress.GroupOf(snapshot); !ours {
		return historyEntry{Snapshot: snapshot}, nil
	}
	commit, err := progress.CommitOf(files, snapshot)
	if errors.Is(err, ledger.ErrUnreadable) {
		return historyEntry{Snapshot: snapshot, unreadable: err}, nil
	}
	return historyEntry{Snapshot: snapshot, commit: &commit}, err
}
