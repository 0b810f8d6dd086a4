package resolve

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/icefence/icefence/internal/budget"
)

const (
	// At most maxSteps steps run at once, which also bounds open files. Even the largest leave room for minSteps.
	maxSteps = 16
	minSteps = 3
	// maxLoaded is how many tasks may hold their tables' descriptions and lists of files, rebuilds aside.
	maxLoaded = 2 * maxSteps
	// rowBytes is the memory that a step wants for each row that it sorts.
	rowBytes = 256
	// leastReadLimit lets a worker with little memory read files with pages of the usual size.
	leastReadLimit = 32 << 20
)

// memory divides the resolver's budget: a quarter caches deleted positions, and the rest serves the steps of tasks.
// Steps take turns in the order in which they asked, and a rebuild is many steps, so it holds up no other table.
type memory struct {
	meter         *budget.Meter
	loaded, steps *semaphore.Weighted
	stepBytes     int64
	// cacheRoom is what the caches may still take.
	cacheRoom atomic.Int64
	// readLimit is the most that the pages of one file may take.
	readLimit int64
}

func newMemory(worker int64, meter *budget.Meter) *memory {
	all := budget.Resolve(worker)
	m := &memory{meter: meter, stepBytes: all - all/4, readLimit: max(all/4, leastReadLimit)}
	m.loaded, m.steps = semaphore.NewWeighted(maxLoaded), semaphore.NewWeighted(m.stepBytes)
	m.cacheRoom.Store(all / 4)
	return m
}

// admit waits until a task may load its table. leave may be called more than once.
func (m *memory) admit(ctx context.Context) (leave func(), err error) {
	if err := m.loaded.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() { m.loaded.Release(1) }), nil
}

func (m *memory) largestStep() int64 { return m.stepBytes / minSteps }

// step waits until there is memory for sorting some rows, and passes that amount to do. do must start no other step.
func (m *memory) step(ctx context.Context, rows int64, do func(bytes int64) error) error {
	bytes := max(min(rows, m.largestStep()/rowBytes)*rowBytes, m.stepBytes/maxSteps)
	if err := m.steps.Acquire(ctx, bytes); err != nil {
		return err
	}
	defer m.steps.Release(bytes)
	m.charge(bytes)
	defer m.charge(-bytes)
	return do(bytes)
}

// charge counts memory as fixed, so that ingestion uses less instead of waiting for the resolver.
func (m *memory) charge(bytes int64) { m.meter.Fixed.Add(bytes) }

// cache takes memory for a cache, if there is room. A negative amount gives memory back.
func (m *memory) cache(bytes int64) bool {
	if m.cacheRoom.Add(-bytes) < 0 && bytes > 0 {
		m.cacheRoom.Add(bytes)
		return false
	}
	m.charge(bytes)
	return true
}
