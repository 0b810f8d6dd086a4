package control_test

import (
	"bytes"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/icefence/icefence/control"
)

// The fields that version 1 has gained. A reader that ignores them loses only the checks that they make possible.
func TestAddedFieldsAreWrittenAndReadAsTheyWere(t *testing.T) {
	tenure, sender := control.Tenure{Epoch: 7, Coordinator: "c"}, control.Sender{Worker: "w", Sequence: 4}
	commit := control.TableCommit{UUID: "uuid-1", Branch: "main", Number: 12, Epoch: 6}
	handover := &control.Handover{Connector: "renamed", Back: true, Icefence: true}
	events := []control.Event{
		&control.KnownTables{Tenure: tenure, Routing: map[string]string{"clicks": "9f2c"},
			Tables: []control.KnownTable{{
				Name: "web.clicks", UUID: "uuid-1", Topics: []string{"clicks"}, LastCommit: commit,
				NamedFor: []string{"clicks"},
				Absences: map[string]control.Absence{
					"clicks": {
						TopicID: "id-1", Since: control.Offsets{0: 30},
						Gaps: []control.Span{{Partition: 1, From: 10, To: 20}},
					},
					"views": {TopicID: "id-2", Since: control.Offsets{}, Partial: true},
				},
			}}},
		&control.KnownTables{Tenure: tenure, Tables: []control.KnownTable{}, Routing: map[string]string{}},
		&control.Committed{
			Tenure: tenure, LastCommits: map[string]control.TableCommit{"web.clicks": commit},
			Problems: []control.Problem{{Table: "web.clicks", Benign: true, Gap: true, Message: "it lacks offsets"}},
		},
		&control.Announce{Sender: sender, Topic: "clicks", Partitions: []int32{0}, Routing: "9f2c"},
		&control.Resume{Tenure: tenure, Answers: sender, Topic: "clicks", Reach: control.Offsets{}, OtherRouting: true},
		&control.Resume{
			Tenure: tenure, Answers: sender, Topic: "clicks", Reach: control.Offsets{0: 9, 1: 4},
			Positions: map[int32]control.Position{0: {Offset: 9}, 1: {Offset: 4, LeaderEpoch: 2, Unread: true}},
		},
		&control.Report{
			Sender: sender, Topic: "clicks",
			Ranges: []control.Range{{To: 9, Position: control.Position{Offset: 9, LeaderEpoch: 3}}},
		},
		&control.MoveRequest{
			ID: "m", Kind: control.Restart, Topic: "clicks", Truncated: control.Offsets{0: 5}, AcceptGaps: true,
		},
		&control.Moving{Tenure: tenure, Move: control.Move{
			ID: "m", Kind: control.Skip, Topic: "clicks", Handover: handover, Truncated: control.Offsets{0: 5},
			AcceptGaps: true, SameTopic: true,
		}},
		&control.MoveRequest{ID: "m", Kind: control.Replay, Topic: "clicks", RestoreDeleted: true},
		&control.Moving{
			Tenure: tenure, Move: control.Move{ID: "m", Kind: control.Replay, Topic: "clicks", RestoreDeleted: true},
		},
	}
	wantStored(t, "testdata/events-v1-added.jsonl", events)
}

// wantStored requires that the events are written as the lines of a golden file, and read back from them.
func wantStored(t *testing.T, golden string, events []control.Event) {
	t.Helper()
	stored, err := os.ReadFile(golden)
	if err != nil {
		t.Fatal(err)
	}
	lines := bytes.Split(bytes.TrimSpace(stored), []byte("\n"))
	for i, want := range events {
		if encoded := control.Encode(want); i >= len(lines) || !bytes.Equal(encoded, lines[i]) {
			t.Errorf("wrote\n%s", encoded)
			continue
		}
		got, err := control.Decode(lines[i])
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("read: %v (-want +got):\n%s", err, diff)
		}
	}
}
