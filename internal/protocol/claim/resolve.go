package claim

import (
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

// This file follows the worker's tasks as the resolver of keyed tables. A stopping worker still resolves, because its
// own last reports wait for that.

// resolveProgressInterval is how often a worker says that it is still resolving a table.
const resolveProgressInterval = 2 * time.Second

// resolveTask is the one task of a table.
type resolveTask struct {
	task
	progress control.IndexProgress
}

func (c *Core) onResolve(event *control.Resolve) {
	table, running := event.Task.Table, c.resolving[event.Task.Table]
	switch {
	case event.Worker != c.cfg.Name || len(event.Unmet()) > 0:
		c.abandonResolve(table) // The table has another resolver now.
	case running == nil || running.id != event.Task.ID:
		c.resolving[table] = &resolveTask{task: task{id: event.Task.ID, saidAt: c.now}}
		c.emit(Resolve{Task: event.Task})
	}
}

func (c *Core) advanceResolves() {
	if c.leaderless() {
		c.abandonResolves()
	}
	for table, running := range order.Of(c.resolving) {
		if c.now.Sub(running.saidAt) >= resolveProgressInterval && c.sending <= maxSending {
			running.saidAt = c.now
			event := &control.Resolved{Sender: c.sender(), Table: table, Task: running.id, Progress: running.progress}
			c.send(event.Sequence, event)
		}
	}
}

func (c *Core) onIndexing(in Indexing) {
	if running := c.resolving[in.Table]; running != nil && running.id == in.Task {
		running.progress = in.Progress
	}
}

func (c *Core) onResolved(in Resolved) {
	if running := c.resolving[in.Table]; running == nil || running.id != in.Task {
		return
	}
	delete(c.resolving, in.Table)
	event := &control.Resolved{Sender: c.sender(), Table: in.Table, Task: in.Task}
	if in.Err != nil {
		event.Error, event.Stop, event.BadFiles = status.Sentence("%v", status.Public(in.Err)), in.Stop, in.BadFiles
		c.logRarely("resolve", ResolveFailed, "table", in.Table, "error", status.Sentence("%v", in.Err))
	} else {
		event.Resolution = &in.Resolution
	}
	c.send(event.Sequence, event)
}

func (c *Core) abandonResolves() {
	for _, table := range order.Keys(c.resolving) {
		c.abandonResolve(table)
	}
}

func (c *Core) abandonResolve(table string) {
	if c.resolving[table] != nil {
		delete(c.resolving, table)
		c.emit(AbandonResolve{Table: table})
	}
}
