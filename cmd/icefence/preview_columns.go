package main

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/icefence/icefence/internal/admin/preview"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/render"
)

// maxGuessedWidth bounds the list of guessed columns in text.
const maxGuessedWidth = 1000

// printColumns says which of a table's types and names are icefence's own choice, and what would not fit them.
func (a *app) printColumns(columns preview.Columns) {
	if guessed := columns.Guessed; len(guessed) > 0 {
		a.stdout.Section()
		a.stdout.Linef("The types of %s are guessed from values: %s.", counted(len(guessed), "column"),
			render.Clip(strings.Join(guessed, ", "), maxGuessedWidth))
	}
	var keys, rescued [][]string
	for name, key := range order.Of(columns.Keys) {
		keys = append(keys, []string{render.Clip(name, maxCellWidth), render.Clip(strconv.Quote(key), maxCellWidth)})
	}
	a.printSection(keys, 0, "COLUMN", "HOLDS THE KEY")
	for _, one := range columns.Rescued {
		rescued = append(rescued, []string{
			render.Clip(one.Column, maxCellWidth), cmp.Or(one.Type, "-"), render.Count(one.Values),
			cmp.Or(one.Fits, "-"),
		})
	}
	a.printSection(rescued, 0, "COLUMN", "TYPE", "RESCUED VALUES", "WOULD FIT")
	if len(columns.Widenings) > 0 {
		a.stdout.Section()
	}
	for _, change := range columns.Widenings {
		a.stdout.Linef("Column %s would widen to %s, if its stored values allow.", change.Column,
			render.Clip(change.To, maxCellWidth))
	}
}
