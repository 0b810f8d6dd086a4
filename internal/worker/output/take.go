package output

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/worker/sink"
)

// turnBytes is the least work that is worth a core, or a pipeline, of its own.
const turnBytes = 128 << 10

// task is one batch during a Take.
type task struct {
	*sink.Outcome
	topic *topic
	// rest holds the records that have not been taken yet.
	rest pipeline.Batch
	// need is set if the first record in rest cannot be taken until a schema is fetched or a catalog call is made.
	// decoder is the decoder that raised the need.
	need    *pipeline.Need
	decoder *decoder
}

// Take writes what it can of the batches, which are of different partitions, without waiting for I/O.
//
// It works in passes. In each pass, decoders run in parallel until they are done, raise a need or reach the memory
// limit. Between passes only this goroutine runs and no row is staged, so tables change only between passes.
func (w *Writer) Take(batches []pipeline.Batch) []sink.Outcome {
	defer w.catalog.forgetFailures()
	w.unbindIdle()
	outcomes, tasks := make([]sink.Outcome, len(batches)), make([]*task, len(batches))
	for i, batch := range batches {
		tasks[i] = &task{Outcome: &outcomes[i], topic: w.topic(batch.Topic), rest: batch}
	}
	for {
		w.catalog.collect()
		w.freeMemory()
		tasks = slices.DeleteFunc(tasks, func(k *task) bool {
			if broken := k.topic.Broken(); broken != nil {
				k.Err = broken
			} else if k.Err == nil && len(k.rest.Records) > 0 {
				k.Err = k.topic.uploads.refusal()
			}
			return k.Err != nil || len(k.rest.Records) == 0 || k.topic.isWaiting()
		})
		if len(tasks) == 0 || w.meter.Over() {
			return outcomes
		}
		w.pass(tasks)
		for _, k := range tasks {
			// Meeting this need may change the topic's other needs, so the other needs are dropped and raised again.
			if k.need != nil && k.topic.hasNeed.Swap(false) {
				k.Err = k.topic.meet(k)
				if pending, waits := errors.AsType[*call](k.Err); waits {
					k.topic.awaited, k.Err = pending, nil
				}
			}
			if waiting, waits := errors.AsType[*pipeline.WideningError](k.Err); waits {
				w.catalog.recheck(waiting.Table)
			}
			k.need = nil
		}
	}
}

// pass runs the tasks on all cores. Each core takes the next turn until none is left.
func (w *Writer) pass(tasks []*task) {
	turns, bytes := turnsOf(tasks, w.cores*turnBytes)
	wanted := map[*topic]int{}
	for _, turn := range turns {
		wanted[turn[0].topic]++
	}
	for t, decoders := range wanted {
		t.prepare(min(decoders, w.cores))
	}
	var next atomic.Int64
	work := func() {
		for i := next.Add(1); i <= int64(len(turns)); i = next.Add(1) {
			turns[i-1][0].topic.run(turns[i-1])
		}
	}
	var others sync.WaitGroup
	for range min(w.cores, len(turns), bytes/turnBytes) - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
}

// turnsOf groups neighbouring tasks of one topic while they are small. It counts their bytes only up to enough for
// each turn, since a pass may end at its first record.
func turnsOf(tasks []*task, enough int) (turns [][]*task, bytes int) {
	start, before := 0, 0
	for i, k := range tasks {
		for j := 0; j < len(k.rest.Records) && bytes-before < enough; j++ {
			// A record costs something however short it is.
			bytes += len(k.rest.Records[j].Value) + 64
		}
		if i+1 == len(tasks) || tasks[i+1].topic != k.topic || bytes-before >= turnBytes {
			turns, start, before = append(turns, tasks[start:i+1]), i+1, bytes
		}
	}
	return turns, bytes
}
