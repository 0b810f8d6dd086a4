package upkeep

import (
	"testing"

	"github.com/icefence/icefence/internal/record/spec"
)

func TestTheBudgetSuitsTheCatalogAndTheCountUnlessItIsSet(t *testing.T) {
	for _, test := range []struct {
		count            int
		set, limit, want int64
	}{
		{1500, 0, 0, 8 << 20},
		{10_000, 0, 0, 51_200_000},
		{1500, 0, 1e6, 750_000},
		{1500, 0, 20e6, 8 << 20},
		{10_000, 0, 20e6, 15e6},
		{1500, 900_000, 1e6, 900_000},
		{1500, 1 << 30, 0, 1 << 30},
	} {
		settings := spec.Upkeep{SnapshotCount: test.count, MetadataBytes: test.set}
		if got := budgetOf(settings, test.limit); got != test.want {
			t.Errorf("%+v gives %d", test, got)
		}
	}
}
