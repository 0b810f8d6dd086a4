//go:build bench && linux

package bench

import (
	"fmt"
	"math"
)

// A target is a bound on a value. The value is NaN if a scenario that it needs did not run.
type target struct {
	what  string
	value float64
	bound
}

type bound struct {
	text, unit string
	holds      func(float64) bool
}

func atMost(limit float64, text string) bound {
	return bound{text: "at most " + text, holds: func(value float64) bool { return value <= limit }}
}

func atLeast(limit float64, text string) bound {
	return bound{text: "at least " + text, holds: func(value float64) bool { return value >= limit }}
}

func under(limit float64, unit string) bound {
	return bound{
		text: fmt.Sprint("under ", limit, unit), unit: unit, holds: func(value float64) bool { return value < limit },
	}
}

var withinATenth = bound{text: "0.9 to 1.1", holds: func(value float64) bool { return value >= 0.9 && value <= 1.1 }}

const met, missed, unmeasured = "met", "**missed**", "not measured"

func (t target) verdict() string {
	switch {
	case math.IsNaN(t.value):
		return unmeasured
	case t.holds(t.value):
		return met
	}
	return missed
}

// best returns the lowest median of some scenarios, so that a peer is judged by whichever of its settings suits it.
func (r results) best(m metric, names ...string) float64 {
	lowest := math.NaN()
	for _, name := range names {
		if median := r[name].figure(m).median; !r[name].cold && (median < lowest || math.IsNaN(lowest)) {
			lowest = median
		}
	}
	return lowest
}

// highestPeak is the maximum over all runs, since a memory limit applies to each.
func (r results) highestPeak(counts func(name string) bool) float64 {
	highest := math.NaN()
	for name, result := range r {
		if most := result.figure(peakMiB).most; counts(name) && (most > highest || math.IsNaN(highest)) {
			highest = most
		}
	}
	return highest
}

func (r results) ratio(m metric, name string, others ...string) float64 {
	return r.best(m, name) / r.best(m, others...)
}

func (r results) againstFlink() float64 {
	return r.ratio(cpuPerRecord, "tenfold", "flink", "flink-tuned")
}

func (r results) againstConnect() float64 {
	return r.ratio(cpuPerRecord, "tenfold", "connect")
}

func (r results) targets(memoryMiB int64) []target {
	allowed, nearPlain := under(float64(memoryMiB+128), " MiB"), atMost(1.2, "1.2")
	return []target{
		{"CPU per record, as a share of Flink's", r.againstFlink(), atMost(1.0/5, "1/5")},
		{"CPU per record, as a share of the Kafka Connect sink's", r.againstConnect(), atMost(1.0/6, "1/6")},
		{
			"Bytes per row, as a share of Flink's in a default table",
			r.ratio(bytesPerRow, "tenfold", "flink"), atMost(0.85, "0.85"),
		},
		{
			"Bytes per row, as a share of the peers' in a tuned table",
			r.ratio(bytesPerRow, "tenfold", "flink-tuned", "connect"), atMost(0.85, "0.85"),
		},
		{"Avro: CPU per record, against JSON", r.ratio(cpuPerRecord, "avro", "plain"), atMost(1, "1")},
		{"Protobuf: CPU per record, against JSON", r.ratio(cpuPerRecord, "protobuf", "plain"), atMost(1, "1")},
		{"Shaped: CPU per record, against plain", r.ratio(cpuPerRecord, "shaped", "plain"), nearPlain},
		{"Debezium in JSON: CPU per byte, against plain", r.ratio(cpuPerByte, "debezium", "plain"), nearPlain},
		{
			"Debezium in Connect JSON: CPU per byte, against plain Connect JSON",
			r.ratio(cpuPerByte, "debezium-connect-json", "connect-json"), nearPlain,
		},
		{"Debezium in Avro: CPU per byte, against plain Avro", r.ratio(cpuPerByte, "debezium-avro", "avro"), nearPlain},
		{"Shuffled keys: CPU per byte, against plain", r.ratio(cpuPerByte, "shuffled", "plain"), under(2, "")},
		{"200 sparse columns: CPU per byte, against plain", r.ratio(cpuPerByte, "sparse", "plain"), under(2, "")},
		{"A variant: CPU per record, against a struct", r.ratio(cpuPerRecord, "variant", "nested"), atMost(2, "2")},
		{"A retype: rows per second, against compaction", r.ratio(perSecond, "retype", "compact"), atLeast(0.5, "1/2")},
		{"Partitioned: CPU per byte, against plain", r.ratio(cpuPerByte, "partitioned", "plain"), under(2, "")},
		{
			// It was 2.7 times. Flink stands for the machine's speed, since it does not change as icefence does.
			"10,000 table partitions: CPU per record, against Flink's with one",
			r.ratio(cpuPerRecord, "scattered", "flink", "flink-tuned"), atMost(1.35, "1.35"),
		},
		{
			"Peak memory, plain", r.highestPeak(func(name string) bool {
				return name == "plain" || name == "tenfold"
			}), under(300, " MiB"),
		},
		{"Peak memory, 10,000 table partitions", r["scattered"].figure(peakMiB).most, allowed},
		{"Peak memory, 16 MiB records", r["large"].figure(peakMiB).most, allowed},
		{"Peak memory, every run", r.highestPeak(func(name string) bool { return r[name].icefence }), allowed},
		{
			"Ten times the records: CPU per record, against plain",
			r.ratio(cpuPerRecord, "tenfold", "plain"), withinATenth,
		},
		{"Ten times the records: peak memory, against plain", r.ratio(peakMiB, "tenfold", "plain"), withinATenth},
		{"Start to the first commit", r.best(seconds, "start"), under(3, " s")},
	}
}
