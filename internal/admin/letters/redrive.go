package letters

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/admin"
	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/tablefmt"
)

// Redriven is what a redrive did to one dead-letter table, or would do.
type Redriven struct {
	StoredIn string `json:"stored_in"`
	// Redriven counts the dead letters that left.
	Redriven int64 `json:"redriven"`
	// Tables is only set by a dry run.
	Tables map[string]*Gain `json:"tables,omitempty"`
	// Stayed has the largest count first.
	Stayed []control.Stayed `json:"stayed"`
	Error  string           `json:"error,omitempty"`
}

// Gain is what a redrive would add to one table.
type Gain struct {
	Rows int64 `json:"rows"`
	// Rescued counts the values that would be kept in `_rescued`.
	Rescued int64 `json:"rescued,omitempty"`
	Created bool  `json:"created,omitempty"`
	// Changed names the columns that would be added, widened or made optional.
	Changed []string `json:"changed_columns,omitempty"`
}

// Stay adds to Stayed.
func (r *Redriven) Stay(more []control.Stayed) {
	r.Stayed = control.AddStayed(append([]control.Stayed{}, r.Stayed...), more...)
	slices.SortFunc(r.Stayed, func(a, b control.Stayed) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Table, b.Table), cmp.Compare(a.Reason, b.Reason),
			cmp.Compare(a.Column, b.Column))
	})
}

// Redrivable returns the heads of those of [Tables] that hold dead letters, or have a redrive to finish. exists is as
// in [List].
func Redrivable(
	ctx context.Context, lake *catalog.Catalog, cfg *config.Config, unrouted bool,
) (heads map[string]ledger.Head, exists bool, _ error) {
	tables, err := Tables(ctx, lake, cfg, unrouted)
	if err != nil {
		return nil, false, err
	}
	heads = map[string]ledger.Head{}
	for _, name := range tables {
		pinned, err := lake.Tables().Pin(ctx, name)
		exists = exists || err == nil
		if errors.Is(err, catalog.ErrNoTable) || err == nil && !tablefmt.HoldsDeadLetters(pinned.Table().Schema) {
			continue
		} else if err != nil {
			return nil, false, err
		}
		switch head, err := pinned.Head(); {
		case err != nil:
			return nil, false, err
		case head.HasRows && head.State.Epoch == 0:
			return nil, false, fmt.Errorf("group %s has committed nothing to table %s; check `group`", cfg.Group, name)
		case head.HasRows || RedriveOf(head) != "":
			heads[name] = head
		}
	}
	return heads, exists, nil
}

// Redrive has the leader redrive one table after another, and calls done after each. It follows a redrive that is under
// way instead of starting another. This process runs a coordinator if none leads, and a worker if the group has none.
func Redrive(
	ctx context.Context, client admin.Client, lake *catalog.Catalog, tables map[string]ledger.Head,
	progress func(control.JobProgress), done func(Redriven),
) error {
	return client.WithRewriter(ctx, lake, tables, func(session *admin.Session, worker string) error {
		for table, head := range order.Of(tables) {
			id := cmp.Or(RedriveOf(head), uuid.NewString())
			request := control.JobRequest{ID: id, Table: table, Redrive: &control.Redrive{}, Worker: worker}
			last, err := session.Job(ctx, request, progress)
			if err != nil {
				return fmt.Errorf("the redrive of table %s may be under way; a running group will finish it, "+
					"and so will this command if you repeat it; stopped waiting: %w", table, err)
			}
			result := Redriven{StoredIn: table, Redriven: last.Redriven, Error: last.Error}
			result.Stay(last.Stayed)
			done(result)
		}
		return nil
	})
}

// RedriveOf returns the id of the table's redrive, or "" if none is under way.
func RedriveOf(head ledger.Head) string {
	if job := head.State.Job; job != nil && job.Redrive != nil {
		return job.ID
	}
	return ""
}

// Cancel ends the redrives that are under way in some tables.
func Cancel(ctx context.Context, client admin.Client, lake *catalog.Catalog, tables map[string]ledger.Head) error {
	return client.WithRewriter(ctx, lake, tables, func(session *admin.Session, _ string) error {
		for table, head := range order.Of(tables) {
			request := control.JobRequest{ID: RedriveOf(head), Table: table, Cancel: true}
			last, err := session.Job(ctx, request, func(control.JobProgress) {})
			if err == nil {
				// The answer's error may be the job's end, or a refusal of the request.
				head, err = lake.Head(ctx, table)
			}
			switch {
			case err != nil:
				return fmt.Errorf("the redrive of table %s may still be under way; stopped waiting: %w", table, err)
			case RedriveOf(head) == request.ID:
				return fmt.Errorf("the redrive of table %s was not cancelled: %s", table, last.Error)
			}
		}
		return nil
	})
}
