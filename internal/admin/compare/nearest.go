package compare

import (
	"cmp"
	"strings"

	"github.com/icefence/icefence/internal/suggest"
)

// nearest returns the known path that a mistaken one most likely stands for, or "". It compares part by part, since two
// fields of one object have most of their paths in common.
func nearest(path string, known []string) string {
	flat := strings.NewReplacer(".", "", "_", "", "-", "")
	parts := strings.Split(path, ".")
	var spellings []string
	var moved string
	for _, name := range known {
		others := strings.Split(name, ".")
		switch at := onlyDifference(parts, others); {
		case name == path:
		case strings.EqualFold(flat.Replace(name), flat.Replace(path)):
			return name
		case strings.EqualFold(others[len(others)-1], parts[len(parts)-1]) && at < 0:
			if moved == "" || len(name) < len(moved) {
				moved = name
			}
		case at >= 0 && suggest.Nearest(parts[at], others[at:at+1]) != "":
			spellings = append(spellings, name)
		}
	}
	switch {
	case moved != "":
		return moved
	case len(spellings) == 0:
		return ""
	}
	return cmp.Or(suggest.Nearest(path, spellings), spellings[0])
}

// onlyDifference returns the one part in which two paths of the same length differ, or else -1.
func onlyDifference(a, b []string) int {
	at := -1
	for i := range a {
		switch {
		case len(a) != len(b):
			return -1
		case strings.EqualFold(a[i], b[i]):
		case at >= 0:
			return -1
		default:
			at = i
		}
	}
	return at
}
