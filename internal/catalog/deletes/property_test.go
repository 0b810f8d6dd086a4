package deletes

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/erasure"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

func golden(t testing.TB, name string) string {
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(data))
}

func TestTheStoredFormStaysAsItIs(t *testing.T) {
	at := mark{Number: 42, SnapshotID: 9007199254740993, Sequence: 57, Records: 1200}
	record := erasure.Record{
		Deleted: []erasure.Span{
			{Topic: "clicks", From: 10, To: 13, Rows: 3, After: 7},
			{Topic: "clicks", From: 100, To: 900, Rows: 25, After: 9},
			{Topic: "clicks", Partition: 2, From: 5, To: 6, Rows: 1, After: 41},
		},
		Changed: []erasure.Span{{Topic: "clicks", Partition: 1, From: 40, To: 71, Rows: 2, After: 12}},
		Unread: []erasure.Unread{
			{After: 30, Dropped: 4, Unseen: true, Below: map[string]control.Offsets{"clicks": {0: 950, 1: 80}}},
			{
				After: 41, Base: 11, Snapshot: 12, Sequence: 55, Masked: 6,
				Below: map[string]control.Offsets{"clicks": {0: 1100}},
			},
		},
	}
	stored := golden(t, "property-v1.json")
	if got := encode(at, record); got != stored {
		t.Errorf("encoded as %s", got)
	}
	gotAt, got, err := decode(strings.Replace(stored, `"version":1`, `"version":2,"later":true`, 1))
	if diff := cmp.Diff(record, got); err != nil || gotAt != at || diff != "" {
		t.Errorf("decoded with error %v as %+v and (-want +got):\n%s", err, gotAt, diff)
	}
}

func TestAKeyedTablesFormStaysAsItIs(t *testing.T) {
	at := mark{Number: 42, SnapshotID: 11, Sequence: 57, Records: 1200, Positions: 300}
	stored := golden(t, "property-keyed-v1.json")
	if got, _, err := decode(stored); err != nil || got != at || encode(at, erasure.Record{}) != stored {
		t.Errorf("decoded as %+v, %v, and encoded as %s", got, err, encode(at, erasure.Record{}))
	}
}

func TestWhatCannotBeUnderstoodIsRefused(t *testing.T) {
	var unmet *ledger.UnmetError
	if _, _, err := decode(`{"version":2,"requires":["more"],"deleted":7}`); !errors.As(err, &unmet) {
		t.Errorf("a newer form gives %v", err)
	}
	for _, text := range []string{
		"", "{}", `{"version":1,"deleted":{"t":[[0,5,5,1,0]]}}`, `{"version":1,"changed":{"t":[[0,5,6,2,0]]}}`,
	} {
		if _, _, err := decode(text); err == nil {
			t.Errorf("%q was read", text)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(golden(f, "property-v1.json"))
	f.Fuzz(func(t *testing.T, text string) {
		if at, record, err := decode(text); err == nil {
			if _, _, err := decode(encode(at, record.Bounded(1))); err != nil {
				t.Error(err)
			}
		}
	})
}
