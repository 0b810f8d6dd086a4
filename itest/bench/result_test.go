//go:build bench && linux

package bench

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"
)

// A sample is one run, or one window of a run.
type sample struct {
	// bytes and files are those added to the table. peak is resident memory, in bytes.
	rows, bytes, files, peak int64
	cpu, wall                time.Duration
}

type result struct {
	topic    topic
	samples  []sample
	icefence bool
	// cold is set for a peer that had too few records for a warm-up. Nothing is compared with it.
	cold bool
}

// results are by scenario.
type results map[string]result

// A metric is one figure of a sample.
type metric struct {
	title string
	of    func(sample, topic) float64
}

var (
	cpuPerRecord = metric{
		"CPU µs per record", func(s sample, _ topic) float64 { return s.cpu.Seconds() * 1e6 / float64(s.rows) },
	}
	cpuPerByte = metric{"CPU ns per byte", func(s sample, t topic) float64 {
		return s.cpu.Seconds() * 1e9 / float64(s.rows) / t.recordSize()
	}}
	perSecond = metric{
		"Records per second", func(s sample, _ topic) float64 { return float64(s.rows) / s.wall.Seconds() },
	}
	busyCores   = metric{"Cores busy", func(s sample, _ topic) float64 { return s.cpu.Seconds() / s.wall.Seconds() }}
	peakMiB     = metric{"Peak MiB", func(s sample, _ topic) float64 { return float64(s.peak) / (1 << 20) }}
	bytesPerRow = metric{
		"Bytes per row", func(s sample, _ topic) float64 { return float64(s.bytes) / float64(s.rows) },
	}
	dataFiles = metric{"Files", func(s sample, _ topic) float64 { return float64(s.files) }}
	seconds   = metric{"Seconds", func(s sample, _ topic) float64 { return s.wall.Seconds() }}
)

func (t topic) recordSize() float64 { return float64(t.bytes) / float64(t.records) }

// A figure is the median of some samples, and their spread. Without samples it is NaN, as is all that
// is worked out from it.
type figure struct{ median, least, most float64 }

func (r result) figure(m metric) figure {
	var values []float64
	for _, s := range r.samples {
		values = append(values, m.of(s, r.topic))
	}
	if len(values) == 0 {
		values = []float64{math.NaN()}
	}
	slices.Sort(values)
	last := len(values) - 1
	return figure{median: (values[last/2] + values[(last+1)/2]) / 2, least: values[0], most: values[last]}
}

func (f figure) String() string {
	if number(f.least) == number(f.most) {
		return number(f.median)
	}
	return fmt.Sprintf("%s (%s to %s)", number(f.median), number(f.least), number(f.most))
}

// number keeps three digits.
func number(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	switch {
	case rounded >= 100 || value == math.Trunc(value):
		return whole(int64(rounded))
	case rounded >= 10:
		return fmt.Sprintf("%.1f", rounded)
	case rounded < 0.1:
		return fmt.Sprintf("%.3f", rounded)
	}
	return fmt.Sprintf("%.2f", rounded)
}

func whole(value int64) string {
	if value < 1000 {
		return fmt.Sprint(value)
	}
	return fmt.Sprintf("%s,%03d", whole(value/1000), value%1000)
}

func (r result) String() string {
	text := fmt.Sprintf("%s records of %.0f bytes, %d samples",
		whole(r.topic.records), r.topic.recordSize(), len(r.samples))
	for _, m := range []metric{
		cpuPerRecord, cpuPerByte, perSecond, busyCores, peakMiB, bytesPerRow, dataFiles, seconds,
	} {
		text += fmt.Sprintf("\n%-20s %s", m.title, r.figure(m))
	}
	return text
}
