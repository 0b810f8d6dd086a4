// Package redrive runs stored dead letters through their pipelines again. It writes the rows of those that now fit, and
// says which may leave their table. It commits nothing, and a dead letter that already has its row gets no second one,
// so any task may be repeated.
package redrive

import (
	"context"
	"errors"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/rs/zerolog"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/fileset"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/worker/output"
	"github.com/icefence/icefence/internal/worker/sink"
)

// Why a dead letter stays, besides the reasons of record errors.
const (
	// NotRouted is for a record that the rules keep out of its table, or whose topic they do not send there.
	NotRouted = pipeline.NotRouted
	// Redacted is for a dead letter that may lack something that its row needs.
	Redacted = "redacted"
	// Uncommitted is for an offset that workers may still read.
	Uncommitted = "uncommitted"
	// BeforeStart is for a keyed table that may have missed the later deletes of the record's key.
	BeforeStart = "before_start"
	// Restarted is for a keyed table whose offsets no longer say which of two records is the later.
	Restarted = "restarted"
	// Erased is for a record that could bring back a row which another engine has deleted.
	Erased = "erased"
	// NoOrigin is for a dead letter or a table without a usable origin column.
	NoOrigin = "no_origin"
	// Repeated is for a second dead letter of an offset. The next redrive finds the first one's row.
	Repeated = "repeated"
	// Crowded is for a record that came after its task had written as many files as one commit may take.
	Crowded = "crowded"
	// Stopped is for a record that would stop its topic. The log says why.
	Stopped = "stopped"
)

// Options is what a task needs.
type Options struct {
	Settings *spec.Deployment
	Tables   dest.Tables
	Log      zerolog.Logger
	// Memory is what the task aims to hold at most, and ReadLimit is the most that the pages of one input may take.
	Memory, ReadLimit int64
	// Yield, if set, is called between steps, and may pause. Its error ends the task.
	Yield func() error
}

// Result is what a task made of its dead letters. The files in it are durable.
type Result struct {
	control.Redriven
	// Leaving holds, by input, the positions of the dead letters that leave once the rows are committed.
	Leaving map[string]*roaring64.Bitmap
	// Rescued counts, by table, the new rows' values that are in `_rescued`.
	Rescued map[string]int64
}

// job is the state of one task.
type job struct {
	Options
	Result
	ctx  context.Context
	task control.RewriteTask
	// stored is the dead-letter table's state.
	stored ledger.State
	writer *output.Writer
	window window
	// targets holds the tables that records were offered to, and topics the topics of those records.
	targets map[string]*target
	topics  map[string]bool
	// stops counts the records that would have stopped their topic, by topic and target.
	stops map[[2]string]int
	// left holds the offsets of the dead letters in Leaving.
	left offsets
}

// Run carries out a task that has Redrive set. A failure to read an input is a [*scan.Error].
func Run(ctx context.Context, options Options, task control.RewriteTask) (_ Result, err error) {
	if options.Settings == nil || len(options.Settings.Pipelines) == 0 {
		return Result{}, errors.New("this worker has no pipelines; give it the group's settings")
	}
	if options.Yield == nil {
		options.Yield = ctx.Err
	}
	j := &job{
		Options: options, ctx: ctx, task: task, targets: map[string]*target{}, topics: map[string]bool{},
		stops: map[[2]string]int{}, left: offsets{}, window: window{offsets: offsets{}},
	}
	j.Leaving, j.Rescued = map[string]*roaring64.Bitmap{}, map[string]int64{}
	// The writer logs the records that do not fit, which here are no new dead letters.
	j.Log = j.Log.With().Bool("redrive", true).Logger()
	// The writer takes a little over half of its memory, and the window a quarter.
	settings := *options.Settings
	settings.Memory = options.Memory
	if j.writer, err = output.New(&settings, j.Tables, j.Log); err != nil {
		return Result{}, err
	}
	defer j.writer.Close()
	if err := j.readInputs(); err != nil {
		return Result{}, err
	}
	if err := j.tryWindow(); err != nil {
		return Result{}, err
	}
	j.Topics, err = j.flush()
	return j.Result, err
}

// flush makes the rows durable, and says which version of each table was found to lack them.
func (j *job) flush() (topics []control.RedrivenTopic, _ error) {
	j.writer.InlineBytes = fileset.InlineListBytes / int64(max(len(j.topics), 1))
	for topic := range order.Of(j.topics) {
		flushed, err := sink.Flush(j.ctx, j.writer, topic)
		if err != nil {
			return nil, err
		}
		for table, columns := range flushed.Rescued {
			for _, values := range columns {
				j.Rescued[table] += values
			}
		}
		for i := range flushed.Tables {
			files := &flushed.Tables[i]
			head := j.targets[files.Table].head
			if head.UUID != "" && head.UUID != files.UUID {
				return nil, fmt.Errorf("table %s was replaced while it was being written", files.Table)
			}
			stored := head.State.Topics[topic]
			files.RedrivenOnto = &control.RedriveBase{Generation: stored.Generation, Redrives: stored.Redrives}
		}
		if len(flushed.Tables) > 0 || len(flushed.Widenings) > 0 {
			topics = append(topics, control.RedrivenTopic{
				Topic: topic, Routing: j.Settings.RoutingOf(topic),
				Tables: flushed.Tables, Widenings: flushed.Widenings,
			})
		}
	}
	return topics, nil
}
