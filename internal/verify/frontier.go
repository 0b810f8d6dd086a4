package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/record/spec"
)

// topic is a source with the selected pipelines that read it.
type topic struct {
	*Source
	pipelines []spec.Pipeline
	// fromTables lists the partitions whose frontier was taken from the tables.
	fromTables []int32
	// err says why the topic cannot be verified.
	err error
}

var errMoving = errors.New("a replay or another change of its progress is under way; " +
	"verify again when `icefence offsets` shows it finished")

var errRedriving = errors.New("a redrive is under way, so a record may be both a row and a dead letter; verify again " +
	"when it has ended, or finish it with `icefence dead-letters redrive --yes`")

// pinConsistently reads the frontiers and pins the tables. It tries again for up to MaxWait while a move is under way.
func (v *verifier) pinConsistently(ctx context.Context, pipelines map[string][]spec.Pipeline) error {
	for began := time.Now(); ; kafka.Pause(ctx, retryInterval) {
		err := v.pinOnce(ctx, pipelines)
		moving := slices.ContainsFunc(v.topics, func(t *topic) bool { return errors.Is(t.err, errMoving) })
		if err != nil || !moving || time.Since(began) >= v.MaxWait {
			return err
		}
	}
}

func (v *verifier) pinOnce(ctx context.Context, pipelines map[string][]spec.Pipeline) error {
	call, cancel := context.WithTimeout(ctx, 3*kafka.CallTimeout)
	defer cancel()
	cluster, offsets, err := kafka.DescribeWithOffsets(call, v.client, v.Config.Group, order.Keys(pipelines)...)
	if err != nil {
		return err
	}
	v.topics = nil
	for name := range order.Of(pipelines) {
		source, err := v.newSource(v.client, name, cluster.Topics[name], offsets[name])
		v.topics = append(v.topics, &topic{Source: source, pipelines: pipelines[name], err: err})
	}
	lacksOffsets := func(t *topic) bool { return len(t.progress.Frontier) < len(t.described.Leaders) }
	if slices.ContainsFunc(v.topics, lacksOffsets) {
		// A table's frontier may be ahead of a table that was pinned before it, so all tables are pinned again
		// afterwards.
		if err := v.pinTables(ctx); err != nil {
			return err
		}
		for _, t := range v.topics {
			t.fillFrontier(v.tables)
		}
	}
	if err := v.pinTables(ctx); err != nil {
		return err
	}
	for _, t := range v.topics {
		if t.err == nil {
			t.err = cmp.Or(t.check(v.tables, v.Config.Group), v.checkRedrives(ctx, t))
		}
	}
	return nil
}

// checkRedrives returns an error if a table and its dead letters were pinned on different sides of a redrive's commits.
func (v *verifier) checkRedrives(ctx context.Context, t *topic) error {
	for _, pipeline := range t.pipelines {
		set := v.tableSetOf(pipeline)
		state := set.dead.head.State
		if state.Job != nil && state.Job.Redrive != nil {
			return errRedriving
		}
		if state.EndedJob == nil {
			continue
		}
		// The table was pinned first, and the redrive may have ended only after that.
		now, err := pin(ctx, v.Catalog.Tables(), set.main.name)
		if err != nil {
			return err
		}
		if now.stored(t.name).Redrives != set.main.stored(t.name).Redrives {
			return errRedriving
		}
	}
	return nil
}

func (v *verifier) pinTables(ctx context.Context) (err error) {
	v.tables = map[string]*table{}
	for _, t := range v.topics {
		for _, name := range t.tableNames() {
			if v.tables[name] != nil {
				continue
			}
			if v.tables[name], err = pin(ctx, v.Catalog.Tables(), name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *topic) tableNames() (names []string) {
	for _, pipeline := range t.pipelines {
		names = append(names, tablesOf(pipeline)...)
	}
	return names
}

// tablesOf names a pipeline's tables in the order in which they must be pinned. A deletes table takes each report
// before its keyed table does, so it then has every delete below the keyed table's ledger.
func tablesOf(pipeline spec.Pipeline) []string {
	names := []string{pipeline.Table}
	if pipeline.HasDeadLetterTable() {
		names = append(names, spec.DeadLetterTable(pipeline.Table))
	}
	if pipeline.Keyed() {
		names = append(names, pipeline.DeletesTable)
	}
	return names
}

// tableSet is a pipeline's pinned tables. None is nil, even if the pipeline can have no such table.
type tableSet struct{ main, dead, keyDeletes *table }

func (v *verifier) tableSetOf(pipeline spec.Pipeline) tableSet {
	set := tableSet{main: v.tables[pipeline.Table], dead: &table{}, keyDeletes: &table{}}
	if pipeline.HasDeadLetterTable() {
		set.dead = v.tables[spec.DeadLetterTable(pipeline.Table)]
	}
	if pipeline.Keyed() {
		set.keyDeletes = v.tables[pipeline.DeletesTable]
	}
	return set
}

// untouchedFrom returns the offset from which a replay undoes none of other engines' changes to the tables.
func (s tableSet) untouchedFrom(topic string, partition int32) int64 {
	return max(s.main.deletes.End(topic, partition), s.dead.deletes.End(topic, partition),
		s.keyDeletes.deletes.End(topic, partition))
}

// fillFrontier gives each partition that has no offset from a coordinator its recovered frontier. The other partitions
// keep their offsets: those were read before any table was pinned, so every pinned table has the records below them.
func (t *topic) fillFrontier(tables map[string]*table) {
	var inTables []ledger.Topic
	for _, name := range t.tableNames() {
		if stored := tables[name].stored(t.name); ledger.SameTopic(stored.TopicID, t.described.ID) {
			inTables = append(inTables, stored)
		}
	}
	recovered, _ := ledger.Recover(t.progress, inTables)
	if t.progress.Found() && recovered.Generation != t.progress.Generation {
		return // A move is under way, which check reports.
	}
	maps.DeleteFunc(recovered.Frontier, func(partition int32, _ int64) bool {
		_, exists := t.described.Leaders[partition]
		return !exists
	})
	t.progress.Generation = recovered.Generation
	t.fromTables = t.progress.Fill(recovered.Frontier)
}

// check returns an error if the pinned tables cannot be compared with the topic below its frontier.
func (t *topic) check(tables map[string]*table, group string) error {
	exists := false
	for _, name := range t.tableNames() {
		exists = exists || tables[name].exists()
		stored := tables[name].stored(t.name)
		switch {
		case stored.TopicID == "":
		case !ledger.SameTopic(stored.TopicID, t.described.ID):
			return fmt.Errorf("table %s was filled from another topic of that name (id %s, now %s); "+
				"check `brokers`, or follow the new topic with `icefence offsets restart --topic %s`",
				name, stored.TopicID, t.described.ID, t.name)
		case stored.Generation > t.progress.Generation, len(t.fromTables) > 0 && t.awaits(tables, stored.Move):
			return errMoving
		}
	}
	switch {
	case len(t.progress.Frontier) == 0:
		return fmt.Errorf("group %s has committed nothing of it; check `group`, or wait for the first commit", group)
	case !exists:
		return fmt.Errorf("table %s does not exist; check `table` and the catalog, or wait for its first row",
			t.pipelines[0].Table)
	}
	return nil
}

// awaits reports whether a pinned table has yet to record a move, which may be nil.
func (t *topic) awaits(tables map[string]*table, move *control.Move) bool {
	if move == nil {
		return false
	}
	for name, uuid := range move.Tables {
		if other := tables[name]; other != nil && uuid != "" && other.head.UUID == uuid &&
			other.stored(t.name).Generation < move.Generation {
			return true
		}
	}
	return false
}
