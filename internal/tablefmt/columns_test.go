package tablefmt

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/icefence/icefence/control"
)

func storedV1(t testing.TB) string {
	data, err := os.ReadFile("testdata/columns-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestTheStoredFormOfColumnsStaysAsItIs(t *testing.T) {
	want := Columns{
		Unrecorded: 4, Rescued: 9, Replaces: map[int]int{12: 2}, Reserved: map[int]int{13: 5},
		Conversions: map[int]Conversion{12: {SchemaID: 3, Unit: "ms"}}, Arrivals: map[int]int{},
		Sources: map[int]control.TypeSource{
			5: control.Guessed, 6: control.Guessed, 7: control.Stated, 8: control.Declared, 12: control.Guessed,
		},
	}
	if got := want.Encode(); got != storedV1(t) {
		t.Errorf("encoded as %s", got)
	}
	got, err := ColumnsOf(map[string]string{ColumnsProperty: storedV1(t)}, 13)
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("decoded as %+v, %v", got, err)
	}
}

func TestUnreadableColumnsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{"version":2,"requires":["new"],"sources":7}`: "newer icefence", `{}`: "damaged", `[`: "damaged",
	} {
		_, err := ColumnsOf(map[string]string{ColumnsProperty: text}, 1)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func FuzzColumnsOf(f *testing.F) {
	f.Add(storedV1(f))
	f.Fuzz(func(t *testing.T, text string) {
		first, err := ColumnsOf(map[string]string{ColumnsProperty: text}, 100)
		if err != nil {
			return
		}
		again, err := ColumnsOf(map[string]string{ColumnsProperty: first.Encode()}, 100)
		if err != nil || !reflect.DeepEqual(again, first) {
			t.Errorf("%+v came back as %+v, %v", first, again, err)
		}
	})
}
