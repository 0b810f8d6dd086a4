//go:build bench && linux

package bench

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/itest/internal/rig"
)

const keyColumn = "user_id"

// keyedRows is a kind of record that depends on its number and its key alone.
type keyedRows struct {
	columns []column
	json    func(seq, key int64) []byte
}

var (
	keyedClicks = keyedRows{withKey(clickColumns), func(seq, key int64) []byte {
		click := rig.Clicks.Event(seq)
		click.UserID = key
		return click.JSON()
	}}
	narrowRows = keyedRows{
		withKey([]column{{name: "seq", kind: long}, {name: keyColumn, kind: long}, {name: "balance", kind: long}}),
		func(seq, key int64) []byte {
			out := strconv.AppendInt(append(make([]byte, 0, 64), `{"seq":`...), seq, 10)
			out = strconv.AppendInt(append(out, `,"user_id":`...), key, 10)
			return append(strconv.AppendInt(append(out, `,"balance":`...), seq*key%100_003, 10), '}')
		},
	}
)

func withKey(columns []column) []column {
	columns = slices.Clone(columns)
	for i := range columns {
		columns[i].isKey = columns[i].name == keyColumn
	}
	return columns
}

// A keyedTable is a table, its topic, and what it must hold. A key's records all go to partition key%topicPartitions.
type keyedTable struct {
	table
	rows     keyedRows
	source   topic
	control  *rig.Control
	indexDir string
	// latest holds the number of each key's last record, or absent.
	latest []int64
}

const absent = -1

func newKeyedTable(t *testing.T, rows keyedRows) *keyedTable {
	tb := createTable(t, append(slices.Clip(rows.columns), kafkaColumn),
		iceberg.Properties{"format-version": strconv.Itoa(*formatVersion)})
	createTopic(t, tb.namespace, batchBytes)
	return &keyedTable{
		table: tb, rows: rows, source: topic{name: tb.namespace, events: &events{columns: rows.columns}},
		control: stack.WatchControl(t, tb.namespace), indexDir: t.TempDir(),
	}
}

func (k *keyedTable) keys() int64 { return int64(len(k.latest)) }

func (k *keyedTable) producer(t *testing.T, linger time.Duration) *producer {
	return newProducer(t, k.source.name, batchBytes, linger)
}

// send gives each record the key that is at some place among those of its partition.
func (k *keyedTable) send(p *producer, count int64, place func(seq int64) int64) {
	p.send(k.source.records, k.source.records+count, func(seq int64) ([]byte, []byte) {
		key := place(seq)*topicPartitions + seq%topicPartitions
		k.latest[key] = seq
		return strconv.AppendInt(nil, key, 10), k.rows.json(seq, key)
	})
	k.source.records += count
}

// update sends records with random keys.
func (k *keyedTable) update(p *producer, count int64) {
	k.send(p, count, func(seq int64) int64 {
		return int64(rand.NewPCG(3, uint64(seq+1)*0x9e3779b97f4a7c15).Uint64()>>1) % (k.keys() / topicPartitions)
	})
}

// grow loads a record for each key that the table lacks.
func (k *keyedTable) grow(t *testing.T, keys int64) {
	had, first, began := k.keys(), k.source.records, time.Now()
	if had == keys {
		return
	}
	k.latest = append(k.latest, make([]int64, keys-had)...)
	inserts := k.producer(t, time.Minute)
	k.send(inserts, keys-had, func(seq int64) int64 { return (had + seq - first) / topicPartitions })
	k.source.bytes += inserts.flush()
	sent := time.Now()
	must(t, k.start(t, "--once", "--interval", interval.String()).process.Wait(timeLimit(k.source)))
	t.Logf("sent %s new keys in %.0f s, and loaded them in %.0f s",
		whole(keys-had), sent.Sub(began).Seconds(), time.Since(sent).Seconds())
}

// liveRow returns nil for a key that has had no record.
func (k *keyedTable) liveRow(key int64) []byte {
	if k.latest[key] == absent {
		return nil
	}
	return k.rows.json(k.latest[key], key)
}

// check has DuckDB sum up which record each row came from.
func (k *keyedTable) check(t *testing.T) {
	const modulus = 1_000_003
	var rows, keys, seqs, pairs int64
	for key, seq := range k.latest {
		if seq != absent {
			rows, keys, seqs, pairs = rows+1, keys+int64(key), seqs+seq, pairs+int64(key)*seq%modulus
		}
	}
	want := []string{fmt.Sprintf("%d | %d | %d | %d", rows, keys, seqs, pairs)}
	got := k.current(t).ask(t,
		fmt.Sprintf("SELECT count(*), sum(user_id), sum(seq), sum(user_id * seq %% %d) FROM events", modulus))
	if !slices.Equal(got, want) {
		t.Fatalf("%s does not hold each key's last record: its count and sums are %q, want %q", k.name(), got, want)
	}
}

// writeLiveRows appends the rows that the table must hold to a new table without a key, in one commit.
func (k *keyedTable) writeLiveRows(t *testing.T) table {
	var keys []int64
	for key, seq := range k.latest {
		if seq != absent {
			keys = append(keys, int64(key))
		}
	}
	// In the order of the keys, the rows would compress better than the keyed table's can.
	slices.SortFunc(keys, func(a, b int64) int { return cmp.Compare(k.latest[a], k.latest[b]) })
	live := &events{name: k.namespace + "-live", value: func(i int64) []byte { return k.liveRow(keys[i]) }}
	source := live.topic(t, int64(len(keys)))
	tb := createTable(t, append(slices.Clip(clickColumns), kafkaColumn), nil)
	must(t, startIcefence(t, source, tb, "run", "--once", "--interval", "1h").Wait(timeLimit(source)))
	return tb
}
