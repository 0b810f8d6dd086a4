package main

import (
	"fmt"
	"strings"

	"github.com/icefence/icefence/internal/admin/preview"
	"github.com/icefence/icefence/internal/render"
)

// printChanges says what the records would do to a keyed table.
func (a *app) printChanges(keyed *preview.Keyed) {
	winner := "The later record of a key wins"
	if keyed.Order != "" {
		winner = "The higher " + keyed.Order + " of a key wins"
	}
	a.stdout.Section()
	a.stdout.Linef("%s, %s and %s. %s, and %s remembers deletes.", counted(keyed.Upserts, "upsert"),
		counted(keyed.Deletes, "delete"), counted(keyed.Truncates, "truncate"), winner, keyed.DeletesTable)
	var cells [][]string
	for _, change := range keyed.Changes {
		row := ""
		switch {
		case change.Live:
			row = "kept"
		case change.Op == "upsert":
			row = "replaced or deleted"
		}
		cells = append(cells, []string{
			fmt.Sprintf("%s/%d:%d", change.Topic, change.Partition, change.Offset), change.Op,
			render.Clip(strings.Join(change.Key, ", "), maxCellWidth), row,
		})
	}
	a.printSection(cells, 0, "RECORD", "CHANGE", "KEY", "ROW")
}
