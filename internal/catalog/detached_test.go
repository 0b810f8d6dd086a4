package catalog

import (
	"errors"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/progress"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

const widePartitions = 100

// widen gives a change the same offsets in many more partitions, of which the table has no rows.
func widen(change ledger.Change, partitions int32) ledger.Change {
	topic, taken := change.State.Topics["t"], change.Steps[0].Append
	for partition := int32(1); partition < partitions; partition++ {
		topic.Ledger[partition], topic.Frontier[partition] = topic.Ledger[0], topic.Ledger[0]
		if taken != nil {
			first := taken.Ranges[0]
			taken.Ranges = append(taken.Ranges, control.Span{Partition: partition, From: first.From, To: first.To})
		}
	}
	change.MayDetach = true
	return change
}

func (l *lake) appendWide(from, to int64) int64 {
	return l.commit(widen(l.appendOf(from, to), widePartitions))
}

func (l *lake) expectLedger(state *ledger.State, next int64) {
	l.Helper()
	offsets := state.Topics["t"].Ledger
	expect(l, "partitions, and the last one's ledger",
		[]int64{int64(len(offsets)), offsets[widePartitions-1]}, []int64{widePartitions, next})
}

func TestAWideTopicsOffsetsAreInTheManifestList(t *testing.T) {
	onEachFormat(t, func(l *lake, version string) {
		l.create("format-version", version)
		first := l.appendWide(0, 2)
		l.appendWide(2, 4)
		if size := len(progress.MustMarshal(l.theirs().CurrentSnapshot())); size > 1500 {
			l.Errorf("a snapshot takes %d bytes of metadata", size)
		}
		l.expectIDs(span(0, 4))
		audit := get(l.Audit(l.Context(), tableName, AuditOptions{}))
		expect(l, "violations", audit.Violations, nil)
		expect(l, "the last range", audit.Snapshots[1].Commit.Ranges[widePartitions-1],
			Range{Topic: "t", Partition: widePartitions - 1, From: 2, To: 4})

		l.appendWide(3, 5)
		expect(l, "the first violation", l.violations()[0], Overlap)

		l.rollBack(first)
		expect(l, "rolled back", l.head().RolledBack, true)
		l.expectLedger(l.head().Surviving, 2)

		l.updateByOther(table.NewRemovePropertiesUpdate([]string{"icefence.progress." + testGroup + ":main"}))
		l.expectLedger(new(l.head().State), 2)
	})
}

func TestAWideLedgerSurvivesAnotherEnginesExpiry(t *testing.T) {
	l := newLake(t, false)
	l.create()
	l.appendWide(0, 2)
	list := l.theirs().CurrentSnapshot().ManifestList
	l.appendByOther(100)
	l.expireAllButHead()
	_ = os.Remove(strings.TrimPrefix(list, "file://"))
	l.expectLedger(new(l.head().State), 2)
	l.appendWide(2, 3)
	expect(t, "violations", l.violations(), nil)
}

func TestOffsetsAreDetachedOnlyOnceEveryWorkerCanReadThem(t *testing.T) {
	l := newLake(t, false)
	l.create()
	var detached []bool
	for offset, may := range []bool{false, true, false} {
		change := widen(l.appendOf(int64(offset), int64(offset)+1), widePartitions)
		change.MayDetach = may
		l.commit(change)
		_, attached := l.theirs().CurrentSnapshot().Summary.Properties["icefence.ranges"]
		detached = append(detached, !attached)
	}
	expect(t, "detached", detached, []bool{false, true, true})
	expect(t, "violations", l.violations(), nil)
}

func TestAnotherEnginesDeletesAreTrackedInAWideTable(t *testing.T) {
	l := newLake(t, false)
	l.create()
	l.appendWide(0, 4)
	l.deleteByOther("2", 1)
	l.expectRefusedReplay(0)
	l.appendWide(4, 6)
	// Without its property, the record is rebuilt from the commits before and after the delete.
	l.asReleased()
	l.expectRefusedReplay(1)
	must(l.swap(l.head(), widen(replayFrom(2), widePartitions)))
	l.expectIDs([]int64{0})
}

// rewriteList writes the head's manifest list again as another tool would, and returns its path.
func (l *lake) rewriteList() string {
	head := l.theirs().CurrentSnapshot()
	manifests, path := get(head.Manifests(iceio.LocalFS{})), strings.TrimPrefix(head.ManifestList, "file://")
	file := get(os.Create(path))
	must(iceberg.WriteManifestList(2, file, head.SnapshotID, head.ParentSnapshotID, &head.SequenceNumber, 0, manifests))
	must(file.Close())
	return path
}

func TestAManifestListThatLacksTheOffsetsStopsNoCommit(t *testing.T) {
	l := newLake(t, false)
	l.create()
	l.appendWide(0, 2)
	l.rewriteList()
	l.deleteByOther("2", 1)
	l.expectRefusedReplay(0)
	l.appendWide(2, 4)
	l.expectIDs([]int64{0, 2, 3})
	l.expectRefusedReplay(0)
	expect(t, "violations", l.violations(), []ViolationKind{Unreadable})
}

func TestARollbackToASnapshotThatLacksTheOffsetsCanBeReplayed(t *testing.T) {
	l := newLake(t, false)
	l.create()
	first := l.appendWide(0, 2)
	l.rewriteList()
	l.appendWide(2, 4)
	l.rollBack(first)
	if head := l.head(); !head.RolledBack || head.Surviving != nil {
		t.Fatalf("rolled back: %t, with the ledger %v", head.RolledBack, head.Surviving)
	}
	must(l.swap(l.head(), widen(replayFrom(0), widePartitions)))
	l.expectIDs(nil)
	expect(t, "rolled back", l.head().RolledBack, false)
}

func TestAnAuditTellsALostManifestListFromFailingStorage(t *testing.T) {
	l := newLake(t, false)
	l.create()
	l.appendWide(0, 2)
	list := strings.TrimPrefix(l.theirs().CurrentSnapshot().ManifestList, "file://")
	l.appendWide(2, 4)
	must(os.Truncate(list, 100))
	expect(t, "violations with a damaged list", l.violations(), []ViolationKind{Unreadable})
	must(os.Remove(list))
	expect(t, "violations with no list", l.violations(), []ViolationKind{Unreadable})

	must(os.Symlink(list, list))
	if _, err := l.Audit(l.Context(), tableName, AuditOptions{}); err == nil || errors.Is(err, ledger.ErrUnreadable) {
		t.Errorf("the audit of a table whose storage fails gives %v", err)
	}
	expect(t, "groups", get(l.Groups(l.Context(), tableName, "")), []string{testGroup})
}

func TestAnExpiryDuringAnAuditIsNoViolation(t *testing.T) {
	l := newLake(t, true)
	l.create()
	first := l.appendWide(0, 2)
	list := strings.TrimPrefix(l.theirs().CurrentSnapshot().ManifestList, "file://")
	l.appendWide(2, 4)
	var loads atomic.Int64
	l.behind(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "/tables/") && loads.Add(1) == 2 {
			l.expire(first)
		}
		return true
	})
	// To the audit, this looks like an expiry and a deletion just after its first load.
	must(os.Remove(list))
	expect(t, "violations", l.violations(), nil)
}
