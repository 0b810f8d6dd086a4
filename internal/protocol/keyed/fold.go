package keyed

import (
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/guard"
)

// Row is a row of a data file. File is the caller's number for that file.
type Row struct {
	Rank
	File     uint32
	Position int64
}

// Fold applies the records of one key, in the order of their reports and then of their offsets.
type Fold struct {
	// Live holds the key's rows. There are several only if another engine has repeated the key.
	Live []Row
	// Remembered holds the key's deletes and the table's truncates that have been applied.
	Remembered []Rank
	// Dead gathers the rows that the commit must delete.
	Dead   []Row
	Counts control.KeyCounts
}

// Reset empties the fold for the next key, and keeps its memory and its counts.
func (f *Fold) Reset() { f.Live, f.Remembered, f.Dead = f.Live[:0], f.Remembered[:0], f.Dead[:0] }

// Upsert makes a row its key's only row, if it beats all that came before. Otherwise the row is dead on arrival.
func (f *Fold) Upsert(row Row) (won bool) {
	f.countMove(&row.Rank)
	won = !f.Deleted(&row.Rank)
	for i := range f.Live {
		won = won && row.Beats(&f.Live[i].Rank)
	}
	switch {
	case !won:
		f.Counts.Outdated++
		f.Dead = append(f.Dead, row)
		return false
	case len(f.Live) == 0:
		f.Counts.Inserted++
	default:
		f.Counts.Updated++
	}
	f.Dead = append(f.Dead, f.Live...)
	f.Live = append(f.Live[:0], row)
	return true
}

// Deleted reports whether a new row with that rank loses to a remembered delete or truncate.
func (f *Fold) Deleted(rank *Rank) bool {
	for i := range f.Remembered {
		if !rank.Beats(&f.Remembered[i]) && guard.RememberDeletes.On() {
			return true
		}
	}
	return false
}

// Delete applies a delete of the key.
func (f *Fold) Delete(rank Rank) {
	f.countMove(&rank)
	f.Truncate(rank)
}

// Truncate applies a truncate of the table to the key.
func (f *Fold) Truncate(rank Rank) {
	f.Live = slices.DeleteFunc(f.Live, func(row Row) bool {
		beaten := rank.Beats(&row.Rank)
		if beaten {
			f.Counts.Deleted++
			f.Dead = append(f.Dead, row)
		}
		return beaten
	})
	f.Remember(rank)
}

// Remember adds a delete or truncate that has been applied. It keeps none that another makes redundant, so that a key
// which is deleted again and again stays cheap.
func (f *Fold) Remember(rank Rank) {
	for i := range f.Remembered {
		if f.Remembered[i].covers(&rank) {
			return
		}
	}
	f.Remembered = append(slices.DeleteFunc(f.Remembered, func(other Rank) bool { return rank.covers(&other) }), rank)
}

func (f *Fold) countMove(rank *Rank) {
	if len(f.Live) > 0 && f.Live[0].Topic != "" && !rank.SamePartition(&f.Live[0].Rank) {
		f.Counts.Moved++
	}
}
