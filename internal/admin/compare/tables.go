package compare

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/partition"
	"github.com/icefence/icefence/internal/record/schema"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/status"
	"github.com/icefence/icefence/internal/suggest"
	"github.com/icefence/icefence/internal/typename"
	"github.com/icefence/icefence/internal/worker/output"
)

// This file compares the settings that only shape new tables and columns with a table that exists.

func (c *comparison) overruled(ctx context.Context, t *target) ([]Warning, error) {
	if t.existing == nil {
		return nil, nil
	}
	hints, err := c.overruledHints(ctx, t)
	return slices.Concat(hints, t.missingPartitions(), t.missingProperties()), err
}

func (t *target) warning(setting, entry, format string, args ...any) Warning {
	return Warning{
		Pipeline: t.settings.Name, Table: t.settings.Table, Setting: setting, Entry: entry,
		Message: fmt.Sprintf(format, args...),
	}
}

// withHints lays a table out with some hints, as a worker would. It returns nil if nothing can be written to the table,
// which a worker explains. The hints have been checked.
func withHints(of *dest.Table, types, units map[string]string) *schema.Base {
	hint, _ := schema.NewHint(types, units)
	shape, err := output.ShapeOf(of)
	if err != nil {
		return nil
	}
	base, _ := schema.NewBase(shape, schema.Rules{Hint: hint})
	return base
}

// outermost returns the columns that pass a test and lie inside no other that does. base may be nil.
func outermost(base *schema.Base, passes func(*column.Node) bool) (nodes []*column.Node) {
	var visit func(parent *column.Node)
	visit = func(parent *column.Node) {
		for _, node := range parent.Children {
			if passes(node) {
				nodes = append(nodes, node)
			} else {
				visit(node)
			}
		}
	}
	if base != nil {
		visit(base.Layout.Root)
	}
	return nodes
}

func isTime(kind column.Kind) bool { return kind >= column.Date && kind <= column.TimestampTzNs }

func (c *comparison) overruledHints(ctx context.Context, t *target) (warnings []Warning, _ error) {
	columns := t.settings.Columns
	if len(columns.Types)+len(columns.Units) == 0 {
		return nil, nil
	}
	base, typed := withHints(t.existing, columns.Types, columns.Units), withHints(t.existing, columns.Types, nil)
	byUnit := func(node *column.Node) bool { return typed.HintedType(typed.Layout.Node(node.ID)) == nil }
	overruling := outermost(base, func(node *column.Node) bool {
		wanted := base.HintedType(node)
		_, nested := wanted.(iceberg.NestedType)
		switch {
		case wanted == nil:
			return false
		case byUnit(node):
			// The times of a schema may well go into an integer column, whose unit the setting then gives.
			return !isTime(node.Kind) && t.settings.Format == spec.FormatJSON
		}
		return column.KindOf(wanted) != node.Kind || !nested && !wanted.Equals(node.Type)
	})
	if len(overruling) == 0 {
		return nil, nil
	}
	retypable, err := c.Catalog.RetypeTable(ctx, t.settings.Table)
	if err != nil {
		return nil, err
	}
	for _, node := range overruling {
		setting, wanted := "columns.types", base.HintedType(node)
		if byUnit(node) {
			setting = "columns.units"
		}
		change := control.TypeChange{Column: node.Path, To: typename.Format(wanted), Source: control.Stated}
		if isTime(column.KindOf(wanted)) && node.Unit != column.NoUnit {
			change.Unit = node.Unit.String()
		}
		warning := t.warning(setting, node.Path, "%s asks for %.200s, but the existing column %.200q is a %s and "+
			"keeps its type; ", setting, change.To, node.Path, strings.ReplaceAll(node.Type.Type(), " ", ""))
		if obstacle := retypable.Obstacle(change); obstacle != "" {
			warning.Message += "remove the hint, since " + obstacle
		} else {
			warning.Message += "remove the hint, or retype the column"
			warning.Command = strings.TrimSpace(suggest.Retype(t.settings.Table, change) + " " + c.Flags)
		}
		warnings = append(warnings, warning)
	}
	return warnings, nil
}

func (t *target) missingPartitions() (warnings []Warning) {
	has, base := partition.TermsOf(t.existing.Schema, t.existing.Spec), withHints(t.existing, nil, nil)
	layout := "is not partitioned"
	if len(has) > 0 {
		layout = "is partitioned by " + status.List(has)
	}
	for _, term := range t.settings.PartitionBy {
		bound := term
		if base != nil && base.Layout.Named(term.Column) != nil {
			bound.Column = base.Layout.Named(term.Column).Path
		}
		if term.Transform != (iceberg.VoidTransform{}).String() && !slices.Contains(has, bound) {
			warnings = append(warnings, t.warning("partition-by", term.String(),
				"partition-by has %s, but only applies to a new table, and this one %s; "+
					"add the partition field with another engine, or change the setting", term, layout))
		}
	}
	return warnings
}

// icebergProperty matches the properties that Iceberg defines. Any other may hold a secret, so its value is not shown.
var icebergProperty = regexp.MustCompile(`^(format-version|(write|read|commit|history|gc)\..*)$`)

func (t *target) missingProperties() (warnings []Warning) {
	for key, wanted := range order.Of(t.settings.Properties) {
		actual, has := t.existing.Properties[key]
		if key == table.PropertyFormatVersion {
			actual, has = strconv.Itoa(t.existing.FormatVersion), true
		}
		var found string
		switch {
		case has && actual == wanted:
			continue
		case !has:
			found = "does not have it"
		case icebergProperty.MatchString(key):
			found = fmt.Sprintf("has %s in place of %s", suggest.Quote(actual), suggest.Quote(wanted))
		default:
			found = "has another value"
		}
		warnings = append(warnings, t.warning("properties", key, "properties has %.200q, but only applies to a new "+
			"table, and this one %s; set the property with another engine, or change the setting", key, found))
	}
	return warnings
}
