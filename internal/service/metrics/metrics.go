// Package metrics turns a process's status into Prometheus metrics. It keeps no state of its own.
package metrics

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

// maxPartitions bounds the series that have a partition label.
const maxPartitions = 2000

// Source is one process.
type Source struct {
	Group, Version string
	// Memory is a worker's budget in bytes.
	Memory int64
	Status func() status.Process
}

// Registry gathers the source's metrics, with those of the Go runtime and the process.
func Registry(source Source) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{source}, collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

type collector struct{ Source }

// Describe sends no descriptors, since the metrics that a process has depend on whether it leads.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	p, s := c.Status(), scrape{out: out, group: prometheus.Labels{"group": c.Group}}
	s.gauge("build_info", "Always 1.", 1, "version", c.Version)
	s.health(p.Symptoms(time.Now()))
	if p.Worker != nil {
		s.worker(p.Worker, c.Memory)
	}
	if p.Coordinator != nil {
		s.coordinator(p.Coordinator)
	}
	if p.Coordinator != nil && p.Coordinator.Leading {
		s.leader(p.Coordinator)
	}
}

type scrape struct {
	out   chan<- prometheus.Metric
	group prometheus.Labels
}

func (s scrape) health(symptoms []control.Symptom) {
	s.gauge("healthy", "1 while /healthz answers 200.", truth(len(symptoms) == 0))
	present := map[string]bool{}
	for _, symptom := range symptoms {
		present[symptom.Kind] = true
	}
	for _, kind := range status.SymptomKinds {
		s.gauge("symptom", "1 while /healthz gives a reason of this kind.", truth(present[kind]), "kind", kind)
	}
}

func (s scrape) worker(w *status.Worker, budget int64) {
	reading := 0
	for _, positions := range w.Positions {
		reading += len(positions)
	}
	const partitions = "Partitions assigned to this worker."
	s.gauge("worker_partitions", partitions, float64(reading), "state", "started")
	s.gauge("worker_partitions", partitions, float64(w.Waiting), "state", "waiting")
	s.counter("worker_records_read_total", "Records read, those read again included.", w.Records)
	s.gauge("worker_buffered_bytes", "Rows held in memory.", float64(w.Buffered))
	s.gauge("worker_uncommitted_bytes", "Files written and not yet committed.", float64(w.Uncommitted))
	s.gauge("worker_memory_budget_bytes", "The memory setting.", float64(budget))
}

func (s scrape) coordinator(c *status.Coordinator) {
	s.gauge("leader", "1 while this coordinator leads.", truth(c.Leading))
	s.gauge("epoch", "The highest epoch that this coordinator has seen.", float64(c.Epoch))
	s.counter("takeovers_total", "Times that this coordinator became the leader.", c.Terms)
	s.counter("fenced_total", "Times that this coordinator found itself replaced.", c.Fenced)
	s.counter("rejected_reports_total", "Workers' reports that did not continue the accepted ones.", c.RejectedReports)
	s.counter("withdrawals_total",
		"Times that accepted reports were withdrawn, as when a table refused one.", c.Withdrawals)
	s.counter("skipped_control_events_total", "Control events that were malformed or unknown.", c.SkippedEvents)
	s.histogram("round_duration_seconds", "Time from the start of a round until its offsets were confirmed.", c.Rounds)
	const calls = "Time that a call to the catalog took."
	const errors = "Calls to the catalog that failed, lost races included."
	s.histogram("catalog_call_duration_seconds", calls, c.Loads, "call", "load")
	s.histogram("catalog_call_duration_seconds", calls, c.Swaps, "call", "commit")
	s.counter("catalog_errors_total", errors, c.FailedLoads, "call", "load")
	s.counter("catalog_errors_total", errors, c.FailedSwaps, "call", "commit")
	s.counter("compacted_files_total", "Data files that compaction replaced.", c.MergedFiles)
	s.counter("compaction_written_bytes_total", "Size of the data files that took their place.", c.RewrittenBytes)
	s.counter("orphan_files_removed_total", "Files deleted because no snapshot named them.", c.Orphans)
	s.counter("upkeep_errors_total", "Plans, rewrites and sweeps that failed, lost races included.", c.FailedUpkeep)
	for table, landed := range c.ByTable {
		s.counter("snapshots_total", "Snapshots committed.", landed.Snapshots, "table", table)
		s.counter("rows_total", "Rows committed, other than dead letters.", landed.Rows, "table", table)
		s.counter("files_total", "Data files committed.", landed.Files, "table", table)
		s.counter("file_bytes_total", "Size of the data files committed.", landed.Bytes, "table", table)
	}
	s.keyed(c.Counts)
	s.counter("dead_letters_total", "Dead letters committed.", c.Landed.DeadLetters)
	for reason, count := range c.RecordErrors {
		s.counter("misfits_total", "Records that did not fit, whether kept as dead letters or dropped.",
			count, "reason", reason)
	}
	for column, count := range c.RescuedByColumn {
		s.counter("rescued_values_total", "Values that did not fit their column, and were kept in _rescued.",
			count, "table", column.Table, "column", column.Name)
	}
	for topic, count := range c.UnknownFields {
		s.counter("unknown_field_records_total", "Records that were loaded without the fields that their schema lacks.",
			count, "topic", topic)
	}
	for topic, count := range c.DroppedByTopic {
		s.counter("dropped_records_total", "Records that a rule kept out of every table.", count, "topic", topic)
	}
}

func (s scrape) keyed(c status.Counts) {
	const changes = "Rows of keyed tables, by what a record did to them."
	for table, counts := range c.Keyed {
		s.counter("keyed_rows_total", changes, counts.Inserted, "table", table, "change", "inserted")
		s.counter("keyed_rows_total", changes, counts.Updated, "table", table, "change", "updated")
		s.counter("keyed_rows_total", changes, counts.Deleted, "table", table, "change", "deleted")
		s.counter("keyed_rows_total", changes, counts.Outdated, "table", table, "change", "outdated")
		s.counter("keyed_partition_changes_total", "Records that came from another partition than their key's row.",
			counts.Moved, "table", table)
	}
	s.histogram("resolution_duration_seconds", "Time that a keyed table waited for its resolver.", c.Resolutions)
	const errors = "Resolutions that failed, or that another writer's commit outdated."
	s.counter("resolution_errors_total", errors, c.FailedResolutions, "cause", "failed")
	s.counter("resolution_errors_total", errors, c.OutdatedResolutions, "cause", "outdated")
}

func (s scrape) leader(c *status.Coordinator) {
	var unindexed int64
	for _, table := range c.Tables {
		if table.Keyed != nil {
			unindexed += table.Keyed.Index.Rows - table.Keyed.Index.Indexed
		}
	}
	s.gauge("unindexed_rows", "Rows that resolvers must index before their keyed tables go on.", float64(unindexed))
	s.gauge("workers", "Workers that have partitions.", float64(len(c.Workers)))
	differing := 0
	for _, worker := range c.Workers {
		if worker.Differs {
			differing++
		}
	}
	s.gauge("workers_with_other_settings", "Workers whose pipelines are not the coordinator's.", float64(differing))

	type gauges struct{ lag, age, paused float64 }
	topics := map[string]gauges{}
	for _, topic := range c.Topics {
		slot := status.Slot(topics, topic.Name, status.MaxNames)
		g := topics[slot]
		g.lag, g.paused = g.lag+float64(topic.Lag), max(g.paused, truth(topic.Paused))
		if !topic.WaitingSince.IsZero() {
			g.age = max(g.age, c.At.Sub(topic.WaitingSince).Seconds())
		}
		topics[slot] = g
	}
	for topic, g := range topics {
		s.gauge("lag_offsets", "Offsets above the committed ones.", g.lag, "topic", topic)
		s.gauge("oldest_uncommitted_age_seconds",
			"Time since the oldest uncommitted record was first seen.", g.age, "topic", topic)
		s.gauge("paused", "1 while the topic is paused.", g.paused, "topic", topic)
	}

	partitions := 0
	for topic, offsets := range order.Of(c.Frontier) {
		for partition, offset := range order.Of(offsets) {
			partitions++
			if partitions <= maxPartitions {
				s.gauge("committed_offset", "The group's offset, as the broker has confirmed it.", float64(offset),
					"topic", topic, "partition", strconv.Itoa(int(partition)))
			}
		}
	}
	s.gauge("omitted_partitions", "Partitions that icefence_committed_offset leaves out.",
		float64(max(0, partitions-maxPartitions)))
}

// In gauge, counter and histogram, labels alternates names and values.

func (s scrape) gauge(name, help string, value float64, labels ...string) {
	desc, values := s.describe(name, help, labels)
	s.send(prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, values...))
}

func (s scrape) counter(name, help string, value int64, labels ...string) {
	desc, values := s.describe(name, help, labels)
	s.send(prometheus.NewConstMetric(desc, prometheus.CounterValue, float64(value), values...))
}

func (s scrape) histogram(name, help string, timings status.Timings, labels ...string) {
	buckets, below := map[float64]uint64{}, uint64(0)
	for i, bound := range status.TimingBounds {
		below += timings.Buckets[i]
		buckets[bound] = below
	}
	desc, values := s.describe(name, help, labels)
	s.send(prometheus.NewConstHistogram(desc, timings.Count, timings.Sum.Seconds(), buckets, values...))
}

func (s scrape) describe(name, help string, labels []string) (desc *prometheus.Desc, values []string) {
	var names []string
	for i := 0; i < len(labels); i += 2 {
		names, values = append(names, labels[i]), append(values, labels[i+1])
	}
	return prometheus.NewDesc("icefence_"+name, help, names, s.group), values
}

func (s scrape) send(metric prometheus.Metric, err error) {
	if err != nil {
		metric = prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
	}
	s.out <- metric
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
