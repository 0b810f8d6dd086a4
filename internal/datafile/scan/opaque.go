package scan

import (
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
)

// Ingestion leaves geometry and geography columns out of its files. A replay also rewrites other engines' files, and
// must keep their values. It lays such columns out as the bytes that Parquet stores for them.

// opaqueTypes remembers, by field id, the types that asBytes has replaced.
type opaqueTypes map[int]iceberg.Type

// asBytes replaces a geometry or geography type with the type that it is stored as.
func (o opaqueTypes) asBytes(field *iceberg.NestedField) {
	switch field.Type.(type) {
	case iceberg.GeometryType, iceberg.GeographyType:
		o[field.ID], field.Type = field.Type, iceberg.BinaryType{}
	}
}

// restore puts the original types back on a layout's nodes, because the file's schema takes its annotations from those
// types.
func (o opaqueTypes) restore(layout *column.Layout) {
	for id, typ := range o {
		layout.Node(id).Type = typ
	}
}
