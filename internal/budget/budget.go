// Package budget divides a worker's memory, and counts the memory that rows use.
package budget

import "sync/atomic"

// Fetch is the budget for fetched records, once decompressed.
func Fetch(memory int64) int64 { return memory / 4 }

// Rows is the budget for rows, from their decoding until their file is confirmed.
func Rows(memory int64) int64 { return memory / 2 }

// Rewrite is the part of the [Rows] budget that compaction may use.
func Rewrite(memory int64) int64 { return Rows(memory) / 2 }

// Resolve is the part of the [Rows] budget that the resolver of keyed tables may use.
func Resolve(memory int64) int64 { return Rows(memory) / 2 }

// Reload is the budget for rows that are read back from a spill file. The last eighth is for the
// encoders and for garbage.
func Reload(memory int64) int64 { return memory / 8 }

// Meter counts the use of the [Rows] budget, in bytes. It is safe for concurrent use.
type Meter struct {
	Limit int64
	// Filling counts buffered rows. Leaving counts rows that are being encoded or uploaded, or are queued for that.
	Filling, Leaving atomic.Int64
	// Stuck is the part of Leaving that waits for a store that hangs.
	Stuck atomic.Int64
	// Fixed counts memory that is not freed by writing rows out.
	Fixed atomic.Int64
}

// OpenGroups is the part of Fixed that open row groups may use.
func (m *Meter) OpenGroups() int64 { return m.Limit / 3 }

// OpenGroup is the most that one of them may use. A larger row group would save about 3% of a file's size.
func (m *Meter) OpenGroup() int64 { return m.Limit / 5 }

// stuck returns the Stuck bytes, up to Limit. They are subtracted from both room and used, so that a hanging store does
// not block other rows. Stuck bytes above Limit are not subtracted, and do block other rows.
func (m *Meter) stuck() int64 { return min(m.Stuck.Load(), m.Limit) }

// room is the memory left for rows. It has a floor, because less room means smaller files, and more files raise Fixed.
func (m *Meter) room() int64 { return max(m.Limit-m.Fixed.Load()-m.stuck(), m.Limit/4) }

func (m *Meter) used() int64 { return m.Filling.Load() + m.Leaving.Load() - m.stuck() }

// Excess is how many buffered bytes must be written or spilled. It includes a margin, so that Excess then stays 0 for a
// while. Once Excess is 0, Tight and Over can only be due to rows that are leaving, so waiting clears both conditions.
func (m *Meter) Excess() int64 {
	if room, filling := m.room(), m.Filling.Load(); filling > room/8*6 {
		return filling - room/8*5
	}
	return 0
}

// Tight reports whether memory is so low that no more records should be fetched.
func (m *Meter) Tight() bool { return m.used() > m.room()/8*7 }

// Over reports whether memory is exhausted, so that decoding must wait.
func (m *Meter) Over() bool { return m.used() > m.room() }
