package keyed_test

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/icefence/icefence/internal/protocol/keyed"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

func rank(partition int32, ms int64) keyed.Rank {
	return keyed.Rank{Topic: "t", Partition: partition, TimestampMs: ms}
}

func ordered(r keyed.Rank, value int64) keyed.Rank {
	r.Order = keyed.AppendOrderInt(nil, value)
	return r
}

func logged(r keyed.Rank, position byte) keyed.Rank {
	r.LogPosition = []byte{position}
	return r
}

func TestWhichRecordWins(t *testing.T) {
	for name, c := range map[string]struct {
		later, earlier keyed.Rank
		wins           bool
	}{
		"a lower order value loses":             {ordered(rank(0, 9), 1), ordered(rank(0, 1), 2), false},
		"a higher order value wins":             {ordered(rank(1, 1), 2), ordered(rank(0, 9), 1), true},
		"equal order values go by arrival":      {ordered(rank(0, 1), 2), ordered(rank(0, 9), 2), true},
		"one order value decides nothing":       {rank(0, 1), ordered(rank(0, 9), 2), true},
		"one partition ignores timestamps":      {rank(0, 1), rank(0, 9), true},
		"two partitions go by timestamp":        {rank(1, 1), rank(0, 9), false},
		"a timestamp outranks the log":          {logged(rank(0, 9), 1), logged(rank(1, 1), 2), true},
		"equal timestamps go by the log":        {logged(rank(1, 5), 1), logged(rank(0, 5), 2), false},
		"the higher partition breaks a tie":     {rank(1, 5), rank(0, 5), true},
		"the lower partition loses a tie":       {rank(0, 5), rank(1, 5), false},
		"a row without an origin loses to all":  {ordered(rank(0, -1), 1), ordered(keyed.Rank{}, 2), true},
		"another topic is another partition":    {keyed.Rank{Topic: "u", TimestampMs: 1}, rank(0, 9), false},
		"the higher topic outranks a partition": {keyed.Rank{Topic: "u", TimestampMs: 5}, rank(3, 5), true},
	} {
		if got := c.later.Beats(&c.earlier); got != c.wins {
			t.Errorf("%s: Beats is %t", name, got)
		}
	}
}

func TestOrderValuesSortAsTheirValues(t *testing.T) {
	var ints, floats, decimals, texts [][]byte
	for _, v := range []int64{math.MinInt64, -1, 0, 1, math.MaxInt64} {
		ints = append(ints, keyed.AppendOrderInt(nil, v))
		decimals = append(decimals, keyed.AppendOrderDecimal(nil, v, 0), keyed.AppendOrderDecimal(nil, v, 1<<63))
	}
	for _, v := range []float64{math.Inf(-1), -2.5, -1e-300, 0, 1e-300, 2.5, math.Inf(1)} {
		floats = append(floats, keyed.AppendOrderFloat(nil, v))
	}
	for _, v := range []string{"", "a", "ab", "b"} {
		texts = append(texts, keyed.AppendOrderBytes(nil, []byte(v)))
	}
	for _, values := range [][][]byte{ints, floats, decimals, texts} {
		for i, value := range values {
			if len(value) == 0 || (i > 0 && bytes.Compare(values[i-1], value) >= 0) {
				t.Errorf("value %d of %x is empty or out of order", i, values)
			}
		}
	}
	if !bytes.Equal(keyed.AppendOrderFloat(nil, math.Copysign(0, -1)), keyed.AppendOrderFloat(nil, 0)) {
		t.Error("-0 differs from 0")
	}
	if got := keyed.AppendOrderFloat(nil, math.NaN()); len(got) > 0 {
		t.Errorf("NaN has the value %x", got)
	}
	// Deletes tables store these bytes.
	if got := keyed.AppendOrderInt(nil, 258); !bytes.Equal(got, []byte{0x80, 0, 0, 0, 0, 0, 1, 2}) {
		t.Errorf("258 is stored as %x", got)
	}
}

func TestADeleteKeepsAnOlderRowOut(t *testing.T) {
	var fold keyed.Fold
	fold.Delete(rank(1, 20))
	if fold.Upsert(keyed.Row{Rank: rank(0, 10)}) || len(fold.Live) > 0 || len(fold.Dead) != 1 {
		t.Fatalf("an older row came back: %+v", fold)
	}
	if !fold.Upsert(keyed.Row{Rank: rank(1, 5), Position: 1}) {
		t.Fatal("a row lost to an earlier delete of its own partition")
	}
}

func TestAWinnerRemovesEveryRowOfARepeatedKey(t *testing.T) {
	fold := keyed.Fold{Live: []keyed.Row{{Rank: rank(0, 1), File: 1}, {File: 2}}}
	fold.Upsert(keyed.Row{Rank: rank(0, 2), File: 3})
	if len(fold.Live) != 1 || fold.Live[0].File != 3 || len(fold.Dead) != 2 || fold.Counts.Updated != 1 {
		t.Fatalf("got %+v", fold)
	}
}

func TestCarryFollowsEachRow(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var inputs []keyed.Input
		var died []bool // By row of the outputs.
		for range 1 + random.IntN(4) {
			input := keyed.Input{Rows: random.Int64N(12), Dropped: roaring64.New(), Deleted: roaring64.New()}
			for position := range uint64(input.Rows) {
				fate := random.IntN(3)
				if fate > 0 {
					input.Deleted.Add(position)
				}
				if fate == 2 {
					input.Dropped.Add(position)
				} else {
					died = append(died, fate == 1)
				}
			}
			inputs = append(inputs, input)
		}
		var outputRows []int64
		for left := int64(len(died)); left > 0; left -= outputRows[len(outputRows)-1] {
			outputRows = append(outputRows, 1+random.Int64N(left))
		}
		carried, err := keyed.Carry(inputs, outputRows)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		var got []bool
		for i, rows := range outputRows {
			for position := range uint64(rows) {
				got = append(got, carried[i].Contains(position))
			}
		}
		if !slices.Equal(got, died) {
			t.Fatalf("seed %d: deleted %v, want %v", seed, got, died)
		}
	}
}

func TestCarryRefusesARewriteThatWouldLoseRows(t *testing.T) {
	shrunk := keyed.Input{Rows: 3, Dropped: roaring64.BitmapOf(1), Deleted: roaring64.BitmapOf(2)}
	whole := keyed.Input{Rows: 3, Dropped: roaring64.New(), Deleted: roaring64.New()}
	for _, input := range []keyed.Input{shrunk, whole} {
		if _, err := keyed.Carry([]keyed.Input{input}, []int64{2}); !errors.Is(err, ledger.ErrRefused) {
			t.Errorf("%+v gave %v", input, err)
		}
	}
}
