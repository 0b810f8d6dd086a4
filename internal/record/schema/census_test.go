package schema

import (
	"fmt"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/tablefmt"
)

func TestACensusOfEndlessKeysIsBounded(t *testing.T) {
	base, err := NewBase(Table{Schema: iceberg.NewSchema(0, tablefmt.OriginField(1))}, Rules{InfersMaps: true})
	if err != nil {
		t.Fatal(err)
	}
	census := base.TakeCensus(func(add func(*Sample)) {
		for i := range 2 * maxCounted {
			add(&Sample{Kinds: Only(column.Struct), Fields: []*Sample{{Name: fmt.Sprint(i)}}})
		}
	})
	if kept := len(census.root.fields); kept != maxCounted {
		t.Errorf("the census keeps %d keys, want %d", kept, maxCounted)
	}
}
