package tablefmt

import "encoding/json"

const leftOutVersion = 1

// LeftOut says what a redacted dead letter lacks of its record. A dead letter has one only if its record was plain
// JSON, and its value has every field that Fields keep.
type LeftOut struct {
	// Fields holds the settings of each table that the record may have been meant for.
	Fields []Paths `json:"fields"`
	// Key and Headers say that the dead letter's differ from the record's.
	Key     bool `json:"key"`
	Headers bool `json:"headers"`
}

// Paths holds the settings columns.include and columns.exclude.
type Paths struct {
	Include []string `json:"include,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
}

type storedLeftOut struct {
	Version  int      `json:"version"`
	Requires []string `json:"requires"`
	*LeftOut
}

// Encode returns the stored form.
func (l *LeftOut) Encode() []byte {
	text, _ := json.Marshal(storedLeftOut{leftOutVersion, []string{}, l}) // It holds only plain data.
	return text
}

// DecodeLeftOut returns nil for a form that is damaged, or needs a newer release.
func DecodeLeftOut(text []byte) *LeftOut {
	var stored storedLeftOut
	if json.Unmarshal(text, &stored) != nil || stored.Version < 1 || len(stored.Requires) > 0 {
		return nil
	}
	return stored.LeftOut
}
