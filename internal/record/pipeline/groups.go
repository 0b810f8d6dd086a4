package pipeline

import (
	"bytes"
	"slices"
)

// groups sorts a stage's rows by table partition, so that each partition's rows are copied together.
type groups struct {
	// all is ordered by each group's first row. keys has the groups' keys, concatenated.
	all   []group
	keys  []byte
	byKey map[string]int32
	// ofRow has each row's group.
	ofRow []int32
	// mixed says that some group's rows are not all together.
	mixed bool
	order []int32
}

type group struct{ keyStart, keyEnd, rows, next int }

func (g *groups) key(i int32) []byte { return g.keys[g.all[i].keyStart:g.all[i].keyEnd] }

// add counts one more row.
func (g *groups) add(key []byte) {
	var i int32
	switch rows := len(g.ofRow); {
	case rows > 0 && len(key)+len(g.keys) == 0:
		// The table has no partitions.
	case rows > 0 && bytes.Equal(key, g.key(g.ofRow[rows-1])):
		i = g.ofRow[rows-1]
	default:
		i = g.find(key)
	}
	g.all[i].rows++
	g.ofRow = append(g.ofRow, i)
}

func (g *groups) find(key []byte) int32 {
	if i, known := g.byKey[string(key)]; known {
		g.mixed = true
		return i
	}
	if g.byKey == nil {
		g.byKey = map[string]int32{}
	}
	i, start := int32(len(g.all)), len(g.keys)
	g.byKey[string(key)], g.keys = i, append(g.keys, key...)
	g.all = append(g.all, group{keyStart: start, keyEnd: len(g.keys)})
	return i
}

// sorted returns the row numbers, group by group and stable within each. It returns nil if the rows are in that order
// already.
func (g *groups) sorted() []int32 {
	if !g.mixed {
		return nil
	}
	for i := 1; i < len(g.all); i++ {
		g.all[i].next = g.all[i-1].next + g.all[i-1].rows
	}
	g.order = slices.Grow(g.order[:0], len(g.ofRow))[:len(g.ofRow)]
	for row, i := range g.ofRow {
		g.order[g.all[i].next] = int32(row)
		g.all[i].next++
	}
	return g.order
}

func (g *groups) reset() {
	clear(g.byKey)
	g.all, g.keys, g.ofRow, g.mixed = g.all[:0], g.keys[:0], g.ofRow[:0], false
}

// size is the memory that the groups hold, including their map entries.
func (g *groups) size() int64 {
	return int64(80*cap(g.all) + cap(g.keys) + 4*cap(g.ofRow) + 4*cap(g.order))
}
