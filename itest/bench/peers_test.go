//go:build bench && linux

package bench

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/itest/internal/connect"
	"github.com/icefence/icefence/itest/internal/installed"
	"github.com/icefence/icefence/itest/internal/proc"
)

// tunedParquet gives Java's writer the zstd level that icefence has by default, and room for a dictionary of the URLs.
var tunedParquet = iceberg.Properties{
	"write.parquet.compression-level": "1", "write.parquet.dict-size-bytes": fmt.Sprint(8 << 20),
}

// shortestWarmUp is in records. With fewer, the compiler of the JVM is still at work in the first window.
const shortestWarmUp = 500_000

func peer(
	start func(*testing.T, topic, table) *proc.Process, properties iceberg.Properties,
) func(*testing.T, topic) result {
	return func(t *testing.T, source topic) result {
		tb := createTable(t, source.events.columns, properties)
		measured := measurePeer(t, start, source, tb)
		tb.check(t, source)
		return measured
	}
}

// measurePeer measures one process in windows that run from commit to commit, after a warm-up.
func measurePeer(t *testing.T, start func(*testing.T, topic, table) *proc.Process, source topic, tb table) result {
	settle()
	began := time.Now()
	sink := start(t, source, tb)
	meter := startMeter(sink)
	for tb.head(t).rows < source.records {
		if !sink.Running() || time.Since(began) > timeLimit(source) {
			t.Fatalf("%s has %d of %d rows after %s", tb.name(), tb.head(t).rows, source.records, time.Since(began))
		}
		time.Sleep(time.Second)
	}
	readings := meter.stop(t)
	sink.Kill()

	measured := result{topic: source}
	edges := windows(tb.commits(t), max(source.records/5, shortestWarmUp), *repeats)
	if edges == nil {
		measured.cold, edges = true, []commit{{at: began}, tb.head(t)}
	}
	for i, end := range edges[1:] {
		measured.samples = append(measured.samples, readings.between(edges[i], end, end.at))
	}
	return measured
}

// peerJVM has the collector that costs the least CPU, and a heap in which it seldom runs.
func peerJVM(java string) installed.JVM {
	if *smoke {
		return installed.SmallJVM("768m")
	}
	return installed.JVM{java, "-Xmx2g", "-XX:+UseParallelGC"}
}

func startConnect(t *testing.T, source topic, tb table) *proc.Process {
	return connect.Sink{
		Name: tb.namespace, Topic: source.name, CatalogURL: stack.Catalog.URL, Table: tb.name(), Interval: *interval,
		JVM: peerJVM(*connectJava), Worker: map[string]string{"consumer.max.poll.records": "5000"},
	}.Start(t, stack.Kafka)
}

const flinkScript = `CREATE CATALOG lake WITH (
	'type' = 'iceberg', 'catalog-type' = 'rest', 'uri' = '%s', 'io-impl' = 'org.apache.iceberg.hadoop.HadoopFileIO');
CREATE TEMPORARY TABLE clicks (%s) WITH (
	'connector' = 'kafka', 'properties.bootstrap.servers' = '%s', 'properties.group.id' = '%s', 'topic' = '%s',
	'properties.max.poll.records' = '5000', 'scan.startup.mode' = 'earliest-offset',
	'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601');
INSERT INTO lake.%[4]s.events SELECT * FROM clicks;
`

// hadoopSite spares Flink the checksum files that Hadoop keeps beside local ones.
const hadoopSite = `<configuration><property>
<name>fs.file.impl</name><value>org.apache.hadoop.fs.RawLocalFileSystem</value>
</property></configuration>`

var flinkTypes = map[kind]string{
	long: "BIGINT", double: "DOUBLE", text: "STRING", boolean: "BOOLEAN",
	timestamp: "TIMESTAMP_LTZ(6)", texts: "ARRAY<STRING>",
}

func flinkColumns(columns []column) string {
	var declared []string
	for _, c := range columns {
		name := flinkTypes[c.kind]
		if c.kind == object {
			name = "ROW<" + flinkColumns(c.fields) + ">"
		}
		declared = append(declared, "`"+c.name+"` "+name)
	}
	return strings.Join(declared, ", ")
}

func startFlink(t *testing.T, source topic, tb table) *proc.Process {
	jars, err := installed.Part("flink")
	must(t, err)
	dir := t.TempDir()
	script := filepath.Join(dir, "job.sql")
	must(t, errors.Join(
		os.WriteFile(script, fmt.Appendf(nil, flinkScript, stack.Catalog.URL,
			flinkColumns(source.events.columns), stack.Kafka.Addr, tb.namespace, source.name), 0o644),
		os.WriteFile(filepath.Join(dir, "core-site.xml"), []byte(hadoopSite), 0o644)))

	job, err := proc.Start("flink", peerJVM("java").Command(installed.Classpath(jars)+string(os.PathListSeparator)+dir,
		// Without these it writes files and never commits them.
		"--add-opens=java.base/java.util=ALL-UNNAMED", "--add-opens=java.base/java.nio=ALL-UNNAMED",
		"--add-opens=java.base/java.lang=ALL-UNNAMED",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Djava.io.tmpdir="+dir, "Job", script,
		"parallelism.default=1", "pipeline.object-reuse=true", "restart-strategy.type=none",
		fmt.Sprintf("execution.checkpointing.interval=%dms", interval.Milliseconds()),
		"rest.address=127.0.0.1", "rest.bind-address=127.0.0.1", "rest.bind-port=0",
		"jobmanager.bind-host=127.0.0.1", "taskmanager.bind-host=127.0.0.1", "taskmanager.host=127.0.0.1"))
	must(t, err)
	t.Cleanup(func() {
		job.Kill()
		if t.Failed() {
			t.Log(job.Tail())
		}
	})
	return job
}
