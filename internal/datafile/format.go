// Package datafile encodes column buffers as Iceberg data files, and describes them for a manifest.
// It encodes pages and their metadata itself, and uses arrow-go's schemas and codecs.
package datafile

import (
	"fmt"

	"github.com/apache/arrow-go/v18/parquet/compress"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/writeprops"
)

// createdBy identifies this encoder in file footers. Raise its version with each fix that changes the files.
const createdBy = "icefence-parquet version 1.0.0"

// Format is how the files of one layout are written, as the table's properties ask.
type Format struct {
	Layout *column.Layout
	writeprops.Settings

	keepNames bool
	// footer is that of every file, unless the layout has a variant.
	footer *footerTemplate
	codec  compress.Codec
}

// NewFormat reads a table's write properties. The top-level column named by favoured gets default metrics, however many
// columns the table has.
func NewFormat(layout *column.Layout, properties map[string]string, favoured string) (*Format, error) {
	leaves := make([]writeprops.Leaf, len(layout.Leaves))
	for i, leaf := range layout.Leaves {
		leaves[i] = writeprops.Leaf{Path: leaf.Path, Repeated: leaf.Rep > 0}
	}
	f := &Format{Layout: layout, Settings: writeprops.Read(properties, leaves, favoured)}
	var err error
	if f.footer, err = f.newFooter(nil); err != nil {
		return nil, fmt.Errorf("no Parquet schema: %w", err)
	}
	f.codec, err = compress.GetCodec(f.Compression)
	return f, err
}
