package preview

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/internal/config"
)

func TestAKeyedTableShowsTheRowsThatWin(t *testing.T) {
	cfg, _, err := config.Load(config.Sources{Flags: map[string]string{
		"group": "g", "topic": "t", "table": "db.t", "mirror": "debezium", "order": "v",
	}})
	if err != nil {
		t.Fatal(err)
	}
	var records []*kgo.Record
	add := func(partition int32, second int64, op string, id, v int) {
		row := fmt.Sprintf(`{"id":%d,"v":%d}`, id, v)
		before, after := "null", row
		if op == "d" {
			before, after = row, "null"
		}
		records = append(records, &kgo.Record{
			Topic: "t", Partition: partition, Offset: int64(len(records)), Timestamp: time.Unix(second, 0),
			Key:   fmt.Appendf(nil, `{"id":%d}`, id),
			Value: fmt.Appendf(nil, `{"op":%q,"before":%s,"after":%s,"source":{}}`, op, before, after),
		})
	}
	add(0, 1, "c", 1, 1)
	add(0, 5, "t", 0, 0)
	add(0, 6, "c", 2, 20)
	add(0, 7, "u", 2, 10) // Its order value is lower.
	add(0, 8, "c", 3, 1)
	add(0, 9, "d", 3, 1)
	add(1, 2, "c", 4, 1) // It is older than the truncate.
	add(1, 6, "c", 5, 50)
	result, err := Run(t.Context(), cfg, nil, records)
	if err != nil || len(result.Tables) != 1 || len(result.DeadLetters) > 0 {
		t.Fatalf("got %+v and %v", result, err)
	}
	table := result.Tables[0]
	var got []string
	for _, change := range table.Keyed.Changes {
		got = append(got, fmt.Sprint(change.Op, change.Key, change.Live))
	}
	for batch, err := range table.Rows {
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, "v="+batch.Column(1).ValueStr(0))
	}
	got = append(got, fmt.Sprint(table.RowCount, table.Keyed.Upserts, table.Keyed.Deletes, table.Keyed.Truncates))
	want := []string{
		"upsert[1] false", "truncate[] false", "upsert[2] true", "upsert[2] false", "upsert[3] false",
		"delete[3] false", "upsert[4] false", "upsert[5] true", "v=20", "v=50", "2 6 1 1",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}
