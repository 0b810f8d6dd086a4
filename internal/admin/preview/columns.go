package preview

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/retype"
	"github.com/icefence/icefence/internal/tablefmt"
	"github.com/icefence/icefence/internal/worker/dryrun"
)

// maxPasses is enough for a long to become a decimal and then a double.
const maxPasses = 3

// Columns is how a table's columns got their names and types, and what does not fit them.
type Columns struct {
	// Guessed lists the primitive columns whose types were inferred from values.
	Guessed []string `json:"guessed_columns,omitempty"`
	// Keys gives the record's key of each column that could not be named after its key.
	Keys map[string]string `json:"column_keys,omitempty"`
	// Rescued has the columns with the most values first.
	Rescued   []Rescued            `json:"rescued,omitempty"`
	Widenings []control.TypeChange `json:"widenings,omitempty"`
}

// Rescued counts the values that would not fit one column.
type Rescued struct {
	Column string `json:"column"`
	// Type is the column's, and Fits is a type that takes the first such value. Fields with no column have neither.
	Type   string `json:"type,omitempty"`
	Fits   string `json:"fits,omitempty"`
	Values int64  `json:"values"`
}

// write takes the records through the pipelines. Under `dead-letters: stop` a record waits for the widening that it
// calls for, so write widens such a table and begins again.
func (c *memoryCatalog) write(ctx context.Context, cfg *config.Config, records []*kgo.Record) (dryrun.Written, error) {
	made := map[string][]control.TypeChange{}
	for pass := 1; ; pass++ {
		written, err := dryrun.WriteTables(ctx, &withDeadLetterTables(cfg).Deployment, c, records)
		again := false
		for table, changes := range order.Of(written.Widenings) {
			if err == nil && pass < maxPasses && cfg.SettingsOf(table).DeadLetters.To == spec.DeadLettersStop {
				changes, err = c.widen(ctx, table, changes)
				made[table], again = append(made[table], changes...), again || len(changes) > 0
			}
		}
		if !again || err != nil {
			for table, changes := range made {
				written.Widenings[table] = append(changes, written.Widenings[table]...)
			}
			return written, err
		}
	}
}

// widen returns the changes that it has made. It does not read the table's rows, which may still refuse them.
func (c *memoryCatalog) widen(
	ctx context.Context, name string, changes []control.TypeChange,
) ([]control.TypeChange, error) {
	table := c.tables[name]
	columns, err := tablefmt.ColumnsOf(table.Properties, table.LastFieldID)
	target := retype.Plan(retype.Table{
		Schema: table.Schema, LastFieldID: table.LastFieldID, FormatVersion: table.FormatVersion, Columns: columns,
		Created: true,
	}, changes)
	if err != nil || target.Retype == nil {
		return nil, err
	}
	_, err = c.Evolve(ctx, table, target.Schema, &tablefmt.Columns{Sources: target.Sources})
	return target.Retype.Changes, err
}

func (t *Table) describeColumns(cfg *spec.Deployment, written dryrun.Written) error {
	base, err := dryrun.BaseOf(cfg.SettingsOf(t.Name), &t.Table)
	if err != nil {
		return err
	}
	var visit func(node *column.Node)
	visit = func(node *column.Node) {
		if node == base.Rescued || node.Path == tablefmt.OriginColumn {
			return
		}
		if node.Parent != nil && len(node.Children) == 0 && base.Source(node) == control.Guessed {
			t.Guessed = append(t.Guessed, node.Path)
		}
		if node.Marked && node.Key != node.Name {
			t.Keys[node.Path] = node.Key
		}
		for _, child := range node.Children {
			visit(child)
		}
	}
	t.Keys, t.Columns.Widenings = map[string]string{}, written.Widenings[t.Name]
	visit(base.Layout.Root)

	for _, one := range written.Rescued {
		switch at := slices.IndexFunc(t.Rescued, func(known Rescued) bool { return known.Column == one.Column }); {
		case one.Table != t.Name:
		case at < 0:
			t.Rescued = append(t.Rescued, Rescued{one.Column, one.Type, one.Fits, one.Count})
		default:
			t.Rescued[at].Values += one.Count
		}
	}
	slices.SortStableFunc(t.Rescued, func(a, b Rescued) int { return cmp.Compare(b.Values, a.Values) })
	return nil
}
