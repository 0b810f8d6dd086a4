package rewrite

import (
	"context"
	"time"
)

const (
	// pauseFactor is the longest pause as a multiple of the time worked. A job therefore keeps a fifth of a core.
	pauseFactor = 4
	// minWork is the least work between two pauses, and maxPause bounds a pause after a slow read.
	minWork  = 2 * time.Millisecond
	maxPause = time.Second
)

// throttle gives ingestion priority over a job.
type throttle struct {
	busy func() bool
	// since is when the last pause ended.
	since time.Time
}

func neverBusy() bool { return false }

// yield pauses for a bounded time while ingestion is busy. It fails once ctx has ended.
func (t *throttle) yield(ctx context.Context) error {
	now := time.Now()
	worked := now.Sub(t.since)
	if worked < minWork {
		return ctx.Err()
	}
	until := now.Add(min(pauseFactor*worked, maxPause))
	for now.Before(until) && t.busy() && ctx.Err() == nil {
		time.Sleep(minWork)
		now = time.Now()
	}
	t.since = now
	return ctx.Err()
}
