package posdelete

import (
	"context"
	"fmt"
	"sync"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"golang.org/x/sync/errgroup"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/store"
)

// use says that a delete file may apply to a data file.
type use struct {
	deletes  control.File
	dataFile string
	// deleted collects the data file's positions from all its delete files.
	deleted *roaring64.Bitmap
}

// Read returns, for each data file, the positions that its position delete files or its deletion vector delete. It
// opens each delete file once, however many of the data files it concerns. It does not apply equality deletes.
func Read(
	ctx context.Context, storeOf func(location string) (store.Store, error), files []dest.DataFile,
) ([]*roaring64.Bitmap, error) {
	deleted, uses := make([]*roaring64.Bitmap, len(files)), map[string][]use{}
	for i, file := range files {
		deleted[i] = roaring64.New()
		for _, deletes := range file.Deletes {
			uses[deletes.Path] = append(uses[deletes.Path], use{deletes, file.Path, deleted[i]})
		}
	}
	var mu sync.Mutex
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(filesAtOnce)
	for _, of := range uses {
		reads.Go(func() error {
			read := readParquet
			if of[0].deletes.ContentBytes > 0 {
				read = readVectors
			}
			found, err := read(ctx, storeOf, of)
			if err != nil {
				return fmt.Errorf("apply the deletes of %.300q: %w", of[0].dataFile, err)
			}
			mu.Lock()
			defer mu.Unlock()
			for _, u := range of {
				u.deleted.Or(found[u.dataFile])
			}
			return nil
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	// A position past the end deletes nothing, and must not count towards a wholly deleted file.
	for i, positions := range deleted {
		for !positions.IsEmpty() && positions.Maximum() >= uint64(files[i].Rows) {
			positions.Remove(positions.Maximum())
		}
	}
	return deleted, nil
}
