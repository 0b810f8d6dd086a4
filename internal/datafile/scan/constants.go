package scan

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/column"
)

// constants holds, by field id, the values that a reader takes from a file's partition if the file lacks the column.
// They are in Iceberg's binary single-value form.
type constants map[int][]byte

func (p *Projection) constantsOf(file control.File) (constants, error) {
	specs := p.table.Specs
	at := slices.IndexFunc(specs, func(spec iceberg.PartitionSpec) bool { return spec.ID() == file.SpecID })
	if at < 0 || specs[at].NumFields() != len(file.Partition) {
		return nil, fmt.Errorf("the table has no partition spec %d of %d fields", file.SpecID, len(file.Partition))
	}
	values := constants{}
	for i, field := range specs[at].Fields() {
		if _, identity := field.Transform.(iceberg.IdentityTransform); identity && file.Partition[i] != nil {
			values[field.SourceID()] = file.Partition[i]
		}
	}
	return values, nil
}

// constantLeaf returns a partition's value as one row of its column. The value may be of a type that the column has
// since been promoted from.
func constantLeaf(node *column.Node, value []byte) (leaf column.Leaf, err error) {
	leaf.Defs = []int16{node.Def}
	isFloat := node.Kind == column.Float || node.Kind == column.Double
	switch size := len(value); {
	case node.Kind == column.Decimal:
		err = appendDecimal(&leaf, node, value)
	case node.InBytes && (node.Width == 0 || node.Width == size):
		err = sameBytes(&leaf, value)
	case node.Kind == column.Boolean && size == 1:
		leaf.Nums = []int64{int64(min(value[0], 1))}
	case isFloat && size == 4:
		leaf.Nums = []int64{int64(math.Float64bits(float64(math.Float32frombits(binary.LittleEndian.Uint32(value)))))}
	case (node.Kind == column.Int || node.Kind == column.Long || node.Kind == column.Date) && size == 4:
		leaf.Nums = []int64{int64(int32(binary.LittleEndian.Uint32(value)))}
	case !node.InBytes && size == 8:
		leaf.Nums = []int64{int64(binary.LittleEndian.Uint64(value))}
	default:
		err = errInexact
	}
	if err != nil {
		return leaf, fmt.Errorf("it lacks column %q, and its partition's value is no %s", node.Path, node.Type)
	}
	return leaf, nil
}
