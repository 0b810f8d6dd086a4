package output

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/fieldpath"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/typename"
)

var mixedSeeds = flag.Int("mixed.seeds", 20, "how many sets of mixed records to shuffle")

// numberFields are the fields that only ever hold numbers, with the type that each must end up with.
var numberFields = map[string]struct {
	values []json.Number
	typ    string
}{
	"count": {[]json.Number{"2", "-7", "9007199254740993"}, "long"},
	"price": {[]json.Number{"20", "30", "19.99"}, "double"},
	"whole": {[]json.Number{"20", "30", "20.0"}, "double"},
	"id":    {[]json.Number{"2", "3", "18446744073709551615"}, "decimal(38,0)"},
}

func mixedValue(random *rand.Rand, depth int) any {
	scalars := []any{
		nil, true, "n/a", "", json.Number("7"), json.Number("-2.25"), json.Number("9007199254740993"),
		json.Number("18446744073709551615"), json.Number("1e999"),
	}
	switch choice := random.IntN(len(scalars) + 3*depth); {
	case choice < len(scalars):
		return scalars[choice]
	case choice%2 == 0:
		list := []any{json.Number("3")}
		for range random.IntN(3) {
			list = append(list, mixedValue(random, depth-1))
		}
		return list
	}
	object := map[string]any{"k": json.Number("4")}
	for range random.IntN(3) {
		object[[]string{"x", "y.z", "k"}[random.IntN(3)]] = mixedValue(random, depth-1)
	}
	if object["k"] == nil {
		object["k"] = "text"
	}
	return object
}

// mixedRecords gives each field a usual value, from which a third of the records stray.
func mixedRecords(random *rand.Rand) (records []map[string]any) {
	usual := make([]any, 6)
	for i := range usual {
		usual[i] = mixedValue(random, 3)
	}
	for i := range 30 {
		record := map[string]any{}
		for name, field := range numberFields {
			record[name] = field.values[i%len(field.values)]
		}
		for f, value := range usual {
			if random.IntN(3) == 0 {
				value = mixedValue(random, 3)
			}
			record[fmt.Sprint("f", f)] = value
		}
		records = append(records, record)
	}
	return records
}

func compact(value any) string {
	text, _ := json.Marshal(value) //nolint:errchkjson // It holds only plain data.
	return string(text)
}

// readsBack reports whether a value is in its cell or in left, from which it removes the entries that it finds.
func readsBack(value, cell any, typ iceberg.Type, path []byte, left map[string]string) bool {
	if text, found := left[string(path)]; found {
		delete(left, string(path))
		return cell == nil && text == compact(value)
	}
	inner := func(step fieldpath.Step) []byte { return fieldpath.Append(slices.Clip(path), step) }
	switch typ := typ.(type) {
	case *iceberg.StructType:
		object, _ := value.(map[string]any)
		cells, _ := cell.(row)
		for key, member := range object { // Parquet spells a dot otherwise.
			var of iceberg.Type
			if i := slices.IndexFunc(typ.FieldList, func(f iceberg.NestedField) bool { return f.Name == key }); i >= 0 {
				of = typ.FieldList[i].Type
			}
			if !readsBack(member, cells[strings.ReplaceAll(key, ".", "_x2E")], of, inner(fieldpath.Key(key)), left) {
				return false
			}
		}
		return object != nil || value == nil && cell == nil
	case *iceberg.ListType:
		list, _ := value.([]any)
		cells, _ := cell.([]any)
		for i := range min(len(list), len(cells)) {
			if !readsBack(list[i], cells[i], typ.Element, inner(fieldpath.Step{Index: i}), left) {
				return false
			}
		}
		return len(list) == len(cells) && (list != nil || value == nil)
	}
	text, stored := cell.(string)
	number, isNumber := value.(json.Number)
	switch {
	case !stored:
		return value == nil
	case isNumber && typ != iceberg.StringType{}:
		// A double prints its shortest digits, which are the record's unless the column has rounded them.
		want, _ := new(big.Rat).SetString(string(number))
		got, ok := new(big.Rat).SetString(text)
		return ok && got.Cmp(want) == 0
	}
	return text == value || text == compact(value)
}

func TestMixedRecordsAllBecomeRowsInAnyOrder(t *testing.T) {
	for seed := range uint64(*mixedSeeds) {
		random := rand.New(rand.NewPCG(seed, 0))
		records := mixedRecords(random)
		for _, writers := range []int{1, 3} {
			t.Run(fmt.Sprintf("seed %d on %d", seed, writers), func(t *testing.T) {
				random.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
				checkMixed(t, random, records, writers, []int{1000, 14}[seed%2])
			})
		}
	}
}

func checkMixed(t *testing.T, random *rand.Rand, records []map[string]any, writers, limit int) {
	first := newRig(t, limitColumns(limit))
	rigs := []*rig{first}
	for len(rigs) < writers {
		rigs = append(rigs, first.anotherWorker(rule(func(p *spec.Pipeline) { p.Limits.Columns = limit })))
	}
	for start := 0; start < len(records); {
		r, end := rigs[random.IntN(writers)], min(start+1+random.IntN(8), len(records))
		r.offset = int64(start)
		var values []string
		for ; start < end; start++ {
			values = append(values, compact(records[start]))
		}
		r.write(values...)
	}

	var rows []row
	var widenings []control.TypeChange
	for _, r := range rigs {
		flushed := r.flush()
		rows, widenings = append(rows, r.rowsOf(flushed, events)...), append(widenings, flushed.Widenings[events]...)
	}
	equal(t, "rows", len(rows), len(records))
	schema := first.catalog.tables[events].Schema
	root := schema.AsStruct()
	for _, one := range rows {
		offset, _ := strconv.Atoi(one["_kafka"].(row)["offset"].(string))
		left := map[string]string{}
		entries, _ := one["_rescued"].([]any)
		for _, entry := range entries {
			left[entry.(row)["key"].(string)] = entry.(row)["value"].(string)
		}
		if !readsBack(records[offset], one, &root, nil, left) || len(left) > 0 {
			t.Fatalf("record %s\nbecame %v\nin %s", compact(records[offset]), one, first.outlineOf(events))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(numberFields)) {
		field, found := schema.FindFieldByName(name)
		if !found {
			continue // It is past the limit.
		}
		typ := typename.Format(field.Type)
		for _, widening := range widenings {
			if widening.Column == name {
				typ = widening.To
			}
		}
		equal(t, "the type of "+name+" after its widenings", typ, numberFields[name].typ)
	}
}
