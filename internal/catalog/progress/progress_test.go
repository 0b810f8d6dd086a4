package progress

import (
	"encoding/json"
	"errors"
	"os"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

var (
	sampleSnapshot = table.Snapshot{SnapshotID: 9007199254740993, SequenceNumber: 12, TimestampMs: 1767323046000}
	sample         = Commit{
		Group: "orders.sink", Number: 7, Coordinator: "host-1", Round: "6f1d2c3e-0000-4000-8000-000000000001",
		State: ledger.State{Epoch: 3, ValidThroughMs: 1767323045120, Topics: map[string]ledger.Topic{"orders": {
			ClusterID: "cluster", TopicID: "topic-id", Generation: 1, Routing: "0123456789abcdef",
			Ledger: control.Offsets{0: 120, 1: 40}, Frontier: control.Offsets{0: 120, 1: 55},
		}}},
		Ranges: []Range{{Topic: "orders", Generation: 1, Partition: 0, From: 100, To: 120}},
		Moves: []control.Move{{
			ID: "m1", Kind: control.Replay, Topic: "orders", TopicID: "topic-id", Generation: 1,
			From: control.Offsets{0: 300, 1: 55}, To: control.Offsets{0: 100, 1: 55}, By: "ann",
		}},
	}
)

// golden reads a form that tables already hold. Such a file is never rewritten: a new version gets a new one.
func golden(t testing.TB, name string) map[string]string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	var entries map[string]string
	if err := errors.Join(err, json.Unmarshal(data, &entries)); err != nil {
		t.Fatal(err)
	}
	return entries
}

func tableWith(t *testing.T, properties map[string]string) table.Metadata {
	t.Helper()
	meta, err := table.NewMetadata(iceberg.NewSchema(0), nil, table.UnsortedSortOrder, "/table", properties)
	if err != nil {
		t.Fatal(err)
	}
	return meta
}

func TestSummaryKeepsItsStoredForm(t *testing.T) {
	stored := golden(t, "summary-v1.json")
	if diff := cmp.Diff(stored, sample.Summary()); diff != "" {
		t.Errorf("written (-stored +now):\n%s", diff)
	}
	commit, err := parseSummary(stored, false)
	if diff := cmp.Diff(sample, commit); err != nil || diff != "" {
		t.Errorf("read: %v\n%s", err, diff)
	}
}

func TestAKeyedTablesSummaryKeepsItsStoredForm(t *testing.T) {
	want := sample
	want.State, want.Moves = sample.State.Clone(), nil
	want.State.Key = &control.Key{Fields: []int{1, 4}, Order: "updated_at", Deletes: "shop.orders_deletes"}
	topic := want.State.Topics["orders"]
	topic.CaughtUpMs = 1767323040000
	want.State.Topics["orders"] = topic
	want.Keyed = &Keyed{
		KeyCounts: control.KeyCounts{Inserted: 9, Updated: 6, Deleted: 3, Outdated: 2, Moved: 1},
		Outdates:  4, ForeignDeletes: true,
	}
	stored := golden(t, "summary-keyed-v1.json")
	if diff := cmp.Diff(stored, want.Summary()); diff != "" {
		t.Errorf("written (-stored +now):\n%s", diff)
	}
	commit, err := parseSummary(stored, false)
	if diff := cmp.Diff(want, commit, cmpopts.EquateEmpty()); err != nil || diff != "" {
		t.Errorf("read: %v\n%s", err, diff)
	}
}

func TestPropertyKeepsItsStoredForm(t *testing.T) {
	stored := golden(t, "property-v1.json")
	if diff := cmp.Diff(stored, sample.Property("main", &sampleSnapshot)); diff != "" {
		t.Errorf("written (-stored +now):\n%s", diff)
	}
	position, err := readProperty(tableWith(t, stored), propertyKey(sample.Group, "main"))
	if diff := cmp.Diff(Position{Last: lastOf(sample, &sampleSnapshot), State: sample.State}, position,
		cmp.AllowUnexported(position)); err != nil || diff != "" {
		t.Errorf("read: %v\n%s", err, diff)
	}
}

func TestValidThroughIsWrittenAsTheConnectSinkDoes(t *testing.T) {
	for ms, want := range map[int64]string{
		0:             "",
		1767323045120: "2026-01-02T03:04:05.120Z",
		1767323045000: "2026-01-02T03:04:05Z",
		1767323040000: "2026-01-02T03:04Z",
		1767323040001: "2026-01-02T03:04:00.001Z",
	} {
		got, found := Commit{State: ledger.State{ValidThroughMs: ms}}.Summary()[keyConnectValidThrough]
		if got != want || found != (want != "") {
			t.Errorf("%d is written as %q, want %q", ms, got, want)
		}
	}
}

func TestVersion1RollbackIsToldByTime(t *testing.T) {
	last := Last{Number: 1, SnapshotID: 5, TimestampMs: 1_000_000}
	for stamped, want := range map[int64]bool{
		last.TimestampMs - clockToleranceMs: true, last.TimestampMs - clockToleranceMs - 1: false,
	} {
		got := mayDescendFrom(tableWith(t, nil), &table.Snapshot{SnapshotID: 4, TimestampMs: stamped}, last)
		if got != want {
			t.Errorf("a head stamped %d may descend from our commit = %t", stamped, got)
		}
	}
}

func FuzzStoredForms(f *testing.F) {
	property := propertyKey(sample.Group, "main")
	f.Add(property, golden(f, "property-v1.json")[property])
	for key, value := range golden(f, "summary-v1.json") {
		f.Add(key, value)
	}
	f.Add(keyKeyed, golden(f, "summary-keyed-v1.json")[keyKeyed])
	f.Fuzz(func(t *testing.T, key, value string) {
		_, err := readProperty(tableWith(t, map[string]string{property: value}), propertyKey(sample.Group, "main"))
		if err != nil && !errors.Is(err, ledger.ErrUnreadable) {
			t.Errorf("property: %v", err)
		}
		summary := sample.Summary()
		summary[key] = value
		commit, err := parseSummary(summary, false)
		if err != nil {
			return
		}
		again, err := parseSummary(commit.Summary(), false)
		if err != nil || !cmp.Equal(again.Summary(), commit.Summary()) {
			t.Errorf("%+v was read back as %+v, %v", commit, again, err)
		}
	})
}
