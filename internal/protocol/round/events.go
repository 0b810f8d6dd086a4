package round

import "github.com/icefence/icefence/internal/status"

// The log events of leadership.
var (
	BecameLeader  = status.Info.Event("became the leader")
	SteppedDown   = status.Info.Event("stepped down: raft leadership changed")
	TermFailed    = status.Warn.Event("stepped down after an error; will try again")
	NeedsOperator = status.Error.Event("cannot coordinate until an operator acts")
	LeaderUnknown = status.Warn.Event("cannot tell whether another coordinator leads; will try again")
	Replaced      = status.Warn.Event("fenced by a newer coordinator; standing by")
	Fenced        = status.Warn.Event("fenced: another coordinator took over, or a transaction timed out; standing by")
)

// The log events of the control topic.
var (
	SkippedEvent      = status.Warn.Event("skipped a control event")
	ControlOffsetLost = status.Warn.Event("the control topic's offset is not usable; reading that topic from its start")
	GroupPaused       = status.Info.Event("the group is paused until `icefence resume`")
	TopicsPaused      = status.Info.Event("topics are paused until `icefence resume`")
	NothingPaused     = status.Info.Event("nothing is paused")
)

// The log events that end a round. Each is raised to a warning if workers are silent or the group has a problem.
var (
	RoundCommitted   = status.Info.Event("round committed")
	RoundOffsetsOnly = status.Info.Event("round committed offsets only: no record was for a table")
	RoundIdle        = status.Info.Event("round committed nothing: no new records")
	RoundHeldUp      = status.Info.Event("round committed nothing")
)

// The log events of topics.
var (
	AcceptedRange   = status.Debug.Event("accepted a range")
	RejectedReport  = status.Debug.Event("rejected a report")
	CommittedOffset = status.Debug.Event("committed an offset")
	ReadingAgain    = status.Warn.Event(
		"reading records again; the result is exact unless routing or schemas have changed meanwhile")

	FoundTopic     = status.Info.Event("found a new topic")
	FindFailed     = status.Warn.Event("cannot look for new topics; will try again")
	DescribeFailed = status.Warn.Event("cannot look up a topic; will try again")
	TopicMissing   = status.Warn.Event("the topic does not exist; waiting for it")
	TopicGotID     = status.Info.Event("the broker now gives the topic an id")
	TopicStopped   = status.Error.Event("stopped a topic")

	NewTopic            = status.Info.Event("reading a new topic from its beginning")
	StartsAtOffsets     = status.Info.Event("first start: going on from the group's existing offsets")
	StartsAtSetting     = status.Info.Event("first start: the group has no offsets, so `start` decides")
	OffsetsChanged      = status.Warn.Event("someone else deleted or changed the group's offsets; writing them again")
	FrontierFromTables  = status.Warn.Event(offsetsLost + "the frontier stored in the tables")
	FrontierFromArchive = status.Warn.Event(offsetsLost + "the names of the archive's objects")

	Moving     = status.Info.Event("changing a topic's progress")
	MoveMissed = status.Error.Event("a table could not follow a change of progress")
)

const offsetsLost = "offsets were missing or written by someone else; using "

// The log events of destinations.
var (
	CommittedTable = status.Debug.Event("committed a table")
	Retrying       = status.Debug.Event("trying a table again")
	GapFound       = status.Error.Event("a table lacks records")
	ChoseResolver  = status.Debug.Event("chose a keyed table's resolver")
	ResolvingAgain = status.Debug.Event("a keyed table has changed since its updates were resolved")
	ResolverSilent = status.Warn.Event("a worker says nothing of the keyed table that it resolves; choosing again")

	TableEvents   = destinationEvents("a table")
	ArchiveEvents = destinationEvents("an archive")
)

// DestinationEvents are the log events that name the kind of destination.
type DestinationEvents struct{ Failing, Stopped, Recovered, BeginsLate status.Event }

func destinationEvents(subject string) DestinationEvents {
	return DestinationEvents{
		Failing:    status.Warn.Event(subject + " is failing; will try again"),
		Stopped:    status.Error.Event("stopped " + subject),
		Recovered:  status.Info.Event(subject + " has recovered"),
		BeginsLate: status.Warn.Event(subject + " begins in the middle of its topic, at the group's frontier"),
	}
}
