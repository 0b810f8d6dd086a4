package drifttest

import (
	"encoding/json"
	"fmt"
)

// NumberTypes has the columns of [Mixed] that only ever hold numbers, with the type that each ends with.
var NumberTypes = map[string]string{
	"count": "long", "price": "double", "whole": "double", "serial": "decimal(38, 0)", "order.total": "double",
	"items.element.price": "double", "by_day.value": "double", "by_user.value": "double",
}

// Mixed returns n records, 60 or more, in which every field's first values mislead.
func Mixed(seed uint64, n int) Sample { return generate("mixed", seed, n, (*source).mixed) }

func (s *source) mixed() object {
	// Each of these fields has its wider number in only a few records.
	rarely := func(usual any, wider string) any {
		if s.index%20 == 19 {
			return json.Number(wider)
		}
		return usual
	}
	event := object{
		"count": s.IntN(9), "price": rarely(20, "19.99"), "whole": rarely(20, "20.0"),
		"serial": rarely(s.Int64(), "18446744073709551615"), "order": object{"total": rarely(5, "0.5")},
		"items":   list{object{"price": 1}, object{"price": rarely(2, "2.5"), "note": s.anything(0)}},
		"by_day":  object{s.now.Format("2006-01-02"): rarely(3, "3.25")},
		"by_user": object{fmt.Sprint("u", s.index): rarely(4, "4.75")},
	}
	for _, key := range []string{"a", "b", "e", "E", "", "order.id", "_file"} {
		s.maybe(0.4, event, key, s.anything(2))
	}
	return event
}

// anything returns a value of any kind, nested at most depth deep.
func (s *source) anything(depth int) any {
	switch {
	case depth > 0 && s.chance(0.15):
		return list{s.anything(depth - 1), s.anything(depth - 1)}
	case depth > 0 && s.chance(0.2):
		return s.some(2, func() (string, any) { return s.word("k", "K", "x.y", "17"), s.anything(depth - 1) })
	}
	return s.oneOf(nil, true, 7, -2.25, "n/a", "", "12", s.timestamp(), json.Number("9007199254740993"), object{})
}
