//go:build itest

package itest

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/status"
	"github.com/icefence/icefence/itest/internal/fault"
	"github.com/icefence/icefence/itest/internal/rig"
	"github.com/icefence/icefence/itest/internal/wait"
)

// mirrorFault breaks something while the workload runs, checks that it took effect, and repairs it.
type mirrorFault struct {
	name   string
	inject func(*mirrors)
}

func mirrorFaults() []mirrorFault {
	faults := []mirrorFault{
		{"kill a resolver", (*mirrors).killResolver},
		{"add partitions, and delete a running resolver's index", (*mirrors).addPartitionsAndDeleteIndex},
		{"kill the leader", (*mirrors).killLeader},
		{"freeze a resolver", (*mirrors).freezeResolver},
		{"kill every worker, delete an index, and add partitions", (*mirrors).killWorkersAndAddPartitions},
		{"freeze the leader, and hold its commit", (*mirrors).freezeLeader},
		{"delete and rewrite in Spark", (*mirrors).changeInSpark},
	}
	if *mirrorDuration > 0 {
		faults = append(faults, mirrorFault{"lose the slot, and take a new snapshot", (*mirrors).snapshotAgain})
	}
	return faults
}

// The faults aim at this table's resolver. The same worker also reads partitions, and may resolve other tables.
const aimedAt = "mirror_v3.documents"

// awaitResolver waits until `status` names a resolver other than the given worker, which may be nil.
func (m *mirrors) awaitResolver(other *rig.Member) (resolver *rig.Member) {
	m.t.Helper()
	wait.For(m.t, "a resolver of "+aimedAt, func() error {
		var group status.Group
		m.db.check(json.Unmarshal([]byte(m.Run("status", "--json")), &group))
		for _, table := range group.Tables {
			if table.Name == aimedAt && table.Keyed != nil {
				resolver = m.Named(table.Keyed.Resolver)
				if resolver != nil && resolver != other {
					return nil
				}
				return fmt.Errorf("it is %q", table.Keyed.Resolver)
			}
		}
		return errors.New("status names none")
	})
	return resolver
}

// replaceResolver returns once the other worker has done the resolver's work.
func (m *mirrors) replaceResolver(disable func(*rig.Member)) *rig.Member {
	resolver := m.awaitResolver(nil)
	disable(resolver)
	m.workload.truncateAndAlter()
	m.awaitLanding()
	m.awaitResolver(resolver)
	return resolver
}

func (m *mirrors) killResolver() { m.Launch(m.replaceResolver((*rig.Member).Kill)) }

func (m *mirrors) freezeResolver() {
	m.replaceResolver(func(resolver *rig.Member) { resolver.Signal(syscall.SIGSTOP) }).Signal(syscall.SIGCONT)
}

func (m *mirrors) addPartitionsAndDeleteIndex() {
	m.deleteIndex(m.awaitResolver(nil))
	m.addPartitions()
	m.assertInheritedAcrossPartitions()
}

func (m *mirrors) deleteIndex(resolver *rig.Member) {
	m.t.Helper()
	dir := m.indexDirs[resolver]
	if entries, err := os.ReadDir(dir); len(entries) == 0 {
		m.t.Fatalf("%s has no index: %v", resolver.Name, err)
	}
	// A running resolver may create a file while the folder is being emptied.
	wait.For(m.t, "the index to go", func() error { return os.RemoveAll(dir) })
}

// killWorkersAndAddPartitions leaves a backlog in a key's old partition and its new one, to be read in any order.
func (m *mirrors) killWorkersAndAddPartitions() {
	resolver := m.awaitResolver(nil)
	for _, worker := range m.Workers {
		worker.Kill()
	}
	m.deleteIndex(resolver)
	m.workload.truncateAndAlter()
	m.addPartitions()
	m.Launch(m.Workers...)
	m.assertInheritedAcrossPartitions()
}

// addPartitions gives each topic one more, between updates that leave large values out.
func (m *mirrors) addPartitions() {
	m.workload.touchAll()
	m.db.catchUp()
	added := map[string]int32{}
	for _, table := range m.workload.tables {
		added[topicOf(table.name)] = stack.Kafka.AddPartition(m.t, topicOf(table.name))
	}
	wait.For(m.t, "Debezium to use the new partitions", func() error {
		for topic, partition := range added {
			if stack.Kafka.Ends(m.t, topic)[partition] == 0 {
				return fmt.Errorf("partition %d of %s is empty", partition, topic)
			}
		}
		return nil
	})
	m.workload.touchAll()
	// More changes would overwrite the rows that are of interest.
	m.workload.setPaused(true)
}

// assertInheritedAcrossPartitions shows that some rows have a large value which another partition delivered.
func (m *mirrors) assertInheritedAcrossPartitions() {
	m.awaitLanding()
	const sql = "SELECT id FROM %s WHERE exists(_cdc.inherited, sent -> sent.partition <> _kafka.partition)"
	if len(m.ask(sql, aimedAt)) == 0 {
		m.t.Fatalf("no row of %s has a value from another partition", aimedAt)
	}
}

// holdLeader returns the leader once one of its commits is held on the way to the catalog.
func (m *mirrors) holdLeader() (*rig.Member, *fault.Trap) {
	trap := m.catalog.HoldCommitTo(aimedAt)
	m.workload.truncateAndAlter()
	wait.For(m.t, "a commit", trap.Sprung)
	leader := m.Named(m.control.Leader().Coordinator)
	if leader == nil {
		m.t.Fatalf("the leader %+v is none of the coordinators", m.control.Leader())
	}
	return leader, trap
}

// killLeader lets the dead leader's commit race its successor, which has the same reports to finish.
func (m *mirrors) killLeader() {
	leader, trap := m.holdLeader()
	since := m.control.Now()
	leader.Kill()
	rig.Await(m.control, since, "a successor's task", func(task *control.Resolve) bool {
		return task.Task.Table == aimedAt && !rig.IsNamed(leader.Process, task.Coordinator)
	})
	trap.Release()
	m.Launch(leader)
}

// freezeLeader lets the leader's commit arrive, and the leader wake, after its successor has committed.
func (m *mirrors) freezeLeader() {
	leader, trap := m.holdLeader()
	leader.Signal(syscall.SIGSTOP)
	m.workload.touchAll()
	m.awaitLanding()
	if answer := m.release(trap); answer != "409" {
		m.t.Fatalf("the zombie's commit was answered %s", answer)
	}
	leader.Signal(syscall.SIGCONT)
}

// snapshotAgain follows the guide's advice on the rows that were deleted while no connector ran.
func (m *mirrors) snapshotAgain() {
	m.db.dropConnectors()
	m.workload.truncateAndAlter()
	m.workload.awaitChanges()
	began := time.Now()
	m.startConnector()
	m.workload.setPaused(true)
	m.awaitLanding()
	for _, table := range m.workload.tables {
		for _, mirror := range mirrorsOf(table.name) {
			// The snapshot also brings back the rows that were marked for Spark.
			const prune = "DELETE FROM %s WHERE _kafka.timestamp < timestamp_millis(%d) OR revision < 0"
			stack.Spark(m.t).Commit(m.t, fmt.Sprintf(prune, mirror, began.UnixMilli()), func() {})
		}
	}
}

// release returns the catalog's answer to a held commit.
func (m *mirrors) release(trap *fault.Trap) (answer string) {
	m.t.Helper()
	trap.Release()
	wait.For(m.t, "the catalog's answer", func() (err error) {
		answer, err = trap.Answer()
		return err
	})
	return answer
}
