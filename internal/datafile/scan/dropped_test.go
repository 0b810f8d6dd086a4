package scan

import (
	"math/rand/v2"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

func TestDroppedAgreesWithItsPositions(t *testing.T) {
	const rows = 200
	random := rand.New(rand.NewPCG(1, 0))
	for _, percent := range []int{0, 10, 50, 99, 100} {
		positions := roaring64.New()
		for position := range rows {
			if random.IntN(100) < percent {
				positions.AddInt(position)
			}
		}
		dropped := DroppedOf(positions, rows)
		for start := range int64(rows) {
			next, kept := start, int64(0)
			for positions.Contains(uint64(next)) {
				next++
			}
			if got := dropped.NextKept(start); got != next {
				t.Fatalf("without %v, the next row from %d is %d, want %d", positions, start, got, next)
			}
			for end := start; end <= rows; end++ {
				if got := dropped.countKept(start, end); got != kept {
					t.Fatalf("without %v, %d rows are kept from %d to %d, want %d", positions, got, start, end, kept)
				}
				if !positions.Contains(uint64(end)) {
					kept++
				}
			}
		}
	}
}
