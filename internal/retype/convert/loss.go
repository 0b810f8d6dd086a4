package convert

import (
	"fmt"

	"github.com/icefence/icefence/internal/status"
	"github.com/icefence/icefence/internal/typename"
)

// LossError is a stored value that its new field cannot hold so that it reads back equal.
type LossError struct {
	// Column is the full name of the changed column, and Row the number of the row in its batch.
	Column string
	Row    int
	// Path and JSON are as in a rescued value. They quote the record.
	Path, JSON string
	// Rescued says that the row's rescued values can take it.
	Rescued bool
	// NeedsRescuedColumn says that they could, if the table had a map for them.
	NeedsRescuedColumn bool

	typ string
}

func (f *field) lossOf(row int, value leftover) *LossError {
	return &LossError{
		Column: f.column, Row: row, Path: string(value.Path), JSON: string(value.JSON), typ: typename.Format(f.to.Type),
	}
}

func (l *LossError) Error() string {
	return fmt.Sprintf("column %.200q cannot become %.200s: %.200s is %.100s, which would not read back equal",
		l.Column, l.typ, l.Path, l.JSON)
}

// Refuse returns the loss as an error whose public text has no part of the record.
func (l *LossError) Refuse() error {
	return &status.ConfidentialError{Err: l, Public: fmt.Sprintf(
		"column %.200q cannot become %.200s: one of its values would not read back equal", l.Column, l.typ)}
}
