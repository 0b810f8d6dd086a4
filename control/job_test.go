package control_test

import (
	"testing"

	"github.com/icefence/icefence/control"
)

func TestJobEventsAreWrittenAndReadAsTheyWere(t *testing.T) {
	tenure, sender := control.Tenure{Epoch: 7, Coordinator: "c"}, control.Sender{Worker: "w", Sequence: 4}
	change := control.TypeChange{Column: "ts", To: "timestamptz", Unit: "ms", Source: control.Stated}
	widenings := map[string][]control.TypeChange{"a.t": {{Column: "price", To: "double", Source: control.Guessed}}}
	files := control.TableFiles{Table: "a.t", UUID: "uuid-1", Rows: 3, Bytes: 900, FileCount: 1, FilesAt: "s3://lake/f"}
	rows := files
	rows.RedrivenOnto = &control.RedriveBase{Generation: 1, Redrives: 2}
	stayed := []control.Stayed{{Table: "a.t", Reason: "wrong_type", Column: "price", Count: 5}}
	rewrite := func(task control.RewriteTask) *control.Rewrite {
		task.ID, task.Table, task.UUID = "t", "a.t", "uuid-1"
		head := control.Header{Requires: task.Requires()}
		return &control.Rewrite{Header: head, Tenure: tenure, Worker: "w", Task: task}
	}
	wantStored(t, "testdata/events-v1-jobs.jsonl", []control.Event{
		&control.Report{
			Sender: sender, Topic: "orders", Ranges: []control.Range{{From: 5, To: 9}}, Widenings: widenings,
			Rescued: map[string]map[string]int64{"a.t": {"price": 3}}, RescuedRecords: 2,
		},
		&control.JobRequest{ID: "j", Table: "a.t", Retype: &change, Worker: "w"},
		&control.JobRequest{ID: "j", Table: "a.t_dead_letters", Redrive: &control.Redrive{}},
		&control.JobRequest{ID: "j", Table: "a.t", Cancel: true},
		rewrite(control.RewriteTask{
			Retype: &control.Retype{Changes: []control.TypeChange{change}, SchemaID: 2, Replaces: map[int]int{9: 3}},
		}),
		rewrite(control.RewriteTask{Reported: &files}),
		rewrite(control.RewriteTask{Redrive: &control.Redrive{
			Topics: map[string]control.Passed{"orders": {Generation: 1, Below: control.Offsets{0: 9}}},
		}}),
		&control.Rewritten{Sender: sender, Task: "t", Error: "why", Lossy: "ts"},
		&control.Rewritten{Sender: sender, Task: "t", Files: &files, Removed: 3, Redriven: &control.Redriven{
			Letters: 3, Stayed: stayed, Topics: []control.RedrivenTopic{
				{Topic: "orders", Routing: "r", Tables: []control.TableFiles{rows}, Widenings: widenings},
			},
		}},
		&control.JobStatus{Tenure: tenure, ID: "j", Table: "a.t", JobProgress: control.JobProgress{
			BytesDone: 1, BytesLeft: 2, Redriven: 3, Stayed: stayed, Problem: "what",
		}},
		&control.JobStatus{Tenure: tenure, ID: "j", Table: "a.t", Done: true, Error: "why"},
	})
}
