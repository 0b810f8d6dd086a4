package schema

import (
	"strings"
	"testing"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/typename"
)

func TestWidened(t *testing.T) {
	const unneeded, refused = "unneeded", "refused"
	guessed, declared := control.Guessed, control.Declared
	for _, c := range []struct {
		source            control.TypeSource
		current, to, want string
		pending           []string
	}{
		{guessed, "long", "double", "double", nil},
		{guessed, "long", "decimal(38,0)", "decimal(38,0)", nil},
		{guessed, "decimal(38,0)", "double", "double", nil},
		{guessed, "double", "decimal(38,0)", unneeded, nil},
		{guessed, "long", "decimal(12,2)", "decimal(12,2)", nil},
		{guessed, "long", "decimal(30,20)", "decimal(30,20)", nil},
		{guessed, "long", "timestamptz", "timestamptz", nil},
		{guessed, "decimal(38,0)", "float", "float", nil},
		{guessed, "string", "double", unneeded, nil},
		{guessed, "string", "map<string,long>", unneeded, nil},
		{declared, "int", "string", "string", nil},
		{declared, "decimal(10,2)", "decimal(12,4)", "decimal(12,4)", nil},
		{declared, "decimal(12,2)", "decimal(6,4)", "decimal(14,4)", nil},
		{declared, "decimal(38,0)", "double", "string", nil},
		{declared, "struct<a: long>", "string", "string", nil},
		{declared, "binary", "string", refused, nil},
		{declared, "struct<a: long>", "map<string,long>", refused, nil},
		{guessed, "list<long>", "map<string,long>", refused, nil},
		{control.Stated, "long", "double", refused, nil},
		{guessed, "long", "bigint", refused, nil},

		{guessed, "struct<u1: long, u2: double>", "map<string,long>", "map<string,double>", nil},
		{guessed, "struct<u1: long, u2: boolean>", "map<string,long>", "map<string,string>", nil},
		{guessed, "struct<u1: list<long>>", "map<string,struct<a: long>>", "map<string,string>", nil},
		{guessed, "struct<u1: struct<a: long>, u2: struct<A: double, b: date>>", "map<string,struct<c: long>>",
			"map<string,struct<a: double, b: date, c: long>>", nil},
		{guessed, "struct<u1: struct<d1: long>>", "map<string,map<string,double>>",
			"map<string,map<string,double>>", nil},
		{guessed, "struct<`a.b`: struct<n: list<long>>>", "map<string,struct<n: list<long>>>",
			"map<string,struct<n: list<double>, z: long>>",
			[]string{"m.a.b.n.element=double", "m=map<string,struct<z: long>>", "mm.a.b=string", "m.gone=string"}},
		{guessed, "map<string,long>", "map<string,double>", "map<string,double>", nil},
		{guessed, "map<string,long>", "map<string,string>", unneeded, nil},
		{guessed, "map<string,struct<a: double>>", "map<string,struct<a: long, b: long>>", unneeded, nil},
	} {
		current, err := typename.Parse(c.current)
		if err != nil {
			t.Fatal(err)
		}
		var pending []control.TypeChange
		for _, text := range c.pending {
			name, to, _ := strings.Cut(text, "=")
			pending = append(pending, control.TypeChange{Column: name, To: to, Source: guessed})
		}
		got := unneeded
		switch wider, err := Widened(current, control.TypeChange{Column: "m", To: c.to, Source: c.source}, pending); {
		case err != nil:
			got = refused
		case wider != nil:
			got = typename.Format(wider)
		}
		if got != c.want || typename.Format(current) != c.current {
			t.Errorf("a %s %s to %s: got %s, want %s; the column is now %s",
				c.source, c.current, c.to, got, c.want, typename.Format(current))
		}
	}
}
