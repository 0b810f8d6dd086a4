package shape

import (
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/schema"
	"github.com/icefence/icefence/internal/record/variant"
)

func TestAVariantKeepsTheTypesThatSparkReads(t *testing.T) {
	var counts, key decode.Value
	counts.Open(decode.Map)
	key.SetInt(7)
	counts.Append(&key)
	counts.Append(&decode.Value{})
	for _, c := range []struct {
		value decode.Value
		typ   variant.Type
		json  string
	}{
		{decode.Value{}, variant.Null, `null`},
		{decode.Value{Kind: decode.Int, Num: 300}, variant.Int16, `300`},
		{decode.Value{Kind: decode.Float, Num: 0x3fe << 52}, variant.Float, `0.5`},
		{decode.Value{Kind: decode.Decimal, Bytes: []byte{0xff}, Scale: 2}, variant.Decimal4, `-0.01`},
		{decode.Value{Kind: decode.Decimal, Bytes: []byte{1}, Scale: -2}, variant.Int8, `100`},
		{decode.Value{Kind: decode.Text, Bytes: []byte("7"), Declared: true}, variant.String, `"7"`},
		{decode.Value{Kind: decode.Bytes, Bytes: []byte{0xff}}, variant.Binary, `"/w=="`},
		{
			decode.Value{Kind: decode.UUID, Bytes: make([]byte, 16)}, variant.UUID,
			`"00000000-0000-0000-0000-000000000000"`,
		},
		{decode.Value{Kind: decode.Date, Num: -1}, variant.Date, `"1969-12-31"`},
		{decode.Value{Kind: decode.Date, Num: infiniteDays}, variant.String, `"infinity"`},
		{decode.Value{Kind: decode.Time, Num: 61}, variant.String, `"00:01:01"`},
		{decode.Value{Kind: decode.Timestamp, Num: -1, Nanos: 1e3}, variant.Timestamp, `"1969-12-31T23:59:59.000001"`},
		{decode.Value{Kind: decode.TimestampTz}, variant.TimestampTz, `"1970-01-01T00:00:00Z"`},
		{decode.Value{Kind: decode.TimestampTz, Nanos: 1}, variant.String, `"1970-01-01T00:00:00.000000001Z"`},
		{counts, variant.Object, `{"7":null}`},
	} {
		required := iceberg.NestedField{ID: 1, Name: "v", Type: iceberg.VariantType{}, Required: true}
		base, err := schema.NewBase(schema.Table{Schema: iceberg.NewSchema(0, required)}, schema.Rules{})
		if err != nil {
			t.Fatal(err)
		}
		row, rows := decode.Value{Kind: decode.Object}, column.NewBuffer(base.Layout)
		c.value.Name = "v"
		row.Append(&c.value)
		lack, _, recordErr := NewPlan(base, decode.Options{Reserved: "_kafka"}).Append(rows, &row)
		if lack != nil || recordErr != nil {
			t.Fatalf("%s: %v, %v", c.json, lack, recordErr)
		}
		stored, _ := rows.Last(base.Layout.Leaves[0])
		_, value := variant.Split(stored.Bytes)
		if got := string(variant.AppendJSON(nil, stored.Bytes)); got != c.json || value.Type() != c.typ {
			t.Errorf("%s of type %d reads back as %s of type %d", c.json, c.typ, got, value.Type())
		}
	}
}
