package output

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/spec"
)

// objectOf writes an object with n members, each of which is `"key":value`.
func objectOf(n int, member func(i int) string) string {
	members := map[string]bool{}
	for i := range n {
		members[member(i)] = true
	}
	return "{" + strings.Join(slices.Sorted(maps.Keys(members)), ",") + "}"
}

// inM returns n records with an object in the field m.
func inM(n int, object func(i int) string) (records []string) {
	for i := range n {
		records = append(records, `{"m":`+object(i)+`}`)
	}
	return records
}

// wordFor gives each number a key of its own that has no digit.
func wordFor(n int) string {
	return strings.Map(func(digit rune) rune { return 'k' + digit - '0' }, fmt.Sprint(n))
}

func userKeys(i int) string { return fmt.Sprintf(`{"u%d":1}`, i) }

func labelKeys(i int) string { return fmt.Sprintf(`{"env":"x","%s":"x"}`, wordFor(i)) }

func (r *rig) kindOf(name string) string {
	field, _ := r.catalog.tables[events].Schema.FindFieldByName(name)
	return field.Type.Type()
}

// These are the permanent mappings of docs/reference/tables.md.
func TestKeysThatLookLikeDataMakeAMapAtOnce(t *testing.T) {
	for want, keys := range map[string][]string{
		"map": {
			"17", "-1.5", "2026-01-02", "2026-01-02T03:04:05Z", "2026-W03", "198.51.100.7", "2001:db8::1",
			"0b9c1f6e-52a4-4d1c-9a77-3f2e8d6c5b4a", "da39a3ee5e6b4b0d", "cus_9s6XKzkNRiz8i3", "ann@mail.example",
			"01ARZ3NDEKTSV4RRFFQ69G5FAV", "https://shop.example/a", "/api/users", "arn:aws:s3:::logs",
		},
		"struct": {
			"address1", "p99", "u123", "2fa", "sha256", "md5OfMessageBody", "s3BucketV2Id", "ipv6CidrBlock", "@id",
			"http.status_code", "app.kubernetes.io/name", "aws:s3:arn", "facade", "x-amz-id-2", "getMyIDByURL",
		},
	} {
		r := newRig(t)
		r.write(objectOf(len(keys), func(i int) string { return fmt.Sprintf(`"%s":{%q:1}`, wordFor(i), keys[i]) }))
		for i, key := range keys {
			equal(t, key, r.kindOf(wordFor(i)), want)
		}
	}
}

func TestTheTypesOfInferredMaps(t *testing.T) {
	users := func(value string) []string {
		return inM(30, func(i int) string { return fmt.Sprintf(`{"u%d":`+value+`}`, i, i) })
	}
	for name, c := range map[string]struct {
		records []string
		want    string
	}{
		"numbers":      {[]string{`{"m":{"1":1,"2":1.5}}`}, "{m:<string,double>}"},
		"a mix":        {[]string{`{"m":{"1":1,"2":{"a":true}}}`}, "{m:<string,string>}"},
		"structs":      {[]string{`{"m":{"1":{"a":1},"2":{"b":"x"}}}`}, "{m:<string,{a:long b:string}>}"},
		"in a list":    {[]string{`{"l":[{"sum":1},{"7":1}]}`}, "{l:[<string,long>]}"},
		"some are not": {[]string{`{"m":{"sum":1}}`, `{"m":{"7":1}}`}, "{m:<string,long>}"},
		"a stray one":  {[]string{`{"m":{"7":1}}`, `{"m":{"a":1}}`, `{"m":{"a":1}}`}, "{m:{a:long 7:long}}"},
		"no values":    {[]string{`{"m":{"7":null},"a":1}`}, "{a:long}"},
		"the row":      {[]string{`{"1":1,"2":1}`}, "{1:long 2:long}"},
		"in a map":     {users(`{"by":{"d%d":1}}`), "{m:<string,{by:<string,long>}>}"},
		"one huge record": {inM(1, func(int) string {
			return objectOf(3000, func(i int) string { return `"` + wordFor(i) + `":1` })
		}), "{m:<string,long>}"},
		"one wide record": {inM(1, func(int) string {
			return objectOf(600, func(i int) string { return fmt.Sprintf(`"u%d":{"a":1,"b":1}`, i) })
		}), "{m:<string,{a:long b:long}>}"},
	} {
		r := newRig(t)
		r.write(c.records...)
		equal(t, name, r.outlineOf(events), c.want)
		equal(t, name+": rows", len(r.rowsOf(r.flush(), events)), len(c.records))
	}

	r := newRig(t)
	r.write(`{"m":{"1":{"a":1}}}`)
	r.write(`{"m":{"x":{"b":1},"X":{"a":2}}}`)
	equal(t, "the values grow", r.outlineOf(events), "{m:<string,{a:long b:long}>}")
}

// trickle writes records in batches, each by a new Writer that knows only the catalog. It stops at the first widening.
func (r *rig) trickle(size int, records []string, changes ...func(*spec.Deployment)) []control.TypeChange {
	for batch := range slices.Chunk(records, size) {
		fresh := newRig(r.t, changes...)
		fresh.store, fresh.catalog.store, fresh.catalog.tables = r.store, r.store, r.catalog.tables
		fresh.write(batch...)
		flushed := fresh.flush()
		equal(r.t, "dead letters", len(fresh.filesOf(flushed, dead)), 0)
		if len(flushed.Widenings[events]) > 0 {
			return flushed.Widenings[events]
		}
	}
	return nil
}

func TestBehaviourTellsAMapFromAStructInAnyBatches(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	user := func() string { return fmt.Sprint("u", random.IntN(80)) }
	sparse := func(each int, key func() string) func(int) string {
		return func(int) string { return objectOf(each, func(int) string { return `"` + key() + `":1` }) }
	}
	eventTypes := func(types int) []string {
		return inM(150, func(n int) string {
			return sparse(8, func() string { return fmt.Sprintf("e%d_p%d", n%types, random.IntN(6)) })(n)
		})
	}
	for name, c := range map[string]struct {
		records []string
		// want is empty for a struct.
		want string
	}{
		"numbered ids": {inM(30, userKeys), "map<string,long>"},
		"a few users":  {inM(200, sparse(2, user)), "map<string,long>"},
		"labels":       {inM(120, labelKeys), "map<string,string>"},
		"many labels":  {inM(20, sparse(40, func() string { return wordFor(random.Int()) })), "map<string,long>"},
		"dates beside a total": {inM(15, func(i int) string {
			return fmt.Sprintf(`{"total":1,"2026-01-%02d":1.5}`, i+1)
		}), "map<string,double>"},
		"steady columns": {inM(5, func(int) string {
			return objectOf(300, func(i int) string { return fmt.Sprintf(`"col%d":1`, i) })
		}), ""},
		"optional fields": {inM(60, sparse(40, func() string { return wordFor(random.IntN(300)) })), ""},
		"a growing struct": {inM(40, func(n int) string {
			return objectOf(n+1, func(i int) string { return fmt.Sprintf(`"f%d":1`, i) })
		}), ""},
		"a few event types":  {eventTypes(20), ""},
		"many event types":   {eventTypes(40), "map<string,long>"},
		"labels that repeat": {inM(400, func(i int) string { return labelKeys(i % 110) }), "map<string,string>"},
		"a short record after wide ones": {inM(2, func(n int) string {
			return objectOf(600-599*n, func(i int) string { return `"` + wordFor(1000*n+i) + `":1` })
		}), ""},
	} {
		for _, size := range []int{1, 7, len(c.records)} {
			r, what := newRig(t), fmt.Sprintf("%s in batches of %d", name, size)
			got := ""
			if raised := r.trickle(size, c.records); len(raised) > 0 {
				got = raised[len(raised)-1].To
			} else if field, _ := r.catalog.tables[events].Schema.FindFieldByName("m"); r.kindOf("m") == "map" {
				got = "map" + outline(field.Type)
			}
			equal(t, what, got, c.want)
		}
	}
}

func TestKeysThatHaveStoppedComingDoNotCount(t *testing.T) {
	r := newRig(t)
	r.write(inM(200, func(i int) string { return labelKeys(i % 95) })...)
	equal(t, "after the first batch", r.kindOf("m"), "struct")
	equal(t, "widenings for more keys", r.trickle(1, inM(10, func(i int) string { return labelKeys(900 + i) })), nil)
}

func TestAStructThatIsToBecomeAMapStopsGrowing(t *testing.T) {
	r := newRig(t)
	r.write(`{"m":{"u0":1}}`)
	r.write(inM(40, userKeys)...)
	// The change of the schema must not make the worker forget.
	r.write(`{"m":{"u0":2,"u77":1.5},"other":1}`)
	flushed := r.flush()
	equal(t, "schema", r.outlineOf(events), "{m:{u0:long} _rescued:<string,string> other:long}")
	equal(t, "the last row", r.rowsOf(flushed, events)[41]["_rescued"], any([]any{row{"key": "m.u77", "value": "1.5"}}))
	equal(t, "widenings", flushed.Widenings[events], []control.TypeChange{
		{Column: "m", To: "map<string,long>", Source: control.Guessed},
		{Column: "m", To: "map<string,double>", Source: control.Guessed},
	})
}

func TestAStructThatFillsItsTableBecomesAMap(t *testing.T) {
	narrow := rule(func(p *spec.Pipeline) { p.Limits.Columns = 20 })
	raised := newRig(t).trickle(1, inM(20, userKeys), narrow)
	equal(t, "widenings", raised, []control.TypeChange{{Column: "m", To: "map<string,long>", Source: control.Guessed}})

	narrow = rule(func(p *spec.Pipeline) { p.Limits.Columns = 64 })
	names := inM(35, func(i int) string { return `{"` + wordFor(i) + `":{"a":1,"b":1}}` })
	equal(t, "keys that are words", len(newRig(t).trickle(1, names, narrow)), 1)
}

func TestAGuessedMapRescuesAListOfPairs(t *testing.T) {
	r := newRig(t)
	r.writeInBatches(`{"m":{"7":1}} | {"m":[["a",1],["b",2]]} {"m":[["a",1],["a",2]]}`)
	r.expectRows("{m:<string,long> _rescued:<string,string>}", `[m:[[key:7 value:1]]] `+
		`[_rescued:[[key:m value:[["a",1],["b",2]]]]] [_rescued:[[key:m value:[["a",1],["a",2]]]]]`)
}

func TestSomeStructsNeverBecomeMaps(t *testing.T) {
	for name, change := range map[string]func(*spec.Pipeline){
		"a hint inside": func(p *spec.Pipeline) { p.Columns.Types = map[string]string{"m.7": "int"} },
		"connect":       func(p *spec.Pipeline) { p.Columns.Mapping = spec.MappingConnect },
		"a key":         func(p *spec.Pipeline) { p.Key, p.DeletesTable = []string{"m.7"}, "db.deletes" },
		"a partition": func(p *spec.Pipeline) {
			p.PartitionBy = []spec.PartitionField{{Column: "m.7", Transform: "identity"}}
		},
	} {
		r := newRig(t)
		records := inM(30, func(i int) string { return fmt.Sprintf(`{"7":1,"%d":1}`, 100+i) })
		equal(t, name, r.trickle(15, records, rule(change)), nil)
		equal(t, name, r.kindOf("m.129") != "", true)
	}
}
