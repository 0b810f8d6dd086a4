package commit

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/retyped"
	"github.com/icefence/icefence/internal/catalog/tables"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/retype"
	"github.com/icefence/icefence/internal/tablefmt"
)

// schemaChange is what a commit does to the table's schemas.
type schemaChange struct {
	// currentID is the current schema afterwards.
	currentID int
	// retyped is the [ledger.State.Retyped] afterwards.
	retyped      bool
	requirements []table.Requirement
	updates      []table.Update
}

// schemaChangeOf returns no updates unless the change begins or finishes a retype.
func (d Destination) schemaChangeOf(ctx context.Context, base *version, steps []ledger.Step) (schemaChange, error) {
	// A record that cannot be read holds up only the commits that need it.
	columns, err := retyped.ColumnsOf(base.view)
	change := schemaChange{currentID: base.view.CurrentSchema().ID, retyped: err != nil || len(columns.Replaces) > 0}
	if len(steps) != 1 || steps[0].Retype == nil {
		return change, nil
	}
	t, err := retyped.TableOf(base.view, d.Group)
	if err != nil {
		return change, err
	}
	change.requirements = tables.SameSchema(base.view)
	if step := steps[0].Retype; step.Finish {
		err = d.finishRetype(ctx, base, &t, step.Retype, &change)
	} else {
		err = d.beginRetype(base, &t, step.Retype, &change)
	}
	change.updates = append(change.updates,
		table.NewSetPropertiesUpdate(iceberg.Properties{tablefmt.ColumnsProperty: t.Columns.Encode()}))
	return change, err
}

// beginRetype adds the target schema and leaves the current one. Adding it raises the table's last field id, so nobody
// else can take the new ids.
func (d Destination) beginRetype(base *version, t *retype.Table, r control.Retype, change *schemaChange) error {
	if err := retyped.CheckAlone(base.view, d.Group); err != nil {
		return err
	}
	target := retype.Plan(*t, r.Changes)
	if target.Retype == nil || target.Retype.SchemaID != r.SchemaID || !maps.Equal(target.Retype.Replaces, r.Replaces) {
		return ledger.ErrRetypeOutdated
	}
	maps.Copy(t.Columns.Sources, target.Sources)
	maps.Copy(t.Columns.Reserved, r.Replaces)
	_, add := tables.AddSchema(base.view, target.Schema)
	change.updates = []table.Update{add}
	return nil
}

// finishRetype swaps the fields in the current schema. The commit is pinned to the snapshot whose files were checked.
func (d Destination) finishRetype(
	ctx context.Context, base *version, t *retype.Table, r control.Retype, change *schemaChange,
) error {
	swaps, err := retyped.SwapsOf(base.view, d.Group, r)
	if err != nil {
		return err
	}
	if err := d.Maintainer.CheckConverted(ctx, base.table, base.view, swaps); err != nil {
		return err
	}
	branches, err := retyped.OtherBranches(base.view)
	if err != nil {
		return err
	}
	change.requirements, change.retyped = append(change.requirements, branches...), true
	rescued, _ := t.Columns.FindRescued(t.Schema)
	for _, swap := range swaps {
		id := swap.New.ID
		delete(t.Columns.Reserved, id)
		t.Columns.Replaces[id] = swap.Old.ID
		t.Columns.Conversions[id] = tablefmt.Conversion{SchemaID: t.Schema.ID, Unit: swap.Change.Unit}
		if swap.Old.ID == rescued.ID {
			t.Columns.Rescued = id
		}
	}
	change.currentID, change.updates, err = tables.SetSchema(base.view, retype.Apply(t.Schema, swaps))
	return err
}

// checkCurrent refuses a data file whose values a retype has put out of its readers' sight.
func (r *validator) checkCurrent(written *iceberg.Schema) error {
	current := r.meta.CurrentSchema()
	if written.ID == current.ID {
		return nil
	}
	columns, err := retyped.ColumnsOf(r.meta)
	if err != nil || !retyped.IsOutdated(written, current, columns) {
		return err
	}
	needed := &ledger.ConversionNeededError{}
	for _, schema := range r.meta.Schemas() {
		if retyped.IsOutdated(schema, current, columns) {
			needed.SchemaIDs = append(needed.SchemaIDs, schema.ID)
		}
	}
	return needed
}

// outputsOfRetype is [validator.outputsOf] for a retype's task, whose outputs have fields that their schema lacks.
func (r *validator) outputsOfRetype(
	ctx context.Context, group string, result ledger.Rewrite,
) ([]iceberg.DataFile, error) {
	swaps, err := retyped.SwapsOf(r.meta, group, *result.Task.Retype)
	if err != nil {
		return nil, err
	}
	for _, swap := range swaps {
		r.newFields = append(r.newFields, retype.Within(swap.New)...)
	}
	outputs, err := r.outputsOf(ctx, result)
	for _, output := range outputs {
		sizes := output.ColumnSizes()
		isHeld := func(field iceberg.NestedField) bool {
			_, held := sizes[field.ID]
			return held
		}
		for _, swap := range swaps {
			if !slices.ContainsFunc(retype.Within(swap.New), isHeld) {
				return nil, fmt.Errorf("its output %.300q lacks the new field of column %.100q",
					output.FilePath(), swap.New.Name)
			}
		}
	}
	return outputs, err
}
