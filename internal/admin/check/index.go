package check

import (
	"maps"
	"slices"

	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/resolve/keyindex"
)

// index tries the folder of the keyed tables' indexes. It does not create that folder, which would then belong to
// whoever ran the check.
func (c *checker) index() []Line {
	if !slices.ContainsFunc(c.Config.Pipelines, hasKeyedTable) {
		return nil
	}
	folder := keyindex.Folder(c.Config.IndexDir)
	s := subject{"index", folder}
	if err := keyindex.Try(nearestFolder(folder)); err != nil {
		return []Line{s.fail(err)}
	}
	return []Line{s.line(OK, "may write and lock")}
}

func hasKeyedTable(p spec.Pipeline) bool {
	return p.Keyed() || slices.ContainsFunc(slices.Collect(maps.Values(p.Overrides)), spec.Pipeline.Keyed)
}
