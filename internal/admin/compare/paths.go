package compare

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/expr"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/record/shape"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/tablefmt"
	"github.com/icefence/icefence/internal/typename"
)

// The settings whose paths name a record's fields. The paths of all others name a row's columns.
const (
	include = "columns.include"
	exclude = "columns.exclude"
	rename  = "columns.rename"
	copying = "columns.copy"
)

// entry is one path of a setting.
type entry struct {
	setting, path string
	// column is where the field ends up, or would if it were not excluded.
	column string
}

func (e entry) namesField() bool {
	return slices.Contains([]string{include, exclude, rename, copying}, e.setting)
}

func pathsOf(settings spec.Pipeline) (entries []entry) {
	columns := settings.Columns
	add := func(setting string, paths ...string) {
		for _, path := range paths {
			e := entry{setting, path, path}
			if setting == copying {
				e.column = columns.Copy[path]
			} else if e.namesField() {
				e.column = renamed(columns, path)
			}
			entries = append(entries, e)
		}
	}
	if columns.Picks() {
		add(include, columns.Include...)
	}
	add(exclude, columns.Exclude...)
	add(rename, order.Keys(columns.Rename)...)
	add(copying, order.Keys(columns.Copy)...)
	add("columns.types", order.Keys(columns.Types)...)
	add("columns.units", order.Keys(columns.Units)...)
	add("key", settings.Key...)
	if settings.Order != "" {
		add("order", settings.Order)
	}
	for _, term := range settings.PartitionBy {
		add("partition-by", term.Column)
	}
	return entries
}

// renamed returns the path that a record's field has in the row.
func renamed(columns spec.Columns, path string) string {
	parts := strings.Split(path, ".")
	for from, to := range order.Of(columns.Rename) {
		if spec.AllWithin([]string{path}, []string{from}) {
			parts[strings.Count(from, ".")] = to[strings.LastIndex(to, ".")+1:]
		}
	}
	return strings.Join(parts, ".")
}

// unmatchedPaths takes one pipeline's targets. A path that several share need match in only one of them, since the
// tables of a template seldom have the same fields.
func unmatchedPaths(targets []*target) (warnings []Warning) {
	var entries []entry
	having := map[entry][]*target{}
	for _, t := range targets {
		for _, e := range pathsOf(t.settings) {
			if having[e] == nil {
				entries = append(entries, e)
			}
			having[e] = append(having[e], t)
		}
	}
	for _, e := range entries {
		if !slices.ContainsFunc(having[e], e.matchesIn) {
			warnings = append(warnings, e.warn(having[e])...)
		}
	}
	return warnings
}

func (e entry) matchesIn(t *target) bool {
	top, _, _ := strings.Cut(column.Fold(e.path), ".")
	// The rules add these two, wholly or in part, after the paths have applied.
	if top == tablefmt.ChangeColumn && t.settings.Mirror != "" ||
		top == tablefmt.OriginColumn && t.existing == nil && !e.namesField() {
		return true
	}
	return e.matchesSample(t) && e.variantAround(t) == "" || e.matchesColumn(t)
}

// variantAround returns the variant that a column's path leads into, or "". The fields in there have no columns.
func (e entry) variantAround(t *target) string {
	if e.namesField() {
		return ""
	}
	var variants []string
	for path, hint := range order.Of(t.settings.Columns.Types) {
		if typ, _ := typename.Parse(hint); typ == (iceberg.VariantType{}) {
			variants = append(variants, path)
		}
	}
	if t.existing != nil {
		isVariant := func(node *column.Node) bool { return node.Kind == column.Variant }
		for _, node := range outermost(withHints(t.existing, nil, nil), isVariant) {
			variants = append(variants, node.Path)
		}
	}
	for _, path := range variants {
		if strings.HasPrefix(withoutSteps(e.path), withoutSteps(path)+".") {
			return path
		}
	}
	return ""
}

// matchesColumn shows that a path is right, although its field may be too rare for the sample.
func (e entry) matchesColumn(t *target) bool {
	if t.existing == nil {
		return false
	}
	probe := map[string]string{e.column: cmp.Or(t.settings.Columns.Types[e.column], "string")}
	base := withHints(t.existing, probe, nil)
	nodes := outermost(base, func(node *column.Node) bool { return base.HintedType(node) != nil })
	if len(nodes) == 0 || !e.namesField() || e.setting == copying {
		return len(nodes) > 0
	}
	// Unlike a hint, a path of fields may not omit a map's value, nor use the name that columns.rename gives.
	short := strings.NewReplacer(".element", "")
	return strings.EqualFold(short.Replace(nodes[0].Path), short.Replace(e.column)) &&
		e.otherName(t.settings.Columns) == ""
}

func (e entry) matchesSample(t *target) bool {
	return slices.ContainsFunc(t.surveys, func(s *shape.Survey) bool {
		switch {
		case e.setting == copying:
			return !slices.Contains(s.Uncopied, e.path)
		case e.namesField():
			return !slices.Contains(s.Unmatched, e.path)
		}
		// A table that is yet to be created gets a hinted partition or order column without any value.
		return s.Row.IsFull() || reaches(s.Row, e.path, t.settings.Columns) ||
			e.setting == "partition-by" && isHinted(t.settings.Columns, e.path)
	})
}

func isHinted(columns spec.Columns, path string) bool {
	return spec.AllWithin([]string{path}, slices.Concat(order.Keys(columns.Types), order.Keys(columns.Units)))
}

// reaches reports whether a column's path leads to one of a row's names.
func reaches(names shape.Names, path string, columns spec.Columns) bool {
	// An object that becomes a map has its keys among the names, and a path into its values has none.
	for outer, hint := range columns.Types {
		if strings.HasPrefix(hint, "map") && len(outer) < len(path) && spec.AllWithin([]string{path}, []string{outer}) {
			path = outer
		}
	}
	wanted := withoutSteps(path)
	for name := range names {
		if withoutSteps(name) == wanted {
			return true
		}
	}
	return false
}

// withoutSteps folds a path, and drops the parts that lead into a list or a map, which a hint may have or omit.
func withoutSteps(path string) string {
	parts := strings.Split(column.Fold(path), ".")
	inner := slices.DeleteFunc(parts[1:], func(part string) bool { return part == "element" || part == "value" })
	return strings.Join(parts[:1+len(inner)], ".")
}

// warn takes the targets that have the entry, which matches in none of them.
func (e entry) warn(targets []*target) []Warning {
	var sampled, exists bool
	known := shape.Names{}
	for _, t := range targets {
		sampled, exists = sampled || len(t.surveys) > 0, exists || t.existing != nil
		e.addKnown(known, t)
	}
	settings := targets[0].settings
	near := e.otherName(settings.Columns)
	if near == "" {
		near = nearest(e.path, order.Keys(known))
	}
	warning := Warning{Pipeline: settings.Name, Setting: e.setting, Entry: e.path}
	if len(targets) == 1 && !settings.Archives() {
		warning.Table = settings.Table
	}
	var nothing []string
	switch around := e.variantAround(targets[0]); {
	case around != "":
		warning.Message = fmt.Sprintf("%s has %q, which is inside the variant %.200q and so is no column; "+
			"give the field a column with columns.copy, and name that", e.setting, e.path, around)
		return []Warning{warning}
	case !sampled && (!exists || e.namesField() && near == ""):
		return nil // A table does not show the fields that were kept out of it.
	case e.setting == "partition-by" && exists:
		return nil // The table's own spec has been compared.
	case sampled:
		nothing = append(nothing, "no field of the sampled records")
	}
	if exists {
		nothing = append(nothing, "no column")
	}
	warning.Message = fmt.Sprintf("%s has %q, which matches %s", e.setting, e.path, strings.Join(nothing, " and "))
	if e.setting == exclude {
		warning.Message += ". That is a likely leak, since the field that it was meant for is stored"
	}
	warning.Message += nextStep(near)
	return []Warning{warning}
}

func nextStep(near string) string {
	if near != "" {
		return fmt.Sprintf("; did you mean %.200q?", near)
	}
	return "; correct the path, unless the field is rare or yet to come"
}

// addKnown adds the names that the entry may have been meant for. It leaves out those inside an excluded field, whose
// keys may be data.
func (e entry) addKnown(known shape.Names, t *target) {
	for _, s := range t.surveys {
		switch {
		case e.setting == copying:
			maps.Copy(known, s.Sources)
		case e.namesField():
			maps.Copy(known, s.Fields)
		default:
			maps.Copy(known, s.Row)
		}
	}
	if t.existing != nil && e.setting != copying {
		for _, id := range t.existing.Schema.FieldIDs() {
			name, _ := t.existing.Schema.FindColumnName(id)
			known[name] = true
		}
	}
	maps.DeleteFunc(known, func(name string, _ bool) bool { return isInsideExcluded(t.settings, name) })
}

func isInsideExcluded(settings spec.Pipeline, name string) bool {
	parent := name[:max(0, strings.LastIndex(name, "."))]
	return spec.AllWithin([]string{parent}, settings.Columns.Exclude) ||
		spec.AllWithin([]string{strings.TrimPrefix(parent, expr.Value+".")}, settings.Columns.Exclude)
}

// otherName returns the right path if the entry has a field's name from the wrong side of columns.rename.
func (e entry) otherName(columns spec.Columns) string {
	for from := range order.Of(columns.Rename) {
		switch to := renamed(columns, from); {
		case (e.setting == include || e.setting == exclude) && strings.EqualFold(e.path, to):
			return from
		case !e.namesField() && strings.EqualFold(e.path, from):
			return to
		}
	}
	return ""
}

// unmatchedInRules is about the fields that `when`, `drop-if` and a table's template read.
func (c *comparison) unmatchedInRules(p spec.Pipeline) (warnings []Warning) {
	surveys := slices.DeleteFunc(slices.Clone(c.rules), func(s pipeline.RuleSurvey) bool {
		return s.Pipeline != p.Name || len(s.Sources) == 0 && len(s.Unmatched) > 0
	})
	if len(surveys) == 0 {
		return nil
	}
	known := shape.Names{}
	for _, s := range surveys {
		maps.Copy(known, s.Sources)
	}
	maps.DeleteFunc(known, func(name string, _ bool) bool { return isInsideExcluded(p, name) })
	for _, field := range surveys[0].Unmatched {
		matches := func(s pipeline.RuleSurvey) bool { return !slices.ContainsFunc(s.Unmatched, field.Holds) }
		if slices.ContainsFunc(surveys, matches) {
			continue
		}
		setting := readerOf(p, field)
		warnings = append(warnings, Warning{
			Pipeline: p.Name, Setting: setting, Entry: field.String(),
			Message: fmt.Sprintf("%s reads %q, which matches no field of the sampled records%s", setting, field,
				nextStep(nearest(field.String(), order.Keys(known)))),
		})
	}
	return warnings
}

// readerOf returns a setting that reads the field.
func readerOf(p spec.Pipeline, field expr.Field) string {
	for setting, text := range order.Of(map[string]string{"when": p.When, "drop-if": p.DropIf}) {
		if program, err := expr.Compile(text); err == nil && slices.ContainsFunc(program.Fields, field.Holds) {
			return setting
		}
	}
	return "table"
}
