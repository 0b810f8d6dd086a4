package ledger

import (
	"slices"

	"github.com/icefence/icefence/control"
)

// MaxWidenings bounds [State.Widenings], which every snapshot repeats. The oldest refusals are forgotten first.
const MaxWidenings = 128

// Widening is a change of type that records have called for, and that the table has not had.
type Widening struct {
	control.TypeChange
	// Refusal is empty while the change is still to come.
	Refusal string `json:"refusal,omitempty"`
	// Bytes is set if it was refused because it would rewrite that much. A higher limit then lets it run.
	Bytes int64 `json:"bytes,omitempty"`
}

// Due reports whether the change is to be made, if a widening may rewrite at most limit bytes.
func (w Widening) Due(limit int64) bool { return w.Refusal == "" || (w.Bytes > 0 && w.Bytes <= limit) }

// HasWidening reports whether the state holds the change, refused or not.
func (s *State) HasWidening(change control.TypeChange) bool {
	return slices.ContainsFunc(s.Widenings, func(w Widening) bool { return w.TypeChange == change })
}

// SetWidening stores w in place of any entry for the same change. A change that is still to come is left out if there
// is no room.
func (s *State) SetWidening(w Widening) {
	s.ForgetWidenings(func(other Widening) bool { return other.TypeChange == w.TypeChange })
	if len(s.Widenings) >= MaxWidenings {
		oldest := slices.IndexFunc(s.Widenings, func(other Widening) bool { return other.Refusal != "" })
		if oldest < 0 && w.Refusal == "" {
			return
		}
		s.Widenings = slices.Delete(s.Widenings, max(oldest, 0), max(oldest, 0)+1)
	}
	s.Widenings = append(s.Widenings, w)
}

// ForgetWidenings removes some entries.
func (s *State) ForgetWidenings(gone func(Widening) bool) {
	s.Widenings = slices.DeleteFunc(slices.Clone(s.Widenings), gone)
}
