package claim

import "github.com/icefence/icefence/internal/status"

// The log events of a worker.
var (
	GotPartitions   = status.Info.Event("was assigned partitions")
	HandingOver     = status.Info.Event("handing partitions over")
	LostPartitions  = status.Warn.Event("lost its place in the consumer group; the next owners read again what it held")
	StartsPartition = status.Debug.Event("starting a partition")
	SentBack        = status.Info.Event("reading again from where the coordinator says")
	TopicPaused     = status.Info.Event("a topic is paused; what was held of it will be read again")
	TopicFailing    = status.Warn.Event("a topic is failing; will try again")
	AwaitsWidening  = status.Info.Event("a record waits until its column has been widened")
	TopicStopped    = status.Error.Event("stopped reading until an operator acts")
	HeldBack        = status.Warn.Event(status.OtherRouting)
	SendFailed      = status.Warn.Event("cannot write to the control topic; will try again")
	ResolveFailed   = status.Warn.Event("cannot resolve a keyed table's updates; the coordinator will ask again")
	NoLeader        = status.Warn.Event("no coordinator leads this group, so nothing is being committed; " +
		"unless Kafka is failing, start one with the same `group` and `control-topic`")
	StopsEarly = status.Warn.Event("stopping before its last reports were committed; " +
		"a coordinator will commit them, or have the records read again")
)

// The problems that a worker reports, apart from the errors of its shell.
const (
	Backlogged  = "paused until its written files are committed (see `limits.backlog`)"
	WriteFailed = "cannot write its files, so its records will be read again"
)
