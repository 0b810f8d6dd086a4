package verify

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/verify/keyfold"
)

const keyDeletes = "web.clicks_deletes"

func newKeyedWorld(t *testing.T, partitions int32, flags ...string) *world {
	return newWorld(t, partitions, append([]string{"key", "id"}, flags...)...)
}

// change sends one record for each word: "7" is a row of key 7, "7@3" gives it version 3, "-7" is a tombstone, and "x"
// is no JSON.
func (w *world) change(topic string, partition int32, words string) {
	var records []*kgo.Record
	for word := range strings.FieldsSeq(words) {
		record := w.records(topic, partition, "r")[0]
		id, version, versioned := strings.Cut(strings.TrimPrefix(word, "-"), "@")
		record.Key, record.Value = []byte(id), fmt.Appendf(nil, `{"id":%s}`, id)
		switch {
		case word[0] == '-':
			record.Value = nil
		case versioned:
			record.Value = fmt.Appendf(nil, `{"id":%s,"version":%s}`, id, version)
		}
		records = append(records, record)
	}
	must(w.client.ProduceSync(w.Context(), records...).FirstErr())
}

// appendKeyed adds a row that claims an offset of partition 0, with the timestamp of the record of that number.
func (w *world) appendKeyed(id, offset, number int) {
	w.appendJSON(rows, fmt.Sprintf(`[{"id":%d,"_kafka":{"topic":%q,"partition":0,"offset":%d,"timestamp":%q}}]`,
		id, clicks, offset, epoch.Add(time.Duration(number)*time.Second).Format(time.RFC3339)))
}

// expectKeys verifies, and demands these counts of keys. If no key is wrong, no offset may be.
func (w *world) expectKeys(want KeyCounts) *KeyAccount {
	w.Helper()
	return w.expectKeysIn(Period{}, want)
}

func (w *world) expectKeysIn(period Period, want KeyCounts) *KeyAccount {
	w.Helper()
	result, err := w.verify(period, time.Minute)
	if err != nil || len(result.Keys) != 1 {
		w.Fatalf("%d accounts of keys, error %v", len(result.Keys), err)
	}
	account := result.Keys[0]
	got := maps.Clone(account.Counts)
	maps.DeleteFunc(got, func(_ keyfold.Class, n int64) bool { return n == 0 })
	if diff := cmp.Diff(want, got); diff != "" {
		w.Errorf("counts of keys (-want +got):\n%s\nnotes: %q", diff, account.Notes)
	}
	if total := got.Sum(func(keyfold.Class) bool { return true }); total != account.Keys {
		w.Errorf("the counts add up to %d of %d keys", total, account.Keys)
	}
	for _, offsets := range result.Accounts {
		if want.Sum(keyfold.Class.IsProblem) == 0 && offsets.Counts.Problems() > 0 {
			w.Errorf("table %s has the offsets %v", offsets.Table, offsets.Counts)
		}
	}
	return account
}

func (w *world) expectKeyNote(account *KeyAccount, part string) {
	w.Helper()
	w.expectNote(&Account{Notes: account.Notes}, part)
}

func TestAKeyedTablesOffsetsAddUp(t *testing.T) {
	w := newKeyedWorld(t, 1, "dead-letters", "table")
	w.change(clicks, 0, "1 2 1 x -2 3 -9")
	w.land()
	w.expectKeyNote(w.expectKeys(KeyCounts{keyfold.Current: 2, keyfold.Deleted: 2}), "name no key")
	accounts := get(w.run(Period{}, 0))
	checkAccount(t, accounts[0], Counts{Row: 2, Superseded: 2, KeyDelete: 2, DeadLetter: 1})
	checkAccount(t, accounts[1], Counts{Row: 2, Dropped: 5})
	w.expectKeyNote(w.expectKeysIn(Period{Since: epoch.Add(5 * time.Second)},
		KeyCounts{keyfold.Current: 2, keyfold.Deleted: 2}), "do not narrow")

	lostLetter := w.lose(letters, iceberg.AlwaysTrue{})
	lostDelete := w.lose(keyDeletes, iceberg.EqualTo[int64](iceberg.Reference("_kafka.offset"), 4))
	added := w.appendJSON(keyDeletes, `[{"op":"T","_kafka":{"topic":"clicks","partition":0,"offset":5}}]`)
	accounts = get(w.run(Period{}, 0))
	checkAccount(t, accounts[0], Counts{Row: 2, Superseded: 2, KeyDelete: 2, Missing: 1},
		finding(Missing, 0, 3, 4, LandedYes, w.landingIn(letters, 0, 3), lostLetter))
	checkAccount(t, accounts[1], Counts{Row: 1, Dropped: 4, Missing: 1, Unexpected: 1},
		finding(Missing, 0, 4, 5, LandedYes, w.landingIn(keyDeletes, 0, 4), lostDelete),
		finding(Unexpected, 0, 5, 6, LandedNo, 0, added))

	w.configure("order", "version")
	w.expectError("its rows were chosen by `order")
	delete(w.flags, "key")
	delete(w.flags, "order")
	w.configure()
	w.expectError("is keyed, but the settings give it no key")
}

func TestKeysWhoseRecordsRetentionHasDeleted(t *testing.T) {
	w := newKeyedWorld(t, 2, "order", "version")
	w.change(clicks, 1, "4@1")
	w.change(clicks, 0, "1@1 2@9 3@1 -4 2@1 3@2")
	w.land()
	must(w.cluster.DeleteRecords(clicks, 0, 4))
	// Only the deletes table shows why key 4 has no row, and only key 2's row shows why its later record lost.
	account := w.expectKeys(KeyCounts{keyfold.Current: 1, keyfold.Deleted: 1, keyfold.RecordGone: 2})
	if account.Moved != 1 {
		t.Errorf("%d keys changed partition, want key 4", account.Moved)
	}

	w.loseIDs(3)
	w.appendKeyed(3, 2, 3)
	w.expectKeys(KeyCounts{keyfold.Stale: 1, keyfold.Deleted: 1, keyfold.RecordGone: 2})

	w.deleteIDs(2)
	w.deleteWhere(keyDeletes, iceberg.AlwaysTrue{})
	w.expectKeys(KeyCounts{keyfold.Stale: 1, keyfold.Edited: 1, keyfold.RecordGone: 2})
}

func TestKeysOfACompactedTopic(t *testing.T) {
	w := newKeyedWorld(t, 1)
	must(w.cluster.DeleteTopic(clicks))
	must(w.cluster.CreateTopic(clicks, 1, map[string]string{"cleanup.policy": "compact"}))
	w.change(clicks, 0, "1 2 3 1 -2")
	w.land()
	// These records lie above the ledger, and remove the winners of keys 1 and 2 from the topic.
	w.change(clicks, 0, "1 2")
	w.change(clicks, 0, "4")
	w.cluster.Compact()
	w.expectKeys(KeyCounts{keyfold.Current: 1, keyfold.Deleted: 1, keyfold.RecordGone: 1})

	w.appendKeyed(2, 1, 1)
	account := w.expectKeys(KeyCounts{keyfold.Current: 1, keyfold.Resurrected: 1, keyfold.RecordGone: 1})
	w.expectKeyNote(account, "a replay cannot repair")
}

func TestKeysThatOtherEnginesChanged(t *testing.T) {
	w := newKeyedWorld(t, 1)
	w.change(clicks, 0, "1 2 3 4 -4 5")
	w.land()
	w.deleteIDs(2)
	w.appendJSON(rows, `[{"id":4},{"id":8}]`)
	w.expectKeys(KeyCounts{keyfold.Current: 3, keyfold.Edited: 1, keyfold.NoOrigin: 2})

	w.loseIDs(1, 5)
	w.appendKeyed(6, 3, 3)
	w.appendKeyed(7, 100, 0)
	account := w.expectKeys(KeyCounts{
		keyfold.Current: 1, keyfold.Edited: 1, keyfold.NoOrigin: 2, keyfold.Missing: 2, keyfold.Unexpected: 2,
	})
	w.expectKeyNote(account, "could bring back rows")
	if from := account.ReplayFrom[clicks]; !maps.Equal(from, control.Offsets{0: 5}) {
		t.Errorf("a replay from %v, want one that leaves key 2 deleted", from)
	}
}

func TestKeysAfterASkipAndDuringAReplay(t *testing.T) {
	w := newKeyedWorld(t, 1)
	w.change(clicks, 0, "1 2 3 -2 3")
	w.land()
	w.change(clicks, 0, "1 4")
	w.move(control.Skip, control.Offsets{0: 7})
	w.expectKeys(KeyCounts{keyfold.Current: 1, keyfold.Deleted: 1, keyfold.Skipped: 2})

	w.move(control.Replay, control.Offsets{0: 3})
	w.expectKeys(KeyCounts{keyfold.Current: 1, keyfold.Replaying: 2})
	w.land()
	w.expectKeys(KeyCounts{keyfold.Current: 3, keyfold.Deleted: 1})
}

func TestKeysAfterARestart(t *testing.T) {
	w := newKeyedWorld(t, 1)
	w.change(clicks, 0, "1 2 3 4")
	w.land()
	must(w.cluster.DeleteTopic(clicks))
	must(w.cluster.CreateTopic(clicks, 1, nil))
	w.client = w.newClient()
	w.change(clicks, 0, "3 -2")
	w.move(control.Restart, nil)
	w.land()
	w.expectKeys(KeyCounts{keyfold.Current: 1, keyfold.Deleted: 1, keyfold.Restarted: 2})
	w.appendKeyed(2, 1, 1)
	w.expectKeys(KeyCounts{keyfold.Current: 1, keyfold.Resurrected: 1, keyfold.Restarted: 2})
}

func TestKeysThatSeveralTopicsFeed(t *testing.T) {
	const other = "taps"
	w := newKeyedWorld(t, 1, "topic", clicks+","+other)
	must(w.cluster.CreateTopic(other, 1, nil))
	w.change(clicks, 0, "1 2 3")
	w.change(other, 0, "1 -2 4")
	w.land()
	whole := KeyCounts{keyfold.Current: 3, keyfold.Deleted: 1}
	if account := w.expectKeys(whole); account.Moved != 2 {
		t.Errorf("%d keys changed partition, want keys 1 and 2", account.Moved)
	}
	w.cfg.Selection.Topics = []string{clicks}
	w.expectKeyNote(w.expectKeys(whole), "Topic taps was read too")
	w.configure("topic", clicks)
	w.expectKeyNote(w.expectKeys(KeyCounts{keyfold.Current: 1, keyfold.Deleted: 1, keyfold.RecordGone: 2}),
		"Its records count as gone")
}

func TestAKeyOfEveryType(t *testing.T) {
	types := map[string]string{
		"boolean": "true", "int": "-7", "decimal(9,2)": "-1.5", "decimal(30,2)": "-1.5", "date": `"1969-12-31"`,
		"time": `"10:15:30.5"`, "timestamp": `"2026-01-31T09:00:00"`, "timestamptz": `"2026-01-31T09:00:00Z"`,
		"uuid": `"123e4567-e89b-12d3-a456-426614174000"`, "binary": `"AP8="`, "fixed[2]": `"AP8="`,
		"string": `"é\u001b"`,
	}
	var names, hints, members []string
	for typ, value := range order.Of(types) {
		name := fmt.Sprint("c", len(names))
		names, hints = append(names, "k."+name), append(hints, fmt.Sprintf("k.%s: '%s'", name, typ))
		members = append(members, fmt.Sprintf("%q:%s", name, value))
	}
	w := newWorld(t, 1)
	settings := filepath.Join(t.TempDir(), "icefence.yaml")
	must(os.WriteFile(settings, fmt.Appendf(nil, "key: [%s]\nkey-format: json\norder: v\ncolumns:\n  types: {%s, %s}\n",
		strings.Join(names, ", "), strings.Join(hints, ", "), "v: 'decimal(9,2)'"), 0o600))
	cfg, _, err := config.Load(config.Sources{Flags: w.flags, File: settings, Needs: config.NeedKafka})
	w.cfg = get(cfg, err)
	key := fmt.Sprintf(`"k":{%s}`, strings.Join(members, ","))
	otherKey := strings.Replace(key, "true", "false", 1)
	records := w.records(clicks, 0, "rrtr")
	records[0].Value = fmt.Appendf(nil, `{%s,"v":-1.5}`, key)
	records[1].Value = fmt.Appendf(nil, `{%s,"v":1}`, otherKey)
	records[2].Key = fmt.Appendf(nil, "{%s}", otherKey)
	records[3].Value = fmt.Appendf(nil, `{%s,"v":-2.5}`, key)
	must(w.client.ProduceSync(w.Context(), records...).FirstErr())
	w.land()
	w.expectKeys(KeyCounts{keyfold.Current: 1, keyfold.Deleted: 1})

	must(w.cluster.DeleteRecords(clicks, 0, 3))
	account := w.expectKeys(KeyCounts{keyfold.RecordGone: 1, keyfold.Deleted: 1})
	const want = `0x00ff, true, 1969-12-31, -1.50, -1.50, 0x00ff, -7, "é\x1b", 10:15:30.5, 2026-01-31T09:00:00, ` +
		`2026-01-31T09:00:00Z, 123e4567-e89b-12d3-a456-426614174000`
	if got := account.Unverifiable[0].Key; got != want {
		t.Errorf("the key reads %s, want %s", got, want)
	}
}

func TestKeysAfterALateStartAndAFailedRecord(t *testing.T) {
	w := newKeyedWorld(t, 1, "start", "latest", "dead-letters", "table", "columns-rescue", "false")
	w.change(clicks, 0, "1 2")
	w.land()
	w.change(clicks, 0, `2@1 3@1 2@{"a":1}`)
	w.land()
	w.expectKeyNote(w.expectKeys(KeyCounts{keyfold.Current: 2}), "before the table's start")

	// The dead letter fits once its column is gone.
	w.commitAsOtherEngine(rows, func(tx *icetable.Transaction, _ *iceberg.Schema) error {
		return tx.UpdateSchema(true, true).DeleteColumn([]string{"version"}).Commit()
	})
	w.expectKeys(KeyCounts{keyfold.Current: 1, keyfold.DeadLetter: 1})

	// Another engine changes key 3 to 4.
	w.deleteIDs(3)
	w.appendKeyed(4, 3, 3)
	w.expectKeys(KeyCounts{keyfold.DeadLetter: 1, keyfold.Edited: 2})
}

func TestKeyedTablesOfAnyName(t *testing.T) {
	w := newKeyedWorld(t, 1, "topic", "a,a_deletes,a_dead_letters", "table", "web.{topic}")
	for _, topic := range w.cfg.Topics() {
		must(w.cluster.CreateTopic(topic, 1, nil))
		w.change(topic, 0, "1 2 1 -2")
	}
	w.land()
	result := get(w.verify(Period{}, 0))
	if len(result.Keys) != 3 || len(result.Accounts) != 6 {
		t.Fatalf("%d accounts of keys and %d of offsets", len(result.Keys), len(result.Accounts))
	}
	for _, account := range result.Accounts {
		if account.DeletesOf == "" {
			checkAccount(t, account, Counts{Row: 1, Superseded: 2, KeyDelete: 1})
		} else {
			checkAccount(t, account, Counts{Row: 1, Dropped: 3})
		}
	}
}
