package letters

import (
	"context"
	"errors"
	"slices"

	"github.com/icefence/icefence/internal/admin"
	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/tablefmt"
)

// storedWhole replaces an example that was written before the settings that would redact it.
const storedWhole = "not shown: it was stored whole, with fields that the settings now leave out; a replay redacts it"

// Tables lists the tables that may hold dead letters of the selection, or all dead-letter tables if the selection is
// empty. unrouted adds the tables for records that have no target table.
func Tables(ctx context.Context, lake *catalog.Catalog, cfg *config.Config, unrouted bool) ([]string, error) {
	names, err := admin.SelectedTables(ctx, lake, cfg)
	switch {
	case err != nil:
		return nil, err
	case len(names) == 0 && !cfg.Selection.MoreTables:
		names, err = lake.TableNames(ctx)
		return slices.DeleteFunc(names, func(name string) bool { return !spec.IsDeadLetterTable(name) }), err
	}
	var others []string
	if unrouted {
		others = cfg.UnroutedTables()
	}
	return slices.DeleteFunc(admin.WithSideTables(cfg, names, others...), cfg.IsDeletesTable), nil
}

// List reads each given table that has the dead-letter schema, and continues after a table that fails. exists reports
// whether any of the tables exists. No example shows a field that the settings leave out.
func List(
	ctx context.Context, lake *catalog.Catalog, cfg *config.Config, tables []string,
) (groups []*Group, exists bool, failure error) {
	for _, name := range tables {
		snapshot, err := lake.Tables().Pin(ctx, name)
		exists = exists || err == nil
		if err == nil && tablefmt.HoldsDeadLetters(snapshot.Table().Schema) {
			var found []*Group
			found, err = Read(ctx, name, snapshot.Rows)
			groups = append(groups, found...)
		}
		if !errors.Is(err, catalog.ErrNoTable) {
			failure = errors.Join(failure, err)
		}
	}
	for _, group := range groups {
		for _, example := range group.examples() {
			if !example.Redacted && cfg.Redacts(group.Topic, group.Table) {
				*example = Example{Partition: example.Partition, Offset: example.Offset, Message: storedWhole}
			}
		}
	}
	return groups, exists, failure
}

// Settings returns the settings that decide what becomes of the group's records, or the zero value if there are none.
func (g *Group) Settings(cfg *spec.Deployment) spec.Pipeline {
	for _, p := range cfg.PipelinesOf(g.Topic) {
		switch {
		case g.Table == "" && p.DeadLetters.Unrouted == g.StoredIn:
			return p
		case g.Table != "" && p.TemplateFor(g.Topic).Pattern().MatchString(g.Table):
			return p.For(g.Table)
		}
	}
	return spec.Pipeline{}
}
