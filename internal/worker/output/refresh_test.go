package output

import (
	"testing"
	"time"

	"github.com/icefence/icefence/internal/record/pipeline"
)

func TestTheRecordAfterARefreshMeetsTheNewColumns(t *testing.T) {
	for _, duringCall := range []bool{false, true} {
		r := newRig(t)
		r.write(`{"n":1}`)
		r.flush()
		// The topic has by now used up its time for waiting.
		r.clock = r.clock.Add(2 * maxCallWait)
		if duringCall {
			r.clock = r.clock.Add(refreshAfter + time.Second)
			// The call must outlast the Take, which would otherwise go on and take the record.
			batch := r.batch(`{"n":2}`)
			r.catalog.mu.Lock()
			r.Take([]pipeline.Batch{batch})
			r.catalog.mu.Unlock()
			_ = r.Wait(t.Context())
		}
		r.catalog.setSchema(events, schemaOf(t, `[{"id":20,"name":"n","type":"double","required":false}]`))
		r.Refresh(events)
		r.write(`{"n":1.5}`)
		if got := pick(r.rowsOf(r.flush(), events), "n"); len(got) != 1 || got[0] != "1.5" {
			t.Errorf("during a call: %v; the column holds %v", duringCall, got)
		}
	}
}
