package output

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/record/pipeline"
)

func TestNoOldDescriptionStandsInForATableThatIsNowRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, uncompressed)
		r.now = time.Now
		r.write(`{"a":1}`)
		r.catalog.before = func(string) error {
			return dest.CheckProperties(map[string]string{"encryption.key-id": "k1"}, false)
		}
		for range 2 {
			time.Sleep(refreshAfter + time.Second)
			wantError(t, r.takeAll([]pipeline.Batch{r.batch(`{"a":2}`)}), pipeline.ErrStop)
		}
		equal(t, "rows", r.flush().Tables[0].Rows, 1)
	})
}
