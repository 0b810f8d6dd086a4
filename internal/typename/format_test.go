package typename

import (
	"testing"

	"github.com/apache/iceberg-go"
)

func TestFormat(t *testing.T) {
	for _, text := range []string{
		"long", "decimal(38,0)", "fixed(3)", "map<string,list<struct<Id: int, first name: uuid>>>",
		"struct<`http.method`: string, `a``b, c>`: struct<`aws:arn`: date>>",
	} {
		if typ, err := Parse(text); err != nil || Format(typ) != text {
			t.Errorf("%s: got %v, %v", text, typ, err)
		}
	}
}

// FuzzFormat shows that any name of a field is read back.
func FuzzFormat(f *testing.F) {
	for _, seed := range []string{"", " a", "`", "``:", "a.b", "f(x", "<", "a\nb", "\xff."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		inner := &iceberg.StructType{FieldList: []iceberg.NestedField{{Name: name, Type: iceberg.Int64Type{}}}}
		want := &iceberg.StructType{FieldList: []iceberg.NestedField{
			{Name: name, Type: inner}, {Name: name + "2", Type: iceberg.DecimalTypeOf(3, 1)},
		}}
		if got, err := Parse(Format(want)); err != nil || !got.Equals(want) {
			t.Fatalf("%s: got %v, %v", Format(want), got, err)
		}
	})
}
