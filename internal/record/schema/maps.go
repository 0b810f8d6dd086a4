package schema

import (
	"github.com/icefence/icefence/internal/record/column"
)

// This file has the rules by which an object is a map, as docs/reference/tables.md states them.

const (
	// hugeObject is the number of keys that one object must exceed, if limits.columns is no higher.
	hugeObject = 1000
	// fewestIDs keeps a few stray ids from turning a struct into a map.
	fewestIDs = 10
	// Keys are rare, or very rare, if there are so many times as many in all as in the average object.
	rare, veryRare = 5, 20
	// An arrival is a record that brings an object a key which it never had. A union of event types has about one
	// arrival for each type, however many keys it has, while keys that are data never stop arriving.
	// Every rule about rare keys needs some arrivals, so that one short record cannot turn a wide struct into a map.
	fewArrivals, someArrivals, manyArrivals = 10, 25, 100
	// manyKeys is more than a small union of event types has, and tooManyKeys is more than a sparse struct has.
	manyKeys, tooManyKeys = 120, 500
)

// IsMap reports whether a single object, which has no column, is keyed by data. leaves counts its primitive values.
func (b *Base) IsMap(keys *Keys, leaves func() int) bool {
	return keys.areIDs() || keys.all > max(hugeObject, b.MaxColumns) ||
		keys.areNumbered() && keys.all >= someArrivals && leaves() > b.MaxColumns-b.columns()
}

// behaviour is what many objects in one place have shown.
type behaviour struct {
	keys Keys
	// objects counts the objects in sight, and members their keys.
	objects, members int
	// arrivals includes those that the table has recorded. quiet counts the objects since the last one.
	arrivals, quiet int
}

// hasSettled reports whether new keys have stopped coming: none came in the last quarter of many objects. Numbered keys
// may be the ids of a small population, so they never settle.
func (s *behaviour) hasSettled() bool {
	const fewestQuiet = 25
	return s.quiet >= max(fewestQuiet, s.objects/4) && !s.keys.areNumbered()
}

func (s *behaviour) keysAre(rarity int) bool { return s.keys.all*s.objects >= rarity*s.members }

func (s *behaviour) isMap() bool {
	switch {
	case s.keys.areIDs() && s.keys.ids >= fewestIDs:
		return true
	case !s.keysAre(rare):
		return false
	case s.keys.all > tooManyKeys:
		return s.arrivals >= fewArrivals
	case s.keys.areNumbered(), s.keys.all > manyKeys && s.keysAre(veryRare):
		return s.arrivals >= someArrivals
	}
	return s.arrivals >= manyArrivals
}

// behaviourOf returns what the table knows of a struct.
func (b *Base) behaviourOf(node *column.Node) behaviour {
	known := behaviour{arrivals: max(b.table.Columns.Arrivals[node.ID], 1)}
	for _, child := range node.Children {
		known.keys.Add(child.Key)
	}
	return known
}

// isInferred reports whether a sample stands for objects that gave a struct, or a map, and could have given the other.
func (s *Sample) isInferred(kind column.Kind) bool {
	return s != nil && s.Members > 0 && s.Type == nil && s.Kinds == Only(kind)
}

// toMap turns the sample of a struct into that of a map.
func (s *Sample) toMap() {
	for _, field := range s.Fields {
		s.Element = s.Element.Merge(field)
	}
	s.Kinds, s.Key, s.Fields, s.byName, s.twins = Only(column.Map), &Sample{}, nil, nil, nil
}
