package admin

import (
	"context"
	"errors"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/record/spec"
)

// AnyTopic is a placeholder for `topic`. It turns a table that is given alone into a pipeline, so that the pipeline's
// settings apply to it. [Client.WithRewriter] replaces it with the topics in the table's ledger.
const AnyTopic = "icefence.any-topic"

// WithRewriter calls use with a session and the name of this process's worker, for requests that rewrite files of the
// tables. The session runs a coordinator if none leads, and the worker gets the tasks that no worker of the group can.
func (c Client) WithRewriter(
	ctx context.Context, lake *catalog.Catalog, tables map[string]ledger.Head,
	use func(s *Session, worker string) error,
) (err error) {
	standIn := standInConfig(*c.Config, tables)
	session, err := c.OpenSession(ctx, StandIn{
		Pipelines: standIn.Pipelines, Destination: lake.Destination(standIn), Maintainer: lake.Maintainer(),
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, session.Close()) }()
	worker, err := session.StartRewriter(ctx, lake.Tables())
	if err != nil {
		return err
	}
	return use(session, worker)
}

// standInConfig keeps the pipelines that write tables. It resolves [AnyTopic], since the stand-in and the guard against
// a connector's table need the real topics. It names the tables' topics that a regex takes, since they may be deleted.
func standInConfig(cfg config.Config, tables map[string]ledger.Head) *config.Config {
	var topics []string
	for _, head := range tables {
		topics = append(topics, order.Keys(head.State.Topics)...)
	}
	if slices.Contains(cfg.Topics(), AnyTopic) {
		cfg.Pipelines = []spec.Pipeline{cfg.Pipelines[0]}
		cfg.Pipelines[0].Topics = spec.SortedSet(topics)
	}
	cfg.Pipelines = slices.DeleteFunc(slices.Clone(cfg.Pipelines), spec.Pipeline.Archives)
	for i, p := range cfg.Pipelines {
		read := slices.DeleteFunc(slices.Clone(topics), func(topic string) bool { return !cfg.Reads(p, topic) })
		cfg.Pipelines[i].Topics = spec.SortedSet(append(read, p.Topics...))
	}
	return &cfg
}

// Job has the leader start, follow or cancel a table's job, and returns the job's last status. It calls progress with
// each earlier one. The job goes on if the wait ends first.
func (s *Session) Job(
	ctx context.Context, request control.JobRequest, progress func(control.JobProgress),
) (last control.JobStatus, err error) {
	// A leader that knows jobs answers more often than it sends a heartbeat.
	const maxUnanswered = 5
	var unanswered int
	build := func(int64) control.Event { return new(request) }
	err = s.request(ctx, build, func(event control.Event) reply {
		if _, ok := event.(*control.Heartbeat); ok {
			if unanswered++; unanswered == maxUnanswered {
				progress(control.JobProgress{Problem: "the leader does not answer; if it is of an earlier release, " +
					"upgrade the group's coordinators"})
			}
		}
		status, ok := event.(*control.JobStatus)
		if !ok || status.ID != request.ID || status.Table != request.Table {
			return unrelated
		}
		last, unanswered = *status, 0
		if status.Done {
			return answered
		}
		progress(status.JobProgress)
		// The request is still repeated, so that a last status which was missed is sent again.
		return unrelated
	})
	return last, err
}
