// Package retyped is what a catalog's table says about retypes: which of its columns may change, which of its files
// lack a retype's new fields, and which of its schemas may no longer be written.
package retyped

import (
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/branch"
	"github.com/icefence/icefence/internal/catalog/progress"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/retype"
	"github.com/icefence/icefence/internal/tablefmt"
)

// ColumnsOf reads the table's record of its fields.
func ColumnsOf(meta table.Metadata) (tablefmt.Columns, error) {
	return tablefmt.ColumnsOf(meta.Properties(), meta.LastColumnID())
}

// TableOf describes a table for [retype.Plan].
func TableOf(view table.Metadata, group string) (retype.Table, error) {
	columns, err := ColumnsOf(view)
	if err != nil {
		return retype.Table{}, err
	}
	position, err := progress.FindBrief(view, group)
	if err != nil {
		return retype.Table{}, err
	}
	t := retype.Table{
		Schema: view.CurrentSchema(), LastFieldID: view.LastColumnID(), FormatVersion: view.Version(), Columns: columns,
		Created: view.Properties()[tablefmt.CreatedByProperty] != "", Fixed: map[int]string{},
	}
	fix := func(role string, ids ...int) {
		for _, id := range ids {
			t.Fixed[id] = role
		}
	}
	for _, field := range view.SortOrder().Fields() {
		fix("a column of the table's sort order", field.SourceIDs...)
	}
	for _, spec := range view.PartitionSpecs() {
		for _, field := range spec.Fields() {
			fix("a partition column", field.SourceIDs...)
		}
	}
	if head := position.Head(view); head.Key() != nil && head.Key().Order != "" {
		layout, err := column.NewLayout(t.Schema)
		if err != nil {
			return retype.Table{}, err
		}
		layout.Recall(view.Schemas())
		if node := layout.Named(head.Key().Order); node != nil {
			fix("the `order` column", node.ID)
		}
	}
	fix("a key column", t.Schema.IdentifierFieldIDs...)
	return t, nil
}

// SwapsOf returns the swaps of a retype that has begun, or [ledger.ErrRetypeOutdated]. A replaced field that has since
// become a partition column, say, outdates the retype too.
func SwapsOf(view table.Metadata, group string, r control.Retype) ([]retype.Swap, error) {
	t, err := TableOf(view, group)
	if err != nil {
		return nil, err
	}
	swaps, err := retype.SwapsOf(r, t.Schema, view.Schemas(), t.Columns)
	if slices.ContainsFunc(swaps, func(swap retype.Swap) bool { return t.Role(swap.Old) != "" }) {
		return nil, ledger.ErrRetypeOutdated
	}
	return swaps, err
}

// CheckAlone fails while another group retypes the table. The error is no refusal, since that retype will end.
func CheckAlone(view table.Metadata, group string) error {
	position, err := progress.FindBrief(view, group)
	if err != nil {
		return err
	}
	for other, state := range order.Of(position.Head(view).Others) {
		if state.Job != nil && state.Job.Retype != nil {
			return fmt.Errorf("group %s is retyping it; wait for that, or run `icefence retype --cancel --group %[1]s`",
				other)
		}
	}
	return nil
}

// OtherBranches returns the requirements that keep the other branches as they are. It returns a [ledger.Refusal] if one
// of them has data, since all branches are read with the current schema.
func OtherBranches(view table.Metadata) (requirements []table.Requirement, _ error) {
	for name, ref := range view.Refs() {
		if ref.SnapshotRefType != table.BranchRef || name == branch.Name(view) {
			continue
		}
		head := view.SnapshotByID(ref.SnapshotID)
		if head == nil || head.Summary == nil || head.Summary.Properties["total-data-files"] != "0" {
			return nil, ledger.Refusal(fmt.Sprintf("its branch %.100q has data, in which the column would be NULL; "+
				"drop that branch, or keep its snapshot as a tag", name))
		}
		requirements = append(requirements, table.AssertRefSnapshotID(name, &ref.SnapshotID))
	}
	return requirements, nil
}

// Finished returns a swap for each current field that has taken the place of another. Old has only its id if the table
// has forgotten it.
func Finished(meta table.Metadata, columns tablefmt.Columns) (swaps []retype.Swap) {
	for id, oldID := range order.Of(columns.Replaces) {
		if field, current := meta.CurrentSchema().FindFieldByID(id); current {
			old, _ := retype.FindField(meta.Schemas(), oldID)
			old.ID = oldID
			swaps = append(swaps, retype.Swap{Old: old, New: field})
		}
	}
	return swaps
}

// IsOutdated reports whether a schema has a field that a retype has replaced, and lacks the current field in its place.
// Readers would not see that field's values in a file of such a schema.
func IsOutdated(schema, current *iceberg.Schema, columns tablefmt.Columns) bool {
	has := func(id int) bool {
		_, found := schema.FindFieldByID(id)
		return found
	}
	for id := range columns.Replaces {
		if _, isCurrent := current.FindFieldByID(id); isCurrent && !has(id) &&
			slices.ContainsFunc(columns.Predecessors(id), has) {
			return true
		}
	}
	return false
}
