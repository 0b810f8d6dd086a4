package partition

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/spec"
)

// TermsOf returns the partition-by that would give a table its spec. It leaves out void fields.
func TermsOf(schema *iceberg.Schema, of iceberg.PartitionSpec) (terms []spec.PartitionField) {
	for _, field := range of.Fields() {
		if field.Transform != (iceberg.VoidTransform{}) {
			name, _ := schema.FindColumnName(field.SourceID())
			terms = append(terms, spec.PartitionField{Transform: field.Transform.String(), Column: name})
		}
	}
	return terms
}

// NewSpec binds partition-by to the schema of a table that is about to be created.
func NewSpec(layout *column.Layout, terms []spec.PartitionField) (iceberg.PartitionSpec, error) {
	var options []iceberg.PartitionOption
	names := map[string]bool{}
	for _, term := range terms {
		kind, err := iceberg.ParseTransform(term.Transform)
		if err != nil {
			return iceberg.PartitionSpec{}, fmt.Errorf("partition-by: %w", err)
		}
		source := find(layout.Root, term.Column)
		if source == nil {
			return iceberg.PartitionSpec{}, fmt.Errorf(
				"partition-by names the column %q, for which the first records have no value outside a list; "+
					"correct the name, or give the column a type in columns.types", term.Column)
		}
		if transformOf(kind, source) == nil || !kind.CanTransform(source.Type) {
			return iceberg.PartitionSpec{}, fmt.Errorf(
				"partition-by cannot apply %s to the column %q, which the first records make a %s; "+
					"give it another type in columns.types or, if it counts time, a unit in columns.units; "+
					"or choose another transform", kind, term.Column, source.Type.Type())
		}
		name := fieldName(source, kind)
		_, identity := kind.(iceberg.IdentityTransform)
		for names[name] || layout.Root.Field(name) != nil && (!identity || name != source.Path) {
			name += "_"
		}
		names[name] = true
		options = append(options, iceberg.AddPartitionFieldBySourceID(source.ID, name, kind, layout.Schema, nil))
	}
	spec, err := iceberg.NewPartitionSpecOpts(options...)
	if err != nil {
		return iceberg.PartitionSpec{}, fmt.Errorf("partition-by: %w", err)
	}
	return spec, nil
}

// find follows a dotted path through structs. A name may itself have dots.
func find(parent *column.Node, path string) *column.Node {
	if parent == nil || parent.Kind != column.Struct {
		return nil
	}
	for i, c := range path {
		if c == '.' {
			if node := find(parent.Select(path[:i], (*column.Node).Field), path[i+1:]); node != nil {
				return node
			}
		}
	}
	return parent.Select(path, (*column.Node).Field)
}

var notInAvroName = regexp.MustCompile(`[^A-Za-z0-9_]`)

// fieldName is always a valid Avro name, because some readers fail on manifests that escape a name.
func fieldName(source *column.Node, kind iceberg.Transform) string {
	name := notInAvroName.ReplaceAllString(source.Path, "_")
	if name[0] >= '0' && name[0] <= '9' {
		name = "_" + name
	}
	switch suffix, _, _ := strings.Cut(kind.String(), "["); suffix {
	case "identity":
		return name
	case "truncate":
		return name + "_trunc"
	default:
		return name + "_" + suffix
	}
}
