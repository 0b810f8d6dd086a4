package listing

import (
	"container/list"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/icefence/icefence/internal/catalog/fileio"
)

const (
	// cachedFiles bounds the files that a cache holds for other tables than the one that was listed last. A file takes
	// about half a kilobyte.
	cachedFiles = 100_000
	readsAtOnce = 8
)

// Cache lists snapshots. Manifests are immutable, so it reads only those that the table's last two listings lack.
// Its zero value is ready to use, and it is safe for concurrent use.
type Cache struct {
	mu sync.Mutex
	// tables is keyed by UUID. files counts the files of all its listings.
	tables map[string]recent
	files  int
	// order has the UUIDs, from the table that was listed longest ago.
	order list.List
}

// recent holds a table's last listings, newest first. There are two, since a compaction's commit lists the snapshot of
// its task too.
type recent struct {
	listings [2]*Listing
	files    int
	place    *list.Element
}

// List lists the snapshot with that id. The id 0 stands for a table with no snapshot.
func (c *Cache) List(
	ctx context.Context, stores fileio.Stores, meta table.Metadata, snapshotID int64,
) (*Listing, error) {
	if snapshotID == 0 {
		return &Listing{}, nil
	}
	snapshot := meta.SnapshotByID(snapshotID)
	if snapshot == nil {
		return nil, fmt.Errorf("it no longer has snapshot %d", snapshotID)
	}
	listed, err := snapshot.Manifests(stores.IO(ctx))
	if err != nil {
		return nil, fmt.Errorf("read the manifest list of snapshot %d: %w", snapshotID, err)
	}
	uuid := meta.TableUUID().String()
	known, specs := c.known(uuid), map[int32]*spec{}
	l := &Listing{manifests: make([]*manifest, len(listed))}
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(readsAtOnce)
	for i, file := range listed {
		if id := file.PartitionSpecID(); specs[id] == nil {
			specs[id] = specOf(meta, int(id))
		}
		of := specs[file.PartitionSpecID()]
		key := keyOf(meta, file, of)
		l.manifests[i] = known[key]
		if l.manifests[i] != nil {
			continue
		}
		reads.Go(func() (err error) {
			if l.manifests[i], err = readManifest(stores.IO(ctx), file, key, of); err != nil {
				return fmt.Errorf("read manifest %.300q: %w", key.location, err)
			}
			return nil
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	slices.Reverse(l.manifests)
	c.remember(uuid, l)
	return l, nil
}

func (c *Cache) known(uuid string) map[manifestKey]*manifest {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.tables[uuid].manifests()
}

func (r recent) manifests() map[manifestKey]*manifest {
	all := map[manifestKey]*manifest{}
	for _, l := range r.listings {
		if l == nil {
			continue
		}
		for _, m := range l.manifests {
			all[m.key] = m
		}
	}
	return all
}

// remember keeps a listing, and forgets the tables that were listed longest ago until the others fit.
func (c *Cache) remember(uuid string, l *Listing) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tables == nil {
		c.tables = map[string]recent{}
	}
	last, known := c.tables[uuid]
	if known {
		c.order.Remove(last.place)
	}
	next := recent{listings: [2]*Listing{l, last.listings[0]}, files: 1, place: c.order.PushBack(uuid)}
	for _, m := range next.manifests() {
		next.files += 1 + len(m.files) + len(m.deletes)
	}
	c.tables[uuid], c.files = next, c.files+next.files-last.files
	for c.files-next.files > cachedFiles {
		oldest, _ := c.order.Remove(c.order.Front()).(string)
		c.files -= c.tables[oldest].files
		delete(c.tables, oldest)
	}
}
