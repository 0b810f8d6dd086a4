// Package progress reads and writes a group's progress in a table: the snapshot summary and the table property.
// docs/reference/stored-formats.md describes both forms, which never change within a version.
package progress

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

const (
	version = 1

	keyVersion     = "icefence.version"
	keyRequires    = "icefence.requires"
	keyGroup       = "icefence.group"
	keyNumber      = "icefence.commit-number"
	keyEpoch       = "icefence.epoch"
	keyCoordinator = "icefence.coordinator"
	keyRound       = "icefence.round"
	keyState       = "icefence.state"
	keyRanges      = "icefence.ranges"
	keyRouting     = "icefence.routing"
	keyMoves       = "icefence.moves"
	keyUpkeep      = "icefence.upkeep"
	keyKeyed       = "icefence.keyed"
	keyRedrive     = "icefence.redrive"

	keyConnectCommitID     = "kafka.connect.commit-id"
	keyConnectValidThrough = "kafka.connect.valid-through-ts"
)

// Commit is what one of our snapshots says about itself.
type Commit struct {
	Group string
	// Number rises by one with each of the group's commits. It orders them on any format version.
	Number      int64
	Coordinator string
	Round       string
	State       ledger.State
	Ranges      []Range
	Moves       []control.Move
	// Upkeep is one of the constants below in a commit that was made for upkeep alone.
	Upkeep string
	// Keyed is set in a keyed table's commits of records and its compactions.
	Keyed *Keyed
	// Redrive is set in a commit that adds rows which were dead letters, or that removes those dead letters.
	Redrive bool
}

// The values of [Commit.Upkeep].
const (
	Compaction = "compaction"
	Expiry     = "tidy"
	// Job only stores that a job has begun or ended, or that a widening was refused.
	Job           = "job"
	RetypeBegin   = "retype-begin"
	RetypeRewrite = "retype-rewrite"
	RetypeFinish  = "retype-finish"
)

// Range is the source offsets [From, To) that a commit took.
type Range struct {
	Topic      string `json:"topic"`
	Generation int64  `json:"generation"`
	Partition  int32  `json:"partition"`
	From       int64  `json:"from"`
	To         int64  `json:"to"`
}

// Summary returns the commit's entries in a snapshot summary.
func (c Commit) Summary() map[string]string {
	routing := map[string]string{}
	for name, topic := range c.State.Topics {
		if topic.Routing != "" {
			routing[name] = topic.Routing
		}
	}
	summary := map[string]string{
		keyVersion:         strconv.Itoa(version),
		keyRequires:        "[]",
		keyGroup:           c.Group,
		keyNumber:          strconv.FormatInt(c.Number, 10),
		keyEpoch:           strconv.FormatInt(c.State.Epoch, 10),
		keyCoordinator:     c.Coordinator,
		keyRound:           c.Round,
		keyState:           c.State.Encode(),
		keyRanges:          MustMarshal(append([]Range{}, c.Ranges...)),
		keyRouting:         MustMarshal(routing),
		keyConnectCommitID: c.Round,
	}
	if len(c.Moves) > 0 {
		summary[keyMoves] = MustMarshal(c.Moves)
	}
	if c.Upkeep != "" {
		summary[keyUpkeep] = c.Upkeep
	}
	if c.Keyed != nil {
		summary[keyKeyed] = MustMarshal(c.Keyed)
	}
	if c.Redrive {
		summary[keyRedrive] = "true"
	}
	if c.State.ValidThroughMs != 0 {
		summary[keyConnectValidThrough] = connectTime(c.State.ValidThroughMs)
	}
	return summary
}

// connectTime prints what Java's OffsetDateTime.toString does, which leaves out zero seconds and milliseconds.
func connectTime(ms int64) string {
	layout := "2006-01-02T15:04:05.000Z"
	if ms%60_000 == 0 {
		layout = "2006-01-02T15:04Z"
	} else if ms%1000 == 0 {
		layout = "2006-01-02T15:04:05Z"
	}
	return time.UnixMilli(ms).UTC().Format(layout)
}

// GroupOf returns the group that made the snapshot, and false if another engine did.
func GroupOf(snapshot *table.Snapshot) (string, bool) {
	if snapshot.Summary == nil {
		return "", false
	}
	group, ours := snapshot.Summary.Properties[keyGroup]
	return group, ours
}

// BriefCommitOf reads the summary of one of our snapshots, and no file. So the commit of a detached summary has no
// ranges and no moves, and its state has no topics. Its errors wrap [ledger.ErrUnreadable].
func BriefCommitOf(snapshot *table.Snapshot) (Commit, error) {
	commit, err := parseSummary(snapshot.Summary.Properties, IsDetached(snapshot))
	if err != nil {
		return Commit{}, fmt.Errorf("%w: the summary of snapshot %d: %w",
			ledger.ErrUnreadable, snapshot.SnapshotID, err)
	}
	return commit, nil
}

func parseSummary(summary map[string]string, brief bool) (Commit, error) {
	field := func(key string, into any) error {
		if err := json.Unmarshal([]byte(summary[key]), into); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		return nil
	}
	var form Header
	if err := field(keyRequires, &form.Requires); err != nil {
		return Commit{}, err
	}
	form.Requires = slices.DeleteFunc(form.Requires, func(name string) bool { return name == control.FeatureDetached })
	if err := form.Check(field(keyVersion, &form.Version)); err != nil {
		return Commit{}, err
	}
	commit := Commit{
		Group: summary[keyGroup], Coordinator: summary[keyCoordinator], Round: summary[keyRound],
		Upkeep: summary[keyUpkeep], Redrive: summary[keyRedrive] == "true",
	}
	var err error
	if commit.State, err = ledger.Decode(summary[keyState]); err != nil {
		return Commit{}, fmt.Errorf("%s: %w", keyState, err)
	}
	if _, moved := summary[keyMoves]; moved {
		if err := field(keyMoves, &commit.Moves); err != nil {
			return Commit{}, err
		}
	}
	if _, keyed := summary[keyKeyed]; keyed {
		if err := field(keyKeyed, &commit.Keyed); err != nil {
			return Commit{}, err
		}
	}
	if err := field(keyNumber, &commit.Number); err != nil {
		return Commit{}, err
	}
	if !brief {
		err = field(keyRanges, &commit.Ranges)
	}
	return commit, err
}

// Header is the start of every stored form.
type Header struct {
	Version  int      `json:"version"`
	Requires []string `json:"requires"`
}

// Check returns why a form cannot be used, given the error of parsing it.
// Requires comes first, since a form for a newer reader may have any shape.
func (h Header) Check(parseErr error) error {
	switch {
	case len(h.Requires) > 0:
		return &ledger.UnmetError{Requires: h.Requires}
	case parseErr != nil:
		return parseErr
	case h.Version < 1:
		return errors.New("it has no version")
	}
	return nil
}

// MustMarshal encodes a stored form as JSON.
func MustMarshal(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("progress: %T holds only plain data, yet: %v", value, err))
	}
	return string(data)
}
