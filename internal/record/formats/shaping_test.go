package formats

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/decode/json"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/record/shape"
	"github.com/icefence/icefence/internal/record/spec"
)

var shapingSeeds = flag.Uint64("shaping.seeds", 10, "how many random settings to try in each format")

var shapedFormats = []string{spec.FormatJSON, spec.FormatConnectJSON, spec.FormatAvro, spec.FormatProtobuf}

// some returns each of from with a chance of one in n.
func some[T any](m maker, n int, from ...T) []T {
	return slices.DeleteFunc(slices.Clone(from), func(T) bool { return m.IntN(n) > 0 })
}

func somePairs(m maker, n int, pairs ...string) map[string]string {
	chosen := map[string]string{}
	for _, pair := range some(m, n, pairs...) {
		from, to, _ := strings.Cut(pair, "=")
		chosen[from] = to
	}
	return chosen
}

// settings returns one or two pipelines with random shaping and routing.
func (m maker) settings(format string, unwraps bool) []spec.Pipeline {
	rule := spec.Pipeline{
		Name: "first", Topics: []string{"t"}, Table: "db.a", Create: true, Format: format,
		KeyFormat:   pick(m, format, format, spec.FormatRaw),
		Tombstones:  pick(m, spec.TombstonesKeep, spec.TombstonesSkip),
		DeadLetters: spec.DeadLetters{To: spec.DeadLettersTable, Unrouted: "db.unrouted"},
		Limits:      spec.Limits{RecordSize: 1 << 20, Depth: 7, Columns: pick(m, 1000, 1000, 1000, 22), Tables: 3},
	}
	row := "value."
	if unwraps {
		rule.Unwrap, row = spec.UnwrapDebezium, "value.after."
	} else if m.IntN(5) == 0 {
		rule.Key, rule.DeletesTable, rule.Tombstones = []string{"id"}, "db.a_deletes", ""
	}
	rule.DebeziumDecimals = pick(m, "", "", "", spec.DecimalsPrecise, spec.DecimalsString)
	rule.Columns = spec.Columns{
		Evolve: m.IntN(5) > 0, NoRescue: m.IntN(4) == 0, Lowercase: m.IntN(4) == 0,
		Exclude: some(m, 7, "note", "GEO.lat", "tags", "price", "items.element.sku", "_cdc.position.lsn", "_cdc.key",
			"_cdc.unchanged", "attrs.k", "geo.value.city"),
		Rename: somePairs(m, 8, "note=label", "Amount=amount_due", "geo.city=town", "items.sku=code", "gone=new",
			"_cdc.op=operation", "_cdc=change", "tags=labels", "COUNT=total"),
		Copy: somePairs(m, 12, row+"id=ident", row+"geo.city=meta.city", row+"tags=all_tags", row+"at=seen",
			"offset=meta.offset", "headers.h=header", "key.id=key_id", "timestamp=sent", row+"attrs.k=k",
			row+"price=cost", "value.op=op"),
		Set: somePairs(m, 10, "origin={table}", "meta.by=test"),
		Types: somePairs(m, 8, "price=decimal(12,2)", "photo=binary", "attrs=map<string,string>", "at=timestamptz",
			"count=int", "tags=string", "codes=list<string>", "note=variant", "id=string"),
	}
	c := &rule.Columns
	if c.Types["at"] != "" {
		c.Units = map[string]string{"at": "ms"}
	}
	switch m.IntN(12) {
	case 0:
		c.Include = append(some(m, 2, "kind", "geo.city", "tags", "items.sku", "note", "codes"), "id")
	case 1:
		c.Copy[pick(m, row+"kind", row+"gone")] = pick(m, "note", "geo.copied", "gone", "_cdc.kind")
	case 2:
		c.Exclude = append(c.Exclude, pick(m, "_cdc", "_cdc.position", "geo"))
	case 3:
		*c = spec.Columns{Evolve: true, Types: c.Types, Units: c.Units}
	}
	if c.Copy != nil && m.IntN(2) == 0 {
		c.Exclude = append(c.Exclude, secrets...)
	}
	rule.When = pick(m, "", "", row+`kind != "b"`, row+`kind in ["a", "é"] || `+row+"count > 3",
		"has("+row+"geo.city) && "+row+"id >= 1", "size("+row+"tags) > 0", row+`kind == "none"`)
	rule.DropIf = pick(m, "", "", "", "", row+"id == 7", `has(value.op) && value.op == "r"`)
	second := rule
	second.Name, second.Table, second.When = "second", "db.b", pick(m, "", row+`kind.startsWith("a")`)
	second.Key, second.DeletesTable = nil, ""
	switch m.IntN(8) {
	case 0:
		return []spec.Pipeline{rule, second}
	case 1:
		second.Table = "db.a"
		return []spec.Pipeline{rule, second}
	case 2:
		second.Table = "db.of_{" + row + "kind}"
		return []spec.Pipeline{second}
	}
	return []spec.Pipeline{rule}
}

// secrets has every path to the text "hidden" in a row.
var secrets = []string{"secret", "geo.secret", "geo.value.secret", "items.secret", "attrs.secret"}

// records returns usual records first, so that the table gets its columns, and then ever more unusual ones.
func (m maker) records(rule spec.Pipeline, count int) (records []pipeline.Record) {
	for offset := range count {
		id := 0
		if m.odd = []int{0, 3, 10, 40}[4*offset/count]; m.odd > 3 && m.IntN(5) == 0 {
			id = 1 + m.IntN(2)
		}
		if rule.Unwrap != "" {
			id += envelopeSchema
		}
		if m.oddly() {
			id = heartbeatSchema
		}
		record := pipeline.Record{
			Offset: int64(offset), TimestampMs: int64(m.IntN(9) - 1), Value: m.encode(rule.Format, id),
		}
		if m.IntN(8) > 0 && rule.Key == nil || m.oddly() {
			record.Key = m.encode(rule.KeyFormat, keySchema)
		}
		if m.IntN(2) == 0 {
			record.Headers = []pipeline.Header{{Key: "h", Value: []byte("v")}}
		}
		switch isTombstone := m.oddly(); {
		case isTombstone:
			record.Value = nil
		case m.oddly():
			record.Value = record.Value[:m.IntN(len(record.Value))]
		case m.oddly() && record.Key != nil:
			record.Key = []byte("3")
		}
		records = append(records, record)
	}
	return records
}

// transcript is a [pipeline.Host] that writes down all that comes of records.
type transcript struct {
	testing.TB
	pipeline *pipeline.Pipeline
	lines    []string
	// tables has the tables that exist.
	tables map[string]pipeline.Shape
	// trees counts the values that were decoded into a tree, and leaked names a column that has the text "hidden".
	trees  int
	leaked string
}

// treeCounter is a decoder with its shortcuts.
type treeCounter struct {
	decode.Decoder
	decode.Splitter
	trees *int
}

// countTrees takes nil for plain JSON.
func countTrees(decoder decode.Decoder, trees *int) decode.Decoder {
	decoder = cmp.Or[decode.Decoder](decoder, &json.Decoder{})
	return treeCounter{decoder, decoder.(decode.Splitter), trees}
}

func (c treeCounter) Decode(
	tree *decode.Tree, root *decode.Value, data []byte, headers []decode.Header,
) (decode.Need, *column.RecordError) {
	*c.trees++
	return c.Decoder.Decode(tree, root, data, headers)
}

// way says how a transcript's values are decoded.
type way int

const (
	byTree way = iota
	byCountedShortcuts
	// asInWorker differs in plain JSON, which then also has its own plan.
	asInWorker
)

func newTranscript(t testing.TB, rules []spec.Pipeline, how way) *transcript {
	s := &transcript{TB: t, tables: map[string]pipeline.Shape{}}
	s.pipeline = pipeline.New("t", rules, func(rule spec.Pipeline) (decode.Format, error) {
		format := (&Formats{value: rule.Format, key: rule.KeyFormat}).decoders(partsRegistry(rule.Format))
		if format.Key != nil {
			// Only the general path would come across the key's schema while it looks ahead.
			_, _ = read(t, format.Key, []byte{0, 0, 0, 0, keySchema})
		}
		if how != asInWorker {
			format.Value = countTrees(format.Value, &s.trees)
		}
		if how == byTree {
			format.Value = treeOnly{format.Value}
		}
		return format, nil
	})
	return s
}

func (s *transcript) note(facts ...any) { s.lines = append(s.lines, fmt.Sprintln(facts...)) }

func (s *transcript) Drain() {
	for _, table := range s.pipeline.Tables() {
		table.Drain(func(_ []byte, from *column.Cursor, count int) {
			rows := from.Next(count)
			for _, node := range rows.Layout.Leaves {
				leaf := rows.Leaf(node)
				s.lines = append(s.lines, spellLeaf(table.Name+" "+node.Path, leaf))
				// No path names the source's query in another case.
				if bytes.Contains(leaf.Data, []byte("hidden")) && !strings.EqualFold(node.Name, "query") {
					s.leaked = fmt.Sprintf("%s %s, in %q,", table.Name, node.Path, leaf.Data)
				}
			}
		})
	}
}

func spellLeaf(name string, leaf *column.Leaf) string {
	return fmt.Sprintf("%s %d %d %d %d %q\n", name, leaf.Defs, leaf.Reps, leaf.Nums, leaf.Lens, leaf.Data)
}

func (s *transcript) Resolve(need *pipeline.Need) error {
	switch need.Action {
	case pipeline.Fetch:
		return need.Fetch.Meet(s.Context())
	case pipeline.Describe:
		if found, ok := s.tables[need.Table.Name]; ok {
			return need.Table.Found(found)
		}
		return need.Table.NotFound()
	case pipeline.List:
		need.Listing.Answer(nil)
		return nil
	default:
	}
	s.note(need.Table.Name, need.Schema)
	grown := pipeline.Shape{Schema: need.Schema, LastFieldID: need.Schema.HighestFieldID()}
	if need.Columns != nil {
		grown.Columns = s.tables[need.Table.Name].Columns.With(*need.Columns)
	}
	s.tables[need.Table.Name] = grown
	return need.Table.Found(grown)
}

// take skips a record that stops the pipeline.
func (s *transcript) take(records []pipeline.Record) {
	for len(records) > 0 {
		n, err := s.pipeline.Take(pipeline.Batch{Topic: "t", Partition: 2, Records: records}, len(records), nil, s)
		if err != nil {
			s.note(err)
			n++
		}
		s.Drain()
		var counts pipeline.Counts
		s.pipeline.Counts().MoveTo(&counts)
		// The fields that Protobuf's schema lacks are named in the order in which they are met, which may differ.
		s.note(counts.Dropped, counts.RecordErrors, counts.Tables, len(fmt.Sprint(counts)))
		records = records[n:]
	}
}

// compare fails unless the shortcuts change nothing but the time that the records take. The tables were made
// from the first few records, before the settings left anything out or named maps, so that an excluded field has a
// column to leak into.
func compare(t *testing.T, rules []spec.Pipeline, records []pipeline.Record, first int) *transcript {
	former := slices.Clone(rules)
	for i := range former {
		former[i].Columns.Include, former[i].Columns.Exclude = nil, nil
		former[i].Columns.Types = maps.Clone(former[i].Columns.Types)
		maps.DeleteFunc(former[i].Columns.Types, func(_, hint string) bool { return strings.HasPrefix(hint, "map") })
	}
	earlier := newTranscript(t, former, byTree)
	earlier.take(records[:first])
	run := func(how way) *transcript {
		s := newTranscript(t, rules, how)
		s.tables = maps.Clone(earlier.tables)
		for some := range slices.Chunk(records, 20) {
			s.take(some)
		}
		s.note("the end")
		return s
	}
	long, shorts := run(byTree), []*transcript{run(byCountedShortcuts)}
	if rules[0].Format == spec.FormatJSON {
		shorts = append(shorts, run(asInWorker))
	}
	for _, short := range shorts {
		// Plain JSON's own plan keeps the escapes in JSON text.
		keepsEscapes := short != shorts[0] && shape.NewRules(rules[0], nil).IsPlain()
		for i, want := range long.lines {
			if got := short.lines[i]; got != want && (!keepsEscapes || !strings.Contains(got, `\\u`)) {
				t.Fatalf("with %+v\nand when %s, the shortcuts give\n%s\nand the tree\n%s", rules[0].Columns,
					rules[0].When, got, want)
			}
		}
	}
	return shorts[0]
}

func scenarioOf(format string, seed uint64, count int) ([]spec.Pipeline, []pipeline.Record) {
	m := maker{Rand: rand.New(rand.NewPCG(seed, 18))}
	rules := m.settings(format, seed%2 == 1)
	return rules, m.records(rules[0], count)
}

func TestShapedShortcutsAgreeWithTree(t *testing.T) {
	for _, format := range shapedFormats {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			const count = 160
			tried, quick := 0, 0
			for seed := range *shapingSeeds {
				t.Run(fmt.Sprint(seed), func(t *testing.T) {
					rules, records := scenarioOf(format, seed, count)
					short := compare(t, rules, records, int(seed/2%2)*10)
					tried, short.trees = tried+1, 0
					short.take(records[:count/4])
					if short.trees < count/8 {
						quick++
					}
					// Nothing says that geo is a map in plain JSON, so no path reaches the secrets in its values.
					// A copy reads the record, whatever is excluded.
					columns := rules[0].Columns
					if short.leaked != "" && slices.Contains(columns.Exclude, "secret") && format != spec.FormatJSON &&
						!slices.Contains(slices.Collect(maps.Values(columns.Copy)), "meta.city") {
						t.Errorf("%s has an excluded value", short.leaked)
					}
				})
			}
			if quick < tried/5 {
				t.Errorf("only %d of %d settings let most usual records take a shortcut", quick, tried)
			}
		})
	}
}

// Each case has a usual record, and records on which a shortcut must give up or take special care.
func TestShapedShortcutsAgreeOnHardCases(t *testing.T) {
	change := func(after string) string {
		return `{"op":"u","after":` + after + `,"source":{"db":"d","table":"t","lsn":1},"ts_ms":1}`
	}
	// The quickest code takes nothing from a record's last bytes.
	row := func(members string) string { return `{"id":1,` + members + `,"z":"` + strings.Repeat("z", 99) + `"}` }
	nested := func(m part) string { return string(withConnectSchema([]part{m}, []byte(`{"m":{"k":{"b":1}}}`))) }
	for name, c := range map[string]struct {
		rule   spec.Pipeline
		key    string
		values []string
	}{
		"an excluded field has a column": {
			rule: spec.Pipeline{Columns: spec.Columns{Exclude: []string{"secret", "a.secret", "l.secret"}}},
			values: []string{
				`{"id":1,"secret":"hidden","a":{"b":1,"secret":"hidden"},"l":[{"b":1,"secret":"hidden"}]}`,
				`{"id":1,"SECRET":"hidden","A":{"\u0073ecret":"hidden"},"a.secret":"hidden"}`,
			},
		},
		"a hint says map, and the column is a struct": {
			rule: spec.Pipeline{Columns: spec.Columns{
				Exclude: []string{"m.value.secret"}, Types: map[string]string{"m": "map<string,string>"},
			}},
			values: []string{`{"m":{"k":{"b":1,"secret":"hidden"}}}`},
		},
		"a later schema says map": {
			rule: spec.Pipeline{Format: spec.FormatConnectJSON, Columns: spec.Columns{Exclude: []string{"m.value.b"}}},
			values: []string{
				nested(nest("m", "record", nest("k", "record", leaf("b", "long")))),
				nested(nest("m", "map", nest("", "record", leaf("b", "long")))),
			},
		},
		"two spellings of a renamed field": {
			rule:   spec.Pipeline{Columns: spec.Columns{Rename: map[string]string{"ID": "a", "id": "b"}}},
			values: []string{`{"ID":1,"id":2}`, `{"ID":1,"Id":2}`, `{"Id":2}`},
		},
		"another spelling of a copied field": {
			rule:   spec.Pipeline{Columns: spec.Columns{Copy: map[string]string{"value.id": "ident"}}},
			values: []string{`{"id":1}`, `{"ID":2}`, `{"id":null}`, `{}`, `{"id":1,"ident":2}`},
		},
		"a string that settings read": {
			rule: spec.Pipeline{When: `value.s != "b"`, Columns: spec.Columns{
				Copy: map[string]string{"value.s": "again"}, Rename: map[string]string{"old": "s"},
			}},
			values: []string{
				row(`"s":"a"`), row(`"s":"b"`), row(`"s":null`), row(`"s":""`), row(`"s":7`), row(`"s":"\u0062"`),
				row(`"old":"a"`), row(`"s":"b","s":"a"`), row(`"s":true`),
			},
		},
		"a key that only the row shows": {
			rule: spec.Pipeline{Unwrap: spec.UnwrapDebezium, Columns: spec.Columns{Exclude: []string{"secret"}}},
			key:  "7", values: []string{change(`{"id":7,"secret":"hidden"}`), change(`{"id":8}`)},
		},
		"numbers and times without a schema": {
			rule: spec.Pipeline{
				Unwrap: spec.UnwrapDebezium, DebeziumDecimals: spec.DecimalsPrecise,
				Columns: spec.Columns{Types: map[string]string{"price": "decimal(12,2)", "day": "date"}},
			},
			values: []string{
				change(`{"price":1.5,"day":1}`), change(`{"price":"1234"}`), change(`{"day":2146033979}`),
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			rule := c.rule
			rule.Table, rule.Create, rule.Columns.Evolve = "db.a", true, true
			rule.Format = cmp.Or(rule.Format, spec.FormatJSON)
			rule.Limits = spec.Limits{RecordSize: 1 << 20, Depth: 7, Columns: 100}
			var records []pipeline.Record
			for offset, value := range slices.Concat(c.values[:1], c.values, c.values) {
				records = append(records, pipeline.Record{Offset: int64(offset), Value: []byte(value)})
				if c.key != "" {
					records[offset].Key = []byte(c.key)
				}
			}
			if short := compare(t, []spec.Pipeline{rule}, records, 1); short.leaked != "" {
				t.Errorf("%s has an excluded value", short.leaked)
			}
		})
	}
}

func FuzzShapedShortcutsAgreeWithTree(f *testing.F) {
	for i, format := range shapedFormats {
		for seed := range uint64(2) {
			_, records := scenarioOf(format, seed, 4)
			f.Add(uint8(i), seed, records[0].Key, records[0].Value)
		}
	}
	f.Fuzz(func(t *testing.T, format uint8, seed uint64, key, value []byte) {
		rules, records := scenarioOf(shapedFormats[int(format)%len(shapedFormats)], seed, 40)
		given := pipeline.Record{Offset: 99, Key: key, Value: value}
		compare(t, rules, append(records[:10], given, given, records[0]), int(seed/2%2)*10)
	})
}
