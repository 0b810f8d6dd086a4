package round

import (
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/status"
)

// This file has reported files converted that were written before their worker knew of a retype. The report stays
// decided and keeps its place in the queue. Only the files that carry its rows change.

// convert follows the refusal of a commit whose files have one of some outdated schemas. The table does not say which
// of the reports are concerned.
func (d *destination) convert(deliveries []*delivery, outdated []int) {
	suspect := func(op *delivery) bool {
		return op.files.FilesAt != "" || slices.ContainsFunc(op.files.Files, func(file control.File) bool {
			return file.Content == control.ContentData && slices.Contains(outdated, file.SchemaID)
		})
	}
	all := !slices.ContainsFunc(deliveries, suspect)
	for _, op := range deliveries {
		if !op.gone() && (all || suspect(op)) {
			op.conversion = d.upkeep.Convert(op.files, op.onConverted)
		}
	}
}

func (op *delivery) onConverted(files control.TableFiles, err error) {
	op.files, op.conversion = files, nil
	op.to.Wake()
	if err != nil {
		op.refused(err)
	}
}

// conversionProblem says why the table's reports wait, or returns nil.
func (d *destination) conversionProblem() *control.Problem {
	if first := d.firstDelivery(); first != nil && first.conversion.Problem() != nil {
		return &control.Problem{Table: d.name, Message: status.Sentence(
			"some reported files predate a retype, and must be converted: %v", first.conversion.Problem())}
	}
	return nil
}

// cannotConvert reports whether the table's reports wait for a conversion that will outlast the round.
func (d *destination) cannotConvert() bool {
	first := d.firstDelivery()
	return first != nil && first.conversion != nil && (first.conversion.Problem() != nil || d.term.stopping())
}
