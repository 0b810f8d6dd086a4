// Package ledger is the progress that a table stores with each commit, and the rules by which it changes.
// It is pure: no I/O, clock, goroutine or map order.
package ledger

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/order"
)

const (
	version      = 1
	requiresGaps = "gaps"
)

// State is what one group stores in one table, both in the snapshot summary and in a table property.
// The zero State is that of a table the group has never committed to.
type State struct {
	// Epoch never falls.
	Epoch int64 `json:"epoch"`
	// ValidThroughMs never falls, except by a replay. It is 0 until every partition has been heard from.
	ValidThroughMs int64 `json:"valid_through_ms,omitempty"`
	// CutoffMs never falls. The table refuses the group's files that were created before it, so that
	// orphans can be deleted.
	CutoffMs int64 `json:"cutoff_ms,omitempty"`
	// Key is set for a keyed table. It changes only while the table has no rows, and is never modified in place.
	Key *control.Key `json:"key,omitempty"`
	// Job is set while a retype or a redrive is under way. Job, EndedJob and Widenings are never modified in place.
	Job       *Job       `json:"job,omitempty"`
	EndedJob  *EndedJob  `json:"ended_job,omitempty"`
	Widenings []Widening `json:"widenings,omitempty"`
	// Retyped says that a retype has replaced one of the table's fields. The table sets it in each commit.
	Retyped bool             `json:"retyped,omitempty"`
	Topics  map[string]Topic `json:"topics"`
}

// Topic is a table's progress in one topic.
type Topic struct {
	ClusterID  string `json:"cluster_id"`
	TopicID    string `json:"topic_id"`
	Generation int64  `json:"generation"`
	// Ledger is the next offset that the table has not seen. It falls only when Generation rises.
	Ledger control.Offsets `json:"ledger"`
	// LeaderEpochs holds the leader epoch at Ledger, where it is known. See [control.Position].
	LeaderEpochs map[int32]int32 `json:"leader_epochs,omitempty"`
	// Frontier is the group's frontier once this commit has landed. It may be above or below Ledger.
	Frontier control.Offsets `json:"frontier"`
	// Start is where the table began to follow each partition. The table was offered no record below that offset.
	Start control.Offsets `json:"start,omitempty"`
	// Routing is the hash of the routing rules of the last report taken.
	Routing string `json:"routing,omitempty"`
	// Rerouted is the ledger at the last change of Routing. Rows below it may have come under other rules.
	Rerouted control.Offsets `json:"rerouted,omitempty"`
	// Skipped lists the ranges that an operator stepped over, oldest first.
	Skipped []control.Span `json:"skipped,omitempty"`
	// Gaps lists the ranges that passed while the settings sent the topic elsewhere, until a replay fills them.
	Gaps []control.Span `json:"gaps,omitempty"`
	// CutOver is where the group last took over from a Kafka Connect sink.
	// Rows below it may be the sink's, and name no offset.
	CutOver control.Offsets `json:"cut_over,omitempty"`
	// CaughtUpMs is set in a keyed table. The table has every record that the topic held at that time, unless it began
	// or was replayed then.
	CaughtUpMs int64 `json:"caught_up_ms,omitempty"`
	// Redrives counts the commits that have added rows which were dead letters.
	Redrives int64 `json:"redrives,omitempty"`
	// Restarted is set once the table holds rows whose offsets now belong to other records.
	Restarted bool `json:"restarted,omitempty"`
	// Damaged marks a topic that still needs a move after the table was rolled back or replaced.
	Damaged bool `json:"damaged,omitempty"`
	// Move is set from a move until the next append, so that the move can be finished even if the control topic is
	// lost.
	Move *control.Move `json:"move,omitempty"`
}

type storedState struct {
	Version  int      `json:"version"`
	Requires []string `json:"requires"`
	State
}

// UnmetError says that a stored form needs a newer release.
type UnmetError struct{ Requires []string }

func (e *UnmetError) Error() string {
	return fmt.Sprintf("it was written by a newer icefence and requires %.200q; upgrade this process", e.Requires)
}

// Encode returns the stored form.
func (s State) Encode() string {
	requires := []string{}
	// A release that does not know gaps would drop them at its next commit.
	if order.Any(s.Topics, func(topic Topic) bool { return len(topic.Gaps) > 0 }) {
		requires = append(requires, requiresGaps)
	}
	// A release that does not know keys would append a second row for a key.
	if s.Key != nil {
		requires = append(requires, control.FeatureKeyed)
	}
	// A release that does not know jobs would forget this one half done.
	if s.Job != nil {
		requires = append(requires, s.Job.Feature())
	}
	// It would also commit a file that has only a replaced field, whose values no reader sees.
	if s.Retyped && !slices.Contains(requires, control.FeatureRetype) {
		requires = append(requires, control.FeatureRetype)
	}
	return mustMarshal(storedState{Version: version, Requires: requires, State: s})
}

// Decode parses the stored form. It returns an [*UnmetError] for one that needs a newer release.
func Decode(text string) (State, error) {
	var stored storedState
	err := json.Unmarshal([]byte(text), &stored)
	stored.Requires = slices.DeleteFunc(stored.Requires, func(feature string) bool {
		return feature == requiresGaps || slices.Contains(control.Features(), feature)
	})
	switch {
	case len(stored.Requires) > 0:
		return State{}, &UnmetError{Requires: stored.Requires}
	case err != nil:
		return State{}, fmt.Errorf("not a ledger: %w", err)
	case stored.Version < 1:
		return State{}, fmt.Errorf("not a ledger: %.80q has no version", text)
	}
	return stored.State, nil
}

// Clone returns a copy that shares nothing mutable with s.
func (s State) Clone() State {
	topics := make(map[string]Topic, len(s.Topics))
	for _, name := range slices.Sorted(maps.Keys(s.Topics)) {
		topic := s.Topics[name]
		topic.Ledger, topic.LeaderEpochs = maps.Clone(topic.Ledger), maps.Clone(topic.LeaderEpochs)
		topic.Frontier, topic.Start = maps.Clone(topic.Frontier), maps.Clone(topic.Start)
		topic.Rerouted, topic.CutOver = maps.Clone(topic.Rerouted), maps.Clone(topic.CutOver)
		topic.Skipped, topic.Gaps = slices.Clone(topic.Skipped), slices.Clone(topic.Gaps)
		topics[name] = topic
	}
	s.Topics = topics
	return s
}

func mustMarshal(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("ledger: %T holds only plain data, yet: %v", value, err))
	}
	return string(data)
}
