package letters

import (
	"fmt"
	"testing"

	"github.com/icefence/icefence/control"
)

// The messages are those of releases that had no retype.
func TestOlderLettersAreSplitByCauseAndAdviseAType(t *testing.T) {
	const hint = "; a new column would take it with columns.types: "
	for _, test := range []struct {
		messages []string
		want     control.TypeChange
	}{
		{[]string{
			`column "price" of type long cannot hold 0.5 without loss` + hint + `{price: double}`,
			`column "price" of type long cannot hold 19.99 without loss` + hint + `{price: double}`,
		}, control.TypeChange{Column: "price", To: "double"}},
		{[]string{
			`column "a: b" of type long cannot hold 1e19 without loss` + hint + `{"a: b": "decimal(38,0)"}`,
		}, control.TypeChange{Column: "a: b", To: "decimal(38,0)"}},
		{[]string{
			`column "day" of type date cannot hold 1769850000000 without loss` + hint +
				`{day: timestamptz} and columns.units: {day: ms}`,
		}, control.TypeChange{Column: "day", To: "timestamptz", Unit: "ms"}},
		{[]string{`column "ts" has type timestamp, but the record has 1; its size suggests the unit in ` +
			`columns.units: {ts: s}`}, control.TypeChange{}},
		{[]string{
			`the record has 2000 bytes, more than limits.record-size (1024)`,
			`the record has 3000 bytes, more than limits.record-size (1024)`,
		}, control.TypeChange{}},
	} {
		group, found := &Group{}, causes{}
		for _, message := range test.messages {
			found.add(group, letter{message: message})
		}
		if len(group.Causes) != 1 {
			t.Fatalf("%q have %d causes", test.messages, len(group.Causes))
		}
		group.Causes[0].Example.Message = test.messages[0]
		got, _ := group.Causes[0].advised()
		got.Source = ""
		if got != test.want {
			t.Errorf("%s advises %+v", test.messages[0], got)
		}
	}
}

func TestCausesAreBoundedAndEveryLetterIsCounted(t *testing.T) {
	group, found := &Group{}, causes{}
	for i := range 2 * (maxCauses + 5) {
		found.add(group, letter{message: fmt.Sprintf(`an object has the key "k%d" twice`, i/2), offset: int64(i)})
	}
	if last := group.Causes[len(group.Causes)-1]; len(group.Causes) != maxCauses || group.Unlisted != 10 ||
		last.Count != 2 || last.Example.Offset != 2*maxCauses-1 {
		t.Errorf("%d causes, the last %+v, and %d unlisted letters", len(group.Causes), last, group.Unlisted)
	}
}
