package shape

import (
	"maps"
	"slices"
	"strings"

	"github.com/icefence/icefence/internal/expr"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/spec"
)

// maxNames bounds a set of [Names]. Keys may be data.
const maxNames = 20_000

// Names is a set of fields' paths, with dots between their parts and no part for a list's element or a map's value.
type Names map[string]bool

// IsFull reports whether the set may lack a name that was added.
func (n Names) IsFull() bool { return len(n) >= maxNames }

// Add adds the fields inside v, which may be nil. prefix is empty, or ends with a dot.
func (n Names) Add(prefix string, v *decode.Value) {
	if v == nil || !v.IsContainer() {
		return
	}
	for member := v.First; member != nil && !n.IsFull(); member = member.Next {
		if v.Kind != decode.Object {
			n.Add(prefix, member)
			continue
		}
		n[prefix+member.Name] = true
		n.Add(prefix+member.Name+".", member)
	}
}

// Survey is what the paths of a table's settings have met in the records that its rules have shaped.
type Survey struct {
	// Unmatched has the paths of include, exclude and rename that have named no field yet, and Uncopied has the sources
	// of copy that have had no value.
	Unmatched, Uncopied []string
	// Fields has the records' fields as the first three name them, Sources as copy does, and Row as the row has them.
	Fields, Sources, Row Names

	scratch *decode.Tree
}

// StartSurvey makes the rules note what they meet from now on. That is slow, and so only for a sample.
func (r *Rules) StartSurvey(columns spec.Columns) *Survey {
	paths := slices.AppendSeq(slices.Concat(columns.Include, columns.Exclude), maps.Keys(columns.Rename))
	r.version++
	r.survey = &Survey{
		Unmatched: spec.SortedSet(paths), Uncopied: slices.Sorted(maps.Keys(columns.Copy)),
		Fields: Names{}, Sources: Names{}, Row: Names{},
		scratch: decode.NewTree(decode.DepthCeiling, 0),
	}
	return r.survey
}

// note takes the arguments and the result of [Rules.shaped].
func (s *Survey) note(paths *pathNode, fields *decode.Value, record *Record, row *decode.Value) {
	if record.Value == nil {
		return // A tombstone has at most its key's fields.
	}
	defer s.scratch.Reset()
	s.Fields.Add("", fields)
	s.Row.Add("", row)
	if fields != nil && len(s.Unmatched) > 0 {
		values := countValues(fields)
		s.Unmatched = slices.DeleteFunc(s.Unmatched, func(path string) bool {
			return countValues(s.without(paths, path, fields)) < values
		})
	}
	s.Uncopied = slices.DeleteFunc(s.Uncopied, func(from string) bool { return s.finds(from, record) })
	if len(s.Uncopied) > 0 {
		s.Sources.Add(expr.Value+".", record.Value)
		s.Sources.Add(expr.Key+".", record.Key)
		for _, header := range record.Headers {
			if !s.Sources.IsFull() {
				s.Sources[expr.Headers+"."+header.Key] = true
			}
		}
	}
}

// without excludes one path from the fields, so that the survey cannot read a path otherwise than the rules do.
func (s *Survey) without(paths *pathNode, path string, fields *decode.Value) *decode.Value {
	var only pathNode
	only.at(path, nil).excluded = true
	own, known := &only, paths
	for name := range strings.SplitSeq(column.Fold(path), ".") {
		if known != nil {
			own.isMap = known.isMap
			own, known = own.fields[name], known.fields[name]
		}
	}
	rest := newObject(s.scratch)
	only.projectMembers(s.scratch, rest, fields, false)
	return rest
}

// finds reports whether a record has a source of copy. A record without a header gets a NULL for it.
func (s *Survey) finds(from string, record *Record) bool {
	rule, row := newCopyRule(from, "copied"), newObject(s.scratch)
	rule.apply(s.scratch, row, record)
	return row.First != nil && (row.First.Kind != decode.Null || !strings.HasPrefix(from, expr.Headers+"."))
}

func countValues(v *decode.Value) int {
	count := 1
	for member := v.First; member != nil && v.IsContainer(); member = member.Next {
		count += countValues(member)
	}
	return count
}
