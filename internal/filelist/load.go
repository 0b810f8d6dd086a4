package filelist

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/store"
)

// Load returns the files of a stored list, without their metrics.
func Load(
	ctx context.Context, storeOf func(location string) (store.Store, error), path string,
) (files []control.File, _ error) {
	explain := func(err error) error { return fmt.Errorf("read the file list %.300q: %w", path, err) }
	in, err := storeOf(path)
	if err != nil {
		return nil, explain(err)
	}
	list, err := in.Open(ctx, path)
	if err != nil {
		return nil, explain(err)
	}
	defer func() { _ = list.Close() }()
	for described, err := range Read(list) {
		if err != nil {
			return nil, explain(err)
		}
		described.Columns = nil
		files = append(files, described)
	}
	return files, nil
}

// IsLost reports whether [Load] failed because the list is missing or damaged, so that trying again will not help.
func IsLost(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrMalformed) }
