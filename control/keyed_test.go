package control_test

import (
	"testing"

	"github.com/icefence/icefence/control"
)

func TestKeyedEventsAreWrittenAndReadAsTheyWere(t *testing.T) {
	tenure, sender := control.Tenure{Epoch: 7, Coordinator: "c"}, control.Sender{Worker: "w", Sequence: 4}
	head := control.Header{Requires: []string{control.FeatureKeyed}}
	key := control.Key{Fields: []int{1, 3}, Order: "version", Deletes: "shop.orders_deletes"}
	files := control.TableFiles{
		Table: "shop.orders", UUID: "uuid-1", Key: &key, Rows: 3, Bytes: 1200, FileCount: 2,
		OldestFileMs: 1767225601000,
		Files: []control.File{
			{Path: "s3://lake/a.parquet", Content: control.ContentData, Rows: 3, Bytes: 900},
			{Path: "s3://lake/b.parquet", Content: control.ContentKeys, Rows: 1, Bytes: 300},
		},
	}
	resolution := &control.Resolution{
		Counts: control.KeyCounts{Inserted: 1, Updated: 2, Deleted: 3, Outdated: 4, Moved: 5},
		Files: control.TableFiles{
			Table: "shop.orders", UUID: "uuid-1", Bytes: 80, FileCount: 2, OldestFileMs: 1767225602000,
			Files: []control.File{
				{
					Path: "s3://lake/c.puffin", Content: control.ContentPositionDeletes, Rows: 2, Bytes: 80,
					ReferencedDataFile: "s3://lake/a.parquet", ContentOffset: 4, ContentBytes: 44,
				},
				{Path: "s3://lake/old.parquet", Content: control.ContentRemoved},
			},
		},
	}
	wantStored(t, "testdata/events-v1-keyed.jsonl", []control.Event{
		&control.Report{
			Header: head, Sender: sender, Topic: "orders", Ranges: []control.Range{{From: 5, To: 9}},
			Tables: []control.TableFiles{files},
		},
		&control.Committing{Header: head, Tenure: tenure, Round: "r", Reports: []int64{12}},
		&control.Resolve{Header: head, Tenure: tenure, Worker: "w", Task: control.ResolveTask{
			ID: "t", Table: "shop.orders", UUID: "uuid-1", SnapshotID: 9007199254740993, FormatVersion: 3,
			CutoffMs: 1767225000000, Key: key, Ledger: map[string]control.Offsets{"orders": {0: 5}},
			Deletes: control.TableCommit{UUID: "uuid-2", Branch: "main", Number: 2, Epoch: 7},
			Reports: []control.TableFiles{files},
		}},
		&control.Resolved{
			Sender: sender, Table: "shop.orders", Task: "t", Progress: control.IndexProgress{Indexed: 10, Rows: 40},
		},
		&control.Resolved{Sender: sender, Table: "shop.orders", Task: "t", Resolution: resolution},
		&control.Resolved{Sender: sender, Table: "shop.orders", Task: "t", Error: "why", Stop: true, BadFiles: true},
		&control.KnownTables{Tenure: tenure, Tables: []control.KnownTable{
			{Name: "shop.orders", UUID: "uuid-1", Topics: []string{"orders"}, Resolver: "w"},
		}},
	})
}
