package rewrite

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/filelist"
	"github.com/icefence/icefence/internal/filename"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/retype/convert"
	"github.com/icefence/icefence/internal/tablefmt"
)

// copyReported writes a report's rows again in the current schema, file by file. Reading converts them.
func (j *job) copyReported() (err error) {
	report := j.task.Reported
	files := report.Files
	if report.FilesAt != "" {
		if files, err = filelist.Load(j.ctx, j.target.StoreOf, report.FilesAt); err != nil {
			j.unread, j.lasting = report.FilesAt, filelist.IsLost(err)
			return err
		}
	}
	for _, file := range files {
		if file.Content == control.ContentKeys {
			err = j.passOn(file)
		} else {
			err = j.copyReportedFile(file)
		}
		if err != nil {
			return err
		}
	}
	summary := &j.out.Summary
	summary.DeadLetters, summary.Key, summary.Starts = report.DeadLetters, report.Key, report.Starts
	summary.RedrivenOnto = report.RedrivenOnto
	return nil
}

// passOn lists a key file as it is. No retype changes its columns.
func (j *job) passOn(file control.File) error {
	createdMs, named := filename.OwnerOf(j.Group, j.target.UUID).CreatedMs(file.Path)
	if !named {
		createdMs = j.task.Reported.OldestFileMs
	}
	j.out.NoteAge(createdMs)
	return j.out.list(file)
}

func (j *job) copyReportedFile(file control.File) error {
	partition, err := j.target.partitionOf(file)
	if err != nil {
		j.unread, j.lasting = file.Path, true
		return fmt.Errorf("read the partition of %.300s: %w", file.Path, err)
	}
	inputs := []control.RewriteInput{{Path: file.Path, Rows: file.Rows, Bytes: file.Bytes}}
	return j.copyGroup(control.RewriteGroup{SpecID: file.SpecID, Partition: partition, Inputs: inputs})
}

// partitionOf returns a file's partition in the types of the current schema. A source may have been promoted since.
func (t *target) partitionOf(file control.File) ([][]byte, error) {
	former := slices.IndexFunc(t.Former, func(s *iceberg.Schema) bool { return s.ID == file.SchemaID })
	spec := slices.IndexFunc(t.Specs, func(s iceberg.PartitionSpec) bool { return s.ID() == file.SpecID })
	if former < 0 || spec < 0 || t.Specs[spec].NumFields() != len(file.Partition) {
		return file.Partition, nil
	}
	partition := slices.Clone(file.Partition)
	for i, field := range t.Specs[spec].Fields() {
		then, had := t.Former[former].FindTypeByID(field.SourceID())
		now, has := t.Schema.FindTypeByID(field.SourceID())
		if !had || !has || partition[i] == nil {
			continue
		}
		then, now = field.Transform.ResultType(then), field.Transform.ResultType(now)
		if column.KindOf(then) == column.KindOf(now) {
			continue
		}
		value, err := iceberg.LiteralFromBytes(then, partition[i])
		if err == nil {
			value, err = value.To(now)
		}
		if err == nil {
			partition[i], err = value.MarshalBinary()
		}
		if err != nil {
			return nil, err
		}
	}
	return partition, nil
}

// needsRescuedColumn reports whether the job failed only because a report has a value to rescue, and the table no
// column for it.
func (j *job) needsRescuedColumn(err error) bool {
	loss, found := errors.AsType[*convert.LossError](err)
	return found && loss.NeedsRescuedColumn && j.task.Reported != nil
}

// startOverWithRescuedColumn goes on also if someone else has changed the schema first, perhaps to the same end.
func (j *job) startOverWithRescuedColumn() error {
	j.removeFiles()
	j.rows, j.rowBytes, j.unread, j.lasting = nil, 0, "", false
	ctx, cancel := context.WithTimeout(j.ctx, describeTimeout)
	defer cancel()
	var added tablefmt.Columns
	_, err := j.Tables.Evolve(ctx, j.target.Table, added.WithRescued(j.target.Schema, j.target.LastFieldID), &added)
	if err != nil && !errors.Is(err, dest.ErrSchemaChanged) {
		return fmt.Errorf("add the column %s: %w", tablefmt.RescuedColumn, err)
	}
	err = j.writeFiles()
	if j.needsRescuedColumn(err) {
		j.lasting = false
	}
	return err
}
