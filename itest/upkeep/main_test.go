//go:build bench && linux

// Package upkeep measures a table that takes frequent commits and looks after itself. See docs/guides/upkeep.md.
//
// Its tests fail if rows are wrong, and never because a figure misses its target.
package upkeep

import (
	"context"
	"flag"
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/itest/internal/rig"
)

// The targets are for this load, and for this many commits.
const (
	fullRate     = 10_000
	fullInterval = time.Second
	fullCommits  = 10_000
)

var (
	commits  = flag.Int("upkeep.commits", fullCommits, "commits to the table that grows")
	interval = flag.Duration("upkeep.interval", 50*time.Millisecond, "its --interval")
	records  = flag.Int("upkeep.records", 500, "records in each of its commits; its target file size shrinks in step")
	scan     = flag.Bool("upkeep.scan", true, "compare its scans with one load's; PyIceberg may hold all rows")
	duration = flag.Duration("upkeep.duration", 5*time.Minute, "how long latency is measured, always at the full load")
)

var (
	stack rig.Stack
	// lines is printed last, where it is easy to find.
	lines []string
)

func TestMain(m *testing.M) {
	status := stack.Main(m)
	for _, line := range lines {
		fmt.Println(line)
	}
	os.Exit(status)
}

func say(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }

func record(what, value, target string, met bool) {
	say("  %-42s %-48s target: %-14s %s", what, value, target, map[bool]string{true: "met", false: "MISSED"}[met])
}

// producer sends numbered clicks, and keeps nothing of them.
type producer struct {
	t       *testing.T
	client  *kgo.Client
	topic   string
	sent    int64
	refused atomic.Pointer[error]
}

func newProducer(t *testing.T, topic string) *producer {
	return &producer{
		t: t, topic: topic, client: stack.Kafka.Client(t, kgo.ProducerBatchCompression(kgo.Lz4Compression())),
	}
}

// send does not wait. Click n gets offset n/partitions of partition n%partitions.
func (p *producer) send(count int, partitions int64) {
	for range count {
		click := &kgo.Record{
			Topic: p.topic, Partition: int32(p.sent % partitions), Value: rig.Clicks.Event(p.sent).JSON(),
		}
		p.sent++
		p.client.Produce(context.WithoutCancel(p.t.Context()), click, func(_ *kgo.Record, err error) {
			if err != nil {
				p.refused.Store(&err)
			}
		})
	}
}

func (p *producer) flush() {
	must(p.t, p.client.Flush(p.t.Context()))
	if err := p.refused.Load(); err != nil {
		p.t.Fatal(*err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
