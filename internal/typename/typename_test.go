package typename

import (
	"testing"

	"github.com/apache/iceberg-go"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]iceberg.Type{
		" Long ":           iceberg.Int64Type{},
		"timestamptz_ns":   iceberg.TimestampTzNsType{},
		"decimal( 12, 2 )": iceberg.DecimalTypeOf(12, 2),
		"fixed(3)":         iceberg.FixedTypeOf(3),
		"fixed[3]":         iceberg.FixedTypeOf(3),
		"map<string, list<struct<Id: int, cost: decimal(3,1)>>>": &iceberg.MapType{KeyType: iceberg.StringType{},
			ValueType: &iceberg.ListType{
				Element: &iceberg.StructType{FieldList: []iceberg.NestedField{
					{Name: "Id", Type: iceberg.Int32Type{}}, {Name: "cost", Type: iceberg.DecimalTypeOf(3, 1)},
				}},
			}},
	} {
		if got, err := Parse(text); err != nil || !got.Equals(want) {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{
		"", "bigint", "decimal(12", "decimal(39,0)", "decimal(0,0)",
		"decimal(2,3)", "fixed(0)", "map<variant,int>", "list<>", "list<int,int>",
		"list<int>>", "map<int>", "struct<>", "struct<int>", "struct<a: int, A: int>", "set<int>",
	} {
		if got, err := Parse(text); err == nil {
			t.Errorf("%s: got %v", text, got)
		}
	}
}

// FuzzParse compares primitives with iceberg-go's reading of the name that they print.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{"decimal(38,38)", "fixed(16)", "uuid", "map<int,list<struct<a:time>>>", "list<"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		typ, err := Parse(text)
		if _, nested := typ.(iceberg.NestedType); err != nil || nested {
			return
		}
		schema, err := iceberg.NewSchemaFromJsonFields(0,
			`[{"id":1,"name":"v","required":false,"type":"`+typ.String()+`"}]`)
		if err != nil || !schema.Field(0).Type.Equals(typ) {
			t.Fatalf("%q gave %v, which iceberg-go reads as %v, %v", text, typ, schema, err)
		}
	})
}
