package redrive

import (
	"cmp"
	"errors"
	"slices"
	"unsafe"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/worker/dryrun"
	"github.com/icefence/icefence/internal/worker/sink"
)

const (
	// letterBytes is the memory that a dead letter takes besides its record's bytes: in the window, a batch and the
	// tables' look-ups.
	letterBytes = 3 * int64(unsafe.Sizeof(letter{}))
	// maxStops is how many of a table's records may stop before the others are taken to stop too.
	// Each may cost a call to the catalog, or a look at thousands of later records.
	maxStops = 16
	// maxBatch bounds the files that are begun between two looks at whether the writer is crowded.
	maxBatch = 4096
)

// window is the dead letters that are in memory. A table is searched for their rows once for each window.
type window struct {
	letters []letter
	bytes   int64
	offsets offsets
}

type source struct {
	topic     string
	partition int32
}

type offsets map[source]*roaring64.Bitmap

func (o offsets) add(l *letter) {
	if o[l.source] == nil {
		o[l.source] = roaring64.New()
	}
	o[l.source].Add(uint64(l.Offset))
}

func (o offsets) has(of source, offset int64) bool {
	return o[of] != nil && o[of].Contains(uint64(offset))
}

// add puts a dead letter into the window, unless it cannot be tried.
func (j *job) add(l letter) error {
	if _, named := j.task.Redrive.Topics[l.topic]; !named {
		j.stay(control.Stayed{Table: l.target, Reason: NotRouted}, 1)
		return nil
	}
	j.window.letters = append(j.window.letters, l)
	j.window.offsets.add(&l)
	j.window.bytes += letterBytes + int64(l.Size())
	if j.window.bytes < j.Memory/4 {
		return nil
	}
	return j.tryWindow()
}

// tryWindow writes the rows of the window's dead letters, and empties it.
func (j *job) tryWindow() error {
	letters := j.window.letters
	slices.SortStableFunc(letters, func(a, b letter) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.partition, b.partition),
			cmp.Compare(a.target, b.target), cmp.Compare(a.leftOut, b.leftOut),
			cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.TimestampMs, b.TimestampMs))
	})
	for len(letters) > 0 {
		n := 1
		for n < min(len(letters), maxBatch) && letters[n].batchKey == letters[0].batchKey {
			n++
		}
		if err := j.tryBatch(letters[:n]); err != nil {
			return err
		}
		letters = letters[n:]
	}
	j.window = window{offsets: offsets{}}
	for _, t := range j.targets {
		t.rows = nil
	}
	return nil
}

// tryBatch takes dead letters that have one [batchKey], in the order of their offsets.
func (j *job) tryBatch(letters []letter) error {
	key := letters[0].batchKey
	rules := slices.DeleteFunc(j.Settings.PipelinesOf(key.topic), spec.Pipeline.Archives)
	if len(rules) == 0 {
		j.stay(control.Stayed{Table: key.target, Reason: NotRouted}, len(letters))
		return nil
	}
	redacted := newRedaction(key)
	if !redacted.canRoute(key, rules) {
		j.stay(control.Stayed{Table: key.target, Reason: Redacted}, len(letters))
		return nil
	}
	j.topics[key.topic] = true
	letters = j.withoutRepeats(letters)
	gate := &gate{job: j, batchKey: key, redaction: redacted, routing: j.Settings.RoutingOf(key.topic)}
	redrive := &pipeline.Redrive{Target: key.target, Admit: gate.admit}
	batch := pipeline.Batch{Topic: key.topic, Partition: key.partition, Redrive: redrive}
	for _, l := range letters {
		batch.Records = append(batch.Records, l.Record)
	}
	for stops := [2]string{key.topic, key.target}; len(letters) > 0; {
		switch {
		case j.stops[stops] == maxStops:
			j.stay(control.Stayed{Table: key.target, Reason: Stopped}, len(letters))
			return nil
		case j.writer.Crowded(key.topic):
			j.stay(control.Stayed{Table: key.target, Reason: Crowded}, len(letters))
			return nil
		}
		err := dryrun.Retry(j.ctx, func() error {
			redrive.Causes = redrive.Causes[:0]
			n, err := sink.Write(j.ctx, j.writer, batch)
			j.settle(letters[:n], redrive.Causes)
			letters, batch.Records = letters[n:], batch.Records[n:]
			return err
		})
		switch {
		case gate.err != nil:
			return gate.err
		case errors.Is(err, pipeline.ErrStop) && !errors.Is(err, sink.ErrBroken):
			if j.stops[stops] == 0 {
				j.Log.Warn().Err(err).Str("topic", key.topic).Msg("a dead letter stays, since it would stop its topic")
			}
			j.stops[stops]++
			j.stay(control.Stayed{Table: key.target, Reason: Stopped}, 1)
			letters, batch.Records = letters[1:], batch.Records[1:]
		case err != nil:
			return err
		}
	}
	return j.Yield()
}

// withoutRepeats leaves out the dead letters whose record this task may already have written, which no look-up finds.
func (j *job) withoutRepeats(letters []letter) (kept []letter) {
	for i, l := range letters {
		if j.left.has(l.source, l.Offset) ||
			i > 0 && letters[i-1].Offset == l.Offset && letters[i-1].TimestampMs == l.TimestampMs {
			j.stay(control.Stayed{Table: l.target, Reason: Repeated}, 1)
		} else {
			kept = append(kept, l)
		}
	}
	return kept
}

// settle notes what became of the dead letters that the writer has taken.
func (j *job) settle(letters []letter, causes []control.Stayed) {
	for i, l := range letters {
		if causes[i].Reason != "" {
			j.stay(causes[i], 1)
			continue
		}
		if j.Leaving[l.input] == nil {
			j.Leaving[l.input] = roaring64.New()
		}
		j.Leaving[l.input].Add(uint64(l.position))
		j.left.add(&l)
		j.Letters++
	}
}

func (j *job) stay(cause control.Stayed, count int) {
	cause.Count = int64(count)
	j.Stayed = control.AddStayed(j.Stayed, cause)
}
