package output

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"
)

const (
	callTimeout = 30 * time.Second
	// maxCallWait is how long records wait in memory for a call. After that, their partition is halted with an error.
	maxCallWait = 5 * time.Second
	maxCalls    = 64
)

var errUnanswered = errors.New("the catalog has not answered yet; still waiting")

// subject is the table, or the prefix of a listing, that a call is about.
type subject struct {
	table, prefix string
	listing       bool
}

// call is one request to the catalog. It runs in the background, so a slow catalog holds up only the topics that need
// the answer, and not the worker's rounds, hand-overs and other topics.
type call struct {
	began time.Time
	// started is when the call got its slot. Until then the call's wait is measured from latestStart, the latest start
	// of any call, because a queue that is moving is not a fault.
	started     atomic.Pointer[time.Time]
	latestStart *atomic.Pointer[time.Time]
	done        chan struct{}
	// collected is set once [catalog.collect] has seen the call end, and told is set once the call's error has been
	// returned for a record.
	collected, told bool
	// outdated says that the table has changed since the call began.
	outdated bool

	// The fields below may be read once done is closed. refresh says that an older description can be used if the call
	// fails.
	ended   time.Time
	refresh bool
	found   *description
	names   []string
	err     error
}

func (*call) Error() string { return errUnanswered.Error() }

func (c *call) finished() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (c *call) overdue() bool {
	since := cmp.Or(c.started.Load(), c.latestStart.Load(), &c.began)
	return min(time.Since(c.began), time.Since(*since)) > maxCallWait
}

// outcome returns a collected call's error. For a running call it returns the call itself, or errUnanswered if it is
// overdue.
func (c *call) outcome() error {
	switch {
	case c.collected:
		c.told = true
		return c.err
	case c.overdue() && !c.finished():
		return errUnanswered
	}
	return c
}

// ask returns the existing call about the subject, or else starts one that runs do.
func (c *catalog) ask(about subject, do func(ctx context.Context, answer *call)) *call {
	if c.calls[about] != nil {
		return c.calls[about]
	}
	asked := &call{began: time.Now(), latestStart: &c.latestStart, done: make(chan struct{})}
	c.calls[about] = asked
	c.writer.Go(func() {
		defer close(asked.done)
		c.slots <- struct{}{}
		defer func() { <-c.slots }()
		asked.started.Store(new(time.Now()))
		c.latestStart.Store(asked.started.Load())
		ctx, cancel := context.WithTimeout(c.writer.Context, callTimeout)
		defer cancel()
		do(ctx, asked)
		asked.ended = c.writer.now()
	})
	return asked
}
