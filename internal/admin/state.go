package admin

import (
	"slices"
	"strings"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/protocol/pause"
	"github.com/icefence/icefence/internal/status"
)

// State is what the events read from the control topic say of a group and its latest coordinator.
type State struct {
	// Tables lists the tables and archives that the group has written to, by name.
	Tables []control.KnownTable

	topicID string
	// epoch is the epoch of the latest event by a coordinator. It is 0 if there was none, or if that event was a
	// resignation.
	epoch    int64
	resigned bool
	// leader holds the latest heartbeat and problems. Its HeardAt is by the coordinator's clock.
	leader status.Leader
	// moved is set if a move was decided after the latest heartbeat.
	moved          bool
	waitingSinceMs map[string]int64
	pauses         pause.Log
}

// Resigned reports whether the latest coordinator stopped cleanly, or there has been none.
func (s *State) Resigned() bool { return s.epoch == 0 }

// Problems returns what the coordinator last reported, unless a move since then may have resolved it.
func (s *State) Problems() []control.Problem {
	if s.moved {
		return nil
	}
	return s.leader.Problems
}

// find returns the place of a table in Tables, or where it belongs.
func (s *State) find(name string) (at int, listed bool) {
	return slices.BinarySearchFunc(s.Tables, name, func(table control.KnownTable, name string) int {
		return strings.Compare(table.Name, name)
	})
}

// apply takes in the next entry, and reports whether a coordinator wrote it.
func (s *State) apply(entry kafka.Entry) (byCoordinator bool) {
	authored, byCoordinator := entry.Event.(interface{ Author() control.Tenure })
	if byCoordinator {
		s.epoch, s.resigned = authored.Author().Epoch, false
	}
	switch event := entry.Event.(type) {
	case *control.Heartbeat:
		s.leader = status.Leader{Heartbeat: *event, HeardAt: time.UnixMilli(event.AtMs)}
		s.waitingSinceMs, s.moved = event.WaitingSinceMs, false
	case *control.Committed:
		s.leader.Problems, s.waitingSinceMs = event.Problems, event.WaitingSinceMs
		for name, commit := range event.LastCommits {
			if i, listed := s.find(name); listed {
				s.Tables[i].LastCommit = commit
			}
		}
	case *control.Moving:
		s.moved = true
	case *control.Resigned:
		s.epoch, s.resigned, s.leader.HeardAt = 0, true, time.Time{}
	case *control.KnownTables:
		s.Tables = event.Tables
		s.pauses.Recall(event.Pauses, s.topicID)
	case *control.KnownChanges:
		for _, table := range event.Tables {
			i, listed := s.find(table.Name)
			if !listed {
				s.Tables = slices.Insert(s.Tables, i, table)
			}
			s.Tables[i] = table
		}
	default:
		_, _ = s.pauses.Request(entry.Offset, event) // A coordinator logs the requests that it refuses.
	}
	return byCoordinator
}
