//go:build bench && linux

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/icefence/icefence/itest/internal/proc"
	"github.com/icefence/icefence/itest/internal/wait"
)

// icefence measures whole processes, from their start to their exit. Each loads all of the topic into a new table.
func icefence(partitionBy ...partitionField) func(*testing.T, topic) result {
	return func(t *testing.T, source topic) result {
		measured := result{topic: source, icefence: true}
		var tb table
		var properties map[string]string
		if source.events == variantClicks || source.events == nestedClicks {
			properties = map[string]string{"format-version": "3"}
		}
		for range *repeats {
			tb = createTable(t, append(slices.Clip(source.events.columns), kafkaColumn), properties, partitionBy...)
			settle()
			began := time.Now()
			run := startIcefence(t, source, tb, "run", "--once", "--interval", interval.String())
			meter := startMeter(run)
			must(t, run.Wait(timeLimit(source)))
			whole := meter.stop(t).between(commit{at: began}, tb.head(t), time.Now())
			if whole.rows != source.records {
				t.Fatalf("%s has %d rows, want %d", tb.name(), whole.rows, source.records)
			}
			measured.samples = append(measured.samples, whole)
		}
		tb.check(t, source, kafkaColumn)
		return measured
	}
}

// firstCommit times a new group, which must also create its control topic and its table.
// The clock stops when the broker shows an offset, which is after the table has the rows.
func firstCommit(t *testing.T, source topic) result {
	measured := result{topic: source, icefence: true}
	ends := stack.Kafka.Ends(t, source.name)
	var tb table
	for range *repeats {
		tb = nameTable(t)
		settle()
		began := time.Now()
		run := startIcefence(t, source, tb, "run", "--interval", "1s")
		meter := startMeter(run)
		wait.For(t, "the first commit", func() error {
			return stack.Kafka.Reached(t.Context(), tb.namespace, source.name, ends)
		})
		ended := time.Now()
		measured.samples = append(measured.samples, meter.stop(t).between(commit{at: began}, tb.head(t), ended))
		run.Kill()
	}
	tb.check(t, source, kafkaColumn)
	return measured
}

func startIcefence(t *testing.T, source topic, tb table, command ...string) *proc.Process {
	if source.events.format != "" {
		registry := srfake.New()
		t.Cleanup(registry.Close)
		registry.SeedSchema(source.name+"-value", 1, schemaID, source.events.schema)
		if source.events.key != nil {
			registry.SeedSchema(source.name+"-key", 1, keySchemaID, source.events.keySchema)
		}
		command = append(command, "--format", source.events.format, "--schema-registry", registry.URL())
	}
	if source.events.settings != "" {
		path := filepath.Join(t.TempDir(), "icefence.yaml")
		must(t, os.WriteFile(path, []byte(source.events.settings), 0o644))
		command = append(command, "--config", path)
	}
	return stack.NewProcesses(t).Start(slices.Concat(command, []string{
		"--brokers", stack.Kafka.Addr, "--group", tb.namespace,
		"--topic", source.name, "--catalog", stack.Catalog.URL,
		"--table", tb.name(), "--dead-letters", "stop", "--memory", fmt.Sprintf("%dMiB", *memoryMiB),
	}, strings.Fields(*moreFlags))...)
}

// timeLimit allows for a sink that takes two megabytes a second.
func timeLimit(source topic) time.Duration {
	return 2*wait.Timeout + time.Duration(source.bytes/2e6)*time.Second
}
