package rewrite

import (
	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/redrive"
)

// redrive writes the rows of the dead letters that now fit, and returns the groups without the inputs that need no
// copy. If the task fails later, those rows' files become orphans.
func (j *job) redrive() ([]control.RewriteGroup, error) {
	j.charge(j.allowed)
	defer j.charge(0)
	result, err := redrive.Run(j.ctx, redrive.Options{
		Settings: j.Settings, Tables: j.Tables, Log: j.Log, Memory: j.allowed, ReadLimit: j.readLimit,
		Yield: func() error { return j.throttle.yield(j.ctx) },
	}, j.task)
	if err != nil {
		return nil, j.noteUnread(err)
	}
	j.redriven, j.dropped = &result.Redriven, result.Leaving
	return j.groupsToCopy(), nil
}
