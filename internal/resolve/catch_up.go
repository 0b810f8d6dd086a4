package resolve

import (
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/icefence/icefence/internal/protocol/keyed"
	"github.com/icefence/icefence/internal/resolve/keyindex"
)

// A step of indexing ends with the file that brings it to stepRows or stepFiles.
// It takes under a second, unless one file is larger.
const (
	stepRows  = 1_000_000
	stepFiles = 256
)

// catchUp makes the index hold exactly the live files.
func (j *job) catchUp(index *keyindex.Index) error {
	isLive := make(map[string]bool, len(j.live))
	for _, f := range j.live {
		isLive[f.id] = true
	}
	if err := index.Keep(func(id string) bool { return isLive[id] }); err != nil {
		return err
	}
	missing := keyed.Unindexed(j.live, func(f *file) bool {
		_, known := index.Number(f.id)
		return known
	})
	j.kept.indexed.Store(0)
	j.kept.unindexed.Store(rowsOf(missing))
	if rowsOf(missing) > stepRows || len(missing) > stepFiles {
		j.leave() // Any number of rebuilds must not keep the other tables waiting.
	}

	group, ctx := errgroup.WithContext(j.ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), minSteps-1))
	for len(missing) > 0 && ctx.Err() == nil {
		count, rows := 0, int64(0)
		for ; count < min(len(missing), stepFiles) && rows < stepRows; count++ {
			rows += missing[count].Rows
		}
		files := missing[:count]
		missing = missing[count:]
		group.Go(func() error {
			return j.memory.step(ctx, rows, func(bytes int64) error { return j.indexFiles(index, files, bytes) })
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return j.ctx.Err()
}

// indexFiles goes on when its task is abandoned.
// A rebuild therefore ends even if tasks replace each other faster than a file is read.
func (j *job) indexFiles(index *keyindex.Index, files []*file, memory int64) error {
	ctx := j.Resolver.ctx
	batch, _, err := j.sortFiles(ctx, index, files, memory, func(rows int) { j.kept.indexed.Add(int64(rows)) })
	if err != nil {
		return err
	}
	defer batch.Close()
	if err := batch.Commit(); err != nil {
		return err
	}
	return index.Settle(ctx)
}
