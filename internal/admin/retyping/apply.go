package retyping

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/admin"
	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/retype"
	"github.com/icefence/icefence/internal/tablefmt"
)

// NeedsCoordinator reports whether the plan is for [Plan.Run] rather than for [Plan.Evolve].
func (p *Plan) NeedsCoordinator() bool { return p.next == nil }

// Evolve changes the schema as a worker would, and records the column's type as stated.
func (p *Plan) Evolve(ctx context.Context, tables dest.Tables) error {
	columns := tablefmt.Columns{Sources: map[int]control.TypeSource{}}
	for _, field := range retype.Within(p.column.NestedField) {
		columns.Sources[field.ID] = control.Stated
	}
	_, err := tables.Evolve(ctx, p.base, p.next, &columns)
	if errors.Is(err, dest.ErrSchemaChanged) {
		return fmt.Errorf("nothing was changed: %w since the plan was made; repeat the command", err)
	}
	return err
}

// Run has the group's coordinator carry the retype out, and waits for its end.
func (p *Plan) Run(
	ctx context.Context, client admin.Client, lake *catalog.Catalog, progress func(control.JobProgress),
) error {
	request := control.JobRequest{ID: uuid.NewString(), Table: p.Table, Retype: new(p.Change())}
	if p.Method == Follow {
		request.ID, request.Retype = p.head.State.Job.ID, nil
	}
	last, err := ask(ctx, client, lake, p.head, request, progress)
	switch {
	case err != nil:
		return fmt.Errorf("a retype that has begun goes on whenever the group runs; repeat this command to follow it, "+
			"or end it with --cancel; stopped waiting: %w", err)
	case last.Error != "":
		return fmt.Errorf("column %s of table %s was not changed: %s", p.Column, p.Table, last.Error)
	}
	return nil
}

// Running returns the head of a table that is being retyped. If a column is given, it must be one that changes.
func Running(ctx context.Context, lake *catalog.Catalog, table, column string) (ledger.Head, error) {
	head, err := lake.Head(ctx, table)
	isNamed := func(change control.TypeChange) bool { return column == "" || change.Column == column }
	switch job := head.State.Job; {
	case err != nil:
	case job == nil || job.Retype == nil:
		err = fmt.Errorf("table %s has no retype under way", table)
	case !slices.ContainsFunc(job.Retype.Changes, isNamed):
		err = fmt.Errorf("table %s is retyping column %s, not %.200s; to end that retype, leave --column out",
			table, job.Retype.Changes[0].Column, column)
	}
	return head, err
}

// Cancel ends the retype that [Running] found. The files that it has rewritten stay, and read as they did.
func Cancel(
	ctx context.Context, client admin.Client, lake *catalog.Catalog, table string, head ledger.Head,
	progress func(control.JobProgress),
) error {
	request := control.JobRequest{ID: head.State.Job.ID, Table: table, Cancel: true}
	last, err := ask(ctx, client, lake, head, request, progress)
	if err == nil {
		head, err = lake.Head(ctx, table) // The answer's error may be the job's end, or a refusal of the request.
	}
	switch {
	case err != nil:
		return fmt.Errorf("the retype of table %s may still be under way; stopped waiting: %w", table, err)
	case last.Error == "":
		return fmt.Errorf("the retype of table %s finished before it could be cancelled", table)
	case head.State.Job != nil && head.State.Job.ID == request.ID:
		return fmt.Errorf("the retype of table %s was not cancelled: %s", table, last.Error)
	}
	return nil
}

func ask(
	ctx context.Context, client admin.Client, lake *catalog.Catalog, head ledger.Head, request control.JobRequest,
	progress func(control.JobProgress),
) (last control.JobStatus, _ error) {
	tables := map[string]ledger.Head{request.Table: head}
	err := client.WithRewriter(ctx, lake, tables, func(session *admin.Session, worker string) (err error) {
		request.Worker = worker
		last, err = session.Job(ctx, request, progress)
		return err
	})
	return last, err
}
