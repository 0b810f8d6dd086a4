package variant

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow/extensions"
)

// AppendJSONAt is [AppendJSON] for a row that iceberg-go has read.
func AppendJSONAt(dst []byte, column *extensions.VariantArray, row int) ([]byte, error) {
	value, err := column.Value(row)
	if err != nil {
		return dst, err
	}
	var b Builder
	b.Reset()
	if err := b.Copy(value.Metadata().Bytes(), value.Bytes()); err != nil {
		return dst, err
	}
	return AppendJSON(dst, slices.Concat(b.Finish())), nil
}
