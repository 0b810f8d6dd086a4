package offsets

import (
	"fmt"
	"slices"
	"strings"

	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/record/spec"
)

// This file chooses the tables of a replay. A record that is read again goes only to tables that were replayed or have
// not passed its offset, so the replay must include every table that the record may now belong in.

func (g Group) chooseTables(state *State, plan *Plan, replay Replay) error {
	cfg, topic := g.Config, plan.Topic.Name
	hasPipelines, feeds := len(cfg.PipelinesOf(topic)) > 0, cfg.FeedsOf(topic)
	for _, table := range replay.Tables {
		main := g.mainTable(state, table)
		switch _, exists := state.Tables[main]; {
		case cfg.IsUnroutedTable(table):
			plan.warn("A record that had no table may now belong in any: all the topic's tables are replayed.")
			replay.All = true
			continue
		case !hasPipelines && spec.IsDeadLetterTable(table) && strings.HasPrefix(table, "icefence."):
			return fmt.Errorf("the records in %s had no table, and only the pipelines say which they may have now; "+
				"give the group's --config", table)
		case hasPipelines && !feeds(table):
			continue
		case !exists:
			plan.warn("Table %s does not exist. Workers create it if their settings name it.", main)
		}
		g.addTable(state, plan, main)
	}
	if replay.All {
		g.widen(state, plan)
	}
	return nil
}

// widenIfRerouted adds all the topic's tables if its routing has changed since the records were read. Without the
// topic's pipelines in the settings, it cannot tell, and does nothing.
func (g Group) widenIfRerouted(state *State, plan *Plan) {
	topic, routing, before := plan.Topic.Name, g.Config.RoutingOf(plan.Topic.Name), len(plan.Tables)
	if len(g.Config.PipelinesOf(topic)) == 0 || !slices.ContainsFunc(plan.Topic.Tables, func(table string) bool {
		stored := state.Stored(table, plan.Topic)
		return stored.RoutedOtherwise(routing, plan.To)
	}) {
		return
	}
	g.widen(state, plan)
	if len(plan.Tables) > before {
		plan.warn("The topic's routing has changed, so a record may now belong in another table: " +
			"all its tables are replayed.")
	}
}

// widen adds every table that the topic's pipelines can feed. A table that the pipelines no longer feed is left out,
// because it would never get its rows back.
func (g Group) widen(state *State, plan *Plan) {
	feeds := g.Config.FeedsOf(plan.Topic.Name)
	for _, table := range plan.Topic.Tables {
		switch {
		case g.Config.IsUnroutedTable(table):
			plan.add(table)
		case feeds(table):
			g.addTable(state, plan, g.mainTable(state, table))
		}
	}
}

// noteMissing finds the plan's tables that do not exist, and warns of a deletes table that has outlived its table.
func (g Group) noteMissing(state *State, plan *Plan) {
	for _, table := range plan.Tables {
		if _, exists := state.Tables[table]; exists {
			continue
		}
		plan.Missing = append(plan.Missing, table)
		deletes := g.Config.DeletesTableOf(table)
		if _, left := state.Tables[deletes]; left {
			plan.warn("Table %s is left from an earlier %s. If the key or `order` has changed, drop it before "+
				"this replay.", deletes, table)
		}
	}
}

// mainTable returns the table whose dead letters or deletes table holds, or else table itself.
func (g Group) mainTable(state *State, table string) string {
	for name, head := range order.Of(state.Tables) {
		if key := head.Key(); key != nil && (name == table || key.Deletes == table) {
			return name
		}
	}
	return g.Config.MainTable(table)
}

// addTable adds a table with its dead-letter and deletes tables.
func (g Group) addTable(state *State, plan *Plan, table string) {
	plan.add(table)
	head := state.Tables[table]
	if key := head.Key(); key != nil {
		plan.add(key.Deletes)
	}
	if head.Key() != nil || g.Config.IsKeyed(table) {
		plan.Keyed = sortedSet(plan.Keyed, []string{table})
	}
	for _, side := range g.Config.SideTables(table) {
		if other := state.Tables[side]; other.Key() == nil {
			plan.add(side)
		}
	}
}

func (p *Plan) add(table string) {
	if at, found := slices.BinarySearch(p.Tables, table); !found {
		p.Tables = slices.Insert(p.Tables, at, table)
	}
}
