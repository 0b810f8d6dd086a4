package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/render"
	"github.com/icefence/icefence/internal/verify"
	"github.com/icefence/icefence/internal/verify/keyfold"
)

var keyLabels = map[keyfold.Class]string{
	keyfold.Current:        "current: the row is the winning record's",
	keyfold.Deleted:        "deleted: no row, as the winner is a delete or a truncate",
	keyfold.RecordGone:     "unverifiable: the record that decides has left Kafka, or no longer fits the table",
	keyfold.OrderDependent: "unverifiable: no record beats all others, so the order of reports decided",
	keyfold.NoOrigin:       "unverifiable: the row names no offset of the table's topics",
	keyfold.Edited:         "unverifiable: another engine deleted the row or changed its key",
	keyfold.Replaying:      "unverifiable: a replay may not have caught up",
	keyfold.Skipped:        "unverifiable: an operator skipped the record that would win",
	keyfold.Gap:            "unverifiable: the record that would win lies in a gap",
	keyfold.DeadLetter:     "unverifiable: the record that would win is a dead letter",
	keyfold.BeforeStart:    "unverifiable: the row is from before the start",
	keyfold.Restarted:      "unverifiable: the row or delete may be from before a restart",
	keyfold.Unexpected:     "unexpected: a row that no record gives",
}

func printKeyAccount(out *render.Printer, account keyAccountJSON) {
	out.Blank()
	out.Linef("Keys of table %s (%s), by %s",
		account.Table, pinnedSnapshot(account.SnapshotID), render.Clip(strings.Join(account.Key, ", "), 200))
	var counts [][]string
	for class, count := range order.Of(account.Counts) {
		if count > 0 || class == keyfold.Current || class.IsProblem() && class != keyfold.Unexpected {
			counts = append(counts, []string{render.Count(count), cmp.Or(keyLabels[class], class.String())})
		}
	}
	out.Table(counts, "KEYS", "ACCOUNTED AS")
	out.Blank()
	wrong := account.Counts.Sum(keyfold.Class.IsProblem)
	if rows := keyFindingRows(account.KeyAccount); len(rows) > 0 {
		out.Table(rows, "PROBLEM", "KEY", "ROW IS FROM", "WINNER")
		if unshown := wrong - int64(len(rows)); unshown > 0 {
			out.Linef("(%s not shown; --json lists more)", counted(unshown, "key"))
		}
		out.Blank()
	}
	printNotes(out, account.Notes)
	switch keys, open := counted(account.Keys, "key"), account.Counts.Sum(keyfold.Class.IsUnverifiable); {
	case len(account.Repairs) > 0:
		out.Linef("FAILED: %s of %s. To repair, run this with the same connection settings:", render.Count(wrong), keys)
		for _, repair := range account.Repairs {
			out.Linef("  %s", repair)
		}
	case wrong > 0:
		out.Linef("FAILED: %s of %s.", render.Count(wrong), keys)
	case account.Keys == 0:
		out.Linef("OK, but there is no key to check.")
	case open > 0:
		out.Linef("OK as far as can be told: %s of %s proved, and %s unverifiable (--json has examples).",
			render.Count(account.Keys-open), keys, render.Count(open))
	default:
		out.Linef("OK: %s proved.", keys)
	}
}

func keyFindingRows(account *verify.KeyAccount) (rows [][]string) {
	place := func(record *verify.KeyRecord) string {
		if len(account.Ranges) == 1 && account.Ranges[record.Topic] != nil {
			return fmt.Sprintf("%d:%d", record.Partition, record.Offset)
		}
		return fmt.Sprintf("%s/%d:%d", record.Topic, record.Partition, record.Offset)
	}
	shown := map[keyfold.Class]int{}
	for _, f := range account.Findings {
		if shown[f.Class] == maxShownFindings {
			continue
		}
		shown[f.Class]++
		var origins []string
		for _, row := range f.Rows {
			if row == nil {
				origins = append(origins, "no offset")
			} else {
				origins = append(origins, place(row))
			}
		}
		if more := f.RowCount - int64(len(f.Rows)); more > 0 {
			origins = append(origins, render.Count(more)+" more")
		}
		winner := "-"
		if f.Winner != nil {
			winner = f.Winner.Op + " at " + place(f.Winner)
		}
		rows = append(rows, []string{f.Class.String(), f.Key, cmp.Or(strings.Join(origins, ", "), "-"), winner})
	}
	return rows
}
