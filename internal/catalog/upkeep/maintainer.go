// Package upkeep expires snapshots, plans and checks compactions, and deletes unused files.
// It deletes a file only if it can prove that nothing needs it.
package upkeep

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/rs/zerolog"
	"golang.org/x/sync/semaphore"

	"github.com/icefence/icefence/internal/catalog/backend"
	"github.com/icefence/icefence/internal/catalog/listing"
	"github.com/icefence/icefence/internal/catalog/progress"
	"github.com/icefence/icefence/internal/catalog/retyped"
	"github.com/icefence/icefence/internal/filename"
	"github.com/icefence/icefence/internal/record/spec"
)

const warningPause = 6 * time.Hour

// Maintainer does one group's upkeep in one catalog. It is safe for concurrent use.
type Maintainer struct {
	catalog  *backend.Catalog
	listings *listing.Cache
	writer   progress.Writer
	settings func(table string) spec.Upkeep
	log      zerolog.Logger
	// Now is the clock that ages are judged by.
	Now func() time.Time
	// MaxCandidates bounds the files that are checked for deletion in one pass over the manifests.
	MaxCandidates int
	// MaxIndexedFiles bounds the small files that compaction knows of in a table with no key and no delete files.
	// They come from the newest manifests.
	MaxIndexedFiles int

	mu     sync.Mutex
	tables map[string]*tableState
}

// tableState is a cache that saves work and log lines. No decision to delete depends on it.
type tableState struct {
	// deleting is held during a purge or a sweep, so that neither deletes what the other reads.
	deleting *semaphore.Weighted

	mu sync.Mutex
	// resumes is the earliest time at which a commit may carry upkeep again. The pause doubles each time that the
	// catalog refuses upkeep.
	resumes time.Time
	pause   time.Duration
	warned  map[string]time.Time
	index   *fileIndex
	spread  spreadDeletes
	finder  *retyped.Finder
}

// New returns a maintainer. It starts no goroutine.
func New(
	catalog *backend.Catalog, listings *listing.Cache, writer progress.Writer, settings func(table string) spec.Upkeep,
	log zerolog.Logger,
) *Maintainer {
	return &Maintainer{
		catalog: catalog, listings: listings, writer: writer, settings: settings, log: log, Now: time.Now,
		MaxCandidates: 100_000, MaxIndexedFiles: 100_000, tables: map[string]*tableState{},
	}
}

// Policy returns what may be done to this version of a table.
func (m *Maintainer) Policy(name string, meta table.Metadata) Policy {
	settings := m.settings(name)
	policy := policyOf(settings, meta)
	policy.budget = budgetOf(settings, m.catalog.MetadataLimit())
	return policy
}

func (m *Maintainer) owner(meta table.Metadata) filename.Owner {
	return filename.OwnerOf(m.writer.Group, meta.TableUUID().String())
}

func (m *Maintainer) state(name string) *tableState {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.tables[name] == nil {
		m.tables[name] = &tableState{deleting: semaphore.NewWeighted(1), warned: map[string]time.Time{}}
	}
	return m.tables[name]
}

// load returns a table, and its metadata as the group's branch sees it.
func (m *Maintainer) load(ctx context.Context, name string) (backend.Table, table.Metadata, error) {
	loaded, err := m.catalog.Load(ctx, name)
	if err != nil {
		return backend.Table{}, nil, err
	}
	if err := loaded.Stores.CheckWritable(loaded.Metadata); err != nil {
		return backend.Table{}, nil, fmt.Errorf("table %s: %w", name, err)
	}
	view, err := m.writer.View(name, loaded.Metadata)
	return loaded, view, err
}

// warn logs each message at most once in warningPause for a table.
func (m *Maintainer) warn(name, message string, cause error) {
	state, now := m.state(name), m.Now()
	state.mu.Lock()
	defer state.mu.Unlock()
	if last, warned := state.warned[message]; !warned || now.Sub(last) >= warningPause {
		state.warned[message] = now
		m.log.Warn().Str("table", name).Err(cause).Msg(message)
	}
}
