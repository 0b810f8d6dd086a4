package redrive

import (
	"strings"
	"testing"

	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/tablefmt"
)

func TestAFieldIsKeptOnlyIfNoPathTakesAnyOfIt(t *testing.T) {
	settings := tablefmt.Paths{
		Include: []string{"id", "user", "tags", "order.total"}, Exclude: []string{"User.Email", "tags.value.secret"},
	}
	for path, want := range map[string]bool{
		"id": true, "user.country": true, "order.total": true, "order.total.cents": true, "user.emails": true,
		"other": false, "order": false, "user": false, "user.email": false, "user.email.host": false, "tags.a": false,
	} {
		if got := keeps(settings, strings.Split(path, ".")); got != want {
			t.Errorf("%s is kept: %t", path, got)
		}
	}
	if keeps(tablefmt.Paths{Exclude: []string{"a"}}, nil) {
		t.Error("the whole value is kept")
	}
}

func TestARedactedDeadLetterNeedsItsRecordOfWhatItLacks(t *testing.T) {
	table := spec.Pipeline{Table: "db.t", Columns: spec.Columns{Exclude: []string{"ssn"}}}
	keyed := table
	keyed.Key = []string{"id"}
	fields := []tablefmt.Paths{{Exclude: []string{"ssn"}}}
	for name, c := range map[string]struct {
		leftOut string
		table   spec.Pipeline
		want    bool
	}{
		"whole":                      {"", keyed, true},
		"of an earlier release":      {unrecorded, table, false},
		"lacks a key that is unused": {string((&tablefmt.LeftOut{Fields: fields, Key: true}).Encode()), table, true},
		"lacks a keyed table's key":  {string((&tablefmt.LeftOut{Fields: fields, Key: true}).Encode()), keyed, false},
		"has a keyed table's key":    {string((&tablefmt.LeftOut{Fields: fields}).Encode()), keyed, true},
	} {
		of := batchKey{source: source{topic: "in"}, target: "db.t", leftOut: c.leftOut}
		r := newRedaction(of)
		if got := r.canRoute(of, []spec.Pipeline{c.table}) && r.canFill(&c.table); got != c.want {
			t.Errorf("a dead letter that is %s can be redriven: %t", name, got)
		}
	}
}
