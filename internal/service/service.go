// Package service wires the destinations, a coordinator and a worker into one process.
package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/icefence/icefence/coordinator"
	"github.com/icefence/icefence/internal/admin"
	"github.com/icefence/icefence/internal/archive"
	"github.com/icefence/icefence/internal/auth"
	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/migrate/guard"
	"github.com/icefence/icefence/internal/record/formats"
	"github.com/icefence/icefence/internal/service/metrics"
	"github.com/icefence/icefence/internal/service/web"
	"github.com/icefence/icefence/internal/status"
	"github.com/icefence/icefence/internal/store"
	"github.com/icefence/icefence/worker"
)

// Roles is a set of roles.
type Roles int

// The roles that a process can have.
const (
	Coordinator Roles = 1 << iota
	Worker
)

// Service is the running roles of one process.
type Service struct {
	cfg    *config.Config
	client admin.Client
	stores *store.Stores
	// catalog is nil in a group that has only archives.
	catalog *catalog.Catalog
	// web is nil unless the settings ask for an HTTP server.
	web *web.Server

	// roles are in the order in which they stop: a worker needs the coordinator for its last commit.
	roles       []*role
	failed      context.Context
	fail        context.CancelFunc
	coordinator atomic.Pointer[status.Coordinator]
	worker      atomic.Pointer[status.Worker]
	stopping    atomic.Bool
}

type role struct {
	stop context.CancelFunc
	done chan error
}

// Start checks that Kafka, the catalog, the stores and the registries answer, and starts the roles.
// They run until [Service.Stop].
func Start(ctx context.Context, cfg *config.Config, roles Roles, version string, log zerolog.Logger) (*Service, error) {
	if roles&Worker != 0 {
		if err := checkFormats(ctx, cfg); err != nil {
			return nil, err
		}
	}
	client, err := admin.Connect(ctx, cfg, log)
	if err != nil {
		return nil, err
	}
	stores, err := store.New(cfg.StorageInUse())
	if err != nil {
		client.Close()
		return nil, err
	}
	s := &Service{cfg: cfg, client: client, stores: stores}
	if err := s.start(ctx, roles, version, log); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

func (s *Service) start(ctx context.Context, roles Roles, version string, log zerolog.Logger) (err error) {
	cfg := s.cfg
	destination := archive.Router{Archives: archive.Destination{
		Config: &cfg.Deployment, Stores: s.stores.PublisherFor, Log: log, Forms: &sync.Map{},
	}}
	var tables dest.Tables
	var maintainer dest.Maintainer
	if cfg.HasCatalog() {
		if s.catalog, err = catalog.Open(ctx, cfg, log); err != nil {
			return err
		}
		destination.Tables, tables, maintainer = s.catalog.Destination(cfg), s.catalog.Tables(), s.catalog.Maintainer()
	}
	if err := s.checkStorage(ctx, roles); err != nil {
		return err
	}
	if roles&Coordinator != 0 {
		if err := guard.CheckStart(ctx, cfg, s.client.Kafka, tables); err != nil {
			return err
		}
		s.coordinator.Store(&status.Coordinator{})
	}
	if roles&Worker != 0 {
		s.worker.Store(&status.Worker{})
	}
	if cfg.HTTP.Listen != "" {
		source := web.Source{
			Source:    metrics.Source{Group: cfg.Group, Version: version, Memory: cfg.Memory, Status: s.status},
			Interval:  cfg.Interval,
			AskLeader: admin.Client{Config: cfg, Kafka: s.client.Kafka, Log: zerolog.Nop()}.Status,
		}
		if s.web, err = web.Start(ctx, cfg.HTTP.Listen, cfg.HTTP.Auth.Token, source, log); err != nil {
			return err
		}
	}
	s.failed, s.fail = context.WithCancel(context.Background())
	if roles&Worker != 0 {
		LimitMemory(cfg.Memory)
		s.run(func(ctx context.Context) error {
			return worker.Run(ctx, cfg, tables, log.With().Str("role", "worker").Logger(),
				func(now status.Worker) { s.worker.Store(&now) })
		})
	}
	if roles&Coordinator != 0 {
		s.run(func(ctx context.Context) error {
			return coordinator.Run(ctx, cfg, destination, maintainer, log.With().Str("role", "coordinator").Logger(),
				func(now status.Coordinator) { s.coordinator.Store(&now) })
		})
	}
	return nil
}

// checkFormats fails only for wrong settings. It ignores a registry outage, since the worker waits for the registry.
func checkFormats(ctx context.Context, cfg *config.Config) error {
	checks, ctx := errgroup.WithContext(ctx)
	checks.SetLimit(16)
	for _, pipeline := range cfg.Pipelines {
		checks.Go(func() error {
			if _, err := formats.Check(ctx, pipeline); auth.IsSetting(err) {
				return fmt.Errorf("pipeline %s: %w", pipeline.Name, err)
			}
			return nil
		})
	}
	return checks.Wait()
}

func (s *Service) run(run func(context.Context) error) {
	ctx, stop := context.WithCancel(context.Background())
	r := &role{stop: stop, done: make(chan error, 1)}
	s.roles = append(s.roles, r)
	go func() {
		defer s.fail()
		r.done <- run(ctx)
	}()
}

// While returns a context that also ends when a role has ended by itself. Stop then says why.
func (s *Service) While(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	forget := context.AfterFunc(s.failed, cancel)
	return ctx, func() { forget(); cancel() }
}

// CatchUp returns when all that the topics hold now is committed, or something has stopped for good.
func (s *Service) CatchUp(ctx context.Context, progress func(done, total int64)) error {
	topics, err := s.client.SelectedTopics(ctx)
	if err != nil {
		return err
	}
	_, err = s.client.Await(ctx, admin.Wait{
		Topics: topics, Progress: progress,
		Worker: func() status.Worker { return *s.worker.Load() },
	})
	if _, blocked := errors.AsType[*admin.BlockedError](err); blocked {
		// A widening that a higher limit now allows may be the cure. Once it has begun, the next run waits for it.
		ctx, cancel := context.WithTimeout(ctx, kafka.CallTimeout)
		defer cancel()
		_ = s.awaitJobs(ctx, func(job *status.Job) bool { return job.ID == "" })
	}
	if err != nil {
		return err
	}
	return s.awaitJobs(ctx, func(*status.Job) bool { return true })
}

// awaitJobs waits for this process's coordinator to have no awaited job, such as a widening that the last records
// called for. A job that has a problem is left to the next run.
func (s *Service) awaitJobs(ctx context.Context, awaited func(*status.Job) bool) error {
	running := func(t status.Table) bool { return t.Job != nil && t.Job.Problem == "" && awaited(t.Job) }
	for began := time.Now(); ctx.Err() == nil; kafka.Pause(ctx, 20*time.Millisecond) {
		if c := s.coordinator.Load(); c == nil || c.At.After(began) && !slices.ContainsFunc(c.Tables, running) {
			return nil
		}
	}
	return ctx.Err()
}

func (s *Service) status() status.Process {
	return status.Process{Coordinator: s.coordinator.Load(), Worker: s.worker.Load(), Stopping: s.stopping.Load()}
}

// Coordinator returns the latest status of this process's coordinator, or the zero value if it has none.
func (s *Service) Coordinator() status.Coordinator {
	if c := s.coordinator.Load(); c != nil {
		return *c
	}
	return status.Coordinator{}
}

// PageURL is the status page's address, or empty if none is served.
func (s *Service) PageURL() string {
	if s.web == nil {
		return ""
	}
	return s.web.URL()
}

// Stop commits what is held, within a bounded time, and ends the roles.
func (s *Service) Stop() error {
	var err error
	s.stopping.Store(true)
	for _, r := range s.roles {
		r.stop()
		err = errors.Join(err, <-r.done)
	}
	if s.web != nil {
		err = errors.Join(err, s.web.Close())
	}
	s.client.Close()
	s.stores.Close()
	if s.catalog != nil {
		err = errors.Join(err, s.catalog.Close())
	}
	return err
}
