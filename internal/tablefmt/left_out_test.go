package tablefmt

import (
	"bytes"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestWhatADeadLetterLacksKeepsItsStoredForm(t *testing.T) {
	stored, err := os.ReadFile("testdata/left-out-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	want := &LeftOut{
		Fields: []Paths{{Exclude: []string{"ssn", "user.email"}}, {Include: []string{"id", "user"}}}, Headers: true,
	}
	if got := want.Encode(); !bytes.Equal(got, bytes.TrimSpace(stored)) {
		t.Errorf("encoded as %s", got)
	}
	if diff := cmp.Diff(want, DecodeLeftOut(stored)); diff != "" {
		t.Errorf("decoded (-want +got):\n%s", diff)
	}
	for _, text := range []string{"", "{}", `{"version":1}`, `{"version":2,"requires":["more"],"fields":[{}]}`} {
		if got := DecodeLeftOut([]byte(text)); got != nil {
			t.Errorf("%q was read as %+v", text, got)
		}
	}
}
