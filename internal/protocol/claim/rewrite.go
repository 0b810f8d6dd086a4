package claim

import (
	"errors"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/status"
)

// progressInterval is how often a worker says that its task is still running. The coordinator gives the task up after
// several intervals without such a message.
const progressInterval = 4 * time.Second

var errStopping = errors.New("the worker is stopping")

// task is the one rewrite that the worker is running. The worker may abandon it at any time, because the coordinator
// hands out a new task in place of a failed one.
type task struct {
	id     string
	saidAt time.Time
}

func (c *Core) onRewrite(event *control.Rewrite) {
	if event.Worker != c.cfg.Name || len(event.Unmet()) > 0 || (c.task != nil && c.task.id == event.Task.ID) {
		return
	}
	c.abandon()
	c.task = &task{id: event.Task.ID, saidAt: c.now}
	if !c.stopping() {
		c.emit(Rewrite{Task: event.Task})
	}
}

func (c *Core) advanceTask() {
	switch {
	case c.task == nil:
	case c.stopping():
		c.emit(Abandon{})
		c.onRewrote(Rewrote{Task: c.task.id, Err: errStopping})
	case c.leaderless():
		c.abandon()
	case c.now.Sub(c.task.saidAt) >= progressInterval && c.sending <= maxSending:
		c.task.saidAt = c.now
		event := &control.Rewritten{Sender: c.sender(), Task: c.task.id}
		c.send(event.Sequence, event)
	}
}

func (c *Core) onRewrote(in Rewrote) {
	if c.task == nil || c.task.id != in.Task {
		return
	}
	c.task = nil
	event := &control.Rewritten{Sender: c.sender(), Task: in.Task}
	if in.Err != nil {
		event.Error, event.Unread = status.Sentence("%v", status.Public(in.Err)), in.Unread
		event.Lasting, event.Lossy = in.Lasting, in.Lossy
	} else {
		event.Files, event.Removed, event.Unchanged = &in.Files, in.Removed, in.Unchanged
		event.Redriven = in.Redriven
	}
	c.send(event.Sequence, event)
}

func (c *Core) abandon() {
	if c.task != nil {
		c.task = nil
		c.emit(Abandon{})
	}
}
