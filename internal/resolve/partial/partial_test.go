package partial

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/tablefmt"
)

func insert(text string) record {
	return record{id: 1, op: "I", sent: object{"text": text}, rank: at(3, 0), offset: 7}
}

func update(left ...string) record {
	return record{id: 1, op: "U", left: left, rank: at(9, 1), offset: 20}
}

// expectCopy completes one job, and compares some columns of its copy, as JSON.
func (l *lake) expectCopy(job Job, want map[string]string) Row {
	l.t.Helper()
	replaced, files, err := l.complete(Options{}, job)
	must(l.t, err)
	if !replaced[0] || len(files) != 1 || files[0].SchemaID != l.table.Schema.ID {
		l.t.Fatalf("replaced %v by %v", replaced, files)
	}
	row := l.read(files[0].Path)[0]
	for name, text := range want {
		got, err := json.Marshal(row[name])
		must(l.t, err)
		if string(got) != text {
			l.t.Fatalf("%s is %s, want %s", name, got, text)
		}
	}
	return Row{File: &files[0], Rank: job.Live.Rank}
}

func TestACopyKeepsItsOriginAndNamesTheSender(t *testing.T) {
	l := newLake(t)
	rows := l.write(2, insert("long"), update("text"))
	completed := l.expectCopy(Job{Live: rows[1], Others: rows[:1]}, map[string]string{
		"text":   `"long"`,
		"_kafka": `{"offset":20,"partition":1,"timestamp":null,"topic":"t"}`,
		"_cdc": `{"inherited":[{"column":"text","log_position":"Aw==","offset":7,"order_value":null,"partition":0,` +
			`"timestamp_ms":1,"topic":"t"}],"op":"U","unchanged":null}`,
	})

	replaced, files, err := l.complete(Options{}, Job{Live: completed, Others: l.write(1, insert("long"))})
	if err != nil || replaced[0] || len(files) > 0 {
		t.Fatalf("the same record again: replaced %v by %v, %v", replaced, files, err)
	}
}

func TestAReplayedUpdateTakesTheValueOfTheRowThatItReplaces(t *testing.T) {
	l := newLake(t)
	replayed := update("text")
	replayed.rank, replayed.offset = at(1, 0), 2
	rows := l.write(2, insert("long"), replayed)
	l.expectCopy(Job{Live: rows[1], Others: rows[:1]}, map[string]string{"text": `"long"`})
}

func TestAValueThatNoRowHasStopsTheTask(t *testing.T) {
	l := newLake(t)
	movedKey := update("text")
	movedKey.op = "I"
	rows := l.write(3, insert("secret"), update("text"), movedKey)
	for why, job := range map[string]Job{
		"arrives from another partition": {Live: rows[1]},
		"primary key has changed":        {Live: rows[2], Others: rows[:1]},
	} {
		_, _, err := l.complete(Options{}, job)
		for _, part := range []string{why, "offset 20 of t/1", `"text"`, "REPLICA IDENTITY", "debezium.unavailable"} {
			if !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), part) {
				t.Errorf("got %v, want %q", err, part)
			}
		}
		replaced, files, err := l.complete(Options{NullUnavailable: true}, job)
		if err != nil || replaced[0] || len(files) > 0 {
			t.Errorf("with NULL allowed: replaced %v by %v, %v", replaced, files, err)
		}
	}
}

func TestColumnsMayChangeBetweenTheFiles(t *testing.T) {
	for name, test := range map[string]struct {
		// before changes the table before the update is written, and after once it has been.
		before, after func(*lake)
		left          []string
		want          map[string]string
	}{
		"added": {
			before: func(l *lake) { l.addColumn("new") }, left: []string{"new", "text"},
			want: map[string]string{"new": "null", "text": `"long"`},
		},
		"not yet added": {left: []string{"new", "text"}, want: map[string]string{"text": `"long"`}},
		"renamed, and its name taken": {
			after: func(l *lake) { l.rename("text", "body"); l.addColumn("text") }, left: []string{"text"},
			want: map[string]string{"body": `"long"`, "text": "null"},
		},
		"renamed and retyped": {
			after: func(l *lake) { l.rename("text", "body"); l.retype("body") }, left: []string{"text"},
			want: map[string]string{"body": `"long"`},
		},
		"dropped": {
			after: func(l *lake) {
				l.evolve(func(all []iceberg.NestedField) []iceberg.NestedField { return slices.Delete(all, 2, 3) })
			},
			left: []string{"tags", "text"}, want: map[string]string{"text": `"long"`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLake(t)
			first := l.write(1, insert("long"))
			if test.before != nil {
				test.before(l)
			}
			second := l.write(1, update(test.left...))
			if test.after != nil {
				test.after(l)
			}
			l.expectCopy(Job{Live: second[0], Others: first}, test.want)
		})
	}
}

func TestACopyOfARewrittenRowOfVersion3HasNoRowID(t *testing.T) {
	l := newLake(t)
	l.table.FormatVersion = 3
	plain := l.table.Schema
	l.table.Schema = iceberg.NewSchema(plain.ID, append(slices.Clone(plain.Fields()), iceberg.RowID())...)
	open := update("text")
	open.sent = object{iceberg.RowID().Name: 44}
	rows := l.write(2, insert("long"), open)
	l.table.Schema = plain
	l.expectCopy(Job{Live: rows[1], Others: rows[:1]}, map[string]string{"text": `"long"`, "_row_id": "null"})
}

// largeRows returns inserts whose text and tags do not compress.
func largeRows(n, size int) (records []record) {
	random := rand.NewChaCha8([32]byte{})
	noise := func() string {
		data := make([]byte, size/2)
		_, _ = random.Read(data)
		return hex.EncodeToString(data)
	}
	for id := range n {
		sent := object{"text": noise(), "tags": []string{noise()}}
		records = append(records, record{id: id, op: "I", sent: sent, rank: at(0, 0), offset: int64(id)})
	}
	return records
}

func TestOnlyTheWantedRowGroupsAndColumnsAreRead(t *testing.T) {
	l := newLake(t)
	records := largeRows(40, 32<<10)
	old := l.write(4, records...)
	l.expectCopy(Job{Live: l.write(1, update("text"))[0], Others: old[21:22]},
		map[string]string{"text": `"` + records[21].sent["text"].(string) + `"`})
	// A column chunk is a twentieth of the file, and is read once more for its checksums.
	if size := len(l.files[old[0].File.Path]); l.bytesRead > size/6 {
		t.Fatalf("read %d bytes of %d", l.bytesRead, size)
	}
}

func TestValuesBeyondMemoryGoThroughTheDisk(t *testing.T) {
	l := newLake(t)
	records := largeRows(40, 32<<10)
	old := l.write(40, records...)
	var updates []record
	for id := range slices.Backward(records) {
		updates = append(updates, record{id: id, op: "U", left: []string{"text"}, rank: at(1, 0), offset: 99})
	}
	var jobs []Job
	for i, row := range l.write(40, updates...) {
		jobs = append(jobs, Job{Live: row, Others: []Row{old[updates[i].id]}})
	}
	const memory = 1 << 20
	if _, _, err := l.complete(Options{Memory: memory, SpillDir: t.TempDir() + "/missing"}, jobs...); err == nil {
		t.Fatal("all values were kept in memory")
	}
	_, files, err := l.complete(Options{Memory: memory, SpillDir: t.TempDir()}, jobs...)
	must(t, err)
	copies := 0
	for _, file := range files {
		if file.Rows*32<<10 > memory/2 {
			t.Errorf("%d rows waited for one file", file.Rows)
		}
		for _, row := range l.read(file.Path) {
			copies++
			if id := int(row["id"].(float64)); row["text"] != records[id].sent["text"] {
				t.Errorf("key %d has another's value", id)
			}
		}
	}
	if copies != len(records) {
		t.Fatalf("%d copies", copies)
	}
}

func TestAMissingFileIsNamed(t *testing.T) {
	l := newLake(t)
	old, updated := l.write(1, insert("long")), l.write(1, update("text"))
	delete(l.files, old[0].File.Path)
	_, _, err := l.complete(Options{}, Job{Live: updated[0], Others: old})
	if unread, ok := errors.AsType[*scan.Error](err); !ok || unread.Path != old[0].File.Path || !unread.Lasting {
		t.Fatal(err)
	}
}

func TestACopyInheritsWhatWasRescuedFromItsColumns(t *testing.T) {
	l := newLake(t)
	l.evolve(func(fields []iceberg.NestedField) []iceberg.NestedField {
		return append(fields, tablefmt.RescuedField(tablefmt.RescuedColumn, l.table.LastFieldID))
	})
	first, newer, last := insert("long"), update("text", "past"), update("tags", "past")
	first.sent["_rescued"] = object{"tags[0]": "1", "attrs.k": "2", "past.a": "3", "tagsX": "4"}
	last.sent = object{"_rescued": object{"text": "5"}}
	newer.rank, newer.offset = at(6, 0), 8
	rows := l.write(1, first, last)
	completed := l.expectCopy(Job{Live: rows[1], Others: rows[:1]}, map[string]string{
		"_rescued": `[{"key":"text","value":"5"},{"key":"tags[0]","value":"1"},{"key":"past.a","value":"3"}]`,
	})

	// A delayed record has a newer value for tags, which fits.
	newer.sent = object{"tags": []string{"a"}}
	l.expectCopy(Job{Live: completed, Others: l.write(1, newer)}, map[string]string{
		"tags": `["a"]`, "_rescued": `[{"key":"text","value":"5"},{"key":"past.a","value":"3"}]`,
	})
}
