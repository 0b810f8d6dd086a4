// Package listing lists the live data files of a snapshot, each with the delete files that apply to it by the rules of
// Iceberg's scan planning.
package listing

import (
	"cmp"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/snapshot"
	"github.com/icefence/icefence/internal/dest"
)

// Listing is the files of one snapshot. It never changes, and callers must not change the slices inside its files.
type Listing struct {
	// manifests has the oldest manifest first.
	manifests []*manifest
}

// Files returns every live data file, those of the oldest manifest first.
func (l *Listing) Files() []dest.DataFile {
	var files []dest.DataFile
	deletes := map[scope][]deleteFile{}
	for _, m := range l.manifests {
		files = append(files, m.files...)
		for within, found := range m.deletes {
			deletes[within] = append(deletes[within], found...)
		}
	}
	for i := 0; i < len(files) && len(deletes) > 0; i++ {
		files[i] = withDeletes(files[i], deletes)
	}
	return files
}

// Find returns one live data file. Its cost grows only with the number of manifests.
func (l *Listing) Find(path string) (_ dest.DataFile, live bool) {
	var file dest.DataFile
	var deletes []map[scope][]deleteFile
	for _, m := range l.manifests {
		if i, found := m.at[path]; found {
			file, live = m.files[i], true
		} else if len(m.deletes) > 0 {
			deletes = append(deletes, m.deletes)
		}
	}
	if !live {
		return dest.DataFile{}, false
	}
	return withDeletes(file, deletes...), true
}

func withDeletes(file dest.DataFile, deletes ...map[scope][]deleteFile) dest.DataFile {
	for _, within := range []scope{{file: file.Path}, partitionOf(file.File), {}} {
		for _, byScope := range deletes {
			for _, candidate := range byScope[within] {
				switch {
				case !candidate.appliesTo(file):
				case candidate.isEquality:
					file.HasEqualityDeletes = true
				case candidate.format == iceberg.OrcFile || candidate.format == iceberg.AvroFile:
					file.UnreadableDeletes = append(file.UnreadableDeletes, candidate.Path)
					fallthrough
				default:
					file.Deletes = append(file.Deletes, candidate.File)
				}
			}
		}
	}
	// A deletion vector holds the positions of all earlier position delete files.
	if slices.ContainsFunc(file.Deletes, isVector) {
		file.Deletes = slices.DeleteFunc(file.Deletes, func(deletes control.File) bool { return !isVector(deletes) })
		file.UnreadableDeletes = nil
	}
	return file
}

func isVector(deletes control.File) bool { return deletes.ContentBytes > 0 }

// Unused returns the delete files of any kind that apply to no live data file, sorted by path.
func (l *Listing) Unused() (unused []control.File) {
	used := map[snapshot.DeleteID]bool{}
	// oldest holds the data file of each scope that the most equality deletes apply to.
	oldest := map[scope]dest.DataFile{}
	for _, file := range l.Files() {
		for _, within := range []scope{partitionOf(file.File), {}} {
			if other, found := oldest[within]; !found || file.Sequence < other.Sequence {
				oldest[within] = file
			}
		}
		for _, deletes := range file.Deletes {
			used[snapshot.IDOf(deletes)] = true
		}
	}
	for _, m := range l.manifests {
		for within, found := range m.deletes {
			file, hasFile := oldest[within]
			for _, deletes := range found {
				if !used[snapshot.IDOf(deletes.File)] && (!deletes.isEquality || !hasFile || !deletes.appliesTo(file)) {
					unused = append(unused, deletes.File)
				}
			}
		}
	}
	slices.SortFunc(unused, func(a, b control.File) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.ContentOffset, b.ContentOffset))
	})
	return unused
}

// Untouched returns the locations of the manifests that a draft on this snapshot does not change.
func (l *Listing) Untouched(draft snapshot.Draft) map[string]bool {
	untouched, outdated := map[string]bool{}, draft.Outdated()
	for _, m := range l.manifests {
		if !m.loses(draft, outdated) {
			untouched[m.key.location] = true
		}
	}
	return untouched
}

func (m *manifest) loses(draft snapshot.Draft, outdated map[string]bool) bool {
	for path := range draft.Removed {
		if _, found := m.at[path]; found {
			return true
		}
	}
	for within, found := range m.deletes {
		if outdated[within.file] || slices.ContainsFunc(found, func(deletes deleteFile) bool {
			return draft.RemovedDeletes[snapshot.IDOf(deletes.File)]
		}) {
			return true
		}
	}
	return false
}
