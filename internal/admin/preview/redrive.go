package preview

import (
	"context"
	"math"

	"github.com/rs/zerolog"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/admin/letters"
	"github.com/icefence/icefence/internal/budget"
	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/redrive"
)

// Redrive returns what a redrive of a dead-letter table would do. It runs the redrive's tasks, and discards their
// files. It logs only their warnings, which say why records still do not fit.
func Redrive(
	ctx context.Context, cfg *config.Config, lake *catalog.Catalog, table string, head ledger.Head, log zerolog.Logger,
	progress func(control.JobProgress),
) (letters.Redriven, error) {
	result := letters.Redriven{StoredIn: table, Tables: map[string]*letters.Gain{}}
	result.Stay(nil)
	// A redrive waits until the frontier has reached the table's ledger.
	job := ledger.Job{Redrive: &control.Redrive{Topics: map[string]control.Passed{}}}
	for topic, stored := range head.State.Topics {
		job.Redrive.Topics[topic] = control.Passed{Generation: stored.Generation, Below: stored.Ledger}
	}
	plan, err := lake.Maintainer().PlanJob(ctx, table, ledger.JobPlanRequest{Job: job, Tasks: math.MaxInt})
	if err != nil {
		return result, err
	}
	c := newMemoryCatalog(lake.Tables())
	c.files.discards = true
	options := redrive.Options{
		Settings: &cfg.Deployment, Tables: realRows{c}, Log: log.Level(max(log.GetLevel(), zerolog.WarnLevel)),
		Memory: budget.Rows(cfg.Memory), ReadLimit: cfg.Memory,
	}
	at := control.JobProgress{BytesLeft: plan.Bytes}
	for _, task := range plan.Tasks {
		progress(at)
		tried, err := redrive.Run(ctx, options, task)
		if err != nil {
			return result, err
		}
		result.Redriven += tried.Letters
		result.Stay(tried.Stayed)
		for _, topic := range tried.Topics {
			for _, files := range topic.Tables {
				if result.Tables[files.Table] == nil {
					result.Tables[files.Table] = &letters.Gain{}
				}
				result.Tables[files.Table].Rows += files.Rows
			}
		}
		for name, gain := range result.Tables {
			gain.Rescued += tried.Rescued[name]
		}
		for _, group := range task.Groups {
			for _, input := range group.Inputs {
				at.BytesDone, at.BytesLeft = at.BytesDone+input.Bytes, at.BytesLeft-input.Bytes
			}
		}
	}
	for name, gain := range result.Tables {
		after := c.summarise(name, nil, nil)
		gain.Created, gain.Changed = !after.Exists, after.Changed
	}
	return result, nil
}

// realRows is a catalog in memory whose tables have the rows of the real ones.
type realRows struct{ *memoryCatalog }

func (c realRows) Pin(ctx context.Context, name string) (dest.Snapshot, error) {
	return c.real.Pin(ctx, name)
}

func (c realRows) PinHead(ctx context.Context, name string, also int64) (dest.Snapshot, error) {
	return c.real.PinHead(ctx, name, also)
}
