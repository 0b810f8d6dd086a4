// Package audit finds the tables and archives that the settings select, and audits each of them.
package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/rs/zerolog"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/admin"
	"github.com/icefence/icefence/internal/archive"
	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/kafka"
)

// kafkaTimeout keeps an audit quick while Kafka is down.
const kafkaTimeout = 5 * time.Second

// Result holds the audits that could be made.
type Result struct {
	Tables   []*catalog.Audit `json:"tables"`
	Archives []*archive.Audit `json:"archives,omitempty"`
	// NoCommits is set if the catalog was searched, and none of its tables has commits to check.
	NoCommits bool `json:"-"`
}

// Run audits the selection, and lists the newest limit snapshots of each table, or all of them if limit is 0. It
// continues after a table or archive that cannot be read. The error names each table or archive that cannot be read or
// has violations. The result is nil only if the catalog cannot be opened.
func Run(ctx context.Context, cfg *config.Config, log zerolog.Logger, limit int) (result *Result, failure error) {
	result = &Result{Tables: []*catalog.Audit{}}
	// An empty selection means every table, but a selection of archives alone means none.
	onlyArchives := len(archiveURLs(cfg)) > 0 && len(cfg.Selection.Tables) == 0 && !cfg.Selection.MoreTables
	if cfg.HasCatalog() && !onlyArchives {
		lake, err := catalog.OpenExisting(ctx, cfg, log)
		if err != nil {
			return nil, err
		}
		defer func() { _ = lake.Close() }()
		result.Tables, failure = tables(ctx, lake, cfg, lastCommits(ctx, cfg, log), limit)
		result.NoCommits = len(result.Tables) == 0 && failure == nil
	}
	for _, table := range result.Tables {
		failure = errors.Join(failure, violations("table", table.Table, len(table.Violations)))
	}
	var err error
	result.Archives, err = archives(ctx, cfg)
	return result, errors.Join(failure, err)
}

func violations(kind, name string, count int) error {
	if count == 0 {
		return nil
	}
	return fmt.Errorf("%s %s has %s", kind, name, english.Plural(count, "violation", ""))
}

// Groups lists the groups that have committed to the selected tables.
func Groups(ctx context.Context, lake *catalog.Catalog, cfg *config.Config) (groups []string, err error) {
	names, err := tableNames(ctx, lake, cfg)
	for _, name := range names {
		found, failure := lake.Groups(ctx, name, cfg.BranchOf(name))
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if !errors.Is(failure, catalog.ErrNoTable) || slices.Contains(cfg.Selection.Tables, name) {
			groups, err = append(groups, found...), errors.Join(err, failure)
		}
	}
	slices.Sort(groups)
	return slices.Compact(groups), err
}

// lastCommits returns each table's last commit according to the control topic. It only warns if Kafka is down.
func lastCommits(ctx context.Context, cfg *config.Config, log zerolog.Logger) map[string]control.TableCommit {
	if len(cfg.Brokers) == 0 || cfg.Group == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	var state admin.State
	client, err := kafka.NewClient(cfg.KafkaOptions(), zerolog.Nop())
	if err == nil {
		defer client.Close()
		state, err = admin.Client{Config: cfg, Kafka: client, Log: zerolog.Nop()}.State(ctx)
	}
	if err != nil {
		log.Warn().Err(err).
			Msg("cannot read the control topic, so a catalog that was restored from a backup would go unnoticed")
	}
	commits := map[string]control.TableCommit{}
	for _, table := range state.Tables {
		commits[table.Name] = table.LastCommit
	}
	return commits
}

func tables(
	ctx context.Context, lake *catalog.Catalog, cfg *config.Config, last map[string]control.TableCommit, limit int,
) ([]*catalog.Audit, error) {
	audits, named := []*catalog.Audit{}, cfg.Selection.Tables
	names, failure := tableNames(ctx, lake, cfg)
	for _, name := range names {
		options := catalog.AuditOptions{
			Group: cfg.Group, Branch: cfg.BranchOf(name), LastCommit: last[name], Limit: limit,
		}
		audit, err := lake.Audit(ctx, name, options)
		switch {
		case ctx.Err() != nil:
			return audits, ctx.Err()
		case errors.Is(err, catalog.ErrNoTable) && !slices.Contains(named, name):
		case err != nil:
			failure = errors.Join(failure, err)
		case len(named) > 0 || len(audit.Groups) > 0:
			audits = append(audits, audit)
		}
	}
	return audits, failure
}

// tableNames returns the selected tables with their dead-letter and deletes tables, or all tables if none is
// selected.
func tableNames(ctx context.Context, lake *catalog.Catalog, cfg *config.Config) ([]string, error) {
	if len(cfg.Selection.Tables) == 0 && !cfg.Selection.MoreTables {
		names, err := lake.TableNames(ctx)
		slices.Sort(names)
		return names, err
	}
	var unrouted []string
	for _, topic := range cfg.Selection.Topics {
		unrouted = append(unrouted, cfg.TablesOf(topic)...)
	}
	unrouted = slices.DeleteFunc(unrouted, func(name string) bool { return !cfg.IsUnroutedTable(name) })
	if cfg.Selection.MoreTopics {
		unrouted = append(unrouted, cfg.UnroutedTables()...)
	}
	selected, err := admin.SelectedTables(ctx, lake, cfg)
	return admin.WithSideTables(cfg, selected, unrouted...), err
}
