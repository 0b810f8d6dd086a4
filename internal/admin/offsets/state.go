// Package offsets shows a group's progress, and plans and carries out an operator's changes to it.
package offsets

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/admin"
	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/metadata"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/store"
)

const parallelLoads = 16

// Group holds the connections to one group's brokers and destinations.
type Group struct {
	Config *config.Config
	Client *kgo.Client
	// Catalog is nil in a group that has only archives.
	Catalog *catalog.Catalog
	Stores  *store.Stores
	Log     zerolog.Logger
	// Stopped says that no coordinator leads, so a move need not listen for one first.
	Stopped bool
}

// State is a group's progress in its topics, tables and archives. Its parts are read one after another, so a running
// group may have moved on in between.
type State struct {
	ClusterID string
	Topics    map[string]*Topic
	// Tables holds the head of each table that exists.
	Tables map[string]ledger.Head
	// Known lists the group's tables and archives according to the control topic.
	Known []control.KnownTable
	// reported holds the problems in the coordinator's last heartbeat, unless a move has come after it.
	reported []control.Problem
}

// Topic is one source topic of a [State].
type Topic struct {
	Name string
	// ID, Missing and Extents describe the topic that has the name now.
	ID      string
	Missing bool
	Extents map[int32]metadata.Extent
	// Progress is merged from the group's offsets and the destinations, as a coordinator would restore it.
	// Its TopicID differs from ID if the topic was created again.
	ledger.Progress

	// Tables lists the tables that the topic feeds or is configured to feed, whether or not they exist.
	Tables []string
	// withProgress lists the tables that store progress in the topic.
	withProgress []string
	// Archive is empty unless the topic has one. Published is the archive's progress.
	Archive   string
	Published ledger.Topic
	// Gaps holds, by table or archive, the offsets that passed while the settings sent the topic elsewhere.
	Gaps map[string][]control.Span

	// positions holds the furthest position that the group has read in each partition.
	positions ledger.Positions
	// truncations holds the offsets below those positions at which, by their leader epochs, the logs were truncated.
	truncations control.Offsets
}

func (g Group) admin() admin.Client {
	return admin.Client{Config: g.Config, Kafka: g.Client, Log: g.Log}
}

// Load reads the state of the topics and tables that the settings select.
func (g Group) Load(ctx context.Context) (*State, error) {
	// The control topic is read before the tables, so that the loaded tables include every commit that the control
	// topic names.
	known, err := g.admin().State(ctx)
	if err != nil {
		return nil, err
	}
	state := &State{Topics: map[string]*Topic{}, Known: known.Tables, reported: known.Problems()}
	if state.Tables, err = g.loadTables(ctx); err != nil {
		return nil, err
	}
	for _, table := range known.Tables {
		if head, loaded := state.Tables[table.Name]; loaded {
			head.Expect(table.LastCommit)
			state.Tables[table.Name] = head
		}
	}
	if err := g.loadTopics(ctx, state); err != nil {
		return nil, kafka.Explain(g.Config.KafkaOptions(), err)
	}
	for _, topic := range order.Of(state.Topics) {
		if err := g.loadArchive(ctx, state, topic); err != nil {
			return nil, err
		}
		topic.Gaps = g.findGaps(state, topic)
	}
	return state, nil
}

// loadTopics adds the topics to a state that has its tables.
func (g Group) loadTopics(ctx context.Context, state *State) error {
	ctx, cancel := context.WithTimeout(ctx, 3*kafka.CallTimeout)
	defer cancel()
	names, err := g.topicNames(ctx, state.Tables)
	if err != nil {
		return err
	}
	cluster, committed, err := kafka.DescribeWithOffsets(ctx, g.Client, g.Config.Group, names...)
	if err != nil {
		return err
	}
	state.ClusterID = cluster.ID
	extents := kafka.Extents(ctx, g.Client, cluster)
	for name, described := range order.Of(cluster.Topics) {
		if described.Err != nil {
			return fmt.Errorf("topic %s: %w", name, described.Err)
		}
		// The coordinator reports marks that need a newer release. The tables' progress can still be shown.
		marks, _ := ledger.DecodeMarks(committed[name].Partitions)
		topic := &Topic{Name: name, ID: described.ID, Missing: described.Missing, Extents: extents[name]}
		var inTables []ledger.Topic
		for table, head := range order.Of(state.Tables) {
			if stored, found := head.State.Topics[name]; found {
				topic.withProgress = append(topic.withProgress, table)
				inTables = append(inTables, stored)
			}
		}
		topic.Progress, _ = ledger.Recover(marks.Progress(cluster.ID), inTables)
		topic.Tables = sortedSet(g.Config.TablesOf(name), topic.withProgress)
		state.Topics[name] = topic
		if err := g.findTruncations(ctx, state, topic, marks); err != nil {
			return err
		}
	}
	return nil
}

// findTruncations asks the broker whether the logs still fit the positions that the offsets and the tables store.
func (g Group) findTruncations(ctx context.Context, state *State, topic *Topic, marks ledger.Marks) (err error) {
	if topic.Missing || state.checkIdentity(topic) != nil {
		return nil
	}
	topic.positions = marks.Positions(topic.Progress)
	for _, table := range topic.withProgress {
		topic.positions.AddLedger(state.Stored(table, topic), topic.ID, maps.Keys(topic.Extents))
	}
	maps.DeleteFunc(topic.positions, func(partition int32, _ control.Position) bool {
		return !hasKey(topic.Extents, partition) // It has no leader to ask.
	})
	topic.truncations, err = kafka.Truncations(ctx, g.Client, topic.Name, topic.positions)
	return err
}

// loadTables loads the tables that the settings name or, if they name none, all of the catalog's.
func (g Group) loadTables(ctx context.Context) (map[string]ledger.Head, error) {
	if g.Catalog == nil {
		return map[string]ledger.Head{}, nil
	}
	var names []string
	for _, table := range g.Config.Selection.Tables {
		names = append(append(names, table), g.Config.SideTables(table)...)
	}
	for _, topic := range g.Config.Topics() {
		names = append(names, g.Config.TablesOf(topic)...)
	}
	if len(names) == 0 || g.Config.HasTemplate() {
		existing, err := g.Catalog.TableNames(ctx)
		if err != nil {
			return nil, err
		}
		names = append(names, slices.DeleteFunc(existing, func(name string) bool {
			return g.Config.HasTemplate() && !g.Config.Covers(name)
		})...)
	}
	// Earlier settings may have sent unrouted records to these tables. Errors are ignored for them, because a group
	// that never used such a table may lack the permission to load it.
	optional := slices.DeleteFunc(g.Config.UnroutedTables(), func(name string) bool {
		return slices.Contains(names, name)
	})

	heads := map[string]ledger.Head{}
	if err := g.loadInto(ctx, heads, names, optional); err != nil {
		return nil, err
	}
	// Without the pipelines, only a keyed table itself names its deletes table.
	var deletes []string
	for _, head := range heads {
		if key := head.Key(); key != nil && !slices.Contains(names, key.Deletes) {
			deletes = append(deletes, key.Deletes)
		}
	}
	return heads, g.loadInto(ctx, heads, deletes, nil)
}

// loadInto adds the tables that exist to heads. It leaves out an optional table that cannot be loaded.
func (g Group) loadInto(ctx context.Context, heads map[string]ledger.Head, names, optional []string) error {
	var mu sync.Mutex
	loads, ctx := errgroup.WithContext(ctx)
	loads.SetLimit(parallelLoads)
	for _, name := range sortedSet(names, optional) {
		loads.Go(func() error {
			head, err := g.Catalog.Head(ctx, name)
			if errors.Is(err, ledger.ErrNoTable) || err != nil && slices.Contains(optional, name) {
				return nil
			} else if err != nil {
				return fmt.Errorf("table %s: %w", name, err)
			}
			mu.Lock()
			defer mu.Unlock()
			heads[name] = head
			return nil
		})
	}
	return loads.Wait()
}

func (g Group) topicNames(ctx context.Context, heads map[string]ledger.Head) ([]string, error) {
	selected, err := kafka.SelectedTopics(ctx, g.Client, g.Config.KafkaOptions(), &g.Config.Deployment)
	if err != nil || len(selected) > 0 {
		return selected, err
	}
	var names []string
	for _, head := range heads {
		names = append(names, order.Keys(head.State.Topics)...)
	}
	if len(g.Config.Selection.Tables) == 0 {
		committed, err := kafka.GroupTopics(ctx, g.Client, g.Config.Group)
		if err != nil {
			return nil, err
		}
		names = append(names, committed...)
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("found no progress of group %s; check `group`, or name a topic with --topic",
			g.Config.Group)
	}
	return sortedSet(names), nil
}

// Stored returns a table's progress in a topic, which is zero if it has none.
func (s *State) Stored(table string, topic *Topic) ledger.Topic {
	return s.Tables[table].State.Topics[topic.Name]
}

// sortedSet returns the names in all the lists, sorted and without repeats.
func sortedSet(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

func hasKey[M ~map[K]V, K comparable, V any](m M, key K) bool {
	_, found := m[key]
	return found
}
