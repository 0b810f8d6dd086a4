package tablefmt

// ChangeColumn names the struct that describes a database change. Up to [ChangeKey], its fields are those of the
// Kafka Connect sink's Debezium transform.
const ChangeColumn = "_cdc"

// The fields of the change column, in their order.
const (
	ChangeOp       = "op"
	ChangeTime     = "ts"
	ChangeOffset   = "offset"
	ChangeSource   = "source"
	ChangeTarget   = "target"
	ChangeKey      = "key"
	ChangePosition = "position"
	// ChangeUnchanged lists the columns whose values the source did not send.
	ChangeUnchanged = "unchanged"
	// ChangeLogPosition, in a mirror, holds bytes that sort in the order of the database's log.
	ChangeLogPosition = "log_position"
	// ChangeInherited, in a mirror, says which record supplied each value that the row's own record left out.
	ChangeInherited = "inherited"
)

// OpInsert is the value of [ChangeOp] for an insert, or a snapshot's read.
const OpInsert = "I"

// ChangePath returns the full name of a field of the change column.
func ChangePath(field string) string { return ChangeColumn + "." + field }
