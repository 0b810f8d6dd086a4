//go:build itest

package itest

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/icefence/icefence/itest/internal/fault"
	"github.com/icefence/icefence/itest/internal/rig"
	"github.com/icefence/icefence/itest/internal/wait"
)

var (
	mirrorSeed     = flag.Uint64("mirror.seed", 1, "the seed of the mirror's workload; 0 draws one")
	mirrorDuration = flag.Duration("mirror.duration", 0, "how long to break the mirror; with 0, each fault comes once")
)

// mirrorName is the name of the database, the prefix of its topics, and the group.
const mirrorName = "mirror"

// Each pipeline mirrors the whole database, in one format version. An update can move a row of orders to another
// partition of its table.
const mirrorSettings = `
group: mirror
interval: 1s
kafka: {session-timeout: 6s}
topic-exclude: [mirror.public.pulse]
format: connect-json
mirror: debezium
pipelines:
  v2:
    topic-regex: 'mirror\.public\.(\w+)'
    table: mirror_v2.{1}
    overrides: {mirror_v2.orders: {partition-by: paid}}
  v3:
    topic-regex: 'mirror\.public\.(\w+)'
    table: mirror_v3.{1}
    overrides: {mirror_v3.orders: {partition-by: paid}}
    properties: {format-version: "3"}
`

// mirrorsOf names a source table's mirrors, of format versions 2 and 3.
func mirrorsOf(table string) []string { return []string{"mirror_v2." + table, "mirror_v3." + table} }

func topicOf(table string) string { return mirrorName + ".public." + table }

// mirrors is a group that mirrors a database under a workload, and the means to break it.
type mirrors struct {
	*rig.Processes
	*rig.Fleet
	t        *testing.T
	db       *source
	workload *workload
	control  *rig.Control
	catalog  *fault.Catalog
	// sparkCatalog is the proxy behind the catalog that Spark calls held.
	sparkCatalog *fault.Catalog
	indexDirs    map[*rig.Member]string
}

// mirrorsEqualTheDatabase compares after each fault, since later changes would overwrite a wrong row.
func (d debezium) mirrorsEqualTheDatabase(t *testing.T) {
	seed := *mirrorSeed
	if seed == 0 {
		seed = rand.Uint64()
	}
	t.Logf("-mirror.seed %d", seed)
	m := d.startMirrors(t, seed)
	m.checkpoint()

	faults, order := mirrorFaults(), rand.New(rand.NewPCG(seed, 1))
	for began := time.Now(); ; {
		for _, fault := range faults {
			t.Logf("%4.0f s: %s", time.Since(began).Seconds(), fault.name)
			m.workload.setPaused(false)
			m.workload.awaitChanges()
			fault.inject(m)
			wait.For(t, "every process to take its place", m.Settled)
			m.checkpoint()
		}
		if time.Since(began) >= *mirrorDuration {
			break
		}
		order.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	}

	for _, member := range slices.Concat(m.Workers, m.Coordinators) {
		m.Stop(member.Process)
	}
	m.assertEqual("Spark", m.inSpark)
	m.assertRevisionsInDuckDB("orders")
	m.assertHistory()
	m.Run("audit")
	if verdicts := m.Run("verify"); strings.Count(verdicts, " keys proved") != 2*len(m.workload.tables) {
		t.Errorf("verify should prove the keys of every mirror:\n%s", verdicts)
	}
	t.Log(m.workload.done)
	for _, kind := range []string{"inserts", "updates", "deletes", "key changes", "truncates", "added columns"} {
		if m.workload.done[kind] == 0 {
			t.Errorf("the workload had no %s", kind)
		}
	}
}

func (d debezium) startMirrors(t *testing.T, seed uint64) *mirrors {
	m := &mirrors{
		Processes: stack.NewProcesses(t), t: t, db: d.newSource(t, mirrorName),
		control: stack.WatchControl(t, mirrorName), indexDirs: map[*rig.Member]string{},
		catalog: fault.NewCatalog(t, stack.Catalog.URL), sparkCatalog: fault.NewCatalog(t, stack.Catalog.URL),
	}
	m.workload = newWorkload(m.db, seed)
	m.startConnector()
	m.Flags = flags("--config", saveIn(t, m.Dir, "icefence.yaml", []byte(mirrorSettings)),
		"--brokers", stack.Kafka.Addr, "--catalog", m.catalog.URL)
	m.Fleet = stack.NewFleet(t, mirrorName, m.Processes, slices.Repeat([]string{"127.0.0.1"}, 3), 2)
	for _, worker := range m.Workers {
		m.indexDirs[worker] = t.TempDir()
		worker.Args = append(worker.Args, "--index-dir", m.indexDirs[worker])
	}
	m.Launch(m.Everyone()...)
	wait.For(t, "every process to take its place", m.Settled)
	return m
}

// startConnector gives each connector another name, so that it finds no offsets and takes a snapshot.
func (m *mirrors) startConnector() {
	name := fmt.Sprint(mirrorName, "_", time.Now().UnixMilli())
	m.db.capture(name, connectorIn(m.t, guideBlocks(m.t, mirrorGuide)...), map[string]string{
		"topic.prefix":                          mirrorName,
		"topic.creation.default.partitions":     "2",
		"producer.override.metadata.max.age.ms": "500", // The producer soon finds new partitions.
	})
}

// awaitLanding waits until the mirrors have every change so far.
func (m *mirrors) awaitLanding() {
	m.t.Helper()
	m.db.catchUp()
	for _, table := range m.workload.tables {
		topic := topicOf(table.name)
		ends := stack.Kafka.Ends(m.t, topic)
		err := wait.Poll(wait.Timeout, func() error {
			return stack.Kafka.Reached(m.t.Context(), mirrorName, topic, ends)
		})
		if err != nil {
			m.t.Fatalf("gave up waiting for the frontier %v\n%s", err, m.Run("status"))
		}
	}
}

// checkpoint leaves the workload paused.
func (m *mirrors) checkpoint() {
	m.t.Helper()
	m.workload.setPaused(true)
	m.awaitLanding()
	m.assertEqual("PyIceberg", m.inPyIceberg)
}

func (m *mirrors) ask(format string, args ...any) []string {
	m.t.Helper()
	return stack.Spark(m.t).Ask(m.t, fmt.Sprintf(format, args...)).Rows
}

// assertHistory has Spark show that each mirror only ever had its format version's kind of position deletes, and that
// icefence has compacted files to which such deletes applied.
func (m *mirrors) assertHistory() {
	for _, table := range m.workload.tables {
		for i, mirror := range mirrorsOf(table.name) {
			// The content of an equality delete file is 2.
			want := []string{"1 | PARQUET", "1 | PUFFIN"}[i]
			got := m.ask("SELECT DISTINCT content, file_format FROM %s.all_delete_files", mirror)
			if !slices.Equal(got, []string{want}) {
				m.t.Errorf("%s has had delete files of content and format %q, want only %q", mirror, got, want)
			}
			compactions := m.ask(`SELECT snapshot_id FROM %s.snapshots WHERE operation = 'replace'
				AND NOT summary['engine-name'] <=> 'spark' AND int(summary['removed-position-deletes']) > 0`, mirror)
			m.t.Logf("%s: %d compactions of files with deletes", mirror, len(compactions))
			if len(compactions) == 0 {
				m.t.Errorf("icefence has compacted no file of %s that had deletes", mirror)
			}
		}
	}
}
