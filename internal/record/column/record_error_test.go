package column

import (
	"testing"

	"github.com/apache/iceberg-go"
)

func TestAnErrorNamesItsColumnAndNothingOfTheRecord(t *testing.T) {
	node := &Node{Path: `items.element.unit "price"`, Type: iceberg.Int64Type{}, Kind: Long}
	for _, test := range []struct {
		err  *RecordError
		want string
	}{
		{node.Refuse(WrongType, `the column "other"`), node.Path},
		{node.Refuse(OutOfRange, "1.5").Within(nil), node.Path},
		{RecordErrorf(MissingValue, "with all the fields of its schema, %v", node.Refuse(MissingValue, "")), node.Path},
		{RecordErrorf(MissingValue, "the record has no value for the key column %q", Public("id")), "id"},
		{RecordErrorf(DuplicateKey, "the map %q has a key twice", Public("labels")), "labels"},
		{RecordErrorf(Malformed, "found %q (field %q)", "x", Public("total")), "total"},
		{RecordErrorf(Malformed, "the record has %s", `column "secret"`), ""},
		{RecordErrorf(TooLarge, "the record has %d bytes", 7), ""},
	} {
		if got := test.err.Column(); got != test.want {
			t.Errorf("%s: got the column %q, want %q", test.err.Message, got, test.want)
		}
	}
	if got := NamedIn(`a record must be an object, but this one is ["a column ",17,"b"]`); got != "" {
		t.Errorf("a quoted value gave the column %q", got)
	}
}
