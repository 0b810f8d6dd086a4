//go:build bench && linux

// Package scale measures how icefence grows with cores, tables and partitions. See docs/architecture.md.
//
// Its tests fail if rows are wrong, and never because a figure misses its target.
package scale

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/itest/internal/rig"
)

const repeats = 3

var (
	stack rig.Stack
	// figures is printed last, where it is easy to find.
	figures []string
)

func TestMain(m *testing.M) {
	status := stack.Main(m)
	for _, figure := range figures {
		fmt.Println(figure)
	}
	os.Exit(status)
}

func record(what, value, target string, met bool) {
	figures = append(figures, fmt.Sprintf("%-44s %-34s target: %-14s %s",
		what, value, target, map[bool]string{true: "met", false: "MISSED"}[met]))
}

func recordTimes(what string, times []time.Duration, limit time.Duration) {
	slices.Sort(times)
	median := times[len(times)/2]
	record(what, fmt.Sprintf("%.1f s (%.1f to %.1f)",
		median.Seconds(), times[0].Seconds(), times[len(times)-1].Seconds()), "under "+limit.String(), median < limit)
}

// produce sends the clicks numbered from first, up to end, where place says.
func produce(
	t *testing.T, client *kgo.Client, first, end int64, place func(seq int64) (topic string, partition int32),
) {
	var refused atomic.Pointer[error]
	for seq := first; seq < end; seq++ {
		topic, partition := place(seq)
		client.Produce(context.WithoutCancel(t.Context()), &kgo.Record{
			Topic: topic, Partition: partition, Value: rig.Clicks.Event(seq).JSON(),
		},
			func(_ *kgo.Record, err error) {
				if err != nil {
					refused.Store(&err)
				}
			})
	}
	must(t, client.Flush(t.Context()))
	if err := refused.Load(); err != nil {
		t.Fatal(*err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
