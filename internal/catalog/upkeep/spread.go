package upkeep

import (
	"context"
	"maps"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/fileio"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/posdelete"
)

// spreadDeletes describes the position delete files that may concern several data files, as other engines write them.
// For each, it holds how many rows it deletes from each live data file that it may apply to, even if that is none.
type spreadDeletes map[string]map[string]int64

// countSpread reads only the delete files whose counts it does not remember, since no manifest holds those counts.
func (s *tableState) countSpread(
	ctx context.Context, stores fileio.Stores, live []dest.DataFile,
) (spreadDeletes, error) {
	s.mu.Lock()
	last := s.spread
	s.mu.Unlock()

	next, reached, unread := spreadDeletes{}, map[string][]dest.DataFile{}, map[string]bool{}
	for _, file := range live {
		for i, deletes := range file.Deletes {
			if deletes.ReferencedDataFile != "" || slices.Contains(file.UnreadableDeletes, deletes.Path) {
				continue
			}
			reached[deletes.Path] = append(reached[deletes.Path], dest.DataFile{
				File: control.File{Path: file.Path, Rows: file.Rows}, Deletes: file.Deletes[i : i+1],
			})
			if next[deletes.Path] == nil {
				next[deletes.Path] = map[string]int64{}
			}
			if count, known := last[deletes.Path][file.Path]; known {
				next[deletes.Path][file.Path] = count
			} else {
				unread[deletes.Path] = true
			}
		}
	}
	err := inParallel(ctx, maps.Keys(unread), func(ctx context.Context, path string) error {
		deleted, err := posdelete.Read(ctx, stores, reached[path])
		for i, positions := range deleted {
			next[path][reached[path][i].Path] = int64(positions.GetCardinality())
		}
		return err
	})
	// What was read is kept even after a timeout, so that the next call gets further.
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spread = next
	return next, err
}

// deletedRows counts a row twice if two delete files delete it, which only hastens its file's rewrite.
func (s spreadDeletes) deletedRows(file dest.DataFile) (rows int64) {
	for _, deletes := range file.Deletes {
		if deletes.ReferencedDataFile == "" {
			rows += s[deletes.Path][file.Path]
		} else {
			rows += deletes.Rows
		}
	}
	return min(rows, file.Rows)
}

// unusedWithout returns the delete files that delete no row once some data files have left the table.
func (s spreadDeletes) unusedWithout(removed map[string]bool) []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(s)), func(path string) bool {
		for dataFile, count := range s[path] {
			if count > 0 && !removed[dataFile] {
				return true
			}
		}
		return false
	})
}
