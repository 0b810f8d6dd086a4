package shape

import (
	"slices"
	"strings"

	"github.com/icefence/icefence/internal/expr"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/tablefmt"
)

// This file keeps Debezium's placeholders out of a mirror. A column that an update left out becomes NULL and is listed
// in the change column, so that the resolver completes the row.

// inheritedType is the type of a Null that asks for the field which the resolver fills.
var inheritedType = tablefmt.InheritedType()

// takePlaceholders replaces the placeholders of an image with the values of the old row, which may be nil. It makes the
// others NULL, and returns their names.
func takePlaceholders(image, before *decode.Value) (names []string) {
	for member := image.First; member != nil; member = member.Next {
		if !isPlaceholder(member) {
			continue
		}
		// An old row has NULL or an empty value where it was not sent, and a value that was left out is neither.
		old := before.Field(member.Name)
		if old != nil && (len(old.Bytes) > 0 || old.First != nil) && !isPlaceholder(old) {
			member.Become(old)
			continue
		}
		member.Become(&decode.Value{})
		names = append(names, member.Name)
	}
	return names
}

func holdsPlaceholder(v *decode.Value) bool {
	for member := v.First; member != nil && v.Kind == decode.Object; member = member.Next {
		if holdsPlaceholder(member) {
			return true
		}
	}
	return isPlaceholder(v)
}

// listUnchanged lists, in the change column cdc, the columns that come from the fields which the event left out. cdc is
// nil if it is excluded.
func (r *Rules) listUnchanged(
	tree *decode.Tree, cdc *decode.Value, e *event, fields []string, plan *Plan,
) *column.RecordError {
	if recordErr := r.checkCopiesOfBefore(e); recordErr != nil {
		return recordErr
	}
	var list *decode.Value
	for _, field := range fields {
		names, recordErr := r.columnsOf(field, e.isEnvelope)
		if recordErr != nil {
			return recordErr
		}
		for _, name := range names {
			switch own := plan.lookup(plan.root, name); {
			case own == dropped:
				continue
			case r.isKeyColumn(name):
				return unavailable(field, "is part of the key")
			case own != nil:
				name = own.Name
			case r.lowercase:
				name = column.Fold(name)
			}
			if list == nil {
				if obstacle := r.obstacleToListing(plan); obstacle != "" {
					return unavailable(field, "cannot be marked for completion, since "+obstacle)
				}
				list = tree.Add(cdc, tablefmt.ChangeUnchanged)
				list.Open(decode.List)
				tree.Add(cdc, tablefmt.ChangeInherited).Type = inheritedType
			}
			addText(tree, list, "", tree.Keep([]byte(name)))
		}
	}
	return nil
}

// columnsOf returns the top-level columns that a field of the new row becomes. The resolver completes only whole
// columns, so it is an error if the field is only part of one, or a column takes only part of the field.
func (r *Rules) columnsOf(field string, isEnvelope bool) (names []string, recordErr *column.RecordError) {
	if r.paths.keeps(r.paths.field(field), false) {
		names = append(names, r.shapedName(field))
	}
	for _, rule := range r.copies {
		path, reaches := rule.path, rule.source == expr.Value
		if isEnvelope {
			path, reaches = rule.within("after")
		}
		switch {
		case !reaches || len(path) > 0 && !strings.EqualFold(path[0], field):
		case len(path) != 1 || len(rule.to.parents) > 0:
			return nil, unavailable(field, "columns.copy takes other than whole, into a top-level column")
		default:
			names = append(names, rule.to.name)
		}
	}
	isNamed := func(to destination) func(string) bool {
		top := to.name
		if len(to.parents) > 0 {
			top = to.parents[0]
		}
		return func(name string) bool { return strings.EqualFold(name, top) }
	}
	for _, rule := range r.copies {
		if len(rule.to.parents) > 0 && slices.ContainsFunc(names, isNamed(rule.to)) {
			return nil, unavailable(field, "columns.copy adds a field to")
		}
	}
	for _, rule := range r.sets {
		if len(rule.to.parents) > 0 && slices.ContainsFunc(names, isNamed(rule.to)) {
			return nil, unavailable(field, "columns.set adds a field to")
		}
		names = slices.DeleteFunc(names, isNamed(rule.to))
	}
	return names, nil
}

// within returns the path of a copy's source inside a field of the value, and whether the source overlaps that field.
func (c *copyRule) within(field string) (path []string, overlaps bool) {
	if c.source != expr.Value || len(c.path) == 0 {
		return nil, c.source == expr.Value
	}
	return c.path[1:], strings.EqualFold(c.path[0], field)
}

// checkCopiesOfBefore refuses to copy a placeholder of the old row, which nothing can complete.
func (r *Rules) checkCopiesOfBefore(e *event) *column.RecordError {
	for i := 0; i < len(r.copies) && e.before != nil && !e.isDocument; i++ {
		path, overlaps := r.copies[i].within("before")
		for member := e.before.First; member != nil && overlaps; member = member.Next {
			if (len(path) == 0 || strings.EqualFold(path[0], member.Name)) && isPlaceholder(member) {
				return unavailable(member.Name, "columns.copy takes from the old row")
			}
		}
	}
	return nil
}

// obstacleToListing says why the table cannot hold the lists by which a row is completed, or returns "".
func (r *Rules) obstacleToListing(plan *Plan) string {
	cdc := plan.lookup(plan.root, tablefmt.ChangeColumn)
	for _, name := range []string{tablefmt.ChangeUnchanged, tablefmt.ChangeInherited} {
		list := cdc
		if cdc != nil && cdc != dropped && cdc.Kind == column.Struct && cdc.Name == tablefmt.ChangeColumn {
			list = plan.lookup(cdc, name)
		}
		switch path := tablefmt.ChangePath(name); {
		case r.excludesChange(name):
			return "columns.exclude leaves out " + path
		case list == nil:
		case list == dropped:
			return "the table lacks " + path + ", which was dropped or needs columns.evolve"
		case list == cdc || list.Name != name || !tablefmt.IsListOfChange(name, list.Type):
			return path + " was renamed or given another type"
		}
	}
	return ""
}

func unavailable(field, which string) *column.RecordError {
	return column.RecordErrorf(column.WrongType, "the source left out the unchanged value of %.100q, which %s; "+
		"change that, or have it send every value, as PostgreSQL does with REPLICA IDENTITY FULL",
		column.Public(field), column.Public(which))
}
