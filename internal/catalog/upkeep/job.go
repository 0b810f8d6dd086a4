package upkeep

import (
	"context"
	"errors"
	"fmt"

	"github.com/icefence/icefence/internal/catalog/replay"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// PlanJob chooses the next files of a table's job, whether or not upkeep is enabled.
func (m *Maintainer) PlanJob(ctx context.Context, name string, request ledger.JobPlanRequest) (ledger.JobPlan, error) {
	loaded, view, err := m.load(ctx, name)
	if err != nil {
		return ledger.JobPlan{}, err
	}
	var plan ledger.JobPlan
	switch {
	case request.Job.Retype != nil:
		plan, err = m.planRetype(ctx, loaded, view, request)
	case request.Job.Redrive != nil:
		plan, err = replay.PlanRedrive(ctx, name, loaded.Stores, view, m.owner(view), request)
	default:
		err = errors.New("its job is of no known kind")
	}
	if err != nil {
		return ledger.JobPlan{}, fmt.Errorf("table %s: %w", name, err)
	}
	return plan, nil
}
