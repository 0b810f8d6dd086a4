package rewrite

import (
	"context"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"
	"pgregory.net/rapid"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/retype/survey"
	"github.com/icefence/icefence/internal/tablefmt"
)

// The oracle converts nothing. It makes each value together with what a retype must make of it.

// sample is one value before and after a retype.
type sample struct {
	old, next any
	// text is the value as JSON, rescued parts included, and "" for a NULL.
	text string
	// before and after hold the paths and texts of rescued values in turn. lost has those of the stored values that do
	// not convert, and that next lacks.
	before, after, lost []string
}

func (s *sample) include(part sample) {
	s.before, s.after = append(s.before, part.before...), append(s.after, part.after...)
	s.lost = append(s.lost, part.lost...)
}

// change is a pair of types, and makes samples of it.
type change struct {
	old, next iceberg.Type
	sample    func(path string) sample
}

// leafCase is a stored value and its JSON text, or only the text of a rescued value. next is nil if it does not fit.
type leafCase struct {
	old  any
	text string
	next any
}

type leafChange struct {
	old, next string
	draw      func(g *generator) leafCase
}

func (g *generator) long() int64 {
	return oneOf(g, int64(g.upTo(2000)-1000), 1<<53+int64(g.upTo(4)), rapid.Int64().Draw(g.T, "long"))
}

func when(fits bool, value any) any {
	if fits {
		return value
	}
	return nil
}

var leafChanges = []leafChange{
	{"long", "double", func(g *generator) leafCase {
		n := g.long()
		value, accuracy := new(big.Float).SetInt64(n).Float64()
		return oneOf(g, leafCase{n, fmt.Sprint(n), when(accuracy == big.Exact, double(value))},
			leafCase{nil, "19.99", double(19.99)}, leafCase{nil, `"n/a"`, nil}, leafCase{nil, `{"a":1.50}`, nil})
	}},
	{"long", "string", func(g *generator) leafCase {
		n := g.long()
		return oneOf(g, leafCase{n, fmt.Sprint(n), fmt.Sprint(n)}, leafCase{nil, `"n/a"`, "n/a"},
			leafCase{nil, `[1.50,{}]`, `[1.50,{}]`})
	}},
	{"long", "decimal(20,2)", func(g *generator) leafCase {
		n := g.long()
		cents := new(big.Int).Mul(big.NewInt(n), big.NewInt(100))
		return oneOf(g, leafCase{n, fmt.Sprint(n), when(-1e18 < n && n < 1e18, cents.String())},
			leafCase{nil, "1.5", "150"}, leafCase{nil, "1.555", nil})
	}},
	{"long", "timestamptz", func(g *generator) leafCase {
		n := g.long()
		year := time.Unix(n/1e3, 0).UTC().Year()
		return oneOf(g, leafCase{n, fmt.Sprint(n), when(year >= 1 && year <= 9999, n*1e3)},
			leafCase{nil, `"1970-01-01T00:00:01.0000009Z"`, int64(1e6)}, leafCase{nil, "true", nil})
	}},
	{"double", "int", func(g *generator) leafCase {
		value := float64(g.upTo(40)-20) / 2 * oneOf(g, 1, 1e9)
		fits := value == math.Trunc(value) && math.Abs(value) < math.MaxInt32
		return leafCase{double(value), strconv.FormatFloat(value, 'f', -1, 64), when(fits, int64(value))}
	}},
	{"string", "long", func(g *generator) leafCase {
		text := oneOf(g, fmt.Sprint(g.long()), "007", "7.0", "1e3", "-0", "", "n/a")
		n, err := strconv.ParseInt(text, 10, 64)
		return leafCase{text, `"` + text + `"`, when(err == nil && fmt.Sprint(n) == text, n)}
	}},
	{"decimal(9,3)", "decimal(5,1)", func(g *generator) leafCase {
		n := int64(g.upTo(2000)-1000) * oneOf[int64](g, 100, 10, 100000)
		fits := n%100 == 0 && -1e7 < n && n < 1e7
		return leafCase{fmt.Sprint(n), big.NewRat(n, 1000).FloatString(3), when(fits, fmt.Sprint(n/100))}
	}},
	{"timestamptz_ns", "timestamptz", func(g *generator) leafCase {
		n := int64(g.upTo(2000)-1000) * oneOf[int64](g, 1e12, 1000, 1)
		return leafCase{n, `"` + time.Unix(0, n).UTC().Format(time.RFC3339Nano) + `"`, when(n%1000 == 0, n/1000)}
	}},
	{"boolean", "boolean", func(g *generator) leafCase {
		return oneOf(g, leafCase{true, "true", true}, leafCase{false, "false", false}, leafCase{nil, "2", nil})
	}},
}

// changes draws changes of type. New fields get ids far above the old ones.
type changes struct {
	*generator
	// lossless and unrescued say which cases to pass over. inText is set inside JSON text.
	lossless, unrescued, inText bool
}

const newIDs = 500

func (g changes) leaf(of leafChange) change {
	return change{numbered(g, of.old, new(int)), numbered(g, of.next, new(int)), func(path string) sample {
		c := of.draw(g.generator)
		s, entry := sample{old: c.old, next: c.next, text: c.text}, []string{path, c.text}
		switch {
		case g.upTo(5) == 5, c.old == nil && g.unrescued, c.old != nil && c.next == nil && g.lossless:
			return sample{}
		case c.old == nil && c.next == nil:
			s.before, s.after = entry, entry
		case c.old == nil:
			s.before = entry
		case c.next == nil:
			s.lost = entry
		}
		return s
	}}
}

func (g changes) orNull(c change) change {
	return change{c.old, c.next, func(path string) sample {
		if g.upTo(5) == 5 {
			return sample{}
		}
		return c.sample(path)
	}}
}

func keyPath(path, key string) string {
	if strings.Contains(key, ".") {
		return fmt.Sprintf("%s[%q]", path, key)
	}
	return strings.TrimPrefix(path+"."+key, ".")
}

// list and the other combinations add shift to a field's id for the new type.
func (g changes) list(of change, shift int) change {
	id := g.id()
	old := &iceberg.ListType{ElementID: id, Element: of.old}
	next := &iceberg.ListType{ElementID: id + shift, Element: of.next}
	return g.orNull(change{old, next, func(path string) (s sample) {
		olds, nexts, texts := []any{}, []any{}, []string{}
		for i := range g.upTo(3) {
			part := of.sample(fmt.Sprintf("%s[%d]", path, i))
			olds, nexts, texts = append(olds, part.old), append(nexts, part.next), append(texts, part.json())
			s.include(part)
		}
		s.old, s.next, s.text = olds, nexts, "["+strings.Join(texts, ",")+"]"
		return s
	}})
}

func (s sample) json() string {
	if s.text == "" {
		return "null"
	}
	return s.text
}

func stringMap(keyID int, value iceberg.Type) *iceberg.MapType {
	return &iceberg.MapType{KeyID: keyID, KeyType: iceberg.StringType{}, ValueID: keyID + 1, ValueType: value}
}

func (g changes) entries(of change, shift int) change {
	key, value := g.id(), g.id()
	return g.orNull(change{stringMap(key, of.old), stringMap(key+shift, of.next), func(path string) (s sample) {
		olds, nexts, texts := []any{}, []any{}, []string{}
		for _, name := range []string{"k", "K", "a.b"}[:g.upTo(3)] {
			part := of.sample(keyPath(path, name))
			olds = append(olds, filled(row{key: name, value: part.old}))
			nexts = append(nexts, filled(row{key + shift: name, value + shift: part.next}))
			texts = append(texts, fmt.Sprintf("%q:%s", name, part.json()))
			s.include(part)
		}
		s.old, s.next, s.text = olds, nexts, "{"+strings.Join(texts, ",")+"}"
		return s
	}})
}

// members is a struct that stays one, or that becomes a map of its fields' common type.
func (g changes) members(asMap bool, fields ...change) change {
	old, next, key := &iceberg.StructType{}, &iceberg.StructType{}, g.id()+newIDs
	g.id()
	for i, field := range fields {
		id, name := g.id(), fmt.Sprint("f", i)
		old.FieldList = append(old.FieldList, iceberg.NestedField{ID: id, Name: name, Type: field.old})
		next.FieldList = append(next.FieldList, iceberg.NestedField{ID: id + newIDs, Name: name, Type: field.next})
	}
	c := change{old, next, func(path string) (s sample) {
		olds, nexts := row{}, row{}
		// What was rescued follows what was stored.
		var texts [2][]string
		entries := [2][]any{{}, {}}
		for i, field := range old.FieldList {
			part, at := fields[i].sample(keyPath(path, field.Name)), 0
			olds[field.ID], nexts[field.ID+newIDs] = part.old, part.next
			s.include(part)
			if part.old == nil {
				at = 1
			}
			if part.text != "" {
				texts[at] = append(texts[at], fmt.Sprintf("%q:%s", field.Name, part.text))
				entries[at] = append(entries[at], filled(row{key: field.Name, key + 1: part.next}))
			}
		}
		s.old, s.next = filled(olds), filled(nexts)
		s.text = "{" + strings.Join(slices.Concat(texts[:]...), ",") + "}"
		if asMap {
			entries[0] = append(entries[0], entries[1]...)
			s.next = entries[0]
		}
		return s
	}}
	if asMap {
		c.next = stringMap(key, fields[0].next)
	}
	return g.orNull(c)
}

// container draws a change between nested types.
func (g changes) container(depth int) change {
	switch g.upTo(3) {
	case 0:
		return g.list(g.any(depth-1), newIDs)
	case 1:
		return g.entries(g.any(depth-1), newIDs)
	case 2:
		return g.members(false, g.any(depth-1), g.any(depth-1))
	}
	of := g.leaf(oneOf(g.generator, leafChanges...))
	return g.members(true, of, of, of)
}

func (g changes) any(depth int) change {
	switch kind := g.upTo(5); {
	case depth == 0 || kind < 2:
		return g.leaf(oneOf(g.generator, leafChanges...))
	case kind < 4 || g.inText:
		return g.container(depth)
	case kind == 4:
		g.inText = true
		inner := g.container(depth)
		return change{inner.old, iceberg.StringType{}, func(path string) sample {
			s := inner.sample(path)
			return sample{old: s.old, next: when(s.text != "", s.text), before: s.before}
		}}
	}
	g.inText, g.unrescued = true, true
	inner := g.container(depth)
	return change{iceberg.StringType{}, inner.next, func(path string) sample {
		s := inner.sample(path)
		s.old = when(s.text != "", s.text)
		return s
	}}
}

// around puts a replaced field in a struct beside another, and returns the field's id.
func (g changes) around(of change) (change, int) {
	id, other := g.id(), iceberg.NestedField{ID: g.id(), Name: "other", Type: iceberg.StringType{}}
	fields := func(id int, typ iceberg.Type) *iceberg.StructType {
		return &iceberg.StructType{FieldList: []iceberg.NestedField{other, {ID: id, Name: "v", Type: typ}}}
	}
	return change{fields(id, of.old), fields(id+newIDs, of.next), func(path string) sample {
		// A path selects a column without regard to case.
		s := of.sample(keyPath(path, "v"))
		for i := 0; i < len(s.before) && len(s.after) == 0; i += 2 {
			s.before[i] = strings.Replace(s.before[i], keyPath(path, "v"), keyPath(path, "V"), 1)
		}
		s.old, s.next = filled(row{id: s.old, other.ID: "x"}), filled(row{id + newIDs: s.next, other.ID: "x"})
		if !g.unrescued && g.upTo(3) == 3 {
			extra := []string{keyPath(path, "extra"), "1"}
			s.include(sample{before: extra, after: extra})
		}
		return s
	}}, id
}

// table draws the rows' change: one replaced field, under any structs, lists and maps.
func (g changes) table() (change, int) {
	c, id := g.around(g.any(2))
	for range g.upTo(2) {
		inner := g.orNull(c)
		inner = oneOf(g.generator, inner, g.list(inner, 0), g.entries(inner, 0))
		outer := g.id()
		field := func(typ iceberg.Type) *iceberg.StructType {
			return &iceberg.StructType{FieldList: []iceberg.NestedField{{ID: outer, Name: "up", Type: typ}}}
		}
		c = change{field(inner.old), field(inner.next), func(path string) sample {
			s := inner.sample(keyPath(path, "up"))
			s.old, s.next = filled(row{outer: s.old}), filled(row{outer: s.next})
			return s
		}}
	}
	return c, id
}

// withRescued adds rescued values to a row, sorted by path.
func withRescued(values any, field iceberg.NestedField, pathsAndTexts []string) row {
	whole := row{field.ID: rescuedMap(field, pathsAndTexts...)}
	for id, value := range values.(row) {
		whole[id] = value
	}
	return filled(whole)
}

func sortRescued(rows []row, field iceberg.NestedField) []row {
	for _, values := range rows {
		entries, _ := values[field.ID].([]any)
		slices.SortFunc(entries, func(a, b any) int {
			return strings.Compare(a.(row)[field.ID+1].(string), b.(row)[field.ID+1].(string))
		})
	}
	return rows
}

// A retype fails exactly if a live value would be lost. Otherwise its files read as before under the current schema,
// and as converted under the next. Afterwards, every way of reading the old files gives the converted rows.
func TestARetypeConvertsEveryValueOrNone(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		g := changes{generator: &generator{T: t}}
		g.lossless, g.unrescued = g.upTo(2) > 0, g.upTo(3) == 3
		c, id := g.table()
		oldRescued := tablefmt.RescuedField(tablefmt.RescuedColumn, newIDs-10)
		r := newRig(t, append(c.old.(*iceberg.StructType).Fields(), oldRescued)...)
		next, _ := iceberg.NewSchema(0, c.next.(*iceberg.StructType).FieldList...).FindFieldByID(id + newIDs)
		b := r.begin(id, next, "ms")
		newRescued, _ := b.target.FindFieldByName(tablefmt.RescuedColumn)

		var stored, before, after, late []row
		dropped, isLossy := roaring64.New(), false
		for i := range 1 + g.upTo(8) {
			s := c.sample("")
			stored = append(stored, withRescued(s.old, oldRescued, s.before))
			late = append(late, withRescued(s.next, newRescued, slices.Concat(s.after, s.lost)))
			if g.upTo(5) == 5 {
				dropped.AddInt(i)
			} else {
				before, after, isLossy = append(before, stored[i]), append(after, late[i]), isLossy || len(s.lost) > 0
			}
		}
		sortRescued(late, newRescued)
		input := r.putRows(stored...)
		input.Deletes, r.withDeletes()[input.Path] = "digest", dropped

		found, err := survey.Run(context.Background(), r.pinned(input, dropped), b.swaps, survey.Options{})
		must(t, err)
		result := r.result(b.taskOf(input))
		t.Logf("%s to %s: %v", b.swaps[0].Old.Type, next.Type, found.Examples)
		equal(t, "the survey's rows and verdict", []any{found.Rows, found.Lost > 0}, []any{int64(len(after)), isLossy})
		if isLossy {
			equal(t, "the lossy column", result.Lossy, b.Changes[0].Column)
			equal(t, "files left behind", r.written(), nil)
		} else {
			must(t, result.Err)
			sameRows(t, r.scanned(dir, r.table.Schema, result.Files), before)
			sameRows(t, sortRescued(r.scanned(dir, b.target, result.Files), newRescued), after)
			sameRows(t, r.rowsOf(r.merge(asInputs(result.Files)...)), before)
		}

		r.finish(b)
		for _, inputs := range [][]control.RewriteInput{{input}, asInputs(result.Files)} {
			if len(inputs) > 0 {
				sameRows(t, sortRescued(r.rowsOf(r.merge(inputs...)), newRescued), after)
			}
		}
		reported, err := r.run(reportOf(input))
		must(t, err)
		sameRows(t, sortRescued(r.rowsOf(reported), newRescued), late)
		for _, id := range []int{next.ID, newRescued.ID} {
			equal(t, "a projection", r.projected(input, id), r.projected(asInputs(reported)[0], id))
		}
	})
}

// projected reads one field of a file.
func (r *rig) projected(input control.RewriteInput, id int) (leaves []string) {
	columns, err := scan.Project(r.table, id)
	must(r.t, err)
	from := scan.Input{File: control.File{Path: input.Path, Rows: input.Rows}, Limit: 1 << 30}
	must(r.t, columns.Read(context.Background(), from, func(b *scan.Batch) error {
		for _, leaf := range b.Leaves {
			shape := fmt.Sprint(leaf.Rows(), leaf.Defs, leaf.Reps, leaf.Nums, leaf.Lens)
			leaves = append(leaves, shape+string(leaf.Data))
		}
		return nil
	}))
	return leaves
}

// oneFile is a snapshot of one data file.
type oneFile struct {
	deletingSnapshot
	table dest.Table
	file  dest.DataFile
}

func (s oneFile) Table() dest.Table { return s.table }
func (s oneFile) ID() int64         { return 1 }

func (s oneFile) Files(context.Context, int64) ([]dest.DataFile, error) {
	return []dest.DataFile{s.file}, nil
}

func (r *rig) pinned(input control.RewriteInput, deleted *roaring64.Bitmap) dest.Snapshot {
	file := dest.DataFile{File: control.File{Path: input.Path, Rows: input.Rows, Bytes: input.Bytes}}
	file.Deletes = []control.File{{}}
	positions := map[string]*roaring64.Bitmap{input.Path: deleted}
	return oneFile{deletingSnapshot{positions: positions}, r.table, file}
}
