package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/internal/kafkatest"
)

// testGroup is a broker, a folder and the settings of a group that loads topic "in" into table "db.t".
type testGroup struct {
	*testing.T
	cluster *kfake.Cluster
	admin   *kadm.Client
	dir     string
	// noCatalog keeps dir out of the settings.
	noCatalog bool
	// settings is the YAML below the group's own keys. It may change between commands.
	settings string
}

func newTestGroup(t *testing.T, partitions int32) *testGroup {
	t.Parallel()
	cluster := kafkatest.Start(t, kfake.SeedTopics(partitions, "in"))
	return &testGroup{
		T: t, cluster: cluster, admin: kadm.NewClient(kafkatest.Client(t, cluster.ListenAddrs())), dir: t.TempDir(),
		settings: "topic: in\ntable: db.t\n",
	}
}

func (g *testGroup) must(err error) {
	g.Helper()
	if err != nil {
		g.Fatal(err)
	}
}

func (g *testGroup) arguments(args []string) []string {
	file := filepath.Join(g.TempDir(), "icefence.yaml")
	catalog := fmt.Sprintf("dir: %q\n", g.dir)
	if g.noCatalog {
		catalog = ""
	}
	g.must(os.WriteFile(file, fmt.Appendf(nil, "brokers: %s\ngroup: g\n%s%s",
		g.cluster.ListenAddrs()[0], catalog, g.settings), 0o600))
	return append(args, "--config", file)
}

// produce writes values to a partition of "in". An empty one is a tombstone.
func (g *testGroup) produce(partition int32, values ...string) {
	g.produceTo("in", partition, values...)
}

func (g *testGroup) produceTo(topic string, partition int32, values ...string) {
	g.Helper()
	g.send(recordsOf(topic, partition, values)...)
}

func (g *testGroup) send(records ...*kgo.Record) {
	g.Helper()
	client := kafkatest.Client(g, g.cluster.ListenAddrs())
	g.must(client.ProduceSync(g.Context(), records...).FirstErr())
	client.Close()
}

func recordsOf(topic string, partition int32, values []string) (records []*kgo.Record) {
	for _, value := range values {
		record := &kgo.Record{Topic: topic, Partition: partition, Key: []byte("k")}
		if value != "" {
			record.Value = []byte(value)
		}
		records = append(records, record)
	}
	return records
}

// numbered returns the records {"n":from} up to, but not including, {"n":to}.
func numbered(from, to int) (values []string) {
	for _, n := range span(from, to) {
		values = append(values, fmt.Sprintf(`{"n":%d}`, n))
	}
	return values
}

func span(from, to int) (numbers []int) {
	for n := from; n < to; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// cli runs a command, demands its exit status, and returns its standard output or, if it failed, its error.
func (g *testGroup) cli(status int, args ...string) string {
	g.Helper()
	var stdout, stderr lockedBuffer
	if got := execute(g.Context(), g.arguments(args), nil, nil, &stdout, &stderr); got != status {
		g.Fatalf("%v exited with %d, want %d\n%s%s", args, got, status, &stdout, &stderr)
	}
	if status != 0 {
		return stderr.String()
	}
	return stdout.String()
}

func (g *testGroup) wantText(text string, parts ...string) {
	g.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			g.Fatalf("missing %q in:\n%s", part, text)
		}
	}
}

// daemon is a command that runs until it is stopped.
type daemon struct {
	group *testGroup
	log   *lockedBuffer
	// stop does what SIGTERM does, and demands exit status 0.
	stop func()
}

func (g *testGroup) start(args ...string) daemon {
	ctx, cancel := context.WithCancel(context.Background())
	d, status, all := daemon{group: g, log: &lockedBuffer{}}, make(chan int), g.arguments(args)
	go func() { status <- execute(ctx, all, nil, nil, d.log, d.log) }()
	d.stop = sync.OnceFunc(func() {
		cancel()
		if got := <-status; got != 0 {
			g.Errorf("%v exited with %d", args, got)
		}
	})
	g.Cleanup(func() {
		d.stop()
		if g.Failed() {
			log := d.log.String()
			g.Logf("log of %v:\n%s", args, log[max(0, len(log)-3000):])
		}
	})
	return d
}

func (d daemon) awaitLog(text string, times int) {
	d.group.Helper()
	kafkatest.Eventually(d.group, fmt.Sprintf("%q is logged %d times", text, times), func() bool {
		return strings.Count(d.log.String(), text) >= times
	})
}

// committed returns the broker's offsets of the group in "in", by partition.
func (g *testGroup) committed() map[int32]int64 {
	fetched, _ := g.admin.FetchOffsets(g.Context(), "g") // Before its first commit, the group does not exist.
	offsets := map[int32]int64{}
	for partition, offset := range fetched["in"] {
		offsets[partition] = offset.At
	}
	return offsets
}

func (g *testGroup) awaitCommitted(want map[int32]int64) {
	g.Helper()
	kafkatest.Eventually(g, fmt.Sprintf("the broker holds offsets %v", want), func() bool {
		return cmp.Equal(want, g.committed())
	})
}

type testRow struct {
	N     int
	Kafka struct{ Offset int } `json:"_kafka"`
}

func (g *testGroup) rows(table string) []testRow {
	g.Helper()
	var shown struct{ Tables []struct{ Rows []testRow } }
	g.must(json.Unmarshal([]byte(g.cli(0, "show", "--table", table, "--json", "--limit", "20000")), &shown))
	return shown.Tables[0].Rows
}

// wantNumbers demands that the table's column n holds exactly these values, and that its audit passes.
func (g *testGroup) wantNumbers(table string, want ...[]int) {
	g.Helper()
	var got []int
	for _, row := range g.rows(table) {
		got = append(got, row.N)
	}
	slices.Sort(got)
	if diff := cmp.Diff(slices.Concat(want...), got, cmpopts.EquateEmpty()); diff != "" {
		g.Fatalf("table %s (-want +got):\n%s", table, diff)
	}
	g.cli(0, "audit", "--table", table)
}
