package fileio

import (
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// ScanColumns returns the top-level columns that a scan must select in order to read the given columns. If some files
// may predate all the given columns, it adds the table's oldest column, since iceberg-go cannot read a file that has
// none of the selected columns.
func ScanColumns(meta table.Metadata, columns ...string) []string {
	predates := func(schema *iceberg.Schema) bool {
		return !slices.ContainsFunc(columns, func(name string) bool {
			// A retyped column keeps its name, and a file is read by id.
			now, _ := meta.CurrentSchema().FindFieldByName(name)
			_, found := schema.FindFieldByID(now.ID)
			return found
		})
	}
	// The first schema is 0, unless an engine has removed it.
	schemas := meta.Schemas()
	if !slices.ContainsFunc(schemas, predates) &&
		slices.ContainsFunc(schemas, func(schema *iceberg.Schema) bool { return schema.ID == 0 }) {
		return columns
	}
	oldest := slices.MinFunc(meta.CurrentSchema().Fields(), func(a, b iceberg.NestedField) int { return a.ID - b.ID })
	if slices.Contains(columns, oldest.Name) {
		return columns
	}
	return append(slices.Clip(columns), oldest.Name)
}
