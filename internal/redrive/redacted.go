package redrive

import (
	"slices"
	"strings"

	"github.com/icefence/icefence/internal/expr"
	"github.com/icefence/icefence/internal/record/route"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/tablefmt"
)

// This file decides whether a redacted dead letter gives the same rows as its whole record would. It does no I/O.

// redaction is what the dead letters of one batch lack.
type redaction struct {
	whole bool
	// leftOut is nil if that is not known.
	leftOut *tablefmt.LeftOut
	// fills caches the results of canFill, by table.
	fills map[string]bool
}

func newRedaction(of batchKey) redaction {
	leftOut := tablefmt.DecodeLeftOut([]byte(of.leftOut))
	return redaction{whole: of.leftOut == "", leftOut: leftOut, fills: map[string]bool{}}
}

// canRoute reports whether the dead letters have all that is read by the rules which may choose their table.
func (r redaction) canRoute(of batchKey, rules []spec.Pipeline) bool {
	if r.whole || r.leftOut == nil {
		return r.whole
	}
	router, err := route.New(of.topic, rules)
	if err != nil {
		return true // The pipeline stops with that error.
	}
	for _, rule := range router.Rules() {
		matters := of.target == "" || rule.Settings.TemplateFor(of.topic).Pattern().MatchString(of.target)
		if matters && (!rule.Settings.SurvivesRedaction() || slices.ContainsFunc(rule.Reads, r.lacks)) {
			return false
		}
	}
	return true
}

// canFill reports whether the dead letters have all that a table's rows are made of.
func (r redaction) canFill(table *spec.Pipeline) bool {
	if r.whole {
		return true
	}
	can, known := r.fills[table.Table]
	if known {
		return can
	}
	// A keyed table checks each row against its Kafka key.
	can = table.SurvivesRedaction() && (!table.Keyed() || !r.leftOut.Key)
	for _, then := range r.leftOut.Fields {
		can = can && table.Columns.LeavesOutAllOf(spec.Columns{Include: then.Include, Exclude: then.Exclude})
	}
	for from := range table.Columns.Copy {
		path := strings.Split(from, ".")
		can = can && !r.lacks(expr.Field{Root: path[0], Path: path[1:]})
	}
	r.fills[table.Table] = can
	return can
}

// lacks reports whether a part of the record may be missing, in whole or in part.
func (r redaction) lacks(field expr.Field) bool {
	switch field.Root {
	case expr.Key:
		return r.leftOut.Key
	case expr.Headers:
		return r.leftOut.Headers
	case expr.Value:
		return slices.ContainsFunc(r.leftOut.Fields, func(then tablefmt.Paths) bool { return !keeps(then, field.Path) })
	}
	return false
}

// keeps reports whether some settings keep all of a field.
func keeps(settings tablefmt.Paths, path []string) bool {
	name := []string{strings.Join(path, ".")}
	if len(path) == 0 || (spec.Columns{Include: settings.Include}).Picks() && !spec.AllWithin(name, settings.Include) {
		return false
	}
	return !slices.ContainsFunc(settings.Exclude, func(path string) bool {
		// In a path, "value" may stand for any key of a map.
		outer, _, _ := strings.Cut(strings.ToLower(path), ".value.")
		return spec.AllWithin(name, []string{outer}) || spec.AllWithin([]string{outer}, name)
	})
}
