package verify

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/service"
)

func TestRowsDeadLettersTombstonesAndTransactions(t *testing.T) {
	w := newWorld(t, 3)
	w.send(0, "rrdt")
	w.transact(kgo.TryCommit, "rd")
	w.transact(kgo.TryAbort, "rrr")
	w.send(1, "trr")
	w.land()
	w.send(0, "rrr")
	if account := w.expect(Counts{Row: 5, DeadLetter: 2, Dropped: 2, Marker: 2, Aborted: 3}); len(account.Notes) > 0 {
		t.Errorf("notes: %q", account.Notes)
	}

	marker, aborted := w.appendRow(rows, 6, 6), w.appendRow(letters, 8, 7)
	w.expect(Counts{Row: 5, DeadLetter: 2, Dropped: 2, Marker: 1, Aborted: 2, Unexpected: 2},
		finding(Unexpected, 0, 6, 7, LandedNo, 0, marker), finding(Unexpected, 0, 8, 9, LandedNo, 0, aborted))
}

func TestBadRecordsAreDroppedOnlyIfTheRuleSaysSo(t *testing.T) {
	w := newWorld(t, 1, "dead-letters", "drop", "columns-rescue", "false")
	w.send(0, "rdrr")
	must(w.client.ProduceSync(t.Context(),
		&kgo.Record{Topic: clicks, Value: []byte(`{"id":{"not":"a number"}}`)}).FirstErr())
	w.land()
	w.expect(Counts{Row: 3, Dropped: 2})

	lost := w.loseIDs(2)
	w.expect(Counts{Row: 2, Dropped: 2, Missing: 1}, finding(Missing, 0, 2, 3, LandedYes, w.landing(0, 2), lost))

	w.configure("dead-letters", "table")
	w.expect(Counts{Row: 2, Missing: 3}, finding(Missing, 0, 1, 2, LandedNo, 0, 0),
		finding(Missing, 0, 2, 3, LandedYes, w.landing(0, 2), lost), finding(Missing, 0, 4, 5, LandedNo, 0, 0))
}

func TestBeforeTheStartAndSkipped(t *testing.T) {
	w := newWorld(t, 1, "start", epoch.Add(3*time.Second).Format(time.RFC3339))
	w.send(0, "rrrrr")
	w.land()
	w.send(0, "rrrrd")
	w.move(control.Skip, control.Offsets{0: 8})
	w.land()
	w.expectNote(w.expect(Counts{BeforeStart: 3, Row: 3, Skipped: 3, DeadLetter: 1}),
		"began above offsets that Kafka still holds")

	// The dead-letter table's start is later, and must hide nothing.
	w.loseIDs(3)
	if account := get(w.run(Period{}, 0))[0]; account.Counts[Missing] != 1 {
		t.Errorf("counts: %v", account.Counts)
	}
}

func TestRetentionHidesRecordsButNotRepeats(t *testing.T) {
	w := newWorld(t, 1)
	w.send(0, "rtrd")
	w.land()
	w.send(0, "trr")
	w.land()
	must(w.cluster.DeleteRecords(clicks, 0, 4))
	w.expectNote(w.expect(Counts{Row: 4, DeadLetter: 1, Deleted: 1, Dropped: 1}), "cannot be told")

	first, second := w.appendRow(rows, 2, 2), w.appendRow(rows, 6, 6)
	account := w.expect(Counts{Row: 2, DeadLetter: 1, Deleted: 1, Dropped: 1, Repeated: 2},
		finding(Repeated, 0, 2, 3, LandedYes, w.landing(0, 2), first),
		finding(Repeated, 0, 6, 7, LandedYes, w.landing(0, 6), second))
	w.expectNote(account, "a replay cannot repair")
	if !maps.Equal(account.ReplayFrom, control.Offsets{0: 6}) {
		t.Errorf("replay from %v, want the first offset that Kafka still has", account.ReplayFrom)
	}
}

func TestRetentionThatBitesDuringTheRun(t *testing.T) {
	w := newWorld(t, 1)
	w.send(0, "trtr")
	w.land()
	w.cluster.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		w.cluster.DropControl()
		w.cluster.SleepControl(func() { must(w.cluster.DeleteRecords(clicks, 0, 2)) })
		return nil, nil, false
	})
	w.expect(Counts{Row: 2, Deleted: 1, Dropped: 1})
}

func TestCompaction(t *testing.T) {
	w := newWorld(t, 1)
	must(w.cluster.DeleteTopic(clicks))
	must(w.cluster.CreateTopic(clicks, 1, map[string]string{"cleanup.policy": "compact"}))
	w.send(0, "rk")
	w.land()
	w.send(0, "kkkr")
	w.send(0, "r")
	w.cluster.Compact()
	w.land()
	w.expect(Counts{Row: 5, Compacted: 2})

	added := w.appendRow(rows, 0, 0)
	w.expectNote(w.expect(Counts{Row: 4, Compacted: 2, Repeated: 1},
		finding(Repeated, 0, 0, 1, LandedYes, w.landing(0, 0), added)), "for good")
}

func TestAPeriod(t *testing.T) {
	w := newWorld(t, 2)
	w.send(0, "rrrrrrrr")
	w.send(1, "rd")
	w.land()
	lost := w.loseIDs(5)
	at := func(number int) time.Time { return epoch.Add(time.Duration(number) * time.Second) }

	w.expectIn(Period{Since: at(6)}, Counts{Row: 3, DeadLetter: 1})
	w.expectIn(Period{Until: at(5)}, Counts{Row: 5})
	w.expectIn(Period{Since: at(100)}, Counts{})
	w.expectIn(Period{Since: at(5), Until: at(9)}, Counts{Row: 3, Missing: 1},
		finding(Missing, 0, 5, 6, LandedYes, w.landing(0, 5), lost))

	// Kafka cannot say where these periods begin, but the rows can.
	added := w.appendRow(rows, 2, 2)
	must(w.cluster.DeleteRecords(clicks, 0, 6))
	w.expectIn(Period{Since: at(1), Until: at(4)}, Counts{Row: 2, Repeated: 1},
		finding(Repeated, 0, 2, 3, LandedYes, w.landing(0, 2), added))
	w.expectIn(Period{Since: at(3), Until: at(8)}, Counts{Row: 4, Deleted: 1})
}

func TestAPeriodLeavesOlderFilesUnread(t *testing.T) {
	w := newWorld(t, 1)
	w.send(0, "rrr")
	w.land()
	loaded := get(w.other.LoadTable(t.Context(), strings.Split(rows, ".")))
	old := get(loaded.Scan().PlanFiles(t.Context()))[0].File.FilePath()
	w.send(0, "rr")
	w.land()
	must(os.Remove(strings.TrimPrefix(old, "file://")))
	w.expectIn(Period{Since: epoch.Add(3 * time.Second)}, Counts{Row: 2})
	w.expectError(filepath.Base(old))
}

func TestEachTableAndTopicHasItsOwnAccount(t *testing.T) {
	w := newWorld(t, 1)
	must(w.cluster.CreateTopic("views", 1, nil))
	file := filepath.Join(t.TempDir(), "icefence.yaml")
	must(os.WriteFile(file, []byte("pipelines:\n  all: {topic: [clicks, views], table: web.clicks}\n"+
		"  copy: {topic: clicks, table: web.copy}\n"), 0o600))
	delete(w.flags, "topic")
	delete(w.flags, "table")
	load := func() {
		cfg, _, err := config.Load(config.Sources{Flags: w.flags, File: file})
		w.cfg = get(cfg, err)
	}
	load()
	w.send(0, "rrd")
	must(w.client.ProduceSync(t.Context(), w.records("views", 0, "rrrr")...).FirstErr())
	w.land()
	w.loseIDs(3)

	summary := func() (lines []string) {
		for _, a := range get(w.run(Period{}, 0)) {
			lines = append(lines,
				fmt.Sprint(a.Table, " ", a.Topic, " ", a.Counts[Row], a.Counts[DeadLetter], a.Counts.Problems()))
		}
		return lines
	}
	for _, test := range [][3]string{
		{"group", "sink", "web.clicks clicks 2 1 0; web.clicks views 3 0 1; web.copy clicks 2 1 0"},
		{"topic", "clicks", "web.clicks clicks 2 1 0; web.copy clicks 2 1 0"},
		{"table", "web.copy_dead_letters", "web.copy clicks 2 1 0"},
	} {
		w.flags[test[0]] = test[1]
		load()
		if got := strings.Join(summary(), "; "); got != test[2] {
			t.Errorf("with --%s %s: %s, want %s", test[0], test[1], got, test[2])
		}
	}
}

func TestBesideARunningSink(t *testing.T) {
	w := newWorld(t, 2, "interval", "100ms")
	w.send(0, "rd")
	sink := w.start(service.Coordinator | service.Worker)
	defer func() { must(sink.Stop()) }()
	w.catchUp(sink)
	members := w.cluster.GroupInfo("sink").Epoch

	var producer sync.WaitGroup
	done := make(chan struct{})
	producer.Go(func() {
		for tick := time.Tick(10 * time.Millisecond); ; <-tick {
			select {
			case <-done:
				return
			default:
				w.send(int32(w.sent%2), "rrdtr")
			}
		}
	})
	for frontiers := map[int64]bool{}; len(frontiers) < 5; {
		account := get(w.run(Period{}, time.Minute))[0]
		frontiers[account.Offsets] = true
		if account.Counts.Problems() > 0 {
			t.Errorf("findings: %+v", account.Findings)
		}
	}
	close(done)
	producer.Wait()
	if now := w.cluster.GroupInfo("sink").Epoch; now != members {
		t.Errorf("the group rebalanced: epoch %d, then %d", members, now)
	}
}

func TestItOnlyReads(t *testing.T) {
	w := newWorld(t, 1)
	w.send(0, "rr")
	w.land()
	w.cluster.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		switch key := kmsg.Key(request.Key()); key {
		case kmsg.ApiVersions, kmsg.Metadata, kmsg.FindCoordinator, kmsg.OffsetFetch, kmsg.ListOffsets, kmsg.Fetch:
		default:
			t.Errorf("it sent %s", key.Name())
		}
		return nil, nil, false
	})
	w.expect(Counts{Row: 2})
}

func TestRowsFromTheFrontierOnAreLeftAlone(t *testing.T) {
	w := newWorld(t, 1)
	w.send(0, "rr")
	w.land()
	behind := w.mark()
	w.send(0, "rr")
	w.land()
	w.appendRow(rows, 2, 2)
	w.appendJSON(rows, `[{"id":99}]`)
	w.commitMark(behind)
	w.expectNote(w.expect(Counts{Row: 2}), "name no offset")
}

func TestSomeoneElsesOffsetIsNotBelieved(t *testing.T) {
	w := newWorld(t, 1)
	w.send(0, "rr")
	w.land()
	w.send(0, "rrr")
	// A reset to the end, by a tool that keeps the old metadata.
	w.commitOffset(5, w.mark().Encode())
	w.expectNote(w.expect(Counts{Row: 2}), "stored in the tables")
}

func TestAReplayBetweenTheFrontierAndThePin(t *testing.T) {
	w := newWorld(t, 1)
	w.send(0, "rrrr")
	w.land()
	before := w.mark()
	w.move(control.Replay, control.Offsets{0: 1})
	after := w.mark()
	w.commitMark(before)
	w.expectError("under way")

	looks := 0
	w.cluster.ControlKey(kmsg.OffsetFetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		looks++
		if looks == 2 {
			w.cluster.DropControl()
			w.cluster.SleepControl(func() { w.commitMark(after) })
		}
		return nil, nil, false
	})
	w.expect(Counts{Row: 1})
}

func TestRowsOfAnEarlierIncarnation(t *testing.T) {
	w := newWorld(t, 1)
	w.send(0, "rrrr")
	w.land()
	must(w.cluster.DeleteTopic(clicks))
	must(w.cluster.CreateTopic(clicks, 1, nil))
	w.client = w.newClient()
	w.send(0, "r")
	w.transact(kgo.TryCommit, "rr")
	w.expectError("icefence offsets restart --topic clicks")

	w.move(control.Restart, nil)
	w.land()
	w.expectNote(w.expect(Counts{Row: 3, Marker: 1}), "before the topic was restarted, which were left out: 4")

	lost := w.loseIDs(5)
	account := w.expect(Counts{Row: 2, Marker: 1, Missing: 1},
		finding(Missing, 0, 1, 2, LandedYes, w.landing(0, 1), lost))
	w.expectNote(account, "replay into a new table")
	if len(account.ReplayFrom) > 0 {
		t.Errorf("it offers a replay from %v, which would be refused", account.ReplayFrom)
	}
}

func TestWhatCannotBeVerified(t *testing.T) {
	w := newWorld(t, 1)
	w.expectError("group sink has committed nothing")
	w.send(0, "rd")
	w.land()

	mark := w.mark()
	w.commitOffset(2, strings.Replace(mark.Encode(), "[]", `["teleport"]`, 1))
	w.expectError("newer icefence")
	ahead := mark
	ahead.Offset = 9
	w.commitMark(ahead)
	w.expectError("truncated")
	w.commitMark(mark)

	w.configure("topic", "clocks")
	w.expectError("topic clocks: it does not exist")
	w.configure("topic", clicks, "table", "web.clocks")
	w.expectError("table web.clocks does not exist")
	w.configure("table", letters)
	w.expectError("give --table web.clicks")
	w.configure("table", rows)
}

func TestWithoutTheOriginColumnCountsAreCompared(t *testing.T) {
	w := newWorld(t, 2)
	w.send(0, "rrdt")
	w.transact(kgo.TryAbort, "rr")
	w.send(1, "r")
	w.land()
	w.commitAsOtherEngine(rows, func(tx *icetable.Transaction, _ *iceberg.Schema) error {
		return tx.UpdateSchema(true, false).DeleteColumn([]string{"_kafka"}).Commit()
	})
	w.configure("drop-if", "value.id == 8")
	w.send(1, "rrr")
	w.land()
	w.expectNote(w.expect(Counts{Row: 5, DeadLetter: 1, Dropped: 2, Aborted: 2, Marker: 1}),
		"only counts were compared")

	// By other rules, the second run lost a record, and then the first took one too many.
	w.configure("drop-if", "value.id < 0")
	account := w.expect(Counts{Row: 5, Missing: 1, DeadLetter: 1, Dropped: 1, Aborted: 2, Marker: 1})
	if len(account.Miscounts) != 1 || account.ReplayFrom != nil {
		t.Errorf("miscounts %+v, replay from %v", account.Miscounts, account.ReplayFrom)
	}
	w.configure("drop-if", "value.id in [0, 8]")
	w.expect(Counts{Row: 3, Repeated: 1, DeadLetter: 1, Dropped: 3, Aborted: 2, Marker: 1})

	w.configure("drop-if", "value.id == 8")
	w.deleteIDs(1)
	w.expectNote(get(w.run(Period{}, 0))[0], "Other engines have since")
}

func TestFailedFetchesAreRetriedAndNeverPassForGaps(t *testing.T) {
	w := newWorld(t, 1)
	w.send(0, "rtr")
	w.land()
	w.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.NotLeaderForPartition, Count: 2})
	w.expect(Counts{Row: 2, Dropped: 1})
	w.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.NotLeaderForPartition, Count: -1})
	w.expectError("cannot read offset 0 of partition 0")
}
