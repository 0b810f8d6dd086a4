// Package round is the coordinator's state machine. It is pure: a shell feeds a [Core] one [Input] at a time, and
// carries out the [Effect] values that come back.
//
// These files hold the protocol of docs/architecture.md. Read them in this order:
//
//	rounds.go       a round: collect reports, decide them (rule 2), wait for the tables, commit offsets
//	topic.go        which reports are accepted (rule 1), and when the frontier passes them (rule 6)
//	queue.go        each destination's queue of decided operations, and how one commit is made from it
//	delivery.go     the operation that brings a report to a destination (rule 3)
//	table.go        what an Iceberg table checks before it takes a report (rule 4)
//	destination.go  the load that each commit is pinned to (rule 5)
//	outbox.go       the Kafka transaction that carries decisions and offsets
//
// The other files handle changes of leader (core.go, term.go, recall.go, restore.go), the other operations (move*.go,
// gaps.go, upkeep.go), the rows of jobs (conversion.go, redrive.go), keyed tables (resolve.go, resolver.go,
// tombstones.go) and archives (archive.go, cut.go). worklist.go, index.go and unchanged.go keep the cost of idle
// topics and tables low.
package round
