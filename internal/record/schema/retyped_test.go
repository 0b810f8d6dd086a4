package schema

import (
	"reflect"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/tablefmt"
)

func TestARenamedColumnKeepsItsOldKeyThroughRetypes(t *testing.T) {
	only := func(id int, name string) *iceberg.Schema {
		return iceberg.NewSchema(0, iceberg.NestedField{ID: id, Name: name, Type: iceberg.Int64Type{}})
	}
	// A retype of price is cancelled, price is renamed, and two retypes finish.
	base, err := NewBase(Table{
		Former:  []*iceberg.Schema{only(1, "price"), only(2, "price"), only(1, "cost"), only(3, "cost")},
		Schema:  only(4, "cost"),
		Columns: tablefmt.Columns{Reserved: map[int]int{2: 1}, Replaces: map[int]int{3: 1, 4: 3}},
	}, Rules{})
	if err != nil {
		t.Fatal(err)
	}
	want := []column.FormerKey{{Key: "price", Now: base.Layout.Node(4)}}
	if len(base.Dropped) > 0 || !reflect.DeepEqual(base.Layout.Root.Former, want) {
		t.Errorf("%q are dropped, and the former names are %v", base.Dropped, base.Layout.Root.Former)
	}
}
