package retype

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/tablefmt"
	"github.com/icefence/icefence/internal/typename"
)

// tableOf numbers the fields from 1, depth first. Every type is guessed.
func tableOf(t *testing.T, fields string) Table {
	t.Helper()
	typ, err := typename.Parse("struct<" + fields + ">")
	if err != nil {
		t.Fatal(err)
	}
	lastID := -1
	row := renumbered(iceberg.NestedField{Type: typ}, &lastID).Type.(*iceberg.StructType)
	return Table{
		Schema: iceberg.NewSchema(0, row.FieldList...), LastFieldID: lastID, FormatVersion: 2, Created: true,
		Columns: tablefmt.Columns{Unrecorded: lastID, Sources: map[int]control.TypeSource{}}, Fixed: map[int]string{},
	}
}

func stated(column, to string) control.TypeChange {
	return control.TypeChange{Column: column, To: to, Source: control.Stated}
}

func guessed(column, to string) control.TypeChange {
	return control.TypeChange{Column: column, To: to, Source: control.Guessed}
}

func outline(target Target) string {
	var swaps []string
	for _, swap := range target.Swaps {
		swaps = append(swaps,
			fmt.Sprintf("%s %d>%d %s", swap.New.Name, swap.Old.ID, swap.New.ID, typename.Format(swap.New.Type)))
	}
	return strings.ReplaceAll(strings.Join(swaps, "; "), ", ", ",")
}

func TestAPlanReplacesTheNearestFieldOfAStruct(t *testing.T) {
	const fields = "price: long, tags: list<long>, items: list<struct<n: long, s: string>>, by: struct<u1: long>"
	type changes = []control.TypeChange
	for want, changes := range map[string]changes{
		"price 1>10 long":        {stated("price", "long")},
		"tags 2>10 list<double>": {guessed("tags.element", "double")},
		"n 6>10 string":          {stated("items.element.n", "string")},
		"price 1>10 double":      {guessed("price", "decimal(38,0)"), guessed("price", "double")},
		"price 1>10 string":      {guessed("price", "double"), stated("price", "string")},
		"items 4>10 string":      {guessed("items.element.n", "double"), stated("items", "string")},
		"":                       {guessed("price", "long"), guessed("gone", "double")},

		"by 8>10 map<string,double>":       {guessed("by.u1", "double"), guessed("by", "map<string,long>")},
		"price 1>10 double; n 6>11 double": {guessed("items.element.n", "double"), guessed("price", "double")},
	} {
		table := tableOf(t, fields)
		target := Plan(table, changes)
		if got := outline(target); got != want || len(target.Refused) > 0 {
			t.Errorf("%v gives %q and refuses %v, want %q", changes, got, target.Refused, want)
		}
		if target.Retype != nil && !Plan(table, target.Retype.Changes).Schema.Equals(target.Schema) {
			t.Errorf("the changes of %q give another schema when the retype begins", want)
		}
	}
}

func TestAPlanRefusesWhatMayNotChange(t *testing.T) {
	table := tableOf(t, "id: int, at: struct<day: date>, hinted: long, n: long, _kafka: struct<offset: long>, "+
		"_rescued: map<string,string>, `n.x`: long")
	table.Fixed[1], table.Fixed[3], table.Columns.Sources[4] = "a key column", "a partition column", control.Stated
	for change, want := range map[control.TypeChange]string{
		stated("id", "string"):            "id is a key column",
		guessed("id", "double"):           "id is a key column",
		stated("at", "string"):            "a struct that holds a partition column",
		guessed("hinted", "double"):       "a user chose its type",
		stated("_kafka.offset", "string"): "icefence's own",
		stated("_rescued", "string"):      "icefence's own",
		stated("hnited", "string"):        "did you mean hinted?",
		stated("n", "timestamp_ns"):       "format version 3",
		stated("n", "struct<x: long>"):    "n.x, which already names another column",
		stated("n", "number"):             "is not a type",
	} {
		if target := Plan(table, []control.TypeChange{change}); target.Retype != nil ||
			!strings.Contains(target.Refused[change], want) {
			t.Errorf("%v gives %q and the refusal %q, want %q", change, outline(target), target.Refused[change], want)
		}
	}
	table.Created = false
	target := Plan(table, []control.TypeChange{guessed("n", "double"), stated("hinted", "double")})
	if got := outline(target); got != "hinted 4>12 double; _rescued 8>13 map<string,string>" ||
		!strings.Contains(target.Refused[guessed("n", "double")], "did not create") {
		t.Errorf("another program's table gives %q and refuses %v", got, target.Refused)
	}
}

func TestOnlyIcebergsPromotionsKeepTheFieldID(t *testing.T) {
	table := tableOf(t, "i: int, d: decimal(9,2), m: map<int,float>, _kafka: struct<partition: int>")
	for change, want := range map[[2]string]bool{
		{"i", "long"}: true, {"i", "double"}: false, {"d", "decimal(12,2)"}: true, {"d", "decimal(12,4)"}: false,
		{"m.value", "double"}: true, {"m.key", "long"}: false, {"_kafka.partition", "long"}: false,
	} {
		c, _ := table.Find(change[0])
		to, _ := typename.Parse(change[1])
		next := table.Promoted(c, to)
		if (next != nil) != want {
			t.Errorf("%v gives %v", change, next)
		} else if want {
			if typ, _ := next.FindTypeByID(c.ID); !typ.Equals(to) {
				t.Errorf("%v gives %v", change, next)
			}
		}
	}
}

func TestANewFieldIsOptionalAndKeepsItsComment(t *testing.T) {
	table := tableOf(t, "at: timestamptz")
	table.Schema = withFields(table.Schema, func(field iceberg.NestedField) iceberg.NestedField {
		field.Required, field.Doc = true, "When"
		return field
	})
	for change, want := range map[control.TypeChange]string{
		stated("at", "string"): "When",
		{Column: "at", To: "long", Unit: "ms", Source: control.Stated}: "When [icefence counts ms since 1970]",
	} {
		target := Plan(table, []control.TypeChange{change})
		reserved := iceberg.NewSchema(1, target.Schema.Fields()...)
		swaps, err := SwapsOf(*target.Retype, table.Schema, []*iceberg.Schema{reserved}, table.Columns)
		if err != nil || swaps[0].New.Doc != want || swaps[0].New.Required || swaps[0].Change != change {
			t.Errorf("%v gives %+v and %v", change, swaps, err)
		}
	}
}

func TestARetypeOutlivesOnlySomeSchemaChanges(t *testing.T) {
	table := tableOf(t, "n: int")
	target := Plan(table, []control.TypeChange{stated("n", "string")})
	reserved := iceberg.NewSchema(1, target.Schema.Fields()...)
	n := func(name string, typ iceberg.Type) iceberg.NestedField {
		return iceberg.NestedField{ID: 1, Name: name, Type: typ}
	}
	same, added := n("n", iceberg.Int32Type{}), iceberg.NestedField{ID: 3, Name: "x", Type: iceberg.Int32Type{}}
	for name, current := range map[string][]iceberg.NestedField{
		"n":                  {same, added},
		"renamed":            {n("renamed", iceberg.Int32Type{})},
		"outdated: promoted": {n("n", iceberg.Int64Type{})},
		"outdated: dropped":  {added},
		"outdated: rescues":  {same, tablefmt.RescuedField(tablefmt.RescuedColumn, 2)},
	} {
		schema := iceberg.NewSchema(2, current...)
		swaps, err := SwapsOf(*target.Retype, schema, []*iceberg.Schema{table.Schema, reserved}, table.Columns)
		if errors.Is(err, ledger.ErrRetypeOutdated) != strings.HasPrefix(name, "outdated") {
			t.Errorf("%s: %v", name, err)
		} else if err == nil && Apply(schema, swaps).Field(0).String() != "2: "+name+": optional string" {
			t.Errorf("%s gives %v", name, Apply(schema, swaps))
		}
	}
	if _, err := SwapsOf(*target.Retype, table.Schema, nil, table.Columns); err == nil {
		t.Error("a retype outlives its reserved schema")
	}
	if ids := slices.Collect(maps.Keys(target.Sources)); !slices.Equal(ids, []int{2}) {
		t.Errorf("the sources are %v", target.Sources)
	}
}
