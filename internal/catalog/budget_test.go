package catalog

import (
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/icefence/icefence/internal/catalog/backend"
)

func (l *lake) metadataSize() int64 {
	return get(os.Stat(strings.TrimPrefix(l.theirs().MetadataLocation(), "file://"))).Size()
}

// appendAttached commits a snapshot of about 11 KB, as the previous release would.
func (l *lake) appendAttached(offset int64) {
	change := widen(l.appendOf(offset, offset+1), widePartitions)
	change.MayDetach = false
	l.commit(change)
}

func TestExpiryKeepsTheMetadataUnderItsBudget(t *testing.T) {
	const budget = 200_000
	onEachCatalog(t, func(l *lake) {
		l.keep(1500).MetadataBytes = budget
		l.create()
		for offset := range int64(25) {
			l.appendAttached(offset)
			if size := l.metadataSize(); size > budget {
				l.Fatalf("after commit %d, the metadata has %d bytes", offset, size)
			}
		}
		if size := l.metadataSize(); size < budget*3/4 {
			l.Errorf("the history was cut to %d bytes", size)
		}
		kept, history := l.theirs().Metadata().Snapshots(), l.head().History
		expect(l, "snapshots", history.Snapshots, len(kept))
		expect(l, "since", history.Since, time.UnixMilli(kept[0].TimestampMs).UTC())
		l.expectIDs(span(0, 25))
	})
}

func TestTheBudgetLeavesATableSomeHistoryAndItsOwnRetention(t *testing.T) {
	for property, want := range map[string]int{"comment": 4, "history.expire.max-snapshot-age-ms": 8} {
		l := newLake(t, false)
		l.keep(1500).MetadataBytes = 90_000
		l.create("padding", strings.Repeat("x", 200_000), property, "86400000")
		for offset := range int64(8) {
			l.appendAttached(offset)
		}
		expect(t, "snapshots with the property "+property, len(l.snapshots()), want)
	}
}

func TestAWorkerLoadsNoHistory(t *testing.T) {
	onEachCatalog(t, func(l *lake) {
		l.create()
		ids := l.fill(0, 8)
		l.tag("early", ids[0])
		if l.server != nil {
			l.behind(func(_ http.ResponseWriter, r *http.Request) bool {
				isLoad := r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/tables/")
				if isLoad && r.URL.Query().Get("snapshots") != "refs" {
					l.Errorf("a worker asked for %s", r.URL)
				}
				return true
			})
		}
		l.reopen(nil)
		has := func(loaded backend.Table, id int64) bool { return loaded.Metadata.SnapshotByID(id) != nil }
		loaded := get(l.backend.LoadHeads(l.Context(), tableName, ids[4]))
		expect(l, "it has the tag's, another, the one asked for, and the head",
			[]bool{has(loaded, ids[0]), has(loaded, ids[3]), has(loaded, ids[4]), has(loaded, ids[7])},
			[]bool{true, false, true, true})

		pinned := get(l.Tables().PinHead(l.Context(), tableName, ids[4]))
		expect(l, "files", len(get(pinned.Files(l.Context(), ids[4]))), 5)
		expect(l, "commits", get(pinned.Head()).Number, 8)

		l.addColumn("more")
		expect(l, "snapshots after a change of the schema", l.snapshots(), ids)
		expect(l, "it has cached them", has(get(l.backend.LoadHeads(l.Context(), tableName, 0)), ids[3]), false)
	})
}
