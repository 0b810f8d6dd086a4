package ledger

import (
	"maps"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/icefence/icefence/control"
)

type offsets = control.Offsets

func ranges(spans ...control.Span) []control.Range {
	var all []control.Range
	for _, span := range spans {
		all = append(all, control.Range{Partition: span.Partition, From: span.From, To: span.To})
	}
	return all
}

func TestHasNeedsEveryPartition(t *testing.T) {
	topic := Topic{Ledger: offsets{0: 10, 1: 5}}
	same(t, true, topic.Has(ranges(control.Span{Partition: 0, From: 3, To: 10},
		control.Span{Partition: 1, From: 0, To: 4})))
	same(t, false, topic.Has(ranges(control.Span{Partition: 0, From: 3, To: 10},
		control.Span{Partition: 1, From: 0, To: 6})))
	same(t, false, topic.Has(ranges(control.Span{Partition: 2, From: 0, To: 1})))
}

func TestTake(t *testing.T) {
	for name, test := range map[string]struct {
		before, starts, after offsets
		report, taken         []control.Span
		refusal               string
	}{
		"a first report, from offset 0": {
			report: []control.Span{{Partition: 0, From: 0, To: 3}},
			taken:  []control.Span{{Partition: 0, From: 0, To: 3}}, after: offsets{0: 3}},
		"one that continues the ledger": {
			before: offsets{0: 3, 1: 8}, report: []control.Span{{Partition: 0, From: 3, To: 5}},
			taken: []control.Span{{Partition: 0, From: 3, To: 5}}, after: offsets{0: 5, 1: 8}},
		"a ledger that lags": {
			before: offsets{0: 3}, report: []control.Span{{Partition: 0, From: 70, To: 75}},
			taken: []control.Span{{Partition: 0, From: 70, To: 75}}, after: offsets{0: 75}},
		"a worker that skipped to the ledger": {
			before: offsets{0: 4}, starts: offsets{0: 4}, report: []control.Span{{Partition: 0, From: 0, To: 6}},
			taken: []control.Span{{Partition: 0, From: 4, To: 6}}, after: offsets{0: 6}},
		"a partition that was skipped whole keeps its ledger": {
			before: offsets{0: 9}, starts: offsets{0: 9},
			report: []control.Span{{Partition: 0, From: 0, To: 6}, {Partition: 1, From: 0, To: 2}},
			taken:  []control.Span{{Partition: 1, From: 0, To: 2}}, after: offsets{0: 9, 1: 2}},
		"an overlap in one partition refuses all": {
			before: offsets{1: 4}, report: []control.Span{{Partition: 0, From: 0, To: 6}, {Partition: 1, From: 3,
				To: 6}}, refusal: "partition 1 up to offset 4, and the report's rows start at 3"},
		"a ledger that has moved on since the worker skipped": {
			before: offsets{0: 5}, starts: offsets{0: 4}, report: []control.Span{{Partition: 0, From: 0, To: 6}},
			refusal: "up to offset 5, and the report's rows start at 4"},
		"a worker that skipped what the table lacks": {
			before: offsets{0: 2}, starts: offsets{0: 4}, report: []control.Span{{Partition: 0, From: 0, To: 6}},
			refusal: "only up to offset 2, and the worker skipped to 4"},
	} {
		t.Run(name, func(t *testing.T) {
			topic := Topic{Ledger: maps.Clone(test.before)}
			taken, err := topic.Take(ranges(test.report...), test.starts)
			same(t, test.taken, taken)
			if test.refusal == "" {
				same(t, nil, err)
				same(t, test.after, topic.Ledger)
				return
			}
			if err == nil || !strings.Contains(err.Error(), test.refusal) {
				t.Fatalf("got %v, want a refusal with %q", err, test.refusal)
			}
			same(t, test.before, topic.Ledger)
		})
	}
}

func TestNoSeriesOfReportsIsTakenTwice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var topic Topic
		seen := map[[2]int64]bool{}
		for range rapid.IntRange(1, 20).Draw(t, "reports") {
			var report []control.Range
			starts := offsets{}
			for partition := range int32(2) {
				from := max(0, topic.Ledger[partition]+rapid.Int64Range(-3, 3).Draw(t, "from"))
				report = append(report, control.Range{
					Partition: partition, From: from, To: from + rapid.Int64Range(1, 4).Draw(t, "length"),
				})
				if rapid.Bool().Draw(t, "skips") {
					starts[partition] = topic.Ledger[partition] + rapid.Int64Range(-1, 1).Draw(t, "start")
				}
			}
			spans, err := topic.Take(report, starts)
			if err == nil && !topic.Has(report) {
				t.Fatalf("%v does not have %v, which it took", topic.Ledger, report)
			}
			for _, span := range spans {
				for offset := span.From; offset < span.To; offset++ {
					key := [2]int64{int64(span.Partition), offset}
					if seen[key] {
						t.Fatalf("it took %v twice", key)
					}
					seen[key] = true
				}
			}
		}
	})
}

func TestApply(t *testing.T) {
	before := func() Topic {
		return Topic{
			ClusterID: "c", TopicID: "t", Generation: 1, Ledger: offsets{0: 20, 1: 8}, Frontier: offsets{0: 20, 1: 10},
			Start: offsets{0: 5, 1: 5}, Skipped: []control.Span{{Partition: 0, From: 6, To: 8},
				{Partition: 0, From: 12, To: 14}, {Partition: 1, From: 6, To: 7}}, Damaged: true,
		}
	}
	for name, test := range map[string]struct {
		kind           control.MoveKind
		cluster, topic string
		to             offsets
		want           func(*Topic)
	}{
		"a replay lowers the ledger and forgets what it reads again": {control.Replay, "c", "t",
			offsets{0: 7, 1: 2}, func(t *Topic) {
				t.Ledger, t.Start, t.Skipped, t.Damaged = offsets{0: 7, 1: 2}, offsets{0: 5, 1: 2},
					[]control.Span{{Partition: 0, From: 6, To: 7}}, false
			}},
		"a replay keeps the ledger of a partition whose rows it keeps": {control.Replay, "c", "t",
			offsets{0: 15}, func(t *Topic) {
				t.Ledger[0], t.Damaged = 15, false
			}},
		"a skip is listed and passed, and mends nothing": {control.Skip, "c", "t",
			offsets{0: 20, 1: 30}, func(t *Topic) {
				t.Ledger[1], t.Skipped = 30, append(t.Skipped, control.Span{Partition: 1, From: 10, To: 30})
			}},
		"a restart after a truncation lowers that partition": {control.Restart, "c", "t",
			offsets{0: 15, 1: 10}, func(t *Topic) {
				t.Ledger[0], t.Restarted, t.Damaged = 15, true, false
			}},
		"a restart on a new topic begins afresh": {control.Restart, "c", "new", offsets{0: 0}, func(t *Topic) {
			*t = Topic{ClusterID: "c", TopicID: "new", Start: offsets{0: 0}, Restarted: true}
		}},
		"so does one on another cluster": {control.Restart, "mirror", "t", offsets{0: 3}, func(t *Topic) {
			*t = Topic{ClusterID: "mirror", TopicID: "t", Start: offsets{0: 3}, Restarted: true}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			move := &control.Move{
				Kind: test.kind, TopicID: test.topic, Generation: 2, From: offsets{0: 20, 1: 10}, To: test.to,
			}
			got, want := before(), before()
			got.Apply(move, test.cluster)
			test.want(&want)
			want.Generation, want.Frontier, want.Move = 2, test.to, move
			same(t, want, got)
		})
	}
}

func TestTheListOfSkipsIsBounded(t *testing.T) {
	var topic Topic
	for i := range int64(maxSkipped + 10) {
		topic.Apply(&control.Move{Kind: control.Skip, From: offsets{0: 2 * i}, To: offsets{0: 2*i + 1}}, "")
	}
	same(t, maxSkipped, len(topic.Skipped))
	same(t, control.Span{Partition: 0, From: 20, To: 21}, topic.Skipped[0])
}

func TestASkipOfAWideTopicIsRememberedWhole(t *testing.T) {
	const partitions = 1000
	var topic Topic
	from, to := control.Offsets{}, control.Offsets{}
	for partition := range int32(partitions) {
		from[partition], to[partition] = 0, 10
	}
	topic.Apply(&control.Move{Kind: control.Skip, From: from, To: to}, "")
	from, to = to, maps.Clone(to)
	to[7]++
	topic.Apply(&control.Move{Kind: control.Skip, From: from, To: to}, "")
	same(t, partitions+1, len(topic.Skipped))
}
