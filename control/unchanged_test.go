package control_test

import (
	"testing"

	"github.com/icefence/icefence/control"
)

func TestEventsThatOmitIdleTopicsAreWrittenAndReadAsTheyWere(t *testing.T) {
	tenure, sender := control.Tenure{Epoch: 7, Coordinator: "c"}, control.Sender{Worker: "w", Sequence: 44}
	var checksum control.Checksum
	for _, sequence := range []int64{41, 1<<40 + 3} {
		checksum.Add(sequence)
	}
	wantStored(t, "testdata/events-v1-idle.jsonl", []control.Event{
		&control.RoundStarted{Tenure: tenure, Round: "r", TakesUnchanged: true, Report: []string{"views"}},
		&control.Unchanged{Sender: sender, Round: "r", Except: []string{"clicks", "views"}, Checksum: checksum},
		&control.ReportAll{Tenure: tenure, Answers: sender},
		&control.KnownChanges{
			Tenure: tenure, Routing: map[string]string{"clicks": "9f2c"},
			Tables: []control.KnownTable{{Name: "web.clicks", UUID: "uuid-1", Topics: []string{"clicks"}}},
		},
	})
}
