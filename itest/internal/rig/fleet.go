package rig

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/icefence/icefence/itest/internal/kafka"
	"github.com/icefence/icefence/itest/internal/loopback"
	"github.com/icefence/icefence/itest/internal/proc"
)

// Fleet is a group's raft replicas and workers, each of which can be started again.
type Fleet struct {
	Coordinators, Workers []*Member
	// Launched lists every process that was ever started.
	Launched []*proc.Process

	t         testing.TB
	kafka     *kafka.Cluster
	group     string
	processes *Processes
}

// Member is a worker or a coordinator, and its current process.
type Member struct {
	*proc.Process
	Args              []string
	RaftAddr, RaftDir string
}

// NewFleet has a replica on each of the loopback hosts, and starts nothing.
func (s *Stack) NewFleet(t testing.TB, group string, processes *Processes, hosts []string, workers int) *Fleet {
	f := &Fleet{t: t, kafka: s.Kafka, group: group, processes: processes}
	var peers []string
	for _, host := range hosts {
		_, port, _ := net.SplitHostPort(loopback.Addr())
		peers = append(peers, net.JoinHostPort(host, port))
	}
	for _, peer := range peers {
		dir := filepath.Join(t.TempDir(), "raft")
		f.Coordinators = append(f.Coordinators, &Member{RaftAddr: peer, RaftDir: dir, Args: []string{
			"coordinator", "--raft-listen", peer, "--raft-peers", strings.Join(peers, ","), "--raft-dir", dir,
		}})
	}
	for range workers {
		f.Workers = append(f.Workers, &Member{Args: []string{"worker"}})
	}
	return f
}

func (f *Fleet) Everyone() []*Member { return slices.Concat(f.Coordinators, f.Workers) }

// Launch starts a new process for each member.
func (f *Fleet) Launch(members ...*Member) {
	for _, m := range members {
		m.Process = f.processes.Start(m.Args...)
		f.Launched = append(f.Launched, m.Process)
	}
}

// Named finds a member by its name in a control event. It returns nil for a process that has been replaced.
func (f *Fleet) Named(name string) *Member {
	for _, m := range f.Everyone() {
		if IsNamed(m.Process, name) {
			return m
		}
	}
	return nil
}

// Settled returns nil if every replica listens and every worker has partitions. It fails the test if a process has
// ended.
func (f *Fleet) Settled() error {
	f.t.Helper()
	for _, m := range f.Everyone() {
		if !m.Running() {
			f.t.Fatalf("%s ended on its own\n%s", m.Name, m.Tail())
		}
	}
	return errors.Join(f.workersBalanced(), f.replicasListen())
}

func (f *Fleet) workersBalanced() error {
	groups, err := f.kafka.Admin.DescribeGroups(f.t.Context(), f.group)
	if err != nil {
		return err
	}
	group, busy := groups[f.group], 0
	for _, m := range group.Members {
		if assignment, ok := m.Assigned.AsConsumer(); ok && len(assignment.Topics) > 0 {
			busy++
		}
	}
	if group.State != "Stable" || len(group.Members) != len(f.Workers) || busy != len(f.Workers) {
		return fmt.Errorf("the group is %q with %d members, of which %d have partitions",
			group.State, len(group.Members), busy)
	}
	return nil
}

func (f *Fleet) replicasListen() error {
	for _, m := range f.Coordinators {
		conn, err := net.Dial("tcp", m.RaftAddr)
		if err != nil {
			return err
		}
		conn.Close()
	}
	return nil
}
