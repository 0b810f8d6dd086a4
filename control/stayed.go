package control

import "slices"

// maxStayed bounds the causes that are told apart by table and column.
const maxStayed = 200

// AddStayed adds counts to a list, which it may change. Once the list is long, a new cause counts under its reason
// alone.
func AddStayed(list []Stayed, more ...Stayed) []Stayed {
	for _, stayed := range more {
		same := func(other Stayed) bool {
			return other.Table == stayed.Table && other.Reason == stayed.Reason && other.Column == stayed.Column
		}
		if len(list) >= maxStayed && !slices.ContainsFunc(list, same) {
			stayed.Table, stayed.Column = "", ""
		}
		if i := slices.IndexFunc(list, same); i >= 0 {
			list[i].Count += stayed.Count
		} else if len(list) < 2*maxStayed {
			list = append(list, stayed)
		}
	}
	return list
}
