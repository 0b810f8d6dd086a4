package claim

import (
	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/status"
)

// Input is something that happened.
type Input interface{ input() }

// Effect is something that the shell must do. The shell does them in order, and before it reads another record.
type Effect interface{ effect() }

// Partitions lists partitions by topic.
type Partitions map[string][]int32

// Tick lets time pass. Send one several times a second.
type Tick struct{}

// Assigned says that the consumer group has given this worker more partitions.
type Assigned struct{ Partitions Partitions }

// Revoked says that the group wants partitions back. The shell holds the rebalance until [HandedOver].
type Revoked struct{ Partitions Partitions }

// HandedOver lets the rebalance continue. Either the worker has finished sending its reports of the revoked partitions,
// or the hand-over has timed out.
type HandedOver struct{}

// Lost says that partitions already belong to someone else.
type Lost struct{ Partitions Partitions }

// Shutdown asks the core to report what it holds and wait a bounded time for its commit. [Stopped] follows.
type Shutdown struct{}

// Stopped is the last effect.
type Stopped struct{}

// Log asks for a log line.
type Log struct{ status.Note }

// Received is one of the group's events on the control topic.
type Received struct{ Event control.Event }

// Send asks for an event to be written to the control topic. Events must reach it in order, or not at all.
// The result is [Sent].
type Send struct {
	Sequence int64
	Event    control.Event
}

// Sent is the result of [Send]. With an error, the event may or may not have been written.
type Sent struct {
	Sequence int64
	Err      error
}

// Start tells the writer which records of a partition each table already has.
type Start struct {
	Topic     string
	Partition int32
	// Ledgers maps a table to the offset below which it gets no record.
	Ledgers map[string]int64
}

// Read asks for partitions to be read from these offsets. Each batch that the writer takes is a [Consumed]. If the
// topic's id is no longer TopicID, the shell must write no record and answer with [Faulted].
type Read struct {
	Topic, TopicID string
	From           control.Offsets
	// Positions holds the offset and leader epoch that each partition's log must still match. The shell answers a
	// mismatch with [Faulted].
	Positions map[int32]control.Position
}

// Halt stops the reading of partitions. Records that were fetched before the Halt must not reach the writer after it.
type Halt struct {
	Topic      string
	Partitions []int32
}

// Consumed says that every record of a partition below Next is with the writer, or belongs in no table.
// It never leads to a [Read], [Flush] or [Discard], so a shell may write several batches before it passes
// in their inputs.
type Consumed struct {
	Topic     string
	Partition int32
	Next      int64
	Records   int
	// Position is the highest offset at or below Next whose leader epoch is known, with that epoch.
	Position control.Position
	// MaxTimestampMs is the latest timestamp among those records, or 0.
	MaxTimestampMs int64
	// Buffered and Written are the bytes that the writer now holds of the whole topic, in memory and in
	// unreported files.
	Buffered, Written int64
	// NeedsFlush says that the writer has no memory for more files, and so needs a flush.
	NeedsFlush bool
	// Open is the first offset of the partition's open archive object. It is nil if there is no such object, as with a
	// topic that feeds tables. No flush takes an open object, so its bytes count in neither Buffered nor Written.
	Open *int64
}

// Cut closes a partition's open object, so that the next [Flush] takes it.
type Cut struct {
	Topic     string
	Partition int32
}

// Release asks the writer to forget the open objects of some partitions. Their closed ones have been flushed.
type Release struct {
	Topic      string
	Partitions []int32
}

// Rewrite asks for a task to be carried out in the background. The result is [Rewrote].
type Rewrite struct{ Task control.RewriteTask }

// Abandon gives up the current task. Its result, if one still comes, is ignored.
type Abandon struct{}

// Rewrote is the result of [Rewrite]. Without an error, every file is durable.
type Rewrote struct {
	Task  string
	Files control.TableFiles
	// Removed and Unchanged are as in [control.Rewritten].
	Removed   int64
	Unchanged []string
	Redriven  *control.Redriven
	Err       error
	// Lossy is as in [control.Rewritten].
	Lossy string
	// Unread is the path of the input that Err is about, if any.
	Unread string
	// Lasting is as in [control.Rewritten].
	Lasting bool
}

// Resolve asks for a keyed table's task to be carried out in the background, in place of any task for that table. Any
// number of [Indexing] inputs may come before its result, which is [Resolved].
type Resolve struct{ Task control.ResolveTask }

// AbandonResolve gives up a table's task. Its result, if one still comes, is ignored.
type AbandonResolve struct{ Table string }

// Indexing says how far a task has come with the files that its index lacked.
type Indexing struct {
	Table, Task string
	Progress    control.IndexProgress
}

// Resolved is the result of [Resolve]. Without an error, every file is durable.
type Resolved struct {
	Table, Task string
	Resolution  control.Resolution
	Err         error
	// Stop and BadFiles are as in [control.Resolved].
	Stop, BadFiles bool
}

// Fault says how bad a [Faulted] is.
type Fault int

const (
	// Passing is retried with back-off.
	Passing Fault = iota
	// Blocked needs an operator, and is retried in case one has acted.
	Blocked
	// Diverged says that the partition's offsets no longer mean what they did. Only a move clears it.
	Diverged
	// Broken says that the writer has lost some of what it held of the topic.
	Broken
)

// Faulted says that a partition cannot go on from its position.
type Faulted struct {
	Topic     string
	Partition int32
	Fault     Fault
	Err       error
	// Widenings holds, by table, the changes of type that the next record waits for, if it does.
	Widenings map[string][]control.TypeChange
}

// Refresh says that a table's columns may have changed, so that the writer must describe the table again.
type Refresh struct{ Table string }

// Flush asks the writer to make durable everything that it has taken of a topic so far. The result is [Flushed];
// results come in the order of their effects.
type Flush struct {
	Topic string
	ID    int64
}

// Flushed is the result of [Flush]. Without an error, every file is durable.
type Flushed struct {
	Topic        string
	ID           int64
	Tables       []control.TableFiles
	Dropped      int64
	RecordErrors map[string]int64
	Unknown      control.UnknownFields
	// Rescued, RescuedRecords and Widenings are as in a [control.Report].
	Rescued        map[string]map[string]int64
	RescuedRecords int64
	Widenings      map[string][]control.TypeChange
	Err            error
}

// Discard asks the writer to forget what it holds of a topic.
type Discard struct{ Topic string }

func (Tick) input()     {}
func (Assigned) input() {}
func (Revoked) input()  {}
func (Lost) input()     {}
func (Shutdown) input() {}
func (Received) input() {}
func (Sent) input()     {}
func (Consumed) input() {}
func (Faulted) input()  {}
func (Flushed) input()  {}
func (Rewrote) input()  {}
func (Indexing) input() {}
func (Resolved) input() {}

func (HandedOver) effect() {}
func (Stopped) effect()    {}
func (Log) effect()        {}
func (Send) effect()       {}
func (Start) effect()      {}
func (Read) effect()       {}
func (Halt) effect()       {}
func (Flush) effect()      {}
func (Discard) effect()    {}
func (Cut) effect()        {}
func (Release) effect()    {}
func (Rewrite) effect()    {}
func (Abandon) effect()    {}
func (Refresh) effect()    {}

func (Resolve) effect()        {}
func (AbandonResolve) effect() {}
