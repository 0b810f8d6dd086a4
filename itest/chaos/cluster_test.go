//go:build chaos && linux

package chaos

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/itest/internal/cloud"
	"github.com/icefence/icefence/itest/internal/fault"
	"github.com/icefence/icefence/itest/internal/rig"
	"github.com/icefence/icefence/itest/internal/wait"
)

const (
	replicas        = 3
	eventsPerSecond = 500
)

// Upkeep runs far harder than by default. It is switched on since another engine re-creates the table.
const settings = `
interval: 1s
upkeep: {enabled: true, snapshot-count: 20, snapshot-age: 15s, grace-period: 10s, orphan-age: 20s}
properties: {write.target-file-size-bytes: "2000000"}
`

// cluster is three coordinators and three workers under load, and the means to break them.
type cluster struct {
	*rig.Group
	*rig.Fleet
	t       testing.TB
	random  *rand.Rand
	broker  *fault.Kafka
	catalog *fault.Catalog
	store   *fault.Store
	disk    disk
	figures *figures
	// missed describes the target that the current fault has missed, if any.
	missed string
	// dataPath is the folder or bucket that takes new data files.
	dataPath string

	stopFlow func()
}

func newCluster(t testing.TB) *cluster {
	s3 := cloud.S3(t)
	c := &cluster{
		t:        t,
		random:   rand.New(rand.NewPCG(*seed, 0)),
		disk:     newDisk(t, stack.Catalog.Warehouse),
		broker:   fault.NewKafka(t, stack.Kafka.Addr, stack.Kafka.Backend),
		catalog:  fault.NewCatalog(t, stack.Catalog.URL),
		store:    fault.NewStore(t, s3.URL),
		figures:  newFigures(),
		dataPath: stack.Catalog.Warehouse,
	}
	file := writeConfig(t, settings+"storage: {"+cloud.S3Settings(c.store.URL, cloud.SecretKey)+"}")
	c.Group = stack.NewGroup(t, rig.GroupOptions{
		Partitions: 2 * replicas, CatalogURL: c.catalog.URL, Flags: []string{"--config", file},
	})
	maps.Copy(c.Table.Catalog, s3.Properties)

	// Each replica has an address of its own, so that a route can cut it off.
	c.Fleet = stack.NewFleet(t, c.Name, c.Processes, []string{"127.0.0.11", "127.0.0.12", "127.0.0.13"}, replicas)
	c.stopFlow = c.Flow(eventsPerSecond)
	c.Launch(c.Everyone()...)
	c.settle()
	return c
}

func writeConfig(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "icefence.yaml")
	must(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func (c *cluster) pick(members []*rig.Member) *rig.Member {
	return members[c.random.IntN(len(members))]
}

// leader waits for a commit, and returns the coordinator that leads and its epoch.
func (c *cluster) leader() (leader *rig.Member, epoch int64) {
	c.t.Helper()
	rig.Await(c.Control, c.Control.Now(), "a commit", func(e *control.Committed) bool {
		return c.Named(e.Coordinator) != nil
	})
	return c.latestLeader()
}

// latestLeader does not wait, so it also works while the leader's request is held.
// On a busy machine leadership can move without a fault, so ask only once a trap has sprung.
func (c *cluster) latestLeader() (leader *rig.Member, epoch int64) {
	c.t.Helper()
	latest := c.Control.Leader()
	leader = c.Named(latest.Coordinator)
	if leader == nil {
		c.t.Fatalf("the leader %q is none of the coordinators", latest.Coordinator)
	}
	return leader, latest.Epoch
}

func (c *cluster) followersOf(leader *rig.Member) []*rig.Member {
	return slices.DeleteFunc(slices.Clone(c.Coordinators), func(m *rig.Member) bool { return m == leader })
}

// awaitSuccessor returns the first commit of offsets in a later epoch.
func (c *cluster) awaitSuccessor(since rig.Mark, epoch int64) rig.Seen[*control.Committed] {
	c.t.Helper()
	return rig.Await(c.Control, since, "a successor's commit", func(e *control.Committed) bool {
		return e.Epoch > epoch && len(e.Frontier) > 0
	})
}

// settle waits until every process has rejoined and records are committed again, without intervention.
func (c *cluster) settle() {
	c.t.Helper()
	wait.For(c.t, "every process to take its place", c.Settled)
	c.AwaitFrontier()
}

// count stops the load and the coordinators, and has PyIceberg check every row.
// A running coordinator could expire the snapshot that a slow reader is still reading.
func (c *cluster) count() {
	c.t.Helper()
	c.stopFlow()
	c.AwaitFrontier()
	for _, m := range c.Coordinators {
		c.Stop(m.Process)
	}
	c.figures.census = c.Census(c.Table).String()
	c.AssertExact()
}

// watchLogs returns a condition: that one of the members logs these words from now on.
func watchLogs(members []*rig.Member, words string) func() error {
	mentions := func() (count int) {
		for _, m := range members {
			count += strings.Count(m.Stderr.String(), words)
		}
		return count
	}
	before := mentions()
	return func() error {
		if mentions() == before {
			return fmt.Errorf("no process has logged %q", words)
		}
		return nil
	}
}
