package round

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
)

// maxName is far above any real name. Kafka allows 249 characters in a topic's name.
const maxName = 1024

func badName(name string) bool { return name == "" || len(name) > maxName }

// validate refuses an event that no worker or command would send. Anyone may write to the control topic.
func validate(event control.Event) error {
	if report, ok := event.(*control.Report); ok {
		return validateReport(report)
	}
	if unmet := event.Head().Unmet(); len(unmet) > 0 {
		return fmt.Errorf("a %s event: %w", event.Head().Type, &ledger.UnmetError{Requires: unmet})
	}
	switch event := event.(type) {
	case *control.Announce:
		if badName(event.Topic) || badName(event.Worker) {
			return errors.New("an announcement must name its topic and worker")
		}
	case *control.Unchanged:
		if badName(event.Worker) {
			return errors.New("an unchanged event must name its worker")
		}
	case *control.UpkeepRequest:
		if badName(event.ID) || badName(event.Table) || len(event.Worker) > maxName {
			return errors.New("a request for upkeep must name its id and table")
		}
	case *control.JobRequest:
		if badName(event.ID) || badName(event.Table) || len(event.Worker) > maxName ||
			event.Retype != nil && (badChange(*event.Retype) || event.Retype.Source != control.Stated) ||
			event.Redrive != nil && event.Retype != nil {
			return errors.New("a request for a job must name its id, its table and at most one retype or redrive")
		}
	case *control.MoveRequest:
		tooLong := len(event.By) > maxName || len(event.Worker) > maxName
		if tooLong || badName(event.Topic) || badName(event.ID) || slices.ContainsFunc(event.Tables, badName) {
			return errors.New("a move must name its id, topic and tables")
		}
	}
	return nil
}

func badChange(change control.TypeChange) bool {
	return change.Column == "" || change.To == "" || change.TooLong()
}

// dropBadWidenings leaves out the changes that no table could store, since a report's rows matter more.
func dropBadWidenings(widenings map[string][]control.TypeChange) map[string][]control.TypeChange {
	kept := map[string][]control.TypeChange{}
	for table, changes := range order.Of(widenings) {
		kept[table] = slices.DeleteFunc(slices.Clone(changes), func(change control.TypeChange) bool {
			return badChange(change) || change.Source != control.Guessed && change.Source != control.Declared
		})
	}
	return kept
}

func validateRedriven(rows control.RedrivenTopic) error {
	tables := map[string]bool{}
	for _, files := range rows.Tables {
		if badName(files.Table) || tables[files.Table] || files.RedrivenOnto == nil || ledger.IsArchive(files.Table) ||
			badKey(files) {
			return fmt.Errorf("the worker's rows for table %.100q are not those of a redrive", files.Table)
		}
		tables[files.Table] = true
	}
	return nil
}

func badKey(files control.TableFiles) bool {
	key := files.Key
	return key != nil && (len(key.Fields) == 0 || len(key.Order) > maxName || badName(key.Deletes) ||
		key.Deletes == files.Table || ledger.IsArchive(key.Deletes) || ledger.IsArchive(files.Table))
}

func validateReport(report *control.Report) error {
	if badName(report.Topic) || badName(report.Worker) {
		return errors.New("a report must name its topic and worker")
	}
	ranges, covers := map[int32]control.Range{}, false
	for _, span := range report.Ranges {
		if _, repeated := ranges[span.Partition]; repeated || span.Partition < 0 ||
			span.From < 0 || span.To < span.From {
			return fmt.Errorf("a report has a bad or repeated range [%d, %d) of partition %d",
				span.From, span.To, span.Partition)
		}
		ranges[span.Partition], covers = span, covers || span.From < span.To
	}
	tables := map[string]bool{}
	for _, files := range report.Tables {
		if badName(files.Table) || badName(files.UUID) || tables[files.Table] || !covers {
			return fmt.Errorf("a report's files for table %.100q have no UUID or no range, or the table is repeated",
				files.Table)
		}
		if err := validateObjects(report.Topic, ranges, files); err != nil {
			return err
		}
		if badKey(files) {
			return fmt.Errorf("a report's key for table %.100q has no field, or no deletes table", files.Table)
		}
		tables[files.Table] = true
	}
	return nil
}

// validateObjects requires objects to be in order, inside the ranges, and for the topic's own archive.
// It moves the start of each range past the objects that it has seen.
func validateObjects(topic string, ranges map[int32]control.Range, files control.TableFiles) error {
	archive := ledger.IsArchive(files.Table)
	own := files.UUID == ledger.ArchiveUUID && strings.HasSuffix(files.Table, "/"+topic)
	if archive != (len(files.Objects) > 0) || (archive && !own) {
		return fmt.Errorf("a report has objects for %.100q, which is not its topic's archive, or none for one that is",
			files.Table)
	}
	for _, object := range files.Objects {
		span := ranges[object.Partition]
		if object.First < span.From || object.Last < object.First || object.Last >= span.To {
			return fmt.Errorf("a report's object of offsets %d to %d of partition %d is out of order, "+
				"or outside its range", object.First, object.Last, object.Partition)
		}
		span.From = object.Last + 1
		ranges[object.Partition] = span
	}
	return nil
}
