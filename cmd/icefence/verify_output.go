package main

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/render"
	"github.com/icefence/icefence/internal/verify"
	"github.com/icefence/icefence/internal/verify/archivecheck"
)

// maxShownFindings bounds the ranges of each problem in the plain output.
const maxShownFindings = 10

func printVerification(out *render.Printer, result verifyJSON) {
	period := ""
	if !result.Since.IsZero() {
		period += ", since " + render.Time(result.Since)
	}
	if !result.Until.IsZero() {
		period += ", until " + render.Time(result.Until)
	}
	out.Linef("Group %s at %s: offsets below the frontier%s", result.Group, render.Time(result.Time), period)
	for _, account := range result.Accounts {
		printAccount(out, account)
	}
	for _, account := range result.Keys {
		printKeyAccount(out, account)
	}
	for _, account := range result.Archives {
		printArchiveAccount(out, account)
	}
	for _, hidden := range result.Hidden {
		printHidden(out, hidden)
	}
}

var classLabels = map[verify.Class]string{
	verify.Row:         "rows",
	verify.DeadLetter:  "dead letters",
	verify.Dropped:     "dropped by a rule",
	verify.Marker:      "transaction markers",
	verify.Aborted:     "aborted",
	verify.Skipped:     "skipped by an operator",
	verify.BeforeStart: "before the start",
	verify.Deleted:     "no longer in Kafka (retention), no row",
	verify.Compacted:   "no longer in Kafka (compaction), no row",
	verify.Erased:      "erased: deleted by another engine",
	verify.Superseded:  "superseded, if the check of keys agrees",
	verify.KeyDelete:   "deletes and truncates",
	verify.Missing:     "missing",
	verify.Repeated:    "repeated",
	verify.Unexpected:  "unexpected: a row for a marker or an aborted record",
	verify.Mismatched:  "mismatched: a row with another timestamp than its record",
}

var deletesLabels = map[verify.Class]string{
	verify.Row:        "deletes and truncates",
	verify.Dropped:    "other records",
	verify.Unexpected: "unexpected: a row for something that is no delete or truncate",
}

var archiveLabels = map[verify.Class]string{
	verify.Row:        "in objects",
	verify.Deleted:    "no longer in Kafka (retention)",
	verify.Compacted:  "no longer in Kafka (compaction)",
	verify.Unexpected: "unexpected: an object has something that is no record",
	verify.Mismatched: "mismatched: an object has other bytes than its record",
}

// printCounts shows the classes that have offsets, and always the rows, the missing and the repeated.
// labels overrides classLabels.
func printCounts(out *render.Printer, counts verify.Counts, labels map[verify.Class]string) {
	var rows [][]string
	for class, count := range order.Of(counts) {
		if count > 0 || class == verify.Row || class == verify.Missing || class == verify.Repeated {
			rows = append(rows, []string{render.Count(count), cmp.Or(labels[class], classLabels[class])})
		}
	}
	out.Table(rows, "OFFSETS", "ACCOUNTED AS")
	out.Blank()
}

func pinnedSnapshot(id int64) string {
	if id == 0 {
		return "no snapshot"
	}
	return fmt.Sprintf("snapshot %d", id)
}

func printAccount(out *render.Printer, account accountJSON) {
	out.Blank()
	out.Linef("Table %s (%s), topic %s (%s)",
		account.Table, pinnedSnapshot(account.SnapshotID), account.Topic, counted(len(account.Ranges), "partition"))
	if account.DeletesOf != "" {
		printCounts(out, account.Counts, deletesLabels)
	} else {
		printCounts(out, account.Counts, nil)
	}
	if len(account.Findings) > 0 {
		rows, unshown := findingRows(account.Account)
		out.Table(rows, "PROBLEM", "PARTITION", "OFFSETS", "HAD LANDED", "CHANGED BY")
		if unshown > 0 {
			out.Linef("(%s not shown; --json lists more)", counted(unshown, "offset"))
		}
		out.Blank()
	}
	for _, miscount := range account.Miscounts[:min(len(account.Miscounts), maxShownFindings)] {
		out.Linef("Snapshot %d added %s, and its ranges hold %s for it.",
			miscount.Commit.ID, counted(miscount.Rows, "row"), counted(miscount.Records, "record"))
	}
	printNotes(out, account.Notes)
	printVerdict(out, account.Totals, account.CountsOnly, account.Repair)
}

func printArchiveAccount(out *render.Printer, account *archivecheck.Account) {
	out.Blank()
	out.Linef("Archive %s (%s), topic %s (%s)",
		account.Archive, counted(account.Objects, "object"), account.Topic, counted(len(account.Ranges), "partition"))
	printCounts(out, account.Counts, archiveLabels)
	if len(account.Findings) > 0 {
		var rows [][]string
		for _, f := range account.Findings[:min(len(account.Findings), maxShownFindings)] {
			rows = append(rows, findingRow(f.Problem, f.Span, f.Object))
		}
		out.Table(rows, "PROBLEM", "PARTITION", "OFFSETS", "OBJECT")
		if len(rows) < len(account.Findings) {
			out.Linef("(--json lists more)")
		}
		out.Blank()
	}
	printNotes(out, account.Notes)
	printVerdict(out, account.Totals, false, "")
}

func printVerdict(out *render.Printer, totals verify.Totals, countsOnly bool, repair string) {
	switch problems, checked := totals.Counts.Problems(), counted(totals.Offsets, "offset"); {
	case problems > 0 && repair != "":
		out.Linef("FAILED: %s of %s. To repair, run this with the same connection settings:",
			render.Count(problems), checked)
		out.Linef("  %s", repair)
	case problems > 0:
		out.Linef("FAILED: %s of %s.", render.Count(problems), checked)
	case totals.Offsets == 0:
		out.Linef("OK, but there is no offset to check.")
	case countsOnly:
		out.Linef("OK by counts alone: %s accounted for.", checked)
	default:
		out.Linef("OK: %s accounted for.", checked)
	}
}

func findingRow(problem verify.Class, span control.Span, details ...string) []string {
	text := strconv.FormatInt(span.From, 10)
	if span.To-span.From > 1 {
		text += fmt.Sprintf("-%d", span.To-1)
	}
	return append([]string{problem.String(), strconv.Itoa(int(span.Partition)), text}, details...)
}

func findingRows(account *verify.Account) (rows [][]string, unshown int64) {
	unshown = account.Unlisted
	shown := map[verify.Class]int{}
	for _, f := range account.Findings {
		if shown[f.Problem] == maxShownFindings {
			unshown += f.To - f.From
			continue
		}
		shown[f.Problem]++
		landed, changedBy := strings.ReplaceAll(string(f.Landed), "_", " "), "-"
		if f.LandedIn != nil {
			landed += ", " + snapshotName(account, f.LandedIn)
		}
		if by := f.ChangedBy; by != nil {
			engine := "icefence"
			if by.Foreign {
				engine = render.Clip(cmp.Or(by.Engine, "another engine"), 40)
			}
			changedBy = fmt.Sprintf("%s: %s by %s at %s",
				snapshotName(account, by), render.Clip(by.Operation, 20), engine, render.Time(by.Time))
		}
		rows = append(rows, findingRow(f.Problem, f.Span, landed, changedBy))
	}
	return rows, unshown
}

func snapshotName(account *verify.Account, snapshot *verify.Snapshot) string {
	if snapshot.Table != account.Table {
		return fmt.Sprintf("dead-letter snapshot %d", snapshot.ID)
	}
	return fmt.Sprintf("snapshot %d", snapshot.ID)
}
