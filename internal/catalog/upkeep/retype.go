package upkeep

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/backend"
	"github.com/icefence/icefence/internal/catalog/retyped"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/retype"
	"github.com/icefence/icefence/internal/tablefmt"
)

// RetypeForecast is what some changes of type would do to a table.
type RetypeForecast struct {
	retype.Target
	// Files counts the data files to rewrite, and Bytes is their size.
	Files int
	Bytes int64
}

// Prepare works out the retype that makes some changes of type. It changes nothing.
func (m *Maintainer) Prepare(ctx context.Context, name string, changes []control.TypeChange) (ledger.Prepared, error) {
	forecast, err := m.ForecastRetype(ctx, name, changes)
	return ledger.Prepared{Retype: forecast.Retype, Bytes: forecast.Bytes, Refused: forecast.Refused}, err
}

// ForecastRetype is [Maintainer.Prepare] with the details that a user is shown.
func (m *Maintainer) ForecastRetype(
	ctx context.Context, name string, changes []control.TypeChange,
) (RetypeForecast, error) {
	loaded, view, err := m.load(ctx, name)
	if err != nil {
		return RetypeForecast{}, err
	}
	t, err := retyped.TableOf(view, m.writer.Group)
	if err == nil {
		err = retyped.CheckAlone(view, m.writer.Group)
	}
	if err != nil {
		return RetypeForecast{}, fmt.Errorf("table %s: %w", name, err)
	}
	forecast := RetypeForecast{Target: retype.Plan(t, changes)}
	if forecast.Retype == nil {
		return forecast, nil
	}
	_, files, err := m.unconverted(ctx, loaded, view, forecast.Swaps)
	if refusal, refused := errors.AsType[ledger.Refusal](err); refused {
		for _, change := range forecast.Retype.Changes {
			forecast.Refused[change] = "the table cannot be retyped: " + refusal.Error()
		}
		return RetypeForecast{Target: retype.Target{Refused: forecast.Refused}}, nil
	} else if err != nil {
		return RetypeForecast{}, fmt.Errorf("table %s: %w", name, err)
	}
	for _, file := range files {
		forecast.Files, forecast.Bytes = forecast.Files+1, forecast.Bytes+file.bytes
	}
	return forecast, nil
}

// planRetype groups the unconverted files as a compaction would if each of them were due.
func (m *Maintainer) planRetype(
	ctx context.Context, loaded backend.Table, view table.Metadata, request ledger.JobPlanRequest,
) (plan ledger.JobPlan, _ error) {
	swaps, err := retyped.SwapsOf(view, m.writer.Group, *request.Job.Retype)
	if err != nil {
		return plan, err
	}
	known, files, err := m.unconverted(ctx, loaded, view, swaps)
	if err != nil || len(files) == 0 {
		return plan, err
	}
	skip := setOf(request.Skip)
	files = slices.DeleteFunc(files, func(file dataFile) bool { return skip[file.path] })
	for i := range files {
		files[i].due, plan.Bytes = true, plan.Bytes+files[i].bytes
	}
	p := m.plannerOf(m.Policy(loaded.Name, view), known, ledger.PlanRequest{Tasks: request.Tasks})
	plan.Tasks = p.describe(loaded.Name, view, p.pack(byPartition(files)))
	for i := range plan.Tasks {
		plan.Tasks[i].Retype = request.Job.Retype
	}
	return plan, nil
}

// CheckConverted returns [ledger.ErrUnconverted] unless the swaps can be made without hiding a value.
func (m *Maintainer) CheckConverted(
	ctx context.Context, loaded backend.Table, view table.Metadata, swaps []retype.Swap,
) error {
	_, files, err := m.unconverted(ctx, loaded, view, swaps)
	if err == nil && len(files) > 0 {
		return ledger.ErrUnconverted
	}
	return err
}

// unconverted returns the live files that the swaps need rewritten. It returns a [ledger.Refusal] if the table cannot
// be retyped as it is.
func (m *Maintainer) unconverted(
	ctx context.Context, loaded backend.Table, view table.Metadata, swaps []retype.Swap,
) (known *inventory, files []dataFile, _ error) {
	if m.catalog.Omits(tablefmt.ColumnsProperty) {
		return nil, nil, ledger.Refusal("a retype is recorded in its property " + tablefmt.ColumnsProperty +
			"; take that out of catalog.omit-properties")
	}
	if _, err := retyped.OtherBranches(view); err != nil || view.CurrentSnapshot() == nil {
		return nil, nil, err
	}
	known, err := m.inventoryOf(ctx, loaded.Name, loaded.Stores, view, Policy{}, allFiles)
	if err != nil {
		return nil, nil, err
	}
	const remedy = "compact the table with another engine first"
	// An equality delete may name a replaced field, so it matters even beside a file that needs no rewrite.
	if slices.ContainsFunc(known.listing.Files(), func(file dest.DataFile) bool { return file.HasEqualityDeletes }) {
		return nil, nil, ledger.Refusal("it has equality deletes; " + remedy)
	}
	finder, err := m.finderOf(loaded.Name, view, swaps)
	if err != nil {
		return nil, nil, err
	}
	found, err := finder.Find(ctx, loaded.Stores, view)
	rewritable := known.byPath()
	for _, needed := range found {
		file, ok := rewritable[needed.Path]
		if !ok || !needed.Parquet {
			return nil, nil, ledger.Refusal(fmt.Sprintf("its data file %.300q is live twice, "+
				"or it or a delete file of it is not Parquet; %s", needed.Path, remedy))
		}
		files = append(files, file)
	}
	return known, files, err
}

// finderOf reuses the table's last finder, and so what that has read, if it was for the same swaps.
func (m *Maintainer) finderOf(name string, view table.Metadata, swaps []retype.Swap) (*retyped.Finder, error) {
	columns, err := retyped.ColumnsOf(view)
	if err != nil {
		return nil, err
	}
	finder, state := retyped.NewFinder(view.CurrentSchema(), columns, swaps), m.state(name)
	state.mu.Lock()
	defer state.mu.Unlock()
	if !finder.SameAs(state.finder) {
		state.finder = finder
	}
	return state.finder, nil
}
