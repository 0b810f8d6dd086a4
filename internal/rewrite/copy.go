package rewrite

import (
	"context"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/budget"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/fileset"
)

// Copier rewrites files for a caller that a commit waits for, so it never gives way to ingestion.
type Copier struct {
	Table dest.Table
	// Files creates the new files.
	Files *fileset.Set
	// Memory is what a copy aims to hold at most, and ReadLimit is the most that the pages of one input may take.
	Memory, ReadLimit int64
	// Meter is charged with what a copy holds.
	Meter *budget.Meter
}

// Copy writes a group's rows to new files, less the positions that dropped holds for each input's path. It returns the
// files without listing them, so the set stays usable after a failure.
func (c *Copier) Copy(
	ctx context.Context, group control.RewriteGroup, dropped map[string]*roaring64.Bitmap,
) (files []control.File, err error) {
	j := &job{
		Rewriter: &Rewriter{Meter: c.Meter}, ctx: ctx, allowed: c.Memory, readLimit: c.ReadLimit, dropped: dropped,
		throttle: throttle{busy: neverBusy, since: time.Now()},
	}
	if j.target, err = newTarget(c.Table, control.RewriteTask{}); err != nil {
		return nil, err
	}
	j.out = &outputs{Set: c.Files, job: j, list: func(file control.File) error {
		files = append(files, file)
		return nil
	}}
	defer j.charge(0)
	defer j.out.abortFile()
	if err := j.copyGroup(group); err != nil {
		return nil, err
	}
	return files, nil
}
